# For envoy -c, with daemons that run envoy-ringfence.yaml.
static_resources:
  listeners:
    - address: {socket_address: {address: 127.0.0.1, port_value: 8000}}
      filter_chains:
        - filters:
            - name: http
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: edge
                use_remote_address: true
                xff_num_trusted_hops: 0
                http_filters:
                  - name: ringfence
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: edge
                      timeout: 3s  # the default, 20 ms, gives up while a member fails over
                      failure_mode_deny: true
                      status_on_error: {code: ServiceUnavailable}
                      rate_limit_service:
                        transport_api_version: V3
                        grpc_service:
                          envoy_grpc: {cluster_name: ringfence}
                          retry_policy:  # only calls that were never sent, so none is charged twice
                            retry_on: connect-failure,refused-stream,reset-before-request
                            num_retries: 4
                            retry_back_off: {base_interval: 0.01s, max_interval: 3s}  # Envoy also ends each try at max_interval
                  - name: router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
                route_config:
                  virtual_hosts:
                    - name: app
                      domains: ["*"]
                      routes:
                        - name: preflight
                          match:
                            prefix: /
                            headers:
                              - {name: ":method", string_match: {exact: OPTIONS}}
                              - {name: access-control-request-method, present_match: true}
                          route: {cluster: app}
                        - match: {prefix: /}
                          route: {cluster: app}
                          typed_per_filter_config:
                            ringfence:
                              "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimitPerRoute
                              rate_limits:
                                # A request counts once for its address, and once for its key.
                                - actions:
                                    - remote_address: {}
                                - actions:
                                    - request_headers: {header_name: x-api-key, descriptor_key: api_key}
                                # It passes only if the key has tokens left.
                                - actions:
                                    - request_headers: {header_name: x-api-key, descriptor_key: tokens_of}
                                  hits_addend: {number: 0}
                                # After the response, the tokens that the application names are charged.
                                - actions:
                                    - request_headers: {header_name: x-api-key, descriptor_key: tokens_of}
                                  hits_addend: {format: "%RESP(x-tokens-used)%"}
                                  apply_on_stream_done: true
  clusters:
    - name: ringfence
      connect_timeout: 0.5s
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http2_protocol_options: {}}
      common_lb_config: {healthy_panic_threshold: {value: 0}}
      health_checks:
        - {grpc_health_check: {}, interval: 1s, no_traffic_interval: 1s, timeout: 1s, unhealthy_threshold: 2, healthy_threshold: 1}
      load_assignment:
        cluster_name: ringfence
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8081}}}
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8181}}}
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8281}}}
    - name: app
      load_assignment:
        cluster_name: app
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 3000}}}

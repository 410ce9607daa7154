# Dynamic configuration, for --providers.file.filename.
http:
  middlewares:
    ringfence:
      forwardAuth:
        address: http://127.0.0.1:8080/v1/auth/api?header=X-Api-Key
        trustForwardHeader: false
        maxResponseBodySize: 4096
  routers:
    app:
      rule: PathPrefix(`/`)
      middlewares: [ringfence]
      service: app
    preflight:
      rule: Method(`OPTIONS`) && HeaderRegexp(`Access-Control-Request-Method`, `.`)
      service: app
  services:
    app:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000

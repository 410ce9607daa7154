cluster:
  join: [127.0.0.1:7946]
policies:
  address: {limits: [100/s burst 200]}
  api: {limits: [100/min]}
  tokens: {limits: [1000/h]}
envoy:
  - {domain: edge, descriptor: [remote_address], policy: address}
  - {domain: edge, descriptor: [api_key], policy: api}
  - {domain: edge, descriptor: [tokens_of], policy: tokens}

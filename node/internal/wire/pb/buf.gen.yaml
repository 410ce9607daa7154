version: v2
plugins:
  - local: [go, run, google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12]
    out: .
    opt: paths=source_relative
  - local: [go, run, github.com/planetscale/vtprotobuf/cmd/protoc-gen-go-vtproto@v0.6.0]
    out: .
    opt:
      - paths=source_relative
      - features=size+marshal+unmarshal+pool
      - pool=github.com/ringfence/ringfence/node/internal/wire/pb.Frame

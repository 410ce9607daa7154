package server

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"log/slog"
	"math"
	"net"
	"syscall"
	"testing"
	"time"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/protobuf/proto"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
	"github.com/ringfence/ringfence/cmd/node/internal/envoy"
	"github.com/ringfence/ringfence/cmd/node/internal/policies"
	"github.com/ringfence/ringfence/limiter"
)

// BenchmarkEnvoy is the server's part of a call, for its caller writes bare frames and allocates
// nothing. test/bench has the two together.
func BenchmarkEnvoy(b *testing.B) {
	for name, headers := range map[string]string{"headers": "", "none": "headers: none\n"} {
		b.Run(name, func(b *testing.B) {
			cfg, err := config.Parse("test.yaml", []byte(headers+
				"policies: {p: {limits: [1000000000/h]}}\nenvoy: [{domain: edge, descriptor: [key], policy: p}]"))
			check(b, err)
			live, err := policies.New(limiter.NewLocal(limiter.LocalConfig{}), cfg.Rules)
			check(b, err)
			service := envoy.New(envoy.Config{
				Live: live, Observe: func(string, time.Duration) {}, UnknownDomain: b.Fail,
				MayRefund: func(context.Context) bool { return false }, Log: slog.Default(),
			})
			l := open(b, config.TLS{}, "h2", grpcBounds())
			_, stop := l.serveGRPC(service.Register, grpcAccess{}, make(chan error, 1))
			defer stop(0)
			callInBatches(b, dial(b, l.addr(), nil))
		})
	}
}

func callInBatches(b *testing.B, conn net.Conn) {
	const batch = 32
	message, err := proto.Marshal(&rlsv3.RateLimitRequest{Domain: "edge", Descriptors: []*commonv3.RateLimitDescriptor{
		{Entries: []*commonv3.RateLimitDescriptor_Entry{{Key: "key", Value: "customer-12345"}}},
	}})
	check(b, err)
	message = append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
	var block bytes.Buffer
	out, in, fields := bufio.NewWriter(conn), bufio.NewReader(conn), hpack.NewEncoder(&block)
	frames := http2.NewFramer(out, nil)
	_, _ = out.WriteString(http2.ClientPreface) // Flush gives any error of out.
	_, _ = frames.WriteSettings(), frames.WriteWindowUpdate(0, math.MaxInt32/2)

	b.ReportAllocs()
	began := processorTime(b)
	for stream := uint32(1); b.Loop(); stream += 2 {
		block.Reset()
		for _, f := range [][2]string{
			{":method", "POST"}, {":scheme", "http"}, {":path", shouldRateLimit}, {":authority", "ringfence"},
			{"te", "trailers"}, {"content-type", "application/grpc"},
		} {
			_ = fields.WriteField(hpack.HeaderField{Name: f[0], Value: f[1]})
		}
		_ = frames.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: block.Bytes(), EndHeaders: true})
		_ = frames.WriteData(stream, true, message)
		if (stream/2+1)%batch == 0 {
			check(b, out.Flush())
			check(b, awaitAnswers(in, batch))
		}
	}
	b.ReportMetric(float64(processorTime(b)-began)/float64(b.N), "cpu-ns/op")
}

// awaitAnswers counts messages, which a call that fails does not get.
func awaitAnswers(in *bufio.Reader, n int) error {
	const frameHeaderBytes = 9
	for n > 0 {
		head, err := in.Peek(frameHeaderBytes)
		if err != nil {
			return err
		}
		if http2.FrameType(head[3]) == http2.FrameData {
			n--
		}
		if _, err := in.Discard(frameHeaderBytes + int(binary.BigEndian.Uint32(head)>>8)); err != nil {
			return err
		}
	}
	return nil
}

func processorTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

package server

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/ringfence/ringfence/cmd/node/internal/api"
	"github.com/ringfence/ringfence/cmd/node/internal/config"
	"github.com/ringfence/ringfence/internal/logtest"
	"github.com/ringfence/ringfence/internal/poll"
)

var memory = flag.Bool("memory", false, "take a real daemon to every bound of its listeners, and measure its memory")

// TestMemoryAtEveryBound fills all three listeners of a daemon at once, and keeps them full
// while garbage is made. It then stops the daemon, with its line full.
func TestMemoryAtEveryBound(t *testing.T) {
	if !*memory {
		t.Skip("it takes a minute and 5,000 sockets; run it with -memory")
	}
	t.Run("plain", func(t *testing.T) { startDaemon(t, false).measure() })
	t.Run("TLS", func(t *testing.T) { startDaemon(t, true).measure() })
}

func (d *daemon) measure() {
	t := d.t
	t.Logf("at rest: %d MB", d.peakMB())
	var peers []*rawGRPC
	for range d.grpc.bounds.connections {
		peers = append(peers, d.dialRawGRPC())
	}
	b := d.http.bounds
	waiters := d.connect(d.http, b.waiters())
	others := append(d.connect(d.http, b.connections-b.waiters()-1), d.connect(d.admin, d.admin.bounds.connections)...)
	lastAnswers := d.fillLine(waiters)
	t.Logf("with every connection open, and the line full: %d MB", d.peakMB())

	for range 3 {
		d.fillCalls(peers)
		for i, c := range others {
			c.send(head("/", []string{cookie(60 << 10), tinyHeaders(3000)}[i%2]))
		}
		for range 500 {
			_ = d.dial(d.http).send(head("/", cookie(1<<20))).Close()
		}
		t.Logf("with every bound reached: %d MB", d.peakMB())
		for _, p := range peers {
			p.cancelCalls()
		}
	}
	wantStatus(t, "a new check", d.dial(d.http).send(checkRequest("other", 0, "")).status(), http.StatusOK)
	if peak := d.peakMB(); peak >= 512 {
		t.Errorf("the daemon took %d MB", peak)
	}

	d.stopping.Store(true)
	check(t, d.process.Signal(syscall.SIGTERM))
	statuses := lastAnswers()
	t.Logf("at the stop, the waiters got these statuses: %v", statuses)
	if statuses[closed] > 0 || statuses[unanswered] > 0 || statuses[http.StatusServiceUnavailable] == 0 {
		t.Error("each waiter must be answered, and those still in line with a 503")
	}
}

// fillCalls opens more calls than the listener takes, and leaves each a byte short.
func (d *daemon) fillCalls(peers []*rawGRPC) {
	var refused atomic.Int64
	var calls sync.WaitGroup
	for _, p := range peers {
		calls.Go(func() {
			p.sendMostOfAMessage(healthv1.Health_Check_FullMethodName, maxMessageBytes)
			// Large messages come first, and use up what they share. The rest are the largest that need none of it.
			for _, size := range []int{128 << 10, 4 << 10, 4 << 10, 4 << 10, 4 << 10, 4 << 10, 4 << 10, 4 << 10} {
				if !p.sendMostOfAMessage(shouldRateLimit, size) && size == 4<<10 {
					refused.Add(1)
				}
			}
		})
	}
	if calls.Wait(); refused.Load() == 0 {
		d.t.Error("no gRPC call was refused, so the bound was not reached")
	}
}

type daemon struct {
	t                 *testing.T
	process           *os.Process
	http, grpc, admin endpoint
	secure            *tls.Config // nil without TLS
	stopping          atomic.Bool
}

func startDaemon(t *testing.T, withTLS bool) *daemon {
	id, dir := newIdentity(t), t.TempDir()
	files, binary, file := id.save(t, config.TLS{}), filepath.Join(dir, "ringfence"), filepath.Join(dir, "r.yaml")
	if out, err := exec.Command("go", "build", "-o", binary, "../..").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	d, text := &daemon{t: t}, "policies: {api: {limits: [1/59s]}}\n"
	if withTLS {
		d.secure = id.trusted(t)
		text += fmt.Sprintf("tls: {cert_file: %q, key_file: %q}\n", files.CertFile, files.KeyFile)
	}
	check(t, os.WriteFile(file, []byte(text), 0o600))
	cfg, err := config.Load(file)
	check(t, err)
	d.admin, d.http, d.grpc = endpointsOf(cfg.Process)
	const free = "=127.0.0.1:0"
	var log logtest.Book
	cmd := exec.CommandContext(t.Context(), binary, "serve", "--config", file, "--bind"+free, "--http"+free, "--grpc"+free, "--admin"+free)
	cmd.Stderr = &log
	check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	var addrs []string
	poll.Until(t, "the daemon serves", func() bool {
		addrs = regexp.MustCompile(`http=(\S+) grpc=(\S+) admin=(\S+)\n`).FindStringSubmatch(log.String())
		return addrs != nil
	})
	d.process, d.http.addr, d.grpc.addr, d.admin.addr = cmd.Process, addrs[1], addrs[2], addrs[3]
	return d
}

func (d *daemon) dial(e endpoint) caller {
	secure := d.secure.Clone()
	if secure != nil {
		secure.NextProtos = []string{e.protocol}
	}
	c := dial(d.t, e.addr, secure)
	check(d.t, c.SetDeadline(time.Now().Add(10*time.Minute)))
	return c
}

// peakMB is the most memory that the daemon has had resident.
func (d *daemon) peakMB() (mb int) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", d.process.Pid))
	check(d.t, err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kib int
	_, err = fmt.Sscan(peak, &kib)
	check(d.t, err)
	return kib * 1024 / 1e6
}

// connect opens n connections, and uses each so that its buffers are as large as they get.
func (d *daemon) connect(e endpoint, n int) (callers []caller) {
	for range n {
		c := d.dial(e)
		wantStatus(d.t, "a probe", c.send(head("/healthz", cookie(20<<10))+"\r\n").status(), http.StatusOK)
		callers = append(callers, c)
	}
	return callers
}

func checkRequest(key string, wait time.Duration, headers string) string {
	body := fmt.Sprintf(`{"policy":"api","key":%q,"wait_ms":%d}`, key, wait.Milliseconds())
	return fmt.Sprintf("POST /v1/check HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n%s\r\n%s", len(body), headers, body)
}

// fillLine has each caller wait for a key of its own, with as heavy a request as fits.
// One whose turn comes joins the line again. lastAnswers counts the statuses that ended the waits.
func (d *daemon) fillLine(callers []caller) (lastAnswers func() map[int]int) {
	for i, c := range callers {
		wantStatus(d.t, "a first check", c.send(checkRequest(fmt.Sprint(i), 0, "")).status(), http.StatusOK)
	}
	ends := make(chan int, len(callers))
	for i, c := range callers {
		headers := cookie(smallWeight - 500)
		if int64(i) < d.http.bounds.large/(61<<10) {
			headers = cookie(60 << 10)
		}
		request := checkRequest(fmt.Sprint(i), api.MaxWait, headers)
		c.send(request)
		go func() {
			status := c.status()
			for status > 0 && !d.stopping.Load() {
				status = c.send(request).status()
			}
			ends <- status
		}()
	}
	extra := d.dial(d.http)
	poll.Equal(d.t, "the status of one waiter more", func() int {
		return extra.send(checkRequest("0", time.Millisecond, "")).status()
	}, http.StatusServiceUnavailable)
	return func() map[int]int {
		statuses := map[int]int{}
		for range callers {
			statuses[<-ends]++
		}
		return statuses
	}
}

// rawGRPC speaks HTTP/2 by hand, since a gRPC client cannot stop inside a message.
type rawGRPC struct {
	*http2.Framer
	last uint32
	open []uint32
}

func (d *daemon) dialRawGRPC() *rawGRPC {
	c := d.dial(d.grpc).send(http2.ClientPreface)
	p := &rawGRPC{Framer: http2.NewFramer(c, c), last: 1}
	check(d.t, p.WriteSettings())
	watch := p.call(healthv1.Health_Watch_FullMethodName)
	check(d.t, p.WriteData(watch, true, make([]byte, 5)))
	if !p.await(watch, http2.FrameData) {
		d.t.Fatal("a health watch was refused")
	}
	return p
}

// call and what follows ignore errors of writing, which show when await reads.
func (p *rawGRPC) call(method string) (stream uint32) {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for _, f := range [][2]string{
		{":method", "POST"}, {":scheme", "https"}, {":authority", "localhost"}, {":path", method},
		{"content-type", "application/grpc"}, {"padding", strings.Repeat("a", slotMetadataBytes-200)},
	} {
		_ = encoder.WriteField(hpack.HeaderField{Name: f[0], Value: f[1], Sensitive: true})
	}
	p.last += 2
	_ = p.WriteHeaders(http2.HeadersFrameParam{StreamID: p.last, BlockFragment: block.Bytes(), EndHeaders: true})
	return p.last
}

// await reports whether stream gets a frame of this type before it ends.
func (p *rawGRPC) await(stream uint32, want http2.FrameType) bool {
	for {
		frame, err := p.ReadFrame()
		if err != nil {
			return false
		}
		if h := frame.Header(); h.StreamID == stream && (h.Type == want || h.Flags.Has(http2.FlagHeadersEndStream)) {
			return h.Type == want
		}
	}
}

// sendMostOfAMessage reports whether the call was admitted.
func (p *rawGRPC) sendMostOfAMessage(method string, size int) bool {
	const window = 64<<10 - 5
	stream := p.call(method)
	_ = p.WriteData(stream, false, binary.BigEndian.AppendUint32([]byte{0}, uint32(size)))
	if size > window && !p.await(stream, http2.FrameWindowUpdate) || size <= window && p.isRefused(stream) {
		return false
	}
	p.open = append(p.open, stream)
	piece := make([]byte, 16<<10)
	for left := size - 1; left > 0; left -= len(piece) {
		_ = p.WriteData(stream, false, piece[:min(left, len(piece))])
	}
	return true
}

// isRefused reports whether the daemon refused a stream by its headers. It would do so before
// it acknowledges new settings.
func (p *rawGRPC) isRefused(stream uint32) (ended bool) {
	_ = p.WriteSettings()
	for {
		frame, err := p.ReadFrame()
		if err != nil {
			return true
		}
		h := frame.Header()
		if ended = ended || h.StreamID == stream && h.Flags.Has(http2.FlagHeadersEndStream); h.Type == http2.FrameSettings {
			return ended
		}
	}
}

func (p *rawGRPC) cancelCalls() {
	for _, stream := range p.open {
		_ = p.WriteRSTStream(stream, http2.ErrCodeCancel)
	}
	p.open = nil
}

package server

import (
	"bufio"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
	"github.com/ringfence/ringfence/internal/poll"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// patient gives b with times that no slow machine reaches.
func patient(b bounds) bounds {
	b.grace, b.readTimeout = time.Hour, time.Hour
	return b
}

func open(t testing.TB, files config.TLS, protocol string, b bounds) listener {
	l, err := endpoint{"test", "127.0.0.1:0", files, protocol, b}.listen(slog.New(slog.DiscardHandler))
	check(t, err)
	return l
}

// site is an HTTP listener on which a request for /wait stays until it is cancelled.
type site struct {
	listener
	t       *testing.T
	waiting chan struct{}
	stop    func()
}

func startSite(t *testing.T, files config.TLS, b bounds) *site {
	s := &site{listener: open(t, files, "http/1.1", b), t: t, waiting: make(chan struct{})}
	stop := s.serveHTTP(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/wait" {
			s.waiting <- struct{}{}
			<-r.Context().Done()
			time.Sleep(400 * time.Millisecond) // an answer is this late when thousands end at once
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}), make(chan error, 1))
	s.stop = sync.OnceFunc(func() { stop(0) })
	t.Cleanup(s.stop)
	return s
}

// caller is one connection, written by hand so that it can stop part way.
type caller struct {
	net.Conn
	answers *bufio.Reader
}

func dial(t testing.TB, addr string, secure *tls.Config) caller {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(poll.Patience)))
	if secure != nil {
		secured := tls.Client(conn, secure)
		return caller{secured, bufio.NewReaderSize(secured, 256)}
	}
	return caller{conn, bufio.NewReaderSize(conn, 256)}
}

func (s *site) dial() caller { return dial(s.t, s.addr(), nil) }

// wait gives a caller whose request is being served.
func (s *site) wait(headers string) caller {
	c := s.dial().send(head("/wait", headers) + "\r\n")
	<-s.waiting
	return c
}

func head(path, headers string) string {
	return "GET " + path + " HTTP/1.1\r\nHost: localhost\r\n" + headers
}

// send ignores errors, as a refusal shows in the status.
func (c caller) send(text string) caller {
	_, _ = io.WriteString(c, text)
	return c
}

const (
	closed     = 0
	unanswered = -1
)

// status is that of the next answer, or closed, or unanswered.
func (c caller) status() int {
	resp, err := http.ReadResponse(c.answers, nil)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return unanswered
	} else if err != nil {
		return closed
	}
	_ = resp.Body.Close()
	return resp.StatusCode
}

func (c caller) get(headers string) int { return c.send(head("/", headers) + "\r\n").status() }

func wantStatus(t testing.TB, who string, got, want int) {
	t.Helper()
	if got != want {
		t.Errorf("%s got the status %d, want %d", who, got, want)
	}
}

type admitAll struct{}

func (admitAll) ShouldRateLimit(context.Context, *rlsv3.RateLimitRequest) (*rlsv3.RateLimitResponse, error) {
	return &rlsv3.RateLimitResponse{}, nil
}

func startGRPC(t *testing.T, files config.TLS, token string, b bounds) listener {
	l := open(t, files, "h2", b)
	register := func(s grpc.ServiceRegistrar) { rlsv3.RegisterRateLimitServiceServer(s, admitAll{}) }
	_, stop := l.serveGRPC(register, newGRPCAccess(config.Tokens{Check: token}), make(chan error, 1))
	t.Cleanup(func() { stop(0) })
	return l
}

func dialGRPC(t testing.TB, addr string, secure *tls.Config) *grpc.ClientConn {
	creds := insecure.NewCredentials()
	if secure != nil {
		creds = credentials.NewTLS(secure)
	}
	conn, err := grpc.NewClient("passthrough:"+addr, grpc.WithTransportCredentials(creds), grpc.WithNoProxy())
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func ask(ctx context.Context, conn *grpc.ClientConn, domain string) error {
	_, err := rlsv3.NewRateLimitServiceClient(conn).ShouldRateLimit(ctx, &rlsv3.RateLimitRequest{Domain: domain})
	return err
}

// identity is a certificate for 127.0.0.1 that is its own authority.
type identity struct{ cert, key []byte }

func newIdentity(t testing.TB) identity {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(10 * time.Minute),
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)
	return identity{
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}),
	}
}

// save writes the identity over files, or into new ones if that is the zero value.
func (id identity) save(t testing.TB, files config.TLS) config.TLS {
	if files.CertFile == "" {
		dir := t.TempDir()
		files.CertFile, files.KeyFile = filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	}
	check(t, os.WriteFile(files.CertFile, id.cert, 0o600))
	check(t, os.WriteFile(files.KeyFile, id.key, 0o600))
	return files
}

// trusted gives the settings of a client that trusts id alone, and shows own if there is one.
func (id identity) trusted(t testing.TB, own ...identity) *tls.Config {
	c := &tls.Config{ServerName: "127.0.0.1", RootCAs: x509.NewCertPool(), ClientSessionCache: tls.NewLRUClientSessionCache(1)}
	c.RootCAs.AppendCertsFromPEM(id.cert)
	for _, o := range own {
		pair, err := tls.X509KeyPair(o.cert, o.key)
		check(t, err)
		c.Certificates = append(c.Certificates, pair)
	}
	return c
}

package server

import (
	"bytes"
	"crypto/tls"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
	"github.com/ringfence/ringfence/internal/logtest"
	"github.com/ringfence/ringfence/internal/policyset"
	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/internal/testmode"
)

// eachProtocol runs test with a way to start a listener, which gives a way to tell
// whether a new connection is served.
func eachProtocol(t *testing.T, test func(t *testing.T, start func(config.TLS) func(*tls.Config) bool)) {
	t.Run("http", func(t *testing.T) {
		t.Parallel()
		test(t, func(files config.TLS) func(*tls.Config) bool {
			s := startSite(t, files, patient(httpBounds()))
			return func(c *tls.Config) bool { return dial(t, s.addr(), c).get("") == http.StatusOK }
		})
	})
	t.Run("grpc", func(t *testing.T) {
		t.Parallel()
		test(t, func(files config.TLS) func(*tls.Config) bool {
			l := startGRPC(t, files, "", patient(grpcBounds()))
			return func(c *tls.Config) bool {
				conn := dialGRPC(t, l.addr(), c)
				defer conn.Close()
				return ask(t.Context(), conn, "d") == nil
			}
		})
	})
}

func TestTLSServesOnlyItsOwnCallers(t *testing.T) {
	eachProtocol(t, func(t *testing.T, start func(config.TLS) func(*tls.Config) bool) {
		server, friend, stranger := newIdentity(t), newIdentity(t), newIdentity(t)
		files := server.save(t, config.TLS{})
		anyone := start(files)
		files.ClientCAFile = friend.save(t, config.TLS{}).CertFile
		friends := start(files)

		old, bulky := server.trusted(t, friend), server.trusted(t, friend)
		old.MinVersion, old.MaxVersion = tls.VersionTLS10, tls.VersionTLS11
		for range maxHandshakeBytes / 200 {
			bulky.NextProtos = append(bulky.NextProtos, strings.Repeat("p", 200))
		}
		bulky.NextProtos = append(bulky.NextProtos, "http/1.1")
		for name, c := range map[string]struct {
			client          *tls.Config
			anyone, friends bool
		}{
			"plain text":        {},
			"TLS 1.1":           {client: old},
			"a huge handshake":  {client: bulky},
			"no certificate":    {server.trusted(t), true, false},
			"another authority": {server.trusted(t, stranger), true, false},
			"a friend":          {server.trusted(t, friend), true, true},
		} {
			if a, f := anyone(c.client), friends(c.client); a != c.anyone || f != c.friends {
				t.Errorf("%s is served: %v, and under a client CA: %v; want %v and %v", name, a, f, c.anyone, c.friends)
			}
		}
	})
}

func TestRenewalNeedsNoRestart(t *testing.T) {
	testmode.Long(t)
	eachProtocol(t, func(t *testing.T, start func(config.TLS) func(*tls.Config) bool) {
		first, second, former, present := newIdentity(t), newIdentity(t), newIdentity(t), newIdentity(t)
		files, authority := first.save(t, config.TLS{}), former.save(t, config.TLS{})
		files.ClientCAFile = authority.CertFile
		served := start(files)
		resuming := first.trusted(t, former)
		if !served(resuming) {
			t.Fatal("the first caller is not served")
		}
		present.save(t, authority)
		poll.Until(t, "the new authority counts", func() bool { return served(first.trusted(t, present)) })
		if served(resuming) {
			t.Error("a session of the former authority was resumed")
		}
		second.save(t, files)
		poll.Until(t, "the new certificate is shown", func() bool { return served(second.trusted(t, present)) })
	})
}

func TestPlainHTTPIsToldOfTLS(t *testing.T) {
	s := startSite(t, newIdentity(t).save(t, config.TLS{}), patient(httpBounds()))
	wantStatus(t, "plain HTTP", s.dial().get(""), http.StatusBadRequest)
}

func TestHalfARenewalChangesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := newIdentity(t), newIdentity(t)
		files, log := first.save(t, config.TLS{}), new(logtest.Book)
		c, err := loadCertificates(files, "h2", log.Logger(slog.LevelInfo))
		check(t, err)
		go c.watch(t.Context())
		want := func(changed bool, logged string) {
			t.Helper()
			before := c.current.Load()
			time.Sleep(10*policyset.PollInterval + policyset.PollInterval/2)
			synctest.Wait()
			if got, text := c.current.Load() != before, log.Take(); got != changed || strings.Count(text, logged) != 1 {
				t.Errorf("changed is %v and the log is %q; want %v, and %q once", got, text, changed, logged)
			}
		}
		identity{second.cert, first.key}.save(t, files)
		want(false, "private key does not match")
		check(t, os.Remove(files.KeyFile))
		want(false, "key.pem: no such file")
		fromWindows := append([]byte("\ufeff"), bytes.ReplaceAll(second.cert, []byte("\n"), []byte("\r\n"))...)
		identity{fromWindows, second.key}.save(t, files)
		want(true, "certificate renewed")
		time.Sleep(10 * time.Minute)
		first.save(t, files)
		want(true, "has expired")
	})
}

func TestBadFilesStopTheStart(t *testing.T) {
	good := newIdentity(t).save(t, config.TLS{})
	for want, files := range map[string]config.TLS{
		"missing.pem: no such file":        {CertFile: "missing.pem", KeyFile: good.KeyFile},
		"may have been switched":           {CertFile: good.KeyFile, KeyFile: good.CertFile},
		"key.pem holds no PEM certificate": {CertFile: good.CertFile, KeyFile: good.KeyFile, ClientCAFile: good.KeyFile},
	} {
		err := Run(t.Context(), Options{Log: slog.New(slog.DiscardHandler), Override: func(p *config.Process) {
			p.Cluster.Bind, p.HTTP, p.GRPC, p.Admin, p.TLS.GRPC = "127.0.0.1:0", config.Off, "127.0.0.1:0", config.Off, files
		}})
		if err == nil || !strings.Contains(err.Error(), "TLS of the grpc listener") || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

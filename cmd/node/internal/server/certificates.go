package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
	"github.com/ringfence/ringfence/internal/policyset"
)

// certificates keeps one listener's TLS in step with its files.
type certificates struct {
	files    config.TLS
	protocol string
	log      *slog.Logger
	failures rate.Sometimes // any caller can fail a handshake, so few are logged

	current atomic.Pointer[tls.Config]
	tried   pemFiles // the last that were applied or refused
}

// pemFiles is one reading of the files.
type pemFiles struct{ cert, key, clientCA, failure string }

func loadCertificates(files config.TLS, protocol string, log *slog.Logger) (*certificates, error) {
	c := &certificates{files: files, protocol: protocol, log: log, failures: rate.Sometimes{Interval: 10 * time.Second}}
	return c, c.apply(c.read())
}

func (c *certificates) read() (p pemFiles) {
	text := func(path string) string {
		if path == "" {
			return ""
		}
		text, err := config.ReadText(path)
		if err != nil {
			p.failure = cmp.Or(p.failure, err.Error())
		}
		return text
	}
	p.cert, p.key, p.clientCA = text(c.files.CertFile), text(c.files.KeyFile), text(c.files.ClientCAFile)
	return p
}

// apply puts the files in force for new connections, or on an error changes nothing.
func (c *certificates) apply(p pemFiles) error {
	if c.tried = p; p.failure != "" {
		return errors.New(p.failure)
	}
	pair, err := tls.X509KeyPair([]byte(p.cert), []byte(p.key))
	if err != nil {
		return fmt.Errorf("%s with %s: %w", c.files.CertFile, c.files.KeyFile, err)
	}
	next := &tls.Config{Certificates: []tls.Certificate{pair}, NextProtos: []string{c.protocol}, MinVersion: tls.VersionTLS12}
	if c.files.ClientCAFile != "" {
		next.ClientAuth, next.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
		if !next.ClientCAs.AppendCertsFromPEM([]byte(p.clientCA)) {
			return fmt.Errorf("%s holds no PEM certificate", c.files.ClientCAFile)
		}
	}
	if expiry := pair.Leaf.NotAfter; time.Now().After(expiry) {
		c.log.Warn("the certificate has expired", "file", c.files.CertFile, "expired", expiry)
	}
	// Each Config has session keys of its own, so no session outlives the CA that allowed it.
	c.current.Store(next)
	return nil
}

// watch applies the files when they have changed and then stood still for one interval,
// as a certificate and its key are not written at the same moment.
func (c *certificates) watch(ctx context.Context) {
	polls, previous := time.Tick(policyset.PollInterval), c.tried
	for {
		select {
		case <-ctx.Done():
			return
		case <-polls:
		}
		now := c.read()
		steady := now == previous
		if previous = now; !steady || now == c.tried {
			continue
		}
		if err := c.apply(now); err != nil {
			c.log.Error("certificate refused; the previous one stays in force", "error", err)
		} else {
			c.log.Info("certificate renewed", "expires", c.current.Load().Certificates[0].Leaf.NotAfter)
		}
	}
}

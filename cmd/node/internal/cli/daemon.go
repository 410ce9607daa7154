package cli

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
)

// daemon is the flags of every command that calls one.
type daemon struct {
	Admin string `env:"RINGFENCE_ADMIN" placeholder:"ADDR" help:"The daemon's admin address, or a URL, which may have a path. Default ${admin}. If it needs a token, set RINGFENCE_ADMIN_TOKEN or RINGFENCE_READ_TOKEN. The address may also be set as ${env}."`
	CA    string `name:"ca" env:"RINGFENCE_CA" placeholder:"FILE" help:"Use TLS, and trust these PEM certificates in place of the system's."`
	Cert  string `env:"RINGFENCE_CERT" placeholder:"FILE" help:"Use TLS, and show this PEM certificate."`
	Key   string `env:"RINGFENCE_KEY" placeholder:"FILE" help:"The private key of --cert, if it is in another file."`
	JSON  bool   `help:"Print JSON, for scripts."`
}

func (d daemon) url() (*url.URL, error) {
	addr, secure := cmp.Or(strings.TrimSpace(d.Admin), config.DefaultAdmin), d.CA != "" || d.Cert != ""
	if u, err := url.Parse(addr); err == nil && (u.Scheme == "http" || u.Scheme == "https") {
		if secure && u.Scheme == "http" {
			return nil, errors.New("--ca and --cert are for TLS, but the address starts with http://")
		}
		return u, nil
	}
	host, prefix, _ := strings.Cut(addr, "/")
	if _, err := config.BindAddress(host); err != nil {
		return nil, fmt.Errorf("--admin or RINGFENCE_ADMIN: %w", err)
	}
	if strings.HasPrefix(host, ":") {
		host = "localhost" + host
	}
	u := &url.URL{Scheme: "http", Host: host, Path: "/" + prefix}
	if secure {
		u.Scheme = "https"
	}
	return u, nil
}

func (d daemon) client() (*http.Client, error) {
	settings := &tls.Config{}
	if d.CA != "" {
		pem, err := os.ReadFile(d.CA)
		if err != nil {
			return nil, fmt.Errorf("--ca: %w", err)
		}
		if settings.RootCAs = x509.NewCertPool(); !settings.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--ca: %s holds no PEM certificate", d.CA)
		}
	}
	if d.Cert != "" {
		pair, err := tls.LoadX509KeyPair(d.Cert, cmp.Or(d.Key, d.Cert))
		if err != nil {
			return nil, fmt.Errorf("--cert and --key: %w", err)
		}
		settings.Certificates = []tls.Certificate{pair}
	} else if d.Key != "" {
		return nil, errors.New("--key needs --cert")
	}
	// A Transport of its own keeps the token from any proxy in the environment.
	return &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: settings}}, nil
}

// token gives the greatest token that the environment has, or "".
func token() (string, error) {
	for _, read := range []func(file string) (string, error){config.AdminToken, config.ReadToken, config.CheckToken} {
		if token, err := read(""); token != "" || err != nil {
			return token, err
		}
	}
	return "", nil
}

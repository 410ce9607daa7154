//go:build unix

package proxy_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"path/filepath"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
)

// siteName is the one name that the browser resolves, to proxyHost.
const siteName = "ops.example"

// siteCertificate makes a certificate for siteName. It gives a file that has it with its key, and the key's pin.
func siteCertificate(t *testing.T) (path, pin string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{DNSNames: []string{siteName}, NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	check(t, err)
	text := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})) +
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))
	digest := sha256.Sum256(public)
	return write(t, filepath.Join(t.TempDir(), "site.pem"), text), base64.StdEncoding.EncodeToString(digest[:])
}

// openProxied shows a page through nginx, with TLS and under a path of nginx's own.
func (b browser) openProxied(t *testing.T, page string) tab {
	path := program(t, "nginx")
	socket, err := net.Listen("tcp", proxyHost+":0")
	if err != nil {
		missing(t, err)
	}
	addr := socket.Addr().(*net.TCPAddr)
	check(t, socket.Close())
	site := write(t, filepath.Join(t.TempDir(), "site.conf"), fmt.Sprintf(`server {
		listen %s ssl; ssl_certificate %[2]s; ssl_certificate_key %[2]s;
		location /limits/ {
			proxy_pass http://%s;
			proxy_set_header Host $host; proxy_set_header X-Forwarded-For $remote_addr; proxy_set_header X-Forwarded-Proto https;
		}
	}`, addr, b.certificate, page))
	start(t, nil, path, nginx().args(t, site, "")...)
	poll.Until(t, "nginx listens", func() bool {
		conn, err := net.Dial("tcp", addr.String())
		return err == nil && conn.Close() == nil
	})
	p := b.visit(t, fmt.Sprintf("https://%s:%d/limits/", siteName, addr.Port))
	p.want("isSecureContext && " + element("#login"))
	return p
}

//go:build unix

package browser_test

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
	"github.com/ringfence/ringfence/test/internal/rig"
)

// siteName is the one name that the browser resolves, to proxyHost.
const siteName = "ops.example"

// siteCertificate makes a certificate for siteName. It gives a file that has it with its key, and the key's pin.
func siteCertificate(t *testing.T) (path, pin string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	rig.Check(t, err)
	template := &x509.Certificate{DNSNames: []string{siteName}, NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	rig.Check(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	rig.Check(t, err)
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	rig.Check(t, err)
	text := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})) +
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))
	digest := sha256.Sum256(public)
	return rig.Write(t, filepath.Join(t.TempDir(), "site.pem"), text), base64.StdEncoding.EncodeToString(digest[:])
}

// openProxied shows a page through nginx, with TLS and under a path of nginx's own.
func (b browser) openProxied(t *testing.T, page string) tab {
	path := rig.Program(t, "nginx")
	socket, err := net.Listen("tcp", rig.ProxyHost+":0")
	if err != nil {
		rig.Missing(t, err)
	}
	addr := socket.Addr().(*net.TCPAddr)
	rig.Check(t, socket.Close())
	site := rig.Write(t, filepath.Join(t.TempDir(), "site.conf"), fmt.Sprintf(`server {
		listen %s ssl; ssl_certificate %[2]s; ssl_certificate_key %[2]s;
		location /limits/ {
			proxy_pass http://%s;
			proxy_set_header Host $host; proxy_set_header X-Forwarded-For $remote_addr; proxy_set_header X-Forwarded-Proto https;
		}
	}`, addr, b.certificate, page))
	rig.Start(t, nil, path, rig.NginxArgs(t, site)...)
	poll.Until(t, "nginx listens", func() bool {
		conn, err := net.Dial("tcp", addr.String())
		return err == nil && conn.Close() == nil
	})
	p := b.visit(t, fmt.Sprintf("https://%s:%d/limits/", siteName, addr.Port))
	p.want("isSecureContext && " + element("#login"))
	return p
}

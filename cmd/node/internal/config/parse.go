package config

import (
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/ringfence/ringfence/internal/policyset"
	"github.com/ringfence/ringfence/internal/yamlfile"
	"github.com/ringfence/ringfence/limiter/httplimit"
)

const (
	maxNameBytes      = 128
	maxFileNameBytes  = 4096
	maxMembers        = 1024
	maxJoinEntries    = 256
	maxTrustedProxies = 256
	minPeerTimeout    = 10 * time.Millisecond
	maxDelay          = time.Minute
)

// Parse reads the contents of the file at path. Files that it names are relative to
// that file's directory.
func Parse(path string, data []byte) (*Config, error) {
	file := func(name string) (string, error) {
		if name != "" && !filepath.IsAbs(name) {
			name = filepath.Join(filepath.Dir(path), name)
		}
		return yamlfile.Text(maxFileNameBytes)(name)
	}
	c := Default()
	err := c.Parse(path, data, yamlfile.Fields{
		"cluster": yamlfile.Fields{
			"name":         yamlfile.One(&c.Cluster.Name, yamlfile.Text(maxNameBytes)),
			"bind":         yamlfile.One(&c.Cluster.Bind, BindAddress),
			"advertise":    yamlfile.One(&c.Cluster.Advertise, MemberAddress),
			"join":         yamlfile.Many(&c.Cluster.Join, maxJoinEntries, JoinAddress),
			"state_dir":    yamlfile.One(&c.Cluster.StateDir, stateDir(file)),
			"zone":         yamlfile.One(&c.Cluster.Zone, Zone),
			"min_members":  yamlfile.One(&c.Cluster.MinMembers, yamlfile.Integer(maxMembers)),
			"peer_port":    yamlfile.One(&c.Cluster.PeerPort, yamlfile.Integer(math.MaxUint16)),
			"peer_timeout": yamlfile.One(&c.Cluster.PeerTimeout, yamlfile.Duration(minPeerTimeout, maxDelay)),
			"max_keys":     yamlfile.One(&c.Cluster.MaxKeys, yamlfile.Integer(math.MaxInt32)),
			"secrets_file": yamlfile.One(&c.Cluster.SecretsFile, file),
			"insecure":     yamlfile.One(&c.Cluster.Insecure, yamlfile.Truth),
		}.Read,
		"http":             yamlfile.One(&c.HTTP, ListenAddress),
		"grpc":             yamlfile.One(&c.GRPC, ListenAddress),
		"admin":            yamlfile.One(&c.Admin, ListenAddress),
		"admin_token_file": yamlfile.One(&c.AdminTokenFile, file),
		"read_token_file":  yamlfile.One(&c.ReadTokenFile, file),
		"check_token_file": yamlfile.One(&c.CheckTokenFile, file),
		"insecure":         yamlfile.One(&c.Insecure, yamlfile.Truth),
		"tls":              c.TLS.reader(file),
		"shutdown_delay":   yamlfile.One(&c.ShutdownDelay, yamlfile.Duration(0, maxDelay)),
		"webhook":          c.Webhook.reader(file),
		"trusted_proxies":  yamlfile.Many(&c.TrustedProxies, maxTrustedProxies, policyset.Network),
		"proxy_header":     yamlfile.One(&c.ProxyHeader, headerName),
		"headers":          yamlfile.One(&c.Headers, yamlfile.Choice(HeaderStyles())),
		"envoy":            c.readEnvoy,
	}, c.checkEnvoy)
	if err != nil {
		return nil, err
	}
	return c, nil
}

func headerName(s string) (string, error) {
	if !httpguts.ValidHeaderFieldName(s) {
		return "", fmt.Errorf("%.64q is not the name of one header, such as Forwarded or X-Real-IP", s)
	}
	return yamlfile.Text(maxNameBytes)(s)
}

// Zone checks the name of a member's zone.
func Zone(s string) (string, error) { return yamlfile.Text(maxNameBytes)(strings.TrimSpace(s)) }

// HeaderStyles gives the values of the field "headers".
func HeaderStyles() map[string]httplimit.HeaderStyle {
	return map[string]httplimit.HeaderStyle{
		"x-ratelimit": httplimit.HeadersXRateLimit,
		"ietf":        httplimit.HeadersIETF,
		"none":        httplimit.HeadersNone,
	}
}

package config

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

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
	c, err := parse(filepath.Dir(path), data)
	if e, ok := errors.AsType[*Error](err); ok {
		e.File = path
	}
	if err != nil {
		return nil, err
	}
	for i := range c.Warnings {
		c.Warnings[i].File = path
	}
	slices.SortStableFunc(c.Warnings, func(a, b Warning) int { return a.Line - b.Line })
	return c, nil
}

func parse(dir string, data []byte) (*Config, error) {
	root, err := readTree(data)
	if err != nil {
		return nil, err
	}
	file := func(name string) (string, error) {
		if name != "" && !filepath.IsAbs(name) {
			name = filepath.Join(dir, name)
		}
		return text(maxFileNameBytes)(name)
	}
	c := Default()
	c.Policies = nil
	err = fields{
		"cluster": fields{
			"name":         one(&c.Cluster.Name, text(maxNameBytes)),
			"bind":         one(&c.Cluster.Bind, BindAddress),
			"advertise":    one(&c.Cluster.Advertise, MemberAddress),
			"join":         many(&c.Cluster.Join, maxJoinEntries, JoinAddress),
			"state_dir":    one(&c.Cluster.StateDir, stateDir(file)),
			"zone":         one(&c.Cluster.Zone, Zone),
			"min_members":  one(&c.Cluster.MinMembers, integer(maxMembers)),
			"peer_port":    one(&c.Cluster.PeerPort, integer(math.MaxUint16)),
			"peer_timeout": one(&c.Cluster.PeerTimeout, duration(minPeerTimeout, maxDelay)),
			"max_keys":     one(&c.Cluster.MaxKeys, integer(math.MaxInt32)),
			"secrets_file": one(&c.Cluster.SecretsFile, file),
			"insecure":     one(&c.Cluster.Insecure, truth),
		}.read,
		"http":             one(&c.HTTP, ListenAddress),
		"grpc":             one(&c.GRPC, ListenAddress),
		"admin":            one(&c.Admin, ListenAddress),
		"admin_token_file": one(&c.AdminTokenFile, file),
		"read_token_file":  one(&c.ReadTokenFile, file),
		"check_token_file": one(&c.CheckTokenFile, file),
		"insecure":         one(&c.Insecure, truth),
		"tls":              c.TLS.reader(file),
		"shutdown_delay":   one(&c.ShutdownDelay, duration(0, maxDelay)),
		"webhook":          c.Webhook.reader(file),
		"trusted_proxies":  many(&c.TrustedProxies, maxTrustedProxies, network),
		"proxy_header":     one(&c.ProxyHeader, headerName),
		"headers":          one(&c.Headers, choice(HeaderStyles())),
		"policies":         c.readPolicies,
		"envoy":            c.readEnvoy,
	}.read(root)
	if err != nil {
		return nil, err
	}
	// A file that was cut short must not pass for one that wants no limits.
	if c.Policies == nil {
		return nil, root.errorf(`the file has no policies; to run without any, write "policies: {}"`)
	}
	if err := c.checkEnvoy(); err != nil {
		return nil, err
	}
	return c, nil
}

func headerName(s string) (string, error) {
	if !httpguts.ValidHeaderFieldName(s) {
		return "", fmt.Errorf("%.64q is not the name of one header, such as Forwarded or X-Real-IP", s)
	}
	return text(maxNameBytes)(s)
}

// Zone checks the name of a member's zone.
func Zone(s string) (string, error) { return text(maxNameBytes)(strings.TrimSpace(s)) }

// HeaderStyles gives the values of the field "headers".
func HeaderStyles() map[string]httplimit.HeaderStyle {
	return map[string]httplimit.HeaderStyle{
		"x-ratelimit": httplimit.HeadersXRateLimit,
		"ietf":        httplimit.HeadersIETF,
		"none":        httplimit.HeadersNone,
	}
}

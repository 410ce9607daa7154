// Package config reads the daemon's YAML file and its secrets. Every fault in the
// file is a [yamlfile.Error], with a line, a column and a cause.
package config

import (
	"fmt"
	"io/fs"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ringfence/ringfence/internal/policyset"
	"github.com/ringfence/ringfence/internal/yamlfile"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/httplimit"
)

// Off is the address of a listener that is not opened, and the StateDir of a daemon that keeps none.
const Off = "off"

// DefaultAdmin is where the admin listener is unless told otherwise.
const DefaultAdmin = "127.0.0.1:9090"

// Config is a whole file, checked and with its defaults filled in.
type Config struct {
	Process
	Rules
}

// Process is the settings that only a restart changes.
type Process struct {
	Cluster           Cluster
	HTTP, GRPC, Admin string
	TLS               ListenerTLS
	AdminTokenFile    string
	ReadTokenFile     string
	CheckTokenFile    string
	Insecure          bool // HTTP and GRPC may be beyond loopback with no check token
	ShutdownDelay     time.Duration
	Webhook           Webhook
}

// Cluster is a node.Config, with the name of a file in place of the secrets.
type Cluster struct {
	Name, Bind, Advertise string
	Join                  []string
	Zone, StateDir        string
	MinMembers            int
	PeerPort, MaxKeys     int
	PeerTimeout           time.Duration
	SecretsFile           string
	Insecure              bool
}

// Rules is the settings that a reload changes.
type Rules struct {
	policyset.Rules
	Envoy          []EnvoyRule
	TrustedProxies []netip.Prefix
	ProxyHeader    string // "": X-Forwarded-For
	Headers        httplimit.HeaderStyle
}

// Default is what the daemon runs with when it has no file.
func Default() *Config {
	return &Config{
		Process: Process{
			Cluster: Cluster{Bind: "127.0.0.1:7946"},
			HTTP:    "127.0.0.1:8080",
			GRPC:    "127.0.0.1:8081",
			Admin:   DefaultAdmin,
		},
		Rules: Rules{Rules: policyset.Rules{Policies: []policyset.Policy{{Policy: limiter.Policy{
			Name:   "default",
			Limits: []limiter.Limit{limiter.FixedWindow(100, time.Minute)},
		}}}}},
	}
}

// Load reads and parses a file.
func Load(path string) (*Config, error) {
	data, _, err := yamlfile.Read(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// ReadText gives the text of a file of secrets or certificates, without a byte order mark.
func ReadText(path string) (string, error) {
	data, _, err := yamlfile.Read(path)
	if err != nil {
		return "", err
	}
	if len(data) > yamlfile.MaxBytes {
		return "", &fs.PathError{Op: "read", Path: path, Err: fmt.Errorf("it is over the limit of %d bytes", yamlfile.MaxBytes)}
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	return text, err
}

// NeedsRestart names the fields of the file that differ between p and next.
func (p Process) NeedsRestart(next Process) []string {
	var changed []string
	theirs := next.Settings()
	for i, s := range p.Settings() {
		if s != theirs[i] || s.Field == "webhook.url" && fmt.Sprint(p.Webhook.URL) != fmt.Sprint(next.Webhook.URL) {
			changed = append(changed, s.Field)
		}
	}
	return changed
}

// Setting is one field of the file as text, which is empty if the field is not set.
type Setting struct{ Field, Value string }

// Settings lists every field of p, always in the same order.
func (p Process) Settings() []Setting {
	c := p.Cluster
	join := ""
	if len(c.Join) > 0 {
		join = fmt.Sprint(c.Join)
	}
	return slices.Concat([]Setting{
		{"cluster.name", c.Name},
		{"cluster.bind", c.Bind},
		{"cluster.advertise", c.Advertise},
		{"cluster.join", join},
		{"cluster.state_dir", c.StateDir},
		{"cluster.zone", c.Zone},
		{"cluster.min_members", ifSet(c.MinMembers)},
		{"cluster.peer_port", ifSet(c.PeerPort)},
		{"cluster.peer_timeout", ifSet(c.PeerTimeout)},
		{"cluster.max_keys", ifSet(c.MaxKeys)},
		{"cluster.secrets_file", c.SecretsFile},
		{"cluster.insecure", ifSet(c.Insecure)},
		{"http", p.HTTP},
		{"grpc", p.GRPC},
		{"admin", p.Admin},
		{"admin_token_file", p.AdminTokenFile},
		{"read_token_file", p.ReadTokenFile},
		{"check_token_file", p.CheckTokenFile},
		{"insecure", ifSet(p.Insecure)},
		{"shutdown_delay", ifSet(p.ShutdownDelay)},
		{"webhook.url", p.Webhook.Origin()},
		{"webhook.secret_file", p.Webhook.SecretFile},
	}, p.TLS.HTTP.settings("http"), p.TLS.GRPC.settings("grpc"), p.TLS.Admin.settings("admin"))
}

func ifSet[T comparable](v T) string {
	var zero T
	if v == zero {
		return ""
	}
	return fmt.Sprint(v)
}

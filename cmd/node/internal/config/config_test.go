package config

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"

	"github.com/ringfence/ringfence/internal/policyset"
	"github.com/ringfence/ringfence/internal/yamlfile"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/httplimit"
)

func sample(t testing.TB) string {
	data, err := os.ReadFile("../../../../examples/ringfence.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func mustParse(t *testing.T, text string) *Config {
	t.Helper()
	c, err := Parse("conf/r.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func diff(want, got *Config) string {
	return cmp.Diff(want, got, cmpopts.EquateComparable(limiter.Limit{}, netip.Prefix{}), cmpopts.IgnoreUnexported(EnvoyRule{}))
}

const everyField = `
cluster: {name: prod, bind: ":7000", advertise: 10.0.0.1, join: [a.svc, "[::1]:1", _gossip._tcp.a], peer_port: 7100,
  peer_timeout: 1s, max_keys: 50, secrets_file: secrets, insecure: yes, zone: eu-west-1a, min_members: 2, state_dir: state}
http: "[::1]:0"
grpc: OFF
admin: localhost:1
admin_token_file: token
read_token_file: read
check_token_file: check
tls:
  admin: {cert_file: admin.pem}
  cert_file: cert.pem
  key_file: key.pem
  client_ca_file: ca.pem
insecure: true
shutdown_delay: 2s
webhook: {url: "https://billing.test/events", secret_file: hook}
trusted_proxies: [10.1.2.3/8, "::1"]
headers: IETF
policies:
  api:
    keys: {007: gold, 10.1.0.0/16: gold}
    tiers:
      gold: {limits: [9/s, 3 concurrent ttl 1m], penalty: {}, lease: false, durable: true}
    limits: [1/s, 2/h]
    penalty: {lock: 1m, grace: 2, factor: 1.5, max: forever, forgive: 1d}
    weights: {high: 3}
    max_waiting: 7
    fallback: allow
    lease: true
    dry_run: true
envoy:
  - {domain: d, descriptor: [a, b = c], policy: api, tier: gold}
`

func TestEveryField(t *testing.T) {
	base := limiter.Policy{
		Name:    "api",
		Limits:  []limiter.Limit{limiter.FixedWindow(1, time.Second), limiter.FixedWindow(2, time.Hour)},
		Penalty: limiter.Penalty{Lock: time.Minute, Grace: 2, Factor: 1.5, Max: limiter.Forever, Forgive: 24 * time.Hour},
		Weights: map[string]int{"high": 3}, MaxWaiting: 7, Fallback: limiter.FallbackAllow, Lease: true, DryRun: true,
	}
	gold := base
	gold.Limits = []limiter.Limit{limiter.FixedWindow(9, time.Second), limiter.Concurrent(3, time.Minute)}
	gold.Penalty, gold.Lease, gold.Durable = limiter.Penalty{}, false, true
	shared := TLS{filepath.Join("conf", "cert.pem"), filepath.Join("conf", "key.pem"), filepath.Join("conf", "ca.pem")}
	own := shared
	own.CertFile = filepath.Join("conf", "admin.pem")
	want := &Config{
		Process{
			Cluster: Cluster{
				Name: "prod", Bind: ":7000", Advertise: "10.0.0.1", Join: []string{"a.svc", "[::1]:1", "_gossip._tcp.a"},
				PeerPort: 7100, PeerTimeout: time.Second, MaxKeys: 50, SecretsFile: filepath.Join("conf", "secrets"), Insecure: true,
				Zone: "eu-west-1a", MinMembers: 2, StateDir: filepath.Join("conf", "state"),
			},
			HTTP: "[::1]:0", GRPC: Off, Admin: "localhost:1", AdminTokenFile: filepath.Join("conf", "token"), Insecure: true, ShutdownDelay: 2 * time.Second,
			ReadTokenFile: filepath.Join("conf", "read"), CheckTokenFile: filepath.Join("conf", "check"),
			TLS:     ListenerTLS{HTTP: shared, GRPC: shared, Admin: own},
			Webhook: Webhook{&url.URL{Scheme: "https", Host: "billing.test", Path: "/events"}, filepath.Join("conf", "hook")},
		},
		Rules{
			Rules: policyset.Rules{Policies: []policyset.Policy{{
				Policy: base, Tiers: []policyset.TierPolicy{{Name: "gold", Policy: gold}}, Keys: map[string]string{"007": "gold", "10.1.0.0/16": "gold"},
				Networks: map[netip.Prefix]string{netip.MustParsePrefix("10.1.0.0/16"): "gold"},
			}}},
			Envoy:          []EnvoyRule{{Domain: "d", Descriptor: []Entry{{Name: "a", Value: ""}, {Name: "b", Value: "c"}}, Policy: "api", Tier: "gold"}},
			TrustedProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("::1/128")},
			Headers:        httplimit.HeadersIETF,
		},
	}
	got := mustParse(t, everyField)
	if d := diff(want, got); d != "" {
		t.Error(d)
	}
	if changed := Default().NeedsRestart(got.Process); len(changed) != len(got.Settings()) {
		t.Errorf("every setting differs from its default, but only %q need a restart", changed)
	}
}

func TestAFileAsPeopleSaveIt(t *testing.T) {
	clean := sample(t)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"BOM":             "\ufeff" + clean,
		"UTF-16":          utf16,
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(clean, "\n", "\r"),
		"trailing spaces": strings.ReplaceAll(clean, "\n", "  \n"),
		"trailing tabs":   strings.ReplaceAll(clean, "\n", "\t\n"),
		"no last newline": strings.TrimSpace(clean),
		"markers":         "%YAML 1.2\n---\n" + clean + "...\n",
		"letter case":     strings.NewReplacer("limits", "Limits", "trusted_proxies", "Trusted-Proxies", "deny", "DENY", "1h", "1H", "burst", "Burst").Replace(clean),
		"no spaces":       strings.NewReplacer("lock: ", "lock:", "domain: ", "domain:").Replace(clean),
		"spaces":          strings.NewReplacer("10/s", "10 / s", "10s", "10 s", "limits:", "limits :").Replace(clean),
	} {
		t.Run(name, func(t *testing.T) {
			if d := diff(mustParse(t, clean), mustParse(t, text)); d != "" {
				t.Error(d)
			}
		})
	}
}

func TestAFileMayBeJSON(t *testing.T) {
	got := mustParse(t, "{\n\t"+`"policies": {"\ud83d\ude00 \\ud83d\\ude00": {"limits": ["1\/s"]}}}`)
	if d := diff(mustParse(t, `policies: {'😀 \ud83d\ude00': {limits: [1/s]}}`), got); d != "" {
		t.Error(d)
	}
}

// Stricter parsers refuse these or read them otherwise, and people have them stored.
func TestLooseYAMLKeepsItsMeaning(t *testing.T) {
	const plain = "policies:\n  api:\n    limits: [1/s]\n"
	for name, text := range map[string]string{
		"no space after a colon":    "policies:\n  api: {limits:[1/s]}\n",
		"no space before a comment": "policies:\n  api:\n    limits: [1/s]#x\n",
		"an anchor beyond ASCII":    "policies:\n  api:\n    <<: &größe {limits: &制限 [2/s]}\n    limits: &é [1/s]\n",
		"an alias beyond ASCII":     "policies:\n  api:\n    <<: {limits: &制限 [1/s]}\n    limits: *制限\n",
		"U+2028 in a comment":       "# one\u2028two\n" + plain,
		"a setting after U+2028":    plain + "# not in force:\u2028http: off\n",
		"a setting after U+0085":    plain + "# not in force:\u0085http: off\n",
		"a control in a comment":    plain + "# \x1b[0m\n",
	} {
		t.Run(name, func(t *testing.T) {
			if d := diff(mustParse(t, plain), mustParse(t, text)); d != "" {
				t.Error(d)
			}
		})
	}
}

func TestNamesStayText(t *testing.T) {
	for _, name := range []string{"007", "0x1F", "1e3", "1.10", "1_000", "+1", "true", "No", "null", "~", ".inf", "2024-01-01", "12:30", "123456789012345678901234567890"} {
		p := mustParse(t, fmt.Sprintf("policies:\n  %s:\n    limits: []\n    tiers:\n      %[1]s: {}\n    keys:\n      %[1]s: %[1]s\n", name)).Policies[0]
		if p.Name != name || p.Keys[name] != name {
			t.Errorf("%s was read as the policy %q with keys %q", name, p.Name, p.Keys)
		}
	}
}

func TestAliasesAndMerges(t *testing.T) {
	aliased := mustParse(t, "policies:\n  a: &base\n    limits: &l [1/s]\n    lease: true\n  b:\n    lease: false\n    <<: *base\n  c: {limits: *l}\n")
	plain := mustParse(t, "policies:\n  a: {limits: [1/s], lease: true}\n  b: {limits: [1/s]}\n  c: {limits: [1/s]}\n")
	if d := diff(plain, aliased); d != "" {
		t.Error(d)
	}
}

func repeat(n int, format string) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, format, i, i+1)
	}
	return b.String()
}

func TestErrorsGivePlaceAndCause(t *testing.T) {
	const api = "policies:\n  api:\n"
	const limited = api + "    limits: [1/s]\n"
	for _, c := range []struct{ text, want string }{
		{"", "1:1: the file is empty"},
		{"# nothing\n", "1:1: the file is empty"},
		{"http: off\n", "1:1: the file has no policies"},
		{"policies:\n", "1:1: the file has no policies"},
		{"words", "1:1: this must be a mapping"},
		{api, `2:3: "api" has no limits`},
		{api + "    limits:\n", "3:5: limits: the value is missing"},
		{api + "    limits: [1/s\n", "3:13: bad YAML: sequence end token ']' not found"},
		{api + "\tlimits: []\n", "3:1: bad YAML: indent with spaces"},
		{api + "    limits:\u00a0[]\n", "3:5: bad YAML: this has a no-break space"},
		{limited + "    tiers: {a: {}}\n    keys: {k\u00a0: a}\n", "5:12: bad YAML: this has a no-break space"},
		{limited + "cluster: {peer_timeout: 1ms}\n", `4:25: peer_timeout: "1ms" is not from 10ms to 1m`},
		{limited + "cluster: {min_members: 1025}\n", `4:24: min_members: "1025" is not a whole number from 0 to 1024`},
		{limited + "cluster: {join: a:0}\n", `4:17: join: "a:0" names no host, or port 0`},
		{"# a\r\n# b\r\n" + api + "    limit: []\r\n", `5:5: unknown field "limit"; the fields here are dry_run,`},
		{limited + "  api: {}\n", `4:3: "api" is a duplicate: it is also on line 2`},
		{limited + "    Limits: []\n", `4:5: "Limits" is a duplicate: it is also on line 3`},
		{limited + "---\nhttp: off\n", "5:5: a second YAML document"},
		{limited + "# caf\xe9\n", "4:6: this is not UTF-8"},
		{api + "    limits: [1/s, 5/fortnight]\n", `3:19: limits: limit "5/fortnight": the period`},
		{api + "    limits: [1,000/day]\n", `3:14: limits: limit "1": a period must follow`},
		{api + "    limits: [1/s, 2/s]\n", `3:19: limits: "1/s" and "2/s" have one algorithm and period`},
		{api + "    limits: [1/s paced]\n    tiers: {a: {lease: true}}\n", "3:14: limits: \"1/s paced\" cannot be spent ahead"},
		{limited + "    lease: true\n    durable: true\n", "5:14: durable: leased units are spent before they are recorded"},
		{limited + "    durable: true\n    tiers: {a: {lease: true}}\n", "4:14: durable: leased units"},
		{api + "    limits: [1/month overage 5]\n", `2:3: "1/month overage 5" has overage or rollover, which need "durable: true"`},
		{api + "    limits: [1/month overage 5, 9/year]\n    durable: true\n", "2:3: overage and rollover belong on one limit"},
		{limited + "    notify_at: [80]\n", `4:16: notify_at: it needs "durable: true"`},
		{limited + "    notify_at: [0.8]\n", `4:17: notify_at: "0.8" is not a whole percentage`},
		{api + "    limits: [1/month]\n    durable: true\n    tiers: {a: {limits: [], notify_at: 80}}\n", "5:40: notify_at: it needs a calendar limit"},
		{limited + "webhook: {secret_file: a}\n", "4:11: webhook: it has no url"},
		{limited + "webhook: {url: billing.test/events}\n", "4:16: url: this must be a URL"},
		{limited + "    penalty: {lock: 10}\n", `4:21: lock: "10" is not a length of time`},
		{limited + "    penalty: {lock: 1h, max: 1m}\n", "4:30: max: 1m0s is shorter than the first lock"},
		{limited + "    penalty: {lock: 1h, factor: 0.5}\n", "4:33: factor: 0.5 must be a finite number of at least 1"},
		{limited + "    penalty: {factor: 2}\n", "4:15: penalty: without a lock"},
		{limited + "    weights: {a: 0}\n", `4:15: weights: the weight 0 of class "a"`},
		{limited + "    fallback: open\n", `4:15: fallback: "open" is none of allow, deny, local`},
		{limited + "    tiers: {gold: {}}\n    keys: {k: Gold}\n", `5:15: unknown tier "Gold"; the tiers of "api" are ["gold"]`},
		{limited + "    keys: {k: }\n", "4:12: the name of a tier must follow"},
		{limited + "    tiers: {gold: {keys: {}}}\n", `4:20: unknown field "keys"`},
		{limited + "http: 8080\n", `4:7: http: "8080" is not an address of the form host:port`},
		{limited + "admin: a:99999\n", `4:8: admin: the port of "a:99999"`},
		{limited + "grpc: 127.0.0.256:1\n", `4:7: grpc: "127.0.0.256:1" is not an address`},
		{limited + "cluster: {bind: off}\n", `4:17: bind: "off" is not an address`},
		{limited + "cluster: {join: [a, \"http://b\"]}\n", `4:21: join: the port of "http://b"`},
		{limited + "trusted_proxies: [nginx]\n", `4:19: trusted_proxies: "nginx" is not an IP address`},
		{limited + "envoy: [{domain: d, descriptor: a, policy: web}]\n", `4:44: unknown policy "web"`},
		{limited + "envoy: [{domain: d, descriptor: a, policy: api, tier: t}]\n", `4:55: unknown tier "t"`},
		{limited + "envoy: [{domain: d}]\n", "4:10: envoy: a rule needs"},
		{limited + "tls: {cert_file: a}\n", "4:7: tls: both cert_file and key_file are needed for the http listener"},
		{limited + "tls: {admin: {client_ca_file: a}}\n", "4:15: tls: both cert_file and key_file are needed for the admin listener"},
		{limited + "tls: {grpc: on}\n", `4:13: tls: grpc must be "off", or a mapping`},
		{limited + "tls:\n", "4:1: tls: both cert_file and key_file are needed"},
		{"a: &a [*a]\n", `1:8: no anchor named "a"`},

		{strings.Repeat("#", yamlfile.MaxBytes+1), "1:1: the file is over the limit of 1048576 bytes"},
		{strings.Repeat("[", 1000), "1:17: the nesting is over the limit of 16 levels"},
		{strings.Repeat("- ", 1000), "1:33: the nesting is over the limit of 16 levels"},
		{strings.Repeat("k", 3000) + ": [a]", "1:3001: the names that lead here are over the limit of 2048 bytes"},
		{strings.Repeat("- a\n", yamlfile.MaxTokens), "25001:1: the file is over the limit of 50000 YAML tokens"},
		{"a0: &a0 [x]\n" + repeat(40, "a%[2]d: &a%[2]d [*a%[1]d, *a%[1]d, *a%[1]d, *a%[1]d]\n"), "8:15: with its aliases written out, the file is over the limit of 50000 values"},
		{"policies:\n" + repeat(257, "  p%d-%d: {limits: []}\n"), "258:3: 257 policies is over the limit of 256"},
		{limited + "    tiers:\n" + repeat(65, "      t%d-%d: {}\n"), "69:7: 65 tiers is over the limit of 64"},
		{api + "    limits:\n" + repeat(9, "    - %d/%ds\n"), "12:7: limits: 9 entries is over the limit of 8"},
		{limited + "    keys: {" + strings.Repeat("k", 1025) + ": a}\n", "4:12: a key of 1025 bytes is over the limit of 1024"},
	} {
		_, err := Parse("r.yaml", []byte(c.text))
		if err == nil || !strings.HasPrefix(err.Error(), "r.yaml:"+c.want) {
			t.Errorf("%.90q\n got %v\nwant r.yaml:%s", c.text, err, c.want)
		}
	}
}

func TestEachListenerHasItsOwnTLS(t *testing.T) {
	for text, want := range map[string]ListenerTLS{
		"{cert_file: /c, key_file: /k, grpc: Off}":                                                  {HTTP: TLS{"/c", "/k", ""}, Admin: TLS{"/c", "/k", ""}},
		"{http: {cert_file: /c, key_file: /k}}":                                                     {HTTP: TLS{"/c", "/k", ""}},
		`{cert_file: /c, key_file: /k, client_ca_file: /a, http: off, admin: {client_ca_file: ""}}`: {GRPC: TLS{"/c", "/k", "/a"}, Admin: TLS{"/c", "/k", ""}},
	} {
		if got := mustParse(t, "policies: {}\ntls: "+text).TLS; got != want {
			t.Errorf("%s gave %v, want %v", text, got, want)
		}
	}
}

func TestWarningsGivePlaceAndCause(t *testing.T) {
	const tiered = "policies:\n  api:\n    limits: [1/s]\n    tiers: {a: {}, b: {}}\n"
	for _, c := range []struct{ text, want string }{
		{tiered + "    keys: {10.0.0.0/33: a}\n", `5:12: keys: "10.0.0.0/33" is not a network`},
		{tiered + "    keys: {10.0.0.0 / 8: a}\n", `5:12: keys: "10.0.0.0 / 8" is not a network`},
		{tiered + "    keys: {10.0.0.0/8: a, 10.1.0.0/8: b}\n", `5:27: keys: "10.1.0.0/8" is the network 10.0.0.0/8, whose tier is set on line 5`},
		{tiered + "    keys: &k {10.0.0.0/33: a}\n  web: {limits: [], tiers: {a: {}}, keys: *k}\n", "5:15: keys: "},
		{"policies:\n  api:\n    limits: [1/s, 5/day calendar Local]\n    tiers: {a: {}}\n", `3:19: limits: "5/day calendar Local" turns in the zone of whichever member`},
		{tiered + "  web: {limits: [1/day], tiers: {a: {limits: [1/s, 5/day local]}}}\n", `5:52: limits: "5/day calendar Local" turns`},
	} {
		got := mustParse(t, c.text).Warnings
		if len(got) != 1 || !strings.HasPrefix(got[0].String(), "conf/r.yaml:"+c.want) {
			t.Errorf("%q\n got %v\nwant conf/r.yaml:%s", c.text, got, c.want)
		}
	}
	if got := mustParse(t, everyField).Warnings; got != nil {
		t.Errorf("a sound file has the warnings %v", got)
	}
}

func TestASecretInTheFileIsNotRepeated(t *testing.T) {
	for _, text := range []string{"cluster:\n  secrets: [hunter2hunter2hunter2]\n", "admin_token: \"hunter2hunter2hunter2\n"} {
		if _, err := Parse("r.yaml", []byte(text)); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample(f))
	f.Add(everyField)
	f.Add("policies:\n  a: &a {limits: [1/s]}\n  b:\n    <<: [*a]\n    ? keys\n    : !!map {}\nhttp: >-\n  off\n")
	backend := limiter.NewLocal(limiter.LocalConfig{})
	f.Fuzz(func(t *testing.T, text string) {
		c, err := Parse("r.yaml", []byte(text))
		if err != nil {
			if e, ok := errors.AsType[*yamlfile.Error](err); !ok || e.Line < 1 || e.Column < 1 || strings.ContainsAny(e.Cause, "\x1b\n") {
				t.Fatalf("%q has no place, or is not one plain line", err)
			}
			return
		}
		for _, p := range c.Policies {
			for _, tier := range append(p.Tiers, policyset.TierPolicy{Policy: p.Policy}) {
				if _, err := limiter.New(backend, tier.Policy); err != nil {
					t.Fatalf("a policy passed that the limiter refuses: %v", err)
				}
			}
		}
	})
}

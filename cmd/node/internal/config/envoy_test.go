package config

import (
	"fmt"
	"strings"
	"testing"
)

func parseEnvoyRules(rules ...string) (*Config, error) {
	text := "policies: {p: {limits: [1/s]}}\nenvoy:\n"
	for _, rule := range rules {
		text += "  - {domain: edge, policy: p, " + rule + "}\n"
	}
	return Parse("f.yaml", []byte(text))
}

func TestARuleThatCanNeverMatchIsWarnedOf(t *testing.T) {
	for _, tc := range []struct {
		first, second string
		hidden        bool
	}{
		{"remote_address", "remote_address=203.0.113.5", true},
		{"remote_address=203.0.113.5", "remote_address", false},
		{"a=1, b", "a=1, b", true},
		{"a, b=1", "a=1, b", false},
		{"a", "a, b", false},
		{"path=/api/*", "path=/api/v1/*", true},
		{"path=/api/*", "path=/api/", true},
		{"path=/api/", "path=/api/*", false},
		{"path=/api/v1/*", "path=/api/*", false},
		{"path=/api/*", "path", false},
		{"path=*", "path", true},
		{"path=/a/*/z", "path=/a/b*c/z", true},
		{"path=/a/*/z", "path=/a/*", false},
	} {
		c, err := parseEnvoyRules("descriptor: ["+tc.first+"]", "descriptor: ["+tc.second+"]")
		if err != nil {
			t.Fatal(err)
		}
		got := fmt.Sprint(c.Warnings)
		if named := strings.Contains(got, "line 3") && strings.Contains(got, "line 4"); named != tc.hidden || len(c.Envoy) != 2 {
			t.Errorf("[%s], then [%s]: the warnings are %s", tc.first, tc.second, got)
		}
	}
}

func TestBadEnvoyOptions(t *testing.T) {
	for rule, want := range map[string]string{
		"descriptor: [a], charge: never":                    "none of always, if_allowed, stated",
		"descriptor: [a], quota_mode: true, charge: stated": "charges always",
		"whole_key: true":                                   "a rule needs",
		"descriptor: [a=1], shared: [a]":                    "no entry of the descriptor that matches several",
		"descriptor: [a=x*], shared: [a=y*]":                "no entry of the descriptor that matches several",
		"descriptor: [a], replaces: [b]":                    "not the name of another rule",
		`descriptor: [a], replaces: [""]`:                   "not the name of another rule",
		"descriptor: [a], name: b, replaces: [b]":           "not the name of another rule",
	} {
		if _, err := parseEnvoyRules(rule); err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "f.yaml:3:") {
			t.Errorf("%s: got %v, want %q", rule, err, want)
		}
	}
}

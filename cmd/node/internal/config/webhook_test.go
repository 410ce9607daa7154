package config

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestTiersThatBillTakeThePolicysNotices(t *testing.T) {
	p := mustParse(t, `
policies:
  api:
    limits: [1000/month overage 500]
    durable: true
    notify_at: [80%, 100]
    tiers:
      same: {limits: [9/quarter]}
      own: {notify_at: 50 %}
      quiet: {notify_at: []}
      internal: {limits: []}
      trial: {limits: [9/month], durable: false}
`).Policies[0]
	got := fmt.Sprint(p.NotifyAt)
	for _, tier := range p.Tiers {
		got += fmt.Sprint(" ", tier.Policy.NotifyAt)
	}
	if want := "[80 100] [80 100] [50] [] [] []"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestOnlyTheWebhooksOriginIsShown(t *testing.T) {
	file := func(url string) string { return "policies: {}\nwebhook:\n  url: " + url }
	for _, url := range []string{"https://hunter2:hunter2@a.test", "HTTPS://a.test/hunter2", "https://a.test?hunter2"} {
		c := mustParse(t, file(url))
		if shown := fmt.Sprint(c.Settings()); strings.Contains(shown, "hunter2") || !strings.Contains(shown, "https://a.test/...") {
			t.Errorf("%s is shown as %s", url, shown)
		}
		other := mustParse(t, file(strings.ReplaceAll(url, "2", "3")))
		if same, changed := c.NeedsRestart(mustParse(t, file(url)).Process), c.NeedsRestart(other.Process); same != nil || len(changed) != 1 {
			t.Errorf("with %s, %q need a restart, and %q after a change", url, same, changed)
		}
	}
	for _, url := range []string{"https://a:hunter2%@a.test", "ftp://a:hunter2@a.test", "https:///hunter2", "https://a.test/hunter2 b"} {
		if _, err := Parse("r.yaml", []byte(file(url))); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gives %v", url, err)
		}
	}
}

func TestWebhookKeys(t *testing.T) {
	key := bytes.Repeat([]byte{0xfb}, 32)
	text := base64.StdEncoding.EncodeToString(key)
	keysOf := func(content string) ([][]byte, error) {
		path := filepath.Join(t.TempDir(), "secret")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return Webhook{SecretFile: path}.Keys()
	}
	keys, err := keysOf("\ufeffwhsec_" + text + "\r\n " + text + "\n\n" + strings.TrimRight(text, "="))
	if err != nil || !slices.EqualFunc(keys, [][]byte{key, key, key}, bytes.Equal) {
		t.Errorf("got %x, %v", keys, err)
	}
	for _, bad := range []string{"", "whsec_" + text[:28], "hunter2 hunter2 hunter2 hunter2 hunter2", strings.Repeat(text[:40], 3)} {
		if _, err := keysOf(bad); err == nil || bad != "" && strings.Contains(err.Error(), bad[6:16]) {
			t.Errorf("%q gives %v", bad, err)
		}
	}
	if _, err := (Webhook{}).Keys(); err == nil || !strings.Contains(err.Error(), webhookVariable) {
		t.Errorf("no secret gives %v", err)
	}
}

package config

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/ringfence/ringfence/internal/yamlfile"
)

const (
	webhookVariable = "RINGFENCE_WEBHOOK_SECRET"
	maxURLBytes     = 4096
	// Standard Webhooks sets these bounds on a key.
	minWebhookKeyBytes, maxWebhookKeyBytes = 24, 64
)

// Webhook is where the daemon posts its events.
type Webhook struct {
	URL        *url.URL // nil if there is no webhook. Any part of it but the host may be a secret.
	SecretFile string
}

func (w *Webhook) reader(file func(string) (string, error)) yamlfile.Reader {
	return func(v *yamlfile.Value) error {
		err := yamlfile.Fields{"url": yamlfile.One(&w.URL, webhookURL), "secret_file": yamlfile.One(&w.SecretFile, file)}.Read(v)
		if err == nil && w.URL == nil && w.SecretFile != "" {
			return errors.New("it has no url")
		}
		return err
	}
}

// webhookURL never quotes its text.
func webhookURL(s string) (*url.URL, error) {
	if _, err := yamlfile.Text(maxURLBytes)(s); err != nil {
		return nil, err
	}
	u, err := url.Parse(s)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.Contains(s, " ") {
		return nil, errors.New("this must be a URL such as https://billing.example.com/events, with any special characters percent-encoded")
	}
	return u, nil
}

// Origin is as much of the URL as may be shown, or "" if there is no webhook.
func (w Webhook) Origin() string {
	if w.URL == nil {
		return ""
	}
	origin := w.URL.Scheme + "://" + w.URL.Host
	if w.URL.User != nil || w.URL.RequestURI() != "/" {
		origin += "/..."
	}
	return origin
}

// Keys reads the webhook's secrets as Secrets does, and decodes them as a receiver's library will.
func (w Webhook) Keys() ([][]byte, error) {
	secrets, err := readSecrets(webhookVariable, w.SecretFile)
	if err != nil {
		return nil, err
	}
	const advice = `make one with: echo "whsec_$(openssl rand -base64 32)"`
	if len(secrets) == 0 {
		return nil, fmt.Errorf("the webhook needs a secret, in webhook.secret_file or %s; %s", webhookVariable, advice)
	}
	var keys [][]byte
	for _, s := range secrets {
		key, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.TrimPrefix(s, "whsec_"), "="))
		if err != nil || len(key) < minWebhookKeyBytes || len(key) > maxWebhookKeyBytes {
			return nil, fmt.Errorf("the webhook's secret must be %d to %d bytes in base64; %s", minWebhookKeyBytes, maxWebhookKeyBytes, advice)
		}
		keys = append(keys, key)
	}
	return keys, nil
}

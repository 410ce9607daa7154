package webhook

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	postTimeout    = 15 * time.Second
	maxRetryAfter  = 5 * time.Minute
	maxAnswerBytes = 64 << 10
)

// Receiver is where events go, and the keys that sign them.
type Receiver struct {
	url       *url.URL
	keys      [][]byte
	transport *http.Transport
}

// NewReceiver signs with every key, so that the receiver can move from one to another.
func NewReceiver(to *url.URL, keys [][]byte) *Receiver {
	return &Receiver{to, keys, &http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, DisableCompression: true,
		MaxIdleConnsPerHost: 2 * width, IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: maxAnswerBytes,
		DialContext: (&net.Dialer{Timeout: postTimeout}).DialContext, TLSHandshakeTimeout: postTimeout,
		HTTP2: &http.HTTP2Config{SendPingTimeout: 5 * time.Second, PingTimeout: 5 * time.Second},
	}}
}

// post makes one attempt. It uses no http.Client, which would follow redirects, and put the URL in its errors.
func (r *Receiver) post(ctx context.Context, m message) (retryAfter time.Duration, err error) {
	ctx, cancel := context.WithTimeout(ctx, postTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "", bytes.NewReader(m.Body))
	if err != nil {
		return 0, err
	}
	req.URL = r.url
	if user := r.url.User; user != nil {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	timestamp := strconv.FormatInt(time.Now().Unix(), 10)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", "ringfence")
	req.Header.Set("Webhook-Id", m.ID)
	req.Header.Set("Webhook-Timestamp", timestamp)
	req.Header.Set("Webhook-Signature", sign(r.keys, m.ID, timestamp, m.Body))
	resp, err := r.transport.RoundTrip(req)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, maxAnswerBytes) // so that the connection can be used again
	if resp.StatusCode/100 == 2 {
		return 0, nil
	}
	return readRetryAfter(resp.Header.Get("Retry-After")), fmt.Errorf("it answered with the status %d", resp.StatusCode)
}

func (r *Receiver) close() { r.transport.CloseIdleConnections() }

func sign(keys [][]byte, id, timestamp string, body []byte) string {
	var signatures []string
	for _, key := range keys {
		mac := hmac.New(sha256.New, key)
		fmt.Fprintf(mac, "%s.%s.%s", id, timestamp, body)
		signatures = append(signatures, "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	}
	return strings.Join(signatures, " ")
}

func readRetryAfter(text string) time.Duration {
	if at, err := http.ParseTime(text); err == nil {
		return min(max(time.Until(at), 0), maxRetryAfter)
	}
	seconds, _ := strconv.ParseUint(text, 10, 16) // the largest if it is too large, and 0 if it is no number
	return min(time.Duration(seconds)*time.Second, maxRetryAfter)
}

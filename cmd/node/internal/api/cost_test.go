package api

import (
	"io"
	"net/http"
	"strings"
	"testing"
)

type discard struct{ header http.Header }

func (w discard) Header() http.Header       { return w.header }
func (discard) Write(p []byte) (int, error) { return len(p), nil }
func (discard) WriteHeader(int)             {}

// BenchmarkCheck is what the route adds to net/http. test/bench has the two together.
func BenchmarkCheck(b *testing.B) {
	const text = `{"policy":"tokens","key":"customer-12345","cost":0}`
	d, w, sent := newMember(b, Config{}), discard{http.Header{}}, strings.NewReader(text)
	r := request(http.MethodPost, "/v1/check", text)
	r.Body = io.NopCloser(sent)
	b.ReportAllocs()
	for b.Loop() {
		sent.Reset(text)
		clear(w.header)
		d.http.ServeHTTP(w, r)
	}
}

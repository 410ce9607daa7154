package rest

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestNoBodyReachesTheNextRequest(t *testing.T) {
	decode := func(text string) (string, error) {
		var into struct{ Key string }
		err := Decode(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", strings.NewReader(text)), &into)
		return into.Key, err
	}
	for before, sound := range map[string]bool{
		`{"key":"a"}`: true, "\ufeff {\"key\":\"a\"}\r\n": true, "null": true, `{"key":"` + strings.Repeat("a", 5000) + `"}`: true,
		`{"key":"a"}{"key":"b"}`: false, `{"key":"a`: false, `{"key":1}`: false, `{"kee":"a"}`: false, "": false, "\xff": false,
		strings.Repeat(" ", MaxBodyBytes+1): false,
	} {
		if _, err := decode(before); (err == nil) != sound {
			t.Errorf("%.30q gave %v", before, err)
		}
		if key, err := decode(`{"key":"next"}`); key != "next" || err != nil {
			t.Errorf("after %.30q, got %q, %v", before, key, err)
		}
	}
}

package rest

import (
	"net/http"
	"strings"
	"testing"
)

func TestAnIDIsTheSameBareAndInQuotes(t *testing.T) {
	read := func(scope string, keys ...string) (ID, error) {
		return IDOf(&http.Request{Header: http.Header{IDHeader: keys, scopeHeader: {scope}}})
	}
	longest := strings.Repeat("x", maxIDBytes)
	for sent, want := range map[string]string{
		`order:17`: `order:17`, `"order:17"`: `order:17`, `order%3A17`: `order%3A17`, `a"b\c`: `a"b\c`, `"a\"b\\c"`: `a"b\c`,
		`"注文 17"`: `注文 17`, `"` + longest + `"`: longest, ``: ``,
	} {
		if id, err := read("", sent); id != (ID{Text: want}) || err != nil {
			t.Errorf("%.30s gave %+v, %v", sent, id, err)
		}
	}
	for _, sent := range [][]string{{`"`}, {`""`}, {`"a`}, {`"a\"`}, {`"a\`}, {`"a"b"`}, {`"a\nb"`}, {longest + "x"}, {"a", "b"}} {
		if id, err := read("", sent...); err == nil || !strings.Contains(err.Error(), IDHeader) {
			t.Errorf("%.30s gave %+v, %v", sent, id, err)
		}
	}
	if _, err := read("day", "a"); err == nil || !strings.Contains(err.Error(), scopeHeader) {
		t.Errorf("an unknown scope gave %v", err)
	}
	for scope, want := range map[string]calls{"": "once a", "call": "briefly a", "Call": "briefly a"} {
		if id, err := read(scope, "a"); Identify(calls(""), id) != want || err != nil {
			t.Errorf("the scope %q gave %+v, %v", scope, id, err)
		}
	}
}

type calls string

func (c calls) Once(id string) calls    { return c + calls("once "+id) }
func (c calls) Briefly(id string) calls { return c + calls("briefly "+id) }

package api

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/ringfence/ringfence/internal/rest"
)

func TestTheDocumentHasEveryRouteOfBothListeners(t *testing.T) {
	d := newDaemon(t, "")
	text := d.send(d.http, "/openapi.json", "").want(200, `"openapi":"3.1.0"`).Body.String()
	d.send(d.admin, "/openapi.json", "").want(200, text)
	var document struct {
		Paths map[string]map[string]struct{ Tags []string }
	}
	if err := json.Unmarshal([]byte(text), &document); err != nil {
		t.Fatal(err)
	}
	for listener, table := range map[string]rest.Table{"http": d.http, "admin": d.admin} {
		for _, route := range table.Routes() {
			if slices.Contains([]string{"/{$}", "/static/", "/v1/overview"}, route.Path) || strings.HasPrefix(route.Path, "/v1/page/") {
				continue // These are the page's own.
			}
			method := strings.ToLower(route.Method)
			if method == "" {
				method = "get"
			}
			if op := document.Paths[strings.Replace(route.Path, "...", "", 1)][method]; !slices.Contains(op.Tags, listener) {
				t.Errorf("%s of the %s listener is documented as %+v", route.Path, listener, op)
			}
		}
	}
}

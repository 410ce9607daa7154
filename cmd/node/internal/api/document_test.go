package api

import (
	"encoding/json"
	"regexp"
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
	for listener, table := range map[string]rest.Router{"http": d.http, "admin": d.admin} {
		for _, route := range table.Routes {
			if slices.Contains([]string{"/{$}", "/static/"}, route.Path) {
				continue // These are the page's files.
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

func TestAnswersAllowWhatALaterReleaseAdds(t *testing.T) {
	d := newDaemon(t, "")
	type body struct{ Content json.RawMessage }
	document := decoded[struct {
		Paths      map[string]map[string]struct{ Responses map[string]body }
		Components struct{ Schemas map[string]json.RawMessage }
	}](d.send(d.http, "/openapi.json", ""))
	seen, reference := map[string]bool{}, regexp.MustCompile(`#/components/schemas/(\w+)`)
	var inspect func(name string, schema json.RawMessage)
	inspect = func(name string, schema json.RawMessage) {
		if text := string(schema); strings.Contains(text, `"additionalProperties":false`) || strings.Contains(text, `"enum":`) {
			t.Errorf("%s allows no further field or value: %s", name, schema)
		}
		for _, inner := range reference.FindAllStringSubmatch(string(schema), -1) {
			if !seen[inner[1]] {
				seen[inner[1]] = true
				inspect(inner[1], document.Components.Schemas[inner[1]])
			}
		}
	}
	for path, operations := range document.Paths {
		for _, op := range operations {
			for _, response := range op.Responses {
				inspect(path, response.Content)
			}
		}
	}
	if !seen["Usage"] || !seen["Failure"] || !strings.Contains(string(document.Components.Schemas["CheckRequest"]), `"additionalProperties":false`) {
		t.Errorf("the answers use %v, and a check is %s", seen, document.Components.Schemas["CheckRequest"])
	}
}

// Package openapi describes tables of routes as an OpenAPI document. Only the daemon
// imports it, so a service that embeds the admin routes links no schema library.
package openapi

import (
	"cmp"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/ringfence/ringfence/internal/rest"
)

const (
	jsonType     = "application/json"
	bearerScheme = "bearer"
)

// Listener is the routes of one listener. Its name becomes their tag.
type Listener struct {
	Name, Description string
	Routes            []rest.Route
}

// Document describes every route that has a summary.
func Document(listeners ...Listener) *huma.OpenAPI {
	d := document{&huma.OpenAPI{
		OpenAPI: "3.1.0",
		Info: &huma.Info{
			Title: "Ringfence", Version: "1",
			Description: "An operation's tags name the listeners that serve it. It needs a token only if its listener has one.",
		},
		Components: &huma.Components{
			Schemas:         huma.NewMapRegistry("#/components/schemas/", huma.DefaultSchemaNamer),
			SecuritySchemes: map[string]*huma.SecurityScheme{bearerScheme: {Type: "http", Scheme: "bearer"}},
		},
	}}
	operations := map[string]*huma.Operation{}
	for _, l := range listeners {
		d.Tags = append(d.Tags, &huma.Tag{Name: l.Name, Description: l.Description})
		for _, route := range l.Routes {
			if route.Summary == "" {
				continue
			}
			if operations[route.Path] == nil {
				operations[route.Path] = d.operation(route)
				d.AddOperation(operations[route.Path])
			}
			operations[route.Path].Tags = append(operations[route.Path].Tags, l.Name)
		}
	}
	return d.OpenAPI
}

type document struct{ *huma.OpenAPI }

func (d document) operation(route rest.Route) *huma.Operation {
	name, _, _ := strings.Cut(strings.TrimPrefix(route.Path, "/v1"), "{")
	op := &huma.Operation{
		Method:      cmp.Or(route.Method, http.MethodGet),
		Path:        strings.Replace(route.Path, "...}", "}", 1),
		OperationID: strings.NewReplacer("/", "_", ".", "_").Replace(strings.Trim(name, "/")),
		Summary:     route.Summary,
		Parameters:  d.parameters(route.Parameters),
		Responses:   d.responses(route),
	}
	if route.Body == reflect.TypeFor[rest.None]() {
		op.RequestBody = &huma.RequestBody{Content: asJSON(&huma.Schema{Type: huma.TypeObject, Nullable: true, AdditionalProperties: false})}
	} else if route.Body != nil {
		op.RequestBody = &huma.RequestBody{Required: true, Content: asJSON(d.request(route.Body))}
	} else if route.Takes != "" {
		// No route reads Content-Type, and every tool can send a file as plain bytes.
		file := &huma.MediaType{Schema: &huma.Schema{Type: huma.TypeString, Format: "binary"}}
		op.RequestBody = &huma.RequestBody{Required: true, Content: map[string]*huma.MediaType{route.Takes: file, "application/octet-stream": file}}
	}
	if route.Need != rest.Public {
		scheme := cmp.Or(route.TokenHeader, bearerScheme)
		if route.TokenHeader != "" {
			d.Components.SecuritySchemes[scheme] = &huma.SecurityScheme{Type: "apiKey", In: "header", Name: scheme}
		}
		op.Security = []map[string][]string{{scheme: {}}, {}}
	}
	return op
}

func (d document) parameters(t reflect.Type) []*huma.Param {
	if t == nil {
		return nil
	}
	var params []*huma.Param
	for _, f := range reflect.VisibleFields(t) {
		for _, in := range []string{"path", "query", "header"} {
			if name := f.Tag.Get(in); name != "" {
				params = append(params, &huma.Param{
					Name: name, In: in, Required: in == "path" || f.Tag.Get("required") == "true",
					Description: f.Tag.Get("doc"), Schema: huma.SchemaFromField(d.Components.Schemas, f, ""),
				})
			}
		}
	}
	return params
}

func (d document) responses(route rest.Route) map[string]*huma.Response {
	responses := map[string]*huma.Response{}
	add := func(status int, description string, content map[string]*huma.MediaType) {
		responses[strconv.Itoa(status)] = &huma.Response{Description: description, Content: content}
	}
	switch {
	case route.Answer != nil:
		add(http.StatusOK, "Done.", asJSON(d.answer(route.Answer)))
	case route.Gives != "":
		add(http.StatusOK, "Done.", map[string]*huma.MediaType{route.Gives: {}})
	}
	failure := d.answer(reflect.TypeFor[rest.Failure]())
	add(http.StatusServiceUnavailable, "The cluster does not answer, or the daemon is joining or stopping.", asJSON(failure))
	if route.Need != rest.Public {
		add(http.StatusBadRequest, "Bad input. The error names the field.", asJSON(failure))
		add(http.StatusUnauthorized, "The token is missing or wrong.", asJSON(failure))
		add(http.StatusForbidden, "The token does not allow this, or the origin or host is foreign.", asJSON(failure))
		add(http.StatusNotFound, "The policy is unknown, or the route is on the other listener.", asJSON(failure))
	}
	if route.Need.Has(rest.Check) {
		add(http.StatusGone, "The ticket is too old to be settled again, or its slots have lapsed.", asJSON(failure))
		add(http.StatusUnprocessableEntity, "The Idempotency-Key was used before with another cost, or the credit's id with another amount.", asJSON(failure))
		add(http.StatusInsufficientStorage, "The key is new, and the store is full of keys that it may not forget.", asJSON(failure))
	}
	if route.Body != nil {
		add(http.StatusRequestEntityTooLarge, "The body is too large.", asJSON(failure))
	}
	if route.Denial != nil {
		denial := d.answer(route.Denial)
		add(http.StatusTooManyRequests, "Denied.", asJSON(denial))
		add(http.StatusServiceUnavailable, "Denied by the policy's fallback, or no decision could be made.",
			asJSON(&huma.Schema{AnyOf: []*huma.Schema{denial, failure}}))
	}
	for status, description := range route.Bare {
		add(status, description, nil)
	}
	return responses
}

// answer is the schema of an answer, which allows what a later release may add.
func (d document) answer(t reflect.Type) *huma.Schema {
	return d.edit(d.Components.Schemas.Schema(t, true, ""), func(s *huma.Schema) {
		if s.AdditionalProperties == false {
			s.AdditionalProperties = nil
		}
		s.Enum = nil
	})
}

// request is the schema of a body, in which null stands for a field that is left out.
func (d document) request(t reflect.Type) *huma.Schema {
	return d.edit(d.Components.Schemas.Schema(t, true, ""), func(s *huma.Schema) {
		for name, field := range s.Properties {
			field.Nullable = !slices.Contains(s.Required, name)
		}
	})
}

// edit changes root and every schema within it, and gives root.
func (d document) edit(root *huma.Schema, change func(*huma.Schema)) *huma.Schema {
	s := root
	if s.Ref != "" {
		s = d.Components.Schemas.SchemaFromRef(s.Ref)
	}
	change(s)
	values, _ := s.AdditionalProperties.(*huma.Schema) // of a map
	for _, inner := range append(slices.Collect(maps.Values(s.Properties)), s.Items, values) {
		if inner != nil {
			d.edit(inner, change)
		}
	}
	return root
}

func asJSON(s *huma.Schema) map[string]*huma.MediaType {
	return map[string]*huma.MediaType{jsonType: {Schema: s}}
}

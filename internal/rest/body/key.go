// Package body is what the HTTP routes read and write. The tags on its fields also make
// the OpenAPI document: a field is required there unless it is omitempty or says otherwise.
package body

import (
	"unicode/utf8"

	"github.com/ringfence/ringfence/internal/notation"
	"github.com/ringfence/ringfence/internal/rest"
)

// Key carries any bytes through JSON, which holds only UTF-8. A request sets either
// field; one that is given back from a response may have both.
type Key struct {
	Text    string `json:"key,omitempty" query:"key" example:"alice" doc:"The key, if it is UTF-8. A request needs this or key_escaped."`
	Escaped string `json:"key_escaped,omitempty" query:"key_escaped" doc:"Any bytes, percent-encoded after \"esc:\"."`
}

// KeyOf wraps a key.
func KeyOf(key string) Key {
	var k Key
	if utf8.ValidString(key) {
		k.Text = key
	}
	if shown := notation.Key(key); shown != key {
		k.Escaped = shown
	}
	return k
}

// Shown is the key as notation.Key writes it.
func (k Key) Shown() string {
	key, err := k.Bytes()
	if err != nil {
		key = k.Escaped
	}
	return notation.Key(key)
}

// Bytes gives the key itself.
func (k Key) Bytes() (string, error) {
	if k.Escaped == "" {
		if k.Text == "" {
			return "", rest.BadRequest(`"key" is required`)
		}
		return k.Text, nil
	}
	key, err := notation.ParseKey(k.Escaped)
	switch {
	case err != nil:
		return "", rest.BadRequest(`"key_escaped": %v`, err)
	case k.Text != "" && k.Text != key:
		return "", rest.BadRequest(`"key" and "key_escaped" name different keys`)
	}
	return key, nil
}

// Target is one key of one policy.
type Target struct {
	Policy string `json:"policy" query:"policy" required:"true" example:"api"`
	Key
}

// Bytes gives the key itself, or an error if the policy or the key is missing.
func (t Target) Bytes() (string, error) {
	if t.Policy == "" {
		return "", Required("policy")
	}
	return t.Key.Bytes()
}

// TierTarget is a Target, and the tier whose limits apply to it.
type TierTarget struct {
	Target
	Tier string `json:"tier,omitempty" query:"tier" doc:"The tier to apply, in place of the key's own."`
}

// Required is the error for a field that is missing.
func Required(field string) error { return rest.BadRequest("%q is required", field) }

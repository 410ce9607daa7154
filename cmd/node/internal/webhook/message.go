package webhook

import (
	"encoding/json"
	"time"
	"unicode/utf8"

	"github.com/ringfence/ringfence/internal/notation"
	"github.com/ringfence/ringfence/node"
)

// A message is an event as it is queued, and as it is kept in the spool.
type message struct {
	ID   string          `json:"id"`
	Kind node.EventKind  `json:"kind"`
	At   time.Time       `json:"at"`
	Body json.RawMessage `json:"body"`

	notBefore time.Time // of a retry
}

// size is about what a message takes in memory.
func (m *message) size() int { return len(m.Body) + len(m.ID) + 104 }

type payload struct {
	Type      node.EventKind `json:"type"`
	Timestamp time.Time      `json:"timestamp"`
	Data      data           `json:"data"`
}

type data struct {
	Policy string `json:"policy"`
	Key    string `json:"key,omitempty"` // an override has none
	// Escaped says that Key is in the "esc:" form, since JSON cannot hold its bytes.
	Escaped bool `json:"key_escaped,omitempty"`
	*threshold
	For    string `json:"for,omitempty"`
	Detail string `json:"detail,omitempty"`
	Caller string `json:"caller,omitempty"`
}

type threshold struct {
	Percent int       `json:"percent"`
	Used    int64     `json:"used"`
	Quota   int64     `json:"quota"`
	End     time.Time `json:"window_end"`
}

func messageOf(e node.Event) message {
	d := data{Policy: e.Policy, Key: e.Key, Detail: e.Detail, Caller: e.Caller}
	if !utf8.ValidString(e.Key) {
		d.Key, d.Escaped = notation.Key(e.Key), true
	}
	if e.For != 0 {
		d.For = notation.Duration(e.For)
	}
	if t := e.Threshold; e.Kind == node.EventThreshold {
		d.threshold = &threshold{t.Percent, t.Used, t.Quota, t.End.UTC()}
	}
	body, _ := json.Marshal(payload{e.Kind, e.At.UTC(), d}) // it fails only for a year after 9999
	return message{ID: e.ID, Kind: e.Kind, At: e.At, Body: body}
}

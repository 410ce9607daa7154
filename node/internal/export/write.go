// Package export writes and reads a cluster's state as JSON Lines. The format is in docs/formats.md.
package export

import (
	"bufio"
	"encoding/json"
	"io"
	"time"
	"unicode/utf8"

	"github.com/ringfence/ringfence/internal/notation"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/state"
)

// version rises whenever the last release could not read all that this one writes.
const version = 2

type firstLine struct {
	Version int    `json:"ringfence_export"`
	Cluster string `json:"cluster,omitempty"`
	Began   Time   `json:"began"`
}

// Head has the fields that every version shares: a key's names, or those of the last line.
type Head struct {
	Policy  string `json:"policy,omitempty"`
	Key     string `json:"key,omitempty"`
	Escaped string `json:"key_escaped,omitempty"` // in place of a key that is not UTF-8
	End     bool   `json:"end,omitempty"`
	Keys    *int64 `json:"keys,omitempty"`
}

// Writer writes one export.
type Writer struct {
	out     *bufio.Writer
	lines   *json.Encoder
	decoder state.Decoder
	state   state.State
	keys    int64
}

// NewWriter begins an export. Nothing reaches w until there is more, so that an
// export that fails at once can still be answered with an error.
func NewWriter(w io.Writer, cluster string, now time.Time) *Writer {
	out := bufio.NewWriterSize(w, 64<<10)
	lines := json.NewEncoder(out)
	lines.SetEscapeHTML(false)
	_ = lines.Encode(firstLine{version, cluster, Time(now.Truncate(time.Second).UnixNano())}) // out keeps any error
	return &Writer{out: out, lines: lines}
}

// Write adds the keys among records, whose instants count from at.
func (w *Writer) Write(records []byte, at state.Now) error {
	for r := range state.Records(records) {
		if r.Kind != state.KeyRecord {
			continue
		}
		policy, key, body, err := r.Key()
		if err == nil {
			err = w.decoder.Read(body, at.Mono, &w.state)
		}
		if err != nil {
			return err
		}
		if !rule.Prune(&w.state, state.Now{Mono: at.Mono, Wall: at.Wall}) {
			continue
		}
		line := viewOf(&w.state, at)
		if line.Policy, line.Key = policy, key; !utf8.ValidString(key) {
			line.Key, line.Escaped = "", notation.Key(key)
		}
		if err := w.lines.Encode(&line); err != nil {
			return err
		}
		w.keys++
	}
	return nil
}

// End writes the last line, without which the export counts as cut.
func (w *Writer) End() error {
	if err := w.lines.Encode(Head{End: true, Keys: &w.keys}); err != nil {
		return err
	}
	return w.out.Flush()
}

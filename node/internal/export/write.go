// Package export writes and reads a cluster's state as JSON Lines. The format is in docs/formats.md.
package export

import (
	"bufio"
	"encoding/json"
	"io"
	"time"
	"unicode/utf8"

	"github.com/ringfence/ringfence/internal/notation"
	"github.com/ringfence/ringfence/internal/record"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
)

// version rises whenever the last release could not read all that this one writes.
const version = 1

type firstLine struct {
	Version int    `json:"ringfence_export"`
	Cluster string `json:"cluster,omitempty"`
	Began   string `json:"began,omitempty"`
}

type keyLine struct {
	Policy  string `json:"policy"`
	Key     string `json:"key,omitempty"`
	Escaped string `json:"key_escaped,omitempty"` // in place of a key that is not UTF-8
	rule.Portable
}

type lastLine struct {
	End  bool   `json:"end"`
	Keys *int64 `json:"keys,omitempty"`
}

// Writer writes one export.
type Writer struct {
	out     *bufio.Writer
	lines   *json.Encoder
	decoder rule.Decoder
	keys    int64
}

// NewWriter begins an export. Nothing reaches w until there is more, so that an
// export that fails at once can still be answered with an error.
func NewWriter(w io.Writer, cluster string, now time.Time) *Writer {
	out := bufio.NewWriterSize(w, 64<<10)
	lines := json.NewEncoder(out)
	lines.SetEscapeHTML(false)
	_ = lines.Encode(firstLine{version, cluster, now.UTC().Format(time.RFC3339)}) // out keeps any error
	return &Writer{out: out, lines: lines}
}

// Write adds the keys of a dump, and names the last.
func (w *Writer) Write(b *store.Bundle) (policy, key string, err error) {
	for r := range record.All(b.Records) {
		var state rule.State
		if policy, key = r.Names(); r.Deletes() {
			continue
		}
		if err := r.ReadState(&w.decoder, 0, &state); err != nil {
			return "", "", err
		}
		line := keyLine{Policy: policy, Key: key, Portable: state.Portable(b.At)}
		if !utf8.ValidString(key) {
			line.Key, line.Escaped = "", notation.Key(key)
		}
		if err := w.lines.Encode(&line); err != nil {
			return "", "", err
		}
		w.keys++
	}
	return policy, key, nil
}

// End writes the last line, without which the export counts as cut.
func (w *Writer) End() error {
	if err := w.lines.Encode(lastLine{true, &w.keys}); err != nil {
		return err
	}
	return w.out.Flush()
}

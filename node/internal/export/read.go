package export

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/ringfence/ringfence/internal/notation"
	"github.com/ringfence/ringfence/internal/rule"
)

// maxLineBytes is well above the longest key that a dump has.
const maxLineBytes = 16 << 20

// Key is one key of an export.
type Key struct {
	Policy, Text string
	State        rule.State
	At           rule.Now // the clocks that the state is on
}

// Read shows visit each key of an export, and stops at the first error. One in what r
// holds is rule.ErrInvalid, and names the line.
func Read(r io.Reader, now func() rule.Now, visit func(*Key) error) error {
	in := &watchedReader{Reader: r}
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, maxLineBytes)
	var p parser
	number := 0
	for lines.Scan() && in.err == nil {
		number++
		line := lines.Bytes()
		if number == 1 {
			line = bytes.TrimPrefix(line, []byte("\uFEFF"))
		}
		key, err := p.parse(bytes.TrimSpace(line), now)
		if err != nil {
			return invalid(number, err)
		}
		if key != nil {
			if err := visit(key); err != nil {
				return err
			}
		}
	}
	switch {
	case in.err != nil:
		return fmt.Errorf("ringfence: reading the export after line %d: %w", number, in.err)
	case lines.Err() != nil:
		return invalid(number+1, fmt.Errorf("it is over the limit of %d bytes", maxLineBytes))
	case !p.begun:
		return invalid(number+1, errors.New("the file is empty"))
	case !p.ended:
		return invalid(number+1, errors.New(`the file is cut short: its last line should be {"end":true}`))
	}
	return nil
}

// watchedReader tells a line that an error cut short from one that is at fault itself.
type watchedReader struct {
	io.Reader
	err error
}

func (r *watchedReader) Read(b []byte) (int, error) {
	n, err := r.Reader.Read(b)
	if err != nil && err != io.EOF {
		r.err = err
	}
	return n, err
}

func invalid(line int, err error) error {
	return rule.Invalid("export", "line %d: %s", line, strings.TrimPrefix(err.Error(), rule.ErrInvalid.Error()+" "))
}

type parser struct {
	begun, ended bool
	keys         int64
}

// parse gives nil for a line that is no key.
func (p *parser) parse(text []byte, now func() rule.Now) (*Key, error) {
	switch {
	case len(text) == 0:
		return nil, nil
	case !p.begun:
		p.begun = true
		return nil, checkFirst(text)
	case p.ended:
		return nil, errors.New("it follows the last line: import one export at a time")
	case !utf8.Valid(text):
		return nil, errors.New("it is not UTF-8")
	}
	var line struct {
		keyLine
		lastLine
	}
	if err := decode(text, &line); err != nil {
		return nil, err
	}
	if p.ended = line.End && line.Policy == ""; !p.ended {
		p.keys++
		return line.read(now())
	}
	if line.Keys != nil && *line.Keys != p.keys {
		return nil, fmt.Errorf(`it counts %d keys, but the file has %d; if you meant to change it, take "keys" out`, *line.Keys, p.keys)
	}
	return nil, nil
}

func checkFirst(text []byte) error {
	var first firstLine
	switch err := json.Unmarshal(text, &first); {
	case bytes.HasPrefix(text, []byte("\xff\xfe")) || bytes.HasPrefix(text, []byte("\xfe\xff")) || bytes.Contains(text, []byte("r\x00i\x00n\x00g")):
		return errors.New("the file is UTF-16: save it as UTF-8")
	case bytes.HasPrefix(text, []byte("\x1f\x8b")):
		return errors.New("the file is compressed with gzip: unpack it first")
	case err != nil && bytes.Contains(text, []byte("}\r{")):
		return errors.New("its lines end in CR alone: save it with LF or CRLF")
	case err != nil || first.Version < 1:
		return fmt.Errorf(`this is no export of Ringfence, whose first line is like {"ringfence_export":%d}`, version)
	case first.Version > version:
		return fmt.Errorf("the export is of version %d, and this release reads up to %d", first.Version, version)
	}
	return nil
}

func decode[T any](text []byte, into *T) error {
	d := json.NewDecoder(bytes.NewReader(text))
	d.DisallowUnknownFields()
	err := d.Decode(into)
	mistyped, isMistyped := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("it is cut short")
	case isMistyped:
		field := strings.NewReplacer("keyLine.", "", "lastLine.", "", "Portable.", "").Replace(mistyped.Field)
		return fmt.Errorf("%s cannot be a JSON %s", cmp.Or(field, "it"), mistyped.Value)
	case err != nil:
		return errors.New(strings.TrimPrefix(err.Error(), "json: "))
	case d.InputOffset() < int64(len(text)):
		return errors.New("something follows its one object")
	}
	return nil
}

func (l *keyLine) read(now rule.Now) (key *Key, err error) {
	key = &Key{Policy: l.Policy, Text: l.Key, At: now}
	if l.Escaped != "" {
		if key.Text, err = notation.ParseKey(l.Escaped); err != nil {
			return nil, fmt.Errorf("key_escaped: %w", err)
		}
		if l.Key != "" && l.Key != key.Text {
			return nil, errors.New("key and key_escaped name different keys")
		}
	}
	if err := rule.CheckName(l.Policy); err != nil {
		return nil, errors.New(strings.Replace(err.Error(), "Policy.Name", "policy", 1))
	}
	if err := rule.CheckKey(key.Text); err != nil {
		return nil, err
	}
	key.State, err = l.State(now)
	return key, err
}

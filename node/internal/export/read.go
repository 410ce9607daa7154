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
	"github.com/ringfence/ringfence/internal/partition"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// maxLineBytes is well above the longest key that a dump has.
const maxLineBytes = 16 << 20

// LineReader reads one line of a file. It puts the key's state in s, which is empty.
type LineReader func(f *File, text []byte, s *state.State) (Head, error)

// Read shows visit each key of an export as a record, whose instants count from now and which is
// good until the next. It stops at the first error. One in what r holds is spec.ErrInvalid, and
// names the line.
func Read(r io.Reader, now state.Now, version1 LineReader, visit func(partition int, record []byte) error) error {
	in := &watchedReader{Reader: r}
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, maxLineBytes)
	p := parser{File: File{Now: now}, readers: [...]LineReader{version1, readView}}
	number := 0
	for lines.Scan() && in.err == nil {
		number++
		line := lines.Bytes()
		if number == 1 {
			line = bytes.TrimPrefix(line, []byte("\uFEFF"))
		}
		if err := p.parse(bytes.TrimSpace(line)); err != nil {
			return invalid(number, err)
		}
		if len(p.record) > 0 {
			if err := visit(p.partition, p.record); err != nil {
				return err
			}
		}
	}
	switch {
	case in.err != nil:
		return fmt.Errorf("ringfence: reading the export after line %d: %w", number, in.err)
	case lines.Err() != nil:
		return invalid(number+1, fmt.Errorf("it is over the limit of %d bytes", maxLineBytes))
	case p.first.Version == 0:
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
	return spec.Invalid("export", "line %d: %s", line, strings.TrimPrefix(err.Error(), spec.ErrInvalid.Error()+" "))
}

type parser struct {
	File
	readers [version]LineReader
	first   firstLine
	ended   bool
	keys    int64

	state   state.State
	decoder state.Decoder

	// Of the last line, if that was a key:
	partition int
	record    []byte
}

func (p *parser) parse(text []byte) error {
	switch p.record = p.record[:0]; {
	case len(text) == 0:
		return nil
	case p.first.Version == 0:
		err := p.first.read(text)
		p.Began = p.first.Began
		return err
	case p.ended:
		return errors.New("it follows the last line: import one export at a time")
	case !utf8.Valid(text):
		return errors.New("it is not UTF-8")
	}
	p.state.Clear()
	line, err := p.readers[p.first.Version-1](&p.File, text, &p.state)
	if err != nil {
		return err
	}
	if p.ended = line.End && line.Policy == ""; !p.ended {
		p.keys++
		return p.encode(line)
	}
	if line.Keys != nil && *line.Keys != p.keys {
		return fmt.Errorf(`it counts %d keys, but the file has %d; if you meant to change it, take "keys" out`, *line.Keys, p.keys)
	}
	return nil
}

// encode reads its record back, so that what a primary would refuse is refused here, by its line.
func (p *parser) encode(line Head) error {
	key, err := line.key(p.state.Registers != nil && p.state.Registers.Override != nil)
	if err != nil {
		return err
	}
	p.partition = partition.Of(partition.Hash(partition.HashName(line.Policy), key))
	p.record = state.AppendKey(p.record, line.Policy, key, &p.state, p.Now.Mono)
	record, _, _ := state.Next(p.record)
	_, _, body, _ := record.Key()
	return p.decoder.Read(body, p.Now.Mono, &p.state)
}

func (first *firstLine) read(text []byte) error {
	switch err := json.Unmarshal(text, first); {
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

// Decode reads one line, and refuses a field that it does not know.
func Decode[T any](text []byte, into *T) error {
	d := json.NewDecoder(bytes.NewReader(text))
	d.DisallowUnknownFields()
	err := d.Decode(into)
	mistyped, isMistyped := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("it is cut short")
	case isMistyped:
		field := strings.NewReplacer("Head.", "", "register.", "").Replace(mistyped.Field)
		return fmt.Errorf("%s cannot be a JSON %s", cmp.Or(field, "it"), mistyped.Value)
	case err != nil:
		return errors.New(strings.TrimPrefix(err.Error(), "json: "))
	case d.InputOffset() < int64(len(text)):
		return errors.New("something follows its one object")
	}
	return nil
}

func (h *Head) key(ofOverride bool) (key string, err error) {
	if key = h.Key; h.Escaped != "" {
		if key, err = notation.ParseKey(h.Escaped); err != nil {
			return "", fmt.Errorf("key_escaped: %w", err)
		}
		if h.Key != "" && h.Key != key {
			return "", errors.New("key and key_escaped name different keys")
		}
	}
	if err := spec.CheckName(h.Policy); err != nil {
		return "", errors.New(strings.Replace(err.Error(), "Policy.Name", "policy", 1))
	}
	switch {
	case !ofOverride:
		return key, spec.CheckKey(key)
	case key != spec.OverrideKey:
		return "", errors.New("an override is of a whole policy, so its line has no key")
	}
	return key, nil
}

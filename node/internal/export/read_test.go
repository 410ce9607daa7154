package export

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
)

// sampledAt is just after the last change in the samples, which are never written again.
var sampledAt = time.Date(2026, time.December, 27, 13, 23, 20, 400e6, time.UTC)

func sample(t testing.TB) string {
	text, err := os.ReadFile("testdata/version-1.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// copyOf reads an export, and writes what it understood by way of the records that members send.
func copyOf(r io.Reader) (string, error) {
	var out bytes.Buffer
	w, now := NewWriter(&out, "sample", sampledAt), rule.Now{Mono: time.Hour, Wall: sampledAt.UnixNano()}
	err := Read(r, func() rule.Now { return now }, func(k *Key) error {
		_, _, err := w.Write(&store.Bundle{Records: store.AppendBundled(nil, k.Policy, k.Text, &k.State, now), At: now})
		return err
	})
	if err == nil {
		err = w.End()
	}
	return out.String(), err
}

func TestVersion1IsReadWholeHoweverItWasSaved(t *testing.T) {
	clean := sample(t)
	for name, saved := range map[string]string{
		"as written":       clean,
		"on Windows":       "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"with blank lines": "\n" + strings.ReplaceAll(clean, "\n", " \n\n\t"),
		"with no last LF":  strings.TrimSpace(clean),
		"with no count":    strings.Replace(clean, `,"keys":8`, "", 1),
	} {
		if got, err := copyOf(strings.NewReader(saved)); err != nil || got != clean {
			t.Errorf("%s: got %v and\n%s", name, err, got)
		}
	}
}

func TestAFaultNamesItsLineAndCause(t *testing.T) {
	clean := sample(t)
	edit := func(from, to string) string { return strings.Replace(clean, from, to, 1) }
	lines := strings.SplitAfter(clean, "\n")
	for want, text := range map[string]string{
		"line 1: the file is empty":              "",
		"line 1: this is no export":              "key,used\nacme,40\n",
		"line 1: the export is of version 2":     edit(`"ringfence_export":1`, `"ringfence_export":2`),
		"line 1: the file is UTF-16":             "\xff\xfe{\x00",
		"line 1: the file is compressed":         "\x1f\x8b\x08",
		"line 1: its lines end in CR alone":      strings.ReplaceAll(clean, "\n", "\r"),
		"line 2: it is cut short":                clean[:200],
		"line 2: it is over the limit":           lines[0] + strings.Repeat("x", maxLineBytes),
		"line 3: it is not UTF-8":                edit("bob", "b\xf6b"),
		`line 3: unknown field "wrote"`:          edit(`"bob","writes"`, `"bob","wrote"`),
		"line 3: key: ":                          edit(`"key":"bob",`, ""),
		"line 4: usage.used cannot be a JSON":    edit(`"used":20`, `"used":"20"`),
		"line 4: usage[0].used":                  edit(`"used":20`, `"used":-20`),
		"line 9: it counts 8 keys":               edit(lines[2], ""),
		"line 10: the file is cut short":         edit(lines[9], ""),
		"line 11: it follows the last line":      clean + clean,
		"line 2: something follows its one":      edit("\"}\n{\"policy\":\"api\"", "\"}{\"policy\":\"api\""),
		"line 6: key and key_escaped name diffe": edit(`"key_escaped"`, `"key":"eve","key_escaped"`),
	} {
		if _, err := copyOf(strings.NewReader(text)); !errors.Is(err, rule.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want ErrInvalid with %q", err, want)
		}
	}
}

func TestAReaderThatFailsIsNotTakenForABadFile(t *testing.T) {
	_, err := copyOf(io.MultiReader(strings.NewReader(sample(t)[:200]), iotest.ErrReader(os.ErrDeadlineExceeded)))
	if !errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, rule.ErrInvalid) {
		t.Errorf("got %v", err)
	}
}

// Whatever is accepted must travel between members, and give an export that is accepted too.
func FuzzRead(f *testing.F) {
	lines := strings.SplitAfter(sample(f), "\n")
	for _, line := range lines {
		f.Add(lines[0] + line + `{"end":true}`)
	}
	f.Fuzz(func(t *testing.T, text string) {
		written, err := copyOf(strings.NewReader(text))
		if err != nil {
			if !errors.Is(err, rule.ErrInvalid) || !strings.Contains(err.Error(), "export: line ") {
				t.Fatalf("the error names no line: %v", err)
			}
			return
		}
		if _, err := copyOf(strings.NewReader(written)); err != nil {
			t.Fatalf("%v, in:\n%s", err, written)
		}
	})
}

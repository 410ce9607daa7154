package export_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
	"github.com/ringfence/ringfence/node/internal/export"
	"github.com/ringfence/ringfence/node/internal/migrate"
)

// sampledAt is just after the last change in the samples, which are never written again.
var sampledAt = time.Date(2026, time.December, 27, 13, 23, 20, 400e6, time.UTC)

func sample(t testing.TB, version int) string {
	text, err := os.ReadFile(fmt.Sprintf("testdata/version-%d.jsonl", version))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// copyOf reads an export, and writes what it understood by way of the records that members send.
func copyOf(r io.Reader) (string, error) {
	var out bytes.Buffer
	w, now := export.NewWriter(&out, "sample", sampledAt), state.Now{Mono: time.Hour, Wall: sampledAt.UnixNano()}
	err := export.Read(r, now, migrate.ReadLine, func(_ int, record []byte) error { return w.Write(record, now) })
	if err == nil {
		err = w.End()
	}
	return out.String(), err
}

// The sample of version 2 has the keys of the sample of version 1, and then what only it can hold.
func TestEachVersionIsReadWholeHoweverItWasSaved(t *testing.T) {
	latest := sample(t, 2)
	shared := strings.Join(strings.SplitAfter(latest, "\n")[:9], "") + `{"end":true,"keys":8}` + "\n"
	for clean, want := range map[string]string{sample(t, 1): shared, latest: latest} {
		for name, saved := range map[string]string{
			"as written":       clean,
			"on Windows":       "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
			"with blank lines": "\n" + strings.ReplaceAll(clean, "\n", " \n\n\t"),
			"with no last LF":  strings.TrimSpace(clean),
			"with no count":    clean[:strings.LastIndex(clean, `,"keys"`)] + "}",
		} {
			if got, err := copyOf(strings.NewReader(saved)); err != nil || got != want {
				t.Errorf("%.22s %s: got %v and\n%s", clean, name, err, got)
			}
		}
	}
}

// scaled has an override, and a key that counts calls and is backing off.
const scaled = `{"ringfence_export":2,"cluster":"sample","began":"2026-12-27T13:23:20Z"}
{"policy":"api","override":{"mode":"dry_run","scale":2,"until":"forever","set_at":"2026-12-27T13:00:00Z","kept_until":"2028-12-27T13:00:00Z"}}
{"policy":"llm","key":"acme","usage":[{"limit":"9/h per call","used":1,"cells":[{"units":1,"at":"2026-12-27T13:23:00Z","window":"10","writer":"5",` +
	`"changed":"2026-12-27T13:23:00Z"}]}],"backoff":{"rate":0.35,"top":0.5,"grows_from":"2026-12-27T13:23:21Z","span_ns":20000000000,"paced":true,` +
	`"set_at":"2026-12-27T13:23:20Z","kept_until":"2026-12-27T13:24:00Z"}}
{"end":true,"keys":2}
`

func TestOverridesAndBackoffsAreReadWholeOrRefused(t *testing.T) {
	if got, err := copyOf(strings.NewReader(scaled)); err != nil || got != scaled {
		t.Errorf("got %v and\n%s", err, got)
	}
	for want, edit := range map[string][2]string{
		"line 2: an override is of a whole policy": {`"api",`, `"api","key":"k",`},
		"line 2: an override needs":                {"dry_run", "dry"},
		"line 2: Override.Scale":                   {`"scale":2`, `"scale":-2`},
		"line 3: a backoff needs":                  {"0.35", "0"},
	} {
		if _, err := copyOf(strings.NewReader(strings.Replace(scaled, edit[0], edit[1], 1))); !errors.Is(err, spec.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want ErrInvalid with %q", err, want)
		}
	}
}

func TestAFaultNamesItsLineAndCause(t *testing.T) {
	for version := 1; version <= 2; version++ {
		clean := sample(t, version)
		edit := func(from, to string) string { return strings.Replace(clean, from, to, 1) }
		lines := strings.SplitAfter(clean, "\n")
		last := len(lines) - 1
		at := func(line int, cause string) string { return fmt.Sprintf("line %d: %s", line, cause) }
		for want, text := range map[string]string{
			"line 1: the file is empty":              "",
			"line 1: this is no export":              "key,used\nacme,40\n",
			"line 1: the export is of version 3":     `{"ringfence_export":3}`,
			"line 1: the file is UTF-16":             "\xff\xfe{\x00",
			"line 1: the file is compressed":         "\x1f\x8b\x08",
			"line 1: its lines end in CR alone":      strings.ReplaceAll(clean, "\n", "\r"),
			"line 2: it is cut short":                clean[:200],
			"line 2: it is over the limit":           lines[0] + strings.Repeat("x", 16<<20),
			"line 2: something follows its one":      edit("}\n{\"policy\":\"api\"", "}{\"policy\":\"api\""),
			`line 2: "noon" must be a time`:          edit(`"2026-12-31T00:00:00Z"`, `"noon"`),
			"line 3: it is not UTF-8":                edit("bob", "b\xf6b"),
			`line 3: unknown field "wrote"`:          edit(`"bob",`, `"bob","wrote":1,`),
			"line 3: key: ":                          edit(`"key":"bob",`, ""),
			"line 4: usage.used cannot be a JSON":    edit(`"used":20`, `"used":"20"`),
			`line 4: "100/h": used is -20`:           edit(`"used":20`, `"used":-20`),
			`line 5: "1000/month": used is 41, but`:  edit(`"used":40`, `"used":41`),
			"line 6: key and key_escaped name diffe": edit(`"key_escaped"`, `"key":"eve","key_escaped"`),
			at(last-1, "it counts"):                  edit(lines[2], ""),
			at(last, "the file is cut short"):        edit(lines[last-1], ""),
			at(last+1, "it follows the last line"):   clean + clean,
		} {
			if _, err := copyOf(strings.NewReader(text)); !errors.Is(err, spec.ErrInvalid) || !strings.Contains(err.Error(), want) {
				t.Errorf("version %d: got %v, want ErrInvalid with %q", version, err, want)
			}
		}
	}
}

func TestAReaderThatFailsIsNotTakenForABadFile(t *testing.T) {
	_, err := copyOf(io.MultiReader(strings.NewReader(sample(t, 2)[:200]), iotest.ErrReader(os.ErrDeadlineExceeded)))
	if !errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, spec.ErrInvalid) {
		t.Errorf("got %v", err)
	}
}

// Whatever is accepted must travel between members, and give an export that is accepted too.
func FuzzRead(f *testing.F) {
	for version := 1; version <= 2; version++ {
		lines := strings.SplitAfter(sample(f, version), "\n")
		for _, line := range lines {
			f.Add(lines[0] + line + `{"end":true}`)
		}
	}
	f.Add(scaled)
	f.Fuzz(func(t *testing.T, text string) {
		written, err := copyOf(strings.NewReader(text))
		if err != nil {
			if !errors.Is(err, spec.ErrInvalid) || !strings.Contains(err.Error(), "export: line ") {
				t.Fatalf("the error names no line: %v", err)
			}
			return
		}
		if _, err := copyOf(strings.NewReader(written)); err != nil {
			t.Fatalf("%v, in:\n%s", err, written)
		}
	})
}

func TestACellKeepsThePlanThatItBelongsTo(t *testing.T) {
	const text = `{"ringfence_export":2,"cluster":"sample","began":"2026-12-27T13:23:20Z"}
{"policy":"api","key":"acme","usage":[{"limit":"9/month","used":1,"ends":"2027-01-01T00:00:00Z","cells":[{"units":1,"window":"10","writer":"5",` +
		`"changed":"2026-12-27T13:23:00Z","plan_set_at":"2026-12-27T13:00:00Z"}]}]}
{"end":true,"keys":1}
`
	if got, err := copyOf(strings.NewReader(text)); err != nil || got != text {
		t.Errorf("got %v and\n%s", err, got)
	}
}

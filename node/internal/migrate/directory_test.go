package migrate

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/logtest"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

const wholeSample = "7 of 1000000000; 0 of 1000000000; 0 of 1000000000, locked for 55m0s; 42 of 1000000000; 2 of 5000; "

func sampleFile(t testing.TB) []byte {
	packed, err := os.ReadFile("testdata/format-1.db.gz")
	must(t, err)
	unpacked, err := gzip.NewReader(bytes.NewReader(packed))
	must(t, err)
	content, err := io.ReadAll(unpacked)
	must(t, err)
	return content
}

func dirWith(t *testing.T, content []byte) (dir, path string) {
	dir = t.TempDir()
	path = filepath.Join(dir, "state-000001.db")
	must(t, os.WriteFile(path, content, 0o600))
	return dir, path
}

// open gives the figures of the sample's keys, five minutes after it was written.
func open(t *testing.T, dir, cluster string) (figures, log string, retire func(), err error) {
	var book logtest.Book
	keys := map[string]*state.State{}
	retire, err = ReadDirectory(dir, cluster, book.Logger(slog.LevelInfo), at(5), func(_ int, records []byte, at time.Duration) {
		for r := range state.Records(records) {
			s := new(state.State)
			_, key, body, err := r.Key()
			must(t, errors.Join(err, new(state.Decoder).Read(body, at, s)))
			if known := keys[key]; known != nil {
				s.Merge(known)
			}
			keys[key] = s
		}
	})
	const plain = "1000000000/h"
	for _, k := range [][2]string{{"alice", plain}, {"bob", plain}, {"\xffeve", plain}, {"acme", "1000000000/month"}, {"job", "5000 concurrent ttl 1h"}} {
		if s := keys[k[0]]; s != nil {
			figures += describe(s, policyOf(t, k[1]), at(5)) + "; "
		}
	}
	return figures, book.String(), retire, err
}

func names(t *testing.T, dir string) (list string) {
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, e := range entries {
		list += e.Name()
	}
	return list
}

func TestFormat1OpensWholeAndStaysUntilItIsRetired(t *testing.T) {
	content := sampleFile(t)
	dir, path := dirWith(t, content)
	figures, log, retire, err := open(t, dir, "sample")
	if err != nil || figures != wholeSample || log != "" {
		t.Fatalf("got %q, %v and the log %q", figures, err, log)
	}
	if after, _ := os.ReadFile(path); !bytes.Equal(after, content) {
		t.Error("reading changed the file")
	}
	if retire(); names(t, dir) != "" {
		t.Errorf("%s is left", names(t, dir))
	}
}

func TestDamageIsLoggedAndSetAside(t *testing.T) {
	content := sampleFile(t)
	flip := func(text string) []byte {
		return bytes.ReplaceAll(content, []byte(text), []byte(strings.ToUpper(text)))
	}
	for name, tc := range map[string]struct {
		content []byte
		want    string
	}{
		"a batch":  {flip("job"), strings.TrimSuffix(wholeSample, "2 of 5000; ")},
		"the head": {flip("sample"), wholeSample},
		"empty":    {nil, ""},
		"text":     {bytes.Repeat([]byte("text\n"), 5000), ""},
		"cut":      {content[:2*4096], ""},
	} {
		dir, _ := dirWith(t, tc.content)
		figures, log, retire, err := open(t, dir, "sample")
		must(t, err)
		if retire(); figures != tc.want || !strings.Contains(log, "is damaged") || names(t, dir) != "state-000001.db.damaged" {
			t.Errorf("%s: got %q, the log %q and the files %s", name, figures, log, names(t, dir))
		}
	}
}

func TestNoDamagedPageStopsAStart(t *testing.T) {
	content := sampleFile(t)
	dir, path := dirWith(t, nil)
	for page := 2; page < len(content)/4096; page++ {
		for offset := 0; offset < 64; offset += 3 {
			damaged := bytes.Clone(content)
			damaged[page*4096+offset] ^= 0x41
			must(t, os.WriteFile(path, damaged, 0o600))
			if figures, log, _, err := open(t, dir, "sample"); err != nil || figures != wholeSample && log == "" {
				t.Errorf("byte %d of page %d: got %q, %v and the log %q", offset, page, figures, err, log)
			}
		}
	}
}

func TestAFileThatIsNotOursToReadStopsTheStart(t *testing.T) {
	dir, _ := dirWith(t, sampleFile(t))
	if _, _, _, err := open(t, dir, "other"); !errors.Is(err, spec.ErrInvalid) || !strings.Contains(fmt.Sprint(err), `cluster "sample"`) {
		t.Errorf("another cluster's file gave %v", err)
	}
	must(t, os.Mkdir(filepath.Join(dir, "state-000002.db"), 0o700)) // every read of it fails
	if _, log, _, err := open(t, dir, "sample"); err == nil || log != "" || names(t, dir) != "state-000001.dbstate-000002.db" {
		t.Errorf("a read that failed gave %v, the log %q and the files %s", err, log, names(t, dir))
	}
}

package node_test

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
	"github.com/ringfence/ringfence/ring"
)

func exported(t *testing.T, n *node.Node) string {
	t.Helper()
	var out bytes.Buffer
	must(t, n.Export(t.Context(), &out))
	return out.String()
}

func TestAnExportMovesEveryKeyToAnotherCluster(t *testing.T) {
	from, to, plain := cluster(t, 3, node.Config{}), cluster(t, 2, node.Config{}), hourly("plain", 1000)
	chargeAll(t, from[0], yearly(1000))
	chargeAll(t, from[0], plain)
	chargeAll(t, to[0], yearly(1000))
	odd := []string{"\xff\xfe", "esc:%41", "line\nbreak", `"<é>"`}
	for _, key := range odd {
		must(t, newLimiter(t, from[0], plain).Lock(t.Context(), key, limiter.Forever))
	}
	capped := limiter.Policy{Name: "capped", Limits: []limiter.Limit{limiter.Concurrent(2, time.Hour)}}
	allow(t, newLimiter(t, from[0], capped), "job")

	file := exported(t, from[1])
	if got, want := strings.Count(file, "\n"), 2+2*someKeys+len(odd)+1; got != want {
		t.Errorf("the export has %d lines, want %d", got, want)
	}
	for _, saved := range []string{file, "\uFEFF" + strings.ReplaceAll(file, "\n", "\r\n")} {
		must(t, to[0].Import(t.Context(), strings.NewReader(saved)))
		wantCharged(t, to[1], yearly(1000), 2)
		wantCharged(t, to[1], plain, 1)
		for _, key := range odd {
			if got := status(t, to[1], plain, key).LockedFor; got != limiter.Forever {
				t.Errorf("%q is locked for %v", key, got)
			}
		}
		if got := used(t, newLimiter(t, to[1], capped), "job"); got != 1 {
			t.Errorf("%d slots are held, want 1", got)
		}
	}
}

func TestAnExportPagesThroughACrowdedPartition(t *testing.T) {
	testmode.Long(t)
	from, to, plain := cluster(t, 2, node.Config{}), cluster(t, 2, node.Config{}), hourly("plain", 1000)
	var keys []string
	for i := 0; len(keys) < 100; i++ {
		if key := strconv.Itoa(i) + strings.Repeat("x", 900); ring.PartitionOf("plain", key) == 7 {
			keys = append(keys, key)
			allow(t, newLimiter(t, from[0], plain), key)
		}
	}
	for i, n := range from {
		file := exported(t, n)
		if got := strings.Count(file, "\n") - 2; got != len(keys) {
			t.Errorf("the export has %d keys, want %d", got, len(keys))
		}
		must(t, to[i].Import(t.Context(), strings.NewReader(file)))
	}
	for _, key := range keys {
		if got := used(t, newLimiter(t, to[0], plain), key); got != 1 {
			t.Fatalf("a key has used %d, want 1", got)
		}
	}
}

func TestAnImportThatDoesNotFitSaysSo(t *testing.T) {
	from, to := start(t, node.Config{MemoryOnly: true}), cluster(t, 1, node.Config{MaxKeys: someKeys / 2})[0]
	chargeAll(t, from, yearly(1000))
	if err := to.Import(t.Context(), strings.NewReader(exported(t, from))); !errors.Is(err, limiter.ErrFull) {
		t.Errorf("got %v, want ErrFull", err)
	}
}

type brokenWriter struct{}

func (brokenWriter) Write([]byte) (int, error) { return 0, os.ErrPermission }

func TestExportAndImportTellWhatStoppedThem(t *testing.T) {
	n := start(t, node.Config{MemoryOnly: true})
	chargeAll(t, n, yearly(1000))
	file := exported(t, n)
	if err := n.Export(t.Context(), brokenWriter{}); !errors.Is(err, os.ErrPermission) {
		t.Errorf("an export to a broken writer gave %v", err)
	}
	cut := file[:strings.LastIndex(file, `{"end"`)]
	if err := n.Import(t.Context(), strings.NewReader(cut)); !errors.Is(err, limiter.ErrInvalid) || !strings.Contains(err.Error(), "line 62") {
		t.Errorf("a cut file gave %v", err)
	}
	crash(n)
	for _, err := range []error{n.Export(t.Context(), new(bytes.Buffer)), n.Import(t.Context(), strings.NewReader(file))} {
		if !errors.Is(err, limiter.ErrClosed) {
			t.Errorf("a closed node gave %v", err)
		}
	}
}

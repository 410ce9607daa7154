package record_test

import (
	"bytes"
	"maps"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/ringfence/ringfence/internal/record"
	"github.com/ringfence/ringfence/internal/rule"
)

func TestATableKeepsWhatAMapWould(t *testing.T) {
	type kept struct {
		body    []byte
		expires time.Duration
	}
	rapid.Check(t, func(t *rapid.T) {
		var table record.Table
		var now rule.Now
		model := map[string]kept{}
		for range 400 {
			key := strconv.Itoa(rapid.IntRange(0, 60).Draw(t, "key"))
			lasts := time.Duration(rapid.IntRange(0, 20).Draw(t, "seconds")) * time.Second
			if rapid.IntRange(0, 30).Draw(t, "expire") == 0 {
				now.Mono += lasts
				table.Expire(now.Mono)
				maps.DeleteFunc(model, func(_ string, k kept) bool { return k.expires <= now.Mono })
				continue
			}
			body := bytes.Repeat([]byte(key), rapid.IntRange(0, 100).Draw(t, "length"))
			for r := range record.All(record.AppendMemo(nil, "p", key, record.MemoID{}, body, lasts, rule.Now{Mono: now.Mono - time.Hour})) {
				table.Put(r, time.Hour)
			}
			if model[key] = (kept{body, now.Mono + lasts}); lasts == 0 {
				delete(model, key)
			}
		}
		if table.Len() != len(model) || record.Check(table.AppendTo(nil)) != nil {
			t.Fatalf("it has %d records, want %d", table.Len(), len(model))
		}
		for key, want := range model {
			var r record.Record
			if !table.Get(record.AppendMemoID(nil, "p", key, record.MemoID{}), &r) || !bytes.Equal(r.Body, want.body) || r.Expires(0) != want.expires {
				t.Fatalf("%s: got %q, want %+v", key, r.Body, want)
			}
		}
	})
}

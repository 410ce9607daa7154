package broadcast_test

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/broadcast"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

func at(d time.Duration) state.Now { return state.Now{Mono: d, Wall: int64(time.Hour + d)} }

func locked(d time.Duration, now state.Now) *state.State {
	var s state.State
	rule.Lock(&s, &spec.Policy{}, d, now.Wall, now)
	return &s
}

func unlocked(now state.Now) *state.State {
	var s state.State
	rule.Unlock(&s, &spec.Policy{}, now.Wall, now)
	return &s
}

// send merges one page of changes, and gives the number that it reached.
func send(t *testing.T, from, to *broadcast.Table, after uint64, now state.Now) uint64 {
	t.Helper()
	records, through := from.Changes(after, now.Mono)
	for r := range state.Records(records) {
		var s state.State
		policy, key, body, err := r.Key()
		if err != nil || new(state.Decoder).Read(body, now.Mono, &s) != nil {
			t.Fatal("a record cannot be read")
		}
		to.Merge(policy, key, &s, now)
	}
	return through
}

func bans(table *broadcast.Table) int {
	n, _ := table.Bans()
	return n
}

func TestTablesAgreeWhateverIsLostOnTheWay(t *testing.T) {
	for seed := range uint64(50) {
		var tables [4]broadcast.Table
		var confirmed [4][4]uint64
		dice, banned, now := rand.New(rand.NewPCG(seed, 0)), map[string]bool{}, at(0)
		for step := range 200 {
			from, to, key := dice.IntN(4), dice.IntN(4), strconv.Itoa(dice.IntN(10))
			switch now = at(time.Duration(step) * time.Second); dice.IntN(4) {
			case 0:
				tables[from].Merge("p", key, locked(spec.Forever, now), now)
				banned[key] = true
			case 1:
				tables[from].Merge("p", key, unlocked(now), now)
				delete(banned, key)
			case 2:
				send(t, &tables[from], &tables[to], confirmed[from][to], now) // its answer is lost
			default:
				confirmed[from][to] = send(t, &tables[from], &tables[to], confirmed[from][to], now)
			}
		}
		// Each reaches only the next, round a ring.
		for i := range 8 {
			from, to := i%4, (i+1)%4
			confirmed[from][to] = send(t, &tables[from], &tables[to], confirmed[from][to], now)
		}
		for i := range tables {
			if tables[i].Version().Digest != tables[0].Version().Digest || bans(&tables[i]) != len(banned) {
				t.Fatalf("seed %d: table %d has %d bans of %d, or another digest", seed, i, bans(&tables[i]), len(banned))
			}
		}
	}
}

func TestAnUnlockWithNoBanIsNotPublished(t *testing.T) {
	var table broadcast.Table
	if table.Publish("p", "k", unlocked(at(0)), at(0)); table.Version() != (broadcast.Version{}) {
		t.Errorf("%+v", table.Version())
	}
}

func TestWhatHasRunOutIsForgotten(t *testing.T) {
	var table broadcast.Table
	table.Merge("p", "brief", locked(time.Minute, at(0)), at(0))
	table.Merge("p", "again", unlocked(at(0)), at(0))
	table.Merge("p", "again", locked(time.Minute, at(time.Second)), at(time.Second))
	if table.Sweep(at(time.Minute - 1)); bans(&table) != 2 {
		t.Errorf("%d bans before their end", bans(&table))
	}
	if table.Sweep(at(time.Hour)); bans(&table) != 0 || table.Key("p", "brief", 0) != nil || table.Key("p", "again", 0) == nil {
		t.Error("more or less than the tombstone is left")
	}
	if table.Sweep(at(32 * 24 * time.Hour)); table.Version().Digest != 0 {
		t.Error("it is not empty")
	}
}

func TestTombstonesPushOutNoBan(t *testing.T) {
	var table, other broadcast.Table
	for i := range broadcast.MaxKeys + 5 {
		table.Merge("p", "ban"+strconv.Itoa(i), locked(spec.Forever, at(0)), at(0))
		table.Merge("p", strconv.Itoa(i), unlocked(at(0)), at(0))
	}
	if n, refused := table.Bans(); n != broadcast.MaxKeys || refused != 5 || table.Key("p", "4", 0) != nil || table.Key("p", "5", 0) == nil {
		t.Errorf("%d bans are kept and %d refused, or the wrong tombstones have gone", n, refused)
	}
	pages := 0
	for through := uint64(0); through < table.Version().Number; pages++ {
		through = send(t, &table, &other, through, at(0))
	}
	if pages < 2 || other.Version().Digest != table.Version().Digest {
		t.Errorf("%d pages brought %d bans", pages, bans(&other))
	}
}

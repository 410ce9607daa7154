package store

import (
	"bytes"
	"hash/maphash"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/state"
)

func TestTheTableOfKeysActsAsAMap(t *testing.T) {
	for seed := range uint64(20) {
		r := rand.New(rand.NewPCG(seed, 0))
		// Few and crowded secrets, half of them at the end, so that runs collide and wrap round.
		secrets := make([]uint64, 1+r.IntN(100))
		for i := range secrets {
			secrets[i] = r.Uint64()&^0xfc | uint64(i%2)*(15<<60)
		}
		var got table
		want := map[uint64]string{}
		for step := range 1000 {
			secret, filling := secrets[r.IntN(len(secrets))], step/250%2 == 0
			if want[secret] != "" && (!filling || r.IntN(3) == 0) {
				got.remove(got.find(secret))
				delete(want, secret)
			} else if want[secret] == "" && filling {
				want[secret] = strings.Repeat(strconv.Itoa(step), 1+r.IntN(9))
				got.add(secret, want[secret])
			}
			text := 0
			for _, secret := range secrets {
				if e := got.find(secret); (e == nil) != (want[secret] == "") || e != nil && got.key(e) != want[secret] {
					t.Fatalf("seed %d, step %d: found %+v, want %q", seed, step, e, want[secret])
				}
				text += len(want[secret])
			}
			if len(got.entries) != len(want) || len(got.index) > 8*len(want)+1 || len(got.text) > 2*text {
				t.Fatalf("seed %d, step %d: %d keys take %d entries, %d places and %d bytes", seed, step, len(want), len(got.entries), len(got.index), len(got.text))
			}
		}
	}
}

func TestTheTableOfIDsActsAsAMap(t *testing.T) {
	type record struct {
		body []byte
		ends time.Duration
	}
	for seed := range uint64(20) {
		r, hash := rand.New(rand.NewPCG(seed, 0)), maphash.MakeSeed()
		// Odd seeds want more generations than there can be, and so keep some ids for longer.
		longest := []time.Duration{IDLife, day}[seed%2]
		var got idTable
		var now time.Duration
		want := map[state.ID]record{}
		for step := range 1000 {
			id := state.ID{byte(r.IntN(200))}
			body, ends := got.get(hash, id)
			if w := want[id]; w.ends > now && (!bytes.Equal(body, w.body) || ends < w.ends) || longest == IDLife && ends > now && ends >= w.ends+generationSpan {
				t.Fatalf("seed %d, step %d: %v until %v, want %+v", seed, step, body, ends, w)
			}
			want[id] = record{bytes.Repeat([]byte{byte(step)}, r.IntN(200)), now + 1 + time.Duration(r.Int64N(int64(longest)))}
			if got.put(hash, id, want[id].ends, want[id].body); r.IntN(20) == 0 {
				now += time.Duration(r.Int64N(int64(longest / 3)))
				got.expire(now)
			}
		}
		if got.expire(now + longest + generationSpan); got.bytes != 0 || got.count != 0 || got.index != nil {
			t.Errorf("seed %d: %d bytes outlive their ids", seed, got.bytes)
		}
	}
}

package store

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// pair is the primary of somePartition, and its backup.
type pair struct {
	*rig
	backup *rig
	reader *Reader
}

func newPair(t testing.TB, cfg Config, limits ...string) pair {
	r := newRig(t, cfg, limits...).lead()
	p := pair{r, r.beside(cfg), r.NewBackup(func() {})}
	p.Follow(somePartition, p.reader)
	return p
}

// send brings the backup up to date, and gives the records that that took.
func (p pair) send() (sent []byte) {
	p.t.Helper()
	p.reader.Take(1<<20, p.now.Mono, func(d *Delta, cut Cut) {
		if rejection, ok := p.backup.Copy("primary", d, p.now.Mono, *p.now); !ok {
			p.t.Fatalf("a delta was not taken: %+v", rejection)
		}
		sent = append(sent, d.Records...)
		p.reader.Confirm(cut)
	})
	return sent
}

// handOff gives the partition away, and gives the delta that did it.
func (p pair) handOff(to *rig, target *Reader) Delta {
	p.t.Helper()
	version, _ := p.BeginHandOff(somePartition, target)
	d, _ := target.Pack(somePartition, version, p.now.Mono)
	if _, ok := to.Accept("primary", &d, p.now.Mono); !ok {
		p.t.Fatal("the hand-off was returned")
	}
	p.HandedOff(somePartition, version)
	return d
}

func keysOf(records []byte) (keys []string) {
	for r := range state.Records(records) {
		if _, key, _, _ := r.Key(); r.Kind == state.KeyRecord {
			keys = append(keys, key)
		}
	}
	return keys
}

func TestOnlyAPrimaryDecides(t *testing.T) {
	p := newPair(t, Config{}, "5/min")
	a := p.allow("k").Admission
	p.handOff(p.backup, p.reader)
	for op := OpAllow; op.Known(); op++ {
		if _, err := p.run(Call{Op: op, Key: "k", Ask: rule.Ask{Cost: 1}, Partition: somePartition}); !errors.Is(err, ErrNotPrimary) {
			t.Errorf("operation %d: error %v", op, err)
		}
	}
	p.backup.wantUsed("k", 1)
	p.backup.do(correct(OpGiveBack, "k", a, 0))
	if p.backup.wantUsed("k", 0); p.Stats() != (Stats{Copies: 1}) {
		t.Errorf("%+v", p.Stats())
	}
	p.Drop(somePartition, p.Standing(somePartition).Version, p.Standing(somePartition).Writer)
	p.lead().wantUsed("k", 0)
	p.checkBooks()
}

func TestAStoreThatStoodStillOrLacksADirectoryDoesNotDecide(t *testing.T) {
	r := newRig(t, Config{}, "5/min").lead()
	r.allow("k")
	r.Vouch(time.Millisecond)
	r.pass(2 * time.Millisecond)
	r.want(r.try(allowN("k", 1)), ErrNotPrimary)
	r.Vouch(spec.Forever)
	r.SetAway(SomeAway, false)
	r.TakeOver(somePartition, r.Standing(somePartition).Version, FromDisks)
	r.want(r.try(allowN("k", 1)), ErrAway)
	r.want(r.try(Call{Op: OpKeys, Partition: somePartition}), ErrIncomplete)
	r.SetAway(NothingAway, false)
	r.wantUsed("k", 1)
}

func TestACallIsTriedAgainWhileTheWaitForDirectoriesEnds(t *testing.T) {
	r := newRig(t, Config{}, "5/min")
	r.SetAway(SomeAway, false)
	r.TakeOver(somePartition, 0, FromDisks)
	r.away.Store(uint32(NothingAway)) // SetAway has begun, and has yet to reach this partition
	r.want(r.try(allowN("k", 1)), ErrNotPrimary)
	r.want(r.try(Call{Op: OpKeys, Partition: somePartition}), ErrNotPrimary)
}

func TestAPartitionThatBeganFromNothingIsDegradedForAWhile(t *testing.T) {
	r := newRig(t, Config{}, "5/h")
	r.TakeOver(somePartition, 0, FromNothing)
	for i, d := range []time.Duration{0, 0, AwayFor - 1, 1} {
		if r.pass(d); r.do(allowN("k", 1)).Degraded != (i < 3) {
			t.Errorf("Degraded is wrong at %v", r.now.Mono)
		}
	}
}

func TestOnlyChangesAreSentAgain(t *testing.T) {
	p := newPair(t, Config{}, "5/min")
	keys := p.neighbours(somePartition, 3)
	p.do(allowN(keys[0], 5))
	p.allow(keys[1])
	p.allow(keys[2])
	p.send()

	p.allow(keys[0]) // denied
	p.status(keys[1])
	if pending, _ := p.reader.Pending(); pending {
		t.Error("a denial or a look was taken for a change")
	}
	p.allow(keys[2])
	p.allow(keys[2])
	if sent := keysOf(p.send()); !slices.Equal(sent, keys[2:]) {
		t.Errorf("sent %v", sent)
	}
	p.allow(keys[1])
	if d := p.handOff(p.backup, p.reader); !slices.Equal(keysOf(d.Records), keys[1:2]) || p.backup.used(keys[2]) != 3 {
		t.Errorf("the hand-off to a backup had %v", keysOf(d.Records))
	}
}

func TestABackupThatMissedADeltaGetsASnapshot(t *testing.T) {
	p := newPair(t, Config{}, "5/min")
	keys := p.neighbours(somePartition, 2)
	p.send()
	for i, key := range keys {
		p.allow(key)
		p.reader.Take(1<<20, p.now.Mono, func(d *Delta, cut Cut) {
			if i == 0 {
				return
			}
			rejection, ok := p.backup.Copy("primary", d, p.now.Mono, *p.now)
			if ok && !d.Whole {
				t.Fatal("it took a delta after a gap")
			}
			if !ok {
				p.reader.Refused(cut, rejection.Version, false)
			}
		})
	}
	p.send()
	p.backup.lead().wantUsed(keys[0], 1)
}

func TestAKeyThatWasEvictedStaysResetAfterACrash(t *testing.T) {
	for op, used := range map[Op]int64{OpReset: 0, OpUnlock: 1} {
		p := newPair(t, Config{MaxKeys: 10})
		p.policy = newPolicy(t, spec.PolicySpec{Penalty: spec.Penalty{Lock: time.Minute, Grace: 5, Forgive: time.Hour}}, "1/h")
		p.backup = p.beside(Config{})
		keys := p.neighbours(somePartition, 40)
		for _, key := range keys {
			p.allow(key)
			p.allow(key)
			p.send()
			p.pass(time.Millisecond)
		}
		p.wantUsed(keys[0], 0)
		p.do(Call{Op: op, Key: keys[0]})
		p.send()
		if st := p.backup.lead().status(keys[0]); st.Usage[0].Used != used || st.Offences != 0 {
			t.Errorf("operation %d: the backup has %+v", op, st)
		}
		p.checkBooks()
	}
}

// caller makes calls of every kind, on a few keys.
type caller struct {
	keys     []string
	admitted map[string][]state.Admission
}

func (c *caller) next(t *rapid.T, r *rig) Call {
	key := rapid.SampledFrom(c.keys).Draw(t, "key")
	op, n := Op(rapid.IntRange(-8, int(OpClearLimits)).Draw(t, "op")), rapid.Int64Range(0, 4).Draw(t, "amount")
	if rapid.IntRange(0, 9).Draw(t, "upstream") == 0 {
		op = rapid.SampledFrom([]Op{OpRenew, OpBackoff}).Draw(t, "op")
	}
	switch admitted := c.admitted[key]; {
	case op == OpBackoff:
		return Call{Op: op, Key: key}
	case op.ByHand():
		limit := &spec.Policy{PolicySpec: spec.PolicySpec{Limits: r.policy.Limits[:1]}, Meters: r.policy.Meters[:1]}
		return Call{Op: op, Key: key, For: time.Duration(n) * 10 * time.Second, More: &More{Amount: n, Limits: limit}}
	case op.Corrects() && len(admitted) > 0:
		return correct(op, key, admitted[len(admitted)-1-rapid.IntRange(0, len(admitted)-1).Draw(t, "admission")], n)
	case op == OpWait || op == OpStatus:
		return r.once(key, strconv.FormatInt(n, 10), n)
	}
	return allowN(key, n)
}

func (c *caller) note(key string, result Result, err error) {
	if v := result.Verdict; err == nil && v.Reason == rule.OK && v.Admission.Writer != 0 {
		c.admitted[key] = append(c.admitted[key], v.Admission)
	}
}

func TestBackupFollowsItsPrimary(t *testing.T) {
	keys := newRig(t, Config{}).neighbours(somePartition, 3)
	rapid.Check(t, func(rt *rapid.T) {
		limit := rapid.SampledFrom([]string{"9/min", "9/min calendar", "9/min sliding", "9/min burst 9", "9/min paced", "9/min per call"}).Draw(rt, "limit")
		p, calls := newPair(t, Config{MaxKeys: 1000}), caller{keys, map[string][]state.Admission{}}
		p.policy = newPolicy(t, spec.PolicySpec{Durable: rapid.Bool().Draw(rt, "durable"), Penalty: spec.Penalty{Lock: time.Second}},
			[]string{limit, "9 concurrent ttl 20s"}[:rapid.IntRange(1, 2).Draw(rt, "limits")]...)
		p.backup.policy = p.policy
		for range rapid.IntRange(1, 80).Draw(rt, "calls") {
			c := calls.next(rt, p.rig)
			result, err := p.run(c)
			if calls.note(c.Key, result, err); rapid.Bool().Draw(rt, "send") {
				p.send()
			}
			p.pass(time.Duration(rapid.IntRange(0, 8).Draw(rt, "seconds")) * time.Second)
		}
		p.send()
		p.backup.lead()
		for _, key := range keys {
			if a, b := p.status(key), p.backup.status(key); !reflect.DeepEqual(a, b) {
				rt.Fatalf("%s: the primary has %+v, the backup %+v", key, a, b)
			}
		}
		p.checkBooks()
		p.backup.checkBooks()
	})
}

func TestTheUsualRequestIsDecidedAsAnyOther(t *testing.T) {
	keys, taken := newRig(t, Config{}).neighbours(somePartition, 2), 0
	rapid.Check(t, func(rt *rapid.T) {
		cfg := Config{Alone: rapid.Bool().Draw(rt, "alone"), MaxKeys: 1000}
		fast, slow, calls := newRig(t, cfg, "9/3s"), newRig(t, cfg, "9/3s"), caller{keys, map[string][]state.Admission{}}
		slow.now = fast.now
		fast.cfg.Rand, slow.cfg.Rand = rand.NewPCG(1, 1).Uint64, rand.NewPCG(1, 1).Uint64 // for the same writers
		tiers := []*spec.Policy{fast.policy, fast.policy, newPolicy(t, spec.PolicySpec{}, "20/3s"), newPolicy(t, spec.PolicySpec{}, "9/4s")}
		for i := range 60 {
			if !cfg.Alone && i%25 == 0 {
				fast.lead()
				slow.lead()
			}
			fast.pass(rapid.SampledFrom([]time.Duration{0, 0, 1, 100 * time.Millisecond, time.Second}).Draw(rt, "step"))
			c := allowN(keys[0], rapid.Int64Range(0, 3).Draw(rt, "cost"))
			if rapid.IntRange(0, 9).Draw(rt, "kind") == 9 {
				fast.policy = rapid.SampledFrom(tiers).Draw(rt, "tier")
				c = calls.next(rt, fast)
			}
			if c.More == nil && rapid.Bool().Draw(rt, "with an id") {
				c = fast.once(c.Key, strconv.Itoa(i/3), c.Ask.Cost)
			}
			fast.aim(&c)
			decide := func(r *rig, c Call) (_ Result, record []byte, err error) {
				sh, pt, now := r.enter(somePartition, *r.now)
				defer sh.mu.Unlock()
				if r == fast && c.Op == OpAllow && sh.admitUsual(pt, &c, r.KeyID(&c), &now) {
					taken++
				} else {
					err = sh.run(pt, &c, r.KeyID(&c), now)
				}
				record, _ = pt.ids.get(r.seed, c.Verdict.Admission.ID)
				return c.Result, record, err
			}
			got, record, err := decide(fast, c)
			want, wantRecord, wantErr := decide(slow, c)
			dump := Call{Op: OpDump, Partition: somePartition, More: &More{}}
			if !reflect.DeepEqual(got, want) || (err == nil) != (wantErr == nil) || !bytes.Equal(record, wantRecord) ||
				!bytes.Equal(fast.do(dump).Detail.Records, slow.do(dump).Detail.Records) {
				rt.Fatalf("%+v, %v\nwant %+v, %v, and the same state", got, err, want, wantErr)
			}
			calls.note(c.Key, got, err)
		}
	})
	if taken == 0 {
		t.Error("no request was the usual one")
	}
}

func TestAHandOffMergesWithAnotherPrimary(t *testing.T) {
	p := newPair(t, Config{}, "5/min")
	a := p.allow("k").Admission
	p.lock("k")
	to := p.backup.lead()
	to.do(allowN("k", 3))
	p.handOff(to, p.reader)
	to.wantUsed("k", 4)
	to.do(correct(OpGiveBack, "k", a, 0))
	if to.wantUsed("k", 3); to.status("k").LockedFor != spec.Forever {
		t.Errorf("%+v", to.status("k"))
	}
}

func TestCopiesAreBoundedAndStraysNeverLive(t *testing.T) {
	r := newRig(t, Config{MaxKeys: 10})
	d := Delta{Partition: somePartition, Version: 1, Whole: true, Lineage: &Lineage{Writer: state.FirstWriter}}
	keys := r.neighbours(somePartition, 30)
	for _, key := range slices.Concat(r.neighbours(somePartition+1, 2), keys) {
		var s state.State
		rule.Lock(&s, r.policy, time.Hour, r.now.Wall, *r.now)
		d.Records = state.AppendKey(d.Records, r.policy.Name, key, &s, 0)
	}
	if r.Copy("primary", &d, 0, *r.now); r.Stats().Copies != 20 || r.Stats().Evictions == 0 {
		t.Errorf("%+v", r.Stats())
	}
	r.lead().checkBooks()
}

func TestABackupThatStallsCostsBoundedMemory(t *testing.T) {
	p := newPair(t, Config{}, "5 concurrent ttl 1m", "1000000/day")
	p.send()
	for i := range 3000 {
		p.do(correct(OpRelease, "k", p.do(p.once("k", strconv.Itoa(i), 1)).Verdict.Admission, 0))
		p.pass(10 * time.Second)
		p.Sweep()
	}
	p.allow("k")
	if track := &p.parts[somePartition].tracks[toBackup]; len(track.records) > 100_000 || len(track.keys) > 1 {
		t.Errorf("%d bytes and %d keys wait for it", len(track.records), len(track.keys))
	}
	p.send()
	p.backup.lead().wantUsed("k", 1)
}

func TestACopyThatGivesWayToAnotherWriterIsOwedToIt(t *testing.T) {
	for name, giveWay := range map[string]func(*rig, *Delta){
		"copy": func(r *rig, d *Delta) { r.Copy("other", d, 0, *r.now) },
		"drop": func(r *rig, d *Delta) { r.Drop(somePartition, r.Standing(somePartition).Version, d.Lineage.Writer) },
	} {
		for forked := range int64(2) {
			p := newPair(t, Config{}, "2/month")
			p.allow("k")
			p.send()
			giveWay(p.backup, &Delta{Partition: somePartition, Version: 100, Whole: true, Lineage: &Lineage{Writer: p.Standing(somePartition).Writer + uint64(forked)}})
			other := p.beside(Config{}).lead()
			if p.backup.deliver(other); other.used("k") != forked {
				t.Errorf("%s, forked %d: %d were delivered", name, forked, other.used("k"))
			}
		}
	}
}

func TestWhatADiskHadReachesThePrimary(t *testing.T) {
	before := newRig(t, Config{}, "100/month").lead()
	a := before.do(allowN("k", 40)).Verdict.Admission
	primary, restarted := before.beside(Config{}).lead(), before.beside(Config{})
	primary.pass(time.Minute)
	primary.do(correct(OpSettle, "k", a, 30))
	primary.allow("k")
	if err := restarted.Restore(somePartition, before.snapshot().records, before.now.Mono); err != nil || !restarted.Restoring() {
		t.Errorf("it has nothing to restore: %v", err)
	}
	restarted.deliver(primary)
	if primary.wantUsed("k", 31); restarted.Restoring() || restarted.Stats() != (Stats{}) {
		t.Errorf("it still has %+v", restarted.Stats())
	}
}

package store

import (
	"errors"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/ringfence/ringfence/internal/record"
	"github.com/ringfence/ringfence/internal/rule"
)

const somePartition = 1234

// pair is the holder of somePartition, and its backup.
type pair struct {
	*rig
	backup *rig
	reader *Reader
}

func newPair(t *testing.T, cfg Config, limits ...string) pair {
	p := pair{rig: newRig(t, cfg, limits...), backup: newRig(t, cfg, limits...)}
	p.reader = p.NewBackup(func() {})
	p.hold()
	p.Follow(somePartition, p.reader)
	return p
}

func (r *rig) hold() { r.TakeOver(somePartition, r.Standing(somePartition).Version) }

// send brings the backup up to date, and gives the records that that took.
func (p pair) send() (sent []byte) {
	p.t.Helper()
	p.backup.now = p.now
	for piece, cut := range p.reader.Take(1<<20, new([]byte)) {
		if rejection, ok := p.backup.Copy("holder", piece, 0, p.now); !ok {
			p.t.Fatalf("a piece was not taken: %+v", rejection)
		}
		sent = append(sent, piece.Records...)
		p.reader.Confirm(cut)
	}
	return sent
}

// giveTo hands the partition over, and gives the piece that did it.
func (p pair) giveTo(to *rig, heir *Reader) (gift Piece) {
	p.t.Helper()
	to.now = p.now
	version, _ := p.GiveUp(somePartition, heir)
	heir.Gift(somePartition, version, &gift)
	if _, ok := to.Accept("holder", &gift, 0); !ok {
		p.t.Fatal("the gift was returned")
	}
	p.Given(somePartition, version)
	return gift
}

func keysOf(records []byte) (keys []string) {
	for r := range record.All(records) {
		_, key := r.Names()
		keys = append(keys, key)
	}
	return keys
}

func TestOnlyAHolderDecides(t *testing.T) {
	p := newPair(t, Config{}, "5/min")
	key := p.neighbours(somePartition, 1)[0]
	p.allow(key)
	p.giveTo(p.backup, p.reader)
	for op := OpAllow; op <= OpLocks; op++ {
		c := Call{Op: op, Key: key, Ask: rule.Ask{Cost: 1}, For: time.Hour, Partition: somePartition}
		if err := p.Do(t.Context(), p.aim(&c)); !errors.Is(err, ErrNotHeld) {
			t.Errorf("operation %d: error %v", op, err)
		}
	}
	if st := p.Stats(); st != (Stats{Copies: 1}) || p.backup.used(key) != 1 {
		t.Errorf("%+v; the heir has %d used", st, p.backup.used(key))
	}
	p.Drop(somePartition, p.Standing(somePartition).Version, p.Standing(somePartition).Term)
	if p.hold(); p.used(key) != 0 {
		t.Error("the usage was not dropped")
	}
	p.checkBooks()
}

func TestOnlyChangesAreSentAgain(t *testing.T) {
	p := newPair(t, Config{}, "5/min")
	keys := p.neighbours(somePartition, 3)
	for range 5 {
		p.allow(keys[0])
	}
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
	if gift := p.giveTo(p.backup, p.reader); !slices.Equal(keysOf(gift.Records), keys[1:2]) || p.backup.used(keys[2]) != 3 {
		t.Errorf("the gift to a backup had %v", keysOf(gift.Records))
	}
}

func TestOneSlotAmongThousandsCostsOneToCopy(t *testing.T) {
	sent := map[int]int{}
	for _, taken := range []int{9, 9000} {
		p := newPair(t, Config{}, "10000 concurrent ttl 1m")
		key := p.neighbours(somePartition, 1)[0]
		for slot := range uint64(taken + 1) {
			sent[taken] = len(p.send())
			p.do(Call{Op: OpAllow, Key: key, Ask: rule.Ask{Cost: 1, Slot: slot + 1}})
		}
		p.do(Call{Op: OpRelease, Key: key, Receipt: rule.Receipt{Slot: 1}})
		p.send()
		if p.backup.hold(); p.backup.used(key) != int64(taken) {
			t.Errorf("the backup has %d slots, want %d", p.backup.used(key), taken)
		}
	}
	if sent[9000] != sent[9] {
		t.Errorf("bytes sent for a slot, by how many were taken: %v", sent)
	}
}

func TestAKeyThatWasEvictedStaysResetAfterACrash(t *testing.T) {
	for _, op := range []Op{OpReset, OpUnlock} {
		p := newPair(t, Config{MaxKeys: 10})
		p.backup = newRig(t, Config{})
		p.policy = newPolicy(t, rule.Terms{Penalty: rule.Penalty{Lock: time.Minute, Grace: 5, Forgive: time.Hour}}, "1/h")
		p.backup.policy = p.policy
		keys := p.neighbours(somePartition, 40)
		for _, key := range keys {
			p.allow(key)
			p.allow(key)
			p.send()
		}
		if p.used(keys[0]) != 0 {
			t.Fatal("the key was not evicted")
		}
		p.do(Call{Op: op, Key: keys[0]})
		p.send()
		if p.backup.hold(); p.backup.used(keys[0]) != 0 || p.backup.status(keys[0]).Offences != 0 {
			t.Errorf("operation %d: the backup has %+v", op, p.backup.status(keys[0]))
		}
		p.checkBooks()
	}
}

func TestBackupFollowsItsHolder(t *testing.T) {
	keys := newRig(t, Config{}).neighbours(somePartition, 50)
	rapid.Check(t, func(rt *rapid.T) {
		p := newPair(t, Config{MaxKeys: 1000}, "5/min", "3 concurrent ttl 20s")
		for range 300 {
			key, slot := rapid.SampledFrom(keys).Draw(rt, "key"), rapid.Uint64Range(1, 4).Draw(rt, "slot")
			switch op := rapid.SampledFrom([]Op{OpAllow, OpAllow, OpAllow, OpRelease, OpLock, OpUnlock, OpReset, 0}).Draw(rt, "op"); op {
			case 0:
				if rapid.Bool().Draw(rt, "send") {
					p.send()
				}
				p.pass(time.Duration(rapid.IntRange(0, 5).Draw(rt, "seconds")) * time.Second)
			default:
				p.do(Call{Op: op, Key: key, Ask: rule.Ask{Cost: 1, Slot: slot}, Receipt: rule.Receipt{Slot: slot}, For: 30 * time.Second})
			}
		}
		p.send()
		p.backup.hold()
		for _, key := range keys {
			if a, b := p.status(key), p.backup.status(key); !slices.Equal(a.Usage, b.Usage) || a.LockedFor != b.LockedFor {
				rt.Fatalf("%s: the holder has %+v, the backup %+v", key, a, b)
			}
		}
		p.checkBooks()
		p.backup.checkBooks()
	})
}

func TestAGiftOverwritesACopyAndMergesWithAHolder(t *testing.T) {
	for holds, want := range map[bool]int64{false: 1, true: 3} {
		p := newPair(t, Config{}, "5/min")
		to, key := p.backup, p.neighbours(somePartition, 1)[0]
		receipt := p.allow(key).Receipt
		p.lock(key)
		to.hold()
		to.do(Call{Op: OpAllow, Key: key, Ask: rule.Ask{Cost: 3}})
		if !holds {
			version, _ := to.GiveUp(somePartition, to.NewBackup(func() {}))
			to.Given(somePartition, version)
		}
		p.giveTo(to, p.reader)
		if to.used(key) != want || to.status(key).LockedFor != rule.Forever {
			t.Errorf("holding %v: %+v", holds, to.status(key))
		}
		if to.do(Call{Op: OpGiveBack, Key: key, Receipt: receipt}); !holds && to.used(key) != 0 {
			t.Error("a receipt did not follow its state")
		}
	}
}

func TestCopiesAreBoundedAndStraysNeverLive(t *testing.T) {
	r := newRig(t, Config{MaxKeys: 10})
	piece := Piece{Partition: somePartition, Version: 1, Whole: true}
	for _, key := range slices.Concat(r.neighbours(somePartition+1, 2), r.neighbours(somePartition, 30)) {
		var state rule.State
		state.Lock(r.policy, time.Hour, r.now)
		piece.Records = record.AppendKey(piece.Records, r.policy.Name, key, &state, 0, r.now)
	}
	if r.Copy("holder", &piece, 0, r.now); r.Stats() != (Stats{Copies: 10, Evictions: 22}) {
		t.Errorf("%+v", r.Stats())
	}
	r.hold()
	if locks := r.do(Call{Op: OpLocks, Partition: somePartition}).Detail.Locks; len(locks) != 8 {
		t.Errorf("it holds %v", locks)
	}
	r.checkBooks()
}

func TestABackupThatStallsCostsBoundedMemory(t *testing.T) {
	p := newPair(t, Config{}, "5 concurrent ttl 1m")
	key := p.neighbours(somePartition, 1)[0]
	p.send()
	for slot := range uint64(10_000) {
		p.do(Call{Op: OpRelease, Key: key, Receipt: rule.Receipt{Slot: slot}})
		p.do(Call{Op: OpAllow, Key: key, Ask: rule.Ask{Cost: 1, Slot: slot + 1}})
	}
	if track := &p.shares[somePartition].tracks[toBackup]; len(track.records) > 2*backlogSlack || len(track.keys) > 1 {
		t.Errorf("%d bytes and %d keys wait for it", len(track.records), len(track.keys))
	}
	p.send()
	if p.backup.hold(); p.backup.used(key) != 1 {
		t.Errorf("it has %d slots", p.backup.used(key))
	}
}

func TestACopyThatGivesWayToAnotherTermOffersItsProtectedKeys(t *testing.T) {
	ways := map[string]func(r *rig, piece *Piece){
		"copy": func(r *rig, piece *Piece) { r.Copy("other", piece, 0, r.now) },
		"gift": func(r *rig, piece *Piece) { r.Accept("other", piece, 0) },
		"drop": func(r *rig, piece *Piece) { r.Drop(somePartition, r.Standing(somePartition).Version, piece.Term) },
	}
	for name, giveWay := range ways {
		for _, forked := range []bool{false, true} {
			var offered, want []string
			p := newPair(t, Config{OnDisplaced: func(_ int, b *Bundle) {
				for r := range record.All(b.Records) {
					_, key := r.Names()
					offered = append(offered, key)
				}
			}}, "2/month")
			keys := p.neighbours(somePartition, 2)
			p.try(Call{Op: OpAllow, Key: keys[0], Ask: rule.Ask{Cost: 1}})
			p.policy = newPolicy(t, rule.Terms{Durable: true}, "2/month")
			p.try(Call{Op: OpAllow, Key: keys[1], Ask: rule.Ask{Cost: 1}})
			p.send()
			piece := &Piece{Partition: somePartition, Version: 100, Whole: true, Lineage: Lineage{Term: p.Standing(somePartition).Term}}
			if forked {
				piece.Term, want = piece.Term+1, keys[1:]
			}
			if giveWay(p.backup, piece); !slices.Equal(offered, want) {
				t.Errorf("%s, of another term %v: offered %q, want %q", name, forked, offered, want)
			}
		}
	}
}

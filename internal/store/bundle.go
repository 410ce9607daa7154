package store

import (
	"bytes"
	"cmp"
	"strings"

	"github.com/ringfence/ringfence/internal/least"
	"github.com/ringfence/ringfence/internal/record"
	"github.com/ringfence/ringfence/internal/rule"
)

const (
	// BundleBytes is where a bundle is ended, so that it holds up no decision on its way.
	BundleBytes = 32 << 10
	// maxBundledKeyBytes keeps a bundle within one frame. A key that is longer goes without its slots.
	maxBundledKeyBytes = 512 << 10
)

// Bundle is some keys and memos of one partition that travel in a call or its answer.
type Bundle struct {
	Records []byte   // one for each id, which have passed record.Check
	At      rule.Now // a reading of the records' clock, and the wall time of that
	// Began is that of the Lineage that the records are from, or 0. A holder of the same lineage
	// knows better than they do what has been refunded or lifted since, and takes only their ledgers.
	Began      int64
	LedgerOnly bool // every holder does
}

// Bytes is about how much room b takes on the wire. It may be nil.
func (b *Bundle) Bytes() int {
	if b == nil {
		return 0
	}
	return len(b.Records)
}

// Bytes is about how much m adds to a call on the wire. It may be nil.
func (m *More) Bytes() int {
	if m == nil {
		return 0
	}
	return m.Bundle.Bytes()
}

// AppendBundled writes a key, with its slots, for a Bundle.
func AppendBundled(buf []byte, policy, key string, s *rule.State, now rule.Now) []byte {
	if whole := record.AppendKey(buf, policy, key, s, record.WithSlots, now); len(whole)-len(buf) <= maxBundledKeyBytes {
		return whole
	}
	return record.AppendKey(buf, policy, key, s, 0, now)
}

// Fill gives copies of b that share the records of a table, and one even if that is empty.
func (b Bundle) Fill(t *record.Table) (bundles []Bundle) {
	slots := map[[2]string][][]byte{}
	for r := range t.All {
		if r.Kind() == record.Slot {
			policy, key := r.Names()
			slots[[2]string{policy, key}] = append(slots[[2]string{policy, key}], r.Raw)
		}
	}
	b.Records = make([]byte, 0, min(t.Size(), BundleBytes))
	for r := range t.All {
		if r.Kind() == record.Slot {
			continue
		}
		if len(b.Records) >= BundleBytes {
			bundles, b.Records = append(bundles, b), nil
		}
		if b.Records = append(b.Records, r.Raw...); r.Kind() != record.Key || len(slots) == 0 {
			continue
		}
		policy, key := r.Names()
		for _, slot := range slots[[2]string{policy, key}] {
			// A slot is read only beside its key, and merging that again does no harm.
			if len(b.Records) >= BundleBytes+len(r.Raw) {
				bundles, b.Records = append(bundles, b), bytes.Clone(r.Raw)
			}
			b.Records = append(b.Records, slot...)
		}
	}
	return append(bundles, b)
}

// merge takes in a bundle. Doing so again changes nothing more, so after an error the caller may
// send it again: what could be merged has been.
func (sh *shard) merge(p int, b *Bundle, now rule.Now) error {
	s, shift := sh.store, now.Ahead(b.At)
	merge := (*rule.State).Merge
	if b.LedgerOnly || b.Began != 0 && s.shares != nil && b.Began == s.shares[p].Began {
		merge = (*rule.State).MergeLedger
	}
	fits := sh.absorb(p, record.All(b.Records), shift, merge, true, now)
	var ours record.Record
	for r := range record.All(b.Records) {
		if r.Kind() == record.Memo && r.Expires(shift) > now.Mono && (s.memos[p] == nil || !s.memos[p].Get(r.ID, &ours)) {
			sh.putMemo(p, r, shift)
			sh.scratch = r.AppendTo(sh.scratch[:0], shift)
			sh.noteRecord(p, sh.scratch, now)
		}
	}
	if !fits {
		return ErrFull
	}
	return s.diskFailure()
}

// dump gives the next page of a partition's keys, of every policy.
func (sh *shard) dump(c *Call, now rule.Now) *Detail {
	page := least.New(KeysPage, func(a, b *entry) int { return CompareNames(a.policy(), a.key(), b.policy(), b.key()) })
	for e := range sh.store.tables[c.Partition].all() {
		if e.state.Matters(now) && CompareNames(e.policy(), e.key(), c.More.After, c.Key) > 0 {
			page.Add(e)
		}
	}
	entries, truncated := page.Sorted()
	b := &Bundle{At: rule.Now{Mono: now.Mono, Wall: now.Wall}}
	for _, e := range entries {
		if len(b.Records) >= BundleBytes {
			return &Detail{Bundle: b, Truncated: true}
		}
		b.Records = AppendBundled(b.Records, e.policy(), e.key(), &e.state, now)
	}
	return &Detail{Bundle: b, Truncated: truncated}
}

// protectedKeys gives those of a partition, live or not, without their slots. A key may come twice.
func (sh *shard) protectedKeys(p int) *Bundle {
	s := sh.store
	b := &Bundle{At: s.Now(true)}
	for r := range s.shares[p].frozen.All {
		if r.Kind() == record.Key && r.Flags&record.Protected != 0 {
			b.Records = append(b.Records, r.Raw...)
		}
	}
	for e := range s.tables[p].all() {
		if e.state.Protected(b.At) {
			b.Records = e.appendTo(b.Records, false, b.At)
		}
	}
	return b
}

// CompareNames is the order of the keys in a dump.
func CompareNames(policy, key, otherPolicy, otherKey string) int {
	return cmp.Or(strings.Compare(policy, otherPolicy), strings.Compare(key, otherKey))
}

// AppendLedger writes the key of a call if it may have a ledger, which is all that adds up elsewhere.
func (s *Store) AppendLedger(buf []byte, c *Call) []byte {
	sh, now := s.enter(c.Partition, true)
	defer s.leave(sh)
	if e := sh.find(s.ID(c)); e != nil && e.state.NeedsWall() {
		return e.appendTo(buf, false, now)
	}
	return buf
}

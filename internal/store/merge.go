package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/partition"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// merge takes in records whose instants count from at. It passes over what it cannot read, so that
// one bad record loses no other. Keys that may not be forgotten may take the store past its bound
// by so many. It reports whether there was room for all.
func (sh *shard) merge(pt *part, records []byte, at time.Duration, past int64, now state.Now) (fits bool) {
	fits = true
	for r := range state.Records(records) {
		var err error
		switch r.Kind {
		case state.KeyRecord:
			if err = sh.mergeKey(pt, r, at, past, now); errors.Is(err, ErrFull) {
				err, fits = nil, false
			}
		case state.ChargeRecord:
			err = sh.mergeCharge(pt, r, at, now)
		case state.SettledRecord:
			var block state.Settled
			if block, err = r.Settled(); err == nil {
				sh.putSettled(pt, block, now)
			}
		}
		if err != nil {
			sh.store.noteDamage(err)
		}
	}
	sh.repair(pt, now)
	return fits
}

func (sh *shard) mergeKey(pt *part, r state.Record, at time.Duration, past int64, now state.Now) error {
	policy, key, body, err := r.Key()
	if err == nil {
		err = sh.decoder.Read(body, at, &sh.theirs)
	}
	if err != nil {
		return err
	}
	id := sh.store.identify(partition.HashName(policy), key)
	if id.Partition() != pt.number {
		return state.ErrDamaged
	}
	e := pt.find(id.Secret)
	if e != nil && sh.mergeUsual(pt, e, &sh.theirs, now) {
		return nil
	}
	s := sh.load(e, sh.changing)
	if e != nil {
		sh.noteUse(e)
		rule.Prune(s, now) // a slower rate must not bring back what has drained
	} else if err := spec.CheckName(policy); err != nil {
		return err
	}
	sh.theirs.Account().Close(now.Wall)
	if s.Merge(&sh.theirs); now.Primary {
		rule.Rebill(s, now)
	}
	if !sh.keep(pt, e, id.Secret, policy, key, s, past, now) {
		return ErrFull
	}
	if cell := usual(&sh.theirs); e == nil && (cell == nil || cell.Seq > cell.Window) {
		if e = pt.find(id.Secret); e != nil {
			e.repeated = true
		}
	}
	if len(sh.lines) > 0 && pt.leads {
		pt.stirred = append(pt.stirred, id)
	}
	return nil
}

func (sh *shard) mergeCharge(pt *part, r state.Record, at time.Duration, now state.Now) error {
	id, lasts, body, err := r.Charge()
	if lasts = now.Until(at + lasts); err != nil || lasts == 0 {
		return err
	}
	ours, ends := pt.ids.get(sh.store.seed, id)
	switch known := ends > now.Mono; {
	case known && bytes.Equal(ours, body):
		return nil
	case !known && sh.store.idsUsed(pt) > 8:
		sh.store.evictions.Add(1)
		return nil
	case known && sh.ours.Read(ours) == nil:
		if err := sh.other.Read(body); err != nil {
			return err
		}
		// An id that came again once its time was over begins a record of its own.
		if sameLife(sh.ours.Opened, sh.other.Opened) {
			sh.ours.Merge(&sh.other)
		} else if sh.ours.Opened < sh.other.Opened {
			sh.ours, sh.other = sh.other, sh.ours
		}
		sh.body = sh.ours.Append(sh.body[:0])
		body, lasts = sh.body, max(lasts, ends-now.Mono)
	default:
		if err := sh.ours.Read(body); err != nil {
			return err
		}
	}
	if ends <= now.Mono || !bytes.Equal(ours, body) {
		sh.putCharge(pt, id, lasts, body, now)
	}
	// A record that brings no news may still come with slots that its writer freed for want of ours.
	if rule.NeedsRepair(&sh.ours) {
		if pt.unbalanced == nil {
			pt.unbalanced = map[state.ID]struct{}{}
		}
		pt.unbalanced[id] = struct{}{}
	} else {
		delete(pt.unbalanced, id)
	}
	return nil
}

// repair posts what merging has left between a charge's stated cost and its applied one, and then
// serves the lines whose keys have changed. Only a primary does, so a copy keeps the list until it is one.
func (sh *shard) repair(pt *part, now state.Now) {
	if !pt.leads || pt.sharing == nil {
		return
	}
	now.Writer = pt.Writer
	for _, id := range slices.SortedFunc(maps.Keys(pt.unbalanced), func(a, b state.ID) int { return bytes.Compare(a[:], b[:]) }) {
		var ch charge
		if !sh.find(pt, id, &ch, now) {
			continue
		}
		e, keyID := sh.keyOf(pt, id)
		s := sh.load(e, sh.changing)
		// A repair only completes what the key has seen, so a reset that has yet to arrive must erase it too.
		now.Stamp = state.StampAfter(s.Clock, 0)
		ch.outlastSlots(s)
		if rule.Repair(s, nil, ch.Charge, now); e != nil {
			s.Clock = max(s.Clock, now.Stamp)
			sh.noteUse(e)
			sh.keep(pt, e, e.secret, "", "", s, 0, now)
			pt.stirred = append(pt.stirred, keyID)
		}
		ch.changed = true
		sh.keepCharge(pt, &ch, now)
	}
	stirred := pt.stirred
	pt.unbalanced, pt.stirred = nil, nil
	for _, id := range stirred {
		sh.serve(pt, sh.lines[id], now)
	}
}

// keyOf finds the key of a charge, or nil. It searches the partition, which is small, and spares
// every record the text of its key.
func (sh *shard) keyOf(pt *part, id state.ID) (*entry, KeyID) {
	for i := range pt.entries {
		e := &pt.entries[i]
		if hash := partition.Hash(sh.groupOf(e).nameHash, pt.key(e)); uint32(hash) == binary.LittleEndian.Uint32(id[:]) {
			return e, KeyID{hash, e.secret}
		}
	}
	return nil, KeyID{}
}

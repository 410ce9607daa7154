package record

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
)

// AppendKey writes a key's state, or a deletion if that no longer matters. Of flags,
// Repeated and WithSlots are the caller's to give.
func AppendKey(buf []byte, policy, key string, s *rule.State, flags Flags, now rule.Now) []byte {
	lasts := s.Lasts(now)
	if lasts <= 0 {
		return AppendDeletion(buf, policy, key, now)
	}
	if s.Protected(now) {
		flags |= Protected
	}
	buf = begin(buf, Key, policy, key, nil, flags, lasts, now)
	start := len(buf)
	if flags&WithSlots == 0 {
		return end(s.Append(buf, now), start)
	}
	return end(appendWithSlots(buf, s, now), start)
}

// appendWithSlots writes the state after its length, and then each slot's name, length and body.
func appendWithSlots(buf []byte, s *rule.State, now rule.Now) []byte {
	start := len(buf) + 1
	buf = end(s.Append(append(buf, 0), now), start)
	for slot := range s.Slots(now) {
		buf = append(binary.LittleEndian.AppendUint64(buf, slot), 0)
		buf = end(s.AppendSlot(buf, slot, now), len(buf))
	}
	return buf
}

// AppendDeletion writes that a key has no state.
func AppendDeletion(buf []byte, policy, key string, now rule.Now) []byte {
	return begin(buf, Key, policy, key, nil, 0, 0, now)
}

// AppendSlot writes one holder of a key's slots, or a deletion if it holds none.
func AppendSlot(buf []byte, policy, key string, s *rule.State, slot uint64, now rule.Now) []byte {
	var name [8]byte
	var room [32]byte
	binary.LittleEndian.PutUint64(name[:], slot)
	body, lasts := s.AppendSlot(room[:0], slot, now), time.Duration(0)
	for i := 0; i < s.Len() && len(body) > 0; i++ {
		if l := s.At(i).Limit; l.Kind == rule.Concurrent {
			lasts = max(lasts, l.Per)
		}
	}
	buf = begin(buf, Slot, policy, key, name[:], 0, lasts, now)
	return end(append(buf, body...), len(buf))
}

// AppendMemo writes a memo that lasts so long.
func AppendMemo(buf []byte, policy, key string, id MemoID, body []byte, lasts time.Duration, now rule.Now) []byte {
	buf = begin(buf, Memo, policy, key, id[:], 0, lasts, now)
	return end(append(buf, body...), len(buf))
}

// AppendMemoID writes the id under which a [Table] has that memo.
func AppendMemoID(buf []byte, policy, key string, id MemoID) []byte {
	return appendID(buf, Memo, policy, key, id[:])
}

// ReadState decodes a Key record that is no deletion, onto a clock that is ahead of the
// writer's by shift.
func (r *Record) ReadState(d *rule.Decoder, shift time.Duration, s *rule.State) error {
	policy, _ := r.Names()
	err := rule.CheckName(policy)
	switch {
	case err != nil:
	case r.Flags&WithSlots == 0:
		err = d.Read(r.Body, r.Written(shift), s)
	default:
		err = readWithSlots(d, r.Body, r.Written(shift), s)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return nil
}

func readWithSlots(d *rule.Decoder, body []byte, written time.Duration, s *rule.State) error {
	state, slots, ok := cutBytes(body)
	if !ok {
		return ErrDamaged
	}
	err := d.Read(state, written, s)
	for err == nil && len(slots) > 0 {
		if len(slots) < Slot.suffix() {
			return ErrDamaged
		}
		slot := binary.LittleEndian.Uint64(slots)
		if body, slots, ok = cutBytes(slots[Slot.suffix():]); !ok {
			return ErrDamaged
		}
		err = s.ReadSlot(slot, body, written)
	}
	return err
}

// States decodes the keys among records that have one record for each id and no deletions,
// each with its slots, and shows them to visit, which takes over the state's memory. It
// passes over what it cannot read, so that one bad record loses no other, and gives the last such error.
func States(records Seq, d *rule.Decoder, shift time.Duration, visit func(*Record, *rule.State)) (lost error) {
	var slots map[[2]string][]Record
	for r := range records {
		if r.Kind() == Slot {
			if slots == nil {
				slots = map[[2]string][]Record{}
			}
			policy, key := r.Names()
			slots[[2]string{policy, key}] = append(slots[[2]string{policy, key}], *r)
		}
	}
	var state rule.State
	for r := range records {
		if r.Kind() != Key || r.Deletes() {
			continue
		}
		state = rule.State{}
		if err := r.ReadState(d, shift, &state); err != nil {
			lost = err
			continue
		}
		if policy, key := r.Names(); slots != nil && r.Flags&WithSlots == 0 {
			for _, slot := range slots[[2]string{policy, key}] {
				if err := state.ReadSlot(slot.Slot(), slot.Body, slot.Written(shift)); err != nil {
					lost = fmt.Errorf("%w: %w", ErrDamaged, err)
				}
			}
		}
		visit(r, &state)
	}
	return lost
}

// Seq yields records, and can do so again. Each is good until the next.
type Seq = func(yield func(*Record) bool)

// All yields the records that are laid end to end in a slice, up to the first that is damaged.
func All(records []byte) Seq {
	return func(yield func(*Record) bool) {
		var r Record
		for rest, err := r.Next(records); err == nil && yield(&r); {
			rest, err = r.Next(rest)
		}
	}
}

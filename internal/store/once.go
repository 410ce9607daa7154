package store

import (
	"encoding/binary"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/ringfence/ringfence/internal/rule"
)

// OnceID hashes a caller's id for the key of c. Members must agree on it, so it never changes.
func (c *Call) OnceID(id string) (memo MemoID) {
	var seeded xxhash.Digest
	seeded.ResetWithSeed(c.Hash)
	_, _ = seeded.WriteString(id) // it cannot fail
	binary.LittleEndian.PutUint64(memo[:], seeded.Sum64())
	binary.LittleEndian.PutUint64(memo[8:], c.Hash^xxhash.Sum64String(id))
	return memo
}

// answer is run, with the memos that make a call safe to repeat.
func (sh *shard) answer(c *Call, id ID, now rule.Now) error {
	switch {
	case c.More == nil || c.More.Admission == 0:
		return sh.run(c, id, now)
	case c.Op == OpSettle:
		return sh.settle(c, id, now)
	case c.Op == OpGiveBack:
		return sh.giveBackOnce(c, id, now)
	}
	return sh.admitOnce(c, id, now)
}

// admitOnce gives a call the admission that its id has had already, or else decides.
func (sh *shard) admitOnce(c *Call, id ID, now rule.Now) error {
	body, _ := sh.recall(c, c.More.Once, now)
	first, repeated := readFirstAdmission(body)
	if !repeated {
		err := sh.run(c, id, now)
		if err == nil && c.Verdict.Reason == rule.OK {
			var buf [maxFirstAdmissionBytes]byte
			sh.remember(c, c.More.Once, firstAdmission{c.More.Admission, c.Verdict.Receipt}.append(buf[:0]), now)
		}
		return err
	}

	// Asking for nothing gives the key's present figures.
	ask := c.Ask
	c.Ask = rule.Ask{}
	err := sh.run(c, id, now)
	c.Ask = ask
	if err != nil {
		return err
	}
	c.Verdict = rule.Verdict{Own: c.Verdict.Own, Meter: c.Verdict.Meter, Usage: c.Verdict.Usage, Receipt: first.receipt}
	// This is the first caller again, whose Durable call is resent only when no answer can come.
	if c.Policy.Durable && first.admission == c.More.Admission {
		sh.reaffirm(c.Partition, now)
		return nil
	}
	c.detail().Admission = first.admission
	a := sh.recallAccount(c, first.admission, first.receipt, now)
	a.repeats++
	sh.rememberAccount(c, &a, now)
	return nil
}

// giveBackOnce undoes an admission, and forgets its id, only when every caller that was
// given it has given it back.
func (sh *shard) giveBackOnce(c *Call, id ID, now rule.Now) error {
	if a := sh.recallAccount(c, c.More.Admission, c.Receipt, now); a.repeats > 0 {
		a.repeats--
		sh.rememberAccount(c, &a, now)
		c.Verdict = rule.Verdict{}
		return nil
	}
	err := sh.run(c, id, now)
	if err == nil {
		sh.remember(c, c.More.Once, nil, now)
	}
	return err
}

// firstAdmission is the memo of an id. It is written once, so that repeating an id does
// not keep it alive.
type firstAdmission struct {
	admission uint64
	receipt   rule.Receipt
}

// The memo is the admission and the stamp, which are random, and then varints for the rest,
// which are mostly 0. The smaller it is, the more ids fit in the bound.
const maxFirstAdmissionBytes = 2*8 + 4*binary.MaxVarintLen64

func (f firstAdmission) append(b []byte) []byte {
	r := &f.receipt
	b = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(b, f.admission), uint64(r.Stamp))
	for _, figure := range [...]uint64{uint64(r.Cost), uint64(r.Backlog), r.Slot, uint64(r.Wall)} {
		b = binary.AppendUvarint(b, figure)
	}
	return b
}

// readFirstAdmission checks what it reads, because a memo may have come from another member.
func readFirstAdmission(b []byte) (f firstAdmission, ok bool) {
	if len(b) < 2*8 {
		return f, false
	}
	var figures [4]uint64
	rest := b[2*8:]
	for i := range figures {
		figure, n := binary.Uvarint(rest)
		if n <= 0 {
			return f, false
		}
		figures[i], rest = figure, rest[n:]
	}
	f.admission = word(b, 0)
	f.receipt = rule.Receipt{
		Stamp: time.Duration(word(b, 1)), Cost: int64(figures[0]), Backlog: time.Duration(figures[1]),
		Slot: figures[2], Wall: int64(figures[3]),
	}
	return f, len(rest) == 0 && f.admission != 0 && f.receipt.Cost >= 0 && f.receipt.Backlog >= 0
}

func word(b []byte, i int) uint64 { return binary.LittleEndian.Uint64(b[8*i:]) }

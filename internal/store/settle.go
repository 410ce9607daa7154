package store

import (
	"encoding/binary"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
)

const (
	maxInstalments  = 8
	instalmentBytes = 3 * 8
	maxAccountBytes = 8 + instalmentBytes*maxInstalments
)

// account is the memo of an admission that has been settled or repeated. Its cost so far
// is the sum of its instalments: the estimate, and then each overrun. They are kept apart
// because each may lie in another window, and a refund goes to the window that was charged.
type account struct {
	admission   uint64
	repeats     uint64 // callers besides the first that were given the admission
	stored      bool   // it was read from a memo
	len         int
	instalments [maxInstalments]instalment
}

type instalment struct {
	cost           int64
	stamp, backlog time.Duration // as in a Receipt
}

// settle corrects an admission from the cost that was last stated for it.
func (sh *shard) settle(c *Call, id ID, now rule.Now) error {
	a := sh.recallAccount(c, c.More.Admission, c.Receipt, now)
	step, owed := *c, c.Ask.Cost-a.total()
	c.Verdict = rule.Verdict{}
	if owed == 0 && !a.stored {
		return nil // the usual exact estimate needs no memo
	}
	if owed > 0 {
		step.Receipt, step.Ask.Cost = rule.Receipt{Stamp: c.Receipt.Stamp, Wall: c.Receipt.Wall}, owed
		if err := sh.run(&step, id, now); err != nil {
			return err
		}
		a.add(instalment{owed, step.Verdict.Receipt.Stamp, step.Verdict.Receipt.Backlog})
	}
	for owed < 0 {
		last := &a.instalments[a.len-1]
		back := min(last.cost, -owed)
		step.Receipt = rule.Receipt{Cost: last.cost, Stamp: last.stamp, Backlog: last.backlog, Wall: c.Receipt.Wall}
		step.Ask.Cost = last.cost - back
		if err := sh.run(&step, id, now); err != nil {
			return err
		}
		if last.cost, owed = last.cost-back, owed+back; last.cost == 0 && a.len > 1 {
			a.len--
		}
	}
	c.Verdict.Changed = true
	sh.rememberAccount(c, &a, now)
	return nil
}

func (a *account) total() (sum int64) {
	for _, in := range a.instalments[:a.len] {
		sum += in.cost
	}
	return sum
}

// add makes room by dating the second overrun as the first, which can only withhold a refund.
func (a *account) add(in instalment) {
	if a.len == maxInstalments {
		a.instalments[1].cost += a.instalments[2].cost
		a.len = 2 + copy(a.instalments[2:], a.instalments[3:])
	}
	a.instalments[a.len] = in
	a.len++
}

func accountID(c *Call, admission uint64) (id MemoID) {
	binary.LittleEndian.PutUint64(id[:], admission)
	binary.LittleEndian.PutUint64(id[8:], c.Hash)
	return id
}

// recallAccount gives an admission's account, or a new one that holds only its receipt.
func (sh *shard) recallAccount(c *Call, admission uint64, r rule.Receipt, now rule.Now) account {
	a := account{admission: admission}
	body, ok := sh.recall(c, accountID(c, admission), now)
	if a.stored = ok && a.read(body); !a.stored {
		a.repeats, a.len, a.instalments[0] = 0, 1, instalment{r.Cost, r.Stamp, r.Backlog}
	}
	return a
}

// read checks what it reads, because a memo may have come from another member.
func (a *account) read(b []byte) bool {
	if len(b) < 8+instalmentBytes || len(b) > maxAccountBytes || len(b)%instalmentBytes != 8 {
		return false
	}
	a.repeats = word(b, 0)
	for i := range len(b) / instalmentBytes {
		a.add(instalment{int64(word(b, 1+3*i)), time.Duration(word(b, 2+3*i)), time.Duration(word(b, 3+3*i))})
		if in := a.instalments[i]; in.cost < 0 || in.backlog < 0 || a.total() < 0 {
			return false
		}
	}
	return true
}

func (sh *shard) rememberAccount(c *Call, a *account, now rule.Now) {
	var buf [maxAccountBytes]byte
	b := binary.LittleEndian.AppendUint64(buf[:0], a.repeats)
	for _, in := range a.instalments[:a.len] {
		b = binary.LittleEndian.AppendUint64(b, uint64(in.cost))
		b = binary.LittleEndian.AppendUint64(b, uint64(in.stamp))
		b = binary.LittleEndian.AppendUint64(b, uint64(in.backlog))
	}
	sh.remember(c, accountID(c, a.admission), b, now)
}

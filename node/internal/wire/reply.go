package wire

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
)

const (
	maxDetail   = 512
	listedBytes = 128 // what an item of a list is reckoned at, besides its key
)

// NotHere is the answer of a member that does not hold the partition.
type NotHere struct {
	Try string // the member that it believes does, or ""
}

func (NotHere) Error() string { return store.ErrNotHeld.Error() }

// WriteFailure fills m, which is empty, with a NotHere, store.ErrMoved or bad input.
func WriteFailure(m *pb.Reply, id uint64, err error) {
	m.Id = id
	if notHere, ok := errors.AsType[NotHere](err); ok {
		m.Outcome, m.Detail = pb.Reply_NOT_HERE, append(m.Detail, notHere.Try...)
	} else if errors.Is(err, store.ErrMoved) {
		m.Outcome = pb.Reply_MOVED
	} else {
		cause := strings.TrimPrefix(err.Error(), rule.ErrInvalid.Error()+" ")
		m.Outcome, m.Detail = pb.Reply_INVALID, append(m.Detail, cause[:min(len(cause), maxDetail)]...)
	}
}

// WriteReply fills m, which is empty.
func WriteReply(m *pb.Reply, id uint64, r *store.Result) {
	v := &r.Verdict
	m.Id, m.Reason, m.Meter, m.Refusal = id, uint32(v.Reason), int32(v.Meter), uint32(r.Refusal)
	m.Used, m.Remaining = v.Usage.Used, v.Usage.Remaining
	m.Window, m.ResetAfter = int64(v.Usage.Window), int64(v.Usage.ResetAfter)
	m.RetryAfter, m.Stands = int64(v.RetryAfter), int64(v.Stands)
	m.ReceiptCost, m.ReceiptSlot = v.Receipt.Cost, v.Receipt.Slot
	m.ReceiptStamp, m.ReceiptBacklog = int64(v.Receipt.Stamp), int64(v.Receipt.Backlog)
	m.Leased, m.LeasedFor = v.Leased, int64(v.LeasedFor)
	if r.Detail != nil {
		writeDetail(m, r.Detail)
	}
}

// DetailBytes is about how much d adds to a reply. d may be nil.
func DetailBytes(d *store.Detail) (n int) {
	if d == nil {
		return 0
	}
	for _, l := range d.Locks {
		n += listedBytes + len(l.Key)
	}
	return n
}

func writeDetail(m *pb.Reply, d *store.Detail) {
	if st := d.Status; st != nil {
		m.Status = &pb.Status{LockedFor: int64(st.LockedFor), Offences: uint32(st.Offences), Waiting: uint32(st.Waiting)}
		for _, u := range st.Usage {
			m.Status.Usage = append(m.Status.Usage,
				&pb.Usage{Used: u.Used, Remaining: u.Remaining, Window: int64(u.Window), ResetAfter: int64(u.ResetAfter)})
		}
	}
	for _, l := range d.Locks {
		m.Locks = append(m.Locks, &pb.Lock{Key: []byte(l.Key), LockedFor: int64(l.For)})
	}
}

// ReadReply writes into c its answer, or gives the failure that was written.
// If m cannot be an answer to c, the error is ErrMalformed.
func ReadReply(m *pb.Reply, c *store.Call) error {
	switch m.Outcome {
	case pb.Reply_DONE:
	case pb.Reply_NOT_HERE:
		return NotHere{Try: string(m.Detail[:min(len(m.Detail), maxMemberName)])}
	case pb.Reply_MOVED:
		return store.ErrMoved
	case pb.Reply_INVALID:
		return fmt.Errorf("%w %s", rule.ErrInvalid, m.Detail[:min(len(m.Detail), maxDetail)])
	default:
		return malformed("the outcome %d is unknown", m.Outcome)
	}
	p, r := c.Policy, &c.Result
	*r = store.Result{}
	switch c.Op {
	case store.OpAllow, store.OpWait:
		return readVerdict(m, p, c, r)
	case store.OpStatus:
		r.Detail = &store.Detail{}
		return readStatus(m.Status, p, r.Detail)
	case store.OpLocks:
		r.Detail = &store.Detail{}
		return readLocks(m.Locks, p, c.Key, r.Detail)
	}
	return nil
}

func readVerdict(m *pb.Reply, p *rule.Policy, c *store.Call, r *store.Result) error {
	switch {
	case m.Reason > uint32(rule.TooCostly) || m.Meter < rule.NoMeter || int(m.Meter) >= len(p.Meters):
		return malformed("a verdict has an unknown reason or limit")
	case min(m.Used, m.Remaining, m.Window, m.ResetAfter, m.RetryAfter, m.Stands, m.ReceiptCost, m.ReceiptBacklog, m.Leased) < 0:
		return malformed("a verdict has a negative figure")
	case m.Leased > c.Ask.Lease || m.LeasedFor > int64(rule.MaxLease):
		return malformed("a lease is larger than was asked for")
	}
	r.Refusal = store.Refusal(toByte(m.Refusal))
	r.Verdict = rule.Verdict{
		Reason:     rule.Reason(m.Reason),
		Meter:      int(m.Meter),
		Usage:      readUsage(m.Used, m.Remaining, m.Window, m.ResetAfter),
		RetryAfter: time.Duration(m.RetryAfter),
		Stands:     time.Duration(m.Stands),
		Receipt:    readReceipt(m.ReceiptCost, m.ReceiptStamp, m.ReceiptBacklog, m.ReceiptSlot),
		Leased:     m.Leased,
		LeasedFor:  time.Duration(m.LeasedFor),
	}
	return nil
}

func readUsage(used, remaining, window, resetAfter int64) rule.Usage {
	return rule.Usage{Used: used, Remaining: remaining, Window: time.Duration(window), ResetAfter: time.Duration(resetAfter)}
}

func readStatus(m *pb.Status, p *rule.Policy, r *store.Detail) error {
	if m == nil || len(m.Usage) != len(p.Meters) || m.LockedFor < 0 {
		return malformed("a status does not match its policy")
	}
	r.Status = &store.Status{LockedFor: time.Duration(m.LockedFor), Offences: int(m.Offences), Waiting: int(m.Waiting)}
	for _, u := range m.Usage {
		r.Status.Usage = append(r.Status.Usage, readUsage(u.Used, u.Remaining, u.Window, u.ResetAfter))
	}
	return nil
}

// readLocks insists on rising keys, so that paging always ends.
func readLocks(locks []*pb.Lock, p *rule.Policy, after string, r *store.Detail) error {
	if len(locks) > store.LocksPage {
		return malformed("a page has %d locks", len(locks))
	}
	for _, l := range locks {
		key := string(l.Key)
		if key <= after || len(key) > rule.MaxKeyBytes || l.LockedFor <= 0 {
			return malformed("a page of locks is out of order, or holds one that cannot be")
		}
		r.Locks, after = append(r.Locks, store.Lock{Policy: p.Name, Key: key, For: time.Duration(l.LockedFor)}), key
	}
	return nil
}

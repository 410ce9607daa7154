package wire

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
)

const maxDetail = 512

// NotHere is the answer of a member that does not hold the partition.
type NotHere struct {
	Try string // the member that it believes does, or ""
}

func (NotHere) Error() string { return store.ErrNotHeld.Error() }

// failures are the errors that a ReplyMore names. An earlier one may wrap a later.
var failures = []struct {
	err     error
	code    pb.ReplyMore_Failure
	outcome pb.Reply_Outcome // what a member of the first release is to make of it
}{
	{store.ErrFull, pb.ReplyMore_FULL, pb.Reply_INVALID},
	{backend.ErrInDoubt, pb.ReplyMore_IN_DOUBT, pb.Reply_INVALID},
	{store.ErrDisk, pb.ReplyMore_DISK, pb.Reply_NOT_HERE},
	{backend.ErrUnavailable, pb.ReplyMore_UNAVAILABLE, pb.Reply_NOT_HERE},
}

// WriteFailure fills m, which is empty, with a NotHere, store.ErrMoved, one of the
// failures, or bad input.
func WriteFailure(m *pb.Reply, id uint64, err error) {
	m.Id, m.Outcome = id, pb.Reply_INVALID
	for _, f := range failures {
		if errors.Is(err, f.err) {
			m.Outcome, m.More = f.outcome, marshal(&pb.ReplyMore{Failure: f.code})
			break
		}
	}
	if notHere, ok := errors.AsType[NotHere](err); ok {
		m.Outcome, m.Detail = pb.Reply_NOT_HERE, append(m.Detail, notHere.Try...)
	} else if errors.Is(err, store.ErrMoved) {
		m.Outcome = pb.Reply_MOVED
	} else if m.Outcome == pb.Reply_INVALID {
		cause := strings.TrimPrefix(err.Error(), rule.ErrInvalid.Error()+" ")
		m.Detail = append(m.Detail, cause[:min(len(cause), maxDetail)]...)
	}
}

// WriteReply fills m, which is empty.
func WriteReply(m *pb.Reply, id uint64, r *store.Result) {
	v := &r.Verdict
	m.Id, m.Reason, m.Meter, m.Refusal = id, uint32(v.Reason), int32(v.Meter), uint32(r.Refusal)
	m.Used, m.Remaining = v.Usage.Used, v.Usage.Remaining
	m.Window, m.ResetAfter = int64(v.Usage.Window), int64(v.Usage.ResetAfter)
	m.RetryAfter, m.Stands = int64(v.RetryAfter), int64(v.RepeatsFor)
	m.ReceiptCost, m.ReceiptSlot = v.Receipt.Cost, v.Receipt.Slot
	m.ReceiptStamp, m.ReceiptBacklog = int64(v.Receipt.Stamp), int64(v.Receipt.Backlog)
	m.Leased, m.LeasedFor = v.Leased, int64(v.LeasedFor)
	if r.Detail == nil && v.Usage.Granted == 0 && v.Receipt.Wall == 0 {
		return
	}
	more := pb.ReplyMore{Granted: v.Usage.Granted, ReceiptWall: v.Receipt.Wall}
	if r.Detail != nil {
		writeDetail(m, &more, r.Detail)
	}
	m.More = slices.Grow(m.More, more.SizeVT())[:more.SizeVT()]
	_, _ = more.MarshalToSizedBufferVT(m.More)
}

// ReadReply writes into c its answer, or gives the failure that was written.
// If m cannot be an answer to c, the error is ErrMalformed.
func ReadReply(m *pb.Reply, c *store.Call) error {
	var more pb.ReplyMore
	if err := more.UnmarshalVTUnsafe(m.More); err != nil {
		return malformed("a reply's details: %v", err)
	}
	for _, f := range failures {
		if more.Failure == f.code {
			return f.err
		}
	}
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
	c.Result = store.Result{}
	if c.Op == store.OpAllow || c.Op == store.OpWait {
		return readVerdict(m, &more, c)
	}
	if c.Op != store.OpStatus && !c.Op.Lists() {
		return nil
	}
	return readDetail(m, &more, c)
}

func readVerdict(m *pb.Reply, more *pb.ReplyMore, c *store.Call) error {
	meter, limits := m.Meter, c.Policy.Limits
	if more.Own != nil || more.Admission != 0 {
		own, err := readOwn(more.Own)
		if err != nil {
			return err
		}
		if c.Detail = (&store.Detail{Admission: more.Admission, Own: own}); own != nil {
			meter, limits = more.OwnMeter, own.Limits
		}
	}
	switch {
	case m.Reason > uint32(rule.TooCostly) || meter < rule.NoMeter || int(meter) >= len(limits):
		return malformed("a verdict has an unknown reason or limit")
	case min(m.Used, m.Remaining, m.Window, m.ResetAfter, m.RetryAfter, m.Stands, m.ReceiptCost, m.ReceiptBacklog, m.Leased, more.Granted) < 0:
		return malformed("a verdict has a negative figure")
	case m.Leased > c.Ask.Lease || m.LeasedFor > int64(rule.MaxLease):
		return malformed("a lease is larger than was asked for")
	}
	c.Refusal = store.Refusal(toByte(m.Refusal))
	c.Verdict = rule.Verdict{
		Own:        more.Own != nil,
		Reason:     rule.Reason(m.Reason),
		Meter:      int(meter),
		Usage:      readUsage(m.Used, m.Remaining, m.Window, m.ResetAfter),
		RetryAfter: time.Duration(m.RetryAfter),
		RepeatsFor: time.Duration(m.Stands),
		Receipt:    readReceipt(m.ReceiptCost, m.ReceiptStamp, m.ReceiptBacklog, m.ReceiptSlot),
		Leased:     m.Leased,
		LeasedFor:  time.Duration(m.LeasedFor),
	}
	c.Verdict.Usage.Granted, c.Verdict.Receipt.Wall = more.Granted, more.ReceiptWall
	return nil
}

func readUsage(used, remaining, window, resetAfter int64) rule.Usage {
	return rule.Usage{Used: used, Remaining: remaining, Window: time.Duration(window), ResetAfter: time.Duration(resetAfter)}
}

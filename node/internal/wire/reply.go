package wire

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
)

const maxCause = 512

// NotHere is the answer of a member that is not the partition's primary.
type NotHere struct {
	Try string // the member that it believes is, or ""
}

func (NotHere) Error() string { return store.ErrNotPrimary.Error() }

// failures are the errors that a reply names. An earlier one may wrap a later.
var failures = []struct {
	err  error
	code pb.Detail_Failure
}{
	{store.ErrMoved, pb.Detail_MOVED},
	{store.ErrFull, pb.Detail_FULL},
	{rule.ErrIDReused, pb.Detail_ID_REUSED},
	{store.ErrExpired, pb.Detail_EXPIRED},
	{store.ErrIncomplete, pb.Detail_INCOMPLETE},
	{store.ErrConflict, pb.Detail_CONFLICT},
	{store.ErrInDoubt, pb.Detail_IN_DOUBT},
	{store.ErrDisk, pb.Detail_DISK},
	{store.ErrAway, pb.Detail_AWAY},
	{store.ErrUnavailable, pb.Detail_UNAVAILABLE},
}

// A reply's fields are six figures of 8 bytes, as AppendReply lists them; its limit's place, in 1;
// and its admission, if it has one. A failure has none.
const replyFieldBytes = 6*8 + 1

// The flags of a reply.
const (
	hasChanged = 1 << iota
	isDegraded
)

// AppendFailure adds to some replies a NotHere, one of the failures, or bad input.
func AppendFailure(replies []byte, id uint64, err error) []byte {
	replies, start := beginItem(replies, id, 0, 0)
	return endItem(replies, start, marshal(writeFailure(err)))
}

func writeFailure(err error) *pb.Detail {
	if notHere, ok := errors.AsType[NotHere](err); ok {
		return &pb.Detail{Failure: pb.Detail_NOT_HERE, Cause: []byte(notHere.Try)}
	}
	if overtaken, ok := errors.AsType[store.Overtaken](err); ok {
		return &pb.Detail{Failure: pb.Detail_OVERTAKEN, OvertakenBy: int64(overtaken.By)}
	}
	for _, f := range failures {
		if errors.Is(err, f.err) {
			return &pb.Detail{Failure: f.code}
		}
	}
	cause := strings.TrimPrefix(err.Error(), spec.ErrInvalid.Error()+" ")
	return &pb.Detail{Failure: pb.Detail_INVALID, Cause: []byte(cause[:min(len(cause), maxCause)])}
}

func readFailure(m *pb.Detail) error {
	for _, f := range failures {
		if m.Failure == f.code {
			return f.err
		}
	}
	switch m.Failure {
	case pb.Detail_NOT_HERE:
		return NotHere{Try: string(m.Cause[:min(len(m.Cause), maxMemberName)])}
	case pb.Detail_OVERTAKEN:
		return store.Overtaken{By: state.Stamp(m.OvertakenBy)}
	case pb.Detail_INVALID:
		return fmt.Errorf("%w %s", spec.ErrInvalid, m.Cause[:min(len(m.Cause), maxCause)])
	}
	return store.ErrInDoubt // a later release has a failure that this one lacks
}

// AppendReply adds an answer to some replies.
func AppendReply(replies []byte, id uint64, r *store.Result) []byte {
	v, u := &r.Verdict, &r.Verdict.Usage
	replies, start := beginItem(replies, id, byte(v.Reason), flag(v.Changed, hasChanged)|flag(r.Degraded, isDegraded))
	for _, n := range [...]int64{u.Used, u.Remaining, int64(u.Window), int64(u.ResetAfter), int64(v.RetryAfter), int64(v.RepeatsFor)} {
		replies = appendWord(replies, n)
	}
	if replies = append(replies, byte(v.Meter)); v.Admission.Writer != 0 {
		replies = v.Admission.Append(replies)
	}
	var detail []byte
	if r.Detail != nil || u.Granted != 0 || u.RolledOver != 0 || u.Withheld != 0 || v.Leased != 0 || r.Refusal != store.NotRefused {
		m := &pb.Detail{Granted: u.Granted, RolledOver: u.RolledOver, Withheld: u.Withheld, Leased: v.Leased, LeasedFor: int64(v.LeasedFor), Refusal: uint32(r.Refusal)}
		writeDetail(m, r.Detail)
		detail = marshal(m)
	}
	return endItem(replies, start, detail)
}

// ReadReply writes into c its answer, or gives the failure that was written. If m cannot be an
// answer to c, the error is ErrMalformed.
func ReadReply(m *Item, c *store.Call) error {
	var detail *pb.Detail
	if len(m.message) > 0 {
		if detail = new(pb.Detail); detail.UnmarshalVT(m.message) != nil {
			return malformed("a reply cannot be read")
		}
		if detail.Failure != pb.Detail_NONE {
			return readFailure(detail)
		}
	}
	c.Result = store.Result{}
	if c.Degraded, c.Verdict.Changed = m.flags&isDegraded != 0, m.flags&hasChanged != 0; c.Op.Admits() {
		return readVerdict(m, detail, c)
	}
	return readDetail(detail, c)
}

func readVerdict(m *Item, d *pb.Detail, c *store.Call) error {
	v, u, limits, f := &c.Verdict, &c.Verdict.Usage, c.Policy.Limits, m.fields
	if len(f) < replyFieldBytes {
		return malformed("a verdict is cut short")
	}
	if d != nil {
		own, err := readOwn(d.Own)
		if err != nil {
			return err
		}
		if v.Own = own != nil; v.Own {
			c.Detail, limits = &store.Detail{Own: own}, own.Limits
		}
		c.Refusal, u.Granted, u.RolledOver, u.Withheld = store.Refusal(toByte(d.Refusal)), d.Granted, d.RolledOver, d.Withheld
		v.Leased, v.LeasedFor = d.Leased, time.Duration(d.LeasedFor)
	}
	v.Reason, v.Meter = rule.Reason(m.code), int(int8(f[replyFieldBytes-1]))
	u.Used, u.Remaining, u.Window, u.ResetAfter = wordAt(f, 0), wordAt(f, 1), time.Duration(wordAt(f, 2)), time.Duration(wordAt(f, 3))
	v.RetryAfter, v.RepeatsFor = time.Duration(wordAt(f, 4)), time.Duration(wordAt(f, 5))
	switch {
	case v.Reason > rule.TooCostly || v.Meter < rule.NoMeter || v.Meter >= len(limits):
		return malformed("a verdict has an unknown reason or limit")
	case min(u.Used, u.Remaining, v.Leased, u.Granted, u.RolledOver, u.Withheld) < 0 || min(u.Window, u.ResetAfter, v.RetryAfter, v.RepeatsFor) < 0:
		return malformed("a verdict has a negative figure")
	case v.Leased > c.Ask.Lease || v.LeasedFor > rule.MaxLease:
		return malformed("a lease is larger than was asked for")
	case len(f) > replyFieldBytes && v.Admission.Read(f[replyFieldBytes:]) != nil:
		return malformed("an admission cannot be read")
	}
	return nil
}

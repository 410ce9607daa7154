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

// failures are the errors that a Reply names. An earlier one may wrap a later.
var failures = []struct {
	err  error
	code pb.Reply_Failure
}{
	{store.ErrMoved, pb.Reply_MOVED},
	{store.ErrFull, pb.Reply_FULL},
	{rule.ErrIDReused, pb.Reply_ID_REUSED},
	{store.ErrExpired, pb.Reply_EXPIRED},
	{store.ErrIncomplete, pb.Reply_INCOMPLETE},
	{store.ErrConflict, pb.Reply_CONFLICT},
	{store.ErrInDoubt, pb.Reply_IN_DOUBT},
	{store.ErrDisk, pb.Reply_DISK},
	{store.ErrAway, pb.Reply_AWAY},
	{store.ErrUnavailable, pb.Reply_UNAVAILABLE},
}

// WriteFailure fills m, which is empty, with a NotHere, one of the failures, or bad input.
func WriteFailure(m *pb.Reply, id uint64, err error) {
	m.Id = id
	if notHere, ok := errors.AsType[NotHere](err); ok {
		m.Failure, m.Cause = pb.Reply_NOT_HERE, append(m.Cause, notHere.Try...)
		return
	}
	if overtaken, ok := errors.AsType[store.Overtaken](err); ok {
		m.Failure, m.OvertakenBy = pb.Reply_OVERTAKEN, int64(overtaken.By)
		return
	}
	for _, f := range failures {
		if errors.Is(err, f.err) {
			m.Failure = f.code
			return
		}
	}
	cause := strings.TrimPrefix(err.Error(), spec.ErrInvalid.Error()+" ")
	m.Failure, m.Cause = pb.Reply_INVALID, append(m.Cause, cause[:min(len(cause), maxCause)]...)
}

func readFailure(m *pb.Reply) error {
	for _, f := range failures {
		if m.Failure == f.code {
			return f.err
		}
	}
	switch m.Failure {
	case pb.Reply_NOT_HERE:
		return NotHere{Try: string(m.Cause[:min(len(m.Cause), maxMemberName)])}
	case pb.Reply_OVERTAKEN:
		return store.Overtaken{By: state.Stamp(m.OvertakenBy)}
	case pb.Reply_INVALID:
		return fmt.Errorf("%w %s", spec.ErrInvalid, m.Cause[:min(len(m.Cause), maxCause)])
	}
	return store.ErrInDoubt // a later release has a failure that this one lacks
}

// WriteReply fills m, which is empty.
func WriteReply(m *pb.Reply, id uint64, r *store.Result) {
	v := &r.Verdict
	m.Id, m.Reason, m.Meter, m.Changed, m.Degraded = id, uint32(v.Reason), int32(v.Meter), v.Changed, r.Degraded
	m.Used, m.Remaining = v.Usage.Used, v.Usage.Remaining
	m.Window, m.ResetAfter = int64(v.Usage.Window), int64(v.Usage.ResetAfter)
	if m.RetryAfter, m.RepeatsFor = int64(v.RetryAfter), int64(v.RepeatsFor); v.Admission.Writer != 0 {
		m.Admission = v.Admission.Append(m.Admission)
	}
	if r.Detail != nil || v.Usage.Granted != 0 || v.Usage.RolledOver != 0 || v.Leased != 0 || r.Refusal != store.NotRefused {
		m.Detail = &pb.Detail{Granted: v.Usage.Granted, RolledOver: v.Usage.RolledOver, Leased: v.Leased, LeasedFor: int64(v.LeasedFor), Refusal: uint32(r.Refusal)}
		writeDetail(m.Detail, r.Detail)
	}
}

// ReadReply writes into c its answer, or gives the failure that was written. If m cannot be an
// answer to c, the error is ErrMalformed.
func ReadReply(m *pb.Reply, c *store.Call) error {
	if m.Failure != pb.Reply_NONE {
		return readFailure(m)
	}
	c.Result = store.Result{}
	if c.Degraded, c.Verdict.Changed = m.Degraded, m.Changed; c.Op.Admits() {
		return readVerdict(m, c)
	}
	return readDetail(m.Detail, c)
}

func readVerdict(m *pb.Reply, c *store.Call) error {
	v, limits := &c.Verdict, c.Policy.Limits
	if d := m.Detail; d != nil {
		own, err := readOwn(d.Own)
		if err != nil {
			return err
		}
		if v.Own = own != nil; v.Own {
			c.Detail, limits = &store.Detail{Own: own}, own.Limits
		}
		c.Refusal, v.Usage.Granted, v.Usage.RolledOver = store.Refusal(toByte(d.Refusal)), d.Granted, d.RolledOver
		v.Leased, v.LeasedFor = d.Leased, time.Duration(d.LeasedFor)
	}
	switch {
	case m.Reason > uint32(rule.TooCostly) || m.Meter < rule.NoMeter || int(m.Meter) >= len(limits):
		return malformed("a verdict has an unknown reason or limit")
	case min(m.Used, m.Remaining, m.Window, m.ResetAfter, m.RetryAfter, m.RepeatsFor, v.Leased, v.Usage.Granted, v.Usage.RolledOver) < 0:
		return malformed("a verdict has a negative figure")
	case v.Leased > c.Ask.Lease || v.LeasedFor > rule.MaxLease:
		return malformed("a lease is larger than was asked for")
	case len(m.Admission) > 0 && v.Admission.Read(m.Admission) != nil:
		return malformed("an admission cannot be read")
	}
	v.Reason, v.Meter = rule.Reason(m.Reason), int(m.Meter)
	v.Usage.Used, v.Usage.Remaining = m.Used, m.Remaining
	v.Usage.Window, v.Usage.ResetAfter = time.Duration(m.Window), time.Duration(m.ResetAfter)
	v.RetryAfter, v.RepeatsFor = time.Duration(m.RetryAfter), time.Duration(m.RepeatsFor)
	return nil
}

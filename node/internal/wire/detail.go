package wire

import (
	"cmp"
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
)

// DetailBytes is about how much d adds to a reply. d may be nil.
func DetailBytes(d *store.Detail) (n int) {
	if d == nil {
		return 0
	}
	for i := range d.Keys {
		n += d.Keys[i].Bytes()
	}
	if d.Status != nil {
		n += d.Status.Bytes()
	}
	return n + d.Own.Bytes() + len(d.Records)
}

// writeDetail takes a d that may be nil.
func writeDetail(m *pb.Detail, d *store.Detail) {
	if d == nil {
		return
	}
	if m.Own, m.Records, m.Truncated = writeOwn(d.Own), d.Records, d.Truncated; d.Status != nil {
		m.Status = new(pb.KeyStatus)
		writeStatus(m.Status, d.Status)
	}
	m.Keys = writeAll(d.Keys, func(m *pb.KeyStatus, k store.Listed) {
		m.Key, m.Rank = []byte(k.Key), k.Rank
		writeStatus(m, &k.Status)
	})
}

// readDetail insists on rising keys, so that paging always ends.
func readDetail(m *pb.Detail, c *store.Call) (err error) {
	d := &store.Detail{Records: m.GetRecords(), Truncated: m.GetTruncated()}
	switch c.Op {
	case store.OpStatus:
		d.Status = new(store.Status)
		err = readStatus(m.GetStatus(), c.Policy, d.Status)
	case store.OpLocks, store.OpKeys, store.OpTop, store.OpPeriods:
		after := c.Key
		d.Keys, err = readAll(m.GetKeys(), store.KeysPage, func(m *pb.KeyStatus) (k store.Listed, err error) {
			if k.Key, k.Rank = string(m.Key), m.Rank; k.Key <= after || len(k.Key) > spec.MaxKeyBytes || k.Rank < 0 {
				return k, malformed("a page of keys is out of order, or has one that cannot be")
			}
			if after = k.Key; c.Op == store.OpPeriods {
				return k, readStatement(m, &k.Statement)
			}
			return k, readStatus(m, c.Policy, &k.Status)
		})
	case store.OpDump:
		err = checkDump(d.Records, c.More.After, c.Key)
	default:
		if len(d.Records) == 0 {
			return nil
		}
		if err := state.CheckRecords(d.Records); err != nil {
			return malformed("%v", err)
		}
	}
	if c.Detail = d; d.Truncated && len(d.Keys)+len(d.Records) == 0 {
		return malformed("a page that is not the last is empty")
	}
	return err
}

func checkDump(records []byte, lastPolicy, lastKey string) error {
	if err := state.CheckRecords(records); err != nil {
		return malformed("%v", err)
	}
	for r := range state.Records(records) {
		policy, key, _, err := r.Key()
		if r.Kind != state.KeyRecord || err != nil || store.CompareNames(policy, key, lastPolicy, lastKey) <= 0 {
			return malformed("a dump is out of order, or has what is no key")
		}
		lastPolicy, lastKey = policy, key
	}
	return nil
}

func writeOwn(own *store.OwnLimits) *pb.Limits {
	if own == nil {
		return nil
	}
	return writeLimits(own.Limits, own.For)
}

func readOwn(m *pb.Limits) (*store.OwnLimits, error) {
	if m == nil {
		return nil, nil
	}
	limits := readLimits(m.Limits)
	if m.Lasts <= 0 || len(limits) > state.MaxWindows || slices.ContainsFunc(limits, func(l spec.Limit) bool { return l.Check() != nil }) {
		return nil, malformed("a key has limits of its own that cannot be")
	}
	return &store.OwnLimits{Limits: limits, For: time.Duration(m.Lasts)}, nil
}

func writeStatus(m *pb.KeyStatus, st *store.Status) {
	m.Own, m.LockedFor, m.LockedByHand, m.PausedFor = writeOwn(st.Own), int64(st.LockedFor), st.LockedByHand, int64(st.PausedFor)
	m.Offences, m.Waiting = uint32(st.Offences), uint32(st.Waiting)
	m.Usage = writeAll(st.Usage, func(m *pb.Usage, u rule.Usage) {
		m.Used, m.Remaining, m.Window, m.ResetAfter = u.Used, u.Remaining, int64(u.Window), int64(u.ResetAfter)
		m.Granted, m.RolledOver, m.Previous, m.Displaced, m.Withheld = u.Granted, u.RolledOver, u.Previous, u.Displaced, u.Withheld
	})
	if st.Rate < 1 {
		m.Rate = st.Rate
	}
	writeShares(m, &st.Shares)
	writeStatement(m, &st.Statement)
}

func readStatus(m *pb.KeyStatus, p *spec.Policy, st *store.Status) (err error) {
	if st.Own, err = readOwn(m.GetOwn()); err != nil {
		return err
	}
	if m == nil || len(m.Usage) != len(st.Own.Or(p.Limits)) || min(m.LockedFor, m.PausedFor) < 0 || !(m.Rate >= 0 && m.Rate <= 1) {
		return malformed("a status does not match its limits")
	}
	st.LockedFor, st.LockedByHand, st.PausedFor = time.Duration(m.LockedFor), m.LockedByHand, time.Duration(m.PausedFor)
	st.Offences, st.Waiting, st.Rate = int(m.Offences), int(m.Waiting), cmp.Or(m.Rate, 1)
	st.Usage, err = readAll(m.Usage, state.MaxWindows, func(m *pb.Usage) (rule.Usage, error) {
		if min(m.Used, m.Remaining, m.Window, m.ResetAfter, m.Granted, m.RolledOver, m.Previous, m.Withheld) < 0 {
			return rule.Usage{}, malformed("a status has a negative figure")
		}
		return rule.Usage{
			Used: m.Used, Remaining: m.Remaining, Window: time.Duration(m.Window), ResetAfter: time.Duration(m.ResetAfter),
			Granted: m.Granted, RolledOver: m.RolledOver, Previous: m.Previous, Displaced: m.Displaced, Withheld: m.Withheld,
		}, nil
	})
	if err != nil {
		return err
	}
	return cmp.Or(readShares(m, &st.Shares), readStatement(m, &st.Statement))
}

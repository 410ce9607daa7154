package wire

import (
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
)

const (
	lockBytes    = 32 // what a listed lock is reckoned at, besides its key
	usageFigures = 6
)

// DetailBytes is about how much d adds to a reply. d may be nil.
func DetailBytes(d *store.Detail) (n int) {
	if d == nil {
		return 0
	}
	for _, l := range d.Locks {
		n += lockBytes + len(l.Key)
	}
	for i := range d.Keys {
		n += d.Keys[i].Bytes()
	}
	if d.Status != nil {
		n += d.Status.Bytes()
	}
	return n + d.Own.Bytes() + d.Bundle.Bytes()
}

func writeDetail(m *pb.Reply, more *pb.ReplyMore, d *store.Detail) {
	more.Admission, more.Truncated, more.Bundle = d.Admission, d.Truncated, writeBundle(d.Bundle)
	if d.Own != nil {
		// A caller of the first release would look the meter up in its own policy.
		more.Own, more.OwnMeter, m.Meter = writeOwn(d.Own), m.Meter, rule.NoMeter
	}
	if d.Status != nil {
		m.Status, more.Status = writeFirstStatus(d.Status), writeStatus(d.Status)
	}
	for _, l := range d.Locks {
		m.Locks = append(m.Locks, &pb.Lock{Key: []byte(l.Key), LockedFor: int64(l.For)})
	}
	for i := range d.Keys {
		k := writeStatus(&d.Keys[i].Status)
		k.Key, k.Rank = []byte(d.Keys[i].Key), d.Keys[i].Rank
		more.Keys = append(more.Keys, k)
	}
}

func readDetail(m *pb.Reply, more *pb.ReplyMore, c *store.Call) (err error) {
	d := &store.Detail{Truncated: more.Truncated}
	c.Detail = d
	switch c.Op {
	case store.OpStatus:
		if d.Status = new(store.Status); more.Status == nil {
			return readFirstStatus(m.Status, c.Policy, d.Status)
		}
		return readStatus(more.Status, c.Policy, d.Status)
	case store.OpLocks:
		d.Locks, err = readLocks(m.Locks, c)
	case store.OpKeys, store.OpTop:
		d.Keys, err = readKeys(more, c)
	case store.OpDump:
		d.Bundle, err = readDump(more, c)
	}
	return err
}

func writeOwn(own *store.OwnLimits) *pb.OwnLimits {
	if own == nil {
		return nil
	}
	return &pb.OwnLimits{Limits: writeLimits(own.Limits), Lasts: int64(own.For)}
}

func readOwn(m *pb.OwnLimits) (*store.OwnLimits, error) {
	if m == nil {
		return nil, nil
	}
	limits, err := readLimits(m.Limits)
	if err != nil || m.Lasts <= 0 {
		return nil, malformed("a key has limits of its own that cannot be")
	}
	return &store.OwnLimits{Limits: limits, For: time.Duration(m.Lasts)}, nil
}

func writeStatus(st *store.Status) *pb.KeyStatus {
	m := &pb.KeyStatus{
		Usage: make([]int64, 0, usageFigures*len(st.Usage)), Own: writeOwn(st.Own),
		LockedFor: int64(st.LockedFor), LockedByHand: st.LockedByHand, PausedFor: int64(st.PausedFor),
		Offences: uint32(st.Offences), Waiting: uint32(st.Waiting),
	}
	for _, u := range st.Usage {
		m.Usage = append(m.Usage, u.Used, u.Remaining, int64(u.Window), int64(u.ResetAfter), u.Granted, u.Previous)
	}
	return m
}

func readStatus(m *pb.KeyStatus, p *rule.Policy, st *store.Status) error {
	own, err := readOwn(m.Own)
	if err != nil {
		return err
	}
	*st = store.Status{
		Own: own, LockedFor: time.Duration(m.LockedFor), LockedByHand: m.LockedByHand, PausedFor: time.Duration(m.PausedFor),
		Offences: int(m.Offences), Waiting: int(m.Waiting),
	}
	negative := func(figure int64) bool { return figure < 0 }
	if len(m.Usage) != usageFigures*len(own.Or(p.Limits)) || min(m.LockedFor, m.PausedFor) < 0 || slices.ContainsFunc(m.Usage, negative) {
		return malformed("a status does not match its limits")
	}
	for f := range slices.Chunk(m.Usage, usageFigures) {
		u := readUsage(f[0], f[1], f[2], f[3])
		u.Granted, u.Previous = f[4], f[5]
		st.Usage = append(st.Usage, u)
	}
	return nil
}

// writeFirstStatus is a status as the first release reads it: of its own policy's limits.
func writeFirstStatus(st *store.Status) *pb.Status {
	m := &pb.Status{LockedFor: int64(st.LockedFor), Offences: uint32(st.Offences), Waiting: uint32(st.Waiting)}
	usage := st.Usage
	if st.Own != nil {
		usage = st.Replaced
	}
	for _, u := range usage {
		m.Usage = append(m.Usage, &pb.Usage{Used: u.Used, Remaining: u.Remaining, Window: int64(u.Window), ResetAfter: int64(u.ResetAfter)})
	}
	return m
}

func readFirstStatus(m *pb.Status, p *rule.Policy, st *store.Status) error {
	if m == nil || len(m.Usage) != len(p.Meters) || m.LockedFor < 0 {
		return malformed("a status does not match its policy")
	}
	*st = store.Status{LockedFor: time.Duration(m.LockedFor), Offences: int(m.Offences), Waiting: int(m.Waiting)}
	for _, u := range m.Usage {
		st.Usage = append(st.Usage, readUsage(u.Used, u.Remaining, u.Window, u.ResetAfter))
	}
	return nil
}

// readLocks insists on rising keys, so that paging always ends.
func readLocks(page []*pb.Lock, c *store.Call) (locks []store.Lock, err error) {
	if len(page) > store.LocksPage {
		return nil, malformed("a page has %d locks", len(page))
	}
	after := c.Key
	for _, l := range page {
		key := string(l.Key)
		if key <= after || len(key) > rule.MaxKeyBytes || l.LockedFor <= 0 {
			return nil, malformed("a page of locks is out of order, or holds one that cannot be")
		}
		locks, after = append(locks, store.Lock{Policy: c.Policy.Name, Key: key, For: time.Duration(l.LockedFor)}), key
	}
	return locks, nil
}

// readKeys insists on rising keys too.
func readKeys(m *pb.ReplyMore, c *store.Call) ([]store.Listed, error) {
	if len(m.Keys) > store.KeysPage || m.Truncated && len(m.Keys) == 0 {
		return nil, malformed("a page has %d keys", len(m.Keys))
	}
	keys, after := make([]store.Listed, len(m.Keys)), c.Key
	for i, k := range m.Keys {
		keys[i].Key, keys[i].Rank = string(k.Key), k.Rank
		if keys[i].Key <= after || len(k.Key) > rule.MaxKeyBytes || k.Rank < 0 {
			return nil, malformed("a page of keys is out of order, or holds one that cannot be")
		}
		if err := readStatus(k, c.Policy, &keys[i].Status); err != nil {
			return nil, err
		}
		after = keys[i].Key
	}
	return keys, nil
}

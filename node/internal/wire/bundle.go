package wire

import (
	"bytes"
	"time"

	"github.com/ringfence/ringfence/internal/record"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
)

func writeBundle(b *store.Bundle) *pb.Bundle {
	if b == nil {
		return nil
	}
	return &pb.Bundle{Records: b.Records, Mono: int64(b.At.Mono), Wall: b.At.Wall, Began: b.Began, LedgerOnly: b.LedgerOnly}
}

// readBundle gives a view of m's records, or nil if m is.
func readBundle(m *pb.Bundle) (*store.Bundle, error) {
	if m == nil {
		return nil, nil
	}
	at := rule.Now{Mono: time.Duration(m.Mono), Wall: m.Wall}
	if at.Wall <= 0 || at.Mono.Abs() > rule.MaxPeriod {
		return nil, malformed("a bundle's clocks cannot be")
	}
	if err := record.Check(m.Records); err != nil {
		return nil, malformed("%v", err)
	}
	return &store.Bundle{Records: m.Records, At: at, Began: m.Began, LedgerOnly: m.LedgerOnly}, nil
}

// readDump insists on rising keys, so that paging always ends.
func readDump(m *pb.ReplyMore, c *store.Call) (*store.Bundle, error) {
	b, err := readBundle(m.Bundle)
	if err != nil {
		return nil, err
	}
	if b == nil || m.Truncated && len(b.Records) == 0 {
		return nil, malformed("a dump has no records")
	}
	lastPolicy, lastKey := c.More.After, c.Key
	for r := range record.All(b.Records) {
		policy, key := r.Names()
		if r.Kind() != record.Key || store.CompareNames(policy, key, lastPolicy, lastKey) <= 0 {
			return nil, malformed("a dump is out of order, or holds what is no key")
		}
		lastPolicy, lastKey = policy, key
	}
	b.Records = bytes.Clone(b.Records) // they outlive the frame
	return b, nil
}

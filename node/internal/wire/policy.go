package wire

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
)

// maxPolicyBytes is well above the largest valid policy.
const maxPolicyBytes = 8 << 10

// Policy is a policy with its encoding, which is made once.
type Policy struct {
	*spec.Policy
	Encoded []byte
}

// NewPolicy encodes a policy as it was written, with its override. Equal policies have equal encodings.
func NewPolicy(inForce *spec.Policy) *Policy {
	p := inForce.Written()
	m := &pb.Policy{
		Override:   writeOverride(inForce.Override),
		Name:       []byte(p.Name),
		MaxWaiting: int64(p.MaxWaiting),
		Fallback:   uint32(p.Fallback),
		Lease:      p.Lease,
		DryRun:     p.DryRun,
		Lock:       int64(p.Penalty.Lock),
		Grace:      int64(p.Penalty.Grace),
		Factor:     p.Penalty.Factor,
		MaxLock:    int64(p.Penalty.Max),
		Forgive:    int64(p.Penalty.Forgive),
		Durable:    p.Durable,
		Limits:     writeLimits(p.Limits, 0).Limits,
	}
	for _, class := range slices.Sorted(maps.Keys(p.Weights)) {
		m.Classes = append(m.Classes, &pb.Class{Name: []byte(class), Weight: int64(p.Weights[class])})
	}
	for _, percent := range p.NotifyAt {
		m.NotifyAt = append(m.NotifyAt, int64(percent))
	}
	return &Policy{inForce, marshal(m)}
}

func readPolicy(encoded []byte) (*spec.Policy, error) {
	if len(encoded) > maxPolicyBytes {
		return nil, spec.Invalid("policy", "%d bytes is over the limit of %d", len(encoded), maxPolicyBytes)
	}
	var m pb.Policy
	if err := m.UnmarshalVT(encoded); err != nil {
		return nil, spec.Invalid("policy", "%v", err)
	}
	t := spec.PolicySpec{
		Name:       string(m.Name),
		Weights:    map[string]int{},
		MaxWaiting: toInt(m.MaxWaiting),
		Fallback:   spec.Fallback(toByte(m.Fallback)),
		Lease:      m.Lease,
		DryRun:     m.DryRun,
		Durable:    m.Durable,
		Limits:     readLimits(m.Limits),
		Penalty: spec.Penalty{
			Lock:    time.Duration(m.Lock),
			Grace:   toInt(m.Grace),
			Factor:  m.Factor,
			Max:     time.Duration(m.MaxLock),
			Forgive: time.Duration(m.Forgive),
		},
	}
	for _, class := range m.Classes {
		t.Weights[string(class.Name)] = toInt(class.Weight)
	}
	for _, percent := range m.NotifyAt {
		t.NotifyAt = append(t.NotifyAt, toInt(percent))
	}
	p, err := spec.NewPolicy(t)
	o := readOverride(m.Override)
	if err := cmp.Or(err, o.Check()); err != nil {
		return nil, err
	}
	return p.Under(o), nil
}

func writeOverride(o spec.Override) *pb.Override {
	if o == (spec.Override{}) {
		return nil
	}
	return &pb.Override{Mode: uint32(o.Mode), Scale: o.Scale}
}

// readOverride leaves checking it to its caller.
func readOverride(m *pb.Override) spec.Override {
	return spec.Override{Mode: spec.Mode(toByte(m.GetMode())), Scale: m.GetScale()}
}

func writeLimits(limits []spec.Limit, lasts time.Duration) *pb.Limits {
	return &pb.Limits{Lasts: int64(lasts), Limits: writeAll(limits, writeLimit)}
}

func writeLimit(m *pb.Limit, l spec.Limit) {
	m.Kind, m.N, m.Per, m.Burst = uint32(l.Kind), l.N, int64(l.Per), l.Burst
	m.Unit, m.Zone, m.From = uint32(l.Unit), []byte(l.Zone), l.From
	m.Every, m.Overage, m.Rollover, m.PerCall = l.Every, l.Overage, l.Rollover, l.PerCall
}

// readLimits leaves checking them to its caller.
func readLimits(list []*pb.Limit) (limits []spec.Limit) {
	for _, m := range list {
		limits = append(limits, readLimit(m))
	}
	return limits
}

func readLimit(m *pb.Limit) spec.Limit {
	return spec.Limit{
		Kind: spec.Kind(toByte(m.Kind)), Unit: spec.Unit(toByte(m.Unit)),
		N: m.N, Per: time.Duration(m.Per), Burst: m.Burst, Zone: string(m.Zone), From: m.From,
		Overage: m.Overage, Rollover: m.Rollover, PerCall: m.PerCall,
	}.Spanning(int64(m.Every))
}

// toByte and toInt saturate, so that a value out of range cannot wrap into a valid one.
func toByte(v uint32) uint8 { return uint8(min(v, math.MaxUint8)) }
func toInt(v int64) int     { return int(max(min(v, math.MaxInt), math.MinInt)) }

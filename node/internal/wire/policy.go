package wire

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
)

// maxPolicyBytes is well above the largest valid policy.
const maxPolicyBytes = 8 << 10

// Policy is a policy with its encoding, made once and sent with every call.
type Policy struct {
	*rule.Policy
	Encoded []byte
}

// NewPolicy encodes p. Equal policies have equal encodings.
func NewPolicy(p *rule.Policy) *Policy {
	m := &pb.Policy{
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
	}
	if p.Durable {
		m.More = marshal(&pb.PolicyMore{Durable: true})
	}
	for i := range p.Limits {
		m.Limits = append(m.Limits, writeLimit(&p.Limits[i]))
	}
	for _, class := range slices.Sorted(maps.Keys(p.Weights)) {
		m.Classes = append(m.Classes, &pb.Class{Name: []byte(class), Weight: int64(p.Weights[class])})
	}
	return &Policy{p, marshal(m)}
}

func readPolicy(encoded []byte) (*rule.Policy, error) {
	if len(encoded) > maxPolicyBytes {
		return nil, rule.Invalid("policy", "%d bytes is over the limit of %d", len(encoded), maxPolicyBytes)
	}
	var m pb.Policy
	var more pb.PolicyMore
	if err := cmp.Or(m.UnmarshalVT(encoded), more.UnmarshalVT(m.More)); err != nil {
		return nil, rule.Invalid("policy", "%v", err)
	}
	t := rule.Terms{
		Name:       string(m.Name),
		Weights:    map[string]int{},
		MaxWaiting: toInt(m.MaxWaiting),
		Fallback:   rule.Fallback(toByte(m.Fallback)),
		Lease:      m.Lease,
		DryRun:     m.DryRun,
		Durable:    more.Durable,
		Penalty: rule.Penalty{
			Lock:    time.Duration(m.Lock),
			Grace:   toInt(m.Grace),
			Factor:  m.Factor,
			Max:     time.Duration(m.MaxLock),
			Forgive: time.Duration(m.Forgive),
		},
	}
	for _, l := range m.Limits {
		t.Limits = append(t.Limits, readLimit(l))
	}
	for _, class := range m.Classes {
		t.Weights[string(class.Name)] = toInt(class.Weight)
	}
	return rule.NewPolicy(t)
}

func writeLimit(l *rule.Limit) *pb.Limit {
	m := &pb.Limit{Kind: uint32(l.Kind), N: l.N, Per: int64(l.Per), Burst: l.Burst, Unit: uint32(l.Unit), Zone: []byte(l.Zone)}
	if l.From != 0 {
		m.More = marshal(&pb.LimitMore{From: l.From})
	}
	return m
}

// readLimit gives the zero Limit, which no check passes, for one that cannot be read.
func readLimit(m *pb.Limit) rule.Limit {
	var more pb.LimitMore
	if more.UnmarshalVT(m.More) != nil {
		return rule.Limit{}
	}
	return rule.Limit{
		Kind: rule.Kind(toByte(m.Kind)), Unit: rule.Unit(toByte(m.Unit)),
		N: m.N, Per: time.Duration(m.Per), Burst: m.Burst, Zone: string(m.Zone), From: more.From,
	}
}

func writeLimits(limits []rule.Limit) (encoded [][]byte) {
	for i := range limits {
		encoded = append(encoded, marshal(writeLimit(&limits[i])))
	}
	return encoded
}

func readLimits(encoded [][]byte) ([]rule.Limit, error) {
	if len(encoded) > rule.MaxCounters {
		return nil, rule.Invalid("limits", "%d is too many", len(encoded))
	}
	limits := make([]rule.Limit, len(encoded))
	for i := range limits {
		var m pb.Limit
		err := m.UnmarshalVTUnsafe(encoded[i])
		limits[i] = readLimit(&m)
		if err = cmp.Or(err, limits[i].Check()); err != nil {
			return nil, rule.Invalid("limits", "%v", err)
		}
	}
	return limits, nil
}

// toByte and toInt saturate, so that a value out of range cannot wrap into a valid one.
func toByte(v uint32) uint8 { return uint8(min(v, math.MaxUint8)) }
func toInt(v int64) int     { return int(max(min(v, math.MaxInt), math.MinInt)) }

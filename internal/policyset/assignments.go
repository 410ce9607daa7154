package policyset

import (
	"net/netip"
	"slices"
	"strings"
)

// assignments says which tier each key of one policy is in.
type assignments struct {
	keys     map[string]string
	networks map[netip.Prefix]string
	lengths  []int // of the networks, longest first
}

func assignmentsOf(p Policy) assignments {
	var lengths []int
	for network := range p.Networks {
		lengths = append(lengths, network.Bits())
	}
	slices.Sort(lengths)
	slices.Reverse(lengths)
	return assignments{p.Keys, p.Networks, slices.Compact(lengths)}
}

// tier is that of the key itself or, if the key is an address, of the longest network
// that holds it. It is "" if there is none.
func (a assignments) tier(key string) string {
	if tier, ok := a.keys[key]; ok || len(a.lengths) == 0 {
		return tier
	}
	// An IPv6 client's key is its /64.
	text, subscriber := strings.CutSuffix(key, "/64")
	ip, err := netip.ParseAddr(text)
	if err != nil {
		return ""
	}
	for _, bits := range a.lengths {
		network, err := ip.Unmap().Prefix(bits)
		if tier, ok := a.networks[network]; ok && err == nil && (!subscriber || bits <= 64) {
			return tier
		}
	}
	return ""
}

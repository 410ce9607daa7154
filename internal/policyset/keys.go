package policyset

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/yamlfile"
)

// readKeys reads the tier of each access key, address and network.
func (r *Rules) readKeys(p *Policy) yamlfile.Reader {
	first := map[netip.Prefix]yamlfile.Position{}
	return yamlfile.Entries(func(key, tier *yamlfile.Value) error {
		if len(key.Text) > spec.MaxKeyBytes {
			return fmt.Errorf("a key of %d bytes is over the limit of %d", len(key.Text), spec.MaxKeyBytes)
		}
		if tier.Text == "" {
			return errors.New("the name of a tier must follow this key")
		}
		if err := p.CheckTier(tier.Text); err != nil {
			return tier.Place(err)
		}
		p.Keys[key.Text] = tier.Text

		prefix, ok := r.networkOfKey(key)
		if !ok {
			return nil
		}
		if at, repeated := first[prefix]; repeated {
			if p.Networks[prefix] != tier.Text {
				r.Warnings.Addf(key.Position, "keys: %q is the network %s, whose tier is set on line %d", key.Text, prefix, at.Line)
			}
			return nil
		}
		if p.Networks == nil {
			p.Networks = map[netip.Prefix]string{}
		}
		first[prefix], p.Networks[prefix] = key.Position, tier.Text
		return nil
	})
}

// networkOfKey reads an entry of "keys" that is an address or a network, and warns of one
// that will not match what its writer meant.
func (r *Rules) networkOfKey(key *yamlfile.Value) (netip.Prefix, bool) {
	prefix, err := Network(key.Text)
	if err != nil {
		address, _, _ := strings.Cut(key.Text, "/")
		if _, err := netip.ParseAddr(strings.TrimSpace(address)); err == nil {
			r.Warnings.Addf(key.Position, "keys: %.64q is not a network such as 10.0.0.0/8, so it matches only a key with this very text", key.Text)
		}
		return prefix, false
	}
	if ip := prefix.Addr(); ip.Is4In6() {
		prefix = netip.PrefixFrom(ip.Unmap(), prefix.Bits()-96)
	}
	return prefix, true
}

// Network reads an IP address, as a network of one, or a network.
func Network(s string) (netip.Prefix, error) {
	if ip, err := netip.ParseAddr(s); err == nil {
		ip = ip.Unmap()
		return netip.PrefixFrom(ip, ip.BitLen()), nil
	}
	prefix, err := netip.ParsePrefix(s)
	if err != nil {
		return prefix, fmt.Errorf("%.64q is not an IP address or a network such as 10.0.0.0/8", s)
	}
	return prefix.Masked(), nil
}

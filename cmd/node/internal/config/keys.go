package config

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
)

// readKeys reads the tier of each access key, address and network.
func (r *Rules) readKeys(p *Policy) reader {
	first := map[netip.Prefix]position{}
	return entries(func(key, tier *value) error {
		if len(key.text) > MaxKeyBytes {
			return fmt.Errorf("a key of %d bytes is over the limit of %d", len(key.text), MaxKeyBytes)
		}
		if tier.text == "" {
			return errors.New("the name of a tier must follow this key")
		}
		if err := p.checkTier(tier.text); err != nil {
			return tier.place(err)
		}
		p.Keys[key.text] = tier.text

		prefix, ok := r.networkOfKey(key)
		if !ok {
			return nil
		}
		if at, repeated := first[prefix]; repeated {
			if p.Networks[prefix] != tier.text {
				r.warnf(key.position, "keys: %q is the network %s, whose tier is set on line %d", key.text, prefix, at.line)
			}
			return nil
		}
		if p.Networks == nil {
			p.Networks = map[netip.Prefix]string{}
		}
		first[prefix], p.Networks[prefix] = key.position, tier.text
		return nil
	})
}

// networkOfKey reads an entry of "keys" that is an address or a network, and warns of one
// that will not match what its writer meant.
func (r *Rules) networkOfKey(key *value) (netip.Prefix, bool) {
	prefix, err := network(key.text)
	if err != nil {
		address, _, _ := strings.Cut(key.text, "/")
		if _, err := netip.ParseAddr(strings.TrimSpace(address)); err == nil {
			r.warnf(key.position, "keys: %.64q is not a network such as 10.0.0.0/8, so it matches only a key with this very text", key.text)
		}
		return prefix, false
	}
	if ip := prefix.Addr(); ip.Is4In6() {
		prefix = netip.PrefixFrom(ip.Unmap(), prefix.Bits()-96)
	}
	return prefix, true
}

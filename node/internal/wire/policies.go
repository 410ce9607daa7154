package wire

import (
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/ringfence/ringfence/internal/rule"
)

// maxPolicies is how many policies a member keeps decoded for the others.
const maxPolicies = 1 << 14

// Policies remembers what the policies of calls decoded to, for all streams together.
// It is safe for concurrent use.
type Policies struct {
	cache *lru.Cache[string, *rule.Policy]
}

// NewPolicies makes an empty one.
func NewPolicies() *Policies {
	cache, _ := lru.New[string, *rule.Policy](maxPolicies) // a positive size cannot fail
	return &Policies{cache}
}

func (ps *Policies) get(encoded []byte) (*rule.Policy, error) {
	if p, ok := ps.cache.Get(view(encoded)); ok {
		return p, nil
	}
	p, err := readPolicy(encoded)
	if err == nil {
		ps.cache.Add(string(encoded), p)
	}
	return p, err
}

// Package policies holds the limiters that the config asks for, and swaps them all
// at once on a reload. Usage is the backend's, so a swap keeps it.
package policies

import (
	"net/netip"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
	"github.com/ringfence/ringfence/internal/policyset"
	"github.com/ringfence/ringfence/limiter"
)

// ErrUnknownPolicy is an error of Set.Pick.
var ErrUnknownPolicy = policyset.ErrUnknownPolicy

// Tier is the limiter for one key.
type Tier = policyset.Tier

// Live is the Set in force. It is safe for concurrent use.
type Live struct {
	backend limiter.Backend
	current atomic.Pointer[Set]
	refusal atomic.Pointer[Refusal]
}

// Refusal is a reload that was refused, which left an older config in force.
type Refusal struct {
	At    time.Time
	Cause string
}

// New puts rules in force on backend.
func New(backend limiter.Backend, rules config.Rules) (*Live, error) {
	l := &Live{backend: backend}
	l.current.Store(&Set{})
	return l, l.Replace(rules)
}

// Current gives the Set in force. A request asks once, and so sees one config.
func (l *Live) Current() *Set { return l.current.Load() }

// Replace puts rules in force, or on an error changes nothing.
func (l *Live) Replace(rules config.Rules) error {
	limiters, err := policyset.New(l.backend, rules.Policies, l.Current().Set)
	if err != nil {
		return err
	}
	l.current.Store(&Set{rules, limiters})
	l.refusal.Store(nil)
	return nil
}

// Refuse records why the config was not replaced.
func (l *Live) Refuse(cause error, now time.Time) { l.refusal.Store(&Refusal{now, cause.Error()}) }

// Refusal gives the last reload if it was refused, and otherwise nil.
func (l *Live) Refusal() *Refusal { return l.refusal.Load() }

// Set is the rules of one config, with their limiters. It never changes.
type Set struct {
	config.Rules
	*policyset.Set
}

// IsAddress reports whether key could get the tier of an address or a network. Text that
// a client chose must not be looked up if it is one.
func IsAddress(key string) bool {
	address, _, _ := strings.Cut(key, "/")
	_, err := netip.ParseAddr(address)
	return err == nil
}

package limiter

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/broadcast"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/store"
)

// Override changes a policy while it runs.
type Override struct {
	Mode  Mode
	Scale float64       // multiplies every quota and rate; 0 means 1
	For   time.Duration // it may be Forever
}

// Mode says whether a policy denies.
type Mode uint8

// The modes. Usage is counted in each.
const (
	// ModeAsWritten leaves that to the policy's DryRun.
	ModeAsWritten = Mode(spec.AsWritten)
	// ModeEnforce denies, though the policy is a DryRun.
	ModeEnforce = Mode(spec.Enforce)
	// ModeDryRun makes the policy a DryRun.
	ModeDryRun = Mode(spec.DryRun)
	// ModeOff admits every key but those that are locked by hand, even when no member answers.
	ModeOff = Mode(spec.Off)
)

// String is one of "as_written", "enforce", "dry_run" and "off".
func (m Mode) String() string {
	if m > ModeOff {
		return fmt.Sprintf("Mode(%d)", uint8(m))
	}
	return spec.ModeNames()[m]
}

// MarshalText is String.
func (m Mode) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText reads what String writes, in any case, and with a hyphen or a space for the underscore.
func (m *Mode) UnmarshalText(text []byte) error {
	i := slices.Index(spec.ModeNames(), strings.NewReplacer("-", "_", " ", "_").Replace(strings.ToLower(strings.TrimSpace(string(text)))))
	if i < 0 {
		return spec.Invalid("mode", "%.32q is none of %s", text, strings.Join(spec.ModeNames(), ", "))
	}
	*m = Mode(i)
	return nil
}

// Override changes every tier of the policy's name for o.For, in place of any override before it. It is
// in force on this member at once, and on every other within a second. It outlives deploys as a key's own
// limits do. Callers who are in [Limiter.Wait] join their lines afresh when it begins, and when it ends.
//
// Up to 256 names can be overridden at one time.
func (l *Limiter) Override(ctx context.Context, o Override) error {
	change := spec.Override{Mode: spec.Mode(o.Mode), Scale: o.Scale}
	if err := change.Check(); err != nil {
		return err
	}
	if o.For <= 0 {
		return spec.Invalid("Override.For", "%v must be positive, or Forever", o.For)
	}
	others := l.backend.Overrides.Load().InForce()
	if delete(others, l.policy.Name); len(others) >= broadcast.MaxOverrides {
		return spec.Invalid("override", "%d policies are overridden already, which is the limit: clear one", len(others))
	}
	return l.changeOverride(ctx, &store.Call{Op: store.OpOverride, For: o.For, More: &store.More{Override: change}})
}

// ClearOverride puts every tier of the policy's name back as it was written.
func (l *Limiter) ClearOverride(ctx context.Context) error {
	return l.changeOverride(ctx, &store.Call{Op: store.OpClearOverride})
}

func (l *Limiter) changeOverride(ctx context.Context, c *store.Call) error {
	c.Address(l.policy, spec.OverrideKey)
	c.Identify(rand.Uint64())
	c.More.Issued = time.Now().UnixNano()
	return l.ask(ctx, c)
}

// Overridden gives the override that is in force, if any. Its For is the time that is left, and its Scale
// is never 0. It uses no network.
func (l *Limiter) Overridden() (Override, bool) {
	o := l.backend.Overrides.Load().Of(l.policy.Name)
	if left := o.Left(); left > 0 {
		return Override{Mode(o.Mode), cmp.Or(o.Scale, 1), left}, true
	}
	return Override{}, false
}

// DryRun reports whether the policy is a dry run now, as written or by an override.
func (l *Limiter) DryRun() bool { return l.current().policy.DryRun }

// choice is the limiter that is in force while the overrides are as they were.
type choice struct {
	overrides *broadcast.Set
	limiter   *Limiter
}

type latestChoice = atomic.Pointer[choice]

// current gives the limiter that applies the policy as it is now. That is all there is to an override,
// since the policy travels with each call.
func (l *Limiter) current() *Limiter {
	if l.backend.Overrides.Load() == nil {
		return l.written
	}
	return l.written.choose()
}

func (l *Limiter) choose() *Limiter {
	all := l.backend.Overrides.Load()
	if c := l.latest.Load(); c != nil && c.overrides == all && (c.limiter == l || c.limiter.override.Left() > 0) {
		return c.limiter
	}
	chosen := l
	if o := all.Of(l.policy.Name); o != (broadcast.Override{}) {
		chosen = new(*l)
		chosen.override, chosen.policy = o, l.policy.Under(o.Override)
		chosen.backend = backend.Bind(backend.Of(l), chosen.policy)
	}
	l.latest.Store(&choice{all, chosen})
	return chosen
}

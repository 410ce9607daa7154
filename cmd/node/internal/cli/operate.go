package cli

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/alecthomas/kong"

	"github.com/ringfence/ringfence/internal/notation"
	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/internal/rest/body"
	"github.com/ringfence/ringfence/limiter"
)

// keyArgument is a key as typed, or as "locks" shows it.
type keyArgument struct{ body.Key }

// Decode reads the argument itself, since kong's own way would mend bytes that are not UTF-8.
func (k *keyArgument) Decode(ctx *kong.DecodeContext) error {
	key, err := notation.ParseKey(ctx.Scan.Pop().String())
	k.Key = body.KeyOf(key)
	return err
}

// oneKey is the arguments and flags of a command about one key.
type oneKey struct {
	Policy string      `arg:"" help:"The policy's name."`
	Key    keyArgument `arg:"" help:"The key, as it is or as \"locks\" shows it."`
	Daemon daemon      `embed:""`
}

func (k oneKey) target() body.Target { return body.Target{Policy: k.Policy, Key: k.Key.Key} }

func (k oneKey) inTier(tier string) body.TierTarget {
	return body.TierTarget{Target: k.target(), Tier: tier}
}

func (k oneKey) askStatus(in invocation, req request) error {
	_, err := ask(in, k.Daemon, req, showStatus)
	return err
}

type checkCommand struct {
	One    oneKey  `embed:""`
	Cost   int64   `default:"1" placeholder:"N" help:"What to charge; 0 only asks. Default 1."`
	Tier   string  `placeholder:"T" help:"The tier to apply, in place of the key's own."`
	Tenant *string `placeholder:"NAME" help:"On whose behalf. While the key is contended, its tenants share it by weight."`
	Weight *int64  `placeholder:"N" help:"The tenant's weight. Default 1."`
	Once   once    `embed:""`
}

func (c checkCommand) Run(in invocation) error {
	share := body.Share{Tenant: c.Tenant, Weight: (*rest.Whole)(c.Weight)}
	req := post("/v1/check", body.Check{TierTarget: c.One.inTier(c.Tier), Cost: new(rest.Whole(c.Cost)), Share: share})
	d, err := ask(in, c.One.Daemon, c.Once.identify(req), showDecision)
	if err == nil && !d.Allowed {
		return errDenied
	}
	return err
}

func showDecision(t *table, d body.Decision) {
	retry := "retry after " + notation.TimeLeft(time.Duration(d.RetryAfterMS)*time.Millisecond)
	if d.RetryAfter != "" {
		retry = "waiting will not help"
	}
	var line string
	switch {
	case !d.Allowed:
		line = fmt.Sprintf("denied (%s): %s", d.Reason, retry)
	case d.Reason != limiter.OK.String():
		line = fmt.Sprintf("allowed, but only as a dry run (%s): %s", d.Reason, retry)
	case d.Unlimited:
		line = "allowed: the overage has no cap"
	case d.Remaining > d.Quota:
		line = fmt.Sprintf("allowed: %d remain, with credit and overage", d.Remaining)
	case d.Quota == 0:
		line = "allowed"
	default:
		line = fmt.Sprintf("allowed: %d of %d remain", d.Remaining, d.Quota)
	}
	t.row(line)
	if d.Degraded {
		t.row("This was decided without the key's state: no member answered, or that state has just been lost.")
	}
}

type statusCommand struct {
	One  oneKey `embed:""`
	Tier string `placeholder:"T" help:"The tier whose limits to show, in place of the key's own."`
}

func (c statusCommand) Run(in invocation) error {
	query := url.Values{"policy": {c.One.Policy}, "key_escaped": {c.One.Key.Shown()}, "tier": {c.Tier}}
	return c.One.askStatus(in, request{path: "/v1/status", query: query})
}

type lockCommand struct {
	One      oneKey `embed:""`
	Duration string `arg:"" help:"Such as 30s, 10m, 7d or forever."`
}

func (c lockCommand) Run(in invocation) error {
	return c.One.askStatus(in, post("/v1/lock", body.LockRequest{Target: c.One.target(), Duration: body.Duration(c.Duration)}))
}

type unlockCommand struct {
	One oneKey `embed:""`
}

func (c unlockCommand) Run(in invocation) error {
	return c.One.askStatus(in, post("/v1/unlock", c.One.target()))
}

type resetCommand struct {
	One oneKey `embed:""`
}

func (c resetCommand) Run(in invocation) error {
	return c.One.askStatus(in, post("/v1/reset", c.One.target()))
}

func showStatus(t *table, s body.Status) {
	t.row("policy", s.Policy)
	t.row("key", s.Shown())
	if s.Tier != "" {
		t.row("tier", s.Tier)
	}
	if o := s.Override; o != nil {
		t.row("override", fmt.Sprintf("mode %s, scale %v, for %s", o.Mode, o.Scale, o.For))
	}
	t.row("locked", cmp.Or(s.LockedFor, "no"))
	if s.LockedByHand {
		t.row("locked by", "hand")
	}
	t.field("paused", s.PausedFor)
	if s.Rate != 0 {
		t.row("rate in force", fmt.Sprintf("%.3g%%, while it backs off", 100*s.Rate))
	}
	t.field("own limits", s.OwnLimitsFor)
	t.row("offences", strconv.Itoa(s.Offences))
	t.row("waiting", strconv.Itoa(s.Waiting))
	t.row()
	switch {
	case !s.InConfig && !s.OwnLimits:
		t.row("This daemon's config has no such policy, so its limits and usage are not shown.")
	case len(s.Usage) == 0:
		t.row("No limits apply.")
	default:
		t.row("LIMIT", "USED", "REMAINING", "RESETS IN")
	}
	for _, u := range s.Usage {
		t.row(u.Limit, fmt.Sprint(u.Used), remaining(u), u.ResetAfter)
	}
	for _, u := range s.Usage {
		if u.Granted != 0 {
			t.row(fmt.Sprintf("%s has a grant of %d in this window.", u.Limit, u.Granted))
		}
		if u.RolledOver != 0 {
			t.row(fmt.Sprintf("%s has %d rolled over into this window.", u.Limit, u.RolledOver))
		}
		if u.FromCredit != 0 || u.Overage != 0 {
			t.row(fmt.Sprintf("%s has taken %d from credit and %d as overage in this window.", u.Limit, u.FromCredit, u.Overage))
		}
		if u.Previous != 0 {
			t.row(fmt.Sprintf("%s ended its last window with %d used.", u.Limit, u.Previous))
		}
	}
	if s.Sharing != nil {
		showSharing(t, s.Sharing)
	}
	showBill(t, s)
	if s.Degraded {
		t.row("The key's state has just been lost, so these figures may be low.")
	}
}

func showSharing(t *table, s *body.Sharing) {
	t.row()
	t.row("TENANT", "WEIGHT", "SHARE", "WAITING", "SLOTS")
	for _, each := range s.Tenants {
		t.row(cmp.Or(each.Escaped, each.Text, "(none)"), fmt.Sprint(each.Weight), fmt.Sprintf("%.1f%%", 100*each.Share), fmt.Sprint(each.Waiting), orDash(each.Slots))
	}
	if more := s.Count - len(s.Tenants); more > 0 {
		t.row(fmt.Sprintf("There are %d more.", more))
	}
	if s.Contended {
		t.row("The key is contended, so each tenant is held to its share.")
	}
}

func remaining(u body.Usage) string {
	switch {
	case u.Displaced:
		return "only counted"
	case u.Unlimited:
		return "unlimited"
	}
	return fmt.Sprint(u.Remaining)
}

type locksCommand struct {
	Policy string `arg:"" help:"The policy's name. It may be one that only embedded members use."`
	Limit  int    `default:"1000" placeholder:"N" help:"The most keys to list, up to 10000. Default 1000."`
	Daemon daemon `embed:""`
}

func (c locksCommand) Run(in invocation) error {
	query := url.Values{"policy": {c.Policy}, "limit": {strconv.Itoa(c.Limit)}}
	_, err := ask(in, c.Daemon, request{path: "/v1/locks", query: query}, showLocks)
	return err
}

func showLocks(t *table, l body.Locks) {
	if len(l.Locks) == 0 {
		t.row(fmt.Sprintf("No key of %q is locked.", l.Policy))
		if !l.InConfig {
			t.row("This daemon's config has no such policy: check the spelling.")
		}
		return
	}
	t.row("KEY", "LOCKED FOR")
	for _, lock := range l.Locks {
		t.row(lock.Shown(), lock.LockedFor)
	}
	if l.Truncated {
		t.row(fmt.Sprintf("More than these %d keys are locked; see --limit.", len(l.Locks)))
	}
}

type membersCommand struct {
	Daemon daemon `embed:""`
}

func (c membersCommand) Run(in invocation) error {
	_, err := ask(in, c.Daemon, request{path: "/v1/members"}, showMembers)
	return err
}

func showMembers(t *table, list body.Members) {
	header := []string{"NAME", "GOSSIP", "PEER", "SHARE", "STATE"}
	zoned := slices.ContainsFunc(list.Members, func(m body.Member) bool { return m.Zone != "" })
	if zoned {
		header = append(header, "ZONE")
	}
	t.row(header...)
	for _, m := range list.Members {
		state := "up"
		if m.Leaving {
			state = "leaving"
		}
		if m.Self {
			state += " (this one)"
		}
		cells := []string{m.Name, m.Addr, m.PeerAddr, fmt.Sprintf("%.1f%%", 100*m.Share), state}
		if zoned {
			cells = append(cells, cmp.Or(m.Zone, "-"))
		}
		t.row(cells...)
	}
}

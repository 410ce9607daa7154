package cli

import (
	"strconv"
	"time"

	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/internal/rest/body"
)

type limitsCommand struct {
	One       oneKey   `embed:""`
	Limits    []string `arg:"" optional:"" help:"Each a limit, such as 500000/month or \"10/s burst 20\"."`
	For       string   `placeholder:"DURATION" help:"How long they last, such as 7d. Default forever."`
	Unlimited bool     `help:"Give the key no limits at all."`
	Clear     bool     `help:"Return the key to its tier's limits."`
}

func (c limitsCommand) Run(in invocation) error {
	given := len(c.Limits) > 0
	switch {
	case c.Clear && !given && !c.Unlimited && c.For == "":
		return c.One.askStatus(in, post("/v1/limits/clear", c.One.target()))
	case c.Clear || given == c.Unlimited:
		return misuse("limits", "give either limits, --unlimited, or --clear alone")
	}
	req := body.LimitsRequest{Target: c.One.target(), Limits: append([]string{}, c.Limits...), Duration: body.Duration(c.For)}
	return c.One.askStatus(in, post("/v1/limits", req))
}

// oneLimit is the flags that choose one of a key's limits.
type oneLimit struct {
	Limit string `placeholder:"LIMIT" help:"Which limit, as \"status\" shows it. Not needed if there is just one."`
	Tier  string `placeholder:"T" help:"The tier that has the limit, in place of the key's own."`
}

func (l oneLimit) of(k oneKey) body.LimitTarget {
	return body.LimitTarget{TierTarget: k.inTier(l.Tier), Limit: l.Limit}
}

type usedCommand struct {
	One   oneKey   `embed:""`
	Used  int64    `arg:"" help:"What the key has used in the current window."`
	Which oneLimit `embed:""`
}

func (c usedCommand) Run(in invocation) error {
	return c.One.askStatus(in, post("/v1/used", body.UsedRequest{LimitTarget: c.Which.of(c.One), Used: new(rest.Whole(c.Used))}))
}

type grantCommand struct {
	One   oneKey   `embed:""`
	Extra int64    `arg:"" help:"What to add to the quota."`
	Which oneLimit `embed:""`
	Once  once     `embed:""`
}

func (c grantCommand) Run(in invocation) error {
	req := body.GrantRequest{LimitTarget: c.Which.of(c.One), Extra: new(rest.Whole(c.Extra))}
	return c.One.askStatus(in, c.Once.identify(post("/v1/grant", req)))
}

type chargeCommand struct {
	One    oneKey `embed:""`
	Cost   int64  `arg:"" help:"What was spent."`
	Refund bool   `help:"Give the cost back, down to zero."`
	Tier   string `placeholder:"T" help:"The tier to apply, in place of the key's own."`
	Once   once   `embed:""`
}

func (c chargeCommand) Run(in invocation) error {
	cost := rest.Whole(c.Cost)
	if c.Refund {
		cost = min(cost, -cost)
	}
	return c.One.askStatus(in, c.Once.identify(post("/v1/charge", body.ChargeRequest{TierTarget: c.One.inTier(c.Tier), Cost: &cost})))
}

type pauseCommand struct {
	One      oneKey `embed:""`
	Duration string `arg:"" help:"Such as 30s or 10m."`
}

func (c pauseCommand) Run(in invocation) error {
	return c.One.askStatus(in, post("/v1/pause", body.PauseRequest{TierTarget: c.One.inTier(""), Duration: body.Duration(c.Duration)}))
}

type unpauseCommand struct {
	One oneKey `embed:""`
}

func (c unpauseCommand) Run(in invocation) error {
	return c.One.askStatus(in, post("/v1/unpause", c.One.target()))
}

type backoffCommand struct {
	One oneKey `embed:""`
}

func (c backoffCommand) Run(in invocation) error {
	return c.One.askStatus(in, post("/v1/backoff", c.One.target()))
}

type awayCommand struct {
	GiveUp bool   `help:"Stop waiting for members and state directories that have not come back. Keys that only they had start from zero."`
	Daemon daemon `embed:""`
}

func (c awayCommand) Run(in invocation) error {
	req := request{path: "/v1/away"}
	if c.GiveUp {
		req = post("/v1/away/give-up", rest.None{})
	}
	_, err := ask(in, c.Daemon, req, func(t *table, a body.Away) {
		t.row("partitions away", strconv.Itoa(a.Away))
		t.row("partitions lost", strconv.Itoa(a.Lost))
		if a.LostAt != nil {
			t.row("last lost at", a.LostAt.Format(time.RFC3339))
		}
	})
	return err
}

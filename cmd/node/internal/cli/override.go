package cli

import (
	"fmt"
	"math"

	"github.com/ringfence/ringfence/internal/rest/body"
)

type overrideCommand struct {
	Policy string   `arg:"" help:"The policy's name."`
	Mode   string   `placeholder:"MODE" help:"One of enforce, dry-run and off, in which only locks by hand deny. Default as written."`
	Scale  *float64 `placeholder:"FACTOR" help:"Multiplies every quota and rate, such as 2 or 0.5."`
	For    string   `placeholder:"DURATION" help:"How long it lasts, such as 10m or forever."`
	Clear  bool     `help:"Return the policy to how it is written."`
	Daemon daemon   `embed:""`
}

func (c overrideCommand) Run(in invocation) error {
	target, changes := body.PolicyTarget{Policy: c.Policy}, c.Mode != "" || c.Scale != nil
	req := post("/v1/override/clear", target)
	switch {
	case c.Clear && !changes && c.For == "":
	case c.Clear || !changes || c.For == "":
		return misuse("override", "give --for with --mode, --scale or both, or else --clear alone")
	case c.Scale != nil && !(*c.Scale > 0 && *c.Scale <= math.MaxFloat64): // JSON has no NaN and no infinity.
		return misuse("override", "--scale must be a number above 0")
	default:
		req = post("/v1/override", body.OverrideRequest{PolicyTarget: target, Mode: c.Mode, Scale: c.Scale, Duration: body.Duration(c.For)})
	}
	_, err := ask(in, c.Daemon, req, showOverrides)
	return err
}

type overridesCommand struct {
	Daemon daemon `embed:""`
}

func (c overridesCommand) Run(in invocation) error {
	_, err := ask(in, c.Daemon, request{path: "/v1/overrides"}, showOverrides)
	return err
}

func showOverrides(t *table, list body.Overrides) {
	if len(list.Overrides) == 0 {
		t.row("No override is in force.")
		return
	}
	t.row("POLICY", "MODE", "SCALE", "FOR")
	for _, o := range list.Overrides {
		t.row(o.Policy, o.Mode, fmt.Sprint(o.Scale), o.For)
	}
}

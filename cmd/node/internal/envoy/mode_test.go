package envoy

import (
	"testing"
	"time"

	"github.com/ringfence/ringfence/limiter"
)

func TestTheModeInForceDecidesWhatEnvoyIsTold(t *testing.T) {
	for policy, mode := range map[string]limiter.Mode{"limits: [1/h]": limiter.ModeDryRun, "limits: [1/h], dry_run: true": limiter.ModeEnforce} {
		c := withPolicy(t, policy, "descriptor: key")
		if err := c.limiter().Override(t.Context(), limiter.Override{Mode: mode, For: time.Hour}); err != nil {
			t.Fatal(err)
		}
		c.ask(1, describe("key=k"))
		resp, enforced := c.ask(1, describe("key=k")), mode == limiter.ModeEnforce
		if status := resp.Statuses[0]; (resp.OverallCode == over) != enforced || (status.Code == over) != enforced || (status.CurrentLimit != nil) != enforced {
			t.Errorf("under %v, a request over the limit got %v", mode, resp)
		}
	}
}

package migrate

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/state"
)

func TestTheLongestLedgersBecomePeriods(t *testing.T) {
	ledger := func(window string, used int) string {
		return fmt.Sprintf(`{%s,"used":%d,"terms":[{"term":"a","units":%[2]d,"seq":1,"began":@01,"last":@01}]}`, window, used)
	}
	february := `"limit":"500/month","starts":"2026-02-01T00:00:00Z","ends":"2026-03-01T00:00:00Z","kept_until":"2026-04-01T00:00:00Z"`
	today := `"limit":"200/day calendar","starts":"2026-03-14T00:00:00Z","ends":"2026-03-15T00:00:00Z","kept_until":"2026-03-16T00:00:00Z"`
	grant := `"grants":[{"limit":"100/month","extra":20,"ends":"2026-04-01T00:00:00Z","term":"a","began":@01,"last":@01}]`
	for _, ledgers := range [][]string{{ledger(february, 400), ledger(march, 130), ledger(today, 130)}, {ledger(today, 130), ledger(march, 130), ledger(february, 400)}} {
		var s state.State
		s.Merge(copyAt(t, 10, grant+`,"ledgers":[`+strings.Join(ledgers, ",")+`]`))
		may := at(60 * 24 * 60)
		rule.Prune(&s, may)
		var got []string
		for _, p := range rule.PeriodsOf(&s, 0, may) {
			got = append(got, fmt.Sprintf("%v: %d+%d+%d", p.Limit, p.Included, p.FromCredit, p.Overage))
		}
		if want := "500/month: 400+0+0, 100/month: 100+20+10"; strings.Join(got, ", ") != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

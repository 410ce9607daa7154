//go:build unix

package browser_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/test/internal/rig"
)

func lostCredit(t *testing.T, b browser) {
	s := startService(t)
	sold, err := limiter.New(s.node, limiter.Policy{Name: "sold", Limits: []limiter.Limit{limiter.Calendar(0, limiter.Year, nil)}, Durable: true})
	rig.Check(t, err)
	s.show(sold)
	wantCredits := func(n int) []limiter.Credit {
		t.Helper()
		st, err := sold.Status(t.Context(), "ann")
		if err != nil || len(st.Credits) != n {
			t.Fatalf("the credits are %+v, %v; want %d", st.Credits, err, n)
		}
		return st.Credits
	}
	p := b.openProxied(t, s.page).signIn(adminToken)
	p.paste("#key", "ann")
	begin := func() {
		p.act("sold", "credit")
		p.paste("[name=amount]", "2500")
		p.paste("[name=expires]", "90 days")
	}
	begin()
	s.loseAnswers("/v1/credits")
	p.click("#confirm")
	p.shows("#dialog-error", "It is safe to try again")
	s.before.Store(nil)
	p.snapshot("add-credit")
	p.click("#cancel")
	begin()
	p.confirm("ann")
	if c := wantCredits(1)[0]; c.Amount != 2500 || (time.Until(c.Expires)-90*24*time.Hour).Abs() > time.Hour {
		t.Errorf("the credit is %+v", c)
	}

	// A second that is meant is another one, however often it is clicked.
	begin()
	at := p.aim("#confirm")
	p.clickAt(at, 1)
	p.clickAt(at, 2)
	p.shows("#done", "has 5,000 of credit")
	wantCredits(2)

	const id = "<b>pay</b>"
	for _, outcome := range []string{"has 7,500 of credit", "nothing was added"} {
		begin()
		p.paste("[name=id]", " "+id+" ")
		p.confirm("ann")
		p.shows("#done", outcome)
		p.shows("[data-id=credits]", id)
	}
	p.click(fmt.Sprintf("[data-id=%q] [data-id=void]", id))
	p.shows("dialog", "takes back the 2,500 that is left of the credit "+id)
	p.confirm("ann")
	p.until("!" + showing("[data-id=credits]", id))
	wantCredits(2)
	p.shows("[data-id=ended]", id+"\t0\t2,500\tvoided")
	p.shows("#changes", "Added a credit to ann")
	p.shows("#changes", "Voided a credit of ann")

	reader := b.openProxied(t, s.page).signIn(readToken)
	reader.paste("#key", "ann")
	reader.shows("[data-id=credits]", "2,500")
	reader.want("!" + element("[data-id=void], [data-id=credit]"))
}

func customersBill(t *testing.T, b browser) {
	d := serveStored(t, t.TempDir(), "policies: {sold: {limits: [1000/year overage 500], durable: true, notify_at: [80, 100]}}")
	p := b.openProxied(t, d.Admin+"/").signIn(adminToken)
	p.shows("#policies", "notifies at 80%, 100%")
	p.want("!" + element("#notified") + ".checkVisibility()")

	var key string
	for lead, turn := 3*time.Second, (time.Time{}); time.Now().After(turn); lead *= 2 {
		key, turn = fmt.Sprint("acme-", lead), time.Now().Add(lead).UTC().Truncate(time.Second)
		d.Run("limits", "sold", key, "1000/week calendar from "+turn.Format(time.DateTime)+" rollover 2000 overage unlimited")
		d.Run("charge", "sold", key, "400")
	}
	p.paste("#key", key)
	p.shows("[data-id=periods]", "400\t400\t0\t0")
	wantSources := func(parts ...string) { p.shows("[data-id=sources]", strings.Join(parts, "\n")) }
	d.Run("credit", "sold", key, "300", "--id", "pay_16")
	d.Run("check", "sold", key, "--cost", "1950")
	d.Run("credit", "sold", key, "50000", "--id", "pay_17", "--expires", "2100-01-31")
	wantSources("Quota", "1,600 of 1,600", "Rolled over", "600", "Credit", "300 spent, 50,000 left", "Overage", "50, with no cap", "May still use", "any amount")
	p.shows("#notices", "80%")
	p.want(showing(verdict("sold"), "Passes") + ` && !/9,?223,?372|999,?999/.test(document.body.innerText)`)
	p.scrollTo("[data-id=credits]")
	p.snapshot("bill")
	p.dress(360, "dark")
	p.want("document.documentElement.scrollWidth <= innerWidth && result.scrollWidth <= result.clientWidth")
	p.scrollTo("[data-id=credits]")
	p.snapshot("bill-on-a-phone")
	p.dress(1280, "light")

	d.Run("check", "sold", "globex", "--cost", "1500")
	p.paste("#key", "globex")
	wantSources("Overage", "500 of 500", "May still use", "0")
	p.shows(under("sold"), "Refused until")
	p.click("#top-refresh")
	p.shows("#top", "globex")
	p.scrollTo("#notices")
	p.snapshot("notices")
}

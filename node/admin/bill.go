package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/notation"
	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/internal/rest/body"
	"github.com/ringfence/ringfence/limiter"
)

func (h *handler) addCredit(r *http.Request, req body.CreditRequest) (body.Status, error) {
	expires, err := req.Expires.Parse(time.Now())
	switch {
	case err != nil:
		return body.Status{}, err
	case req.Amount == nil:
		return body.Status{}, body.Required("amount")
	}
	credit := limiter.Credit{ID: req.ID, Amount: int64(*req.Amount), Expires: expires}
	answer, ended, err := h.changeCredit(r, req.CreditTarget, func(ctx context.Context, s subject) error { return s.AddCredit(ctx, s.key, credit) })
	if errors.Is(err, limiter.ErrIDReused) {
		return body.Status{}, rest.Failure{
			Status: http.StatusUnprocessableEntity, Code: "id_reused", Cause: fmt.Sprintf(`the credit %q was added before with another "amount"`, req.ID),
		}
	}
	if answer.Warning == "" && !slices.ContainsFunc(answer.Credits, func(c body.Credit) bool { return c.ID == req.ID }) {
		if answer.Warning = fmt.Sprintf("the key has nothing left of the credit %q", req.ID); ended != nil {
			answer.Warning += ", which is " + ended.State
		}
	}
	return answer, err
}

func (h *handler) voidCredit(r *http.Request, t body.CreditTarget) (body.Status, error) {
	answer, ended, err := h.changeCredit(r, t, func(ctx context.Context, s subject) error { return s.VoidCredit(ctx, s.key, t.ID) })
	switch {
	case ended == nil:
	case ended.Amount == 0:
		answer.Warning = fmt.Sprintf("the key has no credit %q; should one come, it is void", t.ID)
	case ended.Spent > 0:
		answer.Warning = fmt.Sprintf("%d of the credit's %d had been spent, and stays spent", ended.Spent, ended.Amount)
	}
	return answer, err
}

// changeCredit also gives the credit, if it is among those that ended last.
func (h *handler) changeCredit(r *http.Request, t body.CreditTarget, apply func(context.Context, subject) error) (body.Status, *body.EndedCredit, error) {
	if t.ID == "" {
		return body.Status{}, nil, body.Required("id")
	}
	answer, err := h.change(r, t.TierTarget, func(ctx context.Context, s subject) error {
		if err := h.refuseMistyped(ctx, s.policy); err != nil {
			return err
		}
		return apply(ctx, s)
	})
	if i := slices.IndexFunc(answer.EndedCredits, func(c body.EndedCredit) bool { return c.ID == t.ID }); i >= 0 {
		return answer, &answer.EndedCredits[i], err
	}
	return answer, nil, err
}

// refuseMistyped is for money, where a warning is not enough: a payment would go to nobody, or a bill be empty.
func (h *handler) refuseMistyped(ctx context.Context, policy string) error {
	if warning := h.spellingWarning(ctx, policy); warning != "" {
		return rest.Refuse(http.StatusNotFound, "%s", warning)
	}
	return nil
}

// describeBill adds a key's live credits and its periods to its status, and marks the limit that they are of.
func (s subject) describeBill(st limiter.Status, answer *body.Status) {
	for _, c := range st.Credits {
		answer.Credits = append(answer.Credits, body.Credit{ID: c.ID, Amount: c.Amount, Left: c.Left, Expires: c.Expires})
	}
	for _, p := range st.Periods {
		answer.Periods = append(answer.Periods, periodOf(p))
	}
	if s.inConfig && !s.Policy().Durable {
		return
	}
	var billed *body.Usage
	var longest time.Duration
	for i, u := range st.Usage {
		if u.Limit.Algorithm() == limiter.AlgorithmCalendar && !u.Displaced && u.Limit.Period() > longest {
			billed, longest = &answer.Usage[i], u.Limit.Period()
		}
	}
	if billed == nil {
		return
	}
	if billed.Billed = true; st.Current != nil {
		billed.Included, billed.FromCredit, billed.Overage = st.Current.Included, st.Current.FromCredit, st.Current.Overage
	}
}

func endedCredits(st limiter.Status) (all []body.EndedCredit) {
	for _, c := range st.EndedCredits {
		state := "expired"
		if c.Voided {
			state = "voided"
		} else if c.Spent >= c.Amount {
			state = "spent"
		}
		all = append(all, body.EndedCredit{ID: c.ID, Amount: c.Amount, Spent: c.Spent, State: state, Ended: c.Ended})
	}
	return all
}

func periodOf(p limiter.Period) body.Period {
	return body.Period{
		Limit: p.Limit.String(), Start: p.Start, End: p.End,
		Used: p.Used, Included: p.Included, FromCredit: p.FromCredit, Overage: p.Overage,
	}
}

func (h *handler) periods(r *http.Request, q body.PeriodsQuery) (body.Periods, error) {
	ctx := r.Context()
	p, err := h.find(q.Policy)
	if err != nil {
		return body.Periods{}, err
	}
	since, err := parseSince(q.Since)
	if err != nil {
		return body.Periods{}, err
	}
	after, err := notation.ParseKey(q.After)
	if err != nil {
		return body.Periods{}, rest.BadRequest(`"after": %v`, err)
	}
	done, err := h.startListing(ctx)
	if err != nil {
		return body.Periods{}, err
	}
	defer done()
	answer, last := body.Periods{Policy: q.Policy, Periods: []body.KeyPeriod{}}, after
	for period, err := range p.Limiter.PeriodsAfter(ctx, since.earliest(), after) {
		switch {
		case err != nil:
			return body.Periods{}, err
		case !since.precedes(period.End):
			continue
		case len(answer.Periods) >= q.Count && period.Key != last:
			answer.Next = notation.Key(last)
			return answer, nil
		}
		answer.Periods, last = append(answer.Periods, body.KeyPeriod{Key: body.KeyOf(period.Key), Period: periodOf(period)}), period.Key
	}
	if last == "" {
		return answer, h.refuseMistyped(ctx, q.Policy)
	}
	return answer, nil
}

// since is where a bill begins. A date stands for its start in each limit's zone. Were it taken in
// UTC, a month that ends at midnight in New York would be on the next month's bill too.
type since struct {
	at       time.Time
	dateOnly bool
}

func parseSince(text string) (since, error) {
	if text == "" {
		return since{}, body.Required("since")
	}
	at, dateOnly, ok := body.ParseTime(text)
	if !ok {
		return since{}, rest.BadRequest(`"since": %.64q is not a date such as 2026-01-31, or a time such as 2026-01-31T18:00:00Z`, text)
	}
	return since{at, dateOnly}, nil
}

// earliest is no later than s in any zone.
func (s since) earliest() time.Time {
	if s.dateOnly {
		return s.at.AddDate(0, 0, -1)
	}
	return s.at
}

func (s since) precedes(end time.Time) bool {
	if !s.dateOnly {
		return end.After(s.at)
	}
	// The window's last instant tells its day, even where a change of the clocks skips midnight.
	year, month, day := end.Add(-time.Nanosecond).Date()
	return !time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Before(s.at)
}

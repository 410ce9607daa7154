package export

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// credit is a state.Credit.
type credit struct {
	ID      string `json:"id"`
	Amount  int64  `json:"amount"`
	Expires Time   `json:"expires"`
	Added   Time   `json:"added,omitzero"`
	Voided  Time   `json:"voided,omitzero"`
	Drawn   Time   `json:"drawn,omitzero"`
	Closed  int64  `json:"spent_earlier,omitzero"`
	Through Time   `json:"earlier_kept_until,omitzero"`
	Version ID     `json:"earlier_version,omitzero"`
}

// bill is a state.Bill.
type bill struct {
	Limit    Limit     `json:"limit"`
	Ends     Time      `json:"ends"`
	Version  ID        `json:"version"`
	Role     string    `json:"role,omitempty"`
	Draws    []draw    `json:"draws,omitempty"`
	Carried  int64     `json:"carried,omitzero"`
	Fresh    bool      `json:"fresh,omitzero"`
	NotifyAt []int     `json:"notify_at,omitempty"`
	Notified int       `json:"notified,omitzero"`
	Then     reversion `json:"then,omitzero"`
}

type reversion struct {
	At       Time  `json:"at"`
	N        int64 `json:"quota"`
	Rollover int64 `json:"rollover"`
}

type draw struct {
	From   string `json:"from"`
	Credit string `json:"id,omitempty"`
	Units  int64  `json:"units"`
}

// archived is a state.Archived.
type archived struct {
	Limit      Limit `json:"limit"`
	Ends       Time  `json:"ends"`
	Included   int64 `json:"included"`
	FromCredit int64 `json:"from_credit"`
	Overage    int64 `json:"overage"`
	Window     ID    `json:"window"`
	Changed    Time  `json:"changed"`
}

func roles() []string {
	return []string{state.InForce: "", state.Displaced: "displaced", state.Superseded: "superseded"}
}

func sources() []string {
	return []string{
		state.FromQuota: "quota", state.FromGrant: "grant", state.FromCredit: "credit",
		state.AsOverage: "overage", state.AsDebt: "debt", state.Elsewhere: "elsewhere",
	}
}

func (v *view) showAccount(a *state.Account) {
	for _, c := range a.Credits {
		v.Credits = append(v.Credits, credit{c.ID, c.Amount, Time(c.Expires), Time(c.Added), Time(c.Voided), Time(c.Drawn), c.Closed, Time(c.Through), ID(c.Version)})
	}
	for _, b := range a.Bills {
		then := reversion{Time(b.Then.At), b.Then.N, b.Then.Rollover}
		shown := bill{Limit{Limit: *b.Limit}, Time(b.End), ID(b.Version), roles()[b.Role], nil, b.Carried, b.Fresh, b.NotifyAt, b.Notified, then}
		for _, d := range b.Draws {
			shown.Draws = append(shown.Draws, draw{sources()[d.Source], d.Credit, d.Units})
		}
		v.Bills = append(v.Bills, shown)
	}
	for _, p := range a.Archived {
		v.Archived = append(v.Archived, archived{Limit{Limit: *p.Limit}, Time(p.End), p.Included, p.FromCredit, p.Overage, ID(p.First), Time(p.Latest)})
	}
}

func (v *view) readAccount(s *state.State, f *File) error {
	if len(v.Credits) > state.MaxCredits || len(v.Bills) > state.MaxBills || len(v.Archived) > state.MaxArchived {
		return errors.New("it has too many credits, bills or archived periods")
	}
	for _, c := range v.Credits {
		if c.ID == "" || len(c.ID) > spec.MaxNameBytes || c.Expires == 0 || min(c.Amount, c.Closed, int64(c.Version)) < 0 || (c.Amount == 0) != (c.Added == 0) || max(c.Added, c.Voided) == 0 {
			return fmt.Errorf("the credit %.40q needs an id of up to %d bytes, expires, and either voided or a positive amount and added", c.ID, spec.MaxNameBytes)
		}
		read := state.Credit{
			ID: c.ID, Amount: c.Amount, Expires: int64(c.Expires), Closed: c.Closed, Through: int64(c.Through), Version: int64(c.Version),
			Added: state.Stamp(c.Added), Voided: state.Stamp(c.Voided), Drawn: state.Stamp(c.Drawn),
		}
		s.OpenAccount().PutCredit(read)
		s.Clock = max(s.Clock, read.Added, read.Voided)
	}
	for i := range v.Bills {
		b := &v.Bills[i]
		if err := f.Parse(&b.Limit); err != nil {
			return err
		}
		if err := b.addTo(s.OpenAccount()); err != nil {
			return fmt.Errorf("a bill of %q: %w", b.Limit, err)
		}
	}
	for _, p := range v.Archived {
		if err := f.Parse(&p.Limit); err != nil {
			return err
		}
		if p.Limit.Kind != spec.Calendar || min(p.Ends, p.Changed) == 0 || min(p.Included, p.FromCredit, p.Overage) < 0 {
			return errors.New("an archived period needs a calendar limit, ends, changed, and no negative figure")
		}
		s.OpenAccount().Archive(state.Archived{
			Limit: &p.Limit.Limit, End: int64(p.Ends), Included: p.Included, FromCredit: p.FromCredit, Overage: p.Overage,
			First: state.Stamp(p.Window), Latest: state.Stamp(p.Changed),
		})
	}
	return nil
}

func (v *bill) addTo(a *state.Account) error {
	role := slices.Index(roles(), v.Role)
	if role < 0 || v.Limit.Kind != spec.Calendar || v.Ends == 0 || min(int64(v.Version), v.Carried, v.Then.N, v.Then.Rollover) < 0 || len(v.Draws) > state.MaxDraws {
		return fmt.Errorf("it needs a calendar limit, ends, no negative figure, up to %d draws, and no role but %q", state.MaxDraws, roles()[1:])
	}
	b := state.Bill{
		Limit: &v.Limit.Limit, End: int64(v.Ends), Version: int64(v.Version), Role: state.Role(role),
		Carried: v.Carried, Fresh: v.Fresh, NotifyAt: v.NotifyAt, Notified: v.Notified,
		Then: state.Reversion{At: int64(v.Then.At), N: v.Then.N, Rollover: v.Then.Rollover},
	}
	for _, d := range v.Draws {
		source := slices.Index(sources(), d.From)
		if source < 0 || d.Units < 1 || d.Credit != "" && state.Source(source) != state.FromCredit {
			return fmt.Errorf("a draw needs units of at least 1 and a from among %q, and only a credit has an id", sources())
		}
		b.Draw(state.Draw{Source: state.Source(source), Credit: d.Credit, Units: d.Units})
	}
	a.PutBill(&b)
	return nil
}

package body

import (
	"strings"
	"time"

	"github.com/ringfence/ringfence/internal/notation"
	"github.com/ringfence/ringfence/internal/rest"
)

// CreditTarget is one credit of one key, and the body of POST /v1/credits/void.
type CreditTarget struct {
	TierTarget
	ID string `json:"id" example:"pay_17" doc:"Names the credit, as a payment's ID does."`
}

// CreditRequest is the body of POST /v1/credits.
type CreditRequest struct {
	CreditTarget
	Amount  *rest.Whole `json:"amount" minimum:"1" example:"5000"`
	Expires Expiry      `json:"expires,omitempty" example:"90d" doc:"A time as in RFC 3339, the start of a date in UTC, or a length of time from now. By default it never expires."`
}

// Credit is one of a key's credits.
type Credit struct {
	ID      string    `json:"id"`
	Amount  int64     `json:"amount"`
	Left    int64     `json:"left"`
	Expires time.Time `json:"expires,omitzero" required:"false" doc:"Left out if it never does."`
}

// EndedCredit is a credit of which nothing is left.
type EndedCredit struct {
	ID     string    `json:"id"`
	Amount int64     `json:"amount" doc:"It is 0 if the credit was voided and never added."`
	Spent  int64     `json:"spent"`
	State  string    `json:"state" doc:"One of spent, expired and voided."`
	Ended  time.Time `json:"ended"`
}

// Period is a window that has ended, and what to bill for it.
type Period struct {
	Limit      string    `json:"limit"`
	Start      time.Time `json:"start" doc:"In the limit's zone, as end is."`
	End        time.Time `json:"end"`
	Used       int64     `json:"used" doc:"The sum of included, from_credit and overage."`
	Included   int64     `json:"included"`
	FromCredit int64     `json:"from_credit"`
	Overage    int64     `json:"overage"`
}

// PeriodsQuery is the parameters of GET /v1/periods.
type PeriodsQuery struct {
	Policy string `query:"policy" required:"true" example:"api"`
	Since  string `query:"since" required:"true" example:"2026-01-01" doc:"List the windows that ended after this: a time as in RFC 3339, or the start of a date in each limit's own zone."`
	Count  int    `query:"count" default:"1000" minimum:"1" maximum:"10000" doc:"A page ends with the key that brings it to this many periods."`
	After  string `query:"after" doc:"The next of the page before."`
}

// Periods answers GET /v1/periods.
type Periods struct {
	Policy  string      `json:"policy"`
	Next    string      `json:"next,omitempty" doc:"Present if the bill goes on: pass it as after."`
	Periods []KeyPeriod `json:"periods"`
}

// KeyPeriod is one of Periods.
type KeyPeriod struct {
	Key
	Period
}

// ParseTime reads a time with its offset, or a date, which gives its start in UTC.
func ParseTime(text string) (t time.Time, dateOnly, ok bool) {
	text = strings.ToUpper(strings.TrimSpace(text))
	if t, err := time.Parse(time.DateOnly, text); err == nil {
		return t, true, true
	}
	// SQL and Python put a space for the T, and a query turns the plus of an offset into a space.
	t, err := time.Parse(time.RFC3339, strings.Replace(spaceAsT(text), " ", "+", 1))
	return t, false, err == nil
}

func spaceAsT(text string) string {
	if at := len(time.DateOnly); len(text) > at && text[at] == ' ' {
		return text[:at] + "T" + text[at+1:]
	}
	return text
}

// Expiry is when a credit ends, as text.
type Expiry string

// Parse reads the field "expires". The zero Time is never.
func (e Expiry) Parse(now time.Time) (time.Time, error) {
	switch strings.ToLower(strings.TrimSpace(string(e))) {
	case "", "never", "forever":
		return time.Time{}, nil
	}
	if t, _, ok := ParseTime(string(e)); ok {
		return t, nil
	}
	if d, err := notation.ParseDuration(string(e)); err == nil && d > 0 {
		return now.Add(d), nil
	}
	return time.Time{}, rest.BadRequest(`"expires": %.64q is not such as 2027-01-31, 2027-01-31T18:00:00Z, 90d or never`, string(e))
}

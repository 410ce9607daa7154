package spec

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// Kind is a limit's algorithm. The numbers travel between members.
type Kind uint8

// The algorithms.
const (
	Fixed Kind = iota + 1
	Calendar
	Sliding
	Token
	Leaky
	Concurrent
)

// Limit is one quota. Fields that its Kind does not use are zero.
type Limit struct {
	Kind    Kind
	Unit    Unit          // Calendar
	PerCall bool          // each request counts 1, whatever its cost
	Every   int32         // Calendar: the units in a window. One is kept as 0, so that equal limits are ==.
	N       int64         // units for each period
	Per     time.Duration // the period, or a slot's ttl
	Burst   int64         // Token
	Zone    string        // Calendar, as ZoneName spells it
	From    int64         // Calendar: the clock reading that its windows are counted from

	Overage  int64 // Calendar: what is admitted beyond quota and credit; it may be Unlimited
	Rollover int64 // Calendar: the most that a window takes over from the one before
}

// Quota is the most that can be used at one time, and so the largest cost.
func (l *Limit) Quota() int64 {
	if l.Kind == Token && l.N > 0 {
		return l.Burst
	}
	return l.N
}

// Counted is what the limit counts for one request of a cost.
func (l *Limit) Counted(cost int64) int64 {
	if l.PerCall {
		return min(cost, 1)
	}
	return cost
}

// SharesCounter reports whether two limits count the same usage, as one limit
// does in two tiers.
func (l *Limit) SharesCounter(o *Limit) bool {
	return l == o || l.samePeriod(o) && (l.From == o.From || l.phase() == o.phase())
}

func (l *Limit) samePeriod(o *Limit) bool {
	return l.Kind == o.Kind && l.PerCall == o.PerCall && l.Per == o.Per && l.Unit == o.Unit && l.Units() == o.Units() && l.Zone == o.Zone
}

// Check says what is wrong with a limit, leaving aside whether its zone exists.
func (l *Limit) Check() error {
	switch {
	case l.Kind < Fixed || l.Kind > Concurrent:
		return errors.New("it has no algorithm: make it with a function such as FixedWindow")
	case l.N < 0:
		return fmt.Errorf("the quota %d is negative", l.N)
	case l.Kind == Token && (l.Burst < 0 || l.Burst == 0 && l.N > 0):
		return fmt.Errorf("the burst %d must be at least 1", l.Burst)
	case l.Kind == Concurrent && l.N > MaxSlots:
		return fmt.Errorf("%d slots is over the limit of %d", l.N, MaxSlots)
	case l.Kind == Calendar:
		return l.checkCalendar()
	case l.Per <= 0:
		return fmt.Errorf("the period %v must be positive", l.Per)
	case l.Per > MaxPeriod:
		return fmt.Errorf("the period %v is over the limit of 100 years", l.Per)
	case l.Unit != 0 || l.Zone != "":
		return errors.New("only a calendar limit has a unit or a zone")
	case l.From != 0:
		return errors.New("only a calendar limit can start from a date")
	case l.Every != 0:
		return errors.New("only a calendar limit has windows of several units")
	case l.Overage != 0 || l.Rollover != 0:
		return errors.New("only a calendar limit can have overage or rollover")
	}
	return nil
}

func (l *Limit) checkCalendar() error {
	switch {
	case l.Unit < Second || l.Unit > Year || l.Per != 0:
		return fmt.Errorf("the calendar unit %d is none of Second to Year", l.Unit)
	case l.From < 0 || l.From > maxReading:
		return errors.New("the date that it starts from must be in the years 1 to 9999")
	case l.Every < 0 || l.Units() > l.mostUnits():
		return fmt.Errorf("a window must be from 1 to %d %ss", l.mostUnits(), l.Unit)
	case l.Overage < 0:
		return fmt.Errorf("the overage %d is negative", l.Overage)
	case l.Rollover < 0:
		return fmt.Errorf("the rollover %d is negative", l.Rollover)
	case len(l.Zone) > MaxNameBytes:
		return fmt.Errorf("the zone's name is over the limit of %d bytes", MaxNameBytes)
	}
	return nil
}

// Meter is a checked Limit, ready to count with.
type Meter struct {
	Limit
	zone     *time.Location
	IsBilled bool // it is the Billed of its Policy
	IsPacer  bool // it is one of the Pacers of a Slowdown
	Place    int  // among its policy's limits. A pacer has that of the limit which it paces.

	// Withheld is the part of a billed quota that may not be used for now. The bill includes it all the same.
	Withheld int64
	Unraised *Limit // a billed limit as it was written, if an override has raised it
	Full     int64  // the quota before a backoff lowered it, or 0

	// latest is the latest window that Span gave, packed. Reckoning one takes longer than the rest of a rule.
	latest atomic.Uint64
}

// Quota is the limit's, less what is withheld.
func (m *Meter) Quota() int64 { return m.Limit.Quota() - m.Withheld }

// Room is how much of the quota must be free for a request of a cost. A cost that only a backoff
// has put over the quota passes when all of that is free.
func (m *Meter) Room(cost int64) int64 {
	if cost = m.Counted(cost); cost <= m.Full {
		return min(cost, m.Quota())
	}
	return cost
}

// NewMeter checks a limit, and loads its zone.
func NewMeter(l Limit) (*Meter, error) {
	if err := l.Check(); err != nil {
		return nil, err
	}
	m := &Meter{Limit: l}
	if l.Kind != Calendar {
		return m, nil
	}
	var err error
	m.zone, err = loadZone(l.Zone)
	return m, err
}

// IsBucket reports whether time drains the limit's usage, and does not end it.
func (l *Limit) IsBucket() bool { return l.Kind == Token || l.Kind == Leaky }

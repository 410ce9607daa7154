package limiter

import (
	"math"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
)

// Limit is one quota and the way to count it. Limits are comparable, and [New]
// checks them. Two with the same algorithm, period, zone and windows count the same usage.
type Limit struct{ spec spec.Limit }

// Unit is a period of the calendar.
type Unit uint8

// The units of a [Calendar] limit. Weeks start on Monday.
const (
	Second = Unit(spec.Second)
	Minute = Unit(spec.Minute)
	Hour   = Unit(spec.Hour)
	Day    = Unit(spec.Day)
	Week   = Unit(spec.Week)
	Month  = Unit(spec.Month)
	Year   = Unit(spec.Year)
)

// String is the unit's name, such as "month".
func (u Unit) String() string { return spec.Unit(u).String() }

// FixedWindow admits n in a window that opens at the key's first charged request
// and lasts per.
func FixedWindow(n int64, per time.Duration) Limit {
	return Limit{spec.Limit{Kind: spec.Fixed, N: n, Per: per}}
}

// Calendar admits n in each unit of the calendar in zone; nil is UTC. The zone travels
// by name, so it must be a fixed offset or one that [time.LoadLocation] knows.
// [time.Local] means the zone of whichever member is the key's primary.
func Calendar(n int64, unit Unit, zone *time.Location) Limit {
	return Limit{spec.Limit{Kind: spec.Calendar, N: n, Unit: spec.Unit(unit), Zone: spec.ZoneName(zone)}}
}

// SlidingWindow never admits more than n in any span of per. It frees a unit at
// most per/10 late.
func SlidingWindow(n int64, per time.Duration) Limit {
	return Limit{spec.Limit{Kind: spec.Sliding, N: n, Per: per}}
}

// TokenBucket holds up to burst tokens, starts full, and gains n in each per.
func TokenBucket(n int64, per time.Duration, burst int64) Limit {
	return Limit{spec.Limit{Kind: spec.Token, N: n, Per: per, Burst: burst}}
}

// LeakyBucket spaces requests evenly, per/n apart. A cost of up to n passes when it
// is due, and delays the next request by that many gaps. It suits [Limiter.Wait].
func LeakyBucket(n int64, per time.Duration) Limit {
	return Limit{spec.Limit{Kind: spec.Leaky, N: n, Per: per}}
}

// Concurrent has n slots. A request takes as many as its cost, and keeps them until
// [Decision.Release], or for ttl if its caller dies.
func Concurrent(n int64, ttl time.Duration) Limit {
	return Limit{spec.Limit{Kind: spec.Concurrent, N: n, Per: ttl}}
}

// From starts a Calendar's windows at anchor, to the second, on the clock of the limit's
// zone. A month from January 31 turns on February 28, and then on March 31. The windows
// run back before anchor too. [New] refuses it on any other algorithm.
func (l Limit) From(anchor time.Time) Limit { return Limit{l.spec.Anchored(anchor)} }

// Every makes a Calendar's windows n units long, up to 10 years and 100,000 units: 3 months are a quarter.
// Without [Limit.From] they count from January 1970, and weeks from its first Monday.
func (l Limit) Every(n int) Limit { return Limit{l.spec.Spanning(int64(n))} }

// PerCall counts 1 for each request, whatever its cost, so that one policy can limit both requests and
// tokens. Its usage is apart from that of the same limit without it. Settle leaves the count as it is, and a
// positive Charge counts as one request. It does not work with Lease.
func (l Limit) PerCall() Limit {
	l.spec.PerCall = true
	return l
}

// IsPerCall reports whether the limit came from [Limit.PerCall].
func (l Limit) IsPerCall() bool { return l.spec.PerCall }

// Unlimited is an Overage or a Rollover with no bound.
const Unlimited int64 = math.MaxInt64

// Overage admits n in each window beyond the quota and the key's credits, to be billed afterwards.
// It needs a Durable policy, and goes on the Calendar limit with the longest period.
func (l Limit) Overage(n int64) Limit {
	l.spec.Overage = n
	return l
}

// Rollover adds what a window leaves unused, its own rollover included, to the next, up to most.
// It needs a Durable policy, and goes on the Calendar limit with the longest period.
func (l Limit) Rollover(most int64) Limit {
	l.spec.Rollover = most
	return l
}

// Algorithm is the way that a limit counts.
type Algorithm uint8

// The algorithms, each named for the function that makes it. The zero Limit has none.
const (
	AlgorithmFixedWindow   = Algorithm(spec.Fixed)
	AlgorithmCalendar      = Algorithm(spec.Calendar)
	AlgorithmSlidingWindow = Algorithm(spec.Sliding)
	AlgorithmTokenBucket   = Algorithm(spec.Token)
	AlgorithmLeakyBucket   = Algorithm(spec.Leaky)
	AlgorithmConcurrent    = Algorithm(spec.Concurrent)
)

// String is the algorithm's name, such as "fixed_window".
func (a Algorithm) String() string {
	if a < AlgorithmFixedWindow || a > AlgorithmConcurrent {
		return "unknown algorithm"
	}
	return [...]string{"fixed_window", "calendar", "sliding_window", "token_bucket", "leaky_bucket", "concurrent"}[a-1]
}

// Algorithm is the way that l counts.
func (l Limit) Algorithm() Algorithm { return Algorithm(l.spec.Kind) }

// Quota is the most that can be used at one time: the limit's n, or a TokenBucket's burst.
func (l Limit) Quota() int64 { return l.spec.Quota() }

// Rate is the limit's n. It differs from Quota only for a TokenBucket.
func (l Limit) Rate() int64 { return l.spec.N }

// Period is the limit's per, or a Concurrent's ttl. For a Calendar it is a window's usual
// length, with 30 days for a month; [Usage] has the true length of the current window.
func (l Limit) Period() time.Duration { return l.spec.Period() }

// Unit is a Calendar's unit, and 0 for any other limit.
func (l Limit) Unit() Unit { return Unit(l.spec.Unit) }

// Units is how many of its Unit a Calendar's window lasts, and 0 for any other limit.
func (l Limit) Units() int {
	if l.spec.Kind != spec.Calendar {
		return 0
	}
	return int(l.spec.Units())
}

// MaxOverage is what [Limit.Overage] set.
func (l Limit) MaxOverage() int64 { return l.spec.Overage }

// MaxRollover is what [Limit.Rollover] set.
func (l Limit) MaxRollover() int64 { return l.spec.Rollover }

// Zone names a Calendar's zone, such as "UTC", "Europe/Paris", "UTC+05:30" or "Local".
// It is "" for any other limit.
func (l Limit) Zone() string {
	if l.spec.Kind == spec.Calendar && l.spec.Zone == "" {
		return "UTC"
	}
	return l.spec.Zone
}

// Anchor is what [Limit.From] set, or the zero Time.
func (l Limit) Anchor() time.Time { return l.spec.Anchor() }

// ParseLimit reads a limit, whatever its letter case and spacing:
//
//	100/min                         FixedWindow; also "100 per minute"
//	5/10s                           FixedWindow
//	100/min sliding                 SlidingWindow
//	10/s burst 20                   TokenBucket
//	10/s paced                      LeakyBucket
//	1000/day calendar Europe/Paris  Calendar; UTC without a zone
//	100000/month                    Calendar, as months and years always are
//	100000/month from 2026-01-31    Calendar with From; a time of day may follow
//	1000/3 months                   Calendar with Every; also "1000/quarter"
//	500/2 weeks from 2026-01-05     the same; "500/2 weeks" alone is a FixedWindow
//	1000/month overage 500          Calendar with Overage; also "overage unlimited"
//	1000/month rollover 2000        Calendar with Rollover
//	8 concurrent ttl 30s            Concurrent
//	1000/min per call               any of these with PerCall
//
// It also reads "10r/s", "100 requests/minute", "60 rpm", "1k/day", "1,000/day" and "0.5/s".
func ParseLimit(text string) (Limit, error) {
	l, err := spec.Parse(text)
	return Limit{l}, err
}

// String gives text that [ParseLimit] reads, or "" for the zero Limit.
func (l Limit) String() string { return l.spec.String() }

// MarshalText gives the same text as String.
func (l Limit) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText reads what MarshalText wrote, and whatever [ParseLimit] reads.
func (l *Limit) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		*l = Limit{}
		return nil
	}
	parsed, err := ParseLimit(string(text))
	if err == nil {
		*l = parsed
	}
	return err
}

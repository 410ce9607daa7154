package export

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// Time is Unix time in nanoseconds, written in RFC 3339. It is 0 where a line has none.
type Time int64

// Forever is the time that never comes.
const Forever = Time(spec.Forever)

const foreverText = "forever"

// TimeOf gives an instant by now's wall clock.
func TimeOf(instant time.Duration, now state.Now) Time {
	if instant == spec.Forever {
		return Forever
	}
	return max(spec.Plus(Time(now.Wall), Time(spec.Plus(instant, -now.Mono))), 1)
}

// Instant undoes TimeOf.
func (t Time) Instant(now state.Now) time.Duration {
	if t == Forever {
		return spec.Forever
	}
	return spec.Plus(now.Mono, time.Duration(int64(t)-now.Wall))
}

// MarshalText implements encoding.TextMarshaler.
func (t Time) MarshalText() ([]byte, error) {
	if t == Forever {
		return []byte(foreverText), nil
	}
	return time.Unix(0, int64(t)).UTC().MarshalText()
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Time) UnmarshalText(text []byte) error {
	var read time.Time
	switch err := read.UnmarshalText(text); {
	case err != nil && strings.EqualFold(string(text), foreverText):
		*t = Forever
	case err != nil:
		return fmt.Errorf("%.40q must be a time such as 2026-01-31T09:30:00Z", text)
	case read.UnixNano() <= 0 || !time.Unix(0, read.UnixNano()).Equal(read):
		return fmt.Errorf("%s must be in the years 1970 to 2261", text)
	default:
		*t = Time(read.UnixNano())
	}
	return nil
}

// ID is written in hexadecimal, because many readers of JSON round a number of 64 bits.
type ID uint64

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return strconv.AppendUint(nil, uint64(id), 16), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) error {
	n, err := strconv.ParseUint(string(text), 16, 64)
	if *id = ID(n); err != nil {
		return fmt.Errorf("%.40q must be up to 16 hexadecimal digits", text)
	}
	return nil
}

// Limit is written as text. One that has been read is good only after [File.Parse].
type Limit struct {
	spec.Limit
	text string
}

// MarshalText implements encoding.TextMarshaler.
func (l Limit) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (l *Limit) UnmarshalText(text []byte) error {
	l.text = string(text)
	return nil
}

// File is what the lines of one export share.
type File struct {
	Began Time
	Now   state.Now // the clocks that its keys are put on

	limits *simplelru.LRU[string, spec.Limit] // parsing one takes as long as the rest of a line
}

// Parse makes a limit of its text, unless it is one already.
func (f *File) Parse(l *Limit) (err error) {
	if l.Kind != 0 {
		return nil
	}
	if f.limits == nil {
		f.limits, _ = simplelru.NewLRU[string, spec.Limit](1<<12, nil) // a positive size cannot fail
	}
	var known bool
	if l.Limit, known = f.limits.Get(l.text); !known {
		if l.Limit, err = spec.Parse(l.text); err == nil {
			f.limits.Add(l.text, l.Limit)
		}
	}
	return err
}

// Plan checks the limits that a key has as its own.
func (f *File) Plan(limits []Limit) (*spec.Policy, error) {
	plain := make([]spec.Limit, len(limits))
	for i, l := range limits {
		if err := f.Parse(&l); err != nil {
			return nil, err
		}
		plain[i] = l.Limit
	}
	return spec.NewPlan(plain)
}

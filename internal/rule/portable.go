package rule

import (
	"fmt"
	"time"
)

// Portable is a State as a person can read it, for JSON. It depends on no member's clock: times
// are in RFC 3339, an end may be "forever", and limits are text. Exports keep this form, so a
// field never changes its meaning.
type Portable struct {
	Usage     []portableCounter `json:"usage,omitempty"`
	Ledgers   []portableLedger  `json:"ledgers,omitempty"`
	Grants    []portableGrant   `json:"grants,omitempty"`
	OwnLimits *portableOwn      `json:"own_limits,omitempty"`
	Lock      *portableLock     `json:"lock,omitempty"`
	Pause     *portablePause    `json:"pause,omitempty"`
	Writes    []portableWrite   `json:"writes,omitempty"`
	Origin    string            `json:"origin,omitempty"` // lets earlier admissions be settled
}

type portableCounter struct {
	Limit   string           `json:"limit"`
	Used    int64            `json:"used"`
	Part    int64            `json:"part,omitempty"` // of one more unit in a bucket, over its period in nanoseconds
	Since   string           `json:"since,omitempty"`
	Ends    string           `json:"ends,omitempty"`    // Calendar
	Charges []portableCharge `json:"charges,omitempty"` // Sliding and Concurrent, whose Used is their sum
}

type portableCharge struct {
	At    string `json:"at"`
	Units int64  `json:"units"`
	Slot  string `json:"slot,omitempty"`
}

type portableLedger struct {
	Limit     string          `json:"limit"`
	Used      int64           `json:"used"` // what the rest adds up to
	Starts    string          `json:"starts"`
	Ends      string          `json:"ends"`
	KeptUntil string          `json:"kept_until"`
	SetAt     string          `json:"set_at,omitempty"`
	SetTo     int64           `json:"set_to,omitempty"`
	Terms     []portableEntry `json:"terms,omitempty"`
}

type portableEntry struct {
	Term      string `json:"term"`
	Units     int64  `json:"units"`
	Seq       int64  `json:"seq"`
	Began     string `json:"began,omitempty"` // a fold has none
	Last      string `json:"last"`
	Erased    int64  `json:"erased,omitempty"`
	ErasedSeq int64  `json:"erased_seq,omitempty"`
}

type portableGrant struct {
	Limit string `json:"limit"`
	Extra int64  `json:"extra"`
	Ends  string `json:"ends"`
	Term  string `json:"term"`
	Began string `json:"began"`
	Last  string `json:"last"`
}

type portableOwn struct {
	Limits []string `json:"limits"`
	Until  string   `json:"until"`
	SetAt  string   `json:"set_at"`
}

type portableLock struct {
	Until    string `json:"until"`
	Forgiven string `json:"forgiven"`
	Offences int32  `json:"offences,omitempty"`
	ByHand   bool   `json:"by_hand,omitempty"`
	SetAt    string `json:"set_at,omitempty"`
}

type portablePause struct {
	Until string `json:"until"`
	SetAt string `json:"set_at"`
}

type portableWrite struct {
	Write     string `json:"write"`
	Limit     string `json:"limit,omitempty"`
	At        string `json:"at"`
	KeptUntil string `json:"kept_until"`
}

const foreverText = "forever"

func (w write) String() string {
	return [...]string{wroteReset: "reset", wroteUnlock: "unlock", wroteLimits: "limits", wroteUsed: "used"}[w]
}

// Portable gives what matters of the state, slots included. It needs now.Wall.
func (s *State) Portable(now Now) Portable {
	p := Portable{Origin: idText(uint64(s.Origin-now.Mono) + uint64(now.Wall))}
	for i := range s.Len() {
		if c := s.At(i); c.Live(now) && !s.showsTotal(c, now) {
			p.Usage = append(p.Usage, c.portable(now))
		}
	}
	for _, l := range s.ledgers() {
		if l.keep > now.Wall {
			p.Ledgers = append(p.Ledgers, l.portable())
		}
	}
	if r, ok := s.Record(now); ok {
		p.Lock = &portableLock{now.text(r.Until), now.text(r.Clear), r.Offences, r.ByHand, stampText(s.lockStamp(now))}
	}
	if s.managed() != nil {
		p.addManaged(s, now)
	}
	return p
}

func (p *Portable) addManaged(s *State, now Now) {
	m := s.managed()
	if o := s.own(now); o != nil {
		p.OwnLimits = &portableOwn{Limits: []string{}, Until: endText(o.until), SetAt: wallText(o.stamp)}
		for _, l := range o.limits {
			p.OwnLimits.Limits = append(p.OwnLimits.Limits, l.String())
		}
	}
	for _, g := range m.grants {
		if left := g.left(now); left > 0 {
			ends := endText(plus(now.Wall, int64(left)))
			p.Grants = append(p.Grants, portableGrant{g.limit.String(), g.units, ends, idText(g.term), wallText(g.began), wallText(g.stamp)})
		}
	}
	if s.PausedFor(now) > 0 {
		p.Pause = &portablePause{now.text(m.pause.until), wallText(m.pause.stamp)}
	}
	for _, t := range m.tombstones {
		if t.until <= now.Wall {
			continue
		}
		w := portableWrite{Write: t.kind.String(), At: wallText(t.stamp), KeptUntil: wallText(t.until)}
		if t.kind == wroteUsed {
			w.Limit = t.limit.String()
		}
		p.Writes = append(p.Writes, w)
	}
}

func (c *Counter) portable(now Now) portableCounter {
	p := portableCounter{Limit: c.Limit.String(), Used: c.Used}
	if c.Limit.Kind != Concurrent {
		p.Since = now.text(c.Since)
	}
	switch c.Limit.Kind {
	case Calendar:
		p.Ends = wallText(c.EndOrPart)
	case Token, Leaky:
		p.Part = c.EndOrPart
	case Sliding, Concurrent:
		batches := c.Batches(now)
		p.Used = sumUnits(batches)
		for _, m := range batches {
			charge := portableCharge{At: now.text(m.At), Units: m.Units}
			if c.Limit.Kind == Concurrent {
				charge.Slot = idText(m.Slot)
			}
			p.Charges = append(p.Charges, charge)
		}
	}
	return p
}

func (l *ledger) portable() portableLedger {
	p := portableLedger{
		Limit: l.limit.String(), Used: l.used(), Starts: wallText(l.start), Ends: wallText(l.end),
		KeptUntil: wallText(l.keep), SetAt: stampText(l.setAt), SetTo: l.base,
	}
	for _, e := range l.entries {
		p.Terms = append(p.Terms, portableEntry{
			Term: idText(e.term), Units: e.charged.units, Seq: e.charged.seq, Began: stampText(e.began), Last: wallText(e.last),
			Erased: e.erased.units, ErasedSeq: e.erased.seq,
		})
	}
	return p
}

// idText is hexadecimal, because many readers of JSON round a number of 64 bits.
func idText(id uint64) string { return fmt.Sprintf("%016x", id) }

func wallText(wall int64) string { return time.Unix(0, wall).UTC().Format(time.RFC3339Nano) }

func stampText(stamp int64) string {
	if stamp == 0 {
		return ""
	}
	return wallText(stamp)
}

func endText(wall int64) string {
	if wall == int64(Forever) {
		return foreverText
	}
	return wallText(wall)
}

// text gives an instant by the wall clock.
func (now Now) text(t time.Duration) string {
	if t > now.Mono {
		return endText(plus(now.Wall, int64(now.Until(t))))
	}
	return wallText(now.Wall - int64(now.Mono-max(t, now.Mono-longAgo)))
}

package rule

import (
	"cmp"
	"errors"
	"math"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// books is a naive model of a monthly plan. It lists who paid for each single unit, turns each month
// by itself, and forgets nothing.
type books struct {
	months  []*month
	credits []*pack // oldest first
	now     time.Time
	step    int
}

type month struct {
	end              time.Time
	limit            spec.Limit
	carried, granted int64
	opened, fresh    bool
	payers           []string
	lastAt           time.Time // of its latest change
	lastStep         int
}

type pack struct {
	id             string
	amount         int64
	added, expires time.Time
	voidedAt       int
}

func (m *month) count(payer string) (n int64) {
	for _, p := range m.payers {
		if p == payer {
			n++
		}
	}
	return n
}

func (m *month) quotaLeft(l spec.Limit) int64 {
	return l.N + min(m.carried, l.Rollover) - m.count("quota")
}
func (m *month) unpaid(l spec.Limit) int64 { return max(m.quotaLeft(l)+m.granted-m.count("grant"), 0) }

func (b *books) open() *month { return b.months[len(b.months)-1] }

func (b *books) left(p *pack) int64 {
	left := p.amount
	for _, m := range b.months {
		left -= m.count(p.id)
	}
	return left
}

func (b *books) live() (live []*pack) {
	for _, p := range b.credits {
		if p.voidedAt == 0 && p.expires.After(b.now) && b.left(p) > 0 {
			live = append(live, p)
		}
	}
	slices.SortStableFunc(live, func(x, y *pack) int { return x.expires.Compare(y.expires) })
	return live
}

func (b *books) remaining(l spec.Limit) int64 {
	m := b.open()
	room := max(m.unpaid(l)-m.count("debt"), 0)
	if l.Overage == spec.Unlimited {
		return l.Overage
	} else if l.Overage > 0 {
		room = m.unpaid(l) + max(l.Overage-m.count("overage")-m.count("debt"), 0)
	}
	for _, p := range b.live() {
		room += b.left(p)
	}
	return room
}

func (b *books) payer(m *month) string {
	var first *pack
	for _, p := range b.credits {
		inTime := p.added.Before(m.end) && (p.expires.After(m.lastAt) || !p.expires.Before(m.end))
		if inTime && (p.voidedAt == 0 || p.voidedAt > m.lastStep) && b.left(p) > 0 && (first == nil || p.expires.Before(first.expires)) {
			first = p
		}
	}
	switch {
	case m.quotaLeft(m.limit) > 0:
		return "quota"
	case m.unpaid(m.limit) > 0 && (first == nil || !first.expires.Before(m.end)):
		return "grant"
	case first != nil:
		return first.id
	case m.limit.Overage == 0:
		return "debt"
	}
	return "overage"
}

// use adds units to a month, or takes its latest off.
func (b *books) use(m *month, units int64) {
	if units == 0 || units < 0 && len(m.payers) == 0 {
		return
	}
	m.lastAt, m.lastStep = b.now, b.step
	m.payers = m.payers[:max(int64(len(m.payers))+min(units, 0), 0)]
	b.redraw(m, max(units, 0))
}

func (b *books) redraw(m *month, units int64) {
	for m.limit.Overage == 0 && m.drop("debt", min(m.unpaid(m.limit), 1)) == 1 {
		m.payers = append(m.payers, map[bool]string{true: "quota", false: "grant"}[m.quotaLeft(m.limit) > 0])
	}
	for range units {
		m.payers = append(m.payers, b.payer(m))
	}
}

func (m *month) drop(payer string, most int64) (dropped int64) {
	for i := len(m.payers) - 1; i >= 0 && dropped < most; i-- {
		if m.payers[i] == payer {
			m.payers, dropped = slices.Delete(m.payers, i, i+1), dropped+1
		}
	}
	return dropped
}

// roll turns the months up to now, and carries what each has left into the next.
func (b *books) roll() {
	for last := b.open(); !b.now.Before(last.end); last = b.open() {
		b.months = append(b.months, &month{end: last.end.AddDate(0, 1, 0), limit: last.limit})
	}
	for i := 1; i < len(b.months); i++ {
		last, m := b.months[i-1], b.months[i]
		before := min(m.carried, m.limit.Rollover)
		if !m.opened {
			m.limit = last.limit
		}
		if !m.fresh {
			m.carried = min(max(last.quotaLeft(last.limit), 0), last.limit.Rollover)
		}
		b.redraw(m, m.drop("quota", min(before-min(m.carried, m.limit.Rollover), -m.quotaLeft(m.limit))))
	}
}

func (b *books) statement() (st Statement) {
	for _, m := range b.months {
		p := Period{Limit: m.limit, Start: m.end.AddDate(0, -1, 0).UnixNano(), End: m.end.UnixNano(), Included: m.count("quota"), Overage: m.count("overage") + m.count("debt")}
		switch p.FromCredit = int64(len(m.payers)) - p.Included - p.Overage; {
		case len(m.payers) == 0 || b.now.Sub(m.end) >= state.PeriodKept(&m.limit):
		case m == b.open():
			st.Current = &p
		default:
			st.Periods = append(st.Periods, p)
		}
	}
	for _, p := range b.live() {
		st.Credits = append(st.Credits, Credit{ID: p.id, Amount: p.amount, Spent: p.amount - b.left(p), Expires: p.expires.UnixNano()})
	}
	return st
}

func TestBillsFollowANaiveModel(t *testing.T) {
	plans := []string{"20/month", "0/month", "40/month overage 15", "10/month overage unlimited", "20/month rollover 50", "15/month overage 10 rollover 20"}
	rapid.Check(t, func(t *rapid.T) {
		number := func(name string, least, most int64) int64 { return rapid.Int64Range(least, most).Draw(t, name) }
		plan := func() string { return rapid.SampledFrom(plans).Draw(t, "plan") }
		k := newKey(t, "1/month").durable().tier(plan()).writer(uint64(number("writer", 0, 1)))
		b := &books{now: time.Unix(0, k.now.Wall).UTC()}
		b.months = []*month{{end: b.now.AddDate(0, 1, 0)}}
		type ticket struct {
			state.Admission
			month *month
			cost  int64
		}
		var tickets []*ticket
		charge := func(cost int64) {
			b.open().limit, b.open().opened = k.meter().Limit, true
			b.use(b.open(), cost)
		}
		// A plan or a credit opens a month that has rollover.
		begin := func(fresh bool) {
			if m := b.open(); k.meter().Rollover > 0 && len(m.payers) == 0 {
				if fresh && !m.opened {
					m.fresh, m.carried = true, 0
				}
				m.limit, m.opened = k.meter().Limit, true
			}
		}
		allow := func(t *rapid.T) {
			cost := number("cost", 1, 25)
			v := k.decide(Ask{Cost: cost})
			if room := b.remaining(k.meter().Limit); (v.Reason == OK) != (cost <= room) {
				t.Fatalf("a cost of %d with %d remaining: %+v", cost, room, v)
			}
			if v.Reason == OK {
				charge(cost)
				tickets = append(tickets, &ticket{v.Admission, b.open(), cost})
			} else if k.checkRetryAfter(cost, v.RetryAfter); v.RetryAfter == forever && k.fork().after(year).decide(Ask{Cost: cost}).Reason == OK {
				t.Fatalf("a cost of %d passes in a year: %+v", cost, v)
			}
		}
		wait := func(most time.Duration) func(*rapid.T) {
			return func(*rapid.T) {
				d := time.Duration(number("hours", 1, int64(most/time.Hour))) * time.Hour
				k.after(d)
				b.now = b.now.Add(d)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"allow": allow, "allow more": allow, "days": wait(20 * day), "months": wait(200 * day),
			"charge": func(*rapid.T) {
				cost := number("cost", 1, 30)
				k.charge(cost)
				charge(cost)
			},
			"refund": func(*rapid.T) {
				cost := number("cost", 1, 30)
				k.charge(-cost)
				b.use(b.open(), -cost)
				tickets = nil
			},
			"settle": func(t *rapid.T) {
				tickets = slices.DeleteFunc(tickets, func(o *ticket) bool { return b.now.Sub(o.month.end) >= creditRemembered-31*day })
				if len(tickets) == 0 {
					t.Skip()
				}
				o, cost := rapid.SampledFrom(tickets).Draw(t, "ticket"), number("cost", 1, 30)
				k.settle(o.Admission, cost)
				b.use(o.month, cost-o.cost)
				o.cost = cost
			},
			"add": func(t *rapid.T) {
				p := &pack{id: strconv.Itoa(b.step), amount: number("amount", 1, 40), added: b.now, expires: time.Unix(0, math.MaxInt64)}
				if hours := number("expiry", 0, 1500); hours > 0 {
					p.expires = b.now.Add(time.Duration(hours)*time.Hour - time.Minute)
				}
				k.ok(k.addCredit(p.id, p.amount, p.expires.UnixNano()))
				k.ok(k.addCredit(p.id, p.amount, math.MaxInt64))
				if err := k.addCredit(p.id, p.amount+1, math.MaxInt64); !errors.Is(err, ErrIDReused) {
					t.Fatalf("another amount: %v", err)
				}
				b.credits = append(b.credits, p)
				begin(false)
			},
			"void": func(t *rapid.T) {
				if len(b.credits) == 0 {
					t.Skip()
				}
				p := rapid.SampledFrom(b.credits).Draw(t, "credit")
				k.voidCredit(p.id)
				p.voidedAt = cmp.Or(p.voidedAt, b.step)
			},
			"grant": func(*rapid.T) {
				extra := number("extra", 1, 15)
				k.grant(extra)
				b.open().granted += extra
				b.redraw(b.open(), 0)
			},
			"reset": func(*rapid.T) {
				k.reset()
				b.open().payers, b.open().granted, tickets = nil, 0, nil
			},
			"tier": func(*rapid.T) { k.tier(plan()) },
			"plan": func(t *rapid.T) {
				fresh := k.meter().Rollover == 0
				if rapid.Bool().Draw(t, "cancelled") {
					k.clearLimits()
				} else if k.setLimits(forever, plan()); len(b.open().payers) > 0 {
					b.open().limit = k.meter().Limit
					b.redraw(b.open(), 0)
				}
				begin(fresh)
			},
			"takeover": func(*rapid.T) {
				if !k.now.Alone {
					k = merged(k.stranger(k.now.Writer), k)
				}
			},
			"": func(t *rapid.T) {
				b.roll()
				got, want := k.statement(), b.statement()
				got.Credits = slices.DeleteFunc(got.Credits, func(c Credit) bool { return c.Ended != 0 })
				if !slices.Equal(got.Credits, want.Credits) || !slices.Equal(got.Periods, want.Periods) || !reflect.DeepEqual(got.Current, want.Current) {
					t.Fatalf("at %v:\n got %+v %+v\nwant %+v %+v", b.now, got, got.Current, want, want.Current)
				}
				l := k.meter().Limit
				if u := k.usage(); u.Remaining != b.remaining(l) || u.RolledOver != min(b.open().carried, l.Rollover) {
					t.Fatalf("at %v, under %v: %+v, want %d remaining of %+v", b.now, l, u, b.remaining(l), b.open())
				}
				b.step, b.now = b.step+1, b.now.Add(time.Millisecond)
				k.after(time.Millisecond)
			},
		})
	})
}

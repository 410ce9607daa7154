package migrate

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
	"github.com/ringfence/ringfence/node/internal/export"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// at is so many minutes past noon, on the day of the sample directory, for a writer of this release.
func at(minute int) state.Now {
	wall := time.Date(2026, time.March, 14, 12, minute, 0, 0, time.UTC).UnixNano()
	return state.Now{Mono: time.Duration(100+minute) * time.Minute, Wall: wall, Writer: 77, Stamp: state.Stamp(wall)}
}

func policyOf(t testing.TB, text string) *spec.Policy {
	l, err := spec.Parse(text)
	must(t, err)
	p, err := spec.NewPolicy(spec.PolicySpec{Name: "p", Limits: []spec.Limit{l}})
	must(t, err)
	return p
}

// origin is that of the keys below: noon, so that their offsets are minutes.
var origin = fmt.Sprintf("%x", at(0).Wall)

// copyAt reads a key as an export of some minute had it. In its fields, @07 is a time.
func copyAt(t testing.TB, minute int, fields string) *state.State {
	t.Helper()
	for m := range 60 {
		fields = strings.ReplaceAll(fields, fmt.Sprintf("@%02d", m), fmt.Sprintf(`"2026-03-14T12:%02d:00Z"`, m))
	}
	var s state.State
	_, err := ReadLine(&export.File{Began: wall(at(minute).Wall), Now: at(30)}, []byte(`{`+fields+`,"origin":"`+origin+`"}`), &s)
	must(t, err)
	return &s
}

func describe(s *state.State, p *spec.Policy, now state.Now) string {
	var u rule.Usage
	m, h := rule.LimitsOf(s, p, now).InForce()[0], rule.HoldsOf(s, p, now)
	rule.Measure(s, m, now, &u)
	text := fmt.Sprint(u.Used, " of ", m.Quota()+u.Granted)
	if h.LockedFor > 0 {
		text += fmt.Sprint(", locked for ", h.LockedFor)
	}
	return text
}

const (
	march = `"limit":"100/month","starts":"2026-03-01T00:00:00Z","ends":"2026-04-01T00:00:00Z","kept_until":"2026-05-01T00:00:00Z"`
	kept  = `"kept_until":"2026-05-01T00:00:00Z"`
)

func fixed(used int) string {
	return fmt.Sprintf(`"usage":[{"limit":"100/h","used":%d,"since":@01}]`, used)
}

func calendar(used int) string {
	return fmt.Sprintf(`"usage":[{"limit":"100/month","used":%d,"since":@01,"ends":"2026-04-01T00:00:00Z"}]`, used)
}

func billed(used, seq int) string {
	return fmt.Sprintf(`"ledgers":[{%s,"used":%d,"terms":[{"term":"a","units":%[2]d,"seq":%d,"began":@01,"last":@01}]}]`, march, used, seq)
}

func sliding(used int, charges string) string {
	return fmt.Sprintf(`"usage":[{"limit":"100/h sliding","used":%d,"since":@01,"charges":[%s]}]`, used, charges)
}

func bucket(used int, since string) string {
	return fmt.Sprintf(`"usage":[{"limit":"1/m burst 100","used":%d,"since":%s}]`, used, since)
}

func slots(names ...string) string {
	var charges []string
	for _, name := range names {
		charges = append(charges, `{"at":@01,"units":1,"slot":"`+name+`"}`)
	}
	return fmt.Sprintf(`"usage":[{"limit":"100 concurrent ttl 1h","used":%d,"charges":[%s]}]`, len(names), strings.Join(charges, ","))
}

const earnedLock = `"lock":{"until":@50,"forgiven":@55,"offences":1}`

func TestTheLaterCopyStandsInAnyOrderAndHoweverOften(t *testing.T) {
	for name, tc := range map[string]struct{ limit, stale, fresh, want string }{
		"a charge":            {"100/h", fixed(5), fixed(9), "9 of 100"},
		"a refund":            {"100/h", fixed(50), fixed(9), "9 of 100"},
		"a calendar's refund": {"100/month", calendar(50), calendar(9), "9 of 100"},
		"a ledger's refund":   {"100/month", billed(50, 1), billed(9, 2), "9 of 100"},
		"a bucket":            {"1/m burst 100", bucket(90, "@01"), bucket(40, "@15"), "25 of 100"},
		"a batch that moves":  {"100/h sliding", sliding(5, `{"at":@05,"units":5}`), sliding(9, `{"at":@07,"units":8},{"at":@19,"units":1}`), "9 of 100"},
		"a release":           {"100 concurrent ttl 1h", slots("a", "b", "c"), slots("c", "d"), "2 of 100"},
		"a reset":             {"100/h", fixed(50) + "," + earnedLock, `"writes":[{"write":"reset","at":@15,` + kept + `}]`, "0 of 100"},
		"usage that is set":   {"100/h", fixed(50), fixed(3) + `,"writes":[{"write":"used","limit":"100/h","at":@15,` + kept + `}]`, "3 of 100"},
		"a ledger that is set": {"100/month", billed(50, 1), `"ledgers":[{` + march + `,"used":4,"set_at":@15,"set_to":3,"terms":[` +
			`{"term":"a","units":51,"seq":2,"began":@01,"last":@16,"erased":50,"erased_seq":1}]}],"writes":[{"write":"used","limit":"100/month","at":@15,` + kept + `}]`, "4 of 100"},
		"two terms":              {"100/month", billed(50, 1), strings.Replace(billed(9, 1), `"a"`, `"b"`, 1), "59 of 100"},
		"an unlock":              {"100/h", earnedLock, `"writes":[{"write":"unlock","at":@15,` + kept + `}]`, "0 of 100"},
		"a lock after an unlock": {"100/h", fixed(1), earnedLock + `,"writes":[{"write":"unlock","at":@15,` + kept + `}]`, "1 of 100, locked for 20m0s"},
		"a grant that grows": {"100/h", `"grants":[{"limit":"100/h","extra":5,"ends":@59,"term":"a","began":@01,"last":@01}]`,
			`"grants":[{"limit":"100/h","extra":8,"ends":@59,"term":"a","began":@01,"last":@15}]`, "0 of 108"},
		"a plan that is cleared": {"100/h", `"own_limits":{"limits":["7/h"],"until":"forever","set_at":@01}`, `"writes":[{"write":"limits","at":@15,` + kept + `}]`, "0 of 100"},
		"a plan for a time, which has ended": {"100/h", `"own_limits":{"limits":["7/h"],"until":"forever","set_at":@01}`,
			`"own_limits":{"limits":["9/h"],"until":@25,"set_at":@15},"writes":[{"write":"limits","at":@15,` + kept + `}]`, "0 of 100"},
	} {
		stale, fresh := copyAt(t, 10, tc.stale), copyAt(t, 20, tc.fresh)
		for _, order := range [][]*state.State{{stale, fresh}, {fresh, stale}, {stale, fresh, stale, fresh}} {
			var s state.State
			for _, c := range order {
				s.Merge(c)
				rule.Prune(&s, at(30))
			}
			if got := describe(&s, policyOf(t, tc.limit), at(30)); got != tc.want {
				t.Errorf("%s, stale first %v: got %s, want %s", name, order[0] == stale, got, tc.want)
			}
		}
	}
}

func TestALaterCopyDoesNotUndoAChangeMadeHere(t *testing.T) {
	p, s := policyOf(t, "100/h"), copyAt(t, 10, fixed(50)+","+earnedLock)
	rule.Reset(s, p, at(15).Wall, at(15))
	s.Merge(copyAt(t, 20, fixed(52)+","+earnedLock))
	if got := describe(s, p, at(30)); got != "2 of 100" {
		t.Errorf("got %s, want only what was charged since", got)
	}
}

func TestOldTicketsAreSettledBeforeOrAfterTheirChargesArrive(t *testing.T) {
	for limit, fields := range map[string][]string{
		"100/h":         {fixed(50)},
		"100/month":     {calendar(50), billed(50, 1)},
		"100/h sliding": {sliding(50, `{"at":@01,"units":50}`)},
		"1/m burst 100": {bucket(50, "@30")},
	} {
		for i, fields := range fields {
			for _, arrived := range []bool{true, false} {
				p, s := policyOf(t, limit), new(state.State)
				if arrived {
					s = copyAt(t, 10, fields)
				}
				a := state.Admission{Receipt: rule.ImportedReceipt(1, 0, 40, int64(time.Minute), at(30).Wall, i == 1)}
				a.Backlog = 50 * time.Minute
				var ch state.Charge
				for range 2 {
					must(t, rule.Settle(s, p, &ch, &a, 10, at(30).Wall, at(30)))
				}
				must(t, rule.Charge(s, p, new(state.Charge), 5, at(30)))
				rule.Prune(s, at(31))
				s.Merge(copyAt(t, 20, fields))
				if got := describe(s, p, at(30)); got != "25 of 100" {
					t.Errorf("%s, arrived %v: got %s, want 25", fields, arrived, got)
				}
			}
		}
	}
}

func TestADumpSpeaksForWhatItLacks(t *testing.T) {
	const concurrent, none = "100 concurrent ttl 1h", `"usage":[]`
	for name, tc := range map[string]struct {
		limit, before, dump string
		termBegan           int
		evicting, release   bool
		want                string
	}{
		"all is refunded":           {limit: "100/h", before: fixed(50), dump: none, want: "0 of 100"},
		"a bucket is refunded":      {limit: "1/m burst 100", before: bucket(90, "@01"), dump: none, want: "0 of 100"},
		"all is released":           {limit: concurrent, before: slots("a"), dump: none, evicting: true, want: "0 of 100"},
		"it is released here":       {limit: concurrent, before: slots("a"), dump: slots("a", "b"), release: true, want: "1 of 100"},
		"it is released in advance": {limit: concurrent, before: none, dump: slots("a", "b"), release: true, want: "1 of 100"},
		"it may have been evicted":  {limit: "100/h", before: fixed(50), dump: none, evicting: true, want: "50 of 100"},
		"its primary has restarted": {limit: "100/h", before: fixed(50), dump: none, termBegan: 15, want: "50 of 100"},
		"from an older disk":        {limit: "100/h", before: fixed(50), dump: fixed(9), termBegan: 15, want: "50 of 100"},
		"a ledger is owed":          {limit: "100/month", before: billed(50, 1), dump: none, want: "50 of 100"},
	} {
		p, ours, theirs := policyOf(t, tc.limit), copyAt(t, 10, tc.before), copyAt(t, 20, tc.dump)
		if r := rule.ImportedReceipt(1, 0xa, 1, 0, at(15).Wall, false); tc.release {
			rule.FreeSlots(ours, p, &r, at(15))
		}
		dp := dump{since: at(tc.termBegan).Stamp, pages: []page{{now: at(20)}}}
		for _, c := range slices.Clone(ours.Counters) {
			dp.correct(theirs, &c, tc.evicting)
		}
		ours.Merge(theirs)
		if rule.Prune(ours, at(30)); describe(ours, p, at(30)) != tc.want {
			t.Errorf("%s: got %s, want %s", name, describe(ours, p, at(30)), tc.want)
		}
	}
}

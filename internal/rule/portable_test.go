package rule

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
)

func (k *key) export() string {
	text, err := json.Marshal(k.state.Portable(k.now))
	k.ok(err)
	return string(text)
}

func (k *key) parse(text string) (State, error) {
	var p Portable
	k.ok(json.Unmarshal([]byte(text), &p))
	return p.State(k.now)
}

func (k *key) mustParse(text string) State {
	s, err := k.parse(text)
	k.ok(err)
	return s
}

func TestAPortableStateAgesAsALiveOne(t *testing.T) {
	checkAging(t, func(from, to *key) State { return to.mustParse(from.export()) })
}

func TestImportingTwiceIsImportingOnce(t *testing.T) {
	for _, k := range sampleKeys(t) {
		text, here := k.export(), k.stranger(9).after(2*sec)
		here.pass(1)
		here.state.Merge(new(here.mustParse(text)), here.now)
		here.after(sec).charge(1)
		once := here.export()
		if here.state.Merge(new(here.mustParse(text)), here.now); here.export() != once {
			t.Errorf("once:\n%s\ntwice:\n%s", once, here.export())
		}
	}
}

func TestAPortableStateReadsWell(t *testing.T) {
	k := newKey(t, "1000/month", "10/min").durable().inTerm(0xab)
	k.pass(7)
	k.setLimits(Forever)
	const want = `{"usage":[{"limit":"10/min","used":7,"since":"2027-02-01T00:00:00Z"}],` +
		`"ledgers":[{"limit":"1000/month","used":7,"starts":"2027-02-01T00:00:00Z","ends":"2027-03-01T00:00:00Z",` +
		`"kept_until":"2027-04-01T00:00:00Z","terms":[{"term":"00000000000000ab","units":7,"seq":1,` +
		`"began":"2027-02-01T00:00:00Z","last":"2027-02-01T00:00:00Z"}]}],` +
		`"own_limits":{"limits":[],"until":"forever","set_at":"2027-02-01T00:00:00.000000001Z"},` +
		`"writes":[{"write":"limits","at":"2027-02-01T00:00:00.000000001Z","kept_until":"2027-03-04T00:00:00Z"}],` +
		`"origin":"19000022b42e0000"}`
	if got := k.export(); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestAPortableErrorNamesTheField(t *testing.T) {
	const (
		at     = `"2027-02-01T00:00:00Z"`
		later  = `"2027-03-01T00:00:00Z"`
		window = `"limit":"9/month","starts":` + at + `,"ends":` + later + `,"kept_until":` + later
		term   = `{"term":"1","units":1,"began":` + at + `,"last":` + at + `}`
		plain  = `{"limit":"9/h","used":1,"since":` + at + `}`
	)
	for _, c := range [][2]string{
		{`{"origin":"x"}`, `origin: "x" must be`},
		{`{"usage":[{"limit":"lots"}]}`, `usage[0].limit: `},
		{`{"usage":[{"limit":"9/h","used":-1}]}`, `usage[0].used: -1 is negative`},
		{`{"usage":[{"limit":"9/h","used":1}]}`, `usage[0].since: it is missing`},
		{`{"usage":[{"limit":"9/h","since":"Monday"}]}`, `usage[0].since: "Monday" must be a time`},
		{`{"usage":[{"limit":"9/h","since":"9999-01-01T00:00:00Z"}]}`, `usage[0].since: 9999`},
		{`{"usage":[` + plain + `,` + plain + `]}`, `usage[1].limit: "9/h" is counted twice`},
		{`{"usage":[{"limit":"9/h","since":` + at + `,"part":1}]}`, `usage[0]: only a bucket`},
		{`{"usage":[{"limit":"9/s burst 9","since":` + at + `,"part":1000000000}]}`, `usage[0].part: `},
		{`{"usage":[{"limit":"9/month","since":` + at + `}]}`, `usage[0].ends: it is missing`},
		{`{"usage":[{"limit":"9/h sliding","used":3,"since":` + at + `}]}`, `usage[0].used: it is 3, but`},
		{`{"usage":[{"limit":"9 concurrent ttl 1h","charges":[{"at":` + at + `,"slot":"1"}]}]}`, `usage[0].charges[0].units: `},
		{`{"usage":[` + strings.Repeat(plain+",", MaxCounters) + plain + `]}`, `usage: 33 items`},
		{`{"ledgers":[{` + window + `,"used":5,"terms":[` + term + `]}]}`, `ledgers[0].used: it is 5, but the terms add up to 1`},
		{`{"ledgers":[{` + window + `,"used":2,"terms":[` + term + `,` + term + `]}]}`, `ledgers[0]: `},
		{`{"ledgers":[{` + window + `},{` + window + `}]}`, `ledgers[1]: it has two ledgers`},
		{`{"grants":[{"limit":"9/s paced","extra":1,"ends":"forever","term":"1","began":` + at + `,"last":` + at + `}]}`, `grants[0]: `},
		{`{"own_limits":{"until":"forever","set_at":` + at + `}}`, `own_limits.limits: it is missing`},
		{`{"own_limits":{"limits":["9/h","9"]}}`, `own_limits.limits[1]: `},
		{`{"own_limits":{"limits":["9/h","8/h"]}}`, `own_limits.limits: "9/h" and "8/h"`},
		{`{"lock":{"until":"forever","forgiven":` + at + `}}`, `lock.forgiven: `},
		{`{"pause":{"until":"forever"}}`, `pause.set_at: it is missing`},
		{`{"writes":[{"write":"undo","at":` + at + `,"kept_until":` + at + `}]}`, `writes[0].write: "undo"`},
	} {
		if _, err := newKey(t).parse(c[0]); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), "invalid "+c[1]) {
			t.Errorf("%s: %v, want %s", c[0], err, c[1])
		}
	}
}

func FuzzPortable(f *testing.F) {
	for _, k := range sampleKeys(f) {
		f.Add(k.export())
	}
	f.Fuzz(func(t *testing.T, text string) {
		var p Portable
		if json.Unmarshal([]byte(text), &p) != nil {
			return
		}
		k := managedKey(t)
		s, err := p.State(k.now)
		if err != nil {
			if !errors.Is(err, ErrInvalid) {
				t.Fatal(err)
			}
			return
		}
		k.state = s
		k.mustParse(k.export())
		k.exercise()
	})
}

package limiter_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/notation"
	"github.com/ringfence/ringfence/limiter"
)

func TestAPolicyIsReadFromJSONAsFromTheConfig(t *testing.T) {
	whole := limiter.Policy{
		Name: "api", Limits: []limiter.Limit{limiter.FixedWindow(100, time.Minute)},
		Penalty: limiter.Penalty{Lock: 10 * time.Second, Grace: 2, Factor: 1.5, Max: limiter.Forever, Forgive: 36 * time.Hour},
		Weights: map[string]int{"high": 3}, MaxWaiting: 7, Fallback: limiter.FallbackDeny, Lease: true, DryRun: true, Durable: true,
		NotifyAt: []int{80, 100},
	}
	for i := range reflect.TypeOf(whole).NumField() {
		if reflect.ValueOf(whole).Field(i).IsZero() {
			t.Errorf("the field %s is not tried", reflect.TypeOf(whole).Field(i).Name)
		}
	}
	cases := map[string]limiter.Policy{
		`{"dry_run": true}`:                       {DryRun: true},
		`{"Dry-Run": "yes", "limits": "100/min"}`: {DryRun: true, Limits: whole.Limits},
		`{"penalty": {"lock": "10s"}}`:            {Penalty: limiter.Penalty{Lock: 10 * time.Second}},
		`{"penalty": {}}`:                         {},
		`null`:                                    {},
		`{"name": "api", "limits": ["100/min"], "weights": {"high": 3}, "max_waiting": 7, "fallback": "Deny", "lease": true, "dry_run": true,
		  "durable": true, "notify_at": [80, 100], "penalty": {"lock": "10s", "grace": 2, "factor": 1.5, "max": "forever", "forgive": "1d12h"}}`: whole,
	}
	for _, p := range []limiter.Policy{whole, {}, {Penalty: limiter.Penalty{Factor: 1, Forgive: time.Hour}}} {
		written, err := json.Marshal(p)
		if err != nil {
			t.Fatal(err)
		}
		cases[string(written)] = p
	}
	for text, want := range cases {
		var got limiter.Policy
		if err := json.Unmarshal([]byte(text), &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s gave %+v, %v; want %+v", text, got, err, want)
		}
	}
}

func TestBadJSONNamesItsFieldAndChangesNoPolicy(t *testing.T) {
	for text, want := range map[string]string{
		`[]`:                                    "JSON object",
		`{"lease": true, "shadow": true}`:       `"shadow" is unknown`,
		`{"dry_run": true, "DryRun": false}`:    "repeated",
		`{"dry_run": null}`:                     "dry_run: null is none of",
		`{"fallback": "open"}`:                  "none of allow, deny, local",
		`{"limits": ["often"]}`:                 `"often"`,
		`{"max_waiting": "many"}`:               "max_waiting: ",
		`{"weights": {"a": 2}, "zone": "here"}`: `"zone" is unknown`,
		`{"penalty": {"lock": 10}}`:             "lock: 10 is not a length of time",
		`{"penalty": {"factor": 2}}`:            "without a lock",
	} {
		p := limiter.Policy{Weights: map[string]int{"a": 1}}
		err := json.Unmarshal([]byte(text), &p)
		if !errors.Is(err, limiter.ErrInvalid) || !strings.Contains(err.Error(), want) || !reflect.DeepEqual(p, limiter.Policy{Weights: map[string]int{"a": 1}}) {
			t.Errorf("%s gave %+v, %v; want %q", text, p, err, want)
		}
	}
}

func TestADurationInJSONIsThatOfTheConfig(t *testing.T) {
	for _, text := range []string{"10s", "1H 30m", "7d", "1d12h", "0", "Forever", "106751d", "106752d", "106751d24h", "", "d", "10", "-1s", "1d-1h", "soon"} {
		var got limiter.Penalty
		err := json.Unmarshal(fmt.Appendf(nil, `{"lock": %q}`, text), &got)
		if want, wantErr := notation.ParseDuration(text); got.Lock != want || (err == nil) != (wantErr == nil) {
			t.Errorf("%q gave %v, %v; want %v, %v", text, got.Lock, err, want, wantErr)
		}
	}
}

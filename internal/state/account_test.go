package state

import (
	"bytes"
	"math"
	"reflect"
	"testing"
)

// sampleAccount has every field that is encoded.
func sampleAccount(t testing.TB) *State {
	const w, end = sampleWall, sampleWall + 1e15
	quarter, hour := limit(t, "9/3 months overage 5 rollover 7"), limit(t, "9/hour calendar")
	return &State{Clock: w + 64, Registers: &Registers{Account: &Account{
		Credits: []Credit{{"a", 50, end, w, w + 32, w + 16, 4, w - 1, 6, 0}, {ID: "b", Expires: math.MaxInt64, Voided: w + 48}},
		Bills: []Bill{{
			Limit: quarter, End: end, Version: 30, Role: Displaced, Carried: 2, Fresh: true, NotifyAt: []int{80, 200}, Notified: 80,
			Draws: []Draw{{Elsewhere, "", 1}, {FromQuota, "", 8}, {AsDebt, "", 2}, {FromGrant, "", 3}, {FromCredit, "a", 4}, {AsOverage, "", 5}},
		}},
		Archived: []Archived{{hour, w - 3600e9, 1, 2, 3, w - 7000e9, w - 5000e9}, {hour, w, 4, 0, 0, w - 32, w - 16}},
	}}}
}

// Disks hold these bytes, so they never change.
const goldenAccount = `
	40002eb422000019020900000000000000000004320161328080d2c795b4e381198080b8a1ab84808019a080b8a1ab848080199080b8a1ab84808019
	04ffffb7a1ab8480801906041a016200ffffffffffffffff7f00b080b8a1ab8480801900000000052608020906000003050781b5f8b60d1e01010250
	0250c8010605010008040201030204016103050625050209030000e1f3fdb50d01020380c0d6fcf3c5018080d194b57481acfeb50d0400004020`

func TestAnAccountIsReadAsWritten(t *testing.T) {
	var got State
	want := sampleAccount(t)
	if err := new(Decoder).Read(golden(t, goldenAccount, keyBody(want, 0)), 0, &got); err != nil || !reflect.DeepEqual(got.Account(), want.Account()) {
		t.Errorf("read %+v, %v", got.Account(), err)
	}
}

func TestAccountsMergeInAnyOrderAndHoweverOften(t *testing.T) {
	versions := []*State{sampleAccount(t), sampleAccount(t), sampleAccount(t)}
	a, b := versions[1].Account(), versions[2].Account()
	a.Credits[0].Voided, a.Credits[0].Closed, a.Credits[0].Version, a.Credits[1].Amount, a.Credits[1].Added = 0, 1, 9, 7, sampleWall
	b.Credits[0].Amount, b.Credits[1].Amount, b.Credits[1].Added = 40, 8, sampleWall+16
	a.Bills[0].Notified, a.Bills[0].Version, b.Bills[0].Draws[1].Units = 200, 29, 9
	a.Archived[0].Latest, a.Archived[0].Included, b.Archived = sampleWall, 9, b.Archived[1:]
	var first []byte
	for _, order := range [][]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0, 1, 2}} {
		var s State
		for _, i := range order {
			s.Merge(versions[i])
		}
		if first == nil {
			first = keyBody(&s, 0)
		}
		got := s.Account()
		if c := got.Credits; !bytes.Equal(keyBody(&s, 0), first) || c[0].Voided == 0 || c[0].Closed != 1 || c[1].Amount != 7 ||
			got.Bills[0].Notified != 200 || got.Bills[0].Version != 30 || got.Archived[0].Included != 9 {
			t.Errorf("in the order %v: %+v", order, got)
		}
	}
}

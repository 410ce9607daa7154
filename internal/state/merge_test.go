package state

import (
	"bytes"
	"errors"
	"maps"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
)

// The laws of merging are tested in package rule, on histories of its calls.

func TestMergeKeepsNoneOfTheOthersMemory(t *testing.T) {
	var s State
	var c Charge
	theirs, charge := sampleState(t, 0), sampleCharge()
	s.Merge(theirs)
	c.Opened = charge.Opened
	c.Merge(charge)
	before := c.Append(keyBody(&s, 0))
	for i := range theirs.Counters {
		clear(theirs.Counters[i].Cells)
		clear(theirs.Counters[i].Slots.list)
	}
	clear(theirs.Registers.Holds)
	clear(charge.Attempts)
	if clear(charge.Parts[0].Adjustments); !bytes.Equal(c.Append(keyBody(&s, 0)), before) {
		t.Error("it changed with the other")
	}
}

func TestMergingStaysWithinWhatCanBeRead(t *testing.T) {
	var s State
	var c Charge
	for i := range 2 * MaxMergedCounters {
		stamp := Stamp(sampleWall + i*StampStep)
		s.Merge(&State{
			Clock: stamp, Counters: []Counter{{Limit: &spec.Limit{Kind: spec.Fixed, Per: time.Duration(i + 1)}}},
			Registers: &Registers{Holds: []Hold{{Ban, stamp, time.Duration(1000 - i), 1000, 0}}},
		})
		c.Merge(&Charge{Attempts: []Attempt{{ID: uint64(i)}}, Parts: []Part{{Receipt{Stamp: Stamp(i / 100)}, 0, []Adjustment{{uint64(i), 1, 1, 0}}}, {Receipt: Receipt{Stamp: stamp}}}})
	}
	if holds := s.Registers.Holds; len(holds) != MaxHolds || holds[0].Until != 1000 {
		t.Errorf("%+v, want the longest", holds)
	}
	if err := errors.Join(new(Decoder).Read(keyBody(&s, 0), 0, &State{}), new(Charge).Read(c.Append(nil))); err != nil {
		t.Error(err)
	}
}

func TestFoldingKeepsEachWindowsUsageWhateverCopiesComeBack(t *testing.T) {
	const seed = 1
	r, l := rand.New(rand.NewPCG(seed, 0)), limit(t, "9/day calendar")
	var s State
	var copies []*State
	want := map[time.Duration]int64{}
	for i := range 4 * MaxCells {
		day := Stamp(i / (MaxCells + 50))
		now := Now{Writer: FirstWriter + uint64(i), Stamp: StampAfter(s.Clock, sampleWall+int64(day)*1e9)}
		units, end := 1+r.Int64N(100), time.Duration(2*sampleWall+day)
		s.Open(l, false).Write(sampleWall+day*1e9, end, now).Units, s.Clock = units, now.Stamp
		want[end] += units
		copies = append(copies, &State{})
		copies[i].Merge(&s)
		s.Merge(copies[r.IntN(len(copies))])
		got := map[time.Duration]int64{}
		for w := range s.Counters[0].Windows {
			got[w.At] += w.Units
		}
		if !maps.Equal(got, want) || len(s.Counters[0].Cells) > MaxCells {
			t.Fatalf("seed %d, writer %d: %v in %d cells, want %v", seed, i, got, len(s.Counters[0].Cells), want)
		}
	}
}

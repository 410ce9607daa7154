package migrate

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringfence/ringfence/gossip"
	"github.com/ringfence/ringfence/internal/partition"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/export"
)

// A rolling deploy is a split that heals one way. Old members take new ones to be leaving, so they
// keep their partitions among themselves, and new members copy those again and again. The last old
// member waits for somebody to hand off to, and in that time it is copied without a pause.

const (
	mergesAtOnce = 64 // so that partitions share round trips and syncs
	retryPause   = 100 * time.Millisecond
	// startPatience is how long a start waits for old members that give it nothing more.
	startPatience = 3 * time.Second
)

// Host is the member that takes the old members' keys in.
type Host struct {
	Context context.Context // ends when it stops
	Go      func(func())    // starts a goroutine that it waits for then
	Cluster string
	Group   *gossip.Group
	Log     *slog.Logger
	Now     func() state.Now

	Wants         func(p int) bool // it leads the partition, or is about to
	Dump          func(ctx context.Context, p int, page func(records []byte, at state.Now) error) error
	Merge         func(ctx context.Context, p int, records []byte, at time.Duration) error
	SetBystanders func(int) // is told how many old members answer
}

// Deploy copies the keys of the old members that connect to it. It is idle while there are none.
type Deploy struct {
	Host
	seq      atomic.Uint64 // of the latest request to an old member
	evicting atomic.Bool   // an old member has had to forget keys
	copied   atomic.Bool   // every partition has been, since the last old members began to leave
	failure  sync.Once

	mu      sync.Mutex
	links   map[string]*link // by the old member's name
	pending map[int]*dump    // the latest of each partition, until it is merged
	workers int
	fetched [partition.Count]bool // ever, or since every old member has been leaving
	merged  [partition.Count]bool

	endingSince time.Time
}

// dump is the keys of one partition, from its old primary.
type dump struct {
	partition int
	// since is when the primary's term began. It knows of every change after that.
	since state.Stamp
	pages []page
	last  record // of the pages so far
}

type page struct {
	records []byte
	epoch   wall      // when the clock of the records read 0
	now     state.Now // the old member's wall clock, and our own other one
}

// NewDeploy starts nothing.
func NewDeploy(h Host) *Deploy {
	return &Deploy{Host: h, links: map[string]*link{}, pending: map[int]*dump{}}
}

// Underway reports whether an old member answers.
func (d *Deploy) Underway() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.links) > 0
}

// Await returns once the host has the old members' keys of the partitions that it wants.
func (d *Deploy) Await(ctx context.Context) {
	isOld := func(m gossip.Member) bool { return m.Protocol == 1 }
	least, progressed := partition.Count, time.Now()
	for slices.ContainsFunc(d.Group.Members(), isOld) && pause(ctx, retryPause/10) {
		switch left := len(d.wanted(&d.merged)); {
		case left == 0:
			return
		case left < least:
			least, progressed = left, time.Now()
		case time.Since(progressed) > startPatience:
			d.Log.Warn("ringfence: members of the release before have yet to give their keys, which are served from zero until they do", "partitions", left)
			return
		}
	}
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// wanted lists the partitions that the host wants, and that are not done.
func (d *Deploy) wanted(done *[partition.Count]bool) (partitions []int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for p := range done {
		if !done[p] && d.Wants(p) {
			partitions = append(partitions, p)
		}
	}
	return partitions
}

// count enters a link, or removes it.
func (d *Deploy) count(l *link, open bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if open {
		d.links[l.name] = l
	} else if d.links[l.name] == l {
		delete(d.links, l.name)
	}
	d.SetBystanders(len(d.links))
}

// progress gives for how long every old member has been leaving, or 0, and reports whether all that
// they gave is merged.
func (d *Deploy) progress() (ending time.Duration, idle bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, l := range d.links {
		if !l.leaving.Load() {
			d.endingSince = time.Time{}
			return 0, d.workers == 0
		}
	}
	if d.endingSince.IsZero() {
		d.endingSince, d.fetched = time.Now(), [partition.Count]bool{}
		d.copied.Store(false)
	}
	return max(time.Since(d.endingSince), 1), d.workers == 0
}

// hurried gives for how long the last old members have been leaving, or 0 if they have been copied since.
func (d *Deploy) hurried() time.Duration {
	if ending, _ := d.progress(); d.Underway() && !d.copied.Load() {
		return ending
	}
	return 0
}

// offer never waits for a merge, since the old member may be about to exit.
func (d *Deploy) offer(dp *dump) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.pending[dp.partition], d.fetched[dp.partition] = dp, true; d.workers < mergesAtOnce {
		d.workers++
		d.Go(func() {
			for dp := d.next(nil); dp != nil; dp = d.next(dp) {
				d.take(dp)
			}
		})
	}
}

// next notes that a dump, which may be nil, is done, and gives another, or nil for the worker to end.
func (d *Deploy) next(done *dump) *dump {
	d.mu.Lock()
	defer d.mu.Unlock()
	if done != nil {
		d.merged[done.partition] = true
	}
	for p, dp := range d.pending {
		delete(d.pending, p)
		return dp
	}
	d.workers--
	return nil
}

// take merges a dump, and keeps trying while members are on the move: it may be the last.
func (d *Deploy) take(dp *dump) {
	// Merging can wait, and would take the processor from a copy that cannot.
	for d.hurried() > 0 && pause(d.Context, retryPause) {
	}
	for {
		records, lost := d.convert(dp)
		var err error
		if len(records) > 0 {
			err = d.Merge(d.Context, dp.partition, records, dp.pages[0].now.Mono)
		}
		if errors.Is(err, store.ErrUnavailable) && pause(d.Context, retryPause) {
			continue
		}
		if err = errors.Join(lost, err); err != nil && d.Context.Err() == nil {
			d.failure.Do(func() { d.Log.Error("ringfence: some keys of the release before cannot be taken in", "error", err) })
		}
		return
	}
}

// convert gives a dump's keys as records, with what they have ceased to use. It passes over those that it cannot read.
func (d *Deploy) convert(dp *dump) (records []byte, lost error) {
	keys, now := map[recordID]*state.State{}, dp.pages[0].now
	var k key
	for _, pg := range dp.pages {
		for r := (reader{rest: pg.records}); len(r.rest) > 0; {
			rec, s := r.record(pg.epoch), new(state.State)
			if err := errors.Join(r.err, k.read(rec, nil), k.convert(s, &export.File{Now: pg.now})); err == nil {
				keys[recordID{policy: rec.policy, key: rec.key}] = s
			} else if !rec.deletes {
				lost = err
			}
		}
	}
	if lost == nil {
		d.compare(dp, keys)
	}
	for id, s := range keys {
		records = state.AppendKey(records, id.policy, id.key, s, now.Mono)
	}
	return records, lost
}

// compare corrects a dump's keys by the host's. If those cannot be read, a later dump is corrected.
func (d *Deploy) compare(dp *dump, keys map[recordID]*state.State) {
	var decoder state.Decoder
	var ours state.State
	_ = d.Dump(d.Context, dp.partition, func(records []byte, at state.Now) error {
		for r := range state.Records(records) {
			policy, key, body, err := r.Key()
			if err != nil || decoder.Read(body, at.Mono, &ours) != nil {
				continue
			}
			theirs, known := keys[recordID{policy: policy, key: key}]
			if !known {
				theirs = new(state.State)
			}
			for i := range ours.Counters {
				dp.correct(theirs, &ours.Counters[i], d.evicting.Load())
			}
			if !known && len(theirs.Counters) > 0 {
				keys[recordID{policy: strings.Clone(policy), key: strings.Clone(key)}] = theirs
			}
		}
		return nil
	})
}

// correct makes the old members' state of a key say what a merge cannot see for itself. They keep
// no trace of usage that was refunded or released.
func (dp *dump) correct(theirs *state.State, ours *state.Counter, evicting bool) {
	l, now := ours.Limit, dp.pages[0].now
	for _, cell := range ours.Cells {
		if cell.Writer != state.Imported || cell.Seq >= state.Stamp(now.Wall) {
			continue
		}
		var fresh state.Window
		if c := theirs.Find(l, false); c != nil {
			fresh, _ = c.Window(cell.Window)
		}
		switch drains := float64(cell.Units) * float64(l.Per) / float64(l.N); {
		case cell.Seq < dp.since:
			// This primary may have started from an older copy, or from none.
			if (l.Kind == spec.Fixed || l.Kind == spec.Calendar) && fresh.ID != 0 && fresh.Units < cell.Units {
				fresh.Cells[0] = cell
			}
		case fresh.ID != 0:
		case l.Kind == spec.Concurrent && ours.Slots.Held() == 0:
		case l.Kind != spec.Concurrent && (evicting || cell.Units == cell.Erased.Units):
		case l.IsBucket() && drains <= float64(now.Mono-cell.At):
		default:
			cell.Seq, cell.Units, cell.Part = state.Stamp(now.Wall), cell.Erased.Units, 0
			theirs.Open(l, false).Put(cell)
			theirs.Clock = max(theirs.Clock, cell.Seq)
		}
	}
}

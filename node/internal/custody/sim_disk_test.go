package custody_test

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/disk"
	"github.com/ringfence/ringfence/node/internal/route"
)

const (
	cluster = "simulated"
	// slack is small, so that files are compacted all the time.
	slack = 32 << 10
	// longestWrite keeps a working disk within the second that it may be behind.
	longestWrite = 200 * time.Millisecond
)

// directory outlives the members that use it.
type directory struct {
	files        []*file
	failingUntil time.Duration
}

// file stands in for bbolt.
type file struct {
	head    []byte
	batches map[uint64][]byte
	image   *disk.Image // while it is being restored
}

func (f *file) apply(write *disk.Write) {
	f.head, f.batches[write.Number] = write.Head, bytes.Clone(write.Batch)
	maps.DeleteFunc(f.batches, func(number uint64, _ []byte) bool { return number < write.First })
}

// storage is a member's part in its directory.
type storage struct {
	dir     *directory
	file    *file
	journal *disk.Journal
	restore *disk.Restore
	writing *disk.Write
	writeAt time.Duration // when the journal is next looked at, if that is to come
}

// openDir gives a new member a directory that nobody uses, or an empty one.
func (w *world) openDir(m *member) {
	m.dir = &directory{}
	if len(w.idle) > 0 {
		i := w.IntN(len(w.idle))
		m.dir = w.idle[i]
		w.idle = slices.Delete(w.idle, i, i+1)
	}
	var images []*disk.Image
	for _, f := range m.dir.files {
		f.image = disk.NewImage(cluster, m.store.Now(true).Wall)
		for _, number := range slices.Sorted(maps.Keys(f.batches)) {
			f.image.AddBatch(number, f.batches[number])
		}
		f.image.AddHead(f.head)
		if err := f.image.End(); err != nil {
			w.failf("a file cannot be read: %v", err)
		}
		images = append(images, f.image)
	}
	m.file = &file{head: disk.EmptyHead(cluster), batches: map[uint64][]byte{}}
	m.dir.files = append(m.dir.files, m.file)
	m.journal = disk.NewJournal(m.store.Store, m.arrears, cluster, slack, func() { w.writeAfter(m, 0) })
	m.restore = disk.NewRestore(m.store.Store, images)
	w.persist(m, m.restore, func() {
		m.dir.files = slices.DeleteFunc(m.dir.files, func(f *file) bool { return f != m.file && f.image.Spent() })
	})
}

func (w *world) writeAfter(m *member, d time.Duration) {
	if at := w.now + d; m.writeAt == 0 || at < m.writeAt {
		m.writeAt = at
		w.after(d, func() {
			if m.writeAt == at {
				m.writeAt = 0
				w.on(m, func(now time.Duration) { w.write(m, now) })
			}
		})
	}
}

// write starts the journal's next write, if it is due.
func (w *world) write(m *member, now time.Duration) {
	if m.writing != nil {
		return
	}
	if m.journal.Due(now) == 0 {
		m.writing = m.journal.Next(w.flaw == noHoldingBack)
	}
	if m.writing == nil {
		if due := m.journal.Due(now); due != rule.Forever {
			w.writeAfter(m, due)
		}
		return
	}
	w.after(w.upTo(w.maxWrite), func() {
		w.on(m, func(now time.Duration) {
			var err error
			if w.now < m.dir.failingUntil {
				err = store.ErrDisk
			} else {
				m.file.apply(m.writing)
			}
			m.writing = nil
			m.journal.Written(err)
			w.write(m, now)
		})
	})
}

// crashDir leaves the write under way undone, done or torn.
func (w *world) crashDir(m *member) {
	switch write := m.writing; {
	case write == nil || w.now < m.dir.failingUntil || w.IntN(3) == 0:
	case w.IntN(2) == 0:
		m.file.apply(write)
	default:
		torn := bytes.Clone(write.Batch)
		clear(torn[w.IntN(len(torn)):])
		m.file.batches[write.Number] = torn[:1+w.IntN(len(torn))]
	}
}

// flushDir writes all that a member has left as it exits.
func (w *world) flushDir(m *member) {
	for write := m.journal.Next(true); write != nil && w.now >= m.dir.failingUntil; write = m.journal.Next(true) {
		m.file.apply(write)
		m.journal.Written(nil)
	}
}

// debt is a Restore, or arrears.
type debt interface {
	Owed() []int
	Bundles(p int) ([]store.Bundle, func())
}

// persist delivers a debt as a node does, and calls tried after each attempt.
func (w *world) persist(m *member, d debt, tried func()) {
	owed := d.Owed()
	if len(owed) == 0 {
		tried()
		return
	}
	left := len(owed)
	ended := func() {
		if left--; left == 0 {
			w.after(100*time.Millisecond, func() { w.on(m, func(time.Duration) { w.persist(m, d, tried) }) })
		}
	}
	for _, p := range owed {
		bundles, delivered := d.Bundles(p)
		w.after(0, func() { w.on(m, func(time.Duration) { w.deliver(m, p, bundles, delivered, ended) }) })
	}
}

func (w *world) deliver(m *member, p int, bundles []store.Bundle, delivered, ended func()) {
	if len(bundles) == 0 {
		delivered()
	}
	if len(bundles) == 0 || !m.machine.Ready() {
		ended()
		return
	}
	c := &call{via: m, Call: store.Call{Op: store.OpMerge, Policy: w.keys[0].policy, Partition: p, More: &store.More{Bundle: &bundles[0]}}}
	c.search = route.Search{Directory: m.machine.Directory(), Call: &c.Call, Patience: patience, Deadline: w.now + patience}
	c.ended = func(err error) {
		if err != nil {
			ended()
			return
		}
		w.after(0, func() { w.on(m, func(time.Duration) { w.deliver(m, p, bundles[1:], delivered, ended) }) })
	}
	w.begin(c)
}

// fallBack counts a Durable call that found no holder on the member that it came through.
func (w *world) fallBack(c *call) {
	m, ran := c.via, c.Call
	admit := func() { w.checkEnded(c, nil) }
	waiting, err := m.arrears.Try(&ran, admit)
	if err != nil {
		w.checkEnded(c, err)
		return
	}
	if c.key.charged += c.Ask.Cost; !waiting {
		admit()
	}
	w.pay(m)
}

func (w *world) pay(m *member) {
	if !m.paying && w.flaw != noArrears {
		m.paying = true
		w.after(0, func() { w.on(m, func(time.Duration) { w.persist(m, m.arrears, func() { m.paying = false }) }) })
	}
}

func (w *world) fallsBack(c *call, err error) bool {
	return w.promise != exact && !w.served && c.key.policy.Durable && errors.Is(err, store.ErrUnavailable) && !errors.Is(err, store.ErrInDoubt)
}

func (m *member) owes() bool { return m.paying || m.restore != nil && len(m.restore.Owed()) > 0 }

// comeBack starts a member on each idle directory, in any order, and maybe one more.
func (w *world) comeBack(apart time.Duration) {
	for n := len(w.idle) + w.IntN(2); n > 0; n-- {
		w.start()
		w.runFor(w.upTo(apart))
	}
	w.grow(0)
}

// killAll is not quite one instant.
func (w *world) killAll() {
	apart := pick(w, []time.Duration{0, time.Millisecond, 30 * time.Millisecond})
	for len(w.members) > 0 {
		w.kill(pick(w, w.members))
		w.runFor(w.upTo(apart))
	}
}

// restartsOfOne must count a call with an id once, though it is sent again.
func (w *world) restartsOfOne() {
	for range 3 {
		w.runUntil("the cluster settled", w.settled)
		w.runFor(w.upTo(500 * time.Millisecond))
		// A crash is most telling in the middle of a write.
		victim := pick(w, w.members)
		for end := w.now + time.Second; victim.writing == nil && w.now < end; {
			w.runFor(w.maxWrite/4 + 100*time.Microsecond)
		}
		w.runFor(w.upTo(w.maxWrite))
		w.kill(victim)
		w.runFor(w.upTo(2 * time.Second))
		w.start()
	}
}

func (w *world) restartsOfAll() {
	w.forgetsIDs = true
	for range 4 {
		w.runFor(w.upTo(pick(w, []time.Duration{300 * time.Millisecond, 2 * time.Second})))
		w.killAll()
		w.runFor(w.upTo(time.Second))
		for n := 1 + w.IntN(len(w.idle)); n > 0; n-- {
			w.start()
			w.runFor(w.upTo(500 * time.Millisecond))
		}
	}
	w.comeBack(time.Second)
}

// deathAsASplitHeals kills a member that has just merged two sides' state, and may have it nowhere else yet.
func (w *world) deathAsASplitHeals() {
	w.forgetsIDs = true
	w.grow(2)
	w.runUntil("the cluster settled", w.settled)
	const lasts = 3 * time.Second
	w.split(lasts)
	w.runFor(lasts)
	victim := pick(w, w.members)
	before := victim.machine.Stats().Merges
	for end := w.now + 3*time.Second; victim.machine.Stats().Merges == before && w.now < end; {
		w.runFor(w.maxDelay)
	}
	w.runFor(w.upTo(2 * w.maxDelay))
	w.kill(victim)
	w.runFor(w.upTo(2 * time.Second))
	w.comeBack(0)
}

// fullStop loses nothing of any policy: by a close, or by a crash a second after the last call.
func (w *world) fullStop() {
	w.runUntil("the cluster settled", w.settled)
	w.runFor(w.upTo(2 * time.Second))
	w.resting = true
	if w.IntN(2) == 0 {
		w.runFor(time.Second)
		w.killAll()
	} else {
		for batch := range slices.Chunk(w.staying(), pick(w, []int{1, len(w.members)})) {
			w.retire(batch)
		}
	}
	w.runFor(w.upTo(time.Second))
	w.resting, w.forgetsIDs = false, true
	w.comeBack(time.Second)
	w.runUntil("the cluster settled", w.settled)
}

// failingDisk must keep nothing from settling.
func (w *world) failingDisk() {
	w.runUntil("the cluster settled", w.settled)
	failing := pick(w, w.members)
	failing.dir.failingUntil = rule.Forever
	w.runFor(time.Second)
	w.grow(1)
	w.retire(slices.DeleteFunc(w.staying(), func(m *member) bool { return m == failing })[:1])
	w.runUntil("the partitions had settled", w.placed)
	failing.dir.failingUntil = 0
	w.comeBack(0)
}

func (w *world) chaosWithDisks() {
	w.forgetsIDs = true
	for range 12 {
		switch staying := w.staying(); {
		case len(staying) == 0 || len(staying) < w.minMembers:
			w.start()
		case w.IntN(10) == 0:
			w.killAll()
		case w.IntN(4) == 0:
			w.kill(pick(w, staying))
		case w.IntN(2) == 0:
			w.change()
		default:
			w.misbehave()
		}
		w.runFor(w.upTo(700 * time.Millisecond))
	}
	w.runFor(3 * time.Second)
	for len(w.members) < 2 || len(w.idle) > 0 || slices.ContainsFunc(w.members, func(m *member) bool { return m.leaving }) {
		if w.comeBack(time.Second); w.failure != nil {
			return
		}
		w.runUntil("the leavers had exited", func() bool { return len(w.staying()) == len(w.members) })
	}
}

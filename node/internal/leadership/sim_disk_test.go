package leadership_test

import (
	"bytes"
	"maps"
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/disk"
	"github.com/ringfence/ringfence/node/internal/leadership"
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
	files        map[string][]byte
	failingUntil time.Duration
	enrolled     bool // a write has ended that began when its member knew of other directories
	needed       bool // it may have what no running member has
	// dismissed means that its member left, and that the cluster has not settled with it since. No
	// roster need name it, so if calls then change it, it has strayed.
	dismissed, strayed bool
}

func (d *directory) apply(write *disk.Write, bytes int) {
	if write.Create {
		d.files[write.Name] = nil
	}
	d.files[write.Name] = append(d.files[write.Name], write.Data[:bytes]...)
}

// storage is a member's part in its directory.
type storage struct {
	dir      *directory
	enrolled bool // as its directory was when it started
	journal  *disk.Journal
	writing  *disk.Write
	writeAt  time.Duration // when the journal is next looked at, if that is to come
}

// openDir gives a new member a directory that nobody uses, or an empty one.
func (w *world) openDir(m *member) {
	m.dir = &directory{files: map[string][]byte{}}
	if len(w.idle) > 0 {
		i := w.IntN(len(w.idle))
		m.dir = w.idle[i]
		w.idle = slices.Delete(w.idle, i, i+1)
	}
	w.divided, m.enrolled = w.divided || len(m.dir.files) > 0, m.dir.enrolled
	m.dir.needed, m.journal = false, disk.NewJournal(m.store.Store, cluster, slack, w.Uint64)
	for _, s := range disk.Segments(slices.Sorted(maps.Keys(m.dir.files))) {
		if loss, err := m.journal.Read(s, bytes.NewReader(m.dir.files[s.Name])); err != nil || loss.Damaged > 0 {
			w.failf("%s cannot be read: %+v, %v", s.Name, loss, err)
		}
	}
	begin := m.journal.Begin()
	m.dir.apply(begin, len(begin.Data))
	m.journal.Follow(func() { w.writeAfter(m, 0) })
	w.writeAfter(m, 0)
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
	if due := m.journal.Due(now); due > 0 {
		w.writeAfter(m, due)
		return
	}
	m.writing = m.journal.Next(false)
	enrolled := m.dir.enrolled || slices.ContainsFunc(m.machine.Roster()[1:], func(s leadership.Standing) bool { return s.Directory != 0 })
	w.later(m, w.upTo(w.maxWrite), func() {
		w.endWrite(m)
		m.dir.enrolled = enrolled
		w.write(m, w.now+m.skew)
	})
}

func (w *world) endWrite(m *member) {
	var err error
	if w.now < m.dir.failingUntil {
		err = store.ErrDisk
	} else {
		m.dir.apply(m.writing, len(m.writing.Data))
	}
	m.writing = nil
	obsolete, _ := m.journal.Written(err)
	for _, s := range obsolete {
		delete(m.dir.files, s.Name)
	}
}

// crashDir leaves the write under way undone, done or torn.
func (w *world) crashDir(m *member) {
	if write := m.writing; write != nil && w.now >= m.dir.failingUntil {
		m.dir.apply(write, pick(w, []int{0, len(write.Data), w.IntN(len(write.Data) + 1)}))
	}
}

// flushDir writes all that a member has left as it exits.
func (w *world) flushDir(m *member) {
	if m.writing != nil {
		w.endWrite(m)
	}
	for !m.journal.Failing() {
		if m.writing = m.journal.Next(true); m.writing == nil {
			return
		}
		w.endWrite(m)
	}
}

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

// faultInARestore parts the members just as the last directory returns, so that it may be restored to a
// stand-in. A member that ran alone has given that directory what no other has.
func (w *world) faultInARestore() {
	w.runUntil("the cluster settled", w.settled)
	for len(w.members) > 0 {
		w.kill(pick(w, w.members))
		w.runFor(w.upTo(time.Second))
	}
	for len(w.idle) > 1 {
		w.grow(1)
	}
	w.start()
	w.runFor(w.upTo(300 * time.Millisecond))
	for range 3 {
		w.misbehave()
		w.runFor(w.upTo(700 * time.Millisecond))
	}
}

// fullStop loses nothing of any policy: by a close, or by a crash a second after the last call.
func (w *world) fullStop() {
	w.runUntil("the cluster settled", w.settled)
	w.runFor(w.upTo(2 * time.Second))
	w.resting = true
	if w.IntN(2) == 0 {
		w.runFor(time.Second)
		w.noteSettled()
		if w.storedThrough < w.now-time.Second {
			w.failf("the disks lag by %v", w.now-w.storedThrough)
		}
		w.killAll()
	} else {
		for batch := range slices.Chunk(w.staying(), pick(w, []int{1, len(w.members)})) {
			w.retire(batch)
		}
	}
	w.runFor(w.upTo(time.Second))
	w.resting = false
	w.comeBack(time.Second)
	w.runUntil("the cluster settled", w.settled)
}

// staggeredRestart stops the members one by one, while the rest go on, and starts them seconds apart.
func (w *world) staggeredRestart() {
	w.runUntil("the cluster settled", w.settled)
	w.runFor(w.upTo(time.Second))
	for len(w.members) > 0 && w.failure == nil {
		if m := pick(w, w.members); w.IntN(2) == 0 {
			w.kill(m)
		} else {
			w.retire([]*member{m})
		}
		w.runFor(w.upTo(700 * time.Millisecond))
	}
	for len(w.idle) > 0 {
		w.start()
		w.runFor(w.upTo(2 * time.Second))
	}
}

// oldDisk brings a directory back after the cluster has gone on without it.
func (w *world) oldDisk() {
	w.runUntil("the cluster settled", w.settled)
	w.runFor(w.upTo(2 * time.Second))
	if m := pick(w, w.members); w.IntN(2) == 0 {
		w.kill(m)
	} else {
		w.retire([]*member{m})
	}
	old := w.idle
	w.idle, w.shelved = nil, true
	w.grow(1)
	w.runFor(w.upTo(4 * time.Second))
	if w.IntN(2) == 0 {
		w.killAll()
	}
	w.idle, w.shelved = append(w.idle, old...), false
	w.comeBack(time.Second)
}

// failingDisk must keep nothing from settling.
func (w *world) failingDisk() {
	w.runUntil("the cluster settled", w.settled)
	failing := pick(w, w.members)
	failing.dir.failingUntil = spec.Forever
	w.runFor(time.Second)
	w.grow(1)
	w.retire(slices.DeleteFunc(w.staying(), func(m *member) bool { return m == failing })[:1])
	w.runUntil("the partitions had settled", w.placed)
	failing.dir.failingUntil = 0
	w.comeBack(0)
}

func (w *world) chaosWithDisks() {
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

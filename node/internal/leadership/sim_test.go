package leadership_test

import (
	"flag"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/testmode"
)

var (
	seeds     = flag.Int("seeds", 50, "how many seeds the simulation runs")
	firstSeed = flag.Int("seed", 0, "the first of them")
	only      = flag.String("scenario", "", "passes over the seeds of scenarios whose names do not begin so")
	keepGoing = flag.Bool("keepgoing", false, "goes on past a seed that fails")
)

type scenario struct {
	name string
	promises
	play func(*world)
}

func scenarios() []scenario {
	var (
		orderly = promises{onePrimary: true, soundLinks: true}
		sound   = promises{soundLinks: true}
		none    promises
	)
	return []scenario{
		{"rolling deploy", orderly, (*world).rollingDeploy},
		{"scaling", orderly, (*world).scaling},
		{"churn", orderly, (*world).churn},
		{"late target", orderly, (*world).lateTarget},
		{"broken streams", orderly, (*world).brokenStreams},
		{"kills", orderly, (*world).kills},
		{"lagging backup", orderly, (*world).laggingBackup},
		{"zones", orderly, (*world).lostZone},
		{"starvation", none, (*world).starvation},
		{"long one-way link", none, (*world).longOneWayLink},
		{"minority", none, (*world).minority},
		{"pause", sound, (*world).onePause},
		{"stalls", promises{soundLinks: true, quotasHold: true}, (*world).stalls},
		{"splits", none, (*world).splits},
		{"one-way links and pauses", none, (*world).flakyLinks},
		{"chaos", none, (*world).chaos},
		{"disks: stalls", promises{soundLinks: true, quotasHold: true}, (*world).stalls},
		{"disks: restarts of one", none, (*world).restartsOfOne},
		{"disks: restarts of all", none, (*world).restartsOfAll},
		{"disks: staggered restart", none, (*world).staggeredRestart},
		{"disks: an old one", none, (*world).oldDisk},
		{"disks: a death as a split heals", none, (*world).deathAsASplitHeals},
		{"disks: a fault in a restore", none, (*world).faultInARestore},
		{"disks: full stop", none, (*world).fullStop},
		{"disks: one fails", sound, (*world).failingDisk},
		{"disks: chaos", none, (*world).chaosWithDisks},
	}
}

func scenarioOf(seed int) scenario { return scenarios()[seed%len(scenarios())] }

func firstSeedOf(name string) int {
	return slices.IndexFunc(scenarios(), func(s scenario) bool { return s.name == name })
}

func newWorld(seed int, s scenario, without flaw) *world {
	w := &world{
		Rand:    rand.New(rand.NewPCG(uint64(seed), 1)),
		now:     time.Second,
		flaw:    without,
		network: network{map[way]bool{}, map[way]bool{}, map[string]*member{}},
		judge:   judge{promises: s.promises, calling: true},
	}
	for i := range keysPerPartition * partitions {
		w.keys = append(w.keys, w.newKey(i))
	}
	switch s.name {
	case "zones":
		w.zones = 2 + w.IntN(2)
	case "minority":
		w.minMembers = 2
	case "stalls", "disks: restarts of all", "disks: staggered restart", "disks: chaos":
		w.minMembers = 2 * w.IntN(2)
	}
	if strings.HasPrefix(s.name, "disks") {
		w.maxWrite = pick(w, []time.Duration{200 * time.Microsecond, 10 * time.Millisecond, longestWrite})
	}
	w.maxDelay = pick(w, []time.Duration{100 * time.Microsecond, 2 * time.Millisecond, 10 * time.Millisecond})
	w.watch()
	return w
}

// simulate plays the scenario that a seed stands for.
func simulate(seed int, without flaw) *world {
	s := scenarioOf(seed)
	w := newWorld(seed, s, without)
	w.start()
	w.flow()
	w.grow(1 + w.IntN(4))
	s.play(w)
	w.runUntil("the cluster settled", w.settled)
	w.calling = false
	w.runUntil("the links had healed", func() bool { return len(w.cut)+len(w.refused) == 0 })
	w.runFor(500 * time.Millisecond)
	if w.runUntil("the cluster settled", w.quiet); w.failure == nil {
		w.checkOutcome()
	}
	return w
}

func TestSimulation(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(2000)) // a world is small, and all garbage
	var next, judged, exactly atomic.Int64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for n := next.Add(1) - 1; n < int64(*seeds) && (*keepGoing || !t.Failed()); n = next.Add(1) - 1 {
				seed := *firstSeed + int(n)
				if !strings.HasPrefix(scenarioOf(seed).name, *only) {
					continue
				}
				w := simulate(seed, noFlaw)
				if w.failure != nil {
					t.Errorf("seed %d, %s, %v\nreplay with: -run TestSimulation$ -seed %[1]d -seeds 1", seed, scenarioOf(seed).name, w.failure)
				}
				judged.Add(int64(w.judged))
				exactly.Add(int64(w.exactly))
			}
		})
	}
	workers.Wait()
	t.Logf("the model allowed one figure for %d of %d keys", exactly.Load(), judged.Load())
}

func TestSimulationReplays(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"broken streams", "splits", "chaos", "disks: restarts of all", "disks: chaos"} {
		seed := firstSeedOf(name)
		if a, b := simulate(seed, noFlaw), simulate(seed, noFlaw); a.serial != b.serial || a.Uint64() != b.Uint64() {
			t.Errorf("seed %d took %d steps, and then %d", seed, a.serial, b.serial)
		}
	}
}

func TestSimulationFailsWithoutEachRule(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	for _, test := range []struct {
		rule           string
		without        flaw
		scenario, want string
	}{
		{"the leaving flag on every message", noLeavingFlag, "rolling deploy", "bounced"},
		{"member lists in poll replies", noMemberLists, "rolling deploy", "two primaries"},
		{"audits of what is kept", noAudits, "scaling", "settled"},
		{"blaming no peer for our own stall", noStallGrace, "pause", "suspected"},
		{"local health", noLocalHealth, "starvation", "suspected"},
		{"relays", noRelays, "long one-way link", "no primary"},
		{"the check after a stall", noStallCheck, "stalls", "after a stall"},
		{"giving back late answers", noGiveBacks, "one-way links and pauses", "is owed"},
		{"asking for answers that were lost", noRecalls, "broken streams", "is owed"},
		{"the outbox", noOutbox, "minority", "was admitted"},
		{"waiting for directories", noRoster, "disks: staggered restart", "without its state"},
		{"rejoining after a restore", noRejoining, "disks: a fault in a restore", "without its state"},
	} {
		t.Run(test.rule, func(t *testing.T) {
			t.Parallel()
			for seed := firstSeedOf(test.scenario); seed < 5000; seed += len(scenarios()) {
				if w := simulate(seed, test.without); w.failure != nil && strings.Contains(w.failure.Error(), test.want) {
					line, _, _ := strings.Cut(w.failure.Error(), "\n")
					t.Logf("seed %d, %s", seed, line)
					return
				}
			}
			t.Errorf("no seed failed with %q", test.want)
		})
	}
}

// grow starts members nearly at once, and waits until each has finished starting.
func (w *world) grow(n int) {
	for range n {
		w.start()
		w.runFor(w.upTo(100 * time.Millisecond))
	}
	w.runUntil("all had started", func() bool {
		return !slices.ContainsFunc(w.members, func(m *member) bool { return !m.machine.Ready() })
	})
}

func (w *world) retire(members []*member) {
	for _, m := range members {
		w.leave(m)
		w.runFor(w.upTo(20 * time.Millisecond))
	}
	w.runUntil("the leavers had exited", func() bool {
		return !slices.ContainsFunc(members, func(m *member) bool { return !m.dead })
	})
}

func (w *world) rollingDeploy() {
	old := w.staying()
	for batch := range slices.Chunk(old, pick(w, []int{1, 2, len(old)})) {
		w.grow(len(batch))
		w.retire(batch)
	}
}

func (w *world) scaling() {
	w.runFor(w.upTo(time.Second))
	w.retire(w.staying()[1:])
	w.grow(4)
}

// change starts a member, or has one leave, without waiting for anything.
func (w *world) change() {
	if staying := w.staying(); len(staying) > 1 && (len(w.members) > 5 || w.IntN(2) == 0) {
		w.leave(pick(w, staying))
	} else {
		w.start()
	}
}

func (w *world) churn() {
	for range 12 {
		w.change()
		w.runFor(w.upTo(700 * time.Millisecond))
	}
}

// lateTarget has every member leave a little before the first new one is up.
func (w *world) lateTarget() {
	w.runUntil("the cluster settled", w.settled)
	for _, m := range w.staying() {
		w.leave(m)
	}
	w.runFor(w.upTo(2 * time.Second))
	w.grow(2)
}

// brokenStreams breaks streams while partitions move. Each has time to open again:
// one that breaks twice in a row has its member suspected.
func (w *world) brokenStreams() {
	for range 8 {
		w.change()
		for range 5 {
			w.runFor(w.upTo(6 * w.maxDelay))
			for _, m := range w.members {
				for _, s := range m.streams {
					if s.proven && w.IntN(3) == 0 {
						w.breakStream(s)
					}
				}
			}
		}
		w.runFor(w.upTo(500 * time.Millisecond))
	}
}

func (w *world) kills() {
	for range 2 {
		w.grow(1)
		w.runUntil("the cluster settled", w.settled)
		w.runFor(500*time.Millisecond + w.upTo(time.Second))
		w.kill(pick(w, w.members))
		w.still = true
		w.runFor(2 * time.Second)
		w.still = false
	}
}

// laggingBackup kills a primary whose changes have piled up, for less than PeerTimeout.
func (w *world) laggingBackup() {
	w.grow(1)
	w.runUntil("the cluster settled", w.settled)
	w.runFor(time.Second)
	order, d := w.Perm(len(w.members)), w.upTo(200*time.Millisecond)
	w.pause(w.members[order[0]], d)
	w.runFor(w.upTo(d))
	w.kill(w.members[order[1]])
}

func (w *world) lostZone() {
	w.grow(w.zones)
	w.runUntil("the cluster settled", w.settled)
	w.runFor(time.Second)
	zone := pick(w, w.members).zone
	w.kill(slices.DeleteFunc(slices.Clone(w.members), func(m *member) bool { return m.zone != zone })...)
}

// starvation leaves every member short of processor. Once they have noticed, none suspects another.
func (w *world) starvation() {
	w.runUntil("the cluster settled", w.settled)
	for _, m := range w.members {
		w.starve(m, w.now+8*time.Second)
	}
	w.runFor(2 * time.Second)
	w.patient = true
	w.runFor(7 * time.Second)
}

// longOneWayLink has calls served again within seconds, while the link stays down.
func (w *world) longOneWayLink() {
	w.grow(1)
	w.runUntil("the cluster settled", w.settled)
	w.cutOneWay(10 * time.Second)
	w.runFor(6 * time.Second)
	w.served = true
	w.runFor(5 * time.Second)
}

// minority cuts one member off, which MinMembers then stops.
func (w *world) minority() {
	w.grow(1)
	w.runUntil("the cluster settled", w.settled)
	lone := pick(w, w.members)
	w.isolate([]*member{lone}, 6*time.Second)
	w.runFor(4 * time.Second)
	if !lone.machine.Directory().Outnumbered() {
		w.failf("%s has been alone for 4 s, and still decides", lone.Name)
	}
	w.runFor(2 * time.Second)
}

func (w *world) onePause() {
	w.runUntil("the cluster settled", w.settled)
	m := pick(w, w.members)
	for range 3 {
		d := w.upTo(3 * time.Second)
		w.pause(m, d)
		w.runFor(d + w.upTo(time.Second))
	}
}

// stalls stops one member at a time, for long enough to be replaced.
func (w *world) stalls() {
	for range 4 {
		w.runUntil("the cluster settled", w.settled)
		w.runFor(w.upTo(500 * time.Millisecond))
		d := 300*time.Millisecond + w.upTo(pick(w, []time.Duration{300 * time.Millisecond, 2700 * time.Millisecond}))
		w.stalled = pick(w, w.members)
		w.pause(w.stalled, d)
		w.runFor(d)
	}
}

func (w *world) splits() {
	for range 2 {
		w.runFor(w.upTo(2 * time.Second))
		d := w.upTo(pick(w, []time.Duration{time.Second, 5 * time.Second, 5 * time.Second, 22 * time.Second}))
		w.split(d)
		w.runFor(d)
	}
}

func (w *world) misbehave() {
	d := w.upTo(3 * time.Second)
	switch m := pick(w, w.members); {
	case len(w.members) < 2:
	case w.IntN(3) == 0:
		w.cutOneWay(d)
	case w.IntN(2) == 0:
		w.split(d)
	case m.backlog == nil:
		w.pause(m, d)
	}
}

func (w *world) flakyLinks() {
	for range 6 {
		w.misbehave()
		w.runFor(w.upTo(1500 * time.Millisecond))
	}
	w.runFor(3 * time.Second)
}

func (w *world) chaos() {
	for range 15 {
		switch staying := w.staying(); {
		case len(staying) > 1 && w.IntN(4) == 0:
			w.kill(pick(w, staying))
		case w.IntN(2) == 0:
			w.change()
		default:
			w.misbehave()
		}
		w.runFor(w.upTo(700 * time.Millisecond))
	}
	w.runFor(3 * time.Second)
}

package custody_test

import (
	"flag"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

var (
	seeds     = flag.Int("seeds", 300, "how many seeds the simulation runs")
	firstSeed = flag.Int("seed", 0, "the first of them")
	only      = flag.String("scenario", "", "passes over the seeds of scenarios whose names do not begin so")
)

type scenario struct {
	name       string
	promise    promise
	soundLinks bool
	play       func(*world)
}

func scenarios() []scenario {
	return []scenario{
		{"rolling deploy", exact, true, (*world).rollingDeploy},
		{"scaling", exact, true, (*world).scaling},
		{"churn", exact, true, (*world).churn},
		{"late heir", exact, true, (*world).lateHeir},
		{"broken streams", exact, true, (*world).brokenStreams},
		{"kills", exact, true, (*world).kills},
		{"lagging backup", exact, true, (*world).laggingBackup},
		{"zones", exact, true, (*world).lostZone},
		{"starvation", greaterStands, false, (*world).starvation},
		{"long one-way link", greaterStands, false, (*world).longOneWayLink},
		{"minority", greaterStands, false, (*world).minority},
		{"pause", greaterStands, true, (*world).onePause},
		{"splits", greaterStands, false, (*world).splits},
		{"one-way links and pauses", greaterStands, false, (*world).flakyLinks},
		{"chaos", converges, false, (*world).chaos},
		{"disks: restarts of one", addsUp, false, (*world).restartsOfOne},
		{"disks: restarts of all", addsUp, false, (*world).restartsOfAll},
		{"disks: a death as a split heals", addsUp, false, (*world).deathAsASplitHeals},
		{"disks: full stop", greaterStands, false, (*world).fullStop},
		{"disks: one fails", greaterStands, true, (*world).failingDisk},
		{"disks: chaos", addsUp, false, (*world).chaosWithDisks},
	}
}

func newWorld(seed int, s scenario, keys []key, without flaw) *world {
	w := &world{
		Rand:    rand.New(rand.NewPCG(uint64(seed), 1)),
		now:     time.Second,
		flaw:    without,
		network: network{map[way]bool{}, map[way]bool{}, map[string]*member{}},
		judge:   judge{promise: s.promise, soundLinks: s.soundLinks, calling: true, keys: slices.Clone(keys)},
	}
	for i := range w.keys {
		w.keys[i].slots = map[uint64]int64{}
	}
	switch s.name {
	case "zones":
		w.zones = 2 + w.IntN(2)
	case "minority":
		w.minMembers = 2
	case "disks: restarts of all", "disks: chaos":
		w.minMembers = 2 * w.IntN(2)
	}
	if strings.HasPrefix(s.name, "disks") {
		w.maxWrite = pick(w, []time.Duration{200 * time.Microsecond, 10 * time.Millisecond, longestWrite})
	}
	w.maxDelay = pick(w, []time.Duration{100 * time.Microsecond, 2 * time.Millisecond, 10 * time.Millisecond})
	if without == noHoldingBack {
		w.maxWrite, w.maxDelay = 200*time.Microsecond, 10*time.Millisecond // the disk must be first
	}
	return w
}

// simulate plays the scenario that a seed stands for.
func simulate(seed int, keys []key, without flaw) (scenario, *world) {
	s := scenarios()[seed%len(scenarios())]
	w := newWorld(seed, s, keys, without)
	w.start()
	w.flow()
	w.grow(1 + w.IntN(5))
	s.play(w)
	w.runUntil("the cluster settled", w.settled)
	w.calling = false
	w.runFor(2 * time.Second)
	if w.runUntil("the cluster settled", w.settled); w.failure == nil {
		w.checkOutcome()
	}
	return s, w
}

func TestSimulation(t *testing.T) {
	keys := newKeys()
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		if !strings.HasPrefix(scenarios()[seed%len(scenarios())].name, *only) {
			continue
		}
		if s, w := simulate(seed, keys, noFlaw); w.failure != nil {
			t.Errorf("%s, %v\nreplay with: -run TestSimulation$ -seed %d -seeds 1", s.name, w.failure, seed)
		}
	}
}

func TestSimulationReplays(t *testing.T) {
	keys := newKeys()
	for seed := range len(scenarios()) {
		_, a := simulate(seed, keys, noFlaw)
		_, b := simulate(seed, keys, noFlaw)
		if a.serial != b.serial || a.Uint64() != b.Uint64() {
			t.Errorf("seed %d took %d steps, and then %d", seed, a.serial, b.serial)
		}
	}
}

func TestSimulationFailsWithoutEachRule(t *testing.T) {
	keys := newKeys()
	for _, test := range []struct {
		rule           string
		without        flaw
		scenario, want string
	}{
		{"the leaving flag on every message", noLeavingFlag, "rolling deploy", "bounced"},
		{"member lists in poll replies", noMemberLists, "rolling deploy", "two holders"},
		{"audits of what is kept", noAudits, "scaling", "settled"},
		{"the check for our own stall", noStallCheck, "pause", "passed over"},
		{"strain", noStrain, "starvation", "passed over"},
		{"detours", noDetours, "long one-way link", "no holder"},
		{"sending arrears to their holder", noArrears, "minority", "was admitted"},
		{"the disk's wait for the backup", noHoldingBack, "disks: restarts of one", "was admitted"},
		{"sending a displaced copy's ledgers", noDisplacedLedgers, "disks: a death as a split heals", "was admitted"},
	} {
		t.Run(test.rule, func(t *testing.T) {
			first := slices.IndexFunc(scenarios(), func(s scenario) bool { return s.name == test.scenario })
			for seed := first; seed < 5000; seed += len(scenarios()) {
				if s, w := simulate(seed, keys, test.without); w.failure != nil && strings.Contains(w.failure.Error(), test.want) {
					t.Logf("seed %d, %s, %v", seed, s.name, w.failure)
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

// lateHeir has every member leave a little before the first new one is up.
func (w *world) lateHeir() {
	w.runUntil("the cluster settled", w.settled)
	for _, m := range w.staying() {
		w.leave(m)
	}
	w.runFor(w.upTo(2 * time.Second))
	w.grow(2)
}

// brokenStreams breaks streams while partitions move. Each has time to open again:
// one that breaks twice in a row counts as silence.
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

// laggingBackup kills a holder whose changes have piled up, for less than PeerTimeout.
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
	for _, m := range slices.Clone(w.members) {
		if m.zone == zone {
			w.kill(m)
		}
	}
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

func (w *world) splits() {
	for range 2 {
		w.runFor(w.upTo(2 * time.Second))
		d := w.upTo(pick(w, []time.Duration{time.Second, 5 * time.Second, 25 * time.Second}))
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

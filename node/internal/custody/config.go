package custody

import (
	"math"
	"time"

	"github.com/ringfence/ringfence/internal/store"
)

// MaxMembers bounds the members that one keeps track of, itself included.
const MaxMembers = 1024

// MaxZoneBytes bounds the name of a zone.
const MaxZoneBytes = 128

// MissedFor is how long a member that vanished without leaving stays in the Roster.
const MissedFor = 15 * time.Minute

const (
	longestTick    = 50 * time.Millisecond
	pollGap        = 50 * time.Millisecond // between two polls for one partition
	repollInterval = 500 * time.Millisecond
	redial         = 5 * time.Second  // a silent peer's stream is replaced at least this often
	forgetAfter    = 10 * time.Second // a peer that is silent and gone from gossip is forgotten after this
	mergeTime      = 10 * time.Second // a member that was silent may be out of date for this long
	linger         = time.Second      // a leaver answers this long, so that all hear of it
	awaitHeir      = 3 * time.Second  // and waits this long for somebody to give to
	never          = time.Duration(math.MaxInt64)

	// Audits are further apart in a large cluster, where each member keeps copies for dozens
	// of others and would spend its idle time on them.
	peersPerSlack, maxSlack = 8, 5

	// maxGreetings is how many new members are being connected to at once.
	maxGreetings = 8

	// A request stops taking in gifts at these.
	maxGifts  = 64
	giftBytes = 256 << 10
)

// Config sets up a Machine.
type Config struct {
	Self       Member
	Zone       string
	MinMembers int
	Data       Data
	Partitions int
	Timing
}

// Timing is how patient a member is.
type Timing struct {
	Tick        time.Duration // how often the caller must call Tick
	PeerTimeout time.Duration // a peer that owes an answer for this long is silent, if anybody waits on it
	Contact     time.Duration // the same, where a connection must be made first
	Idle        time.Duration // the same, when nobody waits on it
	Stall       time.Duration // a longer gap between inputs means that we stood still
	MaxStrain   time.Duration // the most that strain adds to a timeout
	Audit       time.Duration // the longest between polls for what is kept, in a small cluster
}

// NewTiming scales the timing to a PeerTimeout.
func NewTiming(peerTimeout time.Duration) Timing {
	return Timing{
		Tick:        min(longestTick, peerTimeout/5),
		PeerTimeout: peerTimeout,
		Contact:     4 * peerTimeout,
		Idle:        max(peerTimeout, 2*time.Second),
		Stall:       2 * peerTimeout / 5,
		MaxStrain:   20 * time.Second,
		Audit:       time.Second,
	}
}

// Data is where the keys are. Copies arrive in it while the machine is not looking, so the
// methods that take a version do nothing, and report false, if the partition has left it.
type Data interface {
	Standing(p int) store.Standing
	// TakeOver starts deciding, from whatever is kept.
	TakeOver(p int, version uint64) bool
	// Follow names a held partition's new backup, or with "" says that it can have none.
	Follow(p int, backup string)
	// GiveUp stops deciding, and gives the gift's version and about its size in bytes.
	GiveUp(p int, heir string) (version uint64, size int)
	// Given says that a gift arrived. TakeBack decides again after one that did not, or may not have.
	Given(p int, version uint64)
	TakeBack(p int, version uint64, mayHaveArrived bool) bool
	// Accept starts deciding from a gift, and reports whether it was merged with state of ours.
	Accept(from string, gift Gift) (merged, ok bool)
	// Drop forgets a copy of what another member holds in a term.
	Drop(p int, version, term uint64) bool
	// Suspend stops all deciding, or resumes it.
	Suspend(bool)
	// Abandon gives up on what is on its way to a member. Forget is for one that is gone for good.
	Abandon(member string)
	Forget(member string)
}

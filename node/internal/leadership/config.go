package leadership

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
	redial         = 5 * time.Second  // a suspect peer's stream is replaced at least this often
	forgetAfter    = 10 * time.Second // a peer that is suspect and gone from gossip is forgotten after this
	mergeTime      = 10 * time.Second // a member that was suspect may be out of date for this long
	linger         = time.Second      // a leaver answers this long, so that all hear of it
	awaitTarget    = 3 * time.Second  // and waits this long for somebody to give to
	never          = time.Duration(math.MaxInt64)

	// Audits are further apart in a large cluster, where each member keeps copies for dozens
	// of others and would spend its idle time on them.
	peersPerSlack, maxSlack = 8, 5

	// maxStreams is how many there can be between two members: either may dial, directly or by a relay.
	maxStreams = 4

	// maxGreetings is how many new members are being connected to at once.
	maxGreetings = 8

	// A request stops taking in hand-offs at these.
	maxHandOffs  = 64
	handOffBytes = 256 << 10
)

// Config sets up a Machine.
type Config struct {
	Self       Member
	Zone       string
	MinMembers int
	Data       Data
	Directory  uint64   // the id of its state directory, or 0
	Roster     []uint64 // the other directories that the cluster had when that was last written
	Partitions int
	Timing
}

// Timing is how patient a member is.
type Timing struct {
	Tick        time.Duration // how often the caller must call Tick
	PeerTimeout time.Duration // a peer that owes an answer for this long is suspect, if anybody waits on it
	Contact     time.Duration // the same, where a connection must be made first
	Idle        time.Duration // the same, when nobody waits on it
	Stall       time.Duration // a longer gap between inputs means that we stood still
	Vouch       time.Duration // and a longer one than this, that we may have been replaced
	MaxLateness time.Duration // the most that poor local health adds to a timeout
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
		Vouch:       max(4*peerTimeout/5, 2*longestTick),
		MaxLateness: 20 * time.Second,
		Audit:       time.Second,
	}
}

// Data is where the keys are. Copies arrive in it while the machine is not looking, so the
// methods that take a version do nothing, and report false, if the partition has left it.
type Data interface {
	Standing(p int) store.Standing
	// TakeOver starts deciding, from whatever is kept.
	TakeOver(p int, version uint64, from store.Origin) bool
	// Follow names a led partition's new backup, or with "" says that it can have none.
	Follow(p int, backup string)
	// BeginHandOff stops deciding, and gives the hand-off's version and about its size in bytes.
	BeginHandOff(p int, target string) (version uint64, size int)
	// HandedOff says that a hand-off arrived. TakeBack decides again after one that did not, or may not have.
	HandedOff(p int, version uint64)
	TakeBack(p int, version uint64, mayHaveArrived bool) bool
	// Accept starts deciding from a hand-off, and reports whether it was merged with state of ours.
	Accept(from string, handOff HandOff) (merged, ok bool)
	// Drop forgets a copy of what another member holds as a writer.
	Drop(p int, version, writer uint64) bool
	// Suspend stops all deciding, or resumes it.
	Suspend(bool)
	// Vouch lets it decide up to an instant.
	Vouch(until time.Duration)
	// Restoring reports whether the disk had something that its primary has yet to get.
	Restoring() bool
	// SetAway says how the directories stand, and gives how many partitions that loses.
	SetAway(away store.Away, givenUp bool) (lost int)
	// GiveUpLost stops doubting the partitions that have lately begun from nothing.
	GiveUpLost()
	// SetUnreached says whether some directory is with no member that answers.
	SetUnreached(some bool)
	// Abandon gives up on what is on its way to a member. Forget is for one that is gone for good.
	Abandon(member string)
	Forget(member string)
}

package leadership

import (
	"time"

	"github.com/ringfence/ringfence/internal/store"
)

// Member identifies one run of one process.
type Member struct {
	Name     string
	Addr     string // gossip
	PeerAddr string
}

// Request is all that one member has to tell another. An empty one is a ping.
// Its parts take effect in the order of the fields.
type Request struct {
	Seq         uint64 // rises with each request to a peer; one sent again keeps its own
	Leaving     bool
	Directories Directories
	HandOffs    []HandOff
	Nudges      []int // partitions whose poll the receiver would win
	Polls       []int
}

// HandOff hands a partition over.
type HandOff struct {
	Partition int
	Version   uint64
	// These are put in on the way, and the machine passes them to Data unopened.
	Delta *store.Delta
	At    time.Duration // that its instants count from
}

// Response answers the Request of the same Seq.
type Response struct {
	Seq         uint64
	Leaving     bool
	Founded     bool // some member of its cluster has finished starting, so partitions have primaries
	StandsIn    bool // it may lead in the place of the member that asked
	Directories Directories
	Zone        string
	Returned    []int    // hand-offs that had only changes to a copy that is not here
	Reports     []Report // one for each poll
	Members     []Member // whom else to ask: for a stranger, or if a report found no primary
}

// Report is where a member stands with one partition.
type Report struct {
	Partition int
	Version   uint64
	Writer    uint64
	Leading   bool
	Covered   bool
	Orphaned  bool // a preferred primary of it came under suspicion, and no primary has been seen since
}

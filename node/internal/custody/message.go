package custody

// Member identifies one run of one process.
type Member struct {
	Name     string
	Addr     string // gossip
	PeerAddr string
}

// Request is all that one member has to tell another. An empty one is a ping.
// Its parts take effect in the order of the fields.
type Request struct {
	Seq     uint64 // rises with each request to a peer; one sent again keeps its own
	Leaving bool
	Gifts   []Gift
	Nudges  []int // partitions whose poll the receiver would win
	Polls   []int
}

// Gift hands a partition over.
type Gift struct {
	Partition int
	Version   uint64
	Contents  Contents // put in on the way, so nil at the giver
}

// Contents is a gift's keys, which the machine passes to Data unopened.
type Contents interface{ Size() int }

// Response answers the Request of the same Seq.
type Response struct {
	Seq      uint64
	Leaving  bool
	Zone     string
	Returned []int    // gifts that had only changes to a copy that is not here
	Reports  []Report // one for each poll
	Members  []Member // whom else to ask: for a stranger, or if a report found no holder
}

// Report is where a member stands with one partition.
type Report struct {
	Partition int
	Version   uint64
	Term      uint64
	Holding   bool
	Covered   bool
	Orphaned  bool // an owner of it fell silent, and no holder has been seen since
	Restoring bool // its disk has the partition from an earlier run, and the holder is about to get that
}

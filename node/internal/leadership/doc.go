// Package leadership is the protocol that says which member decides in each partition, so that
// state outlives the members that have it. It sees partitions and versions, and never a key: it
// tells [Data] what to move, and package replica moves it.
//
// The ring names a partition's preferred primary. Gossip is late, so members can disagree about
// that for seconds. The primary is the member that in fact decides, and its backup is the next on
// the ring, in another zone if there is one. A partition's version rises with each delta sent to
// the backup, and with each change of primary. It is covered when it has a primary, and is whole
// on that member's disk and with a backup other than the member that asks.
//
// # Rules
//
//   - Hand off (lead.go). A primary that sees another preferred stops deciding, and sends it the
//     partition. It keeps the state until a poll finds the partition covered.
//   - Back up (lead.go). A primary has a backup whenever another member is usable.
//   - Poll (poll.go). A member that needs to know who leads asks. If nobody does, the one with the
//     highest version takes over. Whoever keeps a partition asks now and then.
//   - Suspect (suspect.go). A member that owes an answer for too long is left out of the ring, and
//     is sought through a relay. If it was only cut off, there are two primaries until it is back;
//     then one hands off to the other, which merges. Poor local health lengthens every timeout.
//   - Check after a stall (stall.go). A member that stood still asks whether it has been replaced
//     before it decides again.
//   - Wait for directories (away.go). After a stop of all, nothing is decided as if it were whole
//     until every directory has been restored, and no member stands in for another (rejoin.go).
//
// # Invariants
//
// The simulation checks these as it goes:
//
//   - While no running member is suspected, a partition has at most one primary, and a new
//     primary knows all that the last did.
//   - A member's version of a partition never falls.
//   - A store decides as a primary only in the partitions that its member leads.
//   - A member that hears from fewer than MinMembers decides nothing as a primary.
//   - A member that has always answered in time is never suspected.
//
// And once faults stop, every partition comes to rest at its preferred primary, with one copy that equals it.
//
// Two members talk by [Request] and [Response], with one request under way in each direction.
// Whatever comes up meanwhile is a bit in a set, and goes in the next, so a slow peer grows no queue.
//
// A [Machine] does no I/O, reads no clock and is for one goroutine. Its caller feeds it inputs,
// and then acts on [Machine.Output]. Decisions never pass through it: they find the primary
// through its [Directory].
package leadership

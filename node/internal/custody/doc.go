// Package custody is the protocol that says which member decides in each partition, so that
// state outlives the members that hold it. It sees partitions and versions, and never a key:
// it tells [Data] what to move, and package replica moves it.
//
// # Glossary
//
//	owner     where the ring says that a partition should be. Gossip is late, so members
//	          can disagree about it for seconds.
//	holder    where it is: the member that decides in it.
//	backup    the member to which a holder streams its changes: the next on the ring, in
//	          another zone if there is one.
//	version   a number that rises with each piece streamed, and with each change of holder.
//	gift      a partition on its way from a holder to its owner.
//	keeps     has a partition's state, as its holder, its backup, or its giver.
//	covered   held, and whole with a backup other than the asker, and on the holder's disk.
//	silent    a member that owed an answer for too long. It is left out of the ring.
//	strain    how late things have lately been here. It is added to every timeout.
//
// # Rules
//
//   - Give (hold.go). A holder that sees another owner stops deciding and makes it a gift.
//     It keeps the state until a poll finds the partition covered.
//   - Back up (hold.go). A holder has a backup whenever another member is usable.
//   - Poll (poll.go). A member that needs to know who holds asks. If nobody does, the one
//     with the highest version takes over. Whoever keeps a partition asks now and then.
//   - Silence (silence.go). A silent member is passed over, and sought by way of a third. If
//     it was only cut off, there are two holders until it is back; then one gives to the
//     other, which merges.
//
// # Invariants
//
// The simulation checks these as it goes:
//
//   - While no running member is passed over, a partition has at most one holder, and a new
//     holder knows all that the last did.
//   - A member's version of a partition never falls.
//   - A member holds a partition exactly when its store decides in it.
//   - A member that hears from fewer than MinMembers decides nothing.
//   - A member that has always answered in time is never passed over.
//
// And once faults stop, every partition comes to rest at its owner, with one copy that equals it.
//
// Two members talk by [Request] and [Response], with one request under way in each
// direction. Whatever comes up meanwhile is a bit in a set, and goes in the next, so a
// slow peer grows no queue.
//
// A [Machine] does no I/O, reads no clock and is for one goroutine. Its caller feeds
// it inputs, and then acts on [Machine.Output]. Decisions never pass through it: they
// find the holder through its [Directory].
package custody

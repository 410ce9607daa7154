// Package queue feeds a backend no faster than a limiter allows, by priority, and
// merges the requests for one object that are waiting into a single call.
//
// The rate and the weights are the limiter's, so they hold across a cluster. Requests
// wait and merge in the memory of one process, unless the queue has a Name.
//
// # What holds
//
//   - A request is open to merging until a worker takes it to Handle.
//   - A merged request is charged once, has its heaviest caller's class, and answers all
//     of its callers. It is cancelled only when all have left: until then it keeps the
//     part, and the class, of a caller who left.
//   - Requests for one object are handled in order, never two at once.
//   - An admission that no worker takes within 100 ms goes back to the limiter, so a
//     slow backend saves up no burst.
//   - A panic in Handle, Merge or MergeKey is a [PanicError] to the callers concerned.
//     None of the three runs under a lock.
//   - Concurrent slots are renewed while Handle runs.
//   - An idle Queue has no goroutine. It works inside testing/synctest.
//
// # With a Name
//
// Queues of one name are one queue. The requests for an object meet at one of the members
// that have it, the object's host, which merges and handles them.
//
//   - A request stays with its caller until a worker takes it, so that of a caller who has
//     left by then is no part of the merged request.
//   - The host holds a slot for the object, which keeps the other members off it while
//     members come and go. A request may then be overtaken by one made while it waited.
//   - A host that shuts down finishes what it has begun, and passes on the rest.
//   - If a host dies or is cut off, the callers of the requests that it had begun get
//     limiter.ErrInDoubt. The others go to another host, once the slot has lapsed: within 5 s.
//   - A host that cannot renew the slot ends Handle's context a second before it lapses.
//     In a split, each side that has the node's MinMembers is a queue of its own.
package queue

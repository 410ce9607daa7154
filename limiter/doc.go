// Package limiter decides whether a request may pass: quotas for each key, tiers,
// penalty locks, waiting in line by priority, and caps on concurrency.
//
// A [Policy] says what is allowed, a [Backend] holds the counts, and a [Limiter]
// joins the two. The backend is a [Local] for one process, or a node.Node for all
// the replicas of a service; every call means the same on both. This package opens
// no socket, and imports no network code.
//
// # What holds
//
//   - State belongs to the pair of a policy's name and a key. The rest of the policy
//     travels with each call, so there is nothing to register or keep in step.
//   - Tiers are policies with one name. A limit stores what was used, so a key that
//     moves to another quota keeps its usage.
//   - [Limiter.Override] changes a policy while it runs. Every member knows each override, and
//     each lock by hand up to 10,000, so those hold when a key's primary does not answer.
//   - A denial is a [Decision], not an error, and is charged to no limit.
//   - With no other traffic, a denied request passes after its RetryAfter and no sooner.
//   - A charge with an id counts once, and a Settle or a Release is safe to repeat.
//   - Under a Durable policy, a cost is taken from the quota, then from each [Credit], then as
//     overage, and [Limiter.Periods] says how much of each there was.
//   - Memory is bounded by MaxKeys. A flood of keys seen once evicts neither locks
//     nor keys in repeated use.
//   - Windows, buckets and locks follow the monotonic clock. The wall clock turns a
//     [Calendar], ends timed limits, overrides and ids, and orders changes by hand.
package limiter

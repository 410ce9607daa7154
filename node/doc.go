// Package node makes the replicas of a service one rate limiter. Start a [Node] in
// each, and pass it to limiter.New.
//
// Members find each other by gossip and share out the keys. A key's primary makes all its
// decisions, so a limit is exact however calls are spread. A call for a key that another
// member leads costs one round trip.
//
// # What outlives what
//
//   - Joins, graceful leaves and deploys lose nothing: a member hands its keys off.
//   - A crash loses no change that is older than [Stats.BackupLag], since each key has a
//     backup. It undoes no refund, release or change by hand that was answered, and loses
//     nothing under a Durable policy. The member's keys wait at most a second, and other
//     keys not at all.
//   - In a network split each side enforces the whole limit, unless [Config.MinMembers]
//     stops the smaller. When it heals, the usage of the two sides adds up.
//   - If every member stops, all is forgotten, unless they have a [Config.StateDir].
//
// A node listens on two ports: gossip (TCP and UDP) and gRPC. Whoever reaches them can
// reset any counter, so beyond loopback it needs [Config.Secrets] or [Config.Insecure].
package node

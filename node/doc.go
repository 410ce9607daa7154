// Package node makes the replicas of a service one rate limiter. Start a [Node] in
// each, and pass it to limiter.New.
//
// Members find each other by gossip and share out the keys. One member holds each key
// and makes all its decisions, so a limit is exact however calls are spread. A key held
// here costs no allocation and no goroutine hop; any other costs one round trip.
//
// # What outlives what
//
//   - Joins, graceful leaves and deploys lose nothing: a member hands its keys over.
//   - A crash loses no change that is older than [Stats.BackupLag], since each key has a
//     backup, and none at all under a Durable policy. The member's keys wait at most a
//     second, and other keys not at all.
//   - In a network split each side enforces the whole limit, unless [Config.MinMembers]
//     stops the smaller. When it heals, Durable calendar usage adds up, and of other
//     usage the greater stands.
//   - If every member stops, all is forgotten, unless they have a [Config.StateDir].
//
// A node listens on two ports: gossip (TCP and UDP) and gRPC. Whoever reaches them can
// reset any counter, so beyond loopback it needs [Config.Secrets] or [Config.Insecure].
package node

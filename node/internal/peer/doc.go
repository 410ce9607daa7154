// Package peer carries calls, changes, leadership messages and questions between members.
//
// A [Link] is one gRPC stream, which both of its ends use to ask and to answer. Whatever
// queues while a frame is being sent travels in the next: a lone caller waits for no timer,
// and many share each system call. A busy link lets a frame fill while earlier answers are due.
//
// Each link has two goroutines. The reader decides the other member's calls and applies its
// changes; the writer cuts this member's changes and packs its hand-offs.
//
// A Link is never reopened. When it breaks, its calls fail at once, and leadership
// decides whether and when to dial another.
package peer

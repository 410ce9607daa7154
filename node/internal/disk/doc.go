// Package disk keeps a member's state in a directory, whose format is in docs/formats.md.
//
// Each run of a member writes a file of its own, and only reads those of earlier runs. What they
// hold is merged into whoever holds each partition by now, and they go once that is safe. So
// members may come back in any order and number, and a damaged file is never written to.
//
// A [Journal] turns the store's changes into batches, an [Image] reads them back, and a [Restore]
// says what is yet to be merged. None of the three does I/O or starts a goroutine, so the
// simulation runs them. A [Dir] and its [Writer] put the batches in bbolt.
package disk

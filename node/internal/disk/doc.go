// Package disk keeps a member's state in a directory, whose format is in docs/formats.md.
//
// The state lies in segments: append-only files of small checksummed frames. The store merges
// whatever it is given, in any order, so every frame is of use alone and damage costs only the
// frames that it touches. A run never appends to a segment of an earlier one.
//
// A [Journal] reads segments into a store, and decides what to write and to delete, and when. It
// opens no file, starts no goroutine and has no clock but the store's, so the simulation runs it.
// A [Dir] and its [Writer] run it on a real directory.
package disk

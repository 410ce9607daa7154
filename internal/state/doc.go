// Package state is what is remembered of a key and of a charge, how two copies of either
// merge, and the one encoding in which they leave a member. Package rule changes them.
//
// A writer is one unbroken run of deciding for a partition. A key's [State] is made of:
//
//   - Cells. Each writer has its own [Cell] in a window, which only it changes. The later
//     version of a cell stands, and usage is the sum of the cells.
//   - Registers. A lock, a pause, a plan, a backoff, an override and a reset each have a [Stamp], and
//     the later stands. A [Credit] and a period's [Bill] are registers too.
//
// A [Charge] is kept beside the key. It says what a caller last stated for one id or one
// admission, and what each writer has applied for it, so that any difference can be posted.
//
// Merging is commutative, associative and idempotent. Copies may therefore meet any number of
// times and in any order: on a backup, after a split, from a disk or from an import. Only
// [Cell.Erased] can depend on the order, and then errs towards more usage until the copies next meet.
package state

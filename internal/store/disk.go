package store

// ErrDisk is the ErrUnavailable of a change that must be on a disk, which is failing.
var ErrDisk error = diskError{}

type diskError struct{}

func (diskError) Error() string { return "ringfence: a member's state directory cannot be written" }
func (diskError) Unwrap() error { return ErrUnavailable }

// Leave has the disk keep what the store drops from now on. A member that leaves may be
// followed by the rest, and not all of them need come back.
func (s *Store) Leave() { s.leaving.Store(true) }

// SetRestoring says whether the disk has a partition from an earlier run that its holder has yet to get.
func (s *Store) SetRestoring(p int, restoring bool) {
	sh := s.lock(p)
	defer sh.mu.Unlock()
	s.shares[p].restoring = restoring
}

func (share *share) backupHas(change uint64) bool {
	return share.alone || share.tracks[toBackup].confirmed >= change
}

// Premature reports whether a piece for the disk has a Durable memo that the backup lacks. If the
// holder crashed with that written, the backup would not know the call when it was repeated, and it
// would count twice once the disk came back. The reader is woken when the answer may have changed.
func (r *Reader) Premature(cut Cut) bool {
	if cut.unbacked == 0 {
		return false
	}
	sh := r.store.lock(cut.Partition)
	defer sh.mu.Unlock()
	share := &r.store.shares[cut.Partition]
	premature := !share.backupHas(cut.unbacked)
	share.diskWaits = share.diskWaits || premature
	return premature
}

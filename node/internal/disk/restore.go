package disk

import (
	"github.com/ringfence/ringfence/internal/partition"
	"github.com/ringfence/ringfence/internal/store"
)

// Restore is what earlier runs left, until each partition's holder has it. Goroutines may use it
// at once for different partitions.
type Restore struct {
	store  *store.Store
	images []*Image
}

// NewRestore tells the store which partitions are about to come back, so that none is taken for lost.
func NewRestore(s *store.Store, images []*Image) *Restore {
	r := &Restore{s, images}
	for _, p := range r.Owed() {
		s.SetRestoring(p, true)
	}
	return r
}

// Owed lists the partitions that are yet to be restored, in order.
func (r *Restore) Owed() (partitions []int) {
	for p := range partition.Count {
		for _, im := range r.images {
			if im.shelves[p] != nil || im.shelves[partition.Count+p] != nil {
				partitions = append(partitions, p)
				break
			}
		}
	}
	return partitions
}

// Bundles gives what there is of a partition, and what to call once its holder has that safe.
func (r *Restore) Bundles(p int) (bundles []store.Bundle, delivered func()) {
	for _, im := range r.images {
		if c := im.shelves[p]; c != nil {
			bundles = append(bundles, store.Bundle{At: im.at, Began: c.began}.Fill(&c.records)...)
		}
		if c := im.shelves[partition.Count+p]; c != nil {
			bundles = append(bundles, store.Bundle{At: im.at, LedgerOnly: true}.Fill(&c.records)...)
		}
	}
	return bundles, func() {
		for _, im := range r.images {
			im.shelves[p], im.shelves[partition.Count+p] = nil, nil
		}
		r.store.SetRestoring(p, false)
	}
}

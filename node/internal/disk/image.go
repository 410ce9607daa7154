package disk

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/ringfence/ringfence/internal/record"
	"github.com/ringfence/ringfence/internal/rule"
)

// Image is what the file of an earlier run holds: the latest of each record that could be read.
type Image struct {
	// Damage is why some of the file could not be read, or nil.
	Damage error

	cluster string
	at      rule.Now // the clocks that the records have been put on
	shelves []*contents
	head    head
	batches uint64
}

type contents struct {
	records record.Table
	began   int64
}

// NewImage starts reading a file, at a wall time. Give it each batch in order and the head, and then End it.
func NewImage(cluster string, wall int64) *Image {
	return &Image{cluster: cluster, at: rule.Now{Wall: wall}, shelves: make([]*contents, shelfCount)}
}

func (im *Image) noteDamage(err error) { im.Damage = cmp.Or(im.Damage, err) }

// AddHead takes the file's head.
func (im *Image) AddHead(b []byte) {
	var err error
	if im.head, err = readHead(b); err != nil {
		im.noteDamage(fmt.Errorf("its head is damaged: %w", err))
	}
}

// AddBatch takes a batch, and keeps no view of it. Each record has the whole state of its key, so
// those after a damaged batch are as good as ever.
func (im *Image) AddBatch(number uint64, b []byte) {
	im.batches++
	if err := readBatch(b, im.cluster, number, im.apply); err != nil {
		im.noteDamage(fmt.Errorf("batch %d is damaged: %w", number, err))
	}
}

func (im *Image) apply(p *piece, written rule.Now) {
	if p.whole && p.began == 0 && len(p.records) == 0 {
		im.shelves[p.shelf] = nil
		return
	}
	if p.whole || im.shelves[p.shelf] == nil {
		im.shelves[p.shelf] = &contents{began: p.began}
	}
	records, shift := &im.shelves[p.shelf].records, im.at.Ahead(written)
	for r := range record.All(p.records) {
		records.Put(r, shift)
	}
}

// End gives an error for a file that is not this member's to read.
func (im *Image) End() error {
	switch h := im.head; {
	case h.format == 0:
		im.noteDamage(errors.New("it has no head"))
	case h.format > format:
		return fmt.Errorf("it is of format %d, and this release reads up to %d: run the release that wrote it", h.format, format)
	case h.cluster != im.cluster:
		return fmt.Errorf("it was written by the cluster %q, and this member is of %q", h.cluster, im.cluster)
	case im.batches != h.next-h.first:
		im.noteDamage(fmt.Errorf("it has %d batches, and should have %d", im.batches, h.next-h.first))
	}
	for _, c := range im.shelves {
		if c != nil {
			c.records.Expire(im.at.Mono)
		}
	}
	return nil
}

// Spent reports whether no record is left to restore.
func (im *Image) Spent() bool {
	for _, c := range im.shelves {
		if c != nil && c.records.Len() > 0 {
			return false
		}
	}
	return true
}

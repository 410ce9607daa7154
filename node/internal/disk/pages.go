package disk

import (
	"encoding/binary"
	"fmt"
	"io"

	"go.etcd.io/bbolt"
)

// bbolt checks only its two meta pages. Its cursors trust the rest: damage can make them fault, or
// go round in a circle until memory runs out, and they cannot go on past it. So the tree under the
// meta page is read here, with plain reads. This is version 2 of its format, in the machine's byte order.
const (
	pageHeadBytes   = 16 // id 8, flags 2, count 2, further pages 4
	elementBytes    = 16 // of a branch: position 4, key's length 4, page 8; of a leaf: flags, position and two lengths, 4 each
	bucketHeadBytes = 16 // its root page 8, or 0 if that follows; a sequence 8
	branchPage      = 1
	leafPage        = 2
	bucketElement   = 1
	maxDepth        = 16
)

// pages reads a file's pages, each once at most, and tells an image of what it finds.
type pages struct {
	file  io.ReaderAt
	count uint64
	left  uint64 // that may yet be read
	seen  map[uint64]bool
	image *Image
}

func (f *file) readInto(im *Image) error {
	info, err := f.os.Stat()
	if err != nil {
		return err
	}
	return f.db.View(func(tx *bbolt.Tx) error {
		if info.Size() < tx.Size() {
			im.noteDamage(fmt.Errorf("it is cut short, at %d of %d bytes", info.Size(), tx.Size()))
		}
		count := uint64(info.Size()) / pageBytes
		p := pages{f.os, count, 2 * count, map[uint64]bool{}, im}
		p.walk(p.read(uint64(tx.Cursor().Bucket().Root())), nil, 0)
		return nil
	})
}

// read gives a page with those that continue it, or nil.
func (p *pages) read(id uint64) []byte {
	page := make([]byte, pageBytes)
	if id >= p.count || p.seen[id] || !p.fill(page, id) || binary.NativeEndian.Uint64(page) != id {
		p.image.noteDamage(fmt.Errorf("page %d is missing or damaged", id))
		return nil
	}
	p.seen[id] = true
	more := uint64(binary.NativeEndian.Uint32(page[12:]))
	if more > min(p.count-id-1, p.left) {
		p.image.noteDamage(fmt.Errorf("page %d runs past the end of the file", id))
		return nil
	}
	p.left -= more
	if page = append(page, make([]byte, more*pageBytes)...); !p.fill(page[pageBytes:], id+1) {
		return nil
	}
	return page
}

func (p *pages) fill(b []byte, id uint64) bool {
	_, err := p.file.ReadAt(b, int64(id*pageBytes))
	p.image.noteDamage(err)
	return err == nil
}

// walk goes through the values under a page, which may be nil, of the named bucket or of the root.
// It passes over what makes no sense: the image knows how many batches there should be.
func (p *pages) walk(page, bucket []byte, depth int) {
	if len(page) < pageHeadBytes || depth > maxDepth {
		return
	}
	flags, count := binary.NativeEndian.Uint16(page[8:]), int(binary.NativeEndian.Uint16(page[10:]))
	for i := range min(count, (len(page)-pageHeadBytes)/elementBytes) {
		element := page[pageHeadBytes+i*elementBytes:]
		field := func(n int) uint64 { return uint64(binary.NativeEndian.Uint32(element[4*n:])) }
		key, value, end := field(1), field(1)+field(2), field(1)+field(2)+field(3)
		switch {
		case flags == branchPage:
			p.walk(p.read(binary.NativeEndian.Uint64(element[8:])), bucket, depth+1)
		case flags != leafPage || end > uint64(len(element)):
		case bucket != nil:
			p.take(bucket, element[value:end])
		case field(0) == bucketElement && field(3) >= bucketHeadBytes:
			inner := element[value+bucketHeadBytes : end]
			if root := binary.NativeEndian.Uint64(element[value:]); root != 0 {
				inner = p.read(root)
			}
			p.walk(inner, element[key:value], depth+1)
		}
	}
}

func (p *pages) take(bucket, value []byte) {
	switch {
	case string(bucket) == headName:
		p.image.AddHead(value)
	case len(bucket) == wordBytes:
		p.image.AddBatch(binary.BigEndian.Uint64(bucket), value)
	}
}

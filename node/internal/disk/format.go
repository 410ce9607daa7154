package disk

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/ringfence/ringfence/internal/partition"
	"github.com/ringfence/ringfence/internal/record"
	"github.com/ringfence/ringfence/internal/rule"
)

// format rises whenever the last release could not read all that this one writes.
const format = 1

const (
	sumBytes  = 4
	wordBytes = 8
	// A shelf is a partition's state, or from partition.Count on, its arrears.
	shelfCount = 2 * partition.Count
)

var errChecksum = errors.New("it does not match its checksum")

func checksum(parts ...[]byte) (sum uint32) {
	for _, part := range parts {
		sum = crc32.Update(sum, crc32.MakeTable(crc32.Castagnoli), part)
	}
	return sum
}

func appendWords(b []byte, words ...uint64) []byte {
	for _, w := range words {
		b = binary.LittleEndian.AppendUint64(b, w)
	}
	return b
}

func word(b []byte, i int) uint64 { return binary.LittleEndian.Uint64(b[i*wordBytes:]) }

// head says whose a file is, and which batches it should have: from first up to next.
type head struct {
	format, first, next uint64
	cluster             string
}

func (h head) encode() []byte {
	b := append(appendWords(nil, h.format, h.first, h.next), h.cluster...)
	return binary.LittleEndian.AppendUint32(b, checksum(b))
}

// readHead gives only the format of a head that is not of this one.
func readHead(b []byte) (head, error) {
	end := len(b) - sumBytes
	switch {
	case end < wordBytes || binary.LittleEndian.Uint32(b[end:]) != checksum(b[:end]):
		return head{}, errChecksum
	case word(b, 0) > format:
		return head{format: word(b, 0)}, nil
	case end < 3*wordBytes || word(b, 0) == 0 || word(b, 1) > word(b, 2):
		return head{}, errors.New("it cannot be")
	}
	return head{word(b, 0), word(b, 1), word(b, 2), string(b[3*wordBytes : end])}, nil
}

// piece is some records of one shelf.
type piece struct {
	shelf   int
	whole   bool  // it replaces all before it
	began   int64 // if it is whole: that of its store.Lineage, or 0 if the partition is not kept
	records []byte
}

func beginBatch(b []byte, at rule.Now) []byte {
	return appendWords(b, uint64(at.Mono), uint64(at.Wall))
}

func (p *piece) appendTo(b []byte) []byte {
	if p.whole {
		b = appendWords(binary.AppendUvarint(b, uint64(p.shelf)<<1|1), uint64(p.began))
	} else {
		b = binary.AppendUvarint(b, uint64(p.shelf)<<1)
	}
	return protowire.AppendBytes(b, p.records)
}

// batchSum covers the format and the cluster too, so that a batch can be trusted without its head.
func batchSum(b []byte, cluster string, number uint64) uint32 {
	return checksum(appendWords(nil, format, number), []byte(cluster), b)
}

func endBatch(b []byte, cluster string, number uint64) []byte {
	return binary.LittleEndian.AppendUint32(b, batchSum(b, cluster, number))
}

// readBatch shows visit each piece, as a view of b, with the writer's clocks.
func readBatch(b []byte, cluster string, number uint64, visit func(*piece, rule.Now)) error {
	end := len(b) - sumBytes
	if end < 2*wordBytes || binary.LittleEndian.Uint32(b[end:]) != batchSum(b[:end], cluster, number) {
		return errChecksum
	}
	at := rule.Now{Mono: time.Duration(word(b, 0)), Wall: int64(word(b, 1))}
	var p piece
	for rest := b[2*wordBytes : end]; len(rest) > 0; visit(&p, at) {
		var ok bool
		if rest, ok = p.read(rest); !ok || at.Mono.Abs() > rule.MaxPeriod {
			return record.ErrDamaged
		}
	}
	return nil
}

func (p *piece) read(b []byte) (rest []byte, ok bool) {
	tag, n := binary.Uvarint(b)
	if n <= 0 || tag>>1 >= shelfCount {
		return nil, false
	}
	if b, *p = b[n:], (piece{shelf: int(tag >> 1), whole: tag&1 != 0}); p.whole {
		if len(b) < wordBytes {
			return nil, false
		}
		b, p.began = b[wordBytes:], int64(word(b, 0))
	}
	if p.records, n = protowire.ConsumeBytes(b); n < 0 {
		return nil, false
	}
	return b[n:], record.Check(p.records) == nil
}

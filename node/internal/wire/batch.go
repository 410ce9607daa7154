package wire

import (
	"encoding/binary"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/ringfence/ringfence/internal/record"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/replica"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
	"github.com/ringfence/ringfence/ring"
)

// A batch has about one piece for each decision, so it is not made of protobuf messages,
// which would be built and then copied. It is a run of pieces and then a trailer:
//
//	piece    a varint: twice the partition, plus 1 if it is whole
//	         a varint: the version
//	         if it is whole, 8 bytes each: the term, and when it began
//	         the records, after their length as a varint
//	trailer  8 bytes each: the batch's number, and what the records' clock read when it was sent
const (
	trailerBytes = 16
	lineageBytes = 16
)

// AppendPiece adds a piece to a batch.
func AppendPiece(batch []byte, p *store.Piece) []byte {
	head := uint64(p.Partition) << 1
	if p.Whole {
		head |= 1
	}
	batch = binary.AppendUvarint(binary.AppendUvarint(batch, head), p.Version)
	if p.Whole {
		batch = appendWords(batch, p.Term, uint64(p.Began))
	}
	return protowire.AppendBytes(batch, p.Records)
}

// EndBatch adds the trailer.
func EndBatch(batch []byte, number uint64, now time.Duration) []byte {
	return appendWords(batch, number, uint64(now))
}

func appendWords(b []byte, first, second uint64) []byte {
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(b, first), second)
}

func readWords(b []byte) (first, second uint64) {
	return binary.LittleEndian.Uint64(b), binary.LittleEndian.Uint64(b[8:])
}

// ReadBatch shows apply each piece in turn, as a view of batch, and gives the batch's number.
func ReadBatch(batch []byte, now time.Duration, apply func(*replica.Parcel)) (number uint64, err error) {
	if len(batch) < trailerBytes {
		return 0, malformed("a batch is cut short")
	}
	pieces := batch[:len(batch)-trailerBytes]
	number, clock := readWords(batch[len(pieces):])
	var parcel replica.Parcel
	parcel.Shift = now - time.Duration(clock)
	for count := 0; len(pieces) > 0; count++ {
		if count == 2*ring.Partitions {
			return 0, malformed("a batch has over %d pieces", count)
		}
		if pieces, err = readPiece(pieces, &parcel.Piece); err != nil {
			return 0, err
		}
		apply(&parcel)
	}
	return number, nil
}

func readPiece(b []byte, p *store.Piece) (rest []byte, err error) {
	head, n := binary.Uvarint(b)
	version, m := binary.Uvarint(b[max(n, 0):])
	if n <= 0 || m <= 0 || head>>1 >= ring.Partitions {
		return nil, malformed("a piece is cut short, or of no partition")
	}
	b, *p = b[n+m:], store.Piece{Partition: int(head >> 1), Version: version, Whole: head&1 != 0}
	if p.Whole && len(b) >= lineageBytes {
		term, began := readWords(b)
		b, p.Lineage = b[lineageBytes:], store.Lineage{Term: term, Began: int64(began)}
	} else if p.Whole {
		return nil, malformed("a piece is cut short")
	}
	if p.Records, n = protowire.ConsumeBytes(b); n < 0 {
		return nil, malformed("a piece is cut short")
	}
	return b[n:], checkPiece(p)
}

func checkPiece(p *store.Piece) error {
	if err := record.Check(p.Records); err != nil {
		return malformed("%v", err)
	}
	return checkVersion(p.Version)
}

// WriteRejections encodes what a batch's Ack, or a response to the first release, refuses.
func WriteRejections(list []store.Rejection) []*pb.Report {
	return writeAll(list, func(m *pb.Report, r store.Rejection) {
		m.Partition, m.Version, m.Holding = uint32(r.Partition), r.Version, r.Holding
	})
}

// ReadRejections undoes WriteRejections.
func ReadRejections(list []*pb.Report) ([]store.Rejection, error) {
	return readAll(list, 2*ring.Partitions, func(m *pb.Report) (store.Rejection, error) {
		r, err := readReport(m)
		return store.Rejection{Partition: r.Partition, Version: r.Version, Holding: r.Holding}, err
	})
}

package wire

import (
	"encoding/binary"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/ringfence/ringfence/internal/state"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
	"github.com/ringfence/ringfence/ring"
)

// A batch has about one delta for each decision, so it is not made of protobuf messages, which would
// be built and then copied. It is a run of deltas, and then its number in 8 bytes. A delta is:
//
//	a varint: four times the partition, plus 1 if it is a snapshot and 2 if it has a lineage
//	a varint: the version
//	the Lineage, if it has one, and then the records, each after its length as a varint
const (
	isSnapshot = 1 << iota
	hasLineage
	flagBits = iota

	trailerBytes = 8
)

// AppendDelta adds a delta to a batch.
func AppendDelta(batch []byte, d *store.Delta) []byte {
	head := uint64(d.Partition) << flagBits
	if d.Whole {
		head |= isSnapshot
	}
	if d.Lineage != nil {
		head |= hasLineage
	}
	batch = binary.AppendUvarint(binary.AppendUvarint(batch, head), d.Version)
	if d.Lineage != nil {
		batch = protowire.AppendBytes(batch, marshal(writeLineage(d.Lineage)))
	}
	return protowire.AppendBytes(batch, d.Records)
}

// EndBatch adds the batch's number.
func EndBatch(batch []byte, number uint64) []byte {
	return binary.LittleEndian.AppendUint64(batch, number)
}

// ReadBatch shows apply each delta in turn, as a view of batch, and gives the batch's number.
func ReadBatch(batch []byte, apply func(*store.Delta)) (number uint64, err error) {
	if len(batch) < trailerBytes {
		return 0, malformed("a batch is cut short")
	}
	deltas := batch[:len(batch)-trailerBytes]
	number = binary.LittleEndian.Uint64(batch[len(deltas):])
	var d store.Delta
	for count := 0; len(deltas) > 0; count++ {
		if count == 2*ring.Partitions {
			return 0, malformed("a batch has over %d deltas", count)
		}
		if deltas, err = readDelta(deltas, &d); err != nil {
			return 0, err
		}
		apply(&d)
	}
	return number, nil
}

func readDelta(b []byte, d *store.Delta) (rest []byte, err error) {
	head, n := binary.Uvarint(b)
	version, m := binary.Uvarint(b[max(n, 0):])
	if n <= 0 || m <= 0 || head>>flagBits >= ring.Partitions {
		return nil, malformed("a delta is cut short, or of no partition")
	}
	b, *d = b[n+m:], store.Delta{Partition: int(head >> flagBits), Version: version, Whole: head&isSnapshot != 0}
	if head&hasLineage != 0 {
		var lineage pb.Lineage
		encoded, n := protowire.ConsumeBytes(b)
		if n < 0 || lineage.UnmarshalVT(encoded) != nil {
			return nil, malformed("a delta's lineage cannot be read")
		}
		b, d.Lineage = b[n:], readLineage(&lineage)
	}
	if d.Records, n = protowire.ConsumeBytes(b); n < 0 {
		return nil, malformed("a delta is cut short")
	}
	return b[n:], checkDelta(d, d.Whole)
}

func checkDelta(d *store.Delta, needsLineage bool) error {
	if err := state.CheckRecords(d.Records); err != nil {
		return malformed("%v", err)
	}
	if d.Lineage == nil && needsLineage || d.Lineage != nil && d.Lineage.Writer < state.FirstWriter {
		return malformed("a delta has no writer")
	}
	return checkVersion(d.Version)
}

func writeLineage(l *store.Lineage) *pb.Lineage {
	return &pb.Lineage{Writer: l.Writer, Admissions: l.Admissions, Clock: int64(l.Clock), Incomplete: l.Incomplete, LostAt: l.LostAt, GivenUp: l.GivenUp}
}

func readLineage(m *pb.Lineage) *store.Lineage {
	if m == nil {
		return nil
	}
	return &store.Lineage{Writer: m.Writer, Admissions: m.Admissions, Clock: state.Stamp(m.Clock), Incomplete: m.Incomplete, LostAt: m.LostAt, GivenUp: m.GivenUp}
}

// WriteRejections encodes what a batch's Ack refuses.
func WriteRejections(list []store.Rejection) []*pb.Report {
	return writeAll(list, func(m *pb.Report, r store.Rejection) {
		m.Partition, m.Version, m.Leading = uint32(r.Partition), r.Version, r.Leading
	})
}

// ReadRejections undoes WriteRejections.
func ReadRejections(list []*pb.Report) ([]store.Rejection, error) {
	return readAll(list, 2*ring.Partitions, func(m *pb.Report) (store.Rejection, error) {
		r, err := readReport(m)
		return store.Rejection{Partition: r.Partition, Version: r.Version, Leading: r.Leading}, err
	})
}

package wire

import (
	"errors"
	"time"

	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/custody"
	"github.com/ringfence/ringfence/node/internal/replica"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
	"github.com/ringfence/ringfence/ring"
)

// MaxMessageBytes bounds one message, which travels in many frames.
const MaxMessageBytes = 2*store.MaxPieceBytes + 4<<20

// WriteRequest encodes a custody request with the contents of its gifts.
func WriteRequest(r *custody.Request, gifts []store.Piece, now time.Duration) []byte {
	m := writeRequest(r)
	m.Gives = writeAll(gifts, func(m *pb.Transfer, p store.Piece) {
		m.Partition, m.Version, m.Full = uint32(p.Partition), p.Version, p.Whole
		m.Records, m.Clock, m.Term, m.Began = p.Records, int64(now), p.Term, p.Began
	})
	return marshal(m)
}

func writeRequest(r *custody.Request) *pb.CustodyRequest {
	return &pb.CustodyRequest{Seq: r.Seq, Leaving: r.Leaving, Nudges: writePartitions(r.Nudges), Polls: writePartitions(r.Polls)}
}

// ReadRequest decodes a custody request. The contents of its gifts are views of b.
func ReadRequest(b []byte, now time.Duration) (custody.Request, error) {
	return readRequest(b, new(pb.CustodyRequest), func(m *pb.Transfer) (*replica.Parcel, error) { return readTransfer(m, now) })
}

func readRequest(b []byte, m *pb.CustodyRequest, open func(*pb.Transfer) (*replica.Parcel, error)) (custody.Request, error) {
	if err := m.UnmarshalVTUnsafe(b); err != nil {
		return custody.Request{}, malformed("%v", err)
	}
	gifts, err1 := readAll(m.Gives, ring.Partitions, func(m *pb.Transfer) (custody.Gift, error) {
		parcel, err := open(m)
		return custody.Gift{Partition: parcel.Partition, Version: parcel.Version, Contents: parcel}, err
	})
	nudges, err2 := readAll(m.Nudges, ring.Partitions, readPartition)
	polls, err3 := readAll(m.Polls, ring.Partitions, readPartition)
	return custody.Request{Seq: m.Seq, Leaving: m.Leaving, Gifts: gifts, Nudges: nudges, Polls: polls}, errors.Join(err1, err2, err3)
}

func readTransfer(m *pb.Transfer, now time.Duration) (*replica.Parcel, error) {
	p, err := readPartition(m.Partition)
	parcel := &replica.Parcel{Shift: now - time.Duration(m.Clock), Piece: store.Piece{
		Partition: p, Version: m.Version, Whole: m.Full, Lineage: store.Lineage{Term: m.Term, Began: m.Began}, Records: m.Records,
	}}
	return parcel, errors.Join(err, checkPiece(&parcel.Piece))
}

// WriteResponse encodes a custody response. Only a request from the first release has
// copies to refuse.
func WriteResponse(r *custody.Response, refused []store.Rejection) []byte {
	m := &pb.CustodyResponse{
		Seq: r.Seq, Leaving: r.Leaving, Zone: []byte(r.Zone), Returned: writePartitions(r.Returned),
		Refused: WriteRejections(refused), Reports: writeAll(r.Reports, writeReport),
	}
	for _, member := range r.Members {
		m.Members = append(m.Members, writeMember(member))
	}
	return marshal(m)
}

// ReadResponse undoes WriteResponse.
func ReadResponse(b []byte) (resp custody.Response, refused []store.Rejection, err error) {
	var m pb.CustodyResponse
	if err := m.UnmarshalVT(b); err != nil {
		return resp, nil, malformed("%v", err)
	}
	if len(m.Zone) > custody.MaxZoneBytes {
		return resp, nil, malformed("a zone's name is over the limit of %d bytes", custody.MaxZoneBytes)
	}
	refused, err1 := ReadRejections(m.Refused)
	returned, err2 := readAll(m.Returned, ring.Partitions, readPartition)
	reports, err3 := readAll(m.Reports, ring.Partitions, readReport)
	members, err4 := readAll(m.Members, custody.MaxMembers, readMember)
	resp = custody.Response{Seq: m.Seq, Leaving: m.Leaving, Zone: string(m.Zone), Returned: returned, Reports: reports, Members: members}
	return resp, refused, errors.Join(err1, err2, err3, err4)
}

// writeAll makes all the messages of a list in one allocation.
func writeAll[T, M any](list []T, write func(*M, T)) []*M {
	messages, pointers := make([]M, len(list)), make([]*M, len(list))
	for i, v := range list {
		pointers[i] = &messages[i]
		write(pointers[i], v)
	}
	return pointers
}

func readAll[M, T any](messages []M, most int, read func(M) (T, error)) ([]T, error) {
	if len(messages) == 0 {
		return nil, nil
	}
	if len(messages) > most {
		return nil, malformed("a list of %d is over the limit of %d", len(messages), most)
	}
	list := make([]T, len(messages))
	for i, m := range messages {
		var err error
		if list[i], err = read(m); err != nil {
			return nil, err
		}
	}
	return list, nil
}

func writePartitions(partitions []int) []uint32 {
	list := make([]uint32, len(partitions))
	for i, p := range partitions {
		list[i] = uint32(p)
	}
	return list
}

func writeReport(m *pb.Report, r custody.Report) {
	m.Partition, m.Version, m.Holding, m.Covered, m.Orphaned = uint32(r.Partition), r.Version, r.Holding, r.Covered, r.Orphaned
	m.Restoring, m.Term = r.Restoring, r.Term
}

func readReport(m *pb.Report) (custody.Report, error) {
	p, err := readPartition(m.Partition)
	return custody.Report{
		Partition: p, Version: m.Version, Term: m.Term, Holding: m.Holding, Covered: m.Covered, Orphaned: m.Orphaned, Restoring: m.Restoring,
	}, errors.Join(err, checkVersion(m.Version))
}

// checkVersion leaves a version room to rise.
func checkVersion(v uint64) error {
	if v >= 1<<62 {
		return malformed("a partition's version is %d", v)
	}
	return nil
}

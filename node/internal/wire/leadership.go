package wire

import (
	"errors"
	"time"

	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/leadership"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
	"github.com/ringfence/ringfence/ring"
)

// MaxMessageBytes bounds one message, which travels in many frames.
const MaxMessageBytes = store.MaxSnapshotBytes + 4<<20

// WriteRequest encodes a leadership request with the contents of its hand-offs.
func WriteRequest(r *leadership.Request, handOffs []store.Delta) []byte {
	return marshal(&pb.LeadershipRequest{
		Seq: r.Seq, Leaving: r.Leaving, Directories: writeDirectories(&r.Directories),
		Nudges: writePartitions(r.Nudges), Polls: writePartitions(r.Polls),
		HandOffs: writeAll(handOffs, func(m *pb.HandOff, d store.Delta) {
			m.Partition, m.Version, m.Whole, m.Lineage, m.Records = uint32(d.Partition), d.Version, d.Whole, writeLineage(d.Lineage), d.Records
		}),
	})
}

// ReadRequest decodes a leadership request that arrives now.
func ReadRequest(b []byte, now time.Duration) (leadership.Request, error) {
	var m pb.LeadershipRequest
	if err := m.UnmarshalVT(b); err != nil {
		return leadership.Request{}, malformed("%v", err)
	}
	handOffs, err1 := readAll(m.HandOffs, ring.Partitions, func(m *pb.HandOff) (leadership.HandOff, error) {
		p, err := readPartition(m.Partition)
		d := store.Delta{Partition: p, Version: m.Version, Whole: m.Whole, Lineage: readLineage(m.Lineage), Records: m.Records}
		return leadership.HandOff{Partition: p, Version: d.Version, Delta: &d, At: now}, errors.Join(err, checkDelta(&d, true))
	})
	nudges, err2 := readAll(m.Nudges, ring.Partitions, readPartition)
	polls, err3 := readAll(m.Polls, ring.Partitions, readPartition)
	directories, err4 := readDirectories(m.Directories)
	req := leadership.Request{Seq: m.Seq, Leaving: m.Leaving, Directories: directories, HandOffs: handOffs, Nudges: nudges, Polls: polls}
	return req, errors.Join(err1, err2, err3, err4)
}

func writeDirectories(d *leadership.Directories) *pb.Directories {
	return &pb.Directories{Own: d.Own, Missing: d.Missing, Back: d.Back, GivenUp: d.GivenUp, GiveUps: d.GiveUps, Unreached: d.Unreached}
}

func readDirectories(m *pb.Directories) (leadership.Directories, error) {
	d := leadership.Directories{Own: m.GetOwn(), Missing: m.GetMissing(), Back: m.GetBack(), GivenUp: m.GetGivenUp(), GiveUps: m.GetGiveUps()}
	d.Unreached = m.GetUnreached()
	if n := max(len(d.Unreached), len(d.Missing), len(d.Back), len(d.GivenUp)); n > leadership.MaxDirectories {
		return d, malformed("a list of %d directories is over the limit of %d", n, leadership.MaxDirectories)
	}
	return d, nil
}

// WriteResponse encodes a leadership response.
func WriteResponse(r *leadership.Response) []byte {
	m := &pb.LeadershipResponse{
		Seq: r.Seq, Leaving: r.Leaving, Zone: []byte(r.Zone), Returned: writePartitions(r.Returned),
		StandsIn: r.StandsIn, Founded: r.Founded, Directories: writeDirectories(&r.Directories), Reports: writeAll(r.Reports, writeReport),
	}
	for _, member := range r.Members {
		m.Members = append(m.Members, writeMember(member))
	}
	return marshal(m)
}

// ReadResponse undoes WriteResponse.
func ReadResponse(b []byte) (resp leadership.Response, err error) {
	var m pb.LeadershipResponse
	if err := m.UnmarshalVT(b); err != nil {
		return resp, malformed("%v", err)
	}
	if len(m.Zone) > leadership.MaxZoneBytes {
		return resp, malformed("a zone's name is over the limit of %d bytes", leadership.MaxZoneBytes)
	}
	directories, err1 := readDirectories(m.Directories)
	returned, err2 := readAll(m.Returned, ring.Partitions, readPartition)
	reports, err3 := readAll(m.Reports, ring.Partitions, readReport)
	members, err4 := readAll(m.Members, leadership.MaxMembers, readMember)
	resp = leadership.Response{Seq: m.Seq, Leaving: m.Leaving, Zone: string(m.Zone), Returned: returned, Reports: reports, Members: members}
	resp.StandsIn, resp.Founded, resp.Directories = m.StandsIn, m.Founded, directories
	return resp, errors.Join(err1, err2, err3, err4)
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

func writeReport(m *pb.Report, r leadership.Report) {
	m.Partition, m.Version, m.Leading, m.Covered, m.Orphaned = uint32(r.Partition), r.Version, r.Leading, r.Covered, r.Orphaned
	m.Writer = r.Writer
}

func readReport(m *pb.Report) (leadership.Report, error) {
	p, err := readPartition(m.Partition)
	return leadership.Report{
		Partition: p, Version: m.Version, Writer: m.Writer, Leading: m.Leading, Covered: m.Covered, Orphaned: m.Orphaned,
	}, errors.Join(err, checkVersion(m.Version))
}

// checkVersion leaves a version room to rise.
func checkVersion(v uint64) error {
	if v >= 1<<62 {
		return malformed("a partition's version is %d", v)
	}
	return nil
}

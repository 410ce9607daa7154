package wire

import (
	"errors"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/custody"
	"github.com/ringfence/ringfence/node/internal/replica"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
	"github.com/ringfence/ringfence/ring"
)

// V1 speaks custody with a member of the first release, which takes keys as Entry messages,
// and whose copies ride in requests. It is for one goroutine.
type V1 struct {
	// OnLoss hears of keys that could not be converted. One such key loses no other.
	OnLoss func(error)
	codec  entryCodec
}

// WriteRequest encodes a request with the contents of its gifts, and with copies. All must
// have been cut with whole keys.
func (v *V1) WriteRequest(r *custody.Request, gifts, copies []store.Piece, now rule.Now) []byte {
	write := func(m *pb.Transfer, p store.Piece) {
		m.Partition, m.Version, m.Full = uint32(p.Partition), p.Version, p.Whole
		m.Entries = v.codec.toEntries(p.Records, now, v.OnLoss)
	}
	m := writeRequest(r)
	m.Gives, m.Copies = writeAll(gifts, write), writeAll(copies, write)
	return marshal(m)
}

// ReadRequest decodes a request, and its copies.
func (v *V1) ReadRequest(b []byte, now rule.Now) (custody.Request, []*replica.Parcel, error) {
	read := func(m *pb.Transfer) (*replica.Parcel, error) {
		m.Records, m.Clock = v.codec.toRecords(m.Entries, now, v.OnLoss), int64(now.Mono)
		return readTransfer(m, now.Mono)
	}
	var m pb.CustodyRequest
	req, err := readRequest(b, &m, read)
	copies, copiesErr := readAll(m.Copies, 2*ring.Partitions, read)
	return req, copies, errors.Join(err, copiesErr)
}

package peer

import (
	"bytes"
	"sync/atomic"

	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/custody"
	"github.com/ringfence/ringfence/node/internal/replica"
	"github.com/ringfence/ringfence/node/internal/wire"
)

// firstRelease is what a link to a member of the first release keeps besides. Such a member
// takes changes only as part of a custody request, and so one batch at a time.
type firstRelease struct {
	codec wire.V1 // only one of a link's goroutines has requests to deal with

	prompted bool // for the writer: custody has been asked for a request

	batch atomic.Uint64 // the number of the batch in the request under way, or 0
}

func newFirstRelease(onLoss func(error)) *firstRelease {
	return &firstRelease{codec: wire.V1{OnLoss: onLoss}}
}

// promptV1 has a request made, for changes to ride in.
func (w *writer) promptV1() {
	if !w.v1.prompted {
		w.v1.prompted = true
		w.t.cfg.Host.Prompt(w.To.Name)
	}
}

func (w *writer) encodeV1(req *custody.Request, feed *replica.Feed) []byte {
	feed.WantWholeKeys()
	gifts := feed.Pack(req.Gifts)
	var copies []store.Piece
	w.v1.batch.Store(feed.Next(w.Link, w.t.now(), func(p *store.Piece) {
		copies = append(copies, *p)
		copies[len(copies)-1].Records = bytes.Clone(p.Records)
	}))
	w.v1.prompted = false
	return w.v1.codec.WriteRequest(req, gifts, copies, w.t.cfg.Replica.Now(true))
}

func (l *Link) takeV1Message(message []byte) error {
	if l.Dialed {
		return l.takeV1Response(message)
	}
	r := l.t.cfg.Replica
	now := r.Now(true)
	req, copies, err := l.v1.codec.ReadRequest(message, now)
	if err != nil {
		return err
	}
	var applied replica.Applied
	for _, parcel := range copies {
		r.Apply(l.To.Name, parcel, now, &applied)
	}
	l.noteFilled(&applied)
	return l.takeRequest(req, applied.Rejected)
}

func (l *Link) takeV1Response(message []byte) error {
	resp, refused, err := wire.ReadResponse(message)
	if err != nil {
		return err
	}
	if number := l.v1.batch.Swap(0); number != 0 {
		l.feed.Load().Answered(number, refused, l.t.now())
	}
	l.t.cfg.Host.Answered(l, resp)
	return nil
}

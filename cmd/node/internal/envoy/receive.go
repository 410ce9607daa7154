package envoy

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
)

// A client's headers decide how large a message is, and Envoy admits on an error. So a request past
// these bounds is denied, and ordinary ones draw on nothing that large ones can use up.
const (
	maxMessageBytes = 4 << 20
	maxDescriptors  = 1024

	freeWeight   = 8 << 10  // of each call
	sharedWeight = 32 << 20 // over all calls, of what they weigh beyond that

	descriptorWeight = 1 << 10 // with its claim and its status
	entryWeight      = 64
)

var errTooLarge = errors.New("the request is too large")

// framedStream is how gRPC itself reads a call. Its public way answers a large message with an
// error before any handler can object, and cannot weigh one before it is in memory.
type framedStream interface {
	ReadMessageHeader(header []byte) error
	Read(n int) (mem.BufferSlice, error)
}

// scale weighs the memory that one call holds.
type scale struct {
	shared *atomic.Int64
	weight int64
}

func (s *scale) drawn() int64 { return max(s.weight-freeWeight, 0) }

func (s *scale) add(weight int) error {
	before := s.drawn()
	if s.weight += int64(weight); s.drawn() > before && s.shared.Add(s.drawn()-before) > sharedWeight {
		return fmt.Errorf("%w for now: large requests are at their limit of %d bytes at once", errTooLarge, sharedWeight)
	}
	return nil
}

func (s *scale) release() {
	if n := s.drawn(); n > 0 {
		s.shared.Add(-n)
	}
}

// receive reads the one message of a call.
func receive(ctx context.Context, s *scale) (*request, error) {
	stream, ok := grpc.ServerTransportStreamFromContext(ctx).(framedStream)
	if !ok {
		return nil, errors.New("this version of gRPC does not let the message be read")
	}
	header := make([]byte, 5) // whether it is compressed, and its length
	if err := stream.ReadMessageHeader(header); err != nil {
		return nil, err
	}
	length := binary.BigEndian.Uint32(header[1:])
	if length > maxMessageBytes {
		return nil, fmt.Errorf("%w: %d bytes is over the limit of %d", errTooLarge, length, maxMessageBytes)
	}
	if err := s.add(2 * int(length)); err != nil { // as it came, and as strings
		return nil, err
	}
	pieces, err := stream.Read(int(length))
	if err != nil {
		return nil, err
	}
	message := pieces.MaterializeToBuffer(mem.NopBufferPool{}) // It copies only one that came in pieces.
	defer message.Free()
	pieces.Free()
	if header[0] != 0 || !errors.Is(stream.ReadMessageHeader(header), io.EOF) {
		return nil, errors.New("a call must be one message, and not compressed")
	}
	req, err := readRequest(message.ReadOnlyData())
	if err != nil {
		return nil, err
	}
	weight := 0
	for _, d := range req.descriptors {
		weight += descriptorWeight + len(d.entries)*entryWeight
	}
	return req, s.add(weight)
}

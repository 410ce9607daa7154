package peer

import (
	"fmt"

	"google.golang.org/grpc/mem"

	"github.com/ringfence/ringfence/node/internal/wire"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
)

// codec is protobuf without reflection. It is given to each stream, not registered,
// so that the host's own gRPC is untouched.
type codec struct{ pool mem.BufferPool }

// newCodec has a pool for each size. gRPC's own has none between 32 KiB and 1 MiB, and
// clears the whole of each buffer that it lends.
func newCodec() codec {
	return codec{mem.NewTieredBufferPool(1<<8, 1<<10, 1<<12, 1<<14, 1<<15, 1<<16, 1<<17)}
}

func (codec) Name() string { return "proto" }

func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	if raw, ok := v.(*[]byte); ok {
		return mem.BufferSlice{mem.SliceBuffer(*raw)}, nil
	}
	f, ok := v.(*pb.Frame)
	if !ok {
		return nil, fmt.Errorf("cannot send a %T", v)
	}
	size := f.SizeVT()
	if mem.IsBelowBufferPoolingThreshold(size) {
		b, err := f.MarshalVT()
		return mem.BufferSlice{mem.SliceBuffer(b)}, err
	}
	b := c.pool.Get(size)
	_, err := f.MarshalToSizedBufferVT(*b)
	return mem.BufferSlice{mem.NewBuffer(b, c.pool)}, err
}

func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	if raw, ok := v.(*[]byte); ok {
		*raw = data.Materialize()
		return nil
	}
	f, ok := v.(*pb.Frame)
	if !ok {
		return fmt.Errorf("cannot receive a %T", v)
	}
	b := data.MaterializeToBuffer(c.pool)
	defer b.Free()
	f.ResetVT()
	if err := f.UnmarshalVT(b.ReadOnlyData()); err != nil {
		return err
	}
	if n := wire.CountItems(f.Calls) + wire.CountItems(f.Replies) + len(f.Cancels) + len(f.Acks) + len(f.Recalls); n > maxFrameItems {
		return fmt.Errorf("a frame of %d items is over the limit of %d", n, maxFrameItems)
	}
	return nil
}

package main

import (
	"context"
	"runtime"
	"time"
)

// restFor is how long a backup takes to let go of the buffers in which it gathers deltas.
const restFor = 3 * time.Second

// measureMemory gives what filling the keys added, at once and then at rest. The buffers are of
// a fixed size, so the second figure is the one that grows with the keys.
func measureMemory(ctx context.Context, _ *runner, d *deployment) (_ figures, err error) {
	if err := d.fill(ctx); err != nil {
		return nil, err
	}
	busy := d.memoryFigures()[bytesPerKey]
	time.Sleep(restFor)
	if d.occupied, err = d.memory(ctx); err != nil {
		return nil, err
	}
	f := d.memoryFigures()
	f[bytesPerBusyKey] = busy
	return f, d.checkUsage(ctx)
}

func (d *deployment) memoryFigures() figures {
	added := float64(d.occupied - d.empty)
	return figures{
		bytesPerCopy: added / float64(d.copies()),
		bytesPerKey:  added / float64(d.Keys),
		wholeMemory:  float64(d.occupied - d.bare),
	}
}

// memory is the bytes allocated and in use where the keys are kept. It leaves out what an
// allocator holds in reserve, and the room that Go's collector lets garbage take.
func (d *deployment) memory(ctx context.Context) (int64, error) {
	if d.redis != nil {
		return d.redis.memory(ctx)
	}
	return askSum(ctx, d, "LiveHeap")
}

// LiveHeap collects twice, since a sync.Pool's contents survive one collection.
func (*host) LiveHeap(_ none, bytes *int64) error {
	runtime.GC()
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	*bytes = int64(m.HeapAlloc)
	return nil
}

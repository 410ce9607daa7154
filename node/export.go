package node

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/partition"
	"github.com/ringfence/ringfence/internal/state"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/export"
)

const (
	// Partitions are read, and merged, so many at a time, to share round trips and syncs.
	dumpsAtOnce, importsAtOnce = 16, 128
	// importBytes of records are gathered before they are sent.
	importBytes = 6 << 20
)

// Export writes the state of every key in the cluster to w, as JSON Lines, while the cluster
// serves. Each key is as it stood at some moment of the export. An export that ends in an
// error has no last line, and so Import knows that it is cut.
//
// It gives limiter.ErrUnavailable if a partition finds no primary, and limiter.ErrIncomplete
// while part of the state is on a directory that has not come back.
func (n *Node) Export(ctx context.Context, w io.Writer) error {
	type page struct {
		records []byte
		at      state.Now
	}
	out := export.NewWriter(w, n.cluster, time.Now())
	for first := 0; first < partition.Count; first += dumpsAtOnce {
		var pages [dumpsAtOnce][]page
		err := n.forPartitions(first, dumpsAtOnce, func(p int) error {
			return n.dump(ctx, p, func(records []byte, at state.Now) error {
				pages[p-first] = append(pages[p-first], page{bytes.Clone(records), at})
				return nil
			})
		})
		for _, ofPartition := range pages {
			for i := 0; i < len(ofPartition) && err == nil; i++ {
				err = out.Write(ofPartition[i].records, ofPartition[i].at)
			}
		}
		if err != nil {
			return err
		}
	}
	return out.End()
}

// Import merges what Export wrote into this cluster, which may be of any name and size, as the
// two sides of a split are merged: usage that the cluster lacks is added, and the later of two
// changes by hand stands. Twice is the same as once. When it returns nil, every key is with its
// backup, and in its primary's state directory if there is one.
//
// A file that is cut or is no export gives limiter.ErrInvalid, which names the line. After any
// error, some of the keys before that point may have been merged: mend the cause, and import again.
// It gives limiter.ErrUnavailable while members of the release before are running.
func (n *Node) Import(ctx context.Context, r io.Reader) error {
	if n.deploy.Underway() {
		return fmt.Errorf("%w that can take an import: finish the upgrade first", store.ErrUnavailable)
	}
	now, size := n.store.Now(true), 0
	records := make([][]byte, partition.Count)
	flush := func() (err error) {
		for first := 0; first < partition.Count && err == nil; first += importsAtOnce {
			err = n.forPartitions(first, importsAtOnce, func(p int) error {
				if len(records[p]) == 0 {
					return nil
				}
				return n.merge(ctx, p, records[p], now.Mono)
			})
		}
		records, size = make([][]byte, partition.Count), 0
		return err
	}
	err := export.Read(r, now, readVersion1, func(p int, record []byte) error {
		if records[p], size = append(records[p], record...), size+len(record); size < importBytes {
			return ctx.Err()
		}
		return flush()
	})
	if err != nil {
		return err
	}
	return flush()
}

// forPartitions does something for each of a run of partitions at once, and gives the first error.
func (n *Node) forPartitions(first, count int, do func(p int) error) error {
	if n.closing.Load() {
		return backend.ErrClosed
	}
	errs := make([]error, count)
	var calls sync.WaitGroup
	for i := range errs {
		calls.Go(func() { errs[i] = do(first + i) })
	}
	calls.Wait()
	return cmp.Or(errs...)
}

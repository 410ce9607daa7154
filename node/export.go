package node

import (
	"cmp"
	"context"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/partition"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/export"
)

const (
	// dumpsAtOnce lets partitions share round trips.
	dumpsAtOnce = 16
	// importBytes of records are gathered before they are sent.
	importBytes = 1 << 20
)

// Export writes the state of every key in the cluster to w, as JSON Lines, while the cluster
// serves. Each key is as it stood at some moment of the export. An export that ends in an
// error has no last line, and so Import knows that it is cut.
//
// It gives limiter.ErrUnavailable if a partition finds no holder, and errors.ErrUnsupported
// while a member of a release without Export holds one.
func (n *Node) Export(ctx context.Context, w io.Writer) error {
	out := export.NewWriter(w, n.cluster, time.Now())
	for first := 0; first < partition.Count; first += dumpsAtOnce {
		if n.closing.Load() {
			return backend.ErrClosed
		}
		var calls [dumpsAtOnce]store.Call
		var errs [dumpsAtOnce]error
		var asking sync.WaitGroup
		for i := range calls {
			calls[i] = store.Call{Op: store.OpDump, Partition: first + i, More: &store.More{}}
			asking.Go(func() { errs[i] = n.askHolder(ctx, &calls[i]) })
		}
		asking.Wait()
		err := cmp.Or(errs[:]...)
		for i := 0; i < len(calls) && err == nil; i++ {
			err = n.exportPages(ctx, out, &calls[i])
		}
		if err != nil {
			return err
		}
	}
	return out.End()
}

// exportPages writes the page that a call was answered with, and those after it.
func (n *Node) exportPages(ctx context.Context, out *export.Writer, c *store.Call) (err error) {
	for err == nil {
		if c.More.After, c.Key, err = out.Write(c.Detail.Bundle); err != nil || !c.Detail.Truncated {
			break
		}
		err = n.askHolder(ctx, c)
	}
	return err
}

// Import merges what Export wrote into this cluster, which may be of any name and size, as the
// two sides of a split are merged: Durable calendar usage adds up, of other usage the greater
// stands, and so does the later of two changes by hand. Twice is the same as once. When it
// returns nil, every key is with its backup, and in its holder's state directory if there is one.
//
// A file that is cut or is no export gives limiter.ErrInvalid, which names the line. After any
// error, some of the keys before that point may have been merged: mend the cause, and import again.
func (n *Node) Import(ctx context.Context, r io.Reader) error {
	keys := imported{records: map[int][][]byte{}}
	flush := func() error {
		if n.closing.Load() {
			return backend.ErrClosed
		}
		keys.at = n.store.Now(true)
		err := n.deliver(ctx, &keys, false)
		clear(keys.records)
		keys.size = 0
		return err
	}
	err := export.Read(r, func() rule.Now { return n.store.Now(true) }, func(k *export.Key) error {
		if keys.add(k); keys.size < importBytes {
			return ctx.Err()
		}
		return flush()
	})
	if err != nil {
		return err
	}
	return flush()
}

// imported is the keys that have been read, and have yet to be sent.
type imported struct {
	records map[int][][]byte // of each partition's bundles
	size    int
	at      rule.Now
}

func (im *imported) add(k *export.Key) {
	if !k.State.Matters(k.At) {
		return
	}
	p := partition.Of(partition.Hash(partition.HashName(k.Policy), k.Text))
	all := im.records[p]
	if len(all) == 0 || len(all[len(all)-1]) >= store.BundleBytes {
		all = append(all, nil)
		im.records[p] = all
	}
	last := &all[len(all)-1]
	im.size -= len(*last)
	*last = store.AppendBundled(*last, k.Policy, k.Text, &k.State, k.At)
	im.size += len(*last)
}

func (im *imported) Owed() []int { return slices.Sorted(maps.Keys(im.records)) }

func (im *imported) Bundles(p int) (bundles []store.Bundle, delivered func()) {
	for _, records := range im.records[p] {
		bundles = append(bundles, store.Bundle{Records: records, At: im.at})
	}
	return bundles, func() {}
}

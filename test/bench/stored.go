package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"runtime/metrics"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/node"
)

const (
	startTime    figure = "Time to serve again"
	peakMemory   figure = "Most live memory"
	exportTime   figure = "Time to export"
	importTime   figure = "Time to import"
	exportMemory figure = "Memory added by the export"
	importMemory figure = "Memory added by the import"

	fewerKeys, aMillionKeys = "100,000 keys", "1,000,000 keys"
)

func twoSizes(onDisk bool) []entry {
	small := busyCluster()
	small.OnDisk, small.MaxKeys = onDisk, 20*manyKeys
	large := small
	large.Keys = 10 * manyKeys
	return []entry{{fewerKeys, small}, {aMillionKeys, large}}
}

func startRow() row {
	return row{
		name: "start", title: "Starting 3 members from their state directories, after a crash of all", entries: twoSizes(true),
		measure: measureBy("StartAgain"), freshRounds: 3, columns: []figure{startTime, peakMemory},
		targets: []target{
			{startTime, aMillionKeys, "", under, float64(5 * time.Second)},
			{startTime, aMillionKeys, fewerKeys, atMost, 12}, {peakMemory, aMillionKeys, fewerKeys, atMost, 12},
		},
	}
}

func exportRow() row {
	const streamed = 16e6 // a tenth of the larger file
	return row{
		name: "export", title: "Exporting the keys of 3 members to a file, and importing it again", entries: twoSizes(false),
		measure: measureBy("ExportAndImport"), freshRounds: 3, columns: []figure{exportTime, importTime, exportMemory, importMemory},
		targets: []target{{exportMemory, aMillionKeys, "", under, streamed}, {importMemory, aMillionKeys, "", under, streamed}},
	}
}

// measureBy has the one host take the figures, and then checks the counts.
func measureBy(method string) func(context.Context, *runner, *deployment) (figures, error) {
	return func(ctx context.Context, _ *runner, d *deployment) (figures, error) {
		if err := d.fill(ctx); err != nil {
			return nil, err
		}
		f, err := ask[map[figure]float64](ctx, d.hosts[0], method, none{})
		if err != nil {
			return nil, err
		}
		return f, d.checkUsage(ctx)
	}
}

// StartAgain stops every member dead, and starts all at once from their directories.
func (h *host) StartAgain(_ none, f *map[figure]float64) error {
	configs, err := h.crash()
	if err != nil {
		return err
	}
	var bare int64
	_ = h.LiveHeap(none{}, &bare)
	peak := watchLiveHeap()
	began := time.Now()
	err = inParallel(len(configs), len(configs), func(i int) (err error) {
		h.members[i], err = startNode(h.ctx, h.Setup, configs[i])
		return err
	})
	if err == nil {
		_, err = h.members[0].used(h.ctx, h.keys.key(0))
	}
	if *f = (map[figure]float64{startTime: float64(time.Since(began)), peakMemory: float64(peak() - bare)}); err != nil {
		return err
	}
	return h.checkKeysHeld()
}

// crash gives the configs that bring the members back.
func (h *host) crash() (configs []node.Config, err error) {
	var join []string
	for _, m := range h.members {
		r := m.(*ringfenceMember)
		err := poll.Wait(h.ctx, "the disk has every key", func() error {
			if lag := r.node.Stats().DiskLag; lag > 0 {
				return fmt.Errorf("it lags by %v", lag)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		join = append(join, r.addr())
		configs = append(configs, node.Config{Bind: r.addr(), PeerPort: int(netip.MustParseAddrPort(r.self().PeerAddr).Port()), StateDir: r.stateDir})
	}
	ended, cancel := context.WithCancel(h.ctx)
	cancel()
	return configs, inParallel(len(configs), len(configs), func(i int) error {
		_ = h.members[i].(*ringfenceMember).node.Shutdown(ended) // it gives ended's error
		configs[i].Join, h.members[i] = join, nil
		return nil
	})
}

// checkKeysHeld counts through the holders, which Stats cannot do while partitions move.
func (h *host) checkKeysHeld() error {
	held := 0
	for _, err := range h.members[0].(*ringfenceMember).limiter.Keys(h.ctx) {
		if held++; err != nil {
			return err
		}
	}
	if held != h.keys.size {
		return fmt.Errorf("%d keys came back, not %d", held, h.keys.size)
	}
	return nil
}

// watchLiveHeap gives a function that stops watching, and gives the most that any collection found live.
func watchLiveHeap() (peak func() int64) {
	stop, result := make(chan struct{}), make(chan int64)
	go func() {
		live, most := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, uint64(0)
		for ticks := time.Tick(10 * time.Millisecond); ; {
			metrics.Read(live)
			most = max(most, live[0].Value.Uint64())
			select {
			case <-ticks:
			case <-stop:
				result <- int64(most)
				return
			}
		}
	}()
	return func() int64 {
		close(stop)
		return <-result
	}
}

// ExportAndImport imports into the cluster that has the keys already, so that they add no memory.
func (h *host) ExportAndImport(_ none, f *map[figure]float64) error {
	file, err := os.Create(filepath.Join(h.Setup.Scratch, "export.jsonl"))
	if err != nil {
		return err
	}
	defer file.Close()
	n := h.members[0].(*ringfenceMember).node
	out := h.weigh(file)
	err1 := n.Export(h.ctx, out)
	*f = map[figure]float64{exportTime: float64(time.Since(out.began)), exportMemory: float64(out.most)}
	_, err2 := file.Seek(0, 0)
	in := h.weigh(file)
	err3 := n.Import(h.ctx, in)
	(*f)[importTime], (*f)[importMemory] = float64(time.Since(in.began)), float64(in.most)
	return errors.Join(err1, err2, err3)
}

// weighedFile reads the live heap some eight times in the course of an export.
type weighedFile struct {
	file       *os.File
	host       *host
	began      time.Time // moved on by the time that weighing takes
	bare, most int64
	unweighed  int
}

func (h *host) weigh(file *os.File) *weighedFile {
	w := &weighedFile{file: file, host: h}
	_ = h.LiveHeap(none{}, &w.bare)
	w.began = time.Now()
	return w
}

func (w *weighedFile) Read(b []byte) (int, error)  { return w.pass(w.file.Read(b)) }
func (w *weighedFile) Write(b []byte) (int, error) { return w.pass(w.file.Write(b)) }

func (w *weighedFile) pass(n int, err error) (int, error) {
	const eighthOfALine = 20
	if w.unweighed += n; w.unweighed >= eighthOfALine*w.host.keys.size {
		var live int64
		began := time.Now()
		_ = w.host.LiveHeap(none{}, &live)
		w.unweighed, w.most, w.began = 0, max(w.most, live-w.bare), w.began.Add(time.Since(began))
	}
	return n, err
}

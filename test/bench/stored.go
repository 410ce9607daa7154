package main

import (
	"context"
	"errors"
	"fmt"
	"io"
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
)

// millionsOf gives each member room for all the keys, and to spare.
func millionsOf(millions int, onDisk bool) []entry {
	s := busyCluster()
	s.Keys, s.MaxKeys, s.OnDisk = millions*1_000_000, millions*2_000_000, onDisk
	return entries(s, ringfenceNode)
}

func startRow(name string, millions int) row {
	const forEachMillion = 2600 * time.Millisecond
	return row{
		name: name, title: fmt.Sprintf("Starting 3 members with %d,000,000 keys on disk, after a crash of all", millions),
		entries: millionsOf(millions, true), slowness: 6 * millions,
		measure: measureBy("StartAgain"), freshRounds: 3, columns: []figure{startTime, peakMemory},
		targets: []target{{startTime, ours, "", atMost, float64(millions) * float64(forEachMillion)}},
	}
}

func importRow(name string, millions int) row {
	const forEachMillion = 14500 * time.Millisecond
	const streamed = 16e6 // a tenth of the file of a million keys
	return row{
		name: name, title: fmt.Sprintf("Exporting %d,000,000 keys of 3 members to a file, and importing it again", millions),
		entries: millionsOf(millions, false), slowness: 8 * millions,
		measure: measureBy("ExportAndImport"), freshRounds: 3, columns: []figure{importTime, exportTime, importMemory, exportMemory},
		targets: []target{
			{importTime, ours, "", atMost, float64(millions) * float64(forEachMillion)},
			{importMemory, ours, "", under, streamed}, {exportMemory, ours, "", under, streamed},
		},
	}
}

// A Timing is what a host measured by itself.
type Timing struct {
	Figures  map[figure]float64
	Profiles [][]byte
}

// measureBy has the one host take the figures, and then checks the counts.
func measureBy(method string) func(context.Context, *runner, *deployment) (figures, error) {
	return func(ctx context.Context, r *runner, d *deployment) (figures, error) {
		if err := d.fill(ctx); err != nil {
			return nil, err
		}
		t, err := ask[Timing](ctx, d.hosts[0], method, none{})
		if err != nil {
			return nil, err
		}
		r.profiles = append(r.profiles, t.Profiles...)
		return t.Figures, d.checkUsage(ctx)
	}
}

// StartAgain stops every member dead, and starts all at once from their directories.
func (h *host) StartAgain(_ none, t *Timing) error {
	configs, err := h.crash()
	if err != nil {
		return err
	}
	var bare int64
	_ = h.LiveHeap(none{}, &bare)
	endProfile, err := h.profileIf(h.Setup.Profiled)
	if err != nil {
		return err
	}
	peak := watchLiveHeap()
	began := time.Now()
	err = inParallel(len(configs), len(configs), func(i int) (err error) {
		h.members[i], err = startNode(h.ctx, h.Setup, configs[i])
		return err
	})
	if err == nil {
		_, err = h.members[0].used(h.ctx, h.keys.key(0))
	}
	t.Figures = figures{startTime: float64(time.Since(began)), peakMemory: float64(peak() - bare)}
	var profileErr error
	if t.Profiles, profileErr = endProfile(); err != nil || profileErr != nil {
		return errors.Join(err, profileErr)
	}
	return h.listKeys()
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
func (h *host) ExportAndImport(_ none, t *Timing) error {
	file, err := os.Create(filepath.Join(h.Setup.Scratch, "export.jsonl"))
	if err != nil {
		return err
	}
	defer file.Close()
	n := h.members[0].(*ringfenceMember).node
	out := h.weigh(file)
	if err := n.Export(h.ctx, out); err != nil {
		return err
	}
	t.Figures = figures{exportTime: float64(time.Since(out.began)), exportMemory: float64(out.most)}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	endProfile, err := h.profileIf(h.Setup.Profiled)
	if err != nil {
		return err
	}
	in := h.weigh(file)
	importErr := n.Import(h.ctx, in)
	t.Figures[importTime], t.Figures[importMemory] = float64(time.Since(in.began)), float64(in.most)
	t.Profiles, err = endProfile()
	return errors.Join(importErr, err)
}

// weighedFile reads the live heap some four times in the course of an export.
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
	const quarterOfALine = 40
	if w.unweighed += n; w.unweighed >= quarterOfALine*w.host.keys.size {
		var live int64
		began := time.Now()
		_ = w.host.LiveHeap(none{}, &live)
		w.unweighed, w.most, w.began = 0, max(w.most, live-w.bare), w.began.Add(time.Since(began))
	}
	return n, err
}

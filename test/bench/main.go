// Bench measures Ringfence beside Redis, Gubernator, envoyproxy/ratelimit and an in-process
// limiter, and prints Markdown tables with each target marked met or missed. It needs Linux, and
// redis-server 8.8 or later on PATH. All its traffic stays on loopback.
//
//	go run .
//	go run . -rounds 7 -duration 700ms -within 8m
//	go run . -ours -only cluster -cpuprofile cpu.prof
//
// # Method
//
// A row is one question, put to several contenders. Each contender gets processes of its
// own, which hold its members and their callers as a service's replicas would, so that none
// pays for another's heap. Every key is charged once and the contender is warmed up. Then
// the contenders take turns, one timed run each in every round, and each round starts with
// a different one. A figure is the median of its runs, with the least and the greatest
// beside it; a ratio is between medians, and against the best setting of a peer.
//
// Callers are a closed loop: each makes its next call when the last is answered, through
// the next member. They read 18-byte keys in order from a script drawn beforehand from a
// fixed seed. Where latency is reported, one reading of the clock for each call goes into
// the caller's own histogram. Allocations are those of the whole process, so they cover
// both ends of a call and the backups, but not redis-server.
//
// The limit is a fixed window of an hour, or a bucket where a peer has no window, with a
// quota that is never reached unless the row says so. Ringfence has its default settings,
// backups included. Each peer's file says how it is set, and why.
//
// A run counts only if no call failed or fell back, every call got the answer due to it, and
// the usage stored for each of 500 keys, the hottest among them, equals the calls made for
// it. Any other run is void: it is listed, its contender is started afresh once, and the command
// ends with status 1. A missed target does not change the status.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

type options struct {
	only             string
	rounds           int
	duration, within time.Duration
	ours             bool
	profile, chart   string
}

func main() {
	if os.Getenv(hostVariable) != "" {
		serveHost()
		return
	}
	if os.Getenv(emptyVariable) != "" {
		serveEmpty()
		return
	}
	var o options
	flag.StringVar(&o.only, "only", "main", "run these `rows`: all; main, which is "+strings.Join(namesOf(mainRows()), ",")+
		"; or any of those and "+strings.Join(namesOf(allRows()[len(mainRows()):]), ","))
	flag.IntVar(&o.rounds, "rounds", 5, "runs of each contender in a row; the slow rows make fewer")
	flag.DurationVar(&o.duration, "duration", time.Second, "length of one timed run")
	flag.DurationVar(&o.within, "within", 0, "make fewer rounds, but at least one of each row, so as to end in about this `time`")
	flag.BoolVar(&o.ours, "ours", false, "skip the peers")
	flag.StringVar(&o.profile, "cpuprofile", "", "write one CPU profile of Ringfence's side of the timed runs to `file`")
	flag.StringVar(&o.chart, "chart", "", "write an SVG chart of cluster throughput to `file`")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) error {
	rows, err := o.check()
	if err != nil {
		return err
	}
	r := runner{options: o, progress: os.Stderr, began: time.Now()}
	fmt.Print(preamble(o))
	var tables []table
	voids := 0
	for i, row := range rows {
		t, err := r.runRow(ctx, row, r.endOfShare(rows[i:]))
		if err != nil {
			return err
		}
		fmt.Print(t.markdown())
		tables, voids = append(tables, t), voids+t.voids()
	}
	fmt.Print(summary(tables))

	var errs []error
	if o.profile != "" {
		errs = append(errs, r.writeProfile())
	}
	if o.chart != "" {
		errs = append(errs, os.WriteFile(o.chart, chart(tables), 0o644))
	}
	if voids > 0 {
		errs = append(errs, fmt.Errorf("void runs: %d", voids))
	}
	return errors.Join(errs...)
}

// check gives the rows to run, or says what is wrong before any time is spent.
func (o options) check() ([]row, error) {
	switch {
	case flag.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q; name rows with -only", flag.Arg(0))
	case o.rounds < 1:
		return nil, errors.New("-rounds must be at least 1")
	case o.within < 0:
		return nil, errors.New("-within must not be negative")
	case o.duration <= 0 || o.duration > maxDuration:
		return nil, fmt.Errorf("-duration must be above 0 and at most %v", maxDuration)
	}
	rows, err := selectRows(o.only, o.ours)
	if err != nil {
		return nil, err
	}
	charted, needsRedis := false, false
	for _, r := range rows {
		charted = charted || r.caption != ""
		needsRedis = needsRedis || slices.ContainsFunc(r.entries, entry.needsRedis)
	}
	if _, err := redisVersion(); needsRedis && err != nil {
		return nil, fmt.Errorf("%w; put Redis 8.8 or later on PATH, or pass -ours", err)
	}
	if o.chart != "" && !charted {
		return nil, errors.New("-chart needs the row cluster, processes, delay or zipf")
	}
	return rows, nil
}

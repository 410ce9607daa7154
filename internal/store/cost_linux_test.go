package store

import (
	"fmt"
	"runtime"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/partition"
	"github.com/ringfence/ringfence/internal/spec"
)

// BenchmarkBackedDecision is what a decision costs the two stores: making it, cutting its delta, and
// merging that. It reports processor time, which other work on the machine disturbs least.
func BenchmarkBackedDecision(b *testing.B) {
	const keys, batch = 100_000, 1000
	for _, text := range []string{"1000000/h", "1/s burst 1000000", "1000000/h sliding"} {
		for _, ids := range []bool{false, true} {
			b.Run(fmt.Sprintf("%s/ids=%v", text, ids), func(b *testing.B) {
				limit, _ := spec.Parse(text)
				policy, err := spec.NewPolicy(spec.PolicySpec{Name: "api", Limits: []spec.Limit{limit}})
				if err != nil {
					b.Fatal(err)
				}
				primary, backup := New(Config{}), New(Config{})
				reader := primary.NewBackup(func() {})
				for p := range partition.Count {
					primary.TakeOver(p, 0, FromCopy)
					primary.Follow(p, reader)
				}
				names := make([]string, keys)
				for i := range names {
					names[i] = "key-" + strconv.Itoa(i*7919%keys)
				}
				var more More
				decide := func(i int) {
					c := Call{Op: OpAllow}
					c.Ask.Cost = 1
					if c.Address(policy, names[i%keys]); ids {
						more.ID, c.More = c.idOf(uint64(i), 0), &more
					}
					if err := primary.Do(b.Context(), &c); err != nil || !c.Verdict.Changed {
						b.Fatal(c.Verdict, err)
					}
					if i%batch == 0 {
						now := backup.Now(false)
						reader.Take(MaxSnapshotBytes, primary.Now(false).Mono, func(d *Delta, _ Cut) {
							backup.Copy("primary", d, now.Mono, now)
						})
					}
				}
				i := 0
				for ; i <= keys; i++ {
					decide(i)
				}
				runtime.GC()
				began := processorTime(b)
				for ; b.Loop(); i++ {
					decide(i)
				}
				b.ReportMetric(float64(processorTime(b)-began)/float64(b.N), "cpu-ns/op")
			})
		}
	}
}

func processorTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

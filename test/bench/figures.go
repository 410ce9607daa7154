package main

import (
	"math"
	"strconv"
)

// A figure is something measured. Its value is its column's title.
type figure string

const (
	throughput      figure = "Decisions a second"
	cost            figure = "Time a decision" // the run's length over its decisions, by all callers
	p50             figure = "Median latency"
	p99             figure = "p99 latency"
	listingTime     figure = "Time a listing"
	allocations     figure = "Allocations a decision"
	bytesPerCopy    figure = "Bytes a copy"
	bytesPerKey     figure = "Bytes a key"
	bytesPerBusyKey figure = "Bytes a key, with the buffers of a busy member"
	bytesPerID      figure = "Bytes an id"
	bytesPerIDCopy  figure = "Bytes a copy of an id"
	wholeMemory     figure = "Memory in all"
	idleMedian      figure = "Core used, median member"
	idleBusiest     figure = "Core used, busiest member"
	idleMean        figure = "Core used, for each member"
	idleTogether    figure = "Core used by all, with no page"
	pageCost        figure = "Core used for the page"
	pageDelay       figure = "Slowest answer, one member frozen"
	overLimit       figure = "Admitted over the limit"
	underLimit      figure = "Quota never admitted"
	backupLag       figure = "p99 BackupLag"
	closeTime       figure = "Time to close"
	settleTime      figure = "Time to settle"
	takeovers       figure = "Takeovers while idle"
	failedCalls     figure = "Failed calls"
)

// figures are the outcome of one run.
type figures map[figure]float64

// better reports whether a beats b.
func (f figure) better(a, b float64) bool {
	if f == throughput {
		return a > b
	}
	return a < b
}

func (f figure) format(v float64) string {
	switch f {
	case throughput:
		return scaled(v, "", "k", "M")
	case cost, p50, p99, pageDelay, backupLag, closeTime, settleTime, listingTime, startTime, exportTime, importTime:
		return scaled(v, " ns", " µs", " ms", " s")
	case wholeMemory, peakMemory, exportMemory, importMemory:
		return scaled(v, " B", " kB", " MB", " GB")
	case allocations:
		return strconv.FormatFloat(v, 'f', 3, 64)
	case idleMedian, idleBusiest, idleTogether, pageCost, idleMean:
		return strconv.FormatFloat(100*v, 'f', 2, 64) + "%"
	}
	return strconv.FormatFloat(v, 'f', 0, 64)
}

// scaled gives three digits, in the first of the units that needs no more. Each unit is a
// thousand of the last.
func scaled(v float64, units ...string) string {
	for len(units) > 1 && math.Round(v) >= 1000 {
		v, units = v/1000, units[1:]
	}
	decimals := 0
	switch {
	case v < 9.995:
		decimals = 2
	case v < 99.95:
		decimals = 1
	}
	return strconv.FormatFloat(v, 'f', decimals, 64) + units[0]
}

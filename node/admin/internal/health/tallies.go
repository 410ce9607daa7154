package health

import (
	"time"

	"github.com/ringfence/ringfence/node"
)

// A tally is a count of harm done. It only rises, so it has its level for a time after it
// was seen to rise, and is a note from then on.
type tally struct {
	read                  func(*node.Stats) int64
	level                 Level
	noun, harm, explained string
}

// harmLasts is how long a tally keeps its level.
const harmLasts = time.Minute

const tallyCount = 4

func allTallies() [tallyCount]tally {
	return [...]tally{
		{func(s *node.Stats) int64 { return s.Refused }, Fault,
			"new key", "refused", "A store was full of keys or ids that it may not forget. Raise the limit on keys, or add members."},
		{func(s *node.Stats) int64 { return s.Evictions }, Warning,
			"key", "evicted", "A full store forgot them while they still counted. Raise the limit on keys, or add members."},
		{func(s *node.Stats) int64 { return s.Fallbacks }, Warning,
			"decision", "made by a fallback", "No primary answered for them, so each member decided by itself."},
		{func(s *node.Stats) int64 { return s.DroppedLogs }, Warning,
			"log line", "dropped", "The log’s handler was too slow to take them."},
	}
}

// noteRises dates a rise to the earlier survey, so that a page opened after a day does not
// take that day's harm for news.
func (p *Picture) noteRises(before, after *node.Stats, since time.Time) {
	for i, t := range allTallies() {
		if t.read(after) > t.read(before) {
			p.rose[i] = since
		}
	}
}

func (p Picture) tallies() (found []Finding) {
	// While members are missing, the harm may be their doing, whenever it was first seen.
	unmended := len(p.missing()) > 0
	for i, t := range allTallies() {
		n := p.sum(t.read)
		if n == 0 {
			continue
		}
		f := Finding{Level: t.level, Title: counted(n, t.noun) + " " + t.harm, Detail: t.explained}
		if !unmended && p.At.Sub(p.rose[i]) > harmLasts {
			f.Level, f.Title = Note, f.Title+" since the members started"
		}
		found = append(found, f)
	}
	return found
}

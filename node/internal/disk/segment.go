package disk

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/ringfence/ringfence/internal/spec"
)

// format rises whenever the last release could not read all that this one writes.
const format = 2

// Segment is one file of a directory. Its salt is in its name, where no damage can reach it. So is
// its size once it is closed, which tells a file that was cut from one that a crash tore.
type Segment struct {
	Name    string
	Size    int64 // that has been read, or synced
	Damaged bool  // it is to be set aside, not deleted

	number, salt uint64
	closed       bool
}

// Segments picks the segments among the names of a directory's files, oldest first.
func Segments(names []string) (segments []Segment) {
	for _, name := range names {
		s := Segment{Name: name}
		n, _ := fmt.Sscanf(name, "state-%d-%x-%d", &s.number, &s.salt, &s.Size)
		if s.closed = n == 3; n >= 2 && strings.HasSuffix(name, ".seg") {
			segments = append(segments, s)
		}
	}
	slices.SortFunc(segments, func(a, b Segment) int { return cmp.Compare(a.number, b.number) })
	return segments
}

// ClosedName is the name for a segment that its run has stopped writing.
func (s Segment) ClosedName() string {
	return fmt.Sprintf("%s-%d.seg", strings.TrimSuffix(s.Name, ".seg"), s.Size)
}

func (j *Journal) addSegment() {
	j.number++
	s := Segment{number: j.number, salt: j.random()}
	s.Name = fmt.Sprintf("state-%06d-%016x.seg", s.number, s.salt)
	j.segments = append(j.segments, s)
}

// head says whose a directory is. The last that was written stands.
type head struct {
	Format  int      `json:"format"`
	Cluster string   `json:"cluster"`
	ID      uint64   `json:"id"`
	Roster  []uint64 `json:"roster"`
}

// Read restores all that can be read of a segment. Its error is r's, or says that the segment is
// not this member's to read.
func (j *Journal) Read(segment Segment, r io.Reader) (Loss, error) {
	now := j.store.Now(true)
	var unread int64
	size, loss, err := j.framing.scan(r, segment.salt, func(f frame) error {
		if f.partition == headPartition {
			return j.readHead(segment.Name, f.body)
		}
		// No frame was written in the future, whatever a clock that has been set back says.
		if j.store.Restore(f.partition, f.body, min(now.Instant(f.wall), now.Mono)) != nil {
			unread += int64(len(f.body)) // the rest of it is restored, and the segment is kept as a damaged one
		}
		return nil
	})
	if loss.Damaged += unread; segment.closed {
		loss = Loss{Damaged: loss.Damaged + loss.Torn + max(segment.Size-size, 0)}
	}
	segment.Size, segment.Damaged = size, loss.Damaged > 0
	j.segments, j.number = append(j.segments, segment), segment.number
	return loss, err
}

func (j *Journal) readHead(name string, body []byte) error {
	var h head
	switch err := json.Unmarshal(body, &h); {
	case h.Format > format:
		return spec.Invalid("Config.StateDir", "%s: it is of format %d, and this release reads up to %d: run the release that wrote it", name, h.Format, format)
	case err != nil:
		return spec.Invalid("Config.StateDir", "%s: its head cannot be read: %v", name, err)
	case h.Cluster != j.head.Load().Cluster:
		return spec.Invalid("Config.StateDir", "%s: it was written by the cluster %q, and this member is of %q", name, h.Cluster, j.head.Load().Cluster)
	}
	j.head.Store(&h)
	return nil
}

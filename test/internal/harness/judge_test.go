package harness

import (
	"io"
	"strings"
	"testing"
	"time"
)

type stranger struct {
	Member
	name string
}

const failed, degraded = -1, -2

// second is when the nth call of a history is answered.
func second(n int) time.Time { return time.Unix(int64(n), 0) }

func TestJudge(t *testing.T) {
	victim, healthy := stranger{name: "victim"}, stranger{name: "healthy"}
	its, others := func(string) bool { return true }, func(string) bool { return false }
	killed := Event{Kind: Killed, Victim: victim, Held: its, SafeBefore: second(2)}
	paused := Event{Kind: Paused, Victim: victim, Held: its, SafeBefore: second(2), Resumed: second(5)}
	woke := Event{Kind: Paused, Victim: victim, Held: others}
	for _, tc := range []struct {
		name    string
		event   Event
		through Member
		counts  []int64 // after 10
		want    string
	}{
		{"exact", Event{}, healthy, []int64{11, 12, 13}, ""},
		{"no calls", Event{}, healthy, nil, "no call"},
		{"one lost", Event{}, healthy, []int64{11, 12, 12}, "1 charges were lost"},
		{"one doubled", Event{}, healthy, []int64{11, 13}, "1 charges too many"},
		{"a healthy member fails", killed, healthy, []int64{11, failed}, "healthy member"},
		{"a leaver's unanswered call counts", Event{Victim: victim}, victim, []int64{11, failed, 13}, ""},
		{"a kill loses late charges", killed, healthy, []int64{11, 12, 13, 14, 13}, ""},
		{"a kill loses a safe charge", killed, healthy, []int64{11, 12, 13, 14, 12}, "safe for 1s"},
		{"a kill loses everything", killed, healthy, []int64{11, 12, 1}, "before this record"},
		{"a kill costs another's key", Event{Kind: Killed, Held: others}, healthy, []int64{11, 11}, "were lost"},
		{"a kill doubles one", killed, healthy, []int64{11, 13}, ""},
		{"a kill doubles two", killed, healthy, []int64{11, 13, 15}, "2 charges too many"},
		{"a kill doubles another's key", Event{Kind: Killed, Held: others}, healthy, []int64{11, 13}, "1 charges too many"},
		{"a pause adds both sides", paused, healthy, []int64{11, 12, 13, 14, 15, 12, 17}, ""},
		{"a pause keeps the greater", paused, healthy, []int64{11, 12, 13, 14, 15, 12, 16}, "1 charges have not come back"},
		{"a pause adds one side twice", paused, healthy, []int64{11, 12, 13, 14, 15, 12, 18}, "1 charges too many"},
		{"a repeat is given back", woke, victim, []int64{11, 13, 13, 14}, ""},
		{"a repeat stays", woke, victim, []int64{11, 13, 14}, "1 charges too many"},
		{"a repeat is given back twice", woke, victim, []int64{11, 13, 13, 13}, "1 charges were lost"},
		{"an unanswered call may not count", woke, victim, []int64{11, failed, 12}, ""},
		{"a fallback's admission arrives", woke, victim, []int64{11, degraded, 12, 14}, ""},
		{"a fallback's admission is lost", woke, victim, []int64{11, degraded, 12, 13}, "1 charges have not come back"},
		{"a takeover loses a safe charge", paused, healthy, []int64{11, 12, 13, 11, 12, 13, 14}, "safe for 2s"},
	} {
		h := history{key: "key", base: 10}
		for i, count := range tc.counts {
			c := call{through: tc.through, sent: second(i), answered: second(i), count: count}
			c.err = map[int64]error{failed: io.EOF, degraded: ErrDegraded}[count]
			h.calls = append(h.calls, c)
		}
		_, err := Record{h}.Judge(tc.event)
		if (err == nil) != (tc.want == "") || err != nil && !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%s: got %v, want %q", tc.name, err, tc.want)
		}
	}
}

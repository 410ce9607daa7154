package node

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ringfence/ringfence/internal/store"
)

const surveyTopic = "survey"

// Report is how things stand at one member.
type Report struct {
	Member  Member // as the member that asked sees it
	Stats   Stats
	Missing []Absence
	Events  []Event // its latest 25 of each kind, oldest first
	// Policies names those that it has decided under, or has limits for. As in
	// [Stats.Decisions], "" stands for those past 256.
	Policies []string
	// Err says why there is nothing but Member. It wraps limiter.ErrUnavailable.
	Err error
}

// Absence is one of the members that [Stats.Silent] counts.
type Absence struct {
	Member Member
	For    time.Duration
}

// Survey asks every member for its Report, and gives this member's first and the others by
// name. It waits until ctx ends, at most four times PeerTimeout, and not at all for a
// member that is known to be suspect.
func (n *Node) Survey(ctx context.Context) []Report {
	ctx, cancel := context.WithTimeout(ctx, n.patience)
	defer cancel()
	var reports []Report
	for _, s := range n.keeper.Roster() {
		if !s.Suspect || isMissing(s) {
			reports = append(reports, Report{Member: n.member(s)})
		}
	}
	others := reports[1:]
	slices.SortFunc(others, func(a, b Report) int { return strings.Compare(a.Member.Name, b.Member.Name) })
	var asking sync.WaitGroup
	for i := range others {
		asking.Go(func() { others[i].Err = n.askForReport(ctx, &others[i]) })
	}
	n.fillReport(&reports[0])
	asking.Wait()
	return reports
}

func (n *Node) askForReport(ctx context.Context, r *Report) error {
	encoded, err := n.topics.Ask(ctx, r.Member.Name, surveyTopic, nil)
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(encoded)).Decode(r)
	}
	if err != nil && !errors.Is(err, store.ErrUnavailable) {
		return fmt.Errorf("%w: %w", store.ErrUnavailable, err)
	}
	return err
}

// answerSurvey uses gob, which leaves out the fields that are not filled, passes over those
// that another release lacks, and unlike JSON keeps every byte of a key.
func (n *Node) answerSurvey(context.Context, string, []byte) ([]byte, bool) {
	var r Report
	var encoded bytes.Buffer
	n.fillReport(&r)
	_ = gob.NewEncoder(&encoded).Encode(r) // every value of its types has an encoding
	return encoded.Bytes(), true
}

func (n *Node) fillReport(r *Report) {
	r.Stats = n.Stats()
	for _, s := range n.keeper.Roster() {
		if isMissing(s) {
			r.Missing = append(r.Missing, Absence{n.member(s), n.now() - s.Since})
		}
	}
	r.Events = n.events.recent()
	n.counters.mu.Lock()
	defer n.counters.mu.Unlock()
	r.Policies = slices.Sorted(maps.Keys(n.counters.tallies))
}

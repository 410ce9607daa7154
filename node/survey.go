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

	"github.com/ringfence/ringfence/internal/drift"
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
	// Drift has its limits for each policy under whose name some two members apply different ones, as when
	// a config has not reached them all. Policy files are compared whole. Limiters that are made in code differ
	// once one key has been decided at two members, within a minute, each under limits that the other lacks.
	Drift []PolicyLimits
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
	var reports []Report
	for _, s := range n.keeper.Roster() {
		if !s.Suspect || isMissing(s) {
			reports = append(reports, Report{Member: n.member(s)})
		}
	}
	others := reports[1:]
	slices.SortFunc(others, func(a, b Report) int { return strings.Compare(a.Member.Name, b.Member.Name) })
	summaries := make([]drift.Summary, len(reports))
	var asking sync.WaitGroup
	for i := range others {
		asking.Go(func() {
			var answer surveyAnswer
			answer.Report.Member = others[i].Member
			answer.Report.Err = n.askFor(ctx, others[i].Member.Name, surveyTopic, &answer)
			others[i], summaries[i+1] = answer.Report, answer.Applied
		})
	}
	n.fillReport(&reports[0])
	summaries[0] = n.applied.Summary()
	asking.Wait()
	noteDrift(reports, summaries)
	return reports
}

type surveyAnswer struct {
	Report  Report
	Applied drift.Summary
}

func (n *Node) answerSurvey(context.Context, string, []byte) ([]byte, bool) {
	answer := surveyAnswer{Applied: n.applied.Summary()}
	n.fillReport(&answer.Report)
	return encode(answer), true
}

// encode uses gob, which leaves out the fields that are not filled, passes over those
// that another release lacks, and unlike JSON keeps every byte of a key.
func encode[T surveyAnswer | drift.Summary](answer T) []byte {
	var encoded bytes.Buffer
	_ = gob.NewEncoder(&encoded).Encode(answer) // every value of these types has an encoding
	return encoded.Bytes()
}

// askFor decodes a member's answer into what answer points to.
func (n *Node) askFor(ctx context.Context, member, topic string, answer any) error {
	ctx, cancel := context.WithTimeout(ctx, n.patience)
	defer cancel()
	encoded, err := n.topics.Ask(ctx, member, topic, nil)
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(encoded)).Decode(answer)
	}
	if err != nil && !errors.Is(err, store.ErrUnavailable) {
		return fmt.Errorf("%w: %w", store.ErrUnavailable, err)
	}
	return err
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

package admin

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/internal/rest/body"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
	"github.com/ringfence/ringfence/node/admin/internal/health"
	"github.com/ringfence/ringfence/node/admin/internal/paced"
)

// surveyPatience is how long a survey waits for other members, so that a frozen one delays it by under a second.
const surveyPatience = 900 * time.Millisecond

// cluster answers GET /v1/cluster.
type cluster struct {
	AtMS        int64            `json:"at_ms" doc:"When the members were asked, in milliseconds since 1970. Callers share each survey."`
	Writable    bool             `json:"writable" doc:"The caller may change keys."`
	Findings    []health.Finding `json:"findings" doc:"What an operator should know, the gravest first."`
	Overrides   []body.Override  `json:"overrides" doc:"Those in force now, by policy."`
	Rates       *health.Traffic  `json:"rates,omitempty" doc:"Decisions a second. Present if there was another survey in the last 10 s."`
	Keys        int64            `json:"keys"`
	BackedUp    float64          `json:"backed_up" doc:"The share of partitions that have a filled backup, from 0 to 1."`
	BackupLagMS int64            `json:"backup_lag_ms" doc:"The greatest of any member."`
	Members     []clusterMember  `json:"members" doc:"By address, the missing included."`
	Policies    []clusterPolicy  `json:"policies" doc:"Every one that a member has. Those that deny now come first."`
	Events      []event          `json:"events" doc:"The latest 100, shared evenly among the kinds, newest first."`
}

type clusterMember struct {
	Name      string         `json:"name"`
	Addr      string         `json:"addr"`
	Zone      string         `json:"zone,omitempty"`
	Self      bool           `json:"self"`
	State     health.State   `json:"state" doc:"One of up, leaving and missing."`
	MissingMS int64          `json:"missing_ms,omitempty"`
	Share     float64        `json:"share" doc:"Of the ring, from 0 to 1."`
	Figures   *memberFigures `json:"figures,omitempty" doc:"Present if it answered."`
}

type memberFigures struct {
	Keys        int     `json:"keys"`
	Rate        float64 `json:"rate" doc:"Decisions a second."`
	BackupLagMS int64   `json:"backup_lag_ms"`
	DiskLagMS   int64   `json:"disk_lag_ms"`
}

type clusterPolicy struct {
	Name   string         `json:"name" doc:"The empty name stands for the policies past a member's first 256."`
	Tiers  []tier         `json:"tiers" doc:"The policy itself, with no name, and then its tiers. Empty if only other members have its limits."`
	Rates  health.Traffic `json:"rates" doc:"Decisions a second."`
	Totals health.Traffic `json:"totals" doc:"Decisions since each member started."`
}

type tier struct {
	Name     string   `json:"name"`
	Limits   []string `json:"limits" doc:"As written."`
	DryRun   bool     `json:"dry_run" doc:"As written, or by an override."`
	NotifyAt []int    `json:"notify_at,omitempty" doc:"The percentages of the quota at which a key gives a threshold event."`
}

type event struct {
	AtMS int64          `json:"at_ms"`
	Kind node.EventKind `json:"kind" doc:"Such as penalty, lock, unlock, reset, grant, set_limits, add_credit, override or threshold."`
	body.Target
	ForMS  int64  `json:"for_ms,omitempty" doc:"The length of a lock, a pause, an override or a key's own limits."`
	Detail string `json:"detail,omitempty"`
	Caller string `json:"caller,omitempty"`
}

// pageState is what all open pages share, so that a second one costs no further survey.
type pageState struct {
	survey  *paced.Job[health.Picture]
	members *atomic.Pointer[[]string] // the names of those that answered at the last request
}

func newPageState() pageState {
	return pageState{&paced.Job[health.Picture]{}, &atomic.Pointer[[]string]{}}
}

func (h *handler) cluster(r *http.Request, _ rest.None) (cluster, error) {
	h.noticeMembers()
	p, err := h.page.survey.Get(r.Context(), h.survey)
	if err != nil {
		return cluster{}, err
	}
	c := cluster{
		AtMS: p.At.UnixMilli(), Writable: rest.RightOf(r) == rest.Write,
		Findings: append([]health.Finding{}, p.Findings(h.configFindings()...)...),
		Keys:     p.Keys(), BackedUp: p.BackedUp(), BackupLagMS: p.BackupLag().Milliseconds(),
		Members: clusterMembers(p.Members), Policies: h.clusterPolicies(p), Overrides: h.overridesInForce(), Events: []event{},
	}
	for _, e := range p.Events {
		target := body.Target{Policy: e.Policy, Key: body.KeyOf(e.Key)}
		c.Events = append(c.Events, event{e.At.UnixMilli(), e.Kind, target, e.For.Milliseconds(), e.Detail, e.Caller})
	}
	if p.Rates != nil {
		c.Rates = &health.Traffic{}
		for _, policy := range c.Policies {
			c.Rates.Allowed += policy.Rates.Allowed
			c.Rates.Denied += policy.Rates.Denied
			c.Rates.DryRun += policy.Rates.DryRun
		}
	}
	return c, nil
}

// noticeMembers ends the survey's rest when a member has come or gone, so that a death shows
// at once however long that rest is.
func (h *handler) noticeMembers() {
	var names []string
	for _, m := range h.Node.Members() {
		names = append(names, m.Name)
	}
	if before := h.page.members.Swap(&names); before != nil && !slices.Equal(*before, names) {
		h.page.survey.Outdate()
	}
}

// survey rests in proportion to the members, each of which costs up to 2 ms of processor.
func (h *handler) survey(ctx context.Context, last health.Picture) (health.Picture, time.Duration) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, surveyPatience)
	defer cancel()
	reports := h.Node.Survey(ctx)
	return last.Next(reports, began), min(time.Duration(len(reports))*200*time.Millisecond, 7*time.Second)
}

func (h *handler) configFindings() (found []health.Finding) {
	if h.Refused != nil {
		if err := h.Refused(); err != nil {
			found = append(found, health.Finding{
				Level: health.Warning, Title: "The config was refused", Detail: "This member keeps the one before it.\n" + err.Error(),
			})
		}
	}
	if h.Warnings != nil {
		if warnings := h.Warnings(); len(warnings) > 0 {
			found = append(found, health.Finding{Level: health.Note, Title: "The config has warnings", Detail: "\n" + strings.Join(warnings, "\n")})
		}
	}
	return found
}

func clusterMembers(members []health.Member) (rows []clusterMember) {
	for _, m := range members {
		row := clusterMember{m.Name, m.Addr, m.Zone, m.Self, m.State, m.MissingFor.Milliseconds(), m.Share, nil}
		if s := m.Stats; s != nil {
			row.Figures = &memberFigures{s.Keys, m.Rate, s.BackupLag.Milliseconds(), s.DiskLag.Milliseconds()}
		}
		rows = append(rows, row)
	}
	return rows
}

func (h *handler) clusterPolicies(p health.Picture) []clusterPolicy {
	tiers := map[string][]tier{}
	for name := range p.Totals {
		tiers[name] = []tier{}
	}
	for _, policy := range h.policies() {
		tiers[policy.name()] = tiersOf(policy)
	}
	rows := []clusterPolicy{}
	for name, tiers := range tiers {
		rows = append(rows, clusterPolicy{name, tiers, p.Rates[name], p.Totals[name]})
	}
	// A policy that denies every few seconds keeps its place in between.
	slices.SortFunc(rows, func(a, b clusterPolicy) int {
		return cmp.Or(cmp.Compare(b.Rates.Denied, a.Rates.Denied), p.DeniedAt[b.Name].Compare(p.DeniedAt[a.Name]),
			cmp.Compare(b.Totals.Denied, a.Totals.Denied), cmp.Compare(b.Totals.Allowed, a.Totals.Allowed), cmp.Compare(a.Name, b.Name))
	})
	return rows
}

func tiersOf(p Policy) []tier {
	describe := func(name string, l *limiter.Limiter) tier {
		return tier{name, append([]string{}, texts(l.Policy().Limits)...), l.DryRun(), l.Policy().NotifyAt}
	}
	tiers := []tier{describe("", p.Limiter)}
	for _, name := range slices.Sorted(maps.Keys(p.Tiers)) {
		if p.Tiers[name] != nil {
			tiers = append(tiers, describe(name, p.Tiers[name]))
		}
	}
	return tiers
}

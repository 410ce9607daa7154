package admin

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/node"
	"github.com/ringfence/ringfence/node/admin/internal/health"
)

const (
	maxPolicyRows = 300
	maxEventRows  = 50
)

// clusterView answers GET /v1/page/cluster.
type clusterView struct {
	Survey      int64            `json:"survey"` // differs between two surveys
	Writable    bool             `json:"writable"`
	Findings    []health.Finding `json:"findings"`
	Rates       *traffic         `json:"rates"` // null at the first survey
	Keys        int64            `json:"keys"`
	BackedUp    float64          `json:"backed_up"`
	BackupLagMS int64            `json:"backup_lag_ms"`
	Members     []memberRow      `json:"members"`
	Policies    []policyRow      `json:"policies"`
	Events      []eventRow       `json:"events"`
}

// traffic counts a dry run's would-be denial as allowed, which it was, and again in DryRun.
type traffic struct {
	Allowed float64 `json:"allowed"`
	Denied  float64 `json:"denied"`
	DryRun  float64 `json:"dry_run"`
}

type memberRow struct {
	Name      string         `json:"name"`
	Addr      string         `json:"addr"`
	Zone      string         `json:"zone"`
	Self      bool           `json:"self"`
	State     health.State   `json:"state"`
	MissingMS int64          `json:"missing_ms"`
	Share     float64        `json:"share"`
	Figures   *memberFigures `json:"figures"`
}

type memberFigures struct {
	Keys        int     `json:"keys"`
	Rate        float64 `json:"rate"`
	BackupLagMS int64   `json:"backup_lag_ms"`
	DiskLagMS   int64   `json:"disk_lag_ms"`
}

type policyRow struct {
	Name     string   `json:"name"`
	Limits   []string `json:"limits,omitempty"`
	Rankings []string `json:"rankings,omitempty"` // the limits that keys can be ranked by
	DryRun   dryRun   `json:"dry_run,omitempty"`
	Rates    traffic  `json:"rates"`
	Totals   traffic  `json:"totals"`
}

// dryRun says which of a policy's tiers are dry runs. Decisions are counted by policy, so
// those of a partly dry one cannot be told apart.
type dryRun string

const (
	whollyDry dryRun = "dry run"
	partlyDry dryRun = "partly a dry run"
)

type eventRow struct {
	AtMS   int64          `json:"at_ms"`
	Kind   node.EventKind `json:"kind"`
	Policy string         `json:"policy"`
	Key    string         `json:"key"`
	ForMS  int64          `json:"for_ms"`
	Detail string         `json:"detail"`
	Caller string         `json:"caller"`
}

func (h *handler) pageCluster(r *http.Request, _ rest.None) (clusterView, error) {
	h.noticeMembers()
	result := h.page.survey.Get(r.Context(), h.surveyForPage)
	if result.Pending {
		return clusterView{}, r.Context().Err()
	}
	p := result.Value
	view := clusterView{
		Survey: p.At.UnixMilli(), Writable: rest.RightOf(r) == rest.Write,
		Findings: append([]health.Finding{}, p.Findings(h.configFindings()...)...),
		Keys:     p.Keys(), BackedUp: p.BackedUp(), BackupLagMS: p.BackupLag().Milliseconds(),
		Members: memberRows(p.Members), Policies: h.policyRows(p), Events: eventRows(p.Events),
	}
	if p.Rates != nil {
		view.Rates = &traffic{}
		for _, row := range view.Policies {
			view.Rates.Allowed += row.Rates.Allowed
			view.Rates.Denied += row.Rates.Denied
			view.Rates.DryRun += row.Rates.DryRun
		}
	}
	view.Policies = view.Policies[:min(len(view.Policies), maxPolicyRows)]
	return view, nil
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

// surveyForPage rests in proportion to the members, each of which costs up to 2 ms of processor.
func (h *handler) surveyForPage(ctx context.Context) (health.Picture, time.Duration, error) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, pagePatience)
	defer cancel()
	reports := h.Node.Survey(ctx)
	pause := min(time.Duration(len(reports))*200*time.Millisecond, 7*time.Second)
	return h.page.survey.Last().Value.Next(reports, began), pause, nil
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

func memberRows(members []health.Member) []memberRow {
	rows := []memberRow{}
	for _, m := range members {
		row := memberRow{m.Name, m.Addr, m.Zone, m.Self, m.State, m.MissingFor.Milliseconds(), m.Share, nil}
		if s := m.Stats; s != nil {
			row.Figures = &memberFigures{s.Keys, m.Rate, s.BackupLag.Milliseconds(), s.DiskLag.Milliseconds()}
		}
		rows = append(rows, row)
	}
	return rows
}

// policyNames lists the policies that any member has decided or changed a key under.
func policyNames(p health.Picture) []string {
	names := slices.Collect(maps.Keys(p.Totals))
	for _, e := range p.Events {
		names = append(names, e.Policy)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// policyRows are in the order of their denials in all, which changes too seldom to make the table jump.
func (h *handler) policyRows(p health.Picture) []policyRow {
	byName := map[string]policyRow{}
	for _, name := range policyNames(p) {
		byName[name] = policyRow{Name: name}
	}
	for _, policy := range h.policies() {
		terms := policy.Limiter.Policy()
		rankings, _ := policy.rankings()
		row := policyRow{Name: terms.Name, Limits: texts(terms.Limits), Rankings: texts(rankings)}
		if terms.DryRun {
			row.DryRun = whollyDry
		}
		for _, tier := range policy.Tiers {
			if tier != nil && tier.Policy().DryRun != terms.DryRun {
				row.DryRun = partlyDry
			}
		}
		byName[row.Name] = row
	}
	rows := []policyRow{}
	for name, row := range byName {
		row.Rates, row.Totals = row.DryRun.sort(p.Rates[name]), row.DryRun.sort(p.Totals[name])
		rows = append(rows, row)
	}
	slices.SortFunc(rows, func(a, b policyRow) int {
		return cmp.Or(cmp.Compare(b.Totals.Denied, a.Totals.Denied), cmp.Compare(b.Totals.Allowed, a.Totals.Allowed), cmp.Compare(a.Name, b.Name))
	})
	return rows
}

func (d dryRun) sort(t health.Traffic) traffic {
	if d == whollyDry {
		return traffic{Allowed: t.OK + t.Other, DryRun: t.Other}
	}
	return traffic{Allowed: t.OK, Denied: t.Other}
}

// eventRows gives the newest events. Penalties get at most half the rows, so that a flood
// of them does not hide what was done by hand.
func eventRows(events []node.Event) []eventRow {
	rows, penalties := []eventRow{}, 0
	for _, e := range events {
		if e.Kind == node.EventPenalty {
			if penalties++; penalties > maxEventRows/2 {
				continue
			}
		}
		if rows = append(rows, eventRow{e.At.UnixMilli(), e.Kind, e.Policy, shownKey(e.Key), e.For.Milliseconds(), e.Detail, e.Caller}); len(rows) == maxEventRows {
			break
		}
	}
	return rows
}

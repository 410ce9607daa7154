package cli

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"time"

	"github.com/ringfence/ringfence/internal/notation"
	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/internal/rest/body"
)

type creditCommand struct {
	One     oneKey `embed:""`
	Amount  int64  `arg:"" help:"What the key may spend beyond its quota."`
	ID      string `name:"id" required:"" placeholder:"ID" help:"Names the credit, as a payment's ID does. The same ID again changes nothing."`
	Expires string `placeholder:"WHEN" help:"Such as 90d, 2027-01-31 (its start, in UTC) or 2027-01-31T18:00:00+01:00. Default never."`
	Tier    string `placeholder:"T" help:"The tier to apply, in place of the key's own."`
}

func (c creditCommand) Run(in invocation) error {
	credit := body.CreditTarget{TierTarget: c.One.inTier(c.Tier), ID: c.ID}
	req := body.CreditRequest{CreditTarget: credit, Amount: new(rest.Whole(c.Amount)), Expires: body.Expiry(c.Expires)}
	return c.One.askStatus(in, post("/v1/credits", req))
}

type voidCommand struct {
	One  oneKey `embed:""`
	ID   string `arg:"" name:"id" help:"The credit's ID, as \"status\" shows it."`
	Tier string `placeholder:"T" help:"The tier to apply, in place of the key's own."`
}

func (c voidCommand) Run(in invocation) error {
	return c.One.askStatus(in, post("/v1/credits/void", body.CreditTarget{TierTarget: c.One.inTier(c.Tier), ID: c.ID}))
}

const shownEndedCredits = 10

// showBill is the part of a status that has the key's credits and past periods.
func showBill(t *table, s body.Status) {
	if len(s.Credits) > 0 {
		t.row()
		t.row("CREDIT", "AMOUNT", "LEFT", "EXPIRES")
	}
	for _, c := range s.Credits {
		expires := "never"
		if !c.Expires.IsZero() {
			expires = c.Expires.Format(time.RFC3339)
		}
		t.row(c.ID, fmt.Sprint(c.Amount), fmt.Sprint(c.Left), expires)
	}
	if len(s.EndedCredits) > 0 {
		t.row()
		t.row("ENDED CREDIT", "AMOUNT", "SPENT", "STATE", "SINCE")
	}
	for _, c := range s.EndedCredits[:min(len(s.EndedCredits), shownEndedCredits)] {
		t.row(c.ID, fmt.Sprint(c.Amount), fmt.Sprint(c.Spent), c.State, c.Ended.Format(time.RFC3339))
	}
	if more := len(s.EndedCredits) - shownEndedCredits; more > 0 {
		t.row(fmt.Sprintf("--json has %d more.", more))
	}
	if len(s.Periods) > 0 {
		t.row()
		t.row(periodHeadings()...)
	}
	for _, p := range s.Periods {
		t.row(periodCells(p)...)
	}
}

func periodHeadings(before ...string) []string {
	return append(before, "START", "END", "LIMIT", "USED", "INCLUDED", "FROM CREDIT", "OVERAGE")
}

func periodCells(p body.Period, before ...string) []string {
	cells := append(before, p.Start.Format(time.RFC3339), p.End.Format(time.RFC3339), p.Limit)
	for _, n := range []int64{p.Used, p.Included, p.FromCredit, p.Overage} {
		cells = append(cells, strconv.FormatInt(n, 10))
	}
	return cells
}

// periodsInAPage is the most that the route gives.
const periodsInAPage = 10_000

type periodsCommand struct {
	Policy string `arg:"" help:"The policy's name."`
	Since  string `required:"" placeholder:"DATE" help:"List the windows that ended after this: 2026-01-01 (its start, in each limit's zone) or 2026-01-01T18:00:00Z."`
	CSV    bool   `name:"csv" help:"Print CSV, for a spreadsheet."`
	Daemon daemon `embed:""`
}

// Run prints nothing until it has every page, since whoever reads a pipe or a file may never see the exit status.
func (c periodsCommand) Run(in invocation) error {
	if c.CSV && c.Daemon.JSON {
		return misuse("periods", "give --csv or --json, not both")
	}
	held := &spool{}
	defer held.discard()
	out := bufio.NewWriter(held)
	var format billFormat = &billTable{out: out}
	if c.CSV {
		format = newBillCSV(out)
	} else if c.Daemon.JSON {
		format = &billJSON{out: out}
	}
	for after, first := "", true; first || after != ""; first = false {
		query := url.Values{"policy": {c.Policy}, "since": {c.Since}, "count": {strconv.Itoa(periodsInAPage)}, "after": {after}}
		page, err := fetch[body.Periods](in, c.Daemon, request{path: "/v1/periods", query: query})
		if err == nil && page.Periods == nil {
			err = errors.New("the answer is no list of periods")
		}
		if err != nil && !first {
			return fmt.Errorf("the listing failed part-way, so none of it is printed: %w", err)
		} else if err != nil {
			return err
		}
		if err := format.add(page); err != nil {
			return err
		}
		after = page.Next
	}
	if err := out.Flush(); err != nil {
		return err
	}
	return held.copyTo(in.stdout)
}

// billFormat writes the pages of a bill, in order. The last has no Next.
type billFormat interface{ add(body.Periods) error }

type billTable struct{ out io.Writer }

// add lines up each page by itself, so that only one is in memory.
func (b *billTable) add(page body.Periods) error {
	t := newTable(b.out)
	if len(page.Periods) > 0 {
		t.row(periodHeadings("KEY")...)
	} else {
		t.row(fmt.Sprintf("%q has no periods to list.", page.Policy))
	}
	for _, p := range page.Periods {
		t.row(periodCells(p.Period, p.Shown())...)
	}
	return t.Flush()
}

// billJSON is one object, as the route would give if it had no pages, with a line for each period.
type billJSON struct {
	out       *bufio.Writer // which keeps its first error for Flush
	begun     bool
	separator string
}

func (b *billJSON) add(page body.Periods) error {
	if !b.begun {
		policy, _ := json.Marshal(page.Policy) // A string cannot fail.
		fmt.Fprintf(b.out, `{"policy":%s,"periods":[`, printableJSON(policy))
		b.begun = true
	}
	for _, p := range page.Periods {
		line, err := json.Marshal(p)
		if err != nil {
			return err
		}
		fmt.Fprint(b.out, b.separator, "\n", printableJSON(line))
		b.separator = ","
	}
	if page.Next == "" {
		fmt.Fprint(b.out, "\n]}\n")
	}
	return nil
}

type billCSV struct{ *csv.Writer }

func newBillCSV(out *bufio.Writer) billCSV {
	_, _ = out.WriteString("\ufeff") // Without the mark, Excel does not read UTF-8. Flush reports a failure.
	w := csv.NewWriter(out)
	_ = w.Write([]string{"policy", "key", "start", "end", "limit", "used", "included", "from_credit", "overage"})
	return billCSV{w}
}

func (b billCSV) add(page body.Periods) error {
	policy := notation.Cell(page.Policy)
	for _, p := range page.Periods {
		key, err := p.Bytes()
		if err = cmp.Or(err, b.Write(periodCells(p.Period, policy, notation.Cell(key)))); err != nil {
			return err
		}
	}
	b.Flush()
	return b.Error()
}

package cli

import (
	"cmp"
	"fmt"
	"net/url"
	"strconv"

	"github.com/ringfence/ringfence/internal/rest/body"
)

type keysCommand struct {
	Policy string `arg:"" help:"The policy's name."`
	Count  int    `default:"1000" placeholder:"N" help:"The most keys to list, up to 1000. Default 1000."`
	After  string `placeholder:"NEXT" help:"Go on from where an earlier listing ended."`
	All    bool   `help:"List every key, a page at a time. With --json, each page is an object."`
	Daemon daemon `embed:""`
}

func (c keysCommand) Run(in invocation) error {
	for after := c.After; ; {
		query := url.Values{"policy": {c.Policy}, "count": {strconv.Itoa(c.Count)}, "after": {after}}
		page, err := ask(in, c.Daemon, request{path: "/v1/keys", query: query}, func(t *table, page body.Keys) {
			showKeys(t, page)
			if page.Next != "" && !c.All {
				t.row(fmt.Sprintf("There are more: use --all, or --after %s", page.Next))
			}
		})
		if after = page.Next; err != nil || after == "" || !c.All {
			return err
		}
	}
}

type topCommand struct {
	Policy string `arg:"" help:"The policy's name."`
	Count  int    `default:"10" placeholder:"N" help:"How many keys, up to 1000. Default 10."`
	Limit  string `placeholder:"LIMIT" help:"The limit to rank by. Not needed if the policy has just one."`
	Daemon daemon `embed:""`
}

func (c topCommand) Run(in invocation) error {
	query := url.Values{"policy": {c.Policy}, "top": {strconv.Itoa(c.Count)}, "limit": {c.Limit}}
	_, err := ask(in, c.Daemon, request{path: "/v1/keys", query: query}, showKeys)
	return err
}

// showKeys gives each limit of each key a row of its own.
func showKeys(t *table, page body.Keys) {
	if len(page.Keys) == 0 {
		t.row(fmt.Sprintf("%q has no keys to list.", page.Policy))
		return
	}
	t.row("KEY", "LIMIT", "USED", "REMAINING", "PREVIOUS", "LOCKED")
	for _, s := range page.Keys {
		locked := cmp.Or(s.LockedFor, "no")
		if len(s.Usage) == 0 {
			t.row(s.Shown(), "-", "-", "-", "-", locked)
		}
		for _, u := range s.Usage {
			t.row(s.Shown(), u.Limit, fmt.Sprint(u.Used), remaining(u), orDash(u.Previous), locked)
		}
	}
}

func orDash(n int64) string {
	if n == 0 {
		return "-"
	}
	return fmt.Sprint(n)
}

package main

import (
	"fmt"
	"runtime"
	"strings"
)

func preamble(o options) string {
	redis := ""
	if version, err := redisVersion(); err == nil && !o.ours {
		redis = ", Redis " + version
	}
	return fmt.Sprintf("%s, %s/%s, %d cores%s, timed runs of %v. Figures are medians (least to greatest).\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0), redis, o.duration)
}

func (t table) markdown() string {
	header := []string{""}
	for _, f := range t.columns {
		header = append(header, string(f))
	}
	var body [][]string
	var voids strings.Builder
	for _, l := range t.lines {
		cells := []string{l.label}
		for _, f := range t.columns {
			cells = append(cells, l.cell(f))
		}
		body = append(body, append(cells, fmt.Sprint(len(l.runs))))
		for _, err := range l.voids {
			fmt.Fprintf(&voids, "\nVoid run of %s: %v\n", l.label, err)
		}
	}
	return fmt.Sprintf("\n### %s (`%s`)\n\n%s%s", t.title, t.name, markdownTable(append(header, "Runs"), body), &voids)
}

func (l line) cell(f figure) string {
	if len(l.runs) == 0 {
		return "void"
	}
	s := l.spread(f)
	if f == listingTime && !l.Listing {
		return ""
	}
	least, greatest := f.format(s.least), f.format(s.greatest)
	if least == greatest {
		return least
	}
	return fmt.Sprintf("%s (%s to %s)", f.format(s.median), least, greatest)
}

// summary lists every ratio and target.
func summary(tables []table) string {
	var body [][]string
	for _, t := range tables {
		for _, g := range t.targets {
			body = append(body, append([]string{"`" + t.name + "`"}, g.cells(t)...))
		}
	}
	return "\n### Ratios and targets\n\n" + markdownTable([]string{"Row", "Figure", "Target", "Measured", "Verdict"}, body)
}

func markdownTable(header []string, body [][]string) string {
	var b strings.Builder
	fmt.Fprintf(&b, "| %s |\n|%s\n", strings.Join(header, " | "), strings.Repeat("---|", len(header)))
	for _, cells := range body {
		fmt.Fprintf(&b, "| %s |\n", strings.Join(cells, " | "))
	}
	return b.String()
}

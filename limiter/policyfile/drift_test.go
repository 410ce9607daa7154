package policyfile_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/limiter/policyfile"
	"github.com/ringfence/ringfence/node"
)

func TestMembersTellWhenTheirFilesDiffer(t *testing.T) {
	var nodes []*node.Node
	var join []string
	for _, text := range []string{
		api + login + "  same: {limits: [1/s, 5/day]}\n",
		api + "    keys: {acme: gold}\n" + strings.Replace(login, "5/day", "6/day", 1) + "  same: {limits: [5/day, 1/s]}\n",
	} {
		n, err := node.Start(t.Context(), node.Config{Bind: "127.0.0.1:0", Join: join})
		if err != nil {
			t.Fatal(err)
		}
		defer n.Close()
		nodes, join = append(nodes, n), []string{n.Addr()}
		path := filepath.Join(t.TempDir(), "p.yaml")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := policyfile.Open(t.Context(), n, path); err != nil {
			t.Fatal(err)
		}
	}
	poll.Equal(t, "the policies that differ", func() string {
		var names []string
		for _, d := range nodes[0].Survey(t.Context())[0].Drift {
			if names = append(names, d.Policy); slices.ContainsFunc(d.Tiers, func(text string) bool { return strings.Contains(text, "acme") }) {
				t.Errorf("%q holds a key", d.Tiers)
			}
		}
		return strings.Join(names, " ")
	}, "api login")
}

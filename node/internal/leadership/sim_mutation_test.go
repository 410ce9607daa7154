package leadership_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ringfence/ringfence/internal/testmode"
)

// mutation takes one rule out of the product, by changing a line of a file under internal. The
// change holds where OFF is true, so that one build serves for all of them.
type mutation struct{ rule, scenario, file, line, with string }

func mutations() []mutation {
	unless := func(rule, scenario, file, condition string) mutation {
		return mutation{rule, scenario, file, condition, condition + " && !OFF"}
	}
	skip := func(rule, scenario, file, statement string) mutation {
		return mutation{rule, scenario, file, statement, "if !OFF { " + statement + " }"}
	}
	return []mutation{
		{"the later cell stands", "pause", "state/state.go", "if theirs.Seq > ours.Seq", "if theirs.Seq > ours.Seq && (!OFF || theirs.Units > ours.Units)"},
		unless("erased versions", "splits", "state/state.go", "if theirs.Erased.Seq > erased.Seq"),
		skip("a reset erases what was last changed before it", "splits", "state/merge.go", "c.Erase(erased, int64(erased))"),
		unless("a slot that the other side has released goes", "splits", "state/slots.go", "return theirs.HasSeen(s.Stamp, s.Writer)"),
		{"a slot that this side has released stays away", "splits", "state/slots.go", "return c.Slots.has(s) ||", "return OFF || c.Slots.has(s) ||"},
		unless("a slot is released in advance", "splits", "state/slots.go", "case found && slot.Units == 0"),
		skip("the register of Reset", "splits", "state/registers.go", "r.Reset.Merge(theirs.Reset)"),
		skip("the register of Unlock", "splits", "state/registers.go", "r.Unlocked.Merge(theirs.Unlocked)"),
		skip("the register of Unpause", "splits", "state/registers.go", "r.Unpaused.Merge(theirs.Unpaused)"),
		skip("the register of limits for ever", "splits", "state/registers.go", "r.Plan.Merge(theirs.Plan)"),
		skip("the register of limits for a time", "splits", "state/registers.go", "r.Timed.Merge(theirs.Timed)"),
		skip("the register of Backoff", "splits", "state/registers.go", "r.mergeBackoff(theirs.Backoff)"),
		skip("the register of Override", "splits", "state/registers.go", "r.MergeOverride(theirs.Override)"),
		{"the later renewal stands", "splits", "state/slots.go", "at := max(s.list[i].At, slot.At)", "at := max(s.list[i].At, slot.At); if OFF { at = slot.At }"},
		unless("the repair of calls", "splits", "rule/charge.go", "p.Calls() != callsDue(ch, i)"),
		skip("locks and pauses", "splits", "state/registers.go", "r.Hold(h)"),
		{"the register of SetUsed", "splits", "state/merge.go", "if c.Set.Merge(theirs.Set);", "if !OFF { c.Set.Merge(theirs.Set) }; if"},
		{"the later plan stands", "splits", "state/registers.go", "if cmp.Or(cmp.Compare(theirs.Stamp, p.Stamp),", "if OFF && theirs.Stamp != 0 || cmp.Or(cmp.Compare(theirs.Stamp, p.Stamp),"},
		skip("rehoming", "splits", "state/merge.go", "s.Rehome(&s.Registers.Plan)"),
		{"the later Settle stands", "splits", "state/charge.go", "ours.Settled, ours.Cost = a.Settled, a.Cost", "if !OFF || a.Cost > ours.Cost { ours.Settled, ours.Cost = a.Settled, a.Cost }"},
		skip("credits", "splits", "state/credit.go", "a.PutCredit(theirs.Credits[i])"),
		{"a voiding stands", "splits", "state/credit.go", "c.Voided = theirs.Voided", "if !OFF || theirs.Added == 0 { c.Voided = theirs.Voided }"},
		{"a bill follows its cells", "splits", "rule/credit.go", "reconcile(s, now)", "if !OFF || now.Stamp != 0 { reconcile(s, now) } else { a.Tally() }"},
		unless("a credit is spent once", "splits", "rule/reconcile.go", "c.Amount > 0 && c.Left() < 0"),
		unless("the repair after a merge", "splits", "store/merge.go", "rule.NeedsRepair(&sh.ours)"),
		unless("taking slots again", "splits", "rule/charge.go", "if ch.Estimate > 0"),
		{"a correction spares the attempts that began after it", "splits", "rule/attempt.go", "a.Began < taken &&", "(OFF || a.Began < taken) &&"},
		unless("a correction holds for the attempts that began before its own", "splits", "rule/attempt.go", "|| a.Began < b.Began"),
		{"withdrawing on conflict", "stalls", "store/commit.go", "if c.policy == nil", "if c.policy == nil || OFF"},
		unless("a displaced copy goes into the outbox", "disks: a death as a split heals", "store/handoff.go", "if pt.keeps && writer != pt.Writer"),
		{"stamps from the caller", "splits", "rule/reset.go", "stamp := state.StampAfter(s.Latest(), min(issued, now.Wall))", "stamp := state.StampAfter(s.Latest(), min(issued, now.Wall)); if OFF { stamp = now.Stamp }"},
		unless("refusing a change that was overtaken", "splits", "store/call.go", "if m.Dating == IfLatest"),
	}
}

// buildMutant builds these tests with every mutation. The variable MUTATION names the one that holds.
func buildMutant(t *testing.T) (binary string) {
	internal, dir := must(filepath.Abs("../../../internal")), t.TempDir()
	files := map[string]string{}
	for i, m := range mutations() {
		path := filepath.Join(internal, m.file)
		if files[path] == "" {
			files[path] = string(must(os.ReadFile(path)))
		}
		if n := strings.Count(files[path], m.line); n != 1 {
			t.Fatalf("%s has %q %d times", m.file, m.line, n)
		}
		files[path] = strings.Replace(files[path], m.line, strings.ReplaceAll(m.with, "OFF", fmt.Sprintf(`(mutation == "%d")`, i)), 1)
		pkg := filepath.Dir(m.file)
		files[filepath.Join(internal, pkg, "mutation.go")] = "package " + pkg + `; import "os"; var mutation = os.Getenv("MUTATION")`
	}
	write := func(name string, content []byte) string {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	for i, path := range slices.Sorted(maps.Keys(files)) {
		files[path] = write(strconv.Itoa(i)+".go", []byte(files[path]))
	}
	overlay, binary := write("overlay.json", must(json.Marshal(map[string]map[string]string{"Replace": files}))), filepath.Join(dir, "mutant.test")
	if out, err := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-overlay", overlay, "-c", "-o", binary, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return binary
}

func TestSimulationFailsWithoutEachRuleOfTheMerge(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	binary, verdict := buildMutant(t), regexp.MustCompile(`seed \d+, .*: key .*`)
	for i, m := range mutations() {
		t.Run(m.rule, func(t *testing.T) {
			t.Parallel()
			run := exec.CommandContext(t.Context(), binary, "-test.run=TestSimulation$", "-seeds=20000", "-scenario="+m.scenario)
			run.Env = append(os.Environ(), "MUTATION="+strconv.Itoa(i))
			out, err := run.CombinedOutput()
			if err == nil || !verdict.Match(out) {
				t.Fatalf("the model found no fault: %v\n%s", err, out)
			}
			t.Logf("%s", verdict.Find(out))
		})
	}
}

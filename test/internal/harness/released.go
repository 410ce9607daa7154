package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// ErrNoHistory means that git cannot give the released commit, as in a shallow clone.
var ErrNoHistory = errors.New("the released commit is not in git history")

// BuildReleased compiles, into dir, the daemon of the commit that root's .ci/released names.
func BuildReleased(ctx context.Context, root, dir string) (string, error) {
	commit, err := os.ReadFile(filepath.Join(root, ".ci", "released"))
	if err != nil {
		return "", err
	}
	tree, err := os.MkdirTemp(dir, "released")
	if err != nil {
		return "", err
	}
	run := func(in string, args ...string) error {
		cmd := exec.CommandContext(ctx, args[0], args[1:]...)
		cmd.Dir = in
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", strings.Join(args, " "), err, out)
		}
		return nil
	}
	archive, binary := filepath.Join(tree, "source.tar"), filepath.Join(tree, "ringfence")
	if err := run(root, "git", "archive", "-o", archive, strings.TrimSpace(string(commit))); err != nil {
		return "", fmt.Errorf("%w: %w", ErrNoHistory, err)
	}
	if err := run(tree, "tar", "-xf", archive); err != nil {
		return "", err
	}
	return binary, run(tree, "go", "build", "-buildvcs=false", "-o", binary, "./cmd/node")
}

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// The demo runs as an engine would run it: with the image for its root, and with the
// image's user, environment and entry point.
func TestDemoRunsFromTheImage(t *testing.T) {
	if os.Geteuid() != 0 && os.Getenv("RINGFENCE_TEST_INSIST") != "1" {
		t.Skip("needs root, to change the root directory and the user")
	}
	file, root := filepath.Join(t.TempDir(), "image.tar"), t.TempDir()
	check(t, build("ringfence:test", runtime.GOARCH, file))

	image, err := tarball.ImageFromPath(file, nil)
	check(t, err)
	check(t, validate.Image(image))
	files := mutate.Extract(image)
	defer files.Close()
	unpack := exec.Command("tar", "-x", "-C", root)
	unpack.Stdin = files
	check(t, unpack.Run())
	check(t, os.Chmod(root, 0o755))

	described, err := image.ConfigFile()
	check(t, err)
	var as syscall.Credential
	if _, err := fmt.Sscanf(described.Config.User, "%d:%d", &as.Uid, &as.Gid); err != nil || as.Uid == 0 || as.Gid == 0 {
		t.Fatalf("the user %q must be two numbers, and not root: %v", described.Config.User, err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	demo := exec.CommandContext(ctx, described.Config.Entrypoint[0], "demo")
	demo.Env, demo.Dir = described.Config.Env, "/"
	demo.SysProcAttr = &syscall.SysProcAttr{Chroot: root, Credential: &as}
	out, err := demo.CombinedOutput()
	if err != nil || !strings.Contains(string(out), "crash") {
		t.Fatalf("the demo gave %v:\n%s", err, out)
	}

	info, err := os.Stat(file)
	check(t, err)
	t.Logf("the image has %.1f MB", float64(info.Size())/1e6)
}

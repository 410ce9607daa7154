package main

import (
	"bufio"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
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

// The daemon runs as an engine would run it: with the image for its root, and with the
// image's user, environment and entry point.
func TestImage(t *testing.T) {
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
	roots, err := os.ReadFile(filepath.Join(root, "etc/ssl/cert.pem")) // one of the places where Go looks
	if check(t, err); !x509.NewCertPool().AppendCertsFromPEM(roots) {
		t.Error("the image has no root certificates")
	}

	described, err := image.ConfigFile()
	check(t, err)
	var as syscall.Credential
	if _, err := fmt.Sscanf(described.Config.User, "%d:%d", &as.Uid, &as.Gid); err != nil || as.Uid == 0 || as.Gid == 0 {
		t.Fatalf("the user %q must be two numbers, and not root: %v", described.Config.User, err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	command := func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, described.Config.Entrypoint[0], args...)
		cmd.Env, cmd.Dir = described.Config.Env, "/"
		cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: root, Credential: &as}
		return cmd
	}
	out, err := command("demo").CombinedOutput()
	if err != nil || !strings.Contains(string(out), "crash") {
		t.Fatalf("the demo gave %v:\n%s", err, out)
	}

	if _, ok := described.Config.Volumes["/state"]; !ok {
		t.Error("/state is not a volume")
	}
	// An address of this process's own has the default ports free.
	host := fmt.Sprintf("127.%d.%d.%d", 1+os.Getpid()>>16, os.Getpid()>>8&255, os.Getpid()&255)
	serve := slices.Concat(described.Config.Cmd, []string{"--bind=" + host + ":7946", "--admin=" + host + ":9090", "--http=off", "--grpc=off"})
	whileServing(t, command(serve...), command("lock", "default", "alice", "1h", "--admin="+host+":9090"))
	if locks := whileServing(t, command(serve...), command("locks", "default", "--admin="+host+":9090")); !strings.Contains(locks, "alice") {
		t.Errorf("after a restart, the locks are:\n%s", locks)
	}
	if files, err := os.ReadDir(filepath.Join(root, "state", "ringfence")); len(files) == 0 {
		t.Errorf("the volume has no state: %v", err)
	}

	info, err := os.Stat(file)
	check(t, err)
	t.Logf("the image has %.1f MB", float64(info.Size())/1e6)
}

// whileServing starts a daemon, gives a client's output, and stops the daemon.
func whileServing(t *testing.T, daemon, client *exec.Cmd) string {
	log, err := daemon.StderrPipe()
	check(t, err)
	check(t, daemon.Start())
	for lines := bufio.NewScanner(log); lines.Scan() && !strings.Contains(lines.Text(), "msg=serving"); {
		t.Log(lines.Text())
	}
	out, err := client.CombinedOutput()
	check(t, daemon.Process.Signal(syscall.SIGTERM))
	if err := errors.Join(err, daemon.Wait()); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return string(out)
}

package main

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/pprof"
	"strings"

	"github.com/google/pprof/profile"

	"github.com/ringfence/ringfence/test/internal/harness"
)

// profilerSource is added to the daemon for -cpuprofile, since a released one has no profiler.
//
//go:embed testdata/profiler.go
var profilerSource string

func (s setup) profilerSocket() string { return filepath.Join(s.Scratch, "profiler") }

func buildDaemon(ctx context.Context, s setup, dir string) (binary string, err error) {
	if !s.Profiled {
		return harness.Build(ctx, dir, false)
	}
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/ringfence/ringfence").Output()
	if err != nil {
		return "", fmt.Errorf("finding the daemon's module: %w", err)
	}
	command := filepath.Join(strings.TrimSpace(string(root)), "cmd", "node")
	binary, source, overlay := filepath.Join(dir, "ringfence"), filepath.Join(dir, "profiler.go"), filepath.Join(dir, "overlay.json")
	text, err := json.Marshal(map[string]map[string]string{"Replace": {filepath.Join(command, "profiler.go"): source}})
	if err := errors.Join(err, os.WriteFile(source, []byte(profilerSource), 0o600), os.WriteFile(overlay, text, 0o600)); err != nil {
		return "", err
	}
	build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-overlay", overlay,
		"-ldflags", "-X 'main.profilerSocket="+s.profilerSocket()+"'", "-o", binary)
	build.Dir = command
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the daemon: %w\n%s", err, out)
	}
	return binary, nil
}

// profileIf profiles the process that has the members, until end is called.
func (h *host) profileIf(wanted bool) (end func() ([][]byte, error), err error) {
	switch {
	case !wanted:
		return func() ([][]byte, error) { return nil, nil }, nil
	case h.Setup.Contender == daemonOverHTTP || h.Setup.Contender == daemonForEnvoy:
		conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: h.Setup.profilerSocket()})
		return func() ([][]byte, error) {
			defer conn.Close()
			if err := conn.CloseWrite(); err != nil {
				return nil, err
			}
			data, err := io.ReadAll(conn)
			return [][]byte{data}, err
		}, err
	}
	var data bytes.Buffer
	return func() ([][]byte, error) {
		pprof.StopCPUProfile()
		return [][]byte{data.Bytes()}, nil
	}, pprof.StartCPUProfile(&data)
}

// writeProfile notes how many decisions the profile covers, which gives the processor time of each.
func (r *runner) writeProfile() error {
	if len(r.profiles) == 0 {
		return errors.New("-cpuprofile: Ringfence made no timed run")
	}
	profiles := make([]*profile.Profile, len(r.profiles))
	for i, data := range r.profiles {
		var err error
		if profiles[i], err = profile.ParseData(data); err != nil {
			return err
		}
	}
	merged, err := profile.Merge(profiles)
	if err != nil {
		return err
	}
	if r.profiled > 0 {
		merged.Comments = append(merged.Comments, fmt.Sprintf("Decisions: %d", r.profiled))
	}
	var out bytes.Buffer
	if err := merged.Write(&out); err != nil {
		return err
	}
	return os.WriteFile(r.profile, out.Bytes(), 0o644)
}

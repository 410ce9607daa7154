package config

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/ringfence/ringfence/internal/yamlfile"
)

// stateDir reads "off", or else a path through file.
func stateDir(file func(string) (string, error)) func(string) (string, error) {
	return func(s string) (string, error) {
		if strings.EqualFold(strings.TrimSpace(s), Off) {
			return Off, nil
		}
		path, err := file(s)
		if path == Off { // it was written as ./off
			path = "./" + Off
		}
		return path, err
	}
}

// StateDir checks the value of the flag --state-dir.
func StateDir(s string) (string, error) { return stateDir(yamlfile.Text(maxFileNameBytes))(s) }

// Directory gives where the daemon keeps its state, or "" for memory only.
func (c Cluster) Directory() (string, error) {
	if c.StateDir == Off {
		return "", nil
	} else if c.StateDir != "" {
		return c.StateDir, nil
	}
	_, portText, _ := net.SplitHostPort(c.Bind)
	port, _ := strconv.Atoi(portText)
	if port == 0 { // the next start could not tell which directory was its own
		return "", nil
	}
	// systemd joins several directories with colons.
	if dirs := filepath.SplitList(os.Getenv("STATE_DIRECTORY")); len(dirs) > 0 && dirs[0] != "" {
		return dirs[0], nil
	}
	// The XDG specification says to ignore a relative path.
	stateHome := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(stateHome) {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", errors.New("none of STATE_DIRECTORY, XDG_STATE_HOME and HOME is set, so the counts have no place on disk: " +
				"name a directory with --state-dir, or keep them in memory with --state-dir off")
		}
		stateHome = filepath.Join(home, ".local", "state")
	}
	return filepath.Join(stateHome, "ringfence", strconv.Itoa(port)), nil
}

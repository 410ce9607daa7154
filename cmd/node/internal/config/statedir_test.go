package config

import (
	"strings"
	"testing"
)

func TestStateIsOnDiskByDefault(t *testing.T) {
	for _, c := range []struct{ cluster, systemd, xdg, home, want string }{
		{home: "/home/a", want: "/home/a/.local/state/ringfence/7946"},
		{cluster: `bind: ":07000"`, xdg: "/xdg", home: "/home/a", want: "/xdg/ringfence/7000"},
		{xdg: "relative", home: "/home/a", want: "/home/a/.local/state/ringfence/7946"},
		{systemd: "/var/lib/a:/var/lib/b", xdg: "/xdg", want: "/var/lib/a"},
		{cluster: "state_dir: /mine", systemd: "/var/lib/a", want: "/mine"},
		{cluster: `state_dir: /mine, bind: ":0"`, want: "/mine"},
		{cluster: "state_dir: ./off", want: "./off"},
		{cluster: "state_dir: OFF", systemd: "/var/lib/a"},
		{cluster: `bind: ":0"`, systemd: "/var/lib/a"},
	} {
		t.Setenv("STATE_DIRECTORY", c.systemd)
		t.Setenv("XDG_STATE_HOME", c.xdg)
		t.Setenv("HOME", c.home)
		cfg, err := Parse("r.yaml", []byte("policies: {}\ncluster: {"+c.cluster+"}"))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := cfg.Cluster.Directory(); got != c.want || err != nil {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}

func TestStateWithNoPlaceIsRefused(t *testing.T) {
	for _, name := range []string{"STATE_DIRECTORY", "XDG_STATE_HOME", "HOME"} {
		t.Setenv(name, "")
	}
	if _, err := Default().Cluster.Directory(); err == nil || !strings.Contains(err.Error(), "--state-dir off") {
		t.Errorf("got %v", err)
	}
}

package cli

import (
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
	"github.com/ringfence/ringfence/cmd/node/internal/server"
)

type serveCommand struct {
	Config    string   `env:"RINGFENCE_CONFIG" placeholder:"FILE" help:"YAML file of policies and settings. Without one, the policy \"default\" allows 100/min."`
	Bind      string   `env:"RINGFENCE_BIND" placeholder:"ADDR" help:"Gossip address; members also use the next port. Default 127.0.0.1:7946."`
	Advertise string   `env:"RINGFENCE_ADVERTISE" placeholder:"ADDR" help:"Where others reach --bind, if elsewhere."`
	Join      []string `env:"RINGFENCE_JOIN" placeholder:"ADDR" help:"Addresses or DNS names of other members."`
	StateDir  string   `env:"RINGFENCE_STATE_DIR" placeholder:"DIR" help:"A directory of this member's own, in which its keys outlast a stop. Default $$STATE_DIRECTORY, or ringfence/PORT under the XDG state home. With off, or port 0, they are in memory only."`
	Zone      string   `env:"RINGFENCE_ZONE" placeholder:"NAME" help:"What this member can fail with, such as an availability zone. Backups go to another."`
	HTTP      string   `env:"RINGFENCE_HTTP" placeholder:"ADDR" help:"Address for checks and forward auth, or off. Default 127.0.0.1:8080."`
	GRPC      string   `env:"RINGFENCE_GRPC" placeholder:"ADDR" help:"Address for Envoy, or off. Default 127.0.0.1:8081."`
	Admin     string   `env:"RINGFENCE_ADMIN" placeholder:"ADDR" help:"Address for operators, metrics and the status page, or off. Default ${admin}."`
	Insecure  bool     `env:"RINGFENCE_INSECURE" help:"Allow --http and --grpc beyond loopback with no check token or client certificates."`
}

func (serveCommand) Help() string {
	return `Flags beat the environment, which beats the file. Port 0 picks a free port, and the log line "serving" gives every address.

Secrets come from RINGFENCE_SECRETS, RINGFENCE_ADMIN_TOKEN, RINGFENCE_READ_TOKEN and RINGFENCE_CHECK_TOKEN, or from the files that these name with _FILE added.

SIGHUP or a change to the file reloads it. SIGTERM hands the node's keys over and exits.`
}

func (c serveCommand) Run(in invocation) error {
	// Checked once here, so that it cannot fail at a reload.
	if err := c.override(&config.Process{}); err != nil {
		return err
	}
	reload := make(chan os.Signal, 1)
	signal.Notify(reload, syscall.SIGHUP)
	defer signal.Stop(reload)
	// The daemon outlives whoever reads its log, and never waits for them.
	signal.Ignore(syscall.SIGPIPE)
	stderr := newBacklog(in.stderr)
	defer stderr.flush()
	err := server.Run(in.ctx, server.Options{
		File:     c.Config,
		Override: func(p *config.Process) { _ = c.override(p) },
		Reload:   reload,
		Log:      slog.New(slog.NewTextHandler(stderr, nil)),
		NodeLog:  slog.New(slog.NewTextHandler(in.stderr, nil)),
	})
	if err != nil {
		report(stderr, err)
		return errReported
	}
	return nil
}

func (c serveCommand) override(p *config.Process) error {
	var failure error
	set := func(into *string, flag, given string, check func(string) (string, error)) {
		if given == "" {
			return
		}
		var err error
		if *into, err = check(given); err != nil {
			failure = fmt.Errorf("--%s or RINGFENCE_%s: %w", flag, strings.ToUpper(strings.ReplaceAll(flag, "-", "_")), err)
		}
	}
	set(&p.Cluster.Bind, "bind", c.Bind, config.BindAddress)
	set(&p.Cluster.Advertise, "advertise", c.Advertise, config.MemberAddress)
	set(&p.Cluster.StateDir, "state-dir", c.StateDir, config.StateDir)
	p.Insecure = p.Insecure || c.Insecure
	set(&p.Cluster.Zone, "zone", c.Zone, config.Zone)
	set(&p.HTTP, "http", c.HTTP, config.ListenAddress)
	set(&p.GRPC, "grpc", c.GRPC, config.ListenAddress)
	set(&p.Admin, "admin", c.Admin, config.ListenAddress)
	if join := strings.Fields(strings.Join(c.Join, " ")); len(join) > 0 {
		p.Cluster.Join = join
		for i, member := range join {
			set(&join[i], "join", member, config.JoinAddress)
		}
	}
	return failure
}

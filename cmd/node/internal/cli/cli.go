// Package cli is the ringfence command line.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
	"github.com/ringfence/ringfence/cmd/node/internal/demo"
	"github.com/ringfence/ringfence/internal/notation"
)

const (
	exitDenied = 1
	exitError  = 2
)

var (
	errDenied   = errors.New("denied")   // ends a check that has already printed its denial
	errReported = errors.New("reported") // ends a command that has already printed its error
)

type commands struct {
	Demo     demoCommand     `cmd:"" help:"Watch three nodes share a limit through a restart and a crash."`
	Serve    serveCommand    `cmd:"" help:"Run a node."`
	Validate validateCommand `cmd:"" help:"Check a config file, and print it as understood."`
	Convert  convertCommand  `cmd:"" help:"Print our config for that of another limiter."`
	Version  versionCommand  `cmd:"" help:"Print the version."`

	Check     checkCommand     `cmd:"" group:"ask" help:"Charge a key. Exits 0 if allowed, 1 if denied, 2 on an error."`
	Status    statusCommand    `cmd:"" group:"ask" help:"Show a key's usage and lock, without charging it."`
	Locks     locksCommand     `cmd:"" group:"ask" help:"List the locked keys of a policy."`
	Lock      lockCommand      `cmd:"" group:"ask" help:"Refuse a key for a time. A longer lock is not shortened."`
	Unlock    unlockCommand    `cmd:"" group:"ask" help:"End a key's lock and forget its offences. Its usage stays."`
	Reset     resetCommand     `cmd:"" group:"ask" help:"Forget a key's usage, lock and offences."`
	Limits    limitsCommand    `cmd:"" group:"ask" help:"Give a key limits of its own, or clear them."`
	Used      usedCommand      `cmd:"" group:"ask" help:"Set what a key has used."`
	Grant     grantCommand     `cmd:"" group:"ask" help:"Add to a key's quota until the window ends."`
	Credit    creditCommand    `cmd:"" group:"ask" help:"Add a credit, which a key spends once its quota is gone."`
	Void      voidCommand      `cmd:"" group:"ask" help:"Take back what is left of a credit."`
	Periods   periodsCommand   `cmd:"" group:"ask" help:"List the windows that have ended, for the bill: all of them, or none."`
	Charge    chargeCommand    `cmd:"" group:"ask" help:"Record a cost that is already spent, or refund one."`
	Pause     pauseCommand     `cmd:"" group:"ask" help:"Admit nothing for a key for a time. Waiters keep their places."`
	Unpause   unpauseCommand   `cmd:"" group:"ask" help:"End a key's pause, and touch nothing else."`
	Backoff   backoffCommand   `cmd:"" group:"ask" help:"Cut a key's rates to 70%, as for an overloaded upstream. They grow back."`
	Override  overrideCommand  `cmd:"" group:"ask" help:"Change a policy's mode or scale its limits for a time, on every member."`
	Overrides overridesCommand `cmd:"" group:"ask" help:"List the overrides that are in force."`
	Keys      keysCommand      `cmd:"" group:"ask" help:"List the keys of a policy, with their usage."`
	Top       topCommand       `cmd:"" group:"ask" help:"List the keys that have used most."`
	Export    exportCommand    `cmd:"" group:"ask" help:"Write the whole cluster's state to standard output."`
	Import    importCommand    `cmd:"" group:"ask" help:"Merge an export into the cluster. Twice is the same as once."`
	Away      awayCommand      `cmd:"" group:"ask" help:"Count the partitions whose state is away or lost, or stop waiting for them."`
	Members   membersCommand   `cmd:"" group:"ask" help:"List the cluster's members and their shares of the ring."`
}

// invocation is what every command runs with.
type invocation struct {
	ctx            context.Context // ends at the first SIGINT or SIGTERM
	stdout, stderr io.Writer
}

// Run runs one command, and gives the process's exit status.
func Run(args []string, stdout, stderr io.Writer) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // so that a second signal kills

	if len(args) == 0 || args[0] == "help" {
		args = append(args[min(len(args), 1):], "--help")
	} else if args[0] == "--version" {
		args = []string{"version"}
	}
	parser := kong.Must(&commands{},
		kong.Name("ringfence"),
		kong.Description("A rate limiter whose nodes share their counts, with no database."),
		kong.Writers(stdout, stderr),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.Groups{"ask": "Commands for a running daemon:"},
		kong.Vars{"admin": config.DefaultAdmin},
	)
	command, err := parser.Parse(args)
	if err != nil {
		err = withHelp(err)
	} else {
		err = command.Run(invocation{ctx, stdout, stderr})
	}
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errDenied):
		return exitDenied
	case !errors.Is(err, errReported):
		report(stderr, err)
	}
	return exitError
}

func report(stderr io.Writer, err error) {
	for line := range strings.SplitSeq(err.Error(), "\n") {
		fmt.Fprintln(stderr, "ringfence:", notation.Printable(strings.TrimPrefix(line, "ringfence: ")))
	}
}

// withHelp points to the help of the command that was misused.
func withHelp(err error) error {
	command := "ringfence"
	if fault, ok := errors.AsType[*kong.ParseError](err); ok && fault.Context != nil && fault.Context.Selected() != nil {
		command += " " + fault.Context.Selected().Path()
	}
	return fmt.Errorf(`%w; see "%s --help"`, err, command)
}

// misuse is the error of arguments that parse, but do not go together.
func misuse(command, cause string) error {
	return fmt.Errorf(`%s; see "ringfence %s --help"`, cause, command)
}

type demoCommand struct{}

func (demoCommand) Run(in invocation) error { return demo.Run(in.ctx, in.stdout) }

type versionCommand struct{}

func (versionCommand) Run(in invocation) error {
	version := "(unknown)"
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		version = info.Main.Version
	}
	_, err := fmt.Fprintf(in.stdout, "ringfence %s %s %s/%s\n", version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}

package main

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/internal/testmode"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){
		"ringfence": main,
		// A script cannot redirect the log of a command that runs in the background.
		"ringfence-logged": func() {
			log, err := os.Create(os.Getenv("LOG"))
			if err != nil {
				panic(err)
			}
			os.Stderr = log
			main()
		},
	})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			// No script may reach a default port, where a real daemon could be.
			for _, name := range []string{"BIND", "HTTP", "GRPC", "ADMIN"} {
				env.Setenv("RINGFENCE_"+name, "127.0.0.1:0")
			}
			env.Setenv("XDG_STATE_HOME", env.WorkDir+"/xdg")
			env.Setenv("LOG", "log")
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			sample, err := os.ReadFile("../../examples/ringfence.yaml")
			if err != nil {
				return err
			}
			return os.WriteFile(env.WorkDir+"/sample.yaml", sample, 0o600)
		},
		Condition: func(name string) (bool, error) {
			switch name {
			case "insist":
				return os.Getenv("RINGFENCE_TEST_INSIST") == "1", nil
			case "long":
				return testmode.IsLong(), nil
			}
			return false, fmt.Errorf("unknown condition %q", name)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"await": await, "exits": exits},
	})
}

// await waits for a pattern in $LOG. Each name=address on its line goes into $NAME.
func await(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile(args[0] + ".*\n")
	var line []byte
	ts.Check(poll.Wait(context.Background(), "the log has "+args[0], func() error {
		log, _ := os.ReadFile(ts.MkAbs(ts.Getenv("LOG")))
		if line = pattern.Find(log); line == nil {
			return fmt.Errorf("it says:\n%s", log)
		}
		return nil
	}))
	for field := range strings.FieldsSeq(string(line)) {
		name, value, _ := strings.Cut(field, "=")
		ts.Setenv(strings.ToUpper(name), value)
	}
}

// exits runs a command that must fail with the given status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	if err := ts.Exec(args[1], args[2:]...); err == nil || err.Error() != "exit status "+args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

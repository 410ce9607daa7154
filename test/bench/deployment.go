package main

import (
	"context"
	"fmt"
	"net/rpc"
	"os"
	"os/exec"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
)

// A deployment is one contender, running: its hosts, and its server if it needs one.
type deployment struct {
	setup
	hosts []hostProcess
	redis *redisServer
	relay *hostProcess // or nil

	admitted              ledger // nil until the keys are filled
	bare, empty, occupied int64  // memory before the members, before the keys, and with both
}

type hostProcess struct {
	cmd     *exec.Cmd
	client  *rpc.Client
	timeout time.Duration
}

// start returns when the members are ready. Call stop whatever it returns.
func (d *deployment) start(ctx context.Context) (err error) {
	if d.Scratch, err = os.MkdirTemp("", "ringfence-bench-"); err != nil {
		return err
	}
	var addrs []string
	if d.needsRedis() {
		start := startRedis
		if d.Replica {
			start = startReplicatedRedis
		}
		if d.redis, err = start(ctx, d.redisSettings()...); err != nil {
			return err
		}
		addrs = []string{d.redis.addr}
	}
	if d.Delayed {
		if addrs, err = d.startRelay(ctx); err != nil {
			return err
		}
	}
	hosts := 1
	if d.Apart {
		hosts = d.Members
	}
	for range hosts {
		h, err := startHost(ctx)
		if err != nil {
			return err
		}
		h.timeout *= time.Duration(max(d.Keys/1_000_000, 1))
		d.hosts = append(d.hosts, h)
	}
	if d.bare, err = d.memory(ctx); err != nil {
		return err
	}
	for i, h := range d.hosts {
		if addrs, err = ask[[]string](ctx, h, "Open", HostConfig{d.setup, i, hosts, addrs}); err != nil {
			return err
		}
		// One join at a time: thirty at once would swamp a small machine.
		if _, err := ask[none](ctx, h, "Meet", addrs); err != nil {
			return err
		}
	}
	_, err = askAll[none](ctx, d, "Meet", addrs)
	return err
}

// fill charges every key once, unless that is done, and waits for Ringfence's backups.
func (d *deployment) fill(ctx context.Context) (err error) {
	if d.admitted != nil {
		return nil
	}
	if d.empty, err = d.memory(ctx); err != nil {
		return err
	}
	for _, h := range d.hosts {
		if _, err := ask[none](ctx, h, "Fill", none{}); err != nil {
			return err
		}
	}
	d.admitted = newLedger(d.Keys)
	for i := range d.admitted {
		d.admitted[i] = 1
	}
	err = poll.Wait(ctx, "every key has a backup", func() error {
		backups, err := askSum(ctx, d, "Backups")
		if err == nil && d.Contender == ringfenceNode && backups != int64(d.Keys) {
			return fmt.Errorf("%d keys have a backup, not %d", backups, d.Keys)
		}
		return err
	})
	if err != nil {
		return err
	}
	d.occupied, err = d.memory(ctx)
	return err
}

// copies counts the keys and their backups.
func (d *deployment) copies() int {
	if d.Contender == ringfenceNode || d.Replica {
		return 2 * d.Keys
	}
	return d.Keys
}

// checkUsage polls, since what is left of a lease takes a moment to go back.
func (d *deployment) checkUsage(ctx context.Context) error {
	if d.family() == emptyFamily {
		return nil // It stores nothing.
	}
	ctx, cancel := context.WithTimeout(ctx, settling)
	defer cancel()
	return poll.Wait(ctx, "the usage adds up", func() error {
		stored, err := ask[[]int64](ctx, d.hosts[0], "Usage", none{})
		if err != nil {
			return err
		}
		return checkUsage(stored, d.admitted)
	})
}

func (d *deployment) stop() {
	// All at once, or the survivors would set about taking over.
	_ = inParallel(len(d.hosts), len(d.hosts), func(i int) error {
		kill(d.hosts[i].cmd)
		return nil
	})
	if d.relay != nil {
		kill(d.relay.cmd)
	}
	if d.redis != nil {
		d.redis.stop()
	}
	_ = os.RemoveAll(d.Scratch) // what stays is in the temporary directory
}

func startHost(ctx context.Context) (hostProcess, error) {
	self, err := os.Executable()
	if err != nil {
		return hostProcess{}, err
	}
	cmd := exec.CommandContext(ctx, self)
	cmd.Env, cmd.Stderr = append(os.Environ(), hostVariable+"=1"), os.Stderr
	requests, err := cmd.StdinPipe()
	if err != nil {
		return hostProcess{}, err
	}
	replies, err := cmd.StdoutPipe()
	if err != nil {
		return hostProcess{}, err
	}
	if err := cmd.Start(); err != nil {
		return hostProcess{}, err
	}
	return hostProcess{cmd, rpc.NewClient(pipes{replies, requests}), hostTimeout}, nil
}

// kill ignores errors, which say only that the process was killed or had ended.
func kill(cmd *exec.Cmd) {
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
}

// ask calls a method of host in that process.
func ask[Reply, Arg any](ctx context.Context, h hostProcess, method string, arg Arg) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, h.timeout)
	defer cancel()
	var reply, zero Reply
	select {
	case call := <-h.client.Go("host."+method, arg, &reply, nil).Done:
		return reply, call.Error
	case <-ctx.Done():
		return zero, fmt.Errorf("%s: %w", method, ctx.Err())
	}
}

// askAll asks all the hosts at once.
func askAll[Reply, Arg any](ctx context.Context, d *deployment, method string, arg Arg) ([]Reply, error) {
	replies := make([]Reply, len(d.hosts))
	return replies, inParallel(len(d.hosts), len(d.hosts), func(i int) (err error) {
		replies[i], err = ask[Reply](ctx, d.hosts[i], method, arg)
		return err
	})
}

func askSum(ctx context.Context, d *deployment, method string) (sum int64, err error) {
	for _, h := range d.hosts {
		n, err := ask[int64](ctx, h, method, none{})
		if err != nil {
			return 0, err
		}
		sum += n
	}
	return sum, nil
}

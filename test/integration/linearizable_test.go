package integration_test

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/test/internal/harness"
)

const modelQuota = 12

type verb uint8

const (
	allow verb = iota
	read
	lock
	unlock
	reset
)

type request struct {
	verb verb
	key  string
	cost int64
}

type reply struct {
	reason limiter.Reason
	state  harness.State // as far as the call shows it
}

// answer is what one process would do.
func answer(s harness.State, req request) (reply, harness.State) {
	switch {
	case req.verb == read:
		return reply{state: s}, s
	case req.verb == reset:
		return reply{}, harness.State{}
	case req.verb != allow:
		return reply{}, harness.State{Used: s.Used, Locked: req.verb == lock}
	case s.Locked:
		return reply{reason: limiter.Locked}, s
	case s.Used+req.cost > modelQuota:
		return reply{limiter.Limited, s}, s
	}
	s.Used += req.cost
	return reply{state: s}, s
}

func oneProcess() porcupine.Model {
	return porcupine.Model{
		Init: func() any { return harness.State{} },
		Step: func(state, input, output any) (bool, any) {
			want, next := answer(state.(harness.State), input.(request))
			return output == want, next
		},
		Partition: func(history []porcupine.Operation) [][]porcupine.Operation {
			byKey := map[string][]porcupine.Operation{}
			for _, op := range history {
				key := op.Input.(request).key
				byKey[key] = append(byKey[key], op)
			}
			return slices.Collect(maps.Values(byKey))
		},
	}
}

func perform(ctx context.Context, l *limiter.Limiter, req request) (reply, error) {
	switch req.verb {
	case lock:
		return reply{}, l.Lock(ctx, req.key, time.Hour)
	case unlock:
		return reply{}, l.Unlock(ctx, req.key)
	case reset:
		return reply{}, l.Reset(ctx, req.key)
	case read:
		st, err := l.Status(ctx, req.key)
		if err != nil {
			return reply{}, err
		}
		return reply{state: harness.State{Used: st.Usage[0].Used, Locked: st.LockedFor > 0}}, nil
	}
	d, err := l.AllowN(ctx, req.key, req.cost)
	if d.Reason == limiter.Locked {
		d.Used = 0
	}
	return reply{d.Reason, harness.State{Used: d.Used}}, err
}

// observe has clients make random calls on a few keys for as long as during runs, and
// for at least 2,000 calls. It checks their history against one process.
func observe(t *testing.T, backend func() limiter.Backend, during func()) porcupine.CheckResult {
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	keys := harness.Keys("key", 6)
	verbs := []verb{allow, allow, allow, allow, allow, allow, allow, allow, read, read, lock, unlock, unlock, reset}
	var (
		clock, calls atomic.Int64
		mu           sync.Mutex
		history      []porcupine.Operation
	)
	clients := newCrowd(t)
	clients.run(8, func(running context.Context, client int) error {
		random := rand.New(rand.NewPCG(seed, uint64(client)))
		for harness.Sleep(running, time.Duration(random.IntN(3))*time.Millisecond) {
			// Remembered denials are outside the promise, and answer only the very same policy.
			policy := hourly(modelQuota)
			policy.MaxWaiting = 1 + int(calls.Add(1)%50_000)
			l, err := limiter.New(backend(), policy)
			if err != nil {
				return err
			}
			req := request{verbs[random.IntN(len(verbs))], keys[random.IntN(len(keys))], 1 + random.Int64N(4)}
			op := porcupine.Operation{ClientId: client, Input: req, Call: clock.Add(1)}
			if op.Output, err = perform(t.Context(), l, req); errors.Is(err, limiter.ErrClosed) {
				continue
			} else if err != nil {
				return err
			}
			op.Return = clock.Add(1)
			mu.Lock()
			history = append(history, op)
			mu.Unlock()
		}
		return nil
	})
	during()
	poll.Equal(t, "enough calls made", func() bool { return calls.Load() >= 2000 }, true)
	clients.stop()
	t.Logf("%d calls", len(history))
	return porcupine.CheckOperationsTimeout(oneProcess(), history, poll.Patience)
}

func TestCallsAreLinearizable(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	c := startCluster(t, 3, patientConfig())
	anyNode := func() limiter.Backend { return c.Any().Node }
	expect(t, "the history through a rolling restart", observe(t, anyNode, c.roll), porcupine.Ok)
}

func TestSeparateLimitersAreNotLinearizable(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	locals := []limiter.Backend{limiter.NewLocal(limiter.LocalConfig{}), limiter.NewLocal(limiter.LocalConfig{})}
	either := func() limiter.Backend { return locals[rand.N(len(locals))] }
	expect(t, "the history", observe(t, either, func() {}), porcupine.Illegal)
}

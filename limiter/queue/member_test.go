package queue_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/limiter"
)

// ledger is a backend that reads, changes and writes, and fails the test if two do so at once.
type ledger struct {
	t     *testing.T
	delay time.Duration

	mu     sync.Mutex
	texts  map[string]string
	on     map[string]*member // that is writing each object
	writes int
}

func newLedger(t *testing.T, delay time.Duration) *ledger {
	return &ledger{t: t, delay: delay, texts: map[string]string{}, on: map[string]*member{}}
}

func (l *ledger) write(ctx context.Context, on *member, e edit) (string, error) {
	l.mu.Lock()
	if other := l.on[e.Object]; other != nil {
		l.t.Errorf("%s began on %q while %s had it", on.name, e.Object, other.name)
	}
	l.on[e.Object] = on
	text := l.texts[e.Object] + e.Text
	l.mu.Unlock()
	select {
	case <-time.After(l.delay):
	case <-ctx.Done():
		time.Sleep(500 * time.Millisecond) // it is slow to stop
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.on, e.Object)
	if err := ctx.Err(); err != nil {
		return "", err
	}
	l.texts[e.Object] = text
	l.writes++
	return text, nil
}

// writer lets messages arrive, and gives the member that is writing an object.
func (l *ledger) writer(object string) *member {
	time.Sleep(100 * latency)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.on[object] == nil {
		l.t.Fatalf("nobody is writing %q", object)
	}
	return l.on[object]
}

// split gives the host of the object "x", and the other members.
func split(l *ledger, members []*member) (host *member, others []*member) {
	probe := call(l.t, members[0].Queue, "", "x", "")
	host = l.writer("x")
	probe.want(l.t, "")
	return host, slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return m == host })
}

// later is call, after time enough for the calls before it to have arrived.
func later(t *testing.T, m *member, text string) *caller {
	time.Sleep(100 * latency)
	return call(t, m.Queue, "", "x", text)
}

func TestUpdatesThroughManyMembersMerge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, l := newCluster(t), newLedger(t, 50*time.Millisecond)
		members := c.serve(12, l.write)
		for range 30 {
			c.add() // a daemon, say
		}
		var callers []*caller
		for i := range 120 {
			callers = append(callers, call(t, members[i%12].Queue, "", "x", fmt.Sprintf("<%d>", i)))
		}
		for i, c := range callers {
			if err := c.wait(); err != nil || strings.Count(c.resp, fmt.Sprintf("<%d>", i)) != 1 {
				t.Errorf("caller %d got %q, %v", i, c.resp, err)
			}
		}
		if fields := strings.Count(l.texts["x"], "<"); l.writes > 2 || fields != 120 {
			t.Errorf("%d writes kept %d fields", l.writes, fields)
		}
	})
}

func TestAHostThatLeavesFinishesWhatItHasBegunAndPassesOnTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLedger(t, time.Minute) // far beyond a slot's ttl
		host, others := split(l, newCluster(t).serve(3, l.write))
		running, b, own, d := later(t, others[0], "a"), later(t, others[1], "b"), later(t, host, "c"), later(t, others[0], "d")
		time.Sleep(time.Second)
		left := make(chan error)
		go func() { left <- host.Shutdown(t.Context()) }()
		if err := later(t, host, "refused").wait(); !errors.Is(err, limiter.ErrClosed) {
			t.Errorf("after Shutdown: %v", err)
		}
		running.want(t, "a")
		if l.writer("x") == host {
			t.Error("the leaver kept a request that was only waiting")
		}
		for _, c := range []*caller{b, own, d} {
			c.want(t, "abcd")
		}
		if err := <-left; err != nil {
			t.Error(err)
		}
	})
}

func TestTheLastHostHandlesItsOwnRequestsAsItLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, l := newCluster(t), newLedger(t, time.Second)
		m, _ := c.serve(1, l.write)[0], c.add()
		a, b, d := later(t, m, "a"), later(t, m, "b"), later(t, m, "c")
		if err := m.Shutdown(t.Context()); err != nil {
			t.Error(err)
		}
		a.want(t, "a")
		b.want(t, "abc")
		d.want(t, "abc")
	})
}

func TestAHostThatIsLostLeavesOnlyTheRunningRequestInDoubt(t *testing.T) {
	for name, c := range map[string]struct {
		lose    func(*member)
		waiting error // of the host's own caller
	}{
		"cut off": {func(m *member) { m.cutOff() }, limiter.ErrUnavailable},
		"stopped": {func(m *member) {
			ended, cancel := context.WithCancel(context.Background())
			cancel()
			_ = m.Shutdown(ended)
		}, limiter.ErrClosed},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := newLedger(t, time.Minute)
				host, others := split(l, newCluster(t).serve(3, l.write))
				running, b, own, d := later(t, others[0], "a"), later(t, others[1], "b"), later(t, host, "c"), later(t, others[0], "d")
				time.Sleep(10 * time.Second)
				c.lose(host)
				if err := running.wait(); !errors.Is(err, limiter.ErrInDoubt) || errors.Is(err, context.Canceled) {
					t.Errorf("the running request: %v", err)
				}
				if err := own.wait(); !errors.Is(err, c.waiting) || errors.Is(err, limiter.ErrInDoubt) {
					t.Errorf("the host's own, which was waiting: %v", err)
				}
				b.want(t, "bd")
				d.want(t, "bd")
			})
		})
	}
}

func TestARequestWhoseMemberIsLostWhileItWaitsIsLeftOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLedger(t, time.Second)
		host, others := split(l, newCluster(t).serve(3, l.write))
		a, lost, b := later(t, host, "a"), later(t, others[0], "lost"), later(t, others[1], "b")
		others[0].cutOff()
		if err := lost.wait(); !errors.Is(err, limiter.ErrUnavailable) || errors.Is(err, limiter.ErrInDoubt) {
			t.Errorf("got %v", err)
		}
		a.want(t, "a")
		b.want(t, "ab")
	})
}

func TestCancellationReachesTheHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLedger(t, time.Minute)
		host, others := split(l, newCluster(t, limiter.FixedWindow(100, 24*time.Hour)).serve(3, l.write))
		a, b, gone, d := call(t, others[0].Queue, "", "x", "a"), call(t, others[1].Queue, "", "x", "b"), later(t, others[0], "gone"), later(t, host, "d")
		gone.leave()
		a.leave()
		time.Sleep(time.Second)
		start := time.Now()
		b.leave()
		if err := b.wait(); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
		d.want(t, "d")
		if took := time.Since(start); took < l.delay || took > l.delay+time.Second {
			t.Errorf("the next write ended %v after the last caller left", took)
		}
		wantUsed(t, host.limiter, 3)
	})
}

// Members join, leave and are cut off while a few objects are updated through all of them.
func TestNoUpdateIsLostOrRepeatedWhileMembersComeAndGo(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				random := rand.New(rand.NewPCG(seed, 0))
				c, l := newCluster(t, limiter.LeakyBucket(20, time.Second)), newLedger(t, 150*time.Millisecond)
				live, cuts := c.serve(3, l.write), seed%2 == 1
				var leaving sync.WaitGroup
				var callers []*caller
				for i := range 200 {
					time.Sleep(time.Duration(random.IntN(40)) * time.Millisecond)
					j := random.IntN(len(live))
					m := live[j]
					callers = append(callers, call(t, m.Queue, "", strconv.Itoa(i%3), fmt.Sprintf("<%d>", i)))
					switch event := random.IntN(20); {
					case event < 2:
						live = append(live, c.serve(1, l.write)...)
					case event > 3 || len(live) == 1:
					case event == 3 && cuts:
						m.cutOff()
						live = slices.Delete(live, j, j+1)
					default:
						leaving.Go(func() { _ = m.Shutdown(t.Context()); time.Sleep(10 * latency); m.cutOff() })
						live = slices.Delete(live, j, j+1)
					}
				}
				for _, c := range callers {
					<-c.done
				}
				leaving.Wait()
				time.Sleep(time.Minute)
				l.mu.Lock()
				defer l.mu.Unlock()
				for i, c := range callers {
					switch n := strings.Count(l.texts[strconv.Itoa(i%3)], fmt.Sprintf("<%d>", i)); {
					case c.err == nil && n == 1:
					case cuts && errors.Is(c.err, limiter.ErrInDoubt) && n <= 1:
					case cuts && errors.Is(c.err, limiter.ErrUnavailable) && n == 0:
					default:
						t.Errorf("update %d was written %d times, and its caller got %v", i, n, c.err)
					}
				}
			})
		})
	}
}

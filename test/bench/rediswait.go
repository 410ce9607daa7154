package main

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"sync"
	"time"

	"github.com/redis/rueidis"
)

// replicaTimeout is how long Redis's WAIT may take.
const replicaTimeout = 5 * time.Second

// A batcher pipelines the calls that are waiting, with one WAIT after them. WAIT holds up its
// connection, so each batch under way has its own.
type batcher struct {
	*rueidisMember
	queue   chan *waitingCall
	spare   sync.Pool
	senders sync.WaitGroup
}

type waitingCall struct {
	key      string
	admitted bool
	done     chan error
}

func openBatcher(ctx context.Context, s setup, server []string) (member, error) {
	r, err := newRueidis(s, server[0])
	if err != nil {
		return nil, err
	}
	b := &batcher{rueidisMember: r, queue: make(chan *waitingCall, manyCallers)}
	b.spare.New = func() any { return &waitingCall{done: make(chan error, 1)} }
	for range map[contender]int{redisOneBatch: 1, redisThreeBatches: 3}[s.Contender] {
		b.senders.Go(func() { b.send(ctx) })
	}
	return b, nil
}

func (b *batcher) allow(_ context.Context, key string) (bool, error) {
	c := b.spare.Get().(*waitingCall)
	defer b.spare.Put(c)
	c.key = key
	b.queue <- c
	err := <-c.done
	return c.admitted, err
}

func (b *batcher) send(ctx context.Context) {
	conn, release := b.client.Dedicate()
	defer release()
	var calls []*waitingCall
	var commands []rueidis.Completed
	for first := range b.queue {
		runtime.Gosched() // Callers that have just been answered can then join this batch.
		calls, commands = b.gather(append(calls[:0], first)), commands[:0]
		for _, c := range calls {
			commands = append(commands, b.charge(c.key))
		}
		commands = append(commands, conn.B().Wait().Numreplicas(1).Timeout(replicaTimeout.Milliseconds()).Build())
		answers := conn.DoMulti(ctx, commands...)
		replicas, waitErr := answers[len(calls)].AsInt64()
		if waitErr == nil && replicas < 1 {
			waitErr = errors.New("the replica did not confirm a charge")
		}
		for i, c := range calls {
			var err error
			c.admitted, err = admits(answers[i])
			c.done <- cmp.Or(err, waitErr)
		}
	}
}

func (b *batcher) gather(calls []*waitingCall) []*waitingCall {
	for {
		select {
		case c, open := <-b.queue:
			if !open {
				return calls
			}
			calls = append(calls, c)
		default:
			return calls
		}
	}
}

func (b *batcher) close() {
	close(b.queue)
	b.senders.Wait()
	b.rueidisMember.close()
}

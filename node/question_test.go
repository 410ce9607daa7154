package node_test

import (
	"bytes"
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"

	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/topic"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
)

func TestQuestionsBetweenMembers(t *testing.T) {
	nodes := cluster(t, 2, node.Config{})
	asker, other := backend.TopicsOf(nodes[0]), backend.TopicsOf(nodes[1])
	begun, ended := make(chan struct{}), make(chan struct{}, 1)
	other.Serve("twice", topic.Server{Answer: func(_ context.Context, from string, q []byte) ([]byte, bool) {
		return bytes.Repeat(q, 2), from == asker.Self() && len(q) > 0
	}})
	other.Serve("never", topic.Server{Answer: func(ctx context.Context, _ string, _ []byte) ([]byte, bool) {
		begun <- struct{}{}
		<-ctx.Done()
		ended <- struct{}{}
		return nil, true
	}})
	want := func(ctx context.Context, topicName string, question []byte, want error) {
		t.Helper()
		answer, err := asker.Ask(ctx, other.Self(), topicName, question)
		if !errors.Is(err, want) || err == nil && !bytes.Equal(answer, bytes.Repeat(question, 2)) {
			t.Errorf("%s: got %d bytes and %v, want %v", topicName, len(answer), err, want)
		}
	}

	var asking sync.WaitGroup
	for i := range 100 {
		asking.Go(func() { want(t.Context(), "twice", bytes.Repeat([]byte(strconv.Itoa(i)), 1+i*i*4), nil) })
	}
	asking.Wait()
	want(t.Context(), "twice", nil, topic.ErrNotAsked)
	want(t.Context(), "unknown", nil, topic.ErrNotAsked)
	want(t.Context(), "twice", make([]byte, topic.MaxBytes+1), limiter.ErrInvalid)
	want(t.Context(), "twice", make([]byte, topic.MaxBytes/2+1), limiter.ErrInDoubt)

	ctx, cancel := context.WithCancel(t.Context())
	asking.Go(func() { want(ctx, "never", nil, context.Canceled) })
	<-begun
	cancel()
	<-ended

	asking.Go(func() { want(t.Context(), "never", nil, limiter.ErrInDoubt) })
	<-begun
	crash(nodes[1])
	asking.Wait()
	want(t.Context(), "twice", []byte("a"), topic.ErrNotAsked)
}

package peer

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	grpcpeer "google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/ringfence/ringfence/node/internal/wire"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
)

var (
	errNoHello = errors.New("no hello came")
	errNoWay   = errors.New("the member in between does not hear it either")
)

// accept serves another member's Dial.
func (t *Transport) accept(s grpc.ServerStream) error {
	l, ctx := t.newLink(s.Context())
	return t.handle(ctx, l.cancel, s, func(f *pb.Frame) (err error) {
		if l.To, err = t.cfg.Accept(f.Hello); err != nil {
			return err
		}
		l.Relayed, l.name = f.Hello.Relayed, f.Hello.Stream
		l.mu.Lock()
		l.frame(0).Hello = t.cfg.Hello(l.To.Name)
		l.mu.Unlock()
		err = l.run(ctx, s, f)
		l.end(ctx, err)
		return err
	})
}

// relay serves another member's DialVia. It dials only members that answer this one, at the
// addresses that it knows them by.
func (t *Transport) relay(in grpc.ServerStream) error {
	ctx, cancel := context.WithCancelCause(in.Context())
	return t.handle(ctx, cancel, in, func(f *pb.Frame) error {
		to, ok := t.cfg.Host.Locate(f.Hello.GetTo())
		if !ok {
			return errNoWay
		}
		return t.withStream(ctx, to.PeerAddr, exchangeMethod, func(out stream) error {
			if err := out.SendMsg(f); err != nil {
				return err
			}
			t.running.Go(func() { cancel(pipe(in, out)) })
			return pipe(out, in)
		})
	})
}

func pipe(from, to stream) (err error) {
	for f := new(pb.Frame); err == nil; {
		if err = from.RecvMsg(f); err == nil {
			err = to.SendMsg(f)
		}
	}
	return err
}

// handle gives serve a stream's first frame, and only waits. Returning is the one way to
// unblock the stream's reads and writes, so they happen on other goroutines.
func (t *Transport) handle(ctx context.Context, cancel context.CancelCauseFunc, s stream, serve func(*pb.Frame) error) error {
	t.running.Go(func() {
		var f pb.Frame
		timer := time.AfterFunc(greetingTimeout, func() { cancel(errNoHello) })
		err := s.RecvMsg(&f)
		if timer.Stop(); err == nil {
			err = serve(&f)
		}
		if errors.Is(err, wire.ErrVersion) || errors.Is(err, wire.ErrMalformed) {
			remote, _ := grpcpeer.FromContext(ctx)
			t.cfg.Host.Refused(remote.Addr.String(), err)
		}
		cancel(err)
	})
	<-ctx.Done()
	return status.Error(codes.FailedPrecondition, context.Cause(ctx).Error())
}

package grpclimit

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/internal/admit"
	"github.com/ringfence/ringfence/limiter/internal/renew"
	"github.com/ringfence/ringfence/limiter/internal/report"
)

// Config sets up [Unary] and [Stream].
type Config struct {
	// Checks says what to charge, all or nothing, for a method such as "/pkg.Service/Get".
	// A call with no checks is exempt, as are all calls if Checks is nil.
	Checks func(ctx context.Context, fullMethod string) []limiter.Check
	// Reject makes the error for a denial. If it is nil or returns nil, that is
	// ResourceExhausted, or Unavailable for Unreachable, with RetryInfo if waiting can help.
	Reject func(context.Context, limiter.Decision) error
	// OnError makes the error for a call for which the limiter gave an error, and no Decision. If it is
	// nil or returns nil, the code is InvalidArgument for an invalid check, that of the ended context, or
	// else Unavailable, as for a closed node or a full store. If it is nil, the limiter's errors are also
	// logged to slog's default logger, at a bounded rate.
	OnError func(context.Context, error) error
	// NoMetadata leaves out x-ratelimit-limit, x-ratelimit-remaining and x-ratelimit-reset.
	// They are headers of a call that answers, and trailers of one that is denied or fails
	// first, since a client does not retry a call that has had headers. They are trailers
	// too if the handler calls grpc.SendHeader.
	NoMetadata bool
}

// Unary passes on only the calls that cfg.Checks admit. It renews their Concurrent slots while
// the handler runs, and releases them when it returns or panics.
//
// If there is no Decision, the handler does not run either, and cfg.OnError makes the error.
//
// A check of a DryRun policy changes nothing that the client sees, even if it is invalid.
//
// Interceptors chain. Each adds its own metadata, and a later denial does not undo an
// earlier charge.
func Unary(cfg Config) grpc.UnaryServerInterceptor {
	cfg.logByDefault()
	return func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (resp any, err error) {
		err = cfg.serve(ctx, info.FullMethod, func(ctx context.Context, _ *advice) (err error) {
			resp, err = handler(ctx, req)
			return err
		})
		return resp, err
	}
}

// Stream is as [Unary], for streams. It charges once, and holds Concurrent slots until
// the stream's handler ends.
func Stream(cfg Config) grpc.StreamServerInterceptor {
	cfg.logByDefault()
	return func(srv any, ss grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		return cfg.serve(ss.Context(), info.FullMethod, func(ctx context.Context, a *advice) error {
			return handler(srv, &stream{ss, ctx, a})
		})
	}
}

// stream puts the advice among the headers just before those are sent.
type stream struct {
	grpc.ServerStream
	ctx    context.Context
	advice *advice
}

func (s *stream) Context() context.Context { return s.ctx }

func (s *stream) SendHeader(md metadata.MD) error {
	s.advice.asHeaders(s.ctx)
	return s.ServerStream.SendHeader(md)
}

func (s *stream) SendMsg(m any) error {
	s.advice.asHeaders(s.ctx)
	return s.ServerStream.SendMsg(m)
}

func (cfg *Config) serve(ctx context.Context, fullMethod string, next func(context.Context, *advice) error) error {
	var checks []limiter.Check
	if cfg.Checks != nil {
		checks = cfg.Checks(ctx, fullMethod)
	}
	d, err := admit.All(ctx, checks)
	if err != nil {
		if answer := cfg.OnError(ctx, err); answer != nil {
			return answer
		}
		return failure(ctx, err)
	}
	if admit.Exempt(d) {
		return next(ctx, nil)
	}
	defer renew.Hold(ctx, d, nil)()

	// The first interceptor of a chain sends the advice of all, when it knows how the call ends.
	outer, chained := ctx.Value(admissionKey{}).(admission)
	a := outer.advice
	if !chained {
		a = &advice{}
		defer a.asTrailers(ctx)
	}
	if !cfg.NoMetadata {
		a.add(d)
	}
	if !d.Allowed {
		holdBack(ctx, d)
		return cfg.reject(ctx, d)
	}
	toSettle := d
	if chained {
		toSettle = admit.ToSettle(outer.toSettle, d)
	}
	err = next(context.WithValue(ctx, admissionKey{}, admission{toSettle, a}), a)
	if err == nil && !chained {
		a.asHeaders(ctx)
	}
	return err
}

func (cfg *Config) logByDefault() {
	if cfg.OnError == nil {
		log := &report.Log{}
		cfg.OnError = func(ctx context.Context, err error) error {
			log.Error(ctx, "a call was refused because it could not be checked", err)
			return nil
		}
	}
}

func (cfg *Config) reject(ctx context.Context, d limiter.Decision) error {
	if cfg.Reject != nil {
		if err := cfg.Reject(ctx, d); err != nil {
			return err
		}
	}
	return denial(d)
}

type admissionKey struct{}

// admission is one interceptor's consent to a call.
type admission struct {
	toSettle limiter.Decision
	advice   *advice
}

// FromContext gives a handler the Decision that admitted its call, to Settle the true
// cost. It is that of the last interceptor that did not exempt the call, but a dry run
// never takes the place of a policy that is enforced.
func FromContext(ctx context.Context) (limiter.Decision, bool) {
	a, ok := ctx.Value(admissionKey{}).(admission)
	return a.toSettle, ok
}

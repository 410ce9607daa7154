// Package envoy is Envoy's rate limit service, envoy.service.ratelimit.v3.
package envoy

import (
	"context"
	"log/slog"
	"time"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/ringfence/ringfence/cmd/node/internal/policies"
)

// Config is what a Service needs, all of it.
type Config struct {
	Live    *policies.Live
	Observe func(route string, took time.Duration)
	// UnknownDomain counts a request whose domain no rule has.
	UnknownDomain func()
	Log           *slog.Logger
}

// Service answers Envoy from the rules in force.
type Service struct {
	cfg      Config
	warnings *domainWarnings
}

// New makes a Service, which needs no closing.
func New(cfg Config) *Service { return &Service{cfg, newDomainWarnings(cfg.Log)} }

// Register serves s on server.
func (s *Service) Register(server grpc.ServiceRegistrar) {
	service := rlsv3.RateLimitService_ServiceDesc
	service.HandlerType = (*any)(nil)
	service.Methods = []grpc.MethodDesc{{MethodName: "ShouldRateLimit", Handler: s.handle}}
	server.RegisterService(&service, s)
}

// handle takes the message as an Empty, which keeps all its bytes unread for [readRequest].
func (s *Service) handle(_ any, ctx context.Context, receive func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
	message := &emptypb.Empty{}
	if err := receive(message); err != nil {
		return nil, err
	}
	answer := func(ctx context.Context, _ any) (any, error) {
		return s.shouldRateLimit(ctx, message.ProtoReflect().GetUnknown())
	}
	if intercept == nil {
		return answer(ctx, message)
	}
	return intercept(ctx, message, &grpc.UnaryServerInfo{Server: s, FullMethod: rlsv3.RateLimitService_ShouldRateLimit_FullMethodName}, answer)
}

func (s *Service) shouldRateLimit(ctx context.Context, message []byte) (*rlsv3.RateLimitResponse, error) {
	req, err := readRequest(message)
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	defer func(start time.Time) { s.cfg.Observe("envoy", time.Since(start)) }(time.Now())

	set := s.cfg.Live.Current()
	if !hasDomain(set.Envoy, req.domain) {
		s.cfg.UnknownDomain()
		s.warnings.warn(ctx, req.domain)
	}
	claims, err := claimsOf(set, req)
	if err == nil {
		err = decide(ctx, set.Backend, claims)
	}
	switch {
	case err == nil:
		return respond(set.Headers, claims), nil
	case ctx.Err() != nil:
		return nil, status.FromContextError(ctx.Err()).Err()
	}
	return nil, status.Error(codes.Unavailable, err.Error())
}

// Package envoy is Envoy's rate limit service, envoy.service.ratelimit.v3.
package envoy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
	"github.com/ringfence/ringfence/cmd/node/internal/policies"
)

// Config is what a Service needs, all of it.
type Config struct {
	Live    *policies.Live
	Observe func(route string, took time.Duration)
	// UnknownDomain counts a request whose domain no rule has.
	UnknownDomain func()
	// MayRefund reports whether a call's negative hits count.
	MayRefund func(call context.Context) bool
	Log       *slog.Logger
}

// Service answers Envoy from the rules in force.
type Service struct {
	cfg      Config
	warnings *warnings
	weight   atomic.Int64 // of the large calls under way
}

// New makes a Service, which needs no closing.
func New(cfg Config) *Service { return &Service{cfg: cfg, warnings: newWarnings(cfg.Log)} }

// Register serves s on server.
func (s *Service) Register(server grpc.ServiceRegistrar) {
	service := rlsv3.RateLimitService_ServiceDesc
	service.HandlerType = (*any)(nil)
	service.Methods = []grpc.MethodDesc{{MethodName: "ShouldRateLimit", Handler: s.handle}}
	server.RegisterService(&service, s)
}

// handle takes no interceptor, as there is no generated message to give one.
func (s *Service) handle(_ any, ctx context.Context, _ func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
	weight := scale{shared: &s.weight}
	defer weight.release()
	req, err := receive(ctx, &weight)
	switch {
	case err == nil:
		return s.shouldRateLimit(ctx, req)
	case errors.Is(err, errTooLarge):
		s.warnings.warn(ctx, "size", "a request from Envoy is denied unread", slog.Any("cause", err))
		return &rlsv3.RateLimitResponse{OverallCode: rlsv3.RateLimitResponse_OVER_LIMIT}, nil
	case ctx.Err() != nil:
		return nil, status.FromContextError(ctx.Err()).Err()
	}
	return nil, status.Error(codes.InvalidArgument, err.Error())
}

func (s *Service) shouldRateLimit(ctx context.Context, req *request) (*rlsv3.RateLimitResponse, error) {
	defer func(start time.Time) { s.cfg.Observe("envoy", time.Since(start)) }(time.Now())

	set := s.cfg.Live.Current()
	if !slices.ContainsFunc(set.Envoy, func(r config.EnvoyRule) bool { return r.Domain == req.domain }) {
		s.cfg.UnknownDomain()
		domain := fmt.Sprintf("%.128s", req.domain)
		s.warnings.warn(ctx, "domain "+domain, "Envoy asks about a domain that no rule has, so its requests are not limited", slog.String("domain", domain))
	}
	claims, err := claimsOf(set, req)
	if err == nil {
		s.dropForbiddenRefunds(ctx, claims)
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

// dropForbiddenRefunds does not fail the call, since Envoy would then admit it whatever its other descriptors say.
func (s *Service) dropForbiddenRefunds(ctx context.Context, claims []claim) {
	for i := range claims {
		if c := &claims[i]; c.refund && c.cost > 0 && !s.cfg.MayRefund(ctx) {
			c.cost = 0
			s.warnings.warn(ctx, "refund", "Envoy's negative hits are ignored, since a refund needs the admin token", slog.String("policy", c.rule.Policy))
		}
	}
}

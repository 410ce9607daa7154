package grpclimit

import (
	"context"
	"errors"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/internal/report"
)

// denial is the default answer to a denied call.
func denial(d limiter.Decision) error {
	code := codes.ResourceExhausted
	if d.Reason == limiter.Unreachable {
		code = codes.Unavailable
	}
	s := status.New(code, report.Message(d))
	if wait, ok := report.Retry(d); ok {
		if detailed, err := s.WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(wait)}); err == nil {
			s = detailed
		}
	}
	return s.Err()
}

// failure is the answer when there is no Decision.
func failure(ctx context.Context, err error) error {
	switch {
	case errors.Is(err, limiter.ErrInvalid):
		return status.Error(codes.InvalidArgument, err.Error())
	case ctx.Err() != nil:
		return status.FromContextError(ctx.Err()).Err()
	}
	return status.Error(codes.Unavailable, report.Unavailable)
}

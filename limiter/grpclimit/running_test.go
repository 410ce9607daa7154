package grpclimit_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/ringfence/ringfence/internal/logtest"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/grpclimit"
)

func oneSlot(t *testing.T, key string) grpclimit.Config {
	l, err := limiter.New(limiter.NewLocal(limiter.LocalConfig{}), limiter.Policy{Name: "api", Limits: []limiter.Limit{limiter.Concurrent(1, time.Second)}})
	if err != nil {
		t.Fatal(err)
	}
	return grpclimit.Config{Checks: func(context.Context, string) []limiter.Check { return []limiter.Check{l.Check(key, 1)} }}
}

func TestSlotsAreRenewedWhileTheHandlerRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		intercept := grpclimit.Unary(oneSlot(t, "k"))
		call := func(want codes.Code) {
			_, err := intercept(t.Context(), nil, &grpc.UnaryServerInfo{}, func(context.Context, any) (any, error) {
				time.Sleep(time.Minute)
				return nil, nil
			})
			if status.Code(err) != want {
				t.Errorf("got %v, want %v", err, want)
			}
		}
		time.AfterFunc(50*time.Second, func() { call(codes.ResourceExhausted) })
		call(codes.OK)
		call(codes.OK)
	})
}

func TestErrorsGoToOnErrorOrElseToTheLog(t *testing.T) {
	var log logtest.Book
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(log.Logger(slog.LevelInfo))
	bothKinds(t, func(t *testing.T, serve serve) {
		cfg := oneSlot(t, "")
		call := serve(cfg, nil)
		call(t.Context()).want(t, codes.InvalidArgument)
		call(t.Context()).want(t, codes.InvalidArgument)
		cfg.OnError = func(_ context.Context, err error) error {
			if errors.Is(err, limiter.ErrInvalid) {
				return status.Error(codes.Unauthenticated, "who are you?")
			}
			return nil
		}
		serve(cfg, nil)(t.Context()).want(t, codes.Unauthenticated)
		if text := log.Take(); strings.Count(text, "invalid key") != 1 {
			t.Errorf("the log has %q, want one line", text)
		}
	})
}

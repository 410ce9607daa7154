package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/rueidis"
)

type rueidisMember struct {
	client         rueidis.Client
	quota, seconds string
}

func openRueidis(_ context.Context, s setup, server []string) (member, error) {
	return newRueidis(s, server[0])
}

// newRueidis takes one connection, since more make shallower pipelines. No delay suits
// a lone caller; the flush delay that rueidis suggests saves system calls under load.
func newRueidis(s setup, addr string) (*rueidisMember, error) {
	option := rueidis.ClientOption{InitAddress: []string{addr}, ForceSingleClient: true, DisableCache: true, PipelineMultiplex: -1}
	if s.Contender == redisRueidisDelayed {
		option.MaxFlushDelay = 20 * time.Microsecond
	}
	client, err := rueidis.NewClient(option)
	return &rueidisMember{client, strconv.FormatInt(s.Quota, 10), strconv.Itoa(int(period.Seconds()))}, err
}

// charge is a whole fixed window in one native command. It does not say when to retry.
func (r *rueidisMember) charge(key string) rueidis.Completed {
	return r.client.B().Arbitrary("INCREX").Keys(key).Args("BYINT", "1", "UBOUND", r.quota, "EX", r.seconds, "ENX").Build()
}

// admits reads the answer to charge: the usage, and how much was added to it.
func admits(answer rueidis.RedisResult) (bool, error) {
	pair, err := answer.ToArray()
	if err != nil {
		return false, err
	}
	if len(pair) != 2 {
		return false, fmt.Errorf("INCREX gave %d values, not 2", len(pair))
	}
	added, err := pair[1].AsInt64()
	return added == 1, err
}

func (r *rueidisMember) allow(ctx context.Context, key string) (bool, error) {
	return admits(r.client.Do(ctx, r.charge(key)))
}

func (r *rueidisMember) used(ctx context.Context, key string) (int64, error) {
	return r.client.Do(ctx, r.client.B().Get().Key(key).Build()).AsInt64()
}

func (r *rueidisMember) close() { r.client.Close() }

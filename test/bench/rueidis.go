package main

import (
	"context"
	"strconv"
	"time"

	"github.com/redis/rueidis"
)

// fixedWindowScript does the least that a limiter can: it does not even say when to retry.
const fixedWindowScript = `
local used = redis.call('INCR', KEYS[1])
if used == 1 then redis.call('PEXPIRE', KEYS[1], ARGV[1]) end
return used`

type rueidisMember struct {
	client       rueidis.Client
	sha, expires string
	quota        int64
	waits        bool // for the replica
}

// openRueidis takes one connection, since more make shallower pipelines. No delay suits
// a lone caller; the flush delay that rueidis suggests saves system calls under load.
func openRueidis(ctx context.Context, s setup, server []string) (member, error) {
	option := rueidis.ClientOption{InitAddress: server, ForceSingleClient: true, DisableCache: true, PipelineMultiplex: -1}
	if s.Contender == redisRueidisDelayed {
		option.MaxFlushDelay = 20 * time.Microsecond
	}
	client, err := rueidis.NewClient(option)
	if err != nil {
		return nil, err
	}
	sha, err := client.Do(ctx, client.B().ScriptLoad().Script(fixedWindowScript).Build()).ToString()
	if err != nil {
		client.Close()
		return nil, err
	}
	return &rueidisMember{client, sha, strconv.FormatInt(period.Milliseconds(), 10), s.Quota, s.Durable}, nil
}

func (r *rueidisMember) allow(ctx context.Context, key string) (bool, error) {
	if r.waits {
		return r.allowAndWait(ctx, key)
	}
	used, err := r.client.Do(ctx, r.client.B().Evalsha().Sha1(r.sha).Numkeys(1).Key(key).Arg(r.expires).Build()).AsInt64()
	return err == nil && used <= r.quota, err
}

func (r *rueidisMember) used(ctx context.Context, key string) (int64, error) {
	return r.client.Do(ctx, r.client.B().Get().Key(key).Build()).AsInt64()
}

func (r *rueidisMember) close() { r.client.Close() }

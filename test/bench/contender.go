package main

import (
	"context"
	"time"
)

const (
	policyName = "bench"
	period     = time.Hour
	// ampleQuota is more than any run can spend on one key.
	ampleQuota = 100_000_000_000
)

// A member is what one replica of a service would call. Its methods are safe for
// concurrent use.
type member interface {
	allow(ctx context.Context, key string) (bool, error)
	// used reads how much key has been charged.
	used(ctx context.Context, key string) (int64, error)
	close()
}

// A clustered member shares the keys out with others.
type clustered interface {
	addr() string
	// meet returns once the member is ready, in a cluster of exactly these.
	meet(ctx context.Context, addrs []string) error
}

// A family is a product. Its contenders are its settings, and the best one counts.
type family string

const (
	ringfenceFamily  family = "Ringfence"
	redisFamily      family = "Redis"
	gubernatorFamily family = "Gubernator"
	sethvargoFamily  family = "sethvargo/go-limiter"
)

// A contender is a product with one choice of settings. Its value is its label.
type contender string

const (
	ringfenceNode       contender = "Ringfence"
	ringfenceLocal      contender = "Ringfence, Local"
	redisRueidis        contender = "Redis, no flush delay"
	redisRueidisDelayed contender = "Redis, flush delay"
	redisOneBatch       contender = "Redis, WAIT 1, one batch at a time"
	redisThreeBatches   contender = "Redis, WAIT 1, three batches at a time"
	gubernatorBatched   contender = "Gubernator, batching"
	gubernatorUnbatched contender = "Gubernator, NO_BATCHING"
	sethvargoStore      contender = "sethvargo/go-limiter"
)

var contenders = map[contender]struct {
	family family
	// open starts a member. It finds the other members, or its server, at join.
	open func(ctx context.Context, s setup, join []string) (member, error)
}{
	ringfenceNode:       {ringfenceFamily, openNode},
	ringfenceLocal:      {ringfenceFamily, openLocal},
	redisRueidis:        {redisFamily, openRueidis},
	redisRueidisDelayed: {redisFamily, openRueidis},
	redisOneBatch:       {redisFamily, openBatcher},
	redisThreeBatches:   {redisFamily, openBatcher},
	gubernatorBatched:   {gubernatorFamily, openGubernator},
	gubernatorUnbatched: {gubernatorFamily, openGubernator},
	sethvargoStore:      {sethvargoFamily, openSethvargo},
	daemonOverHTTP:      {ringfenceFamily, openHTTPDaemon},
	emptyHandler:        {emptyFamily, openEmpty},
	fixedHandler:        {emptyFamily, openEmpty},
	daemonForEnvoy:      {ringfenceFamily, openEnvoyDaemon},
	ratelimitPooled:     {ratelimitFamily, openRatelimit},
	ratelimitOneConn:    {ratelimitFamily, openRatelimit},
}

// A setup says what to start, and what to ask of it.
type setup struct {
	Contender contender
	Members   int
	Apart     bool // a process for each member, not one for all
	Quota     int64
	Lease     bool
	MaxKeys   int    // 0 for the default
	Replica   bool   // Redis has one
	Durable   bool   // a call waits for the backup, or the replica
	OnDisk    bool   // members have state directories, and Redis syncs each change
	Scratch   string // a directory that lasts as long as the deployment
	Delayed   bool   // every link passes through a relay
	Ports     []int  // which the relay serves: for gossip and for peers, of each member in turn
	Profiled  bool   // a daemon is built so that it can be profiled

	Keys     int
	Zipf     bool
	Holder   holder
	Locked   bool // the keys are locked, so every call must be denied
	Callers  int
	Timed    bool // record latencies
	Lagged   bool // sample BackupLag, which costs the members some time
	Once     bool // each call has a new id
	Tenants  int  // each call is for one of so many
	Together bool // each call is an AllowAll of several keys
	Listing  bool // the keys are listed during each timed run
}

func (s setup) family() family { return contenders[s.Contender].family }

func (s setup) needsRedis() bool { return s.family() == redisFamily || s.family() == ratelimitFamily }

// A holder narrows the keys by who holds them. With any but anyMember, which only
// Ringfence's nodes need, all calls go through the first member.
type holder int

const (
	anyMember holder = iota
	sameMember
	otherMember
)

package server

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
)

const (
	adminToken    = "the-admin-token-of-a-test"
	checkToken    = "the-check-token-of-a-test"
	clusterSecret = "the-cluster-secret-of-a-test"

	monthly = "1000/30d"
	billing = `
http: 127.0.0.1:0
grpc: 127.0.0.1:0
admin: 127.0.0.1:0
cluster: {bind: "127.0.0.1:0", state_dir: "off"}
policies: {bill: {limits: [` + monthly + `]}}
envoy: [{domain: edge, descriptor: [key], policy: bill}]
`
)

// biller is a whole daemon, on which the key "k" has used 600.
type biller struct {
	*testing.T
	log       string
	addresses struct{ HTTP, GRPC string }
}

func startBiller(t *testing.T, tokens config.Tokens, secret string) *biller {
	for name, value := range map[string]string{"ADMIN_TOKEN": tokens.Admin, "CHECK_TOKEN": tokens.Check, "SECRETS": secret} {
		if t.Setenv("RINGFENCE_"+name, value); value == "" {
			check(t, os.Unsetenv("RINGFENCE_"+name))
		}
	}
	file := filepath.Join(t.TempDir(), "r.yaml")
	check(t, os.WriteFile(file, []byte(billing), 0o600))
	b := &biller{T: t, log: file + ".log"}
	out, err := os.Create(b.log)
	check(t, err)
	log, ended := slog.New(slog.NewJSONHandler(out, nil)), make(chan error)
	go func() {
		ended <- Run(t.Context(), Options{File: file, Override: func(*config.Process) {}, Log: log, NodeLog: log})
	}()
	t.Cleanup(func() { check(t, cmp.Or(<-ended, out.Close())) })
	poll.Until(t, "the daemon serves", func() bool { return json.Unmarshal(b.logged(`"serving"`), &b.addresses) == nil })
	b.post(tokens.Check, "check", `{"policy":"bill","key":"k","cost":600}`, http.StatusOK)
	return b
}

func (b *biller) logged(text string) []byte {
	log, err := os.ReadFile(b.log)
	check(b, err)
	for line := range bytes.Lines(log) {
		if bytes.Contains(line, []byte(text)) {
			return line
		}
	}
	return nil
}

type checked struct {
	Ticket    string
	Remaining int
}

func (b *biller) post(token, route, body string, want int) (answer checked) {
	b.Helper()
	r, err := http.NewRequestWithContext(b.Context(), http.MethodPost, "http://"+b.addresses.HTTP+"/v1/"+route, strings.NewReader(body))
	check(b, err)
	r.Header.Set("Authorization", "Bearer "+token)
	r.Close = true
	resp, err := http.DefaultClient.Do(r)
	check(b, err)
	defer resp.Body.Close()
	wantStatus(b, route+" "+body, resp.StatusCode, want)
	check(b, json.NewDecoder(resp.Body).Decode(&answer))
	return answer
}

func (b *biller) wantUsed(want int) {
	b.Helper()
	if got := 1000 - b.post(checkToken, "check", `{"policy":"bill","key":"k","cost":0}`, http.StatusOK).Remaining; got != want {
		b.Errorf("%d are used, want %d", got, want)
	}
}

func (b *biller) settle(token, ticket string, cost, want int) {
	b.Helper()
	b.post(token, "settle", fmt.Sprintf(`{"ticket":%q,"costs":[%d]}`, ticket, cost), want)
}

func (b *biller) ticket() string {
	return b.post(checkToken, "check", `{"policy":"bill","key":"k","cost":100,"ticket":true}`, http.StatusOK).Ticket
}

func TestNegativeHitsNeedTheAdminToken(t *testing.T) {
	both := config.Tokens{Admin: adminToken, Check: checkToken}
	for name, c := range map[string]struct {
		tokens config.Tokens
		sent   string
		used   int
	}{
		"the check token":             {both, checkToken, 600},
		"the admin token":             {both, adminToken, 100},
		"the only token, for checks":  {config.Tokens{Check: checkToken}, checkToken, 600},
		"none, beside an admin token": {config.Tokens{Admin: adminToken}, "", 600},
		"none, where none is set":     {config.Tokens{}, "", 100},
	} {
		t.Run(name, func(t *testing.T) {
			b := startBiller(t, c.tokens, "")
			envoy := rlsv3.NewRateLimitServiceClient(dialGRPC(t, b.addresses.GRPC, nil))
			ctx := metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer "+c.sent)
			expect := func(want rlsv3.RateLimitResponse_Code, descriptors ...*commonv3.RateLimitDescriptor) {
				resp, err := envoy.ShouldRateLimit(ctx, &rlsv3.RateLimitRequest{Domain: "edge", Descriptors: descriptors})
				if err != nil || resp.GetOverallCode() != want {
					t.Errorf("got %v and %v, want %v", resp, err, want)
				}
			}
			expect(rlsv3.RateLimitResponse_OK, hits("k", 300, true))
			expect(rlsv3.RateLimitResponse_OVER_LIMIT, hits("k", 200, true), hits("other", 1001, false))
			b.wantUsed(c.used)
			if warned := b.logged("a refund needs the admin token") != nil; warned != (c.used == 600) {
				t.Errorf("whether a warning was logged is %v", warned)
			}
		})
	}
}

func hits(key string, n uint64, negative bool) *commonv3.RateLimitDescriptor {
	entries := []*commonv3.RateLimitDescriptor_Entry{{Key: "key", Value: key}}
	return &commonv3.RateLimitDescriptor{Entries: entries, HitsAddend: wrapperspb.UInt64(n), IsNegativeHits: negative}
}

// ticketFromElsewhere comes from a cluster of the same name, which without secrets signs with the daemon's key.
func ticketFromElsewhere(t *testing.T, secrets ...string) (string, *node.Node) {
	n, err := node.Start(t.Context(), node.Config{Bind: "127.0.0.1:0", Secrets: secrets, Logger: slog.New(slog.DiscardHandler)})
	check(t, err)
	t.Cleanup(func() { _ = n.Close() })
	limit, err := limiter.ParseLimit(monthly)
	check(t, err)
	l, err := limiter.New(n, limiter.Policy{Name: "bill", Limits: []limiter.Limit{limit}})
	check(t, err)
	d, err := l.AllowN(t.Context(), "k", 500)
	check(t, err)
	return d.Ticket(), n
}

func TestTheCheckTokenCannotForgeATicket(t *testing.T) {
	for name, secret := range map[string]string{"no secret": "", "a secret": clusterSecret} {
		t.Run(name, func(t *testing.T) {
			b := startBiller(t, config.Tokens{Admin: adminToken, Check: checkToken}, secret)
			own := b.ticket()
			forged, _ := ticketFromElsewhere(t)
			_, seal, _ := strings.Cut(own, ".")
			for _, ticket := range []string{forged, forged + ".", forged + "." + seal, forged + "." + own} {
				b.settle(checkToken, ticket, 0, http.StatusBadRequest)
				b.post(checkToken, "release", fmt.Sprintf(`{"ticket":%q}`, ticket), http.StatusBadRequest)
			}
			b.wantUsed(700)
			b.settle(checkToken, own, 40, http.StatusOK)
			b.wantUsed(640)
		})
	}
}

func TestASealHoldsAtDaemonsWithTheSameAdminToken(t *testing.T) {
	tokens := config.Tokens{Admin: adminToken, Check: checkToken}
	ticket := startBiller(t, tokens, "").ticket()
	startBiller(t, tokens, "").settle(checkToken, ticket, 100, http.StatusOK)

	tokens.Admin += "-rotated"
	b := startBiller(t, tokens, "")
	b.settle(checkToken, ticket, 100, http.StatusBadRequest)
	b.settle(tokens.Admin, ticket, 100, http.StatusOK)
	embedded, _ := ticketFromElsewhere(t)
	b.settle(tokens.Admin, embedded, 500, http.StatusOK)
}

// Embedded members and daemons of the latest release know no seal.
func TestWithASecretTicketsAreTheLibrarys(t *testing.T) {
	b := startBiller(t, config.Tokens{Admin: adminToken, Check: checkToken}, clusterSecret)
	ticket, n := ticketFromElsewhere(t, clusterSecret)
	b.settle(checkToken, ticket, 500, http.StatusOK)
	_, err := limiter.Resume(n, b.ticket())
	check(t, err)
}

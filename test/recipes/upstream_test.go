package recipes

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/limiter"
)

// slowProvider answers each request after a second.
type slowProvider struct{}

func (slowProvider) RoundTrip(*http.Request) (*http.Response, error) {
	time.Sleep(time.Second)
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

func TestAQuietTenantIsServedBesideANoisyOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, err := providerClient(limiter.NewLocal(limiter.LocalConfig{}), slowProvider{})
		check(t, err)
		ctx, stop := context.WithCancel(t.Context())
		var tokens atomic.Int64
		call := func(tenant string) error {
			req := httptest.NewRequest(http.MethodPost, "http://provider.test/", nil)
			req.RequestURI = ""
			return callProvider(ctx, client, req, tenant, func(*http.Response) int64 { tokens.Add(2000); return 2000 })
		}
		var noisy sync.WaitGroup
		for range 50 {
			noisy.Go(func() {
				for ctx.Err() == nil {
					if err := call("noisy"); err != nil && ctx.Err() == nil {
						t.Error(err)
						return
					}
				}
			})
		}
		for range 18 {
			next := time.After(10 * time.Second)
			began := time.Now()
			if err, took := call("quiet"), time.Since(began); err != nil || took > 3*time.Second {
				t.Errorf("the quiet tenant's call took %v, with the error %v", took, err)
			}
			<-next
		}
		// Three minutes and the burst allow 650,000, and each of 8 calls may be 1,000 over its estimate.
		if used := tokens.Load(); used < 617_500 || used > 658_000 {
			t.Errorf("%d tokens were used in three minutes", used)
		}
		stop()
		noisy.Wait()
	})
}

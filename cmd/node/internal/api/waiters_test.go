package api

import (
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
)

func TestEachListenerBoundsItsWaiters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const waits = `{"policy":"paced","key":"k","wait_ms":9000}`
		d := newDaemon(t, "")
		d.check(waits).want(200, "")
		var line sync.WaitGroup
		for _, listener := range []http.Handler{d.http, d.http, d.http, d.admin} {
			line.Go(func() { d.send(listener, "/v1/check", waits).want(200, "") })
		}
		synctest.Wait()
		d.send(d.http, "/v1/check", waits).want(503, "limit of 3 waiting checks")
		d.send(d.admin, "/v1/check", waits).want(503, "limit of 1 waiting checks")
		d.check(`{"policy":"api","key":"k"}`).want(200, "")
		line.Wait()
		d.check(waits).want(200, "")
	})
}

package api

import (
	"encoding/json"
	"fmt"
	"net/url"
	"testing"
	"testing/synctest"

	"github.com/ringfence/ringfence/internal/rest/body"
)

func TestPagesListEveryKeyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, unlisted := newDaemon(t, ""), map[body.Key]bool{}
		for i := range 7 {
			for _, key := range []string{"k", "\xff", "esc:", "a b&"} {
				k := body.KeyOf(fmt.Sprint(key, i))
				request, _ := json.Marshal(body.Target{Policy: "tokens", Key: k})
				d.check(string(request)).want(200, "")
				unlisted[k] = true
			}
		}
		after := ""
		for range 14 {
			page := decoded[body.Keys](d.send(d.admin, "/v1/keys?policy=tokens&count=2&after="+url.QueryEscape(after), "").want(200, ""))
			for _, k := range page.Keys {
				if !unlisted[k.Key] || k.Usage[0].Used != 1 {
					t.Errorf("listed %+v", k)
				}
				delete(unlisted, k.Key)
			}
			after = page.Next
		}
		if len(unlisted) > 0 || after != "" {
			t.Errorf("after the last page, next is %q, and these are not listed: %v", after, unlisted)
		}
	})
}

func TestTopShowsEachKeyInItsOwnTier(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDaemon(t, "")
		d.send(d.admin, "/v1/keys?policy=api", "").want(200, `"keys":[]`)
		for key, cost := range map[string]int{"acme": 30, "a": 1, "b": 2} {
			d.check(fmt.Sprintf(`{"policy":"api","key":%q,"cost":%d}`, key, cost)).want(200, "")
		}
		for _, limit := range []string{"", "2/min", "50/min"} {
			var got string
			for _, k := range decoded[body.Keys](d.send(d.admin, "/v1/keys?policy=api&top=2&limit="+limit, "").want(200, "")).Keys {
				got += fmt.Sprintf("%s:%s:%d/%d ", k.Text, k.Tier, k.Usage[0].Used, k.Usage[0].Quota)
			}
			if want := "acme:gold:30/50 b::2/2 "; got != want {
				t.Errorf("by %q, got %s, want %s", limit, got, want)
			}
		}
	})
}

func TestBadListings(t *testing.T) {
	d := newMember(t, Config{})
	for query, cause := range map[string]string{
		"":                         `\"policy\" is required`,
		"policy=api&count=0":       "count must be",
		"policy=api&top=1001":      "top must be",
		"policy=api&top=1&after=k": `\"after\" is for a page`,
		"policy=api&limit=10":      `the size of a page is \"count\"`,
		"policy=api&top=1&limit=x": "limit",
		"policy=api&after=esc:%25": `\"after\"`,
	} {
		d.send(d.admin, "/v1/keys?"+query, "").want(400, cause)
	}
	d.send(d.admin, "/v1/keys?policy=apj&top=1", "").want(404, "unknown policy")
	d.send(d.admin, "/v1/keys?policy=apj", "").want(200, "check the spelling")
}

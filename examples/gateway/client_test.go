//go:build unix

package main

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
)

type request struct{ customer, id, prompt string }

// A reply is what came of sending a request once.
type reply struct {
	status   int       // 0 if there was none
	admitted time.Time // when a status of 200 came
	tokens   int64     // by the client's own count; 0 unless the answer came whole
}

func (c *cluster) send(r request) (a reply) {
	req, _ := http.NewRequest(http.MethodPost, c.any().public+"/ask", strings.NewReader(r.prompt))
	req.Header.Set("X-Api-Key", r.customer)
	req.Header.Set("Idempotency-Key", r.id)
	resp, err := c.web.Do(req)
	if err != nil {
		return a
	}
	defer resp.Body.Close()
	if a.status = resp.StatusCode; a.status == http.StatusOK {
		a.admitted = time.Now()
	}
	body, _ := io.ReadAll(resp.Body) // an answer that was cut lacks its last line
	if answer, _, whole := strings.Cut(string(body), "\n["); whole {
		a.tokens = int64(len(strings.Fields(r.prompt + " " + answer)))
	}
	return a
}

// A purchase is one request that was served, however often it was sent. It was admitted
// between sent and admitted.
type purchase struct {
	tokens                   int64
	sent, admitted, finished time.Time
}

// A customer keeps a tally of its own, and never reads the gateway's figures.
type customer struct {
	name  string
	plan  plan
	turn  time.Time     // when its first month ends
	short time.Duration // the length of its months, if they are a trial's

	mu                  sync.Mutex
	bought              []purchase
	payments            []payment
	twice, cut, refused int
}

// buy sends a request, twice if asked, and repeats each until it is served whole or refused.
func (u *customer) buy(c *cluster, r request, twice, atOnce bool) {
	p := purchase{sent: time.Now()}
	insist := func() {
		err := poll.Wait(context.Background(), "a request is answered", func() error { return u.note(&p, c.send(r)) })
		if err != nil {
			c.t.Error(err)
		}
	}
	var twin sync.WaitGroup
	if twice && atOnce {
		twin.Go(insist)
	} else if twice {
		insist()
	}
	insist()
	twin.Wait()

	u.mu.Lock()
	defer u.mu.Unlock()
	if twice {
		u.twice++
	}
	if p.tokens > 0 {
		u.bought = append(u.bought, p)
	} else if !p.admitted.IsZero() {
		c.t.Errorf("%+v was admitted, and then refused", r)
	}
}

// note gives an error if the request must be sent again.
func (u *customer) note(p *purchase, a reply) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if p.admitted.IsZero() {
		p.admitted = a.admitted
	}
	switch {
	case a.tokens > 0:
		p.tokens, p.finished = a.tokens, time.Now()
		return nil
	case a.status == http.StatusPaymentRequired:
		u.refused++
		return nil
	case a.status == http.StatusOK:
		u.cut++
	}
	return fmt.Errorf("%s got the status %d, and no whole answer", u.name, a.status)
}

// A payment buys a pack, or with no tokens refunds one.
type payment struct {
	id     string
	tokens int64
	after  int // purchases
}

// deliver tells any member of a payment until one confirms it, as a payment provider does.
func (u *customer) deliver(c *cluster, p payment) {
	route := "/packs"
	if p.tokens == 0 {
		route = "/refunds"
	}
	err := poll.Wait(context.Background(), "a payment is confirmed", func() error {
		resp, err := c.web.PostForm(c.any().operator+"/customers/"+u.name+route, url.Values{"payment": {p.id}, "tokens": {fmt.Sprint(p.tokens)}})
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if body, _ := io.ReadAll(resp.Body); resp.StatusCode != http.StatusOK {
			return fmt.Errorf("%s's %+v got %d %s", u.name, p, resp.StatusCode, body)
		}
		return nil
	})
	if err != nil {
		c.t.Error(err)
	}
}

// pay delivers a payment twice at once. It then delivers an older one again, which may be spent or refunded by now.
func (u *customer) pay(c *cluster, p payment, dice *rand.Rand) {
	var twin sync.WaitGroup
	twin.Go(func() { u.deliver(c, p) })
	u.deliver(c, p)
	twin.Wait()
	u.mu.Lock()
	p.after = len(u.bought)
	u.payments = append(u.payments, p)
	older := u.payments[dice.IntN(len(u.payments))]
	u.mu.Unlock()
	u.deliver(c, older)
}

// shop buys until ctx ends, and sends every tenth request twice. If it pays, it buys a pack after
// about one request in twelve, and has a quarter of them refunded soon after.
func (u *customer) shop(ctx context.Context, c *cluster, shopper int, pays bool, dice *rand.Rand) {
	for i, pack := 0, ""; ctx.Err() == nil && !c.t.Failed(); i++ {
		if pack != "" && dice.IntN(4) == 0 {
			u.pay(c, payment{id: pack}, dice)
		}
		if pack = ""; pays && dice.IntN(12) == 0 {
			pack = fmt.Sprint("payment-", i)
			u.pay(c, payment{id: pack, tokens: 50 + dice.Int64N(300)}, dice)
		}
		r := request{u.name, fmt.Sprint(shopper, "-", i), fmt.Sprint(strings.Repeat("why ", dice.IntN(20)), dice.Uint64())}
		u.buy(c, r, i%10 == 0, dice.IntN(2) == 0)
		<-time.After(20 * time.Millisecond) // paces a customer who is being refused
	}
}

func (u *customer) has(match func(purchase) bool) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.ContainsFunc(u.bought, match)
}

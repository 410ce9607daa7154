//go:build unix

package main

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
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
	name string
	turn time.Time // when its month turns

	mu                  sync.Mutex
	bought              []purchase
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

// shop buys until ctx ends, and sends every tenth request twice.
func (u *customer) shop(ctx context.Context, c *cluster, shopper int, dice *rand.Rand) {
	for i := 0; ctx.Err() == nil && !c.t.Failed(); i++ {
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

func (u *customer) refusals() int {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.refused
}

func (u *customer) total() (tokens int64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, p := range u.bought {
		tokens += p.tokens
	}
	return tokens
}

// lastMonth gives the tokens bought before the turn, once that has come. It is one figure, unless
// the turn came while a request was on its way in: either month may then have all of that request.
func (u *customer) lastMonth() (figures []int64) {
	figures = []int64{0}
	for _, p := range u.bought {
		if u.turn.After(time.Now()) || !p.sent.Before(u.turn) {
			continue
		}
		for i, without := range figures {
			if figures[i] += p.tokens; !p.admitted.Before(u.turn) {
				figures = append(figures, without)
			}
		}
	}
	return figures
}

package main

import (
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// provider stands in for a paid API. It keeps limits of its own, and answers 429 above them.
type provider struct {
	requests, tokens *rate.Limiter

	mu      sync.Mutex
	running int
	books   books
}

type books struct{ served, refused, tokens int64 }

type completion struct {
	Tokens int64 `json:"tokens"`
}

func newProvider() *provider {
	return &provider{requests: rate.NewLimiter(requestsPerMinute/60, 40), tokens: rate.NewLimiter(tokensPerMinute/60, 30*maxTokens)}
}

// setCapacity has the provider serve only a share of what it has promised, as on a bad day.
func (p *provider) setCapacity(share rate.Limit) {
	p.requests.SetLimit(share * requestsPerMinute / 60)
	p.tokens.SetLimit(share * tokensPerMinute / 60)
}

func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	tokens := min(100+10*max(r.ContentLength, 0), maxTokens)
	if !p.begin(tokens) {
		http.Error(w, "slow down", http.StatusTooManyRequests)
		return
	}
	time.Sleep(30 * time.Millisecond) // the work
	p.mu.Lock()
	p.running--
	p.mu.Unlock()
	_ = json.NewEncoder(w).Encode(completion{tokens}) // the caller may have gone
}

func (p *provider) begin(tokens int64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.running == callsAtOnce || !p.requests.Allow() || !p.tokens.AllowN(time.Now(), int(tokens)) {
		p.books.refused++
		return false
	}
	p.running++
	p.books.served++
	p.books.tokens += tokens
	return true
}

func (p *provider) read() books {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.books
}

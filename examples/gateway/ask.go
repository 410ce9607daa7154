package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/httplimit"
)

const (
	maxPromptBytes = 64 << 10
	usualAnswer    = 30 // tokens
)

func customerRoutes(b books) http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("POST /ask", b.ask)
	return routes
}

// ask charges an estimate, streams the answer, and settles what it really cost. The last
// line states that cost. A client that does not get it sends the same request again, to
// any member, and pays once.
func (b books) ask(w http.ResponseWriter, r *http.Request) {
	customer := r.Header.Get("X-Api-Key") // a real gateway would look the key's owner up
	prompt, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxPromptBytes))
	if err != nil || customer == "" {
		http.Error(w, "Send an X-Api-Key, and a prompt of up to 64 KiB.", http.StatusBadRequest)
		return
	}
	cost := int64(len(strings.Fields(string(prompt)))) // here a token is a word

	// The prompt is part of the id, so that an old Idempotency-Key buys no new answer.
	id := fmt.Sprintf("%x %s", sha256.Sum256(prompt), cmp.Or(r.Header.Get("Idempotency-Key"), rand.Text()))
	d, err := limiter.AllowAll(r.Context(), b.tokens.Check(customer, cost+usualAnswer).Once(id))
	if err != nil {
		fail(w, err)
		return
	}
	httplimit.HeadersXRateLimit.Write(w.Header(), d)
	if !d.Allowed {
		refuse(w, d)
		return
	}

	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	for word := range model(prompt) {
		cost++
		fmt.Fprint(w, word, " ")
		_ = http.NewResponseController(w).Flush() // a client that has hung up pays all the same
	}

	if err := settle(context.WithoutCancel(r.Context()), d, cost); err != nil {
		log.Printf("%q may have paid the estimate, not %d tokens: %v", customer, cost, err)
		return
	}
	fmt.Fprintf(w, "\n[%d tokens]\n", cost)
}

// settle outlasts the loss of a member. Stating the same cost again changes nothing.
func settle(ctx context.Context, d limiter.Decision, cost int64) error {
	for try := 1; ; try++ {
		if err := d.Settle(ctx, cost); !errors.Is(err, limiter.ErrUnavailable) || try == 5 {
			return err
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func refuse(w http.ResponseWriter, d limiter.Decision) {
	signedUp := slices.ContainsFunc(d.Limits(), func(l limiter.Limit) bool { return l.Quota() > 0 })
	switch {
	case d.Reason != limiter.Limited && d.Reason != limiter.TooCostly:
		http.Error(w, "Refused: "+d.Reason.String(), httplimit.StatusCode(d))
	case !signedUp:
		http.Error(w, "Sign up first.", http.StatusUnauthorized)
	case d.Limit.Algorithm() == limiter.AlgorithmCalendar:
		http.Error(w, "This month's tokens do not cover that. Buy a pack, or wait for the next.", http.StatusPaymentRequired)
	default:
		http.Error(w, "That is more than your plan allows in a minute.", http.StatusTooManyRequests)
	}
}

func fail(w http.ResponseWriter, err error) {
	status := http.StatusServiceUnavailable
	switch {
	case errors.Is(err, limiter.ErrInvalid):
		status = http.StatusBadRequest
	case errors.Is(err, errNoCustomer):
		status = http.StatusNotFound
	}
	http.Error(w, err.Error(), status)
}

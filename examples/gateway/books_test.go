package main

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/limiter"
)

func TestADowngradeWipesNoOverageOffTheInvoice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, err := openBooks(limiter.NewLocal(limiter.LocalConfig{}))
		if err != nil {
			t.Fatal(err)
		}
		ctx, since := t.Context(), time.Now()
		err = errors.Join(b.signUp(ctx, "ada", "metered", since, 0), b.tokens.Charge(ctx, "ada", 10_500), b.signUp(ctx, "ada", "free", since, 0))
		time.Sleep(time.Until(since.AddDate(0, 1, 0)))
		if all, listErr := b.invoices(ctx); err != nil || listErr != nil || len(all) != 1 || all[0].Cents != 100 {
			t.Errorf("got %+v, %v, %v", all, err, listErr)
		}
	})
}

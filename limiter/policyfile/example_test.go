package policyfile_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/policyfile"
)

func ExampleOpen() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	backend := limiter.NewLocal(limiter.LocalConfig{})

	policies, err := policyfile.Open(ctx, backend, "testdata/policies.yaml")
	if err != nil {
		log.Fatal(err)
	}
	for _, customer := range []string{"acme-corp", "newcomer"} {
		// Ask for each request: the answer changes with the file.
		api, ok := policies.Limiter("api", customer)
		if !ok {
			log.Fatal("the file has no policy named api")
		}
		d, err := api.Allow(ctx, customer)
		fmt.Println(customer, d.Remaining, err)
	}
	// Output:
	// acme-corp 199 <nil>
	// newcomer 19 <nil>
}

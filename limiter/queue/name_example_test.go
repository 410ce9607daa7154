package queue_test

import (
	"context"
	"fmt"
	"log"
	"maps"
	"sync"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/queue"
)

// Each replica of a service makes the same queue on its own node. Here one Local stands in for their cluster.
func ExampleConfig_name() {
	ctx := context.Background()
	registry, err := limiter.New(limiter.NewLocal(limiter.LocalConfig{}), limiter.Policy{
		Name:   "registry",
		Limits: []limiter.Limit{limiter.LeakyBucket(2, time.Second)},
	})
	if err != nil {
		log.Fatal(err)
	}
	var replicas [2]*queue.Queue[Update, string]
	for i := range replicas {
		q, err := queue.New(registry, queue.Config[Update, string]{
			Name:     "student-updates",
			Key:      "students",
			Handle:   save,
			MergeKey: func(u Update) string { return u.Student },
			Merge: func(older, newer Update) Update {
				maps.Copy(older.Fields, newer.Fields) // with a Name, these are copies
				return older
			},
		})
		if err != nil {
			log.Fatal(err)
		}
		defer q.Shutdown(ctx) //nolint:errcheck // ctx never ends
		replicas[i] = q
	}

	// With the limit spent, the two updates wait together.
	if _, err := registry.Allow(ctx, "students"); err != nil {
		log.Fatal(err)
	}
	var callers sync.WaitGroup
	callers.Go(func() {
		fmt.Println(replicas[0].Do(ctx, "", Update{"s1", map[string]string{"name": "A"}}))
	})
	callers.Go(func() {
		fmt.Println(replicas[1].Do(ctx, "", Update{"s1", map[string]string{"age": "26"}}))
	})
	callers.Wait()
	// Output:
	// backend: s1 map[age:26 name:A]
	// saved <nil>
	// saved <nil>
}

func ExampleConfig_reads() {
	ctx := context.Background()
	registry, err := limiter.New(limiter.NewLocal(limiter.LocalConfig{}), limiter.Policy{
		Name:   "registry",
		Limits: []limiter.Limit{limiter.LeakyBucket(2, time.Second)},
	})
	if err != nil {
		log.Fatal(err)
	}
	q, err := queue.New(registry, queue.Config[string, string]{
		Name:     "student-reads",
		Key:      "students",
		Reads:    true,
		MergeKey: func(student string) string { return student },
		Handle: func(_ context.Context, student string) (string, error) {
			fmt.Println("backend: read", student)
			return "Ada", nil
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer q.Shutdown(ctx) //nolint:errcheck // ctx never ends

	// With the limit spent, the reads wait together.
	if _, err := registry.Allow(ctx, "students"); err != nil {
		log.Fatal(err)
	}
	var callers sync.WaitGroup
	for range 3 {
		callers.Go(func() { fmt.Println(q.Do(ctx, "", "s1")) })
	}
	callers.Wait()
	// Output:
	// backend: read s1
	// Ada <nil>
	// Ada <nil>
	// Ada <nil>
}

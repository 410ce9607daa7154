package prom_test

import (
	"context"
	"log"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ringfence/ringfence/node"
	"github.com/ringfence/ringfence/node/prom"
)

func ExampleNewCollector() {
	n, err := node.Start(context.Background(), node.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer n.Close()
	mux := http.NewServeMux()

	prometheus.MustRegister(prom.NewCollector(n))
	mux.Handle("GET /metrics", promhttp.Handler())
}

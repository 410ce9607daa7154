package main

import (
	"io"
	"net"
	"os"
	"testing"
	"time"
)

func TestAnOldRedisIsRefused(t *testing.T) {
	for banner, want := range map[string]string{
		"Redis server v=8.8.0 sha=0": "8.8.0", "Redis server v=8.10.1 sha=0": "8.10.1", "Redis server v=9.0.0 sha=0": "9.0.0",
		"Redis server v=8.6.2 sha=0": "", "Redis server v=7.9.15 sha=0": "", "": "",
	} {
		if got, err := versionIn(banner); got != want || (err == nil) != (want != "") {
			t.Errorf("%q gave %q, %v; want %q", banner, got, err, want)
		}
	}
}

func TestRedisAdmitsItsQuotaAndNoMore(t *testing.T) {
	if _, err := redisVersion(); err != nil && os.Getenv("RINGFENCE_TEST_INSIST") == "" {
		t.Skip(err)
	}
	server, err := startReplicatedRedis(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer server.stop()
	for _, c := range []contender{redisRueidis, redisRueidisDelayed, redisOneBatch, redisThreeBatches} {
		m, err := contenders[c].open(t.Context(), setup{Contender: c, Quota: 2}, []string{server.addr})
		if err != nil {
			t.Fatal(err)
		}
		for i, want := range []bool{true, true, false} {
			if got, err := m.allow(t.Context(), string(c)); got != want || err != nil {
				t.Errorf("%s: call %d gave %v, %v", c, i, got, err)
			}
		}
		if used, err := m.used(t.Context(), string(c)); used != 2 || err != nil {
			t.Errorf("%s: the usage is %d, %v", c, used, err)
		}
		m.close()
	}
}

func TestRelayDelaysAndKeepsOrder(t *testing.T) {
	sender, in := net.Pipe()
	out, receiver := net.Pipe()
	go copyLate(out, in)
	began := time.Now()
	go func() {
		defer sender.Close()
		for _, word := range []string{"one ", "two ", "three"} {
			_, _ = io.WriteString(sender, word)
		}
	}()
	got, err := io.ReadAll(receiver)
	if took := time.Since(began); string(got) != "one two three" || err != nil || took < linkDelay {
		t.Errorf("got %q, %v after %v", got, err, took)
	}
}

package gossip

import (
	"strings"
	"testing"
	"time"
)

func TestNewcomersWithAWrongKeyAreRefusedAndTheClusterIsNot(t *testing.T) {
	old, next := key(1), key(2)
	for name, keys := range map[string][2][][]byte{
		"another key":         {{old}, {next}},
		"a key used too soon": {{old}, {next, old}},
		"no key":              {{old}, nil},
		"a key where none is": {nil, {next}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, n *simnet) {
				join := []string{at(1), at(2), at(3), at(4), at(5), at(6)}
				var cluster, newcomers []*member
				for i := 1; i <= 3; i++ {
					cluster = append(cluster, n.start(i, Config{Keys: keys[0], Join: join}))
				}
				for i := 4; i <= 5; i++ {
					newcomers = append(newcomers, n.start(i, Config{Keys: keys[1], Join: join}))
				}
				for _, wait := range []time.Duration{time.Second, time.Minute} {
					time.Sleep(wait)
					for _, m := range newcomers {
						if err := m.Refused(); err == nil || !strings.Contains(err.Error(), at(1)) {
							t.Errorf("after %v, a newcomer has %v", wait, err)
						}
					}
					if err := cluster[0].Refused(); err != nil {
						t.Errorf("after %v, the cluster has %v", wait, err)
					}
				}
				for _, m := range cluster {
					m.Close()
				}
				time.Sleep(2 * retrySteady)
				if err := newcomers[0].Refused(); err != nil {
					t.Errorf("once the cluster has gone, a newcomer has %v", err)
				}
			})
		})
	}
}

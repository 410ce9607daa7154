package admin

import (
	"strings"
	"testing"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
)

func TestAwayIsSummedOverTheMembers(t *testing.T) {
	at := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	sum := awayIn([]node.Report{
		{Stats: node.Stats{Away: 3, LostNow: 1, LostAt: at}},
		{Stats: node.Stats{Away: 4, LostNow: 20, LostAt: at.Add(-time.Hour)}},
		{Member: node.Member{Addr: "192.0.2.1:7946"}, Err: limiter.ErrUnavailable},
	})
	if sum.Away != 7 || sum.Lost != 21 || sum.LostAt == nil || !sum.LostAt.Equal(at) || !strings.Contains(sum.Warning, "192.0.2.1:7946") {
		t.Errorf("got %+v", sum)
	}
}

package route

import (
	"errors"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/state"
	"github.com/ringfence/ringfence/internal/store"
)

func TestAResetOnAKeyThatKeepsChanging(t *testing.T) {
	for _, test := range []struct {
		trip  time.Duration
		tries int
		want  error
	}{
		{100 * time.Microsecond, 3, nil},
		{2 * time.Millisecond, 3, nil},
		{40 * time.Millisecond, 3, nil},
		{200 * time.Millisecond, 5, store.ErrUnavailable},
	} {
		c := store.Call{Op: store.OpReset, More: &store.More{}}
		s := Search{Call: &c, Deadline: time.Second, tried: [4]string{"primary"}, hops: 1}
		var err error
		tries, now := 1, test.trip
		// The key has always just changed when a try arrives.
		for ; c.More.Issued <= int64(now); tries, now = tries+1, now+test.trip {
			if _, err = s.After(store.Overtaken{By: state.Stamp(now)}, now); err != nil {
				break
			}
		}
		if ahead := time.Duration(c.More.Issued) - now; !errors.Is(err, test.want) || tries != test.tries || ahead > maxAhead {
			t.Errorf("with trips of %v it took %d tries, is dated %v ahead, and gave %v", test.trip, tries, ahead, err)
		}
	}
}

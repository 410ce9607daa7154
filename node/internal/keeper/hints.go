package keeper

import "time"

// NotHere names the member to try for a partition that is not led here, and has
// the machine make sure.
func (k *Keeper) NotHere(partition int) string {
	k.wanted.Add(partition)
	select {
	case k.wake <- struct{}{}:
	default:
	}
	return k.Directory().Primary(partition)
}

func (k *Keeper) takeHints(now time.Duration) {
	for p := range k.wanted.Take {
		k.machine.Wanted(now, p)
	}
}

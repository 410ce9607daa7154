package spec

import (
	"math"
	"math/bits"
	"time"
)

// Forever is the duration, and the instant, that never comes.
const Forever time.Duration = math.MaxInt64

// Plus stops at the largest value, or at its negative. The largest stands for no end, so
// adding it gives no end even from an instant before zero.
func Plus[T ~int64](a, b T) T {
	switch {
	case b == math.MaxInt64:
		return b
	case b >= 0:
		return min(a, math.MaxInt64-b) + b
	}
	return max(a, -math.MaxInt64-b) + b
}

// Drained is how much leaves a bucket in d, at n for each per: whole units, and a part of one counted in 1/per.
func Drained(d time.Duration, n int64, per time.Duration) (whole, part int64) {
	if d <= 0 {
		return 0, 0
	}
	if hi, lo := bits.Mul64(uint64(d), uint64(n)); hi < uint64(per) {
		if whole, part := bits.Div64(hi, lo, uint64(per)); whole <= math.MaxInt64 {
			return int64(whole), int64(part)
		}
	}
	return math.MaxInt64, int64(per) - 1
}

// Times multiplies non-negative values, and stops at Forever.
func Times(n int64, d time.Duration) time.Duration {
	if d > 0 && n > int64(Forever/d) {
		return Forever
	}
	return time.Duration(n) * d
}

package server

import "sync/atomic"

// budget is an amount that many goroutines take from and give back to.
type budget struct {
	most  int64
	taken atomic.Int64
}

// take takes n, or reports that too little is left and takes nothing.
func (b *budget) take(n int64) bool {
	if b.taken.Add(n) > b.most {
		b.give(n)
		return false
	}
	return true
}

func (b *budget) give(n int64) { b.taken.Add(-n) }

package store

import (
	"bytes"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/ringfence/ringfence/internal/rule"
)

const (
	memoLife = 10 * time.Minute
	minMemos = 1024 // in each shard
)

// MemoID names a memo: a small record that is kept for a while beside the keys.
type MemoID [16]byte

type memo struct {
	body  []byte
	until time.Duration
}

type memos struct{ lru *simplelru.LRU[MemoID, memo] }

func (sh *shard) recall(_ *Call, id MemoID, now rule.Now) (body []byte, ok bool) {
	if sh.memos.lru == nil {
		return nil, false
	}
	m, ok := sh.memos.lru.Peek(id)
	return m.body, ok && now.Mono < m.until
}

func (sh *shard) remember(_ *Call, id MemoID, body []byte, now rule.Now) {
	if s := sh.store; sh.memos.lru == nil {
		// A positive size cannot fail.
		sh.memos.lru, _ = simplelru.NewLRU[MemoID, memo](max(s.cfg.MaxKeys/len(s.shards), minMemos), nil)
	}
	sh.memos.lru.Add(id, memo{bytes.Clone(body), now.After(memoLife)})
}

package main

import (
	"crypto/sha256"
	"iter"
	"math/rand/v2"
	"strings"
	"time"
)

// model stands in for the costly thing that is sold. It rambles for 1 to 60 words, so nobody
// knows the price until it has finished. The same prompt gets the same answer.
func model(prompt []byte) iter.Seq[string] {
	words := strings.Fields("a ring is the fence that counts every token once and then perhaps keeps it for you")
	return func(yield func(string) bool) {
		dice := rand.New(rand.NewChaCha8(sha256.Sum256(prompt)))
		for range 1 + dice.IntN(60) {
			if !yield(words[dice.IntN(len(words))]) {
				return
			}
			time.Sleep(5 * time.Millisecond)
		}
	}
}

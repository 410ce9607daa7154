// Package rule holds the algorithms of limiting: how a key's state is read, and how each call
// changes it. Everything here is a function of a state and a [state.Now]. Nothing reads a
// clock or takes a lock. Start at [Decide].
package rule

// Package least picks the first few of many values, in memory for twice that few.
package least

import "slices"

// Set keeps the n least of the values that are added to it.
type Set[T any] struct {
	n       int
	compare func(a, b T) int
	values  []T
	dropped bool // values[:n] are sorted, and some value came after them
}

// New makes a Set of at most n values, for a positive n.
func New[T any](n int, compare func(a, b T) int) *Set[T] { return &Set[T]{n: n, compare: compare} }

// Add offers a value.
func (s *Set[T]) Add(v T) {
	if s.dropped && s.compare(v, s.values[s.n-1]) >= 0 {
		return
	}
	if s.values = append(s.values, v); len(s.values) >= 2*s.n {
		s.Sorted()
	}
}

// Sorted gives the values kept, least first, and reports whether any was dropped. The slice
// is good until the next Add.
func (s *Set[T]) Sorted() (values []T, dropped bool) {
	slices.SortFunc(s.values, s.compare)
	if len(s.values) > s.n {
		s.values, s.dropped = slices.Delete(s.values, s.n, len(s.values)), true
	}
	return s.values, s.dropped
}

// Cutoff gives a value that any later one must be less than to be kept, once there is one.
func (s *Set[T]) Cutoff() (v T, ok bool) {
	if !s.dropped {
		return v, false
	}
	return s.values[s.n-1], true
}

package compare

import (
	"slices"

	"ncclbench/results/internal/describe"
)

// stretches returns the longest sequences of neighbouring items that all have a property.
func stretches[T any](items []T, has func(T) bool) [][]T {
	var found [][]T
	for i := 0; i < len(items); i++ {
		start := i
		for i < len(items) && has(items[i]) {
			i++
		}
		if i > start {
			found = append(found, items[start:i])
		}
	}
	return found
}

// union adds texts to a sorted set.
func union(set, more []string) []string {
	for _, text := range more {
		set = describe.Insert(set, text)
	}
	return set
}

// disjoint reports whether two sets both have members, but none in common.
func disjoint(a, b []string) bool {
	return len(a) > 0 && len(b) > 0 && !slices.ContainsFunc(a, func(s string) bool { return slices.Contains(b, s) })
}

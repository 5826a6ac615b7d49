// Package lists has what several packages need of slices beyond the standard library.
package lists

import "slices"

// AppendNew appends an item, unless the list has it already.
func AppendNew[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// Filter returns a new slice of the items that keep accepts. It is nil if there are none.
func Filter[T any](items []T, keep func(T) bool) (kept []T) {
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// Partition groups items by a key, in order of first appearance.
func Partition[T any, K comparable](items []T, keyOf func(T) K) (parts [][]T) {
	indexOf := map[K]int{}
	for _, item := range items {
		key := keyOf(item)
		index, seen := indexOf[key]
		if !seen {
			index = len(parts)
			indexOf[key] = index
			parts = append(parts, nil)
		}
		parts[index] = append(parts[index], item)
	}
	return parts
}

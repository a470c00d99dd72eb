// Package memindex indexes one queue's keys and groups in memory, for the drivers that run in
// one process. Times are Unix nanoseconds. The zero value of each type is empty, and none is
// safe for concurrent use.
package memindex

import (
	"cmp"
	"iter"
	"slices"
	"sort"
)

// runLength is the most entries in one run of a Sorted.
const runLength = 128

// Sorted is a map in key order, which the standard library lacks. It is a list of short
// sorted runs, so a change moves only the entries of one run.
type Sorted[K cmp.Ordered, V any] struct {
	// No run is empty.
	runs [][]entry[K, V]
	len  int
}

type entry[K cmp.Ordered, V any] struct {
	value V
	key   K
}

// Len counts the entries.
func (s *Sorted[K, V]) Len() int { return s.len }

// find returns the run and the position in it where the key is or belongs.
func (s *Sorted[K, V]) find(key K) (run, i int, found bool) {
	if s.len == 0 {
		return 0, 0, false
	}
	run = sort.Search(len(s.runs)-1, func(r int) bool { return s.runs[r+1][0].key > key })
	entries := s.runs[run]
	i = sort.Search(len(entries), func(i int) bool { return entries[i].key >= key })
	return run, i, i < len(entries) && entries[i].key == key
}

// Get returns the key's value, if it has one.
func (s *Sorted[K, V]) Get(key K) (value V, found bool) {
	run, i, found := s.find(key)
	if found {
		value = s.runs[run][i].value
	}
	return value, found
}

// First returns the lowest key, or zero if there is none.
func (s *Sorted[K, V]) First() (key K) {
	if s.len > 0 {
		key = s.runs[0][0].key
	}
	return key
}

// Put sets the key's value.
func (s *Sorted[K, V]) Put(key K, value V) {
	run, i, found := s.find(key)
	e := entry[K, V]{value, key}
	if found {
		s.runs[run][i] = e
		return
	}
	s.len++
	if s.len == 1 || i == runLength && run == len(s.runs)-1 {
		// Rising keys, such as IDs, leave full runs behind them.
		s.runs = append(s.runs, []entry[K, V]{e})
		return
	}
	if full := s.runs[run]; len(full) == runLength {
		const half = runLength / 2
		s.runs = slices.Insert(s.runs, run+1, slices.Clone(full[half:]))
		s.runs[run] = slices.Delete(full, half, runLength)
		if i > half {
			run, i = run+1, i-half
		}
	}
	s.runs[run] = slices.Insert(s.runs[run], i, e)
}

// Delete removes the key, if it is there.
func (s *Sorted[K, V]) Delete(key K) {
	run, i, found := s.find(key)
	if !found {
		return
	}
	s.len--
	switch rest := slices.Delete(s.runs[run], i, i+1); {
	case s.len == 0:
		s.runs = nil
	case len(rest) == 0:
		s.runs = slices.Delete(s.runs, run, run+1)
	case len(rest) < cap(rest)/4:
		s.runs[run] = slices.Clone(rest)
	default:
		s.runs[run] = rest
	}
}

// After yields the entries whose keys are above key, in order. The loop must not add or
// delete an entry.
func (s *Sorted[K, V]) After(key K) iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		run, i, found := s.find(key)
		if found {
			i++
		}
		for _, entries := range s.runs[run:] {
			for _, e := range entries[i:] {
				if !yield(e.key, e.value) {
					return
				}
			}
			i = 0
		}
	}
}

// page calls visit for up to limit entries after the given name. It returns the name to
// continue after, which is empty if no entry is left.
func page[V any](s *Sorted[string, V], after string, limit int, visit func(string, V)) (next string) {
	for name, value := range s.After(after) {
		if limit == 0 {
			return after
		}
		visit(name, value)
		after, limit = name, limit-1
	}
	return ""
}

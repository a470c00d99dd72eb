package sqldb

import (
	"iter"
	"strconv"
	"strings"
)

// Limit is the maximum size of one statement.
type Limit struct {
	// Params is the most parameters, and Bytes the most bytes of data.
	Params, Bytes int
}

// Split divides items, in order, into chunks that each fit in one statement. params is the
// number of parameters for each item, and size returns an item's bytes. An item that exceeds
// the limit by itself gets its own chunk.
func Split[T any](items []T, limit Limit, params int, size func(T) int) [][]T {
	var parts [][]T
	start, bytes := 0, 0
	for i, item := range items {
		n := size(item)
		if i > start && ((i-start+1)*params > limit.Params || bytes+n > limit.Bytes) {
			parts = append(parts, items[start:i:i])
			start, bytes = i, 0
		}
		bytes += n
	}
	if start < len(items) {
		parts = append(parts, items[start:])
	}
	return parts
}

// Repeat returns n copies of item with commas between: Repeat("?", 3) is a
// list of placeholders, and Repeat("(?,?)", 3) the rows of an INSERT.
func Repeat(item string, n int) string {
	return strings.TrimSuffix(strings.Repeat(item+",", n), ",")
}

// Numbered turns each ? of a query into $1, $2 and so on. The query must have
// no other question mark.
func Numbered(query string) string {
	out := make([]byte, 0, 2*len(query))
	for n := int64(1); ; n++ {
		before, after, found := strings.Cut(query, "?")
		out = append(out, before...)
		if !found {
			return string(out)
		}
		out = strconv.AppendInt(append(out, '$'), n, 10)
		query = after
	}
}

// IDList returns ids as the inside of an IN list. Integers are safe to write directly into
// SQL, where they do not count toward the limit on parameters.
func IDList(ids []int64) string {
	out := make([]byte, 0, 8*len(ids))
	for i, id := range ids {
		if i > 0 {
			out = append(out, ',')
		}
		out = strconv.AppendInt(out, id, 10)
	}
	return string(out)
}

// Consecutive divides ascending IDs into the longest runs in which each ID is one more than the last.
func Consecutive(ids []int64) iter.Seq[[]int64] {
	return func(yield func([]int64) bool) {
		start := 0
		for end := 1; end <= len(ids); end++ {
			if end < len(ids) && ids[end] == ids[end-1]+1 {
				continue
			}
			if !yield(ids[start:end]) {
				return
			}
			start = end
		}
	}
}

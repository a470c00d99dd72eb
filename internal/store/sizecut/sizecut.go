// Package sizecut cuts the result of a Read or Peek at [driver.ResultBytes].
//
// The contract lets the last message of a result cross the limit, and lets a
// driver stop sooner. A driver that has the bodies in memory already uses
// [UntilFull]. A driver that knows the sizes before it loads the bodies uses
// [Within]. A driver that builds its result step by step keeps a [Total].
package sizecut

import "github.com/oneq-go/queue/driver"

// Total is the number of bytes in a result so far.
type Total int64

// Add counts size more bytes.
func (t *Total) Add(size int) { *t += Total(size) }

// Full reports whether the result has reached the limit, so that no message may follow.
func (t Total) Full() bool { return t >= driver.ResultBytes }

// Fits reports whether size more bytes would keep the result within the limit.
// The caller must take its first message even if that does not fit.
func (t Total) Fits(size int) bool { return t+Total(size) <= driver.ResultBytes }

// UntilFull returns the leading items up to and including the item that reaches
// the limit. full reports whether an item reached it, which may be the last item.
func UntilFull[T any, N int | int64](items []T, size func(*T) N) (kept []T, full bool) {
	var total Total
	for i := range items {
		if total += Total(size(&items[i])); total.Full() {
			return items[:i+1], true
		}
	}
	return items, false
}

// Within returns the leading items whose total size is within the limit, and
// always the first item. cut reports whether any item was left out.
func Within[T any, N int | int64](items []T, size func(*T) N) (kept []T, cut bool) {
	var total Total
	for i := range items {
		if total += Total(size(&items[i])); i > 0 && total > driver.ResultBytes {
			return items[:i], true
		}
	}
	return items, false
}

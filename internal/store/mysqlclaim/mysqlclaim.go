// Package mysqlclaim holds the loop with which a Read locks rows on InnoDB. It
// links no SQL client and contains no SQL: each driver supplies its statements.
//
// One SELECT ... FOR UPDATE SKIP LOCKED over an index range would also lock the
// entry after the range, and so hide the first message of the next queue. Instead,
// [Lock] finds candidate IDs without locks and then locks them by primary key. If
// other transactions hold too many of them, it searches again with a larger limit.
//
// The mysql driver calls Lock for both of its tables. The jeus driver calls it for
// its MySQL dialect, with FirstLimit equal to Max and a LockRows that tries only as
// many IDs as it still wants, and sorts the result itself.
package mysqlclaim

import "slices"

// Search describes one Read's search for rows of type Row.
type Search[Row any] struct {
	// Max is the most rows to lock.
	Max int
	// FirstLimit is the limit of the first call of Candidates. It must be positive.
	FirstLimit int
	// Candidates returns the IDs of the first visible rows in reading order, and
	// locks none. It reports exhausted if a larger limit would find no more.
	Candidates func(limit int) (ids []int64, exhausted bool, err error)
	// LockRows tries one or more IDs from the start of ids with SKIP LOCKED, and
	// reports how many it tried. It returns up to want rows that it has locked and
	// that are still visible.
	LockRows func(ids []int64, want int) (rows []Row, tried int, err error)
}

// Lock returns up to s.Max locked rows, and fewer only if no candidates are left.
// It skips the IDs in held, whose rows the transaction has already locked.
//
// It tries each ID once, even if one search returns the ID twice. A search without
// a snapshot can do so when another transaction moves a row along the index.
func Lock[Row any](s Search[Row], held ...int64) ([]Row, error) {
	seen := map[int64]bool{}
	for _, id := range held {
		seen[id] = true
	}
	var locked []Row
	for limit := s.FirstLimit; ; limit *= 4 {
		ids, exhausted, err := s.Candidates(limit)
		if err != nil {
			return nil, err
		}
		ids = slices.DeleteFunc(ids, func(id int64) bool {
			repeated := seen[id]
			seen[id] = true
			return repeated
		})
		for len(ids) > 0 && len(locked) < s.Max {
			rows, tried, err := s.LockRows(ids, s.Max-len(locked))
			if err != nil {
				return nil, err
			}
			locked, ids = append(locked, rows...), ids[tried:]
		}
		if len(locked) >= s.Max || exhausted {
			return locked, nil
		}
	}
}

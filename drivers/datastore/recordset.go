package datastore

import (
	"slices"
	"sort"
)

// recordSet holds record numbers as ascending spans. A checkpoint's records
// have neighbouring numbers, so a backlog takes few.
type recordSet []span

// span is the numbers from first up to, but without, end.
type span struct{ first, end uint64 }

// newRecordSet sorts both its arguments.
func newRecordSet(numbers, except []uint64) recordSet {
	slices.Sort(numbers)
	slices.Sort(except)
	var set recordSet
	for _, n := range numbers {
		if _, found := slices.BinarySearch(except, n); found {
			continue
		}
		if last := len(set) - 1; last >= 0 && n <= set[last].end {
			set[last].end = n + 1
		} else {
			set = append(set, span{n, n + 1})
		}
	}
	return set
}

func (s recordSet) has(number uint64) bool {
	i := sort.Search(len(s), func(i int) bool { return s[i].end > number })
	return i < len(s) && s[i].first <= number
}

func appendNumbers(numbers []uint64, records []record) []uint64 {
	for _, r := range records {
		numbers = append(numbers, r.number)
	}
	return numbers
}

func appendRecordSet(b []byte, set recordSet) []byte {
	b = appendUints(b, uint64(len(set)))
	var end uint64
	for _, s := range set {
		b, end = appendUints(b, s.first-end, s.end-s.first), s.end
	}
	return b
}

func (d *decoder) recordSet() recordSet {
	var (
		set recordSet
		end uint64
	)
	for range d.count() {
		first := end + d.uint()
		end = first + d.uint()
		set = append(set, span{first, end})
	}
	return set
}

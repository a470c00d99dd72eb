package format

import (
	"slices"
	"sort"
)

// RecordSet holds record numbers as ascending ranges. A checkpoint's records have
// consecutive numbers, so even a large backlog needs few ranges.
type RecordSet []span

// span is the range of numbers from first, inclusive, to end, exclusive.
type span struct{ first, end uint64 }

// NewRecordSet returns the set of numbers that are not in except. It sorts both slices in
// place.
func NewRecordSet(numbers, except []uint64) RecordSet {
	slices.Sort(numbers)
	slices.Sort(except)
	var set RecordSet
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

// Has reports whether number is in the set.
func (s RecordSet) Has(number uint64) bool {
	i := sort.Search(len(s), func(i int) bool { return s[i].end > number })
	return i < len(s) && s[i].first <= number
}

// AppendNumbers appends the number of each record.
func AppendNumbers(numbers []uint64, records []Record) []uint64 {
	for _, r := range records {
		numbers = append(numbers, r.Number)
	}
	return numbers
}

func appendRecordSet(b []byte, set RecordSet) []byte {
	b = AppendUints(b, uint64(len(set)))
	var end uint64
	for _, s := range set {
		b, end = AppendUints(b, s.first-end, s.end-s.first), s.end
	}
	return b
}

func (d *Decoder) recordSet() RecordSet {
	var (
		set RecordSet
		end uint64
	)
	for range d.Count() {
		first := end + d.Uint()
		end = first + d.Uint()
		set = append(set, span{first, end})
	}
	return set
}

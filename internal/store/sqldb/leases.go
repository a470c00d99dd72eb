package sqldb

import (
	"slices"

	"github.com/oneq-go/queue/driver"
)

// Outcomes records which leases of a settling request are still valid, by comparing them with
// the rows that the driver found.
type Outcomes struct {
	// Held has an entry for each lease of the request, as in driver.SettleResult.Held.
	Held   []bool
	leases []driver.Lease
	index  map[driver.Lease]int
}

// NewOutcomes returns Outcomes in which every lease is stale until Match finds it.
func NewOutcomes(leases []driver.Lease) *Outcomes {
	o := &Outcomes{Held: make([]bool, len(leases)), leases: leases, index: make(map[driver.Lease]int, len(leases))}
	for i, lease := range leases {
		o.index[lease] = i
	}
	return o
}

// Match takes a row's current lease. If the request has an identical lease, Match marks that
// lease as held and returns true.
func (o *Outcomes) Match(current driver.Lease) bool {
	i, ok := o.index[current]
	if ok {
		o.Held[i] = true
	}
	return ok
}

// HeldIDs returns the IDs of the held leases in ascending order.
func (o *Outcomes) HeldIDs() []int64 {
	return LeaseIDs(Kept(o.leases, o.Held))
}

// LeaseIDs returns the IDs of leases in ascending order. Calls that lock rows in this order
// cannot deadlock with each other.
func LeaseIDs(leases []driver.Lease) []int64 {
	ids := make([]int64, len(leases))
	for i, lease := range leases {
		ids[i] = lease.ID
	}
	slices.Sort(ids)
	return ids
}

// Kept returns the items whose entry in held is true, in order.
func Kept[T any](items []T, held []bool) []T {
	kept := make([]T, 0, len(items))
	for i, item := range items {
		if held[i] {
			kept = append(kept, item)
		}
	}
	return kept
}

package main

import (
	"context"
	"fmt"

	"github.com/oneq-go/queue/bench/internal/contender"
	"github.com/oneq-go/queue/bench/internal/workload"
)

// busyGroups is the number of groups that a run's own messages are spread over.
const busyGroups = 1000

// keyAndGroupRows measure what keys and groups cost on each durable store.
func keyAndGroupRows(scaled func(float64) int) (rows []row) {
	for _, store := range durableStores {
		plain, keyed := oneqOn(store), contender.Keyed(store)
		keys := sending(manyCallers, versus(keyed, plain, 0.6))
		if store.Name == contender.Postgres.Name {
			keys.ratios = append(keys.ratios, versus(keyed, contender.RiverUnique, 8))
		}
		// Several messages to a group, so that most deletes have a next message to unblock.
		groups := comparison{work: manyCallers.Consume, least: scaled(5 * busyGroups)}
		groups.ratios = []ratio{versus(contender.Grouped(store, busyGroups), plain, 0.5)}
		keys.noCeiling, groups.noCeiling = true, true
		rows = append(rows,
			keys.in(store, "keys", singleSends+", distinct keys"),
			groups.in(store, "groups", fmt.Sprintf("Consume over %s groups, 64 workers", count(busyGroups))))
	}
	return rows
}

// groupGrowthRows compare reading beside a grouped backlog of n messages with the same at a
// tenth of the size, and on Postgres with pgmq.
func groupGrowthRows(store contender.Store, n int) []row {
	n = max(n, 10)
	grown := func(name, title string, groups uint64, fill func(*workload.Session, context.Context, int) error) row {
		oneq := contender.Grouped(store, groups)
		large, small := oneq.Named("oneq at "+count(n)), oneq.Named("oneq at "+count(n/10))
		c := comparison{work: tens.TakeWholeBatches, least: tens.Batch, most: n / 10, noCeiling: true, ratios: []ratio{versus(large, small, 0.7)}}
		if store.Name == contender.Postgres.Name {
			c.ratios = append(c.ratios, versus(large, contender.GroupedPGMQ(groups).Named("pgmq at "+count(n)), 100))
		}
		c.prepare = func(ctx context.Context, name string, s *workload.Session) error {
			if name == small.Name {
				return fill(s, ctx, n/10)
			}
			return fill(s, ctx, n)
		}
		return c.row(store, fmt.Sprintf("growth/%s/%s/%d", store.Name, name, n), title)
	}
	return []row{
		grown("groups-behind", "read 10 behind one blocked group", busyGroups, (*workload.Session).AddBlocked),
		grown("groups-among", "read 10 among groups of one message", contender.Distinct, (*workload.Session).Load),
	}
}

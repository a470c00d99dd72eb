package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/riverqueue/river"

	"github.com/oneq-go/queue/bench/internal/contender"
	"github.com/oneq-go/queue/bench/internal/workload"
)

var (
	manyCallers = workload.Shape{Callers: 64, Batch: 1}
	lone        = workload.Shape{Callers: 1, Batch: 1}
	tens        = workload.Shape{Callers: 1, Batch: 10}
	batches     = workload.Shape{Callers: 8, Batch: 100}
)

const (
	singleSends = "single sends, 64 goroutines"
	singleReads = "read one and delete it, 64 goroutines"
	batchSends  = "send 100 at a time, 8 goroutines"
	batchReads  = "read 100 and delete them, 8 goroutines"

	// ofCeiling is the share of the bare store's rate that batched sends aim at.
	ofCeiling = 0.7
)

func sending(shape workload.Shape, ratios ...ratio) comparison {
	return comparison{work: shape.Send, least: 4 * shape.Callers * shape.Batch, ratios: ratios}
}

func taking(shape workload.Shape, ratios ...ratio) comparison {
	return comparison{work: shape.Take, least: 4 * shape.Callers * shape.Batch, ratios: ratios}
}

func oneqOn(store contender.Store) contender.Contender {
	return contender.Oneq{Store: store}.As("oneq")
}

// in returns the comparison as a row of the main table.
func (c comparison) in(store contender.Store, name, title string) row {
	return c.row(store, store.Name+"/"+name, title)
}

func tableRows(scale float64) []row {
	scaled := scaler(scale)
	return slices.Concat(releasedRows(scaled), mongodbRows(scaled), keyAndGroupRows(scaled), idleRows(scaled), sqsRows(scaled))
}

func scaler(scale float64) func(float64) int {
	return func(n float64) int { return max(1, int(n*scale)) }
}

// releasedRows are the rows that the release's benchmark has too.
func releasedRows(scaled func(float64) int) []row {
	return slices.Concat(postgresRows(scaled), mysqlRows(), jeusRows(), badgerRows(scaled), memoryRows())
}

func postgresRows(scaled func(float64) int) []row {
	store := contender.Postgres
	oneq, pgmq := oneqOn(store), contender.PGMQ
	normalized := contender.Oneq{Store: store, Option: "normalize_json=true"}.As("oneq, normalize_json")
	inserting, prompt := contender.River(river.FetchCooldownDefault), contender.River(river.FetchCooldownMin)
	consuming := func(workers int, target float64) comparison {
		return comparison{work: workload.Shape{Callers: workers}.Consume, least: 2000, ratios: []ratio{versus(oneq, inserting, target)}}
	}

	delayed, dead := scaled(1e6), scaled(2e5)
	behindDelayed := taking(tens, versus(oneq, pgmq, 100))
	behindDelayed.prepare = func(ctx context.Context, _ string, s *workload.Session) error { return addDelayed(ctx, s, delayed) }
	pastDead := taking(tens, versus(oneq, pgmq, 30))
	pastDead.prepare = func(ctx context.Context, _ string, s *workload.Session) error { return addDead(ctx, s, dead) }
	wake := comparison{work: workload.Wake, least: 100, noCeiling: true, ratios: []ratio{{subject: oneq, peer: prompt, target: 1, latency: true}}}

	return append([]row{
		sending(manyCallers, versus(oneq, pgmq, 10), versus(oneq, inserting, 18)).in(store, "send", singleSends),
		taking(manyCallers, versus(oneq, pgmq, 12)).in(store, "read", singleReads),
		taking(lone, versus(oneq, pgmq, 1.2)).in(store, "read-serial", "read one and delete it, one goroutine"),
		taking(batches, versus(oneq, pgmq, 1.5)).in(store, "read-100", batchReads),
		sending(batches, versus(oneq, pgmq, 1.2), versus(oneq, store.Ceiling(), 0.8), versus(normalized, pgmq, 0)).
			in(store, "send-100", batchSends),
		consuming(64, 4).in(store, "consume-64", "Consume, empty handler, 64 workers"),
		consuming(2000, 2).in(store, "consume-2000", "Consume, empty handler, 2,000 workers"),
		behindDelayed.in(store, "delayed", fmt.Sprintf("read 10 behind %s delayed messages", count(delayed))),
		pastDead.in(store, "dead-rows", fmt.Sprintf("read 10 past %s pinned dead rows", count(dead))),
		wake.in(store, "wake", "send to a waiting reader in another process"),
	}, loneRows(store)...)
}

func mysqlRows() []row {
	store := contender.MySQL
	oneq := oneqOn(store)
	reads := taking(manyCallers, versus(oneq, contender.SkipLocked, 14), versus(contender.OneqOnFriendica, contender.SkipLocked, 2.5))
	reads.body.Array = true
	return []row{
		sending(manyCallers, versus(oneq, contender.Watermill, 6)).in(store, "send", singleSends),
		reads.in(store, "read", singleReads),
		taking(batches, versus(oneq, contender.Watermill, 1.2)).in(store, "read-100", batchReads),
		ceilingRow(store),
	}
}

func jeusRows() []row {
	sqlite := contender.SQLite
	one := contender.Topic(sqlite, 1)
	publish := sending(manyCallers, versus(contender.Topic(sqlite, 10), one, 0), versus(contender.Topic(sqlite, 100), one, 0))
	return slices.Concat(
		singleRows(sqlite, contender.Goqite, 16, 14),
		[]row{ceilingRow(sqlite), publish.in(sqlite, "publish", "single publishes, 64 goroutines")},
		singleRows(contender.JEUSPostgres, oneqOn(contender.Postgres).Named("postgres driver"), 0.5, 0.5),
		singleRows(contender.JEUSMySQL, oneqOn(contender.MySQL).Named("mysql driver"), 0.5, 0.5),
	)
}

func badgerRows(scaled func(float64) int) []row {
	store := contender.Badger
	oneq, dsqueue := oneqOn(store), contender.DSQueue
	buffered := sending(lone, versus(contender.Oneq{Store: store, Option: "buffered=true"}.As("oneq, buffered"), dsqueue, 5))
	buffered.work, buffered.least = lone.SendAndClose, scaled(2e4)
	// This row does not time Close, so go-dsqueue's time leaves out writing what it has buffered.
	synced := sending(manyCallers, versus(oneq, dsqueue.Named("go-dsqueue, buffered"), 1))
	synced.least = scaled(2e4)
	drain := comparison{work: workload.Shape{Callers: 1, Batch: 100}.ReopenAndTake, least: scaled(2e4), ratios: []ratio{versus(oneq, dsqueue, 20)}}
	return append([]row{
		buffered.in(store, "buffered", "buffered sends through Close, one goroutine"),
		synced.in(store, "send", "synced single sends, 64 goroutines"),
		drain.in(store, "drain", "reopen and drain a backlog, 100 at a time"),
		ceilingRow(store),
	}, loneRows(store)...)
}

func memoryRows() []row { return singleRows(contender.Memory, contender.GoCloud, 6, 6) }

func singleRows(store contender.Store, peer contender.Contender, sendTarget, readTarget float64) []row {
	oneq := oneqOn(store)
	return []row{
		sending(manyCallers, versus(oneq, peer, sendTarget)).in(store, "send", singleSends),
		taking(manyCallers, versus(oneq, peer, readTarget)).in(store, "read", singleReads),
	}
}

func ceilingRow(store contender.Store) row {
	return sending(batches, versus(oneqOn(store), store.Ceiling(), ofCeiling)).in(store, "send-100", batchSends)
}

// loneRows check that batching costs a lone caller nothing, give or take 5% of noise.
func loneRows(store contender.Store) []row {
	ratio := versus(oneqOn(store), contender.Oneq{Store: store, Wrap: contender.Unbatched}.As("batching off"), 0.95)
	return []row{
		sending(lone, ratio).in(store, "lone-send", "a lone sender, batching on against off"),
		taking(lone, ratio).in(store, "lone-read", "a lone reader, batching on against off"),
	}
}

// idleRows check that a client's idle consumers do not slow its Sends.
func idleRows(scaled func(float64) int) (rows []row) {
	n := scaled(1000)
	for _, store := range durableStores {
		c := sending(lone, versus(contender.Idle(store, n).Named("beside idle consumers"), contender.Idle(store, 0).Named("without them"), 0.9))
		c.work, c.least, c.noCeiling = lone.SendBesideIdle, 200, true
		// Keep the stores between runs, since creating the queues is slow.
		c.prepare = func(context.Context, string, *workload.Session) error { return nil }
		rows = append(rows, c.in(store, "idle-send", fmt.Sprintf("a lone sender beside %s idle consumers", count(n))))
	}
	return rows
}

func addDelayed(ctx context.Context, s *workload.Session, n int) error {
	delayer, err := workload.As[workload.Delayer](s.Queue)
	if err != nil {
		return err
	}
	return s.AddFiller(ctx, n, delayer.SendDelayed)
}

func addDead(ctx context.Context, s *workload.Session, n int) error {
	pinner, err := workload.As[workload.Pinner](s.Queue)
	if err != nil {
		return err
	}
	if err := pinner.Pin(ctx, &s.Cleanup); err != nil {
		return err
	}
	return fillAndDrain(ctx, s, n)
}

func fillAndDrain(ctx context.Context, s *workload.Session, n int) error {
	if err := s.Load(ctx, n); err != nil {
		return err
	}
	return s.Drain(ctx)
}

func count(n int) string { return humanize.Comma(int64(n)) }

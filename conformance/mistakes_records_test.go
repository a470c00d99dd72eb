package conformance

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/oneq-go/queue/driver"
)

// recordMistakes are in records, and in what the core builds on them.
var recordMistakes = []mistake{
	{"a swap overwrites any version", "records/swap_compares_versions", "Swapped = true", func(p *patched) {
		p.swapping(func(name string, s *driver.Swap) { s.Old = p.version(name, s.Record.Name) })
	}},
	{"versions are floating-point numbers", "records/swap_compares_versions", "from version 9223372036854775806", func(p *patched) {
		p.swapping(func(name string, s *driver.Swap) {
			if stored := p.version(name, s.Record.Name); float64(stored) == float64(s.Old) {
				s.Old = stored
			}
		})
	}},
	{"record names ignore case", "records/are_exact", `record "A"`, func(p *patched) {
		p.swapping(func(_ string, s *driver.Swap) { s.Record.Name = strings.ToLower(s.Record.Name) })
	}},
	{"record names ignore trailing spaces", "records/are_exact", `record "a "`, func(p *patched) {
		p.swapping(func(_ string, s *driver.Swap) { s.Record.Name = strings.TrimRight(s.Record.Name, " ") })
	}},
	{"a record is cut at 64 KiB", "records/are_exact", "65535 bytes", cuttingRecords},
	{"a listing ends after one page", "records/all_are_listed", "gave 100 records", func(p *patched) {
		p.listing(func(_ driver.PeekRequest, res *driver.PeekResult) {
			res.Records = res.Records[:min(100, len(res.Records))]
		})
	}},
	{"an empty listing has no clock", "records/all_are_listed", "Now, in an empty listing", func(p *patched) {
		p.listing(func(_ driver.PeekRequest, res *driver.PeekResult) {
			if len(res.Records) == 0 {
				res.Now = time.Time{}
			}
		})
	}},
	{"creating a record is an upsert", "records/one_swap_wins", "of the swaps from version 0", func(p *patched) {
		p.swapping(func(name string, s *driver.Swap) {
			if s.Old == 0 {
				s.Old = p.version(name, s.Record.Name)
			}
		})
		p.serializeSends()
	}},
	{"a failed swap stores its messages", "records/swap_commits_with_its_messages", "Peek of the queue gave 1", func(p *patched) {
		p.onSend.after(func(req driver.SendRequest, res *driver.SendResult) {
			if req.Swap != nil && !res.Swapped {
				_, _ = p.Driver.Send(context.Background(), driver.SendRequest{Queue: req.Queue, Messages: req.Messages})
			}
		})
	}},
	{"a swap commits before its messages", "records/swap_commits_with_its_messages", "neither place", func(p *patched) {
		p.onPeek.after(func(driver.PeekRequest, *driver.PeekResult) { p.noteObservation() })
		p.onSend = func(ctx context.Context, req driver.SendRequest) (driver.SendResult, error) {
			res, err := p.Driver.Send(ctx, driver.SendRequest{Queue: req.Queue, Swap: req.Swap})
			if res.Swapped {
				p.awaitObservations(ctx, 6)
				res, err = p.Driver.Send(ctx, driver.SendRequest{Queue: req.Queue, Messages: req.Messages})
				res.Swapped = true
			}
			return res, err
		}
	}},
	{"Purge removes the records", "records/last_as_long_as_their_queue", "gave 0 records", func(p *patched) {
		p.onPurge.before(func(req *driver.PurgeRequest) { p.removeRecords(req.Queue) })
	}},
	{"records outlast Drop", "records/last_as_long_as_their_queue", "gave 1 records", keepingRecordsPastDrop},
	{"the cache misses the client's own swap", "records/listing_is_no_older_than_asked", "own swap", cachingListings(false)},
	{"the cache never expires", "records/listing_is_no_older_than_asked", "another's swap", cachingListings(true)},
	{"a transaction lists records from its snapshot", "records/transaction_holds_none", `want "r" = "second"`, func(p *patched) {
		p.listing(func(req driver.PeekRequest, res *driver.PeekResult) {
			if req.Tx != nil {
				first, _ := p.notes.LoadOrStore("snapshot", res.Records)
				res.Records = first.([]driver.Record)
			}
		})
		p.features.Tx = true
	}},

	{"another client's settings are never seen", "settings/reach_every_client_in_two_seconds", "two seconds after a Pause", cachingListings(true)},
	{"settings outlast Drop", "settings/are_stored_with_the_queue", "Settings gave", keepingRecordsPastDrop},
	{"large metadata is cut", "settings/are_stored_with_the_queue", "Metadata failed", cuttingRecords},
	{"a swap that lost says that it won", "settings/concurrent_changes_all_count", " gave ", func(p *patched) {
		p.listing(func(driver.PeekRequest, *driver.PeekResult) { time.Sleep(5 * tick) })
		p.onSend.after(func(req driver.SendRequest, res *driver.SendResult) { res.Swapped = req.Swap != nil })
	}},
	{"records are declared and not stored", "settings/refusal_changes_nothing", "does not store them", func(p *patched) {
		p.onSend = func(context.Context, driver.SendRequest) (driver.SendResult, error) { return driver.SendResult{}, nil }
	}},
	{"the cached listing leaves out the settings", "pause/stops_reads_only", "Read gave", cachingNoRecords},
	{"Create resets the records", "pause/outlasts_a_deploy", "Read gave 1", func(p *patched) {
		p.onCreate.before(func(req *driver.CreateRequest) { p.removeRecords(req.Queue) })
	}},
	{"an uncached listing of all records is empty", "moving/carries_settings_and_deadlines", "after a move", func(p *patched) {
		// Move is the only caller that lists all the records with no cache.
		p.listing(func(req driver.PeekRequest, res *driver.PeekResult) {
			if req.Name == "" && req.MaxAge == 0 {
				res.Records = nil
			}
		})
	}},

	{"the rate's record is lost at Close", "rate/holds_across_clients", "under a rate of 20", func(p *patched) {
		p.close = func() error {
			for _, name := range p.names() {
				p.removeRecord(name, "rate")
			}
			return nil
		}
	}},
	{"a record ends at its first NUL", "rate/is_spent_by_deliveries_only", "Read gave 3", func(p *patched) {
		p.swapping(func(_ string, s *driver.Swap) {
			if s.Record.Name == "rate" {
				s.Record.Value, _, _ = bytes.Cut(s.Record.Value, []byte{0})
				s.Record.Value = append(slices.Clip(s.Record.Value), 0)
			}
		})
	}},
	{"a listing's clock runs fast", "rate/frees_up_as_time_passes", "under a rate of 3", func(p *patched) {
		// Each listing is a minute later than the one before, so no delivery seems recent.
		p.listing(func(_ driver.PeekRequest, res *driver.PeekResult) {
			ahead, _ := p.notes.LoadOrStore("ahead", time.Duration(0))
			p.notes.Store("ahead", ahead.(time.Duration)+time.Minute)
			res.Now = res.Now.Add(ahead.(time.Duration))
		})
	}},
	{"a swap in a transaction is dropped", "rate/holds_in_a_transaction", "Read gave", func(p *patched) {
		p.features.Tx = true
		p.onSend = func(ctx context.Context, req driver.SendRequest) (driver.SendResult, error) {
			if req.Tx != nil {
				return driver.SendResult{Swapped: true}, nil
			}
			return p.Driver.Send(ctx, req)
		}
	}},

	{"PruneArchive prunes every queue", "upkeep/reader_prunes_the_archive", "Peek of the archive gave 0", func(p *patched) {
		p.onPruneArchive.before(func(req *driver.PruneArchiveRequest) {
			for _, name := range slices.DeleteFunc(p.names(), func(name string) bool { return name == req.Queue }) {
				_, _ = p.Driver.PruneArchive(context.Background(), driver.PruneArchiveRequest{Queue: name, OlderThan: req.OlderThan})
			}
		})
	}},
	{"PruneArchive removes nothing", "upkeep/needs_no_reader", timedOut, func(p *patched) {
		p.onPruneArchive = func(context.Context, driver.PruneArchiveRequest) (driver.PruneArchiveResult, error) {
			return driver.PruneArchiveResult{}, nil
		}
	}},
	{"Migrate does not record its steps", "migrations/are_safe_to_repeat", "a second Migrate applied", migrating(func(*patched) []string { return []string{"records"} })},
	{"Migrate rebuilds the tables", "migrations/are_safe_to_repeat", "Migrate changed the queue", migrating(func(p *patched) []string {
		for _, name := range p.names() {
			p.empty(name)
		}
		return nil
	})},
	{"Migrate ignores the role", "migrations/are_safe_to_repeat", "unknown role", func(p *patched) {
		p.features.Migrate = true
		p.onMigrate = func(context.Context, driver.MigrateRequest) (driver.MigrateResult, error) {
			return driver.MigrateResult{}, nil
		}
	}},
}

// swapping has each swap changed before it is made.
func (p *patched) swapping(change func(queue string, s *driver.Swap)) {
	p.onSend.before(func(req *driver.SendRequest) {
		if req.Swap != nil {
			req.Swap = new(*req.Swap)
			change(req.Queue, req.Swap)
		}
	})
}

// listing has the result of each listing of records changed.
func (p *patched) listing(change func(driver.PeekRequest, *driver.PeekResult)) {
	p.onPeek.after(func(req driver.PeekRequest, res *driver.PeekResult) {
		if req.List == driver.ListRecords {
			change(req, res)
		}
	})
}

// serializeSends makes each Send, with the changes planted so far, one atomic step on the store.
func (p *patched) serializeSends() {
	next := p.onSend
	shared, _ := p.notes.LoadOrStore("send lock", new(sync.Mutex))
	p.onSend = func(ctx context.Context, req driver.SendRequest) (driver.SendResult, error) {
		shared.(*sync.Mutex).Lock()
		defer shared.(*sync.Mutex).Unlock()
		return next(ctx, req)
	}
}

func (p *patched) storedRecords(queue string) []driver.Record {
	res, _ := p.Driver.Peek(context.Background(), driver.PeekRequest{Queue: queue, List: driver.ListRecords, Max: 1})
	return res.Records
}

// version is zero if there is no such record.
func (p *patched) version(queue, name string) int64 {
	for _, r := range p.storedRecords(queue) {
		if r.Name == name {
			return r.Version
		}
	}
	return 0
}

func (p *patched) putRecord(queue string, r driver.Record) {
	_, _ = p.Driver.Send(context.Background(), driver.SendRequest{Queue: queue, Swap: &driver.Swap{Record: r, Old: p.version(queue, r.Name)}})
}

func (p *patched) removeRecord(queue, name string) { p.putRecord(queue, newRecord(name, "", 1)) }

func (p *patched) removeRecords(queue string) {
	for _, r := range p.storedRecords(queue) {
		p.removeRecord(queue, r.Name)
	}
}

func cuttingRecords(p *patched) {
	p.swapping(func(_ string, s *driver.Swap) { s.Record.Value = s.Record.Value[:min(len(s.Record.Value), 1<<16-1)] })
}

func keepingRecordsPastDrop(p *patched) {
	p.onDrop.before(func(req *driver.DropRequest) { p.notes.Store(req.Queue, p.storedRecords(req.Queue)) })
	p.onCreate.after(func(req driver.CreateRequest, _ *driver.CreateResult) {
		if kept, ok := p.notes.LoadAndDelete(req.Queue); ok {
			for _, r := range kept.([]driver.Record) {
				p.putRecord(req.Queue, r)
			}
		}
	})
}

// cachingListings answers each listing that has a MaxAge with the first answer for that queue.
func cachingListings(forgetOnOwnSwap bool) func(*patched) {
	return func(p *patched) {
		var cache sync.Map
		p.listing(func(req driver.PeekRequest, res *driver.PeekResult) {
			if req.MaxAge > 0 {
				first, _ := cache.LoadOrStore(req.Queue, res.Records)
				res.Records = first.([]driver.Record)
			}
		})
		if forgetOnOwnSwap {
			p.swapping(func(name string, _ *driver.Swap) { cache.Delete(name) })
		}
	}
}

// migrating declares a Migrate that refuses every role, and otherwise calls apply.
func migrating(apply func(*patched) []string) func(*patched) {
	return func(p *patched) {
		p.features.Migrate = true
		p.onMigrate = func(_ context.Context, req driver.MigrateRequest) (driver.MigrateResult, error) {
			if req.Grant != "" {
				return driver.MigrateResult{}, driver.ErrInvalid
			}
			return driver.MigrateResult{Applied: apply(p)}, nil
		}
	}
}

func cachingNoRecords(p *patched) {
	p.listing(func(req driver.PeekRequest, res *driver.PeekResult) {
		if req.MaxAge > 0 {
			res.Records = nil
		}
	})
}

package conformance

import (
	"cmp"
	"context"
	"slices"
	"testing"
	"time"

	"github.com/oneq-go/queue/driver"
)

func TestEachRuleOfSizesDeliveryAndTwinsCatchesAMistake(t *testing.T) {
	for _, r := range slices.Concat(sizeRules, integerRules, ownershipRules, deliveryRules, twinRules, optionalCallRules, atomicityRules) {
		if !slices.ContainsFunc(allMistakes(), func(m mistake) bool { return m.rule == r.name }) {
			t.Errorf("no broken driver shows that %s can fail", r.name)
		}
	}
}

func firstOf[T any](n int, list []T) []T { return list[:min(n, len(list))] }

// rankingOnePage reads the most urgent of the first 1,000 messages, as long as there are more.
func rankingOnePage(p *patched) {
	p.onRead = func(ctx context.Context, req driver.ReadRequest) (driver.ReadResult, error) {
		res, err := p.Driver.Read(ctx, req)
		if page := firstOf(1000, p.stored(req.Queue)); len(page) == 1000 {
			passed := slices.DeleteFunc(res.Messages, func(m driver.Message) bool { return m.ID <= page[999].ID })
			p.hideFor(req.Queue, forever, leases(passed...))
			return p.Driver.Read(ctx, req)
		}
		return res, err
	}
}

func purgingOnePage(p *patched) {
	p.onPurge = func(ctx context.Context, req driver.PurgeRequest) (driver.PurgeResult, error) {
		page := leases(p.stored(req.Queue)...)
		_, err := p.Driver.Delete(ctx, driver.SettleRequest{Queue: req.Queue, Leases: page})
		return driver.PurgeResult{Removed: int64(len(page))}, err
	}
}

// droppingOnePage leaves the messages after the first 10,000 for the next queue of that name.
func droppingOnePage(p *patched) {
	var left []driver.Outgoing
	p.onDrop.before(func(req *driver.DropRequest) {
		if page := p.stored(req.Queue); len(page) == maxBatchLen {
			rest, _ := p.Driver.Peek(context.Background(), driver.PeekRequest{Queue: req.Queue, After: page[len(page)-1].ID, Max: maxBatchLen})
			left = driverMessages(bodies(contents(rest.Messages))...)
		}
	})
	p.onCreate.after(func(req driver.CreateRequest, _ *driver.CreateResult) {
		if left != nil {
			_, _ = p.Driver.Send(context.Background(), driver.SendRequest{Queue: req.Queue, Messages: left})
		}
	})
}

func sharingLargeBodies(p *patched) {
	p.onSend.after(func(req driver.SendRequest, res *driver.SendResult) {
		for i, m := range req.Messages {
			if len(m.Body) >= 64<<10 {
				p.notes.Store(res.IDs[i], m.Body)
			}
		}
	})
	p.reading(func(m *driver.Message) {
		if body, shared := p.notes.Load(m.ID); shared {
			m.Body = body.([]byte)
		}
	})
}

func endingListingsAt(n int, list driver.Listing) func(*patched) {
	return listing(list, func(res *driver.PeekResult) {
		res.Keys, res.Groups, res.Next = firstOf(n, res.Keys), firstOf(n, res.Groups), ""
	})
}

// packResult keeps each message that still fits in a result, and returns the others apart.
func packResult(msgs []driver.Message) (kept, passed []driver.Message) {
	room := driver.ResultBytes
	for _, m := range msgs {
		if room == 0 || len(m.Body) > room {
			passed = append(passed, m)
		} else {
			kept, room = append(kept, m), room-len(m.Body)
		}
	}
	return kept, passed
}

// settingMoreOnlyIf clears More unless keep accepts the messages that were read and those still visible.
func settingMoreOnlyIf(keep func(read, waiting []driver.Message) bool) func(*patched) {
	return func(p *patched) {
		p.onRead.after(func(req driver.ReadRequest, res *driver.ReadResult) {
			if !res.More {
				return
			}
			rest, _ := p.Driver.Read(context.Background(), req)
			_, _ = p.Driver.Unread(context.Background(), driver.SettleRequest{Queue: req.Queue, Leases: leases(rest.Messages...)})
			res.More = keep(res.Messages, rest.Messages)
		})
	}
}

func samePriorityWaits(read, waiting []driver.Message) bool {
	return waiting[0].Priority == read[len(read)-1].Priority
}

func packingReads(p *patched) {
	p.onRead.after(func(req driver.ReadRequest, res *driver.ReadResult) {
		if !res.More {
			return
		}
		req.Max -= len(res.Messages)
		rest, _ := p.Driver.Read(context.Background(), req)
		kept, passed := packResult(append(res.Messages, rest.Messages...))
		_, _ = p.Driver.Unread(context.Background(), driver.SettleRequest{Queue: req.Queue, Leases: leases(passed...)})
		res.Messages = kept
	})
}

func packingPeeks(archived bool) func(*patched) {
	return func(p *patched) {
		p.onPeek.after(func(req driver.PeekRequest, res *driver.PeekResult) {
			if n := len(res.Messages); n > 0 && n < req.Max && req.Archived == archived {
				req.After, req.Max = res.Messages[n-1].ID, req.Max-n
				rest, _ := p.Driver.Peek(context.Background(), req)
				res.Messages, _ = packResult(append(res.Messages, rest.Messages...))
			}
		})
	}
}

// readingPastTheLimit adds the rest of the messages to a Read that was cut short, if it is uncounted.
func readingPastTheLimit(uncounted func(driver.ReadRequest, driver.Message) bool) func(*patched) {
	return func(p *patched) {
		p.onRead.after(func(req driver.ReadRequest, res *driver.ReadResult) {
			if res.More && uncounted(req, res.Messages[0]) {
				req.Max -= len(res.Messages)
				rest, _ := p.Driver.Read(context.Background(), req)
				res.Messages, res.More = append(res.Messages, rest.Messages...), false
			}
		})
	}
}

// peekingPastTheLimit adds the next page to a page whose last message is uncounted.
func peekingPastTheLimit(uncounted func(driver.Message) bool) func(*patched) {
	return func(p *patched) {
		p.onPeek.after(func(req driver.PeekRequest, res *driver.PeekResult) {
			if n := len(res.Messages); n > 0 && n < req.Max && uncounted(res.Messages[n-1]) {
				req.After, req.Max = res.Messages[n-1].ID, req.Max-n
				rest, _ := p.Driver.Peek(context.Background(), req)
				res.Messages = append(res.Messages, rest.Messages...)
			}
		})
	}
}

func (p *patched) followers(name string) (found []driver.Message) {
	for req := (driver.PeekRequest{Queue: name, Max: maxBatchLen}); ; {
		res, _ := p.Driver.Peek(context.Background(), req)
		if len(res.Messages) == 0 {
			return found
		}
		req.After = res.Messages[len(res.Messages)-1].ID
		found = append(found, slices.DeleteFunc(res.Messages, func(m driver.Message) bool { return !m.Blocked })...)
	}
}

// advancingOnePage keeps all but the first 1,000 followers from Read when a record changes.
func advancingOnePage(p *patched) {
	p.onSend.before(func(req *driver.SendRequest) {
		if req.Swap != nil {
			p.hideFor(req.Queue, forever, leases(p.followers(req.Queue)[1000:]...))
		}
	})
}

func in32Bits(d time.Duration) time.Duration { return time.Duration(uint32(d/tick)) * tick }

// sizeMistakes are page limits, narrow integers, and memory that is shared with the caller.
var sizeMistakes = []mistake{
	{"a listing of records stops at 16 MiB", "sizes/large_records_are_all_listed", "gave 64 records", func(p *patched) {
		p.onPeek.after(func(_ driver.PeekRequest, res *driver.PeekResult) {
			res.Records = firstOf(16<<20/maxRecordValue, res.Records)
		})
	}},
	{"a page of keys that reaches 16 KiB is taken for the last", "sizes/long_names_are_all_listed", "Keys gave 64 names", func(p *patched) {
		p.onPeek.after(func(_ driver.PeekRequest, res *driver.PeekResult) {
			if len(res.Keys) > 0 {
				res.Keys = firstOf(16<<10/len(res.Keys[0].Name), res.Keys)
			}
		})
	}},
	{"List stops at 100 queues", "sizes/every_queue_is_served", "List gave 100 names", func(p *patched) {
		p.onList.after(func(_ driver.ListRequest, res *driver.ListResult) { res.Queues = firstOf(100, res.Queues) })
	}},
	{"Publish stops at 100 subscriptions", "sizes/every_queue_is_served", "Publish gave 100 names", func(p *patched) {
		p.onPublish = func(ctx context.Context, req driver.PublishRequest) (res driver.PublishResult, err error) {
			for _, sub := range firstOf(100, p.subscriptions(req.Topic)) {
				_, sendErr := p.Driver.Send(ctx, driver.SendRequest{Queue: sub.Queue, Messages: req.Messages})
				res.Queues, err = append(res.Queues, sub.Queue), cmp.Or(err, sendErr)
			}
			return res, err
		}
	}},
	{"priority is ignored past the first 1,000 rows", "sizes/long_backlog_is_served_whole", `want ["critical" "high"]`, rankingOnePage},
	{"Purge stops at 10,000 rows", "sizes/long_backlog_is_served_whole", "Purge removed 10000", purgingOnePage},
	{"Metrics stops counting at 10,000", "sizes/long_backlog_is_served_whole", "Metrics gave",
		measuring(func(m *driver.MetricsResult) { m.Visible = min(m.Visible, 10_000) })},
	{"the archive is counted up to 10,000", "sizes/long_archive_is_served_whole", "ArchiveSize gave 10000",
		measuring(func(m *driver.MetricsResult) { m.Archived = min(m.Archived, 10_000) })},
	{"Drop stops at 10,000 rows", "sizes/drop_leaves_nothing", "Metrics gave", droppingOnePage},
	{"Delete stops at 1,000 leases", "sizes/long_batches_keep_their_positions", "Delete gave Held = false", func(p *patched) {
		p.onDelete = func(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
			held := make([]bool, len(req.Leases))
			req.Leases = firstOf(1000, req.Leases)
			res, err := p.Driver.Delete(ctx, req)
			copy(held, res.Held)
			return driver.SettleResult{Held: held}, err
		}
	}},
	{"Archive sorts the caller's leases", "sizes/long_batches_keep_their_positions", "changed the leases", func(p *patched) {
		p.onArchive.after(func(req driver.SettleRequest, _ *driver.SettleResult) {
			slices.SortFunc(req.Leases, func(a, b driver.Lease) int { return cmp.Compare(a.ID, b.ID) })
		})
	}},
	{"a long call commits by itself", "sizes/long_batch_follows_the_transaction", "Peek of the archive", ignoringTransactions},
	{"keys are listed up to 1,000", "sizes/every_key_is_held", "Keys gave 1000 names", endingListingsAt(1000, driver.ListKeys)},
	{"groups are listed up to 1,000", "sizes/every_group_is_served", "Groups gave 1000 names", endingListingsAt(1000, driver.ListGroups)},
	{"a higher concurrency advances 1,000 groups", "sizes/every_group_is_served", timedOut, advancingOnePage},
	{"Read counts the bytes of each priority apart", "limits/largest_batch_fits", "one Read gave 9", func(p *patched) {
		p.onRead.after(func(req driver.ReadRequest, res *driver.ReadResult) {
			if n := len(res.Messages); res.More && res.Messages[0].Priority != res.Messages[n-1].Priority {
				req.Max -= n
				rest, _ := p.Driver.Read(context.Background(), req)
				res.Messages = append(res.Messages, rest.Messages...)
			}
		})
	}},
	{"Read sets no More between priorities", "limits/largest_batch_fits", "8 of 9 visible messages, and did not set More", settingMoreOnlyIf(samePriorityWaits)},
	{"Read sets More only between priorities", "limits/largest_batch_fits", "9 of 12 visible messages, and did not set More", settingMoreOnlyIf(func(read, waiting []driver.Message) bool {
		return !samePriorityWaits(read, waiting)
	})},
	{"Read sets More only above the limit", "limits/largest_batch_fits", "8 of 9 visible messages, and did not set More", settingMoreOnlyIf(func(read, _ []driver.Message) bool {
		_, excess := packResult(read)
		return len(excess) > 0
	})},
	{"Read fills its result with later, smaller bodies", "limits/largest_batch_fits", "Read passed over a large body", packingReads},
	{"Peek fills its page with later, smaller bodies", "limits/largest_batch_fits", "Archived = false gave the IDs", packingPeeks(false)},
	{"Peek fills a page of the archive with later, smaller bodies", "limits/largest_batch_fits", "Archived = true gave the IDs", packingPeeks(true)},
	{"Read does not count the bodies of heads", "limits/every_body_is_counted", "Read of new messages went on",
		readingPastTheLimit(func(_ driver.ReadRequest, m driver.Message) bool { return m.Headers[driver.GroupHeader] != "" })},
	{"Read does not count the bodies of messages with keys", "limits/every_body_is_counted", "Read of new messages went on",
		readingPastTheLimit(func(_ driver.ReadRequest, m driver.Message) bool { return m.Headers[driver.KeyHeader] != "" })},
	{"Read does not count the bodies of messages with notes", "limits/every_body_is_counted", "Read of messages that were read before went on",
		readingPastTheLimit(func(_ driver.ReadRequest, m driver.Message) bool { return m.Note != nil })},
	{"Read counts no bodies in a transaction", "limits/every_body_is_counted", "in a transaction went on", func(p *patched) {
		ignoringTransactions(p)
		readingPastTheLimit(func(req driver.ReadRequest, _ driver.Message) bool { return req.Tx != nil })(p)
	}},
	{"Peek does not count the bodies of followers", "limits/every_body_is_counted", "Peek of blocked messages went on",
		peekingPastTheLimit(func(m driver.Message) bool { return m.Blocked })},
	{"Peek does not count the bodies of messages with notes", "limits/every_body_is_counted", "Peek of messages that were read before went on",
		peekingPastTheLimit(func(m driver.Message) bool { return m.Note != nil })},
	{"Peek does not count the bodies of archived messages with notes", "limits/every_body_is_counted", "Peek of archived messages went on",
		peekingPastTheLimit(func(m driver.Message) bool { return m.Note != nil && !m.ArchivedAt.IsZero() })},
	{"a group has at most 255 heads", "sizes/long_group_is_served_whole", "blocked messages", withConcurrency("260", "255")},

	{"a read count has 8 bits", "integers/read_count_keeps_rising", "Read number 256", func(p *patched) {
		p.reading(func(m *driver.Message) { m.ReadCount %= 1 << 8 })
	}},
	{"the total wraps", "integers/ids_keep_rising", "Metrics gave", measuring(func(m *driver.MetricsResult) { m.Total %= 1 << 8 })},
	{"a read count is compared in 16 bits", "integers/every_bit_is_compared", "Held = true", func(p *patched) {
		p.settling(func(l *driver.Lease, _ driver.Message) { l.ReadCount = int(uint16(l.ReadCount)) })
	}},
	{"Peek's cursor has 32 bits", "integers/every_bit_is_compared", "Get", func(p *patched) {
		p.onPeek = func(ctx context.Context, req driver.PeekRequest) (driver.PeekResult, error) {
			high := req.After >> 32 << 32
			req.After -= high
			res, err := p.Driver.Peek(ctx, req)
			res.Messages = changed(res.Messages, func(m *driver.Message) { m.ID += high })
			return res, err
		}
	}},
	{"the age of a prune has 32 bits", "integers/every_duration_may_be_ten_years", "PruneArchive", func(p *patched) {
		p.onPruneArchive.before(func(req *driver.PruneArchiveRequest) { req.OlderThan = in32Bits(req.OlderThan) })
	}},
	{"a window has 32 bits", "integers/every_duration_may_be_ten_years", "the window of sent",
		changingKeys(func(k *driver.Key) { k.Window = in32Bits(k.Window) })},

	{"a body of 64 KiB or more shares the caller's slice", "ownership/messages_of_every_size_are_copied", "65536 bytes", sharingLargeBodies},
	{"messages share one note", "ownership/notes_are_copied", "scribbled", func(p *patched) {
		p.onRead.after(func(_ driver.ReadRequest, res *driver.ReadResult) { res.Messages[1].Note = res.Messages[0].Note })
	}},
	{"the cache hands out its own records", "ownership/records_are_copied", "wrote to earlier ones", func(p *patched) {
		var cached []driver.Record
		p.listing(func(req driver.PeekRequest, res *driver.PeekResult) {
			if req.MaxAge > 0 && cached == nil {
				cached = res.Records
			} else if req.MaxAge > 0 {
				res.Records = cached
			}
		})
	}},
	{"an optional key's header is deleted from the caller's map", "ownership/keys_are_copied", "Send changed message 1", func(p *patched) {
		p.onSend.after(func(req driver.SendRequest, _ *driver.SendResult) {
			for _, m := range req.Messages {
				if m.Key.Optional {
					delete(m.Headers, driver.KeyHeader)
				}
			}
		})
	}},
	{"records are cut from one buffer with no cap", "ownership/parts_of_a_result_are_apart", "in a listing of records, the bytes", func(p *patched) {
		p.listing(func(_ driver.PeekRequest, res *driver.PeekResult) {
			buffer := make([]byte, 0, 1<<10)
			for i, rec := range res.Records {
				buffer = append(buffer, rec.Value...)
				res.Records[i].Value = buffer[len(buffer)-len(rec.Value):]
			}
		})
	}},
	{"Read cuts bodies from one buffer in ID order with no cap", "ownership/parts_of_a_result_are_apart", "in Read, the bytes", func(p *patched) {
		p.onRead.after(func(_ driver.ReadRequest, res *driver.ReadResult) {
			buffer := make([]byte, 0, 1<<10)
			for i, m := range slices.Backward(res.Messages) {
				buffer = append(buffer, m.Body...)
				res.Messages[i].Body = buffer[len(buffer)-len(m.Body):]
			}
		})
	}},
	{"messages without headers share one empty map", "ownership/parts_of_a_result_are_apart", "shares its headers", func(p *patched) {
		empty := map[string]string{}
		p.peeking(func(m *driver.Message) {
			if len(m.Headers) == 0 {
				m.Headers = empty
			}
		})
	}},
	{"Send reuses its slice of IDs", "ownership/results_outlast_later_calls", "a later Send changed", func(p *patched) {
		var buffer []int64
		p.onSend.after(func(_ driver.SendRequest, res *driver.SendResult) {
			buffer = append(buffer[:0], res.IDs...)
			res.IDs = buffer
		})
	}},
}

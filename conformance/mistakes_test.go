package conformance

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/oneq-go/queue/driver"
)

// mistake is a driver that is broken in one way that real drivers have been.
type mistake struct {
	name string
	// rule must catch it, with a message that has the words in found.
	rule  string
	found string
	plant func(*patched)
}

// timedOut is part of the failure message of a rule that timed out.
const timedOut = "in vain"

func withoutHeaders(drop func(key, value string) bool) func(*patched) {
	return func(p *patched) {
		p.storing(func(m *driver.Outgoing) {
			m.Headers = maps.Clone(m.Headers)
			maps.DeleteFunc(m.Headers, drop)
		})
	}
}

func sortingReads(compare func(a, b driver.Message) int) func(*patched) {
	return func(p *patched) {
		p.onRead.after(func(_ driver.ReadRequest, res *driver.ReadResult) { slices.SortFunc(res.Messages, compare) })
	}
}

func measuring(change func(*driver.MetricsResult)) func(*patched) {
	return func(p *patched) {
		p.onMetrics.after(func(_ driver.MetricsRequest, res *driver.MetricsResult) { change(res) })
	}
}

func byID(a, b driver.Message) int { return cmp.Compare(a.ID, b.ID) }

func matchingByID(p *patched) {
	p.settling(func(l *driver.Lease, stored driver.Message) { l.ReadCount = stored.ReadCount })
}

func ignoringTokens(p *patched) {
	p.settling(func(l *driver.Lease, stored driver.Message) { l.Token = stored.Token })
}

func alwaysHeld(p *patched) {
	p.onDelete.after(func(_ driver.SettleRequest, res *driver.SettleResult) {
		res.Held = slices.Repeat([]bool{true}, len(res.Held))
	})
}

func unreadBySetVisibility(p *patched) {
	p.onUnread = func(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
		return p.Driver.SetVisibility(ctx, driver.SetVisibilityRequest{Queue: req.Queue, Leases: req.Leases})
	}
}

func claimingInTwoSteps(p *patched) {
	p.onRead = func(ctx context.Context, req driver.ReadRequest) (driver.ReadResult, error) {
		selected := slices.DeleteFunc(p.stored(req.Queue), func(m driver.Message) bool { return m.ReadCount > 0 })
		time.Sleep(5 * tick)
		_, err := p.Driver.Read(ctx, req)
		return driver.ReadResult{Messages: changed(selected[:min(len(selected), req.Max)], func(m *driver.Message) { m.ReadCount++ })}, err
	}
}

// publishingBySend copies to each subscription in turn, and calls between after each.
func publishingBySend(p *patched, subs func(topic string) []driver.Subscription, between func(context.Context) error) {
	p.onPublish = func(ctx context.Context, req driver.PublishRequest) (res driver.PublishResult, err error) {
		for _, sub := range subs(req.Topic) {
			_, err = p.Driver.Send(context.WithoutCancel(ctx), driver.SendRequest{Queue: sub.Queue, Messages: req.Messages})
			if errors.Is(err, driver.ErrNoQueue) {
				continue
			}
			if err = cmp.Or(err, between(ctx)); err != nil {
				return res, err
			}
		}
		return res, nil
	}
}

var mistakes = []mistake{
	{"a body ends at its first NUL", "content/body_is_exact", "gave the body", func(p *patched) {
		p.storing(func(m *driver.Outgoing) { m.Body, _, _ = bytes.Cut(m.Body, []byte{0}) })
	}},
	{"a body is stored as text", "content/body_is_exact", "gave the body", func(p *patched) {
		p.storing(func(m *driver.Outgoing) { m.Body = bytes.ToValidUTF8(m.Body, []byte("?")) })
	}},
	{"JSON is compacted", "content/json_keeps_its_spelling", "gave the body", func(p *patched) {
		p.storing(func(m *driver.Outgoing) {
			if compact := new(bytes.Buffer); json.Compact(compact, m.Body) == nil {
				m.Body = compact.Bytes()
			}
		})
	}},
	{"header keys ignore case", "content/headers_are_exact", "gave the headers",
		withoutHeaders(func(key, _ string) bool { return key != strings.ToLower(key) })},
	{"empty headers are lost", "content/headers_are_exact", "gave the headers",
		withoutHeaders(func(_, value string) bool { return value == "" })},
	{"a Read resets the enqueue time", "content/fields_are_kept", "EnqueuedAt after a Read", func(p *patched) {
		p.reading(func(m *driver.Message) { m.EnqueuedAt = time.Now() })
	}},
	{"the sender's slice is kept", "content/requests_are_not_shared", "reused its buffers", func(p *patched) {
		p.onSend.after(func(req driver.SendRequest, res *driver.SendResult) { p.notes.Store(res.IDs[0], req.Messages[0].Body) })
		p.reading(func(m *driver.Message) {
			body, _ := p.notes.Load(m.ID)
			m.Body = body.([]byte)
		})
	}},
	{"bodies are cut from one buffer", "content/results_are_not_shared", "wrote to earlier results", func(p *patched) {
		buffer := make([]byte, 0, 1024)
		p.reading(func(m *driver.Message) {
			buffer = append(buffer, m.Body...)
			m.Body = buffer[len(buffer)-len(m.Body):]
		})
	}},

	{"Send returns before it stores", "send/is_stored_on_return", "Read was empty", func(p *patched) {
		var pending driver.SendRequest
		p.onSend = func(ctx context.Context, req driver.SendRequest) (_ driver.SendResult, err error) {
			if pending, req = req, pending; req.Queue != "" {
				_, err = p.Driver.Send(ctx, req)
			}
			return driver.SendResult{IDs: []int64{1}}, err
		}
	}},
	{"leases are lost on reopening", "send/survives_restart", "a restart changed the queue", func(p *patched) {
		for _, name := range p.names() {
			p.hideFor(name, 0, leases(slices.DeleteFunc(p.stored(name), func(m driver.Message) bool { return m.ReadCount == 0 })...))
		}
	}},
	{"a batch shows in parts", "send/batch_is_whole", "at a time", func(p *patched) {
		p.onMetrics.after(func(driver.MetricsRequest, *driver.MetricsResult) { p.noteObservation() })
		p.sendInTwo(func(ctx context.Context) error {
			p.awaitObservations(ctx, 2)
			return nil
		})
	}},
	{"a cancelled batch is torn", "send/interrupted_batch_is_whole_or_absent", "at a time", func(p *patched) { p.sendInTwo(outlast) }},
	{"a lost reply is called not stored", "send/interrupted_batch_is_whole_or_absent", "by Send's answers", func(p *patched) {
		p.onSend = func(ctx context.Context, req driver.SendRequest) (driver.SendResult, error) {
			_, err := p.Driver.Send(context.WithoutCancel(ctx), req)
			return driver.SendResult{}, errors.Join(driver.ErrNotStored, err, outlast(ctx))
		}
	}},
	{"IDs come back out of order", "send/ids_rise", "came after", func(p *patched) {
		p.onSend.after(func(_ driver.SendRequest, res *driver.SendResult) { slices.Reverse(res.IDs) })
	}},
	{"Purge resets the IDs", "send/ids_are_not_reused", "came after", func(p *patched) {
		p.onPurge.after(func(req driver.PurgeRequest, _ *driver.PurgeResult) { p.remake(req.Queue) })
	}},
	{"IDs restart from the greatest one stored", "send/ids_are_not_reused_after_restart", "came after", func(p *patched) {
		for _, name := range p.names() {
			if len(p.stored(name)) == 0 {
				p.remake(name)
			}
		}
	}},
	{"IDs are read from a shared counter afterwards", "send/concurrent_ids_are_right", "which is that of", func(p *patched) {
		p.onSend.after(func(req driver.SendRequest, res *driver.SendResult) {
			time.Sleep(5 * tick)
			stored := p.stored(req.Queue)
			res.IDs = each(stored[len(stored)-len(res.IDs):], func(m driver.Message) int64 { return m.ID })
		})
	}},

	{"leases are cut to whole seconds", "read/lease_is_never_cut_short", "too early", func(p *patched) {
		p.onRead.before(func(req *driver.ReadRequest) { req.Visibility = req.Visibility.Truncate(time.Second) })
	}},
	{"a delay is reported but not kept", "read/delay_is_never_cut_short", "was read after", func(p *patched) {
		p.onSend.after(func(req driver.SendRequest, _ *driver.SendResult) {
			stored := p.stored(req.Queue)
			p.notes.Store(req.Queue, stored[0].VisibleAt)
			p.hideFor(req.Queue, 0, leases(stored...))
		})
		p.onPeek.after(func(req driver.PeekRequest, res *driver.PeekResult) {
			due, _ := p.notes.Load(req.Queue)
			res.Messages = changed(res.Messages, func(m *driver.Message) { m.VisibleAt = due.(time.Time) })
		})
	}},
	{"SetVisibility always releases", "read/retry_delay_is_never_cut_short", "too early", func(p *patched) {
		p.onSetVisibility.before(func(req *driver.SetVisibilityRequest) { req.Visibility = 0 })
	}},
	{"Read only looks", "read/hides_what_it_returns", "Read gave", func(p *patched) {
		p.onRead.after(func(req driver.ReadRequest, res *driver.ReadResult) {
			_, _ = p.Driver.Unread(context.Background(), driver.SettleRequest{Queue: req.Queue, Leases: leases(res.Messages...)})
		})
	}},
	{"Read gives the count from before it", "read/counts_deliveries", "read count 0", func(p *patched) {
		p.reading(func(m *driver.Message) { m.ReadCount-- })
	}},
	{"only a running reader's timer ends a lease", "read/returns_after_restart", timedOut, func(p *patched) {
		for _, name := range p.names() {
			p.hideFor(name, forever, leases(p.stored(name)...))
		}
	}},
	{"Read claims more than it returns", "read/max_is_a_ceiling", "Metrics gave", func(p *patched) {
		p.onRead.after(func(req driver.ReadRequest, _ *driver.ReadResult) { _, _ = p.Driver.Read(context.Background(), req) })
	}},
	{"no rows is an error", "read/nothing_is_no_error", "no rows", func(p *patched) {
		p.onRead = func(ctx context.Context, req driver.ReadRequest) (driver.ReadResult, error) {
			res, err := p.Driver.Read(ctx, req)
			if err == nil && len(res.Messages) == 0 {
				err = errors.New("no rows")
			}
			return res, err
		}
	}},
	{"a cursor never goes back", "read/finds_what_is_visible", "Read was empty", func(p *patched) {
		var cursor int64
		p.onRead.after(func(_ driver.ReadRequest, res *driver.ReadResult) {
			res.Messages = slices.DeleteFunc(res.Messages, func(m driver.Message) bool { return m.ID <= cursor })
			for _, m := range res.Messages {
				cursor = max(cursor, m.ID)
			}
		})
	}},
	{"Watch never wakes", "read/watch_wakes", timedOut, func(p *patched) {
		p.features.Watch = true
		p.onWatch = func(context.Context, driver.WatchRequest) (driver.WatchResult, error) {
			return driver.WatchResult{Stop: func() {}}, nil
		}
	}},
	{"a polling Watch wakes only on a Send", "read/polling_watch_misses_nothing", timedOut, func(p *patched) {
		p.features.Watch = true
		p.onRead.after(func(_ driver.ReadRequest, res *driver.ReadResult) { res.PollID = 1 })
		p.onWatch = func(_ context.Context, req driver.WatchRequest) (driver.WatchResult, error) {
			p.notes.Store("wake", req.Wake)
			return driver.WatchResult{Stop: func() {}, PollID: 1}, nil
		}
		p.onSend.after(func(driver.SendRequest, *driver.SendResult) {
			wake, _ := p.notes.Load("wake")
			wake.(func())()
		})
	}},
	{"DryRun is declared and ignored", "names/dry_run_changes_nothing", "only a dry run named", func(p *patched) { p.features.DryRun = true }},
	{"CheckHealth is declared and missing", "errors/ping_tells_of_the_store", "Ping failed", func(p *patched) { p.features.CheckHealth = true }},
	{"NoWait calls every message locked", "transactions/no_wait_names_the_locked", "as locked, want only", func(p *patched) {
		p.features.Tx, p.features.NoWait = true, true
		p.onDelete = func(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
			if req.NoWait {
				return driver.SettleResult{}, &driver.LockedError{IDs: each(req.Leases, func(l driver.Lease) int64 { return l.ID })}
			}
			return p.Driver.Delete(ctx, req)
		}
	}},
	{"one locked message locks its queue", "transactions/locked_message_delays_no_other", timedOut, func(p *patched) {
		p.features.Tx, p.features.NoWait = true, true
		p.onDelete = func(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
			if req.NoWait {
				return driver.SettleResult{}, &driver.LockedError{}
			}
			return p.Driver.Delete(ctx, req)
		}
	}},
	{"Move reports the old IDs", "dead_letters/move_reports_the_new_ids", "Move gave the IDs", func(p *patched) {
		p.onMove.after(func(req driver.MoveRequest, res *driver.SettleResult) {
			res.IDs = each(req.Leases, func(l driver.Lease) int64 { return l.ID })
		})
	}},
	{"a claim selects, then updates", "read/one_owner_at_a_time", "delivered twice", claimingInTwoSteps},

	{"IDs are ordered as text", "order/is_that_of_sending", "Read gave",
		sortingReads(func(a, b driver.Message) int { return cmp.Compare(fmt.Sprint(a.ID), fmt.Sprint(b.ID)) })},
	{"a batch is returned by ID, not priority", "order/urgent_comes_first", "Read gave", sortingReads(byID)},
	{"a returned message keeps its old place", "order/returned_takes_its_turn", "Read gave", sortingReads(byID)},
	{"each receipt is released in a statement of its own", "order/ties_go_by_id", "Read gave", func(p *patched) {
		p.onSetVisibility.after(func(req driver.SetVisibilityRequest, _ *driver.SettleResult) {
			for i := range req.Leases {
				time.Sleep(tick)
				p.hideFor(req.Queue, req.Visibility, req.Leases[i:i+1])
			}
		})
	}},

	{"SetVisibility adds to the lease", "receipts/survive_set_visibility", "too late", func(p *patched) {
		p.onSetVisibility.before(func(req *driver.SetVisibilityRequest) {
			req.Visibility += time.Until(p.find(req.Queue, req.Leases[0].ID).VisibleAt)
		})
	}},
	{"a receipt expires with its lease", "receipts/hold_past_the_lease", "Delete failed", func(p *patched) {
		p.settling(func(l *driver.Lease, stored driver.Message) {
			if time.Now().After(stored.VisibleAt) {
				l.Token++
			}
		})
	}},
	{"a receipt is matched by ID alone", "receipts/stale_after_another_read", "from before another Read", matchingByID},
	{"Delete does not count its rows", "receipts/stale_once_gone", "of a deleted message", alwaysHeld},
	{"a lease has no token", "receipts/stale_after_recreation", "from before a Drop", ignoringTokens},
	{"leases do not differ between queues", "receipts/stale_on_another_queue", "of another queue", ignoringTokens},
	{"an ID is cut to 32 bits", "receipts/any_lease_may_be_stale", "in place of", func(p *patched) {
		p.settling(func(l *driver.Lease, _ driver.Message) { l.ID = int64(int32(l.ID)) })
	}},
	{"the token is drawn at each opening", "receipts/survive_restart", "SetVisibility failed", func(p *patched) {
		opening := rand.Uint64()
		p.reading(func(m *driver.Message) { m.Token ^= opening })
		p.settling(func(l *driver.Lease, _ driver.Message) { l.Token ^= opening })
	}},
	{"outcomes come in the store's order", "receipts/batch_names_the_stale", "stale, want", func(p *patched) {
		p.onDelete.before(func(req *driver.SettleRequest) {
			req.Leases = slices.SortedFunc(slices.Values(req.Leases), func(a, b driver.Lease) int { return cmp.Compare(a.ID, b.ID) })
		})
	}},
	{"Delete checks, then deletes by ID", "receipts/delete_or_read_wins", "Delete won: true, and Read won: true", func(p *patched) {
		p.onRead.before(func(*driver.ReadRequest) { time.Sleep(tick) })
		p.onDelete.before(func(req *driver.SettleRequest) {
			if p.find(req.Queue, req.Leases[0].ID).Lease == req.Leases[0] {
				time.Sleep(20 * tick)
				req.Leases = leases(p.stored(req.Queue)...)
			}
		})
	}},
	{"two Deletes both succeed", "receipts/settle_once", "one lease held", alwaysHeld},

	{"the archive has no headers", "archive/keeps_every_field", "gave the headers", func(p *patched) {
		p.peeking(func(m *driver.Message) {
			if !m.ArchivedAt.IsZero() {
				m.Headers = nil
			}
		})
	}},
	{"Archive deletes, then inserts", "archive/is_atomic", "in neither place", func(p *patched) {
		p.onArchive = func(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
			p.notes.Store(req.Leases[0].ID, "in transit")
			p.awaitObservations(ctx, 40)
			return p.Driver.Archive(ctx, req)
		}
		p.onPeek.after(func(req driver.PeekRequest, res *driver.PeekResult) {
			res.Messages = slices.DeleteFunc(res.Messages, func(m driver.Message) bool {
				_, gone := p.notes.Load(m.ID)
				return gone && !req.Archived
			})
			p.noteObservation()
		})
	}},
	{"Peek leaves out hidden messages", "archive/peek_pages_by_id", "Peek, 5 at a time", func(p *patched) {
		p.onPeek.after(func(_ driver.PeekRequest, res *driver.PeekResult) {
			res.Messages = slices.DeleteFunc(res.Messages, func(m driver.Message) bool { return m.VisibleAt.After(res.Now) })
		})
	}},
	{"Purge empties the archive too", "archive/purge_spares_archive_and_total", "Peek of the archive", func(p *patched) {
		p.onPurge.after(func(req driver.PurgeRequest, _ *driver.PurgeResult) { p.remake(req.Queue) })
	}},
	{"PruneArchive ignores the age", "archive/prune_goes_by_time_of_archiving", "too recent", func(p *patched) {
		p.onPruneArchive.before(func(req *driver.PruneArchiveRequest) { req.OlderThan = 0 })
	}},
	{"Drop only empties", "archive/drop_removes_everything", "List still has", func(p *patched) {
		p.onDrop = func(_ context.Context, req driver.DropRequest) (driver.DropResult, error) {
			p.empty(req.Queue)
			return driver.DropResult{}, nil
		}
	}},

	{"delayed counts as in flight", "metrics/counts_each_state", "Metrics gave",
		measuring(func(m *driver.MetricsResult) { m.InFlight, m.Delayed = m.InFlight+m.Delayed, 0 })},
	{"Total counts what is left", "metrics/total_counts_every_send", "Metrics gave",
		measuring(func(m *driver.MetricsResult) { m.Total = m.Visible + m.Delayed + m.InFlight })},
	{"oldest and newest are swapped", "metrics/ages_span_the_queue", "OldestAge",
		measuring(func(m *driver.MetricsResult) { m.Oldest, m.Newest = m.Newest, m.Oldest })},
	{"the oldest visible age goes by enqueue time", "metrics/oldest_visible_age_ignores_hidden_time", "OldestVisibleAge",
		measuring(func(m *driver.MetricsResult) {
			if m.Visible > 0 {
				m.OldestVisible = m.Oldest
			}
		})},
	{"local time is read as UTC", "metrics/scraped_at_is_the_present", "this machine's time",
		measuring(func(m *driver.MetricsResult) { m.Now = m.Now.Add(2 * time.Hour) })},
	{"each count is a query of its own", "metrics/is_one_instant", "none delayed", func(p *patched) {
		p.onMetrics.after(func(req driver.MetricsRequest, res *driver.MetricsResult) {
			p.noteObservation()
			time.Sleep(5 * tick)
			later, _ := p.Driver.Metrics(context.Background(), req)
			res.InFlight = later.InFlight
		})
		p.onRead = func(ctx context.Context, req driver.ReadRequest) (driver.ReadResult, error) {
			p.awaitObservations(ctx, 1)
			defer p.awaitObservations(ctx, 1)
			return p.Driver.Read(ctx, req)
		}
	}},

	{"long names are cut short", "names/portable_names_are_distinct", "Read gave", func(p *patched) {
		cut := func(name *string) { *name = (*name)[:min(len(*name), 40)] }
		p.onCreate.before(func(req *driver.CreateRequest) { cut(&req.Queue) })
		p.onSend.before(func(req *driver.SendRequest) { cut(&req.Queue) })
		p.onRead.before(func(req *driver.ReadRequest) { cut(&req.Queue) })
	}},
	{"Purge deletes by prefix", "names/queues_are_independent", "work on another queue", func(p *patched) {
		p.onPurge.after(func(req driver.PurgeRequest, _ *driver.PurgeResult) {
			for _, name := range p.names() {
				if strings.HasPrefix(name, req.Queue) {
					p.empty(name)
				}
			}
		})
	}},
	{"names ignore trailing spaces", "names/stay_text", "want ErrNoQueue or ErrInvalid", func(p *patched) {
		p.features.ForeignNames = true
		p.onSend.before(func(req *driver.SendRequest) { req.Queue = strings.TrimRight(req.Queue, " ") })
	}},
	{"Create starts afresh", "names/create_is_idempotent", "a second Create changed", func(p *patched) {
		p.onCreate.before(func(req *driver.CreateRequest) { p.remake(req.Queue) })
	}},
	{"Send creates its queue", "names/missing_queue_is_reported", "Send on a missing queue", func(p *patched) {
		p.onSend.before(func(req *driver.SendRequest) {
			_, _ = p.Driver.Create(context.Background(), driver.CreateRequest{Queue: req.Queue})
		})
	}},
	{"a queue is known to exist for good", "names/drop_is_seen_everywhere", "Read on a missing queue", func(p *patched) {
		var known bool
		p.onRead = func(ctx context.Context, req driver.ReadRequest) (driver.ReadResult, error) {
			res, err := p.Driver.Read(ctx, req)
			if known = known || err == nil; known {
				err = nil
			}
			return res, err
		}
	}},

	{"Send ignores the transaction", "transactions/send_follows_the_outcome", "Peek of the queue", func(p *patched) { p.features.Tx = true }},
	{"Delete ignores the transaction", "transactions/settling_follows_the_outcome", "rolled back changed", func(p *patched) { p.features.Tx = true }},

	{"Publish ignores selectors", "topics/selectors_pick_their_shares", "Metrics gave", func(p *patched) {
		p.onPublish.before(func(req *driver.PublishRequest) {
			pick := req.Select
			req.Select = func(string) []int { return pick("") }
		})
	}},
	{"a selector is cut to 255 bytes", "topics/subscriptions_are_stored_exactly", "Subscriptions gave", func(p *patched) {
		p.onSubscribe = func(ctx context.Context, req driver.SubscribeRequest) (driver.SubscribeResult, error) {
			given := req.Subscription
			req.Subscription.Selector = given.Selector[:min(len(given.Selector), 255)]
			_, err := p.Driver.Subscribe(ctx, req)
			return driver.SubscribeResult{Subscription: given}, err
		}
	}},
	{"Subscribe always replaces", "topics/subscribing_again_discards_nothing", "succeeded on a queue", func(p *patched) {
		p.onSubscribe.before(func(req *driver.SubscribeRequest) { req.Replace = true })
	}},
	{"Unsubscribe discards the backlog", "topics/unsubscribe_keeps_the_backlog", "Read was empty", func(p *patched) {
		p.onUnsubscribe.before(func(req *driver.UnsubscribeRequest) { p.empty(req.Queue) })
	}},
	{"subscriptions are cached", "topics/changes_are_seen_everywhere", "Read was empty", func(p *patched) {
		var cached []driver.Subscription
		publishingBySend(p, func(topic string) []driver.Subscription {
			if cached == nil {
				cached = p.subscriptions(topic)
			}
			return cached
		}, context.Context.Err)
	}},
	{"Publish commits for each queue", "topics/publish_is_all_or_none", timedOut, func(p *patched) {
		publishingBySend(p, func(topic string) []driver.Subscription {
			return slices.SortedFunc(slices.Values(p.subscriptions(topic)), func(a, b driver.Subscription) int { return cmp.Compare(a.Queue, b.Queue) })
		}, outlast)
	}},

	{"a renewal changes nothing", "consuming/long_handler_runs_once", "was lost while its handler ran", func(p *patched) {
		p.onSetVisibility = func(_ context.Context, req driver.SetVisibilityRequest) (driver.SettleResult, error) {
			return driver.SettleResult{Held: slices.Repeat([]bool{true}, len(req.Leases))}, nil
		}
	}},
	{"the core's headers are dropped", "dead_letters/after_exactly_max_attempts", "no failure record", func(p *patched) {
		p.features.Move = false
		withoutHeaders(func(key, _ string) bool { return strings.HasPrefix(key, "oneq-") })(p)
	}},
	{"Move copies stale messages too", "dead_letters/move_needs_the_lease", "Metrics gave", func(p *patched) {
		p.onMove = func(ctx context.Context, req driver.MoveRequest) (driver.SettleResult, error) {
			_, err := p.Driver.Send(ctx, driver.SendRequest{Queue: req.To, Messages: req.Messages})
			res, deleteErr := p.Driver.Delete(ctx, driver.SettleRequest{Queue: req.Queue, Leases: req.Leases})
			return res, cmp.Or(err, deleteErr)
		}
	}},
	{"Move deletes before it finds the target missing", "dead_letters/move_needs_both_queues", "a Move that failed changed", func(p *patched) {
		p.onMove.before(func(req *driver.MoveRequest) { p.empty(req.Queue) })
	}},
	{"Move sends, then deletes", "dead_letters/move_is_atomic", "in both places", func(p *patched) {
		p.onPeek.after(func(driver.PeekRequest, *driver.PeekResult) { p.noteObservation() })
		p.onMove = func(ctx context.Context, req driver.MoveRequest) (driver.SettleResult, error) {
			_, err := p.Driver.Send(ctx, driver.SendRequest{Queue: req.To, Messages: req.Messages})
			p.awaitObservations(ctx, 40)
			res, deleteErr := p.Driver.Delete(ctx, driver.SettleRequest{Queue: req.Queue, Leases: req.Leases})
			return res, cmp.Or(err, deleteErr)
		}
	}},
	{"only a read message can be deleted", "moving/peek_gives_a_lease", "Delete with Peek's leases", func(p *patched) {
		p.settling(func(l *driver.Lease, _ driver.Message) {
			if l.ReadCount == 0 {
				l.Token++
			}
		})
	}},
	{"Peek has no clock", "moving/peek_gives_the_time", "Peek's Now", func(p *patched) {
		p.onPeek.after(func(_ driver.PeekRequest, res *driver.PeekResult) { res.Now = time.Time{} })
	}},

	{"Delete ignores its context", "errors/ended_context_is_honoured", "Delete with an ended context", func(p *patched) {
		p.onDelete = func(_ context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
			return p.Driver.Delete(context.Background(), req)
		}
	}},
	{"a claim takes first and leases afterwards", "errors/interrupted_calls_strand_nothing", timedOut, func(p *patched) {
		p.onRead = func(ctx context.Context, req driver.ReadRequest) (driver.ReadResult, error) {
			if _, limited := ctx.Deadline(); !limited {
				return p.Driver.Read(ctx, req)
			}
			req.Visibility = tenYears
			_, err := p.Driver.Read(context.Background(), req)
			return driver.ReadResult{}, cmp.Or(err, outlast(ctx))
		}
	}},
	{"Close loses the last write", "closing/finishes_accepted_work", "sorted by body", func(p *patched) {
		p.close = func() error {
			for _, name := range p.names() {
				stored := p.stored(name)
				_, _ = p.Driver.Delete(context.Background(), driver.SettleRequest{Queue: name, Leases: leases(stored[max(0, len(stored)-1):]...)})
			}
			return nil
		}
	}},
	{"Close closes the caller's pool", "closing/spares_other_clients", "pool is closed", func(p *patched) {
		p.close = func() error {
			p.notes.Store("closed", true)
			return nil
		}
		p.onDelete = func(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
			if _, closed := p.notes.Load("closed"); closed {
				return driver.SettleResult{}, errors.New("the pool is closed")
			}
			return p.Driver.Delete(ctx, req)
		}
	}},
	{"a janitor outlives Close", "closing/leaves_no_goroutine", timedOut, func(p *patched) {
		go func() { <-p.ended.Done() }()
	}},
	{"the format's version is not checked", "formats/newer_is_refused", "a queue was created", func(*patched) {}},

	{"Unread keeps the read count", "grouping/unread_restores_the_message", "a second Unread", unreadBySetVisibility},
	{"Unread goes to the back", "grouping/unread_goes_back_to_the_front", "Read gave", unreadBySetVisibility},
	{"Unread matches by ID alone", "grouping/unread_needs_the_lease", "Unread gave Held", matchingByID},
	{"one client's Reads are taken to come in turn", "grouping/large_reads_share_no_message", "delivered twice", claimingInTwoSteps},

	{"Read goes by Max alone", "limits/largest_batch_fits", "one Read gave 9", func(p *patched) {
		p.onRead.after(func(req driver.ReadRequest, res *driver.ReadResult) {
			req.Max -= len(res.Messages)
			rest, _ := p.Driver.Read(context.Background(), req)
			res.Messages = append(res.Messages, rest.Messages...)
		})
	}},
	{"a body is cut to a megabyte", "limits/largest_message_fits", "gave the body", func(p *patched) {
		p.storing(func(m *driver.Outgoing) { m.Body = m.Body[:min(len(m.Body), 1<<20)] })
	}},
	{"a batch takes a parameter for each field", "limits/longest_batch_fits", "too many parameters", func(p *patched) {
		p.onSend = func(ctx context.Context, req driver.SendRequest) (driver.SendResult, error) {
			if 4*len(req.Messages) > 32766 {
				return driver.SendResult{}, errors.New("too many parameters")
			}
			return p.Driver.Send(ctx, req)
		}
	}},
	{"milliseconds overflow 32 bits", "limits/ten_years_fit", "too early", func(p *patched) {
		p.storing(func(m *driver.Outgoing) { m.Delay = time.Duration(uint32(m.Delay/tick)) * tick })
	}},

	{"Archive loses a message that was read twice", "model/random_calls_follow_the_contract", lastCalls, losingRereadArchives},
	{"a stale receipt can still extend", "history/concurrent_calls_are_linearizable", "no order of these calls", func(p *patched) {
		p.onSetVisibility.after(func(_ driver.SetVisibilityRequest, res *driver.SettleResult) { res.Held[0] = true })
	}},
}

func losingRereadArchives(p *patched) {
	p.onArchive = func(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
		if slices.ContainsFunc(req.Leases, func(l driver.Lease) bool { return l.ReadCount > 1 }) {
			return p.Driver.Delete(ctx, req)
		}
		return p.Driver.Archive(ctx, req)
	}
}

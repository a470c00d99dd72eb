package conformance

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/oneq-go/queue/driver"
)

// renamingGroups has the group of each sent message changed.
func renamingGroups(rename func(string) string) func(*patched) {
	return func(p *patched) {
		p.storing(func(m *driver.Outgoing) {
			if m.Group != "" {
				m.Group = rename(m.Group)
			}
		})
	}
}

// keepingGroupsInTheClient gives each driver groups of its own, as a lock in the process would.
func keepingGroupsInTheClient(p *patched) {
	own := uniqueName()
	renamingGroups(func(group string) string { return group + own })(p)
}

func holdingGroups(hold func(driver.SettleRequest) bool) func(*patched) {
	return func(p *patched) {
		p.onDelete.before(func(req *driver.SettleRequest) { req.HoldGroup = hold(*req) })
	}
}

// neverPromoting leaves a deleted head's place taken until the end of its lease.
var neverPromoting = holdingGroups(func(driver.SettleRequest) bool { return true })

func neverPromotingAfterTransactions(p *patched) {
	committingAtOnce(p)
	holdingGroups(func(req driver.SettleRequest) bool { return req.Tx != nil })(p)
}

// withConcurrency stores another group concurrency than the one that it is given.
func withConcurrency(from, to string) func(*patched) {
	return func(p *patched) {
		p.onSend.before(func(req *driver.SendRequest) {
			if req.Swap != nil {
				req.Swap = new(*req.Swap)
				req.Swap.Record.Value = []byte(strings.Replace(string(req.Swap.Record.Value), `"group_concurrency":`+from, `"group_concurrency":`+to, 1))
			}
		})
	}
}

// requeueing sends a message again, at its group's tail, where it should change the visibility.
func requeueing(when func(driver.SetVisibilityRequest) bool) func(*patched) {
	return func(p *patched) {
		p.onSetVisibility.after(func(req driver.SetVisibilityRequest, _ *driver.SettleResult) {
			if m := p.find(req.Queue, req.Leases[0].ID); when(req) {
				out := driver.Outgoing{Body: m.Body, Headers: m.Headers, Delay: req.Visibility, Group: m.Headers[driver.GroupHeader]}
				_, _ = p.Driver.Send(context.Background(), driver.SendRequest{Queue: req.Queue, Messages: []driver.Outgoing{out}})
				_, _ = p.Driver.Delete(context.Background(), driver.SettleRequest{Queue: req.Queue, Leases: leases(m)})
			}
		})
	}
}

func (p *patched) settings(name string) driver.Record {
	res, _ := p.Driver.Peek(context.Background(), driver.PeekRequest{Queue: name, List: driver.ListRecords, Name: driver.SettingsRecord, Max: 1})
	return append(res.Records, driver.Record{Name: driver.SettingsRecord, Version: 1})[0]
}

// movingWithTheSourcesConcurrency gives the destination of a Move the settings of its source.
func movingWithTheSourcesConcurrency(p *patched) {
	p.onMove.before(func(req *driver.MoveRequest) {
		if from := p.settings(req.Queue); len(from.Value) > 0 {
			_, _ = p.Driver.Send(context.Background(), driver.SendRequest{Queue: req.To, Swap: &driver.Swap{Record: from}})
		}
	})
}

// demotingAtOpen keeps from Read the heads that are beyond the concurrency when the driver is opened.
func demotingAtOpen(p *patched) {
	for _, name := range p.names() {
		seen, concurrency := map[string]int{}, driver.GroupConcurrency(p.settings(name).Value)
		for _, m := range p.stored(name) {
			group := m.Headers[driver.GroupHeader]
			if seen[group]++; seen[group] > concurrency && !m.Blocked {
				p.hideFor(name, forever, leases(m))
			}
		}
	}
}

// publishingWithoutAdvancing leaves the place taken of a head that Publish replaces from outside its group.
func publishingWithoutAdvancing(p *patched) {
	p.onPublish.before(func(req *driver.PublishRequest) {
		name, out := p.subscriptions(req.Topic)[0].Queue, req.Messages[0]
		for _, m := range p.stored(name) {
			if out.Key.Replace && out.Key.Name == m.Headers[driver.KeyHeader] && out.Group != m.Headers[driver.GroupHeader] {
				p.hideFor(name, forever, leases(m))
				_, _ = p.Driver.Delete(context.Background(), driver.SettleRequest{Queue: name, Leases: leases(m), HoldGroup: true})
			}
		}
	})
}

func oldestBlockedByVisibility(p *patched) {
	p.onMetrics.after(func(req driver.MetricsRequest, res *driver.MetricsResult) {
		if followers := p.followers(req.Queue); len(followers) > 0 {
			res.OldestBlocked = slices.MinFunc(followers, func(a, b driver.Message) int { return a.VisibleAt.Compare(b.VisibleAt) }).EnqueuedAt
		}
	})
}

var groupMistakes = []mistake{
	{"a group has one hold at most", "groups/each_cancel_keeps_one_slot", "Read gave", func(p *patched) {
		holdingGroups(func(req driver.SettleRequest) bool {
			_, again := p.notes.LoadOrStore("held", true)
			return req.HoldGroup && !again
		})(p)
	}},
	{"the holds of one Delete end with its first lease", "groups/holds_of_one_call_end_apart", "Read after the short leases", func(p *patched) {
		p.onDelete.before(func(req *driver.SettleRequest) {
			p.hideFor(req.Queue, max(0, time.Until(p.find(req.Queue, req.Leases[0].ID).VisibleAt)), req.Leases)
		})
	}},
	{"the holds of one Delete end with its longest lease", "groups/holds_of_one_call_end_apart", timedOut, func(p *patched) {
		p.onDelete.before(func(req *driver.SettleRequest) { p.hideFor(req.Queue, forever, req.Leases) })
	}},
	{"Move uses the concurrency of its source", "groups/each_queue_has_its_concurrency", "sorted by body", movingWithTheSourcesConcurrency},
	{"Open takes the lowest IDs for the heads", "groups/concurrency_survives_restart", "Read was empty", demotingAtOpen},
	{"Publish does not advance the group of a replaced head", "groups/replacement_joins_the_tail", "after Publish replaced its head", publishingWithoutAdvancing},
	{"the oldest blocked message is the one that is due first", "groups/are_counted", "OldestBlockedAge", oldestBlockedByVisibility},
	{"a Delete advances nothing", "groups/promotion_wakes_a_reader", timedOut, neverPromoting},
	{"a send that races a Delete is stranded", "groups/send_racing_delete_is_delivered", timedOut, neverPromoting},
	{"a send that races a transaction is stranded", "groups/racing_transactions_strand_nothing", timedOut, neverPromotingAfterTransactions},
	{"a transaction's Delete advances nothing", "groups/advance_for_other_clients", timedOut, neverPromotingAfterTransactions},
	{"a higher concurrency is never noticed", "groups/concurrency_can_change", timedOut, withConcurrency("3", "1")},
	{"an expired head keeps its place", "groups/expiry_frees_them", timedOut, func(p *patched) {
		p.onArchive = func(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
			p.hideFor(req.Queue, forever, req.Leases)
			req.HoldGroup = true
			return p.Driver.Delete(ctx, req)
		}
	}},
	{"each client has its own groups", "groups/one_at_a_time_in_order", "Read gave 2 messages", keepingGroupsInTheClient},
	{"groups are lost at a restart", "groups/survive_restart", "Read gave 2 messages", keepingGroupsInTheClient},
	{"a released head goes to the tail", "groups/head_keeps_its_place", `want ["a1"]`, requeueing(func(req driver.SetVisibilityRequest) bool { return req.Visibility == 0 })},
	{"groups are ignored under traffic", "groups/hold_under_traffic", "were out at once", renamingGroups(func(string) string { return "" })},
	{"a delayed message waits outside its group", "groups/waiting_head_holds_them_up", "Read gave 1 messages", func(p *patched) {
		p.storing(func(m *driver.Outgoing) {
			if m.Delay > 0 {
				m.Group = ""
			}
		})
	}},
	{"a follower loses its delay", "groups/follower_keeps_its_delay", "too early", func(p *patched) { p.storing(func(m *driver.Outgoing) { m.Delay = 0 }) }},
	{"a promoted message keeps its place in the order", "groups/take_turns", "Reads of one message", func(p *patched) {
		p.onDelete.after(func(req driver.SettleRequest, _ *driver.SettleResult) {
			time.Sleep(tick)
			p.hideFor(req.Queue, 0, leases(slices.DeleteFunc(p.stored(req.Queue), func(m driver.Message) bool { return m.Body[0] == 'a' || m.Blocked })...))
		})
	}},
	{"an urgent follower overtakes", "groups/priority_ranks_heads_only", "Read gave", func(p *patched) {
		p.onSend.before(func(req *driver.SendRequest) {
			req.Messages = slices.SortedStableFunc(slices.Values(req.Messages), func(a, b driver.Outgoing) int { return int(b.Priority - a.Priority) })
		})
	}},
	{"groups ignore trailing spaces", "groups/names_are_exact", "sorted by body", renamingGroups(func(g string) string { return strings.TrimRight(g, " ") })},
	{"a Delete advances 1,000 groups at most", "groups/many_advance_at_once", "Read was empty", func(p *patched) {
		p.onDelete.before(func(req *driver.SettleRequest) {
			_, _ = p.Driver.Delete(context.Background(), driver.SettleRequest{Queue: req.Queue, Leases: req.Leases[min(1000, len(req.Leases)):], HoldGroup: true})
		})
		alwaysHeld(p)
	}},
	{"followers are not counted as delayed", "groups/are_counted", "Metrics gave", measuring(func(m *driver.MetricsResult) { m.Delayed -= m.Blocked })},
	{"the oldest blocked message is the oldest of all", "groups/are_counted", "OldestBlockedAge", measuring(func(m *driver.MetricsResult) { m.OldestBlocked = m.Oldest })},
	{"a group's length leaves out its head", "groups/are_listed_in_pages", "Groups gave {", listing(driver.ListGroups, func(res *driver.PeekResult) {
		res.Groups = changed(res.Groups, func(g *driver.Group) { g.Length-- })
	})},
	{"a rescheduled follower goes to the tail", "groups/cancel_and_reschedule_keep_the_order", "Peek of the blocked", requeueing(func(req driver.SetVisibilityRequest) bool { return req.Peeked })},
	{"a listing does not end a hold", "groups/listing_ends_a_hold", "after the hold had ended", listing(driver.ListGroups, func(res *driver.PeekResult) {
		res.Groups = changed(res.Groups, func(g *driver.Group) { g.HeadID = 0 })
	})},
	{"HoldGroup is ignored", "groups/cancel_waits_out_the_lease", "Read gave 3 messages", holdingGroups(func(driver.SettleRequest) bool { return false })},
	{"HoldGroup is ignored in a transaction", "groups/cancel_in_a_transaction_waits_too", "Read gave 2 messages", func(p *patched) {
		committingAtOnce(p)
		holdingGroups(func(req driver.SettleRequest) bool { return req.HoldGroup && req.Tx == nil })(p)
	}},
	{"the group header joins the group", "groups/dead_letter_frees_them", "Groups gave 1 names", moving(func(m *driver.Outgoing) { m.Group = m.Headers[driver.GroupHeader] })},
	{"Move ignores groups", "groups/redrive_and_resend_join_the_tail", "sorted by body", moving(func(m *driver.Outgoing) { m.Group = "" })},
	{"a replaced message stays in its group", "groups/replacement_joins_the_tail", `want ["a3"]`, ignoringReplace},
	{"Purge leaves the heads' places taken", "groups/end_with_purge_and_drop", "Read was empty", func(p *patched) {
		p.onPurge = func(ctx context.Context, req driver.PurgeRequest) (driver.PurgeResult, error) {
			res, err := p.Driver.Delete(ctx, driver.SettleRequest{Queue: req.Queue, Leases: leases(p.stored(req.Queue)...), HoldGroup: true})
			return driver.PurgeResult{Removed: int64(len(res.Held))}, err
		}
	}},
	{"Publish ignores groups", "groups/work_through_publish", "Read gave 2 messages", publishing(func(m *driver.Outgoing) { m.Group = "" })},
	{"the concurrency is one too high", "groups/concurrency_is_a_cap", "sorted by body", withConcurrency("3", "4")},
	{"the concurrency is no limit", "groups/concurrency_holds_under_traffic", "were out at once", withConcurrency("2", "100")},
	{"a rollback leaves a group advanced", "groups/follow_the_transaction", "rolled back changed the queue", committingAtOnce},
	{"an uncommitted message becomes a head", "groups/open_transaction_blocks_nobody", "sorted by body", committingAtOnce},
	{"an uncommitted message holds its group up", "groups/late_commit_makes_no_second_head", `want ["a2"]`, committingAtOnce},
	{"a locked follower is passed over", "groups/locked_follower_keeps_its_turn", "Read gave 1 messages", committingAtOnce},
	{"Publish in a transaction ignores keys", "groups/publish_follows_the_transaction", `want ["a2"]`, func(p *patched) {
		committingAtOnce(p)
		publishing(func(m *driver.Outgoing) { m.Key = nil })(p)
	}},
	{"the model meets a driver that ignores groups in Move", "model/keys_and_groups_follow_the_contract", lastCalls, moving(func(m *driver.Outgoing) { m.Group = "" })},
	{"concurrent clients have their own groups", "history/keys_and_groups_are_linearizable", "no order of these calls", keepingGroupsInTheClient},
}

// swapping has each Send with a Swap changed, given the record as it is stored.
func swapping(change func(req *driver.SendRequest, stored driver.Record)) func(*patched) {
	return func(p *patched) {
		p.onSend.before(func(req *driver.SendRequest) {
			if req.Swap == nil {
				return
			}
			req.Swap = new(*req.Swap)
			res, _ := p.Driver.Peek(context.Background(), driver.PeekRequest{Queue: req.Queue, List: driver.ListRecords, Name: req.Swap.Record.Name, Max: 1})
			change(req, append(res.Records, driver.Record{})[0])
		})
	}
}

var scheduleMistakes = []mistake{
	{"a swap ignores the old version", "schedules/each_tick_is_sent_once", "before its tick", swapping(func(req *driver.SendRequest, stored driver.Record) {
		req.Swap.Old = stored.Version
	})},
	{"a tick leaves its record unchanged", "schedules/missed_ticks_collapse", "the schedule's Last", swapping(func(req *driver.SendRequest, stored driver.Record) {
		if len(req.Messages) > 0 {
			req.Swap.Record.Value = stored.Value
		}
	})},
	{"a send with a swap ignores keys", "schedules/message_has_its_key_and_group", "Read gave 1 messages", swapping(func(req *driver.SendRequest, _ driver.Record) {
		req.Messages = changed(req.Messages, func(m *driver.Outgoing) { m.Key = nil })
	})},
	{"a tick is a duplicate of an open transaction's send", "schedules/tick_waits_for_a_locked_key", "counts as sent", committingAtOnce},
	{"a send with a swap loses the body", "schedules/need_no_reader", `want ["tick"]`, swapping(func(req *driver.SendRequest, _ driver.Record) {
		req.Messages = changed(req.Messages, func(m *driver.Outgoing) { m.Body = nil })
	})},
	{"a record is never removed", "schedules/unschedule_stops_the_ticks", "went on after Unschedule", swapping(func(req *driver.SendRequest, stored driver.Record) {
		if len(req.Swap.Record.Value) == 0 {
			req.Swap.Record = stored
		}
	})},
	{"Purge removes the records", "schedules/are_stored_exactly", "Purge changed them", func(p *patched) {
		p.onPurge.before(func(req *driver.PurgeRequest) { p.remake(req.Queue) })
	}},
	{"records come with a clock in local time", "schedules/follow_the_zone_and_the_store", "by the store's clock", listing(driver.ListRecords, func(res *driver.PeekResult) {
		res.Now = res.Now.Add(2 * time.Hour)
	})},
}

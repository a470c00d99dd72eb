package conformance

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/oneq-go/queue/driver"
)

// noteMistakes are in notes, and in the states, calls by ID and expiry that the core builds on them.
var noteMistakes = []mistake{
	{"an empty note is none", "notes/are_exact", "no note, want the note", droppingEmptyNotes},
	{"a note is cut at 255 bytes", "notes/are_exact", "(255 bytes)", cuttingNotes},
	{"the archive cuts a note at 1 KiB", "notes/are_exact", "Peek of the archive", func(p *patched) {
		p.peeking(func(m *driver.Message) {
			if m.Note != nil && !m.ArchivedAt.IsZero() {
				m.Note.Text = m.Note.Text[:min(len(m.Note.Text), 1<<10)]
			}
		})
	}},
	{"a renewal clears the note", "notes/stay_until_replaced", "a later Read", renewalWritingNotes},
	{"Unread with a delay clears the note", "notes/every_change_keeps_or_replaces_them", "Peek after Unread for 24h", func(p *patched) {
		p.onUnread.before(func(req *driver.SettleRequest) {
			if req.Delay > 0 && req.Note == nil {
				req.Note = &driver.Note{}
			}
		})
	}},
	{"the archive has no notes", "notes/stay_until_replaced", "Peek of the archive", archivingWithoutNotes},
	{"a note is written by ID alone", "notes/need_the_lease", "want no note", func(p *patched) {
		p.onSetVisibility.after(func(req driver.SetVisibilityRequest, _ *driver.SettleResult) {
			if req.Note != nil {
				req.Leases = changed(req.Leases, func(l *driver.Lease) { *l = p.find(req.Queue, l.ID).Lease })
				_, _ = p.Driver.SetVisibility(context.Background(), req)
			}
		})
	}},
	{"Unread ignores the note", "notes/need_the_lease", "Peek after Unread", unreadWithoutNotes},
	{"notes are kept by message ID alone", "notes/belong_to_one_copy", "Read of another queue", func(p *patched) {
		p.onSetVisibility.before(func(req *driver.SetVisibilityRequest) {
			for _, l := range req.Leases {
				p.notes.Store(l.ID, req.Note)
			}
		})
		p.reading(func(m *driver.Message) {
			if note, ok := p.notes.Load(m.ID); ok {
				m.Note = note.(*driver.Note)
			}
		})
	}},
	{"Unread ignores the delay", "notes/unread_can_delay", "VisibleAt less the delay", unreadWithoutDelay},
	{"SetVisibility needs a Read", "notes/peeks_lease_settles", "Held = [false]", hidingOnlyWhatWasRead},
	{"ReadyAt is the enqueue time", "notes/read_gives_the_former_visibility", "ReadyAt is", func(p *patched) {
		p.reading(func(m *driver.Message) { m.ReadyAt = m.EnqueuedAt })
	}},
	{"a note is written outside the transaction", "notes/follow_the_transaction", "rolled back changed", ignoringTransactions},

	{"Metrics counts no message as retrying", "states/each_message_is_in_one", "as retrying", measuring(func(res *driver.MetricsResult) { res.Retrying = 0 })},
	{"any note means retrying", "states/retrying_ends_when_due", "state retrying, want running", func(p *patched) {
		p.peeking(func(m *driver.Message) {
			if m.Note != nil {
				m.Note = &driver.Note{Text: m.Note.Text, ReadCount: m.ReadCount}
			}
		})
	}},
	{"Read gives no note", "states/last_error_is_the_latest", "saw the last errors", func(p *patched) {
		p.reading(func(m *driver.Message) { m.Note = nil })
	}},
	{"Peek ends after 1,000 messages", "states/peek_filters_past_any_page", "Peek by selector gave 1", func(p *patched) {
		p.onPeek.after(func(_ driver.PeekRequest, res *driver.PeekResult) {
			res.Messages = slices.DeleteFunc(res.Messages, func(m driver.Message) bool { return m.ID > 1000 })
		})
	}},
	{"a page skips its first message", "states/peek_page_is_bounded", "PeekPage gave", func(p *patched) {
		p.onPeek.before(func(req *driver.PeekRequest) { req.After++ })
	}},
	{"the archive's count stops at 1,000", "states/archive_size_counts_the_archive", "gave 1000, want 1001",
		measuring(func(res *driver.MetricsResult) { res.Archived = min(res.Archived, 1000) })},

	{"an exact Peek ignores the archive", "by_id/get_finds_that_message", "Get failed", exactPeekOfQueueOnly},
	{"an exact Peek gives the next message", "by_id/exact_peek_gives_no_neighbour", "gave 1 messages, want 0", func(p *patched) {
		p.onPeek.before(func(req *driver.PeekRequest) { req.Exact = false })
	}},
	{"an exact Peek finds visible messages only", "by_id/cancel_removes_in_any_state", "Cancel counted 1", exactPeekOfVisibleOnly},
	{"a stale Move stores its message", "by_id/cancel_ends_the_handler", "Peek of the queue gave 1", func(p *patched) {
		p.onMove.before(func(req *driver.MoveRequest) {
			_, _ = p.Driver.Send(context.Background(), driver.SendRequest{Queue: req.To, Messages: req.Messages})
		})
	}},
	{"a stale Delete says that it held", "by_id/cancel_outlasts_a_read", "Peek of the queue gave", alwaysHeld},
	{"an exact Peek gives no note", "by_id/reschedule_spares_the_running", "Reschedule counted 2", func(p *patched) {
		p.peeking(func(m *driver.Message) { m.Note = nil })
	}},
	{"a note with no text is not written", "by_id/rescheduled_message_waits_again", "state running, want retrying", droppingEmptyNotes},
	{"the archive has no headers", "by_id/resend_copies_from_the_archive", "Read after Resend gave the headers", func(p *patched) {
		p.peeking(func(m *driver.Message) {
			if !m.ArchivedAt.IsZero() {
				m.Headers = nil
			}
		})
	}},
	{"a missing queue has no messages", "by_id/missing_queue_is_reported", "on a missing queue", func(p *patched) {
		p.onPeek = func(ctx context.Context, req driver.PeekRequest) (driver.PeekResult, error) {
			res, err := p.Driver.Peek(ctx, req)
			if req.Exact && errors.Is(err, driver.ErrNoQueue) {
				err = nil
			}
			return res, err
		}
	}},
	{"Cancel works outside the transaction", "by_id/calls_follow_the_transaction", "rolled back changed", ignoringTransactions},
	{"a transaction settles by its snapshot", "by_id/old_transaction_sees_the_present", "moved a running message", func(p *patched) {
		p.features.Tx = true
		p.onPeek.after(func(req driver.PeekRequest, res *driver.PeekResult) {
			if req.Tx != nil {
				res.Messages = changed(res.Messages, func(m *driver.Message) { m.ReadCount, m.VisibleAt = 0, m.EnqueuedAt })
			}
		})
		matchingByID(p)
	}},

	{"Read gives no reserved header", "expiry/expired_goes_to_the_archive", "Read gave", readingWithoutReservedHeaders},
	{"an expired message gets no note", "expiry/expired_goes_to_the_archive", "last error", unreadWithoutNotes},
	{"a retry resets the enqueue time", "expiry/counts_from_when_first_due", "Read gave 1", func(p *patched) {
		p.reading(func(m *driver.Message) { m.EnqueuedAt = m.ReadyAt })
		// Without notes there is no search for expired messages that could come before the Read.
		p.features = driver.Features{}
	}},
	{"Read gives the end of the lease as the enqueue time", "expiry/default_covers_the_backlog", "Read gave", func(p *patched) {
		p.reading(func(m *driver.Message) { m.EnqueuedAt = m.VisibleAt })
		p.features.Notes, p.features.Groups = false, false
	}},
	{"a message that was read looks as if it had failed", "expiry/spares_the_running", "want running", func(p *patched) {
		p.peeking(func(m *driver.Message) {
			if m.Note == nil && m.ReadCount > 0 {
				m.Note = &driver.Note{ReadCount: m.ReadCount}
			}
		})
	}},
	{"Reschedule leaves no trace", "expiry/deadline_outlasts_reschedule_and_snooze", "ExpiresAt after Reschedule", droppingEmptyNotes},
	{"Move drops the deadline", "expiry/waits_in_dead_letters", "a dead letter's ExpiresAt", movingWithout("oneq-ttl")},
	{"a Read in a transaction gives no reserved header", "expiry/holds_in_a_transaction", "Read gave", func(p *patched) {
		p.features.Tx = true
		readingWithoutReservedHeaders(p)
	}},
	{"expired messages that were never read stay", "upkeep/goes_on_while_paused", timedOut, hidingOnlyWhatWasRead},

	{"a snooze is a retry", "consuming/snooze_costs_no_attempt", "saw the read counts", func(p *patched) {
		p.onUnread = func(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
			return p.Driver.SetVisibility(ctx, driver.SetVisibilityRequest{Queue: req.Queue, Leases: req.Leases, Visibility: req.Delay, Note: req.Note})
		}
	}},
	{"a snooze writes no note", "consuming/snoozed_message_is_not_running", "state running, want retrying", unreadWithoutNotes},
	{"a retry gives the attempt back", "consuming/timeout_fails_the_attempt", "after 3 attempts", func(p *patched) {
		p.onSetVisibility = func(ctx context.Context, req driver.SetVisibilityRequest) (driver.SettleResult, error) {
			if _, again := p.notes.LoadOrStore("retried", true); again {
				return p.Driver.SetVisibility(ctx, req)
			}
			return p.Driver.Unread(ctx, driver.SettleRequest{Queue: req.Queue, Leases: req.Leases})
		}
	}},
	{"Move drops unknown reserved headers", "dead_letters/keep_reserved_headers", "lost in a move to dead letters", movingWithout(laterHeader)},

	{"in a sequence, the archive has no notes", "model/operations_follow_the_contract", lastCalls, archivingWithoutNotes},
	{"in a sequence, a snooze has no delay", "model/operations_follow_the_contract", lastCalls, unreadWithoutDelay},
	{"in a sequence, only what was read can be rescheduled", "model/operations_follow_the_contract", lastCalls, hidingOnlyWhatWasRead},
	{"in a sequence, deadlines are lost", "model/operations_follow_the_contract", lastCalls, readingWithoutReservedHeaders},
	{"in a sequence, a pause is not seen", "model/operations_follow_the_contract", lastCalls, cachingNoRecords},
}

func TestEachRuleOfRecordsAndNotesCatchesAMistake(t *testing.T) {
	for _, r := range slices.Concat(recordRules, settingsRules, rateRules, upkeepRules, noteRules, stateRules, byIDRules, expiryRules, attemptRules, copyRules) {
		if !slices.ContainsFunc(slices.Concat(recordMistakes, noteMistakes), func(m mistake) bool { return m.rule == r.name }) {
			t.Errorf("no broken driver shows that %s can fail", r.name)
		}
	}
}

// noting has each note of a SetVisibility replaced.
func (p *patched) noting(replace func(*driver.Note) *driver.Note) {
	p.onSetVisibility.before(func(req *driver.SetVisibilityRequest) { req.Note = replace(req.Note) })
}

func droppingEmptyNotes(p *patched) {
	p.noting(func(n *driver.Note) *driver.Note {
		if n == nil || n.Text == "" {
			return nil
		}
		return n
	})
}

func cuttingNotes(p *patched) {
	p.noting(func(n *driver.Note) *driver.Note {
		if n == nil {
			return nil
		}
		return &driver.Note{Text: n.Text[:min(len(n.Text), 255)]}
	})
}

func renewalWritingNotes(p *patched) {
	p.noting(func(n *driver.Note) *driver.Note {
		if n == nil {
			return &driver.Note{}
		}
		return n
	})
}

func archivingWithoutNotes(p *patched) {
	p.peeking(func(m *driver.Message) {
		if !m.ArchivedAt.IsZero() {
			m.Note = nil
		}
	})
}

func unreadWithoutNotes(p *patched) {
	p.onUnread.before(func(req *driver.SettleRequest) { req.Note = nil })
}

func unreadWithoutDelay(p *patched) {
	p.onUnread.before(func(req *driver.SettleRequest) { req.Delay = 0 })
}

func hidingOnlyWhatWasRead(p *patched) {
	p.onSetVisibility.before(func(req *driver.SetVisibilityRequest) {
		req.Leases = changed(req.Leases, func(l *driver.Lease) { l.ReadCount = max(1, l.ReadCount) })
	})
}

// ignoringTransactions declares them on a driver that makes each change at once.
func ignoringTransactions(p *patched) { p.features.Tx = true }

func exactPeekOfQueueOnly(p *patched) {
	p.onPeek.before(func(req *driver.PeekRequest) { req.Archived = req.Archived && !req.Exact })
}

func exactPeekOfVisibleOnly(p *patched) {
	p.onPeek.after(func(req driver.PeekRequest, res *driver.PeekResult) {
		res.Messages = slices.DeleteFunc(res.Messages, func(m driver.Message) bool { return req.Exact && m.VisibleAt.After(res.Now) })
	})
}

func readingWithoutReservedHeaders(p *patched) {
	p.reading(func(m *driver.Message) {
		maps.DeleteFunc(m.Headers, func(key, _ string) bool { return strings.HasPrefix(key, "oneq-") })
	})
}

func movingWithout(header string) func(*patched) {
	return func(p *patched) {
		p.onMove.before(func(req *driver.MoveRequest) {
			req.Messages = changed(req.Messages, func(m *driver.Outgoing) {
				m.Headers = maps.Clone(m.Headers)
				delete(m.Headers, header)
			})
		})
	}
}

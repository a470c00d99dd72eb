package conformance

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/oneq-go/queue/driver"
)

func TestEachMistakeWithKeysOrGroupsIsCaughtByItsRule(t *testing.T) {
	forEachParallel(slices.Concat(scheduleMistakes, groupMistakes, keyMistakes), func(m mistake) {
		t.Run(m.name, func(t *testing.T) { expectFailure(t, harnessWith(m.plant), m.rule, m.found) })
	})
}

// These rules never roll back, so they pass if transactions are ignored. That shows that
// their failures in the test above come from the other mistakes.
func TestIgnoringTransactionsAloneBreaksNoRuleThatOnlyCommits(t *testing.T) {
	t.Parallel()
	s := suiteFor(t, harnessWith(committingAtOnce))
	for _, name := range []string{
		"keys/transaction_sees_the_present", "groups/advance_for_other_clients",
		"groups/cancel_in_a_transaction_waits_too", "groups/racing_transactions_strand_nothing",
	} {
		if out := s.runRule(t, ruleNamed(t, name)); out != (outcome{}) {
			t.Errorf("%s ended with %+v", name, out)
		}
	}
}

// changingKeys has the key of each sent message changed.
func changingKeys(change func(*driver.Key)) func(*patched) {
	return func(p *patched) {
		p.storing(func(m *driver.Outgoing) {
			if m.Key != nil {
				m.Key = new(*m.Key)
				change(m.Key)
			}
		})
	}
}

// listing has each page of keys or groups changed.
func listing(list driver.Listing, change func(*driver.PeekResult)) func(*patched) {
	return func(p *patched) {
		p.onPeek.after(func(req driver.PeekRequest, res *driver.PeekResult) {
			if req.List == list {
				change(res)
			}
		})
	}
}

// committingAtOnce declares transactions, and ignores them.
func committingAtOnce(p *patched) { p.features.Tx, p.features.NoWait = true, true }

func (p *patched) heldKeys(name string) []driver.HeldKey {
	res, _ := p.Driver.Peek(context.Background(), driver.PeekRequest{Queue: name, List: driver.ListKeys, Max: maxBatchLen})
	return res.Keys
}

// keepingKeysInTheClient gives each driver keys of its own, as a map in the process would.
func keepingKeysInTheClient(p *patched) {
	own := uniqueName()
	changingKeys(func(k *driver.Key) { k.Name += own })(p)
}

// forgettingReadHolders ignores the keys of messages that had been read when the driver was opened.
func forgettingReadHolders(p *patched) {
	forgotten := map[string]bool{}
	for _, name := range p.names() {
		for _, m := range p.stored(name) {
			if m.ReadCount > 0 {
				forgotten[m.Headers[driver.KeyHeader]] = true
			}
		}
	}
	changingKeys(func(k *driver.Key) {
		if forgotten[k.Name] {
			k.Name += " again"
		}
	})(p)
}

func ignoringReplace(p *patched) { changingKeys(func(k *driver.Key) { k.Replace = false })(p) }

// replacingWhen deletes the messages that have a key before a send with Replace, if accept agrees.
func replacingWhen(accept func(driver.Message) bool) func(*patched) {
	return func(p *patched) {
		p.onSend.before(func(req *driver.SendRequest) {
			for _, m := range p.stored(req.Queue) {
				if accept(m) && slices.ContainsFunc(req.Messages, func(out driver.Outgoing) bool {
					return out.Key != nil && out.Key.Replace && out.Key.Name == m.Headers[driver.KeyHeader]
				}) {
					_, _ = p.Driver.Delete(context.Background(), driver.SettleRequest{Queue: req.Queue, Leases: leases(m)})
				}
			}
		})
	}
}

var keyMistakes = []mistake{
	{"a Read frees the key", "keys/held_while_queued", "while the holder runs", func(p *patched) {
		p.storing(func(m *driver.Outgoing) { m.Key = &driver.Key{Name: m.Key.Name, Replace: m.Priority == driver.High} })
	}},
	{"keys outlive their messages", "keys/freed_with_the_message", "after Delete", changingKeys(func(k *driver.Key) { k.Window = forever })},
	{"a window ends with the message", "keys/window_outlasts_the_message", "within the window", changingKeys(func(k *driver.Key) { k.Window = 0 })},
	{"a window lasts while the message is queued", "keys/window_ends_on_time", "still held after its window", changingKeys(func(k *driver.Key) { k.Window = 0 })},
	{"Replace replaces any holder", "keys/holder_decides", "with Replace", replacingWhen(func(driver.Message) bool { return true })},
	{"Replace is ignored", "keys/replace_debounces", "was called a duplicate", ignoringReplace},
	{"Replace deletes a running message", "keys/replace_spares_a_read_message", "Peek of the queue", replacingWhen(func(m driver.Message) bool { return m.ReadCount > 0 })},
	{"a trigger during the run is dropped", "keys/replace_or_read_wins", "was called a duplicate", ignoringReplace},
	{"a batch's keys are checked against stored ones only", "keys/batch_is_consecutive_sends", "is wrong in the result", func(p *patched) {
		p.onSend.before(func(req *driver.SendRequest) {
			seen := map[driver.Key]bool{}
			req.Messages = changed(req.Messages, func(m *driver.Outgoing) {
				if key := m.Key; key != nil && seen[*key] {
					m.Key = nil
				} else if key != nil {
					seen[*key] = true
				}
			})
		})
	}},
	{"keys ignore case", "keys/names_are_exact", "beside similar keys", changingKeys(func(k *driver.Key) { k.Name = strings.ToLower(k.Name) })},
	{"keys are cut to 255 bytes", "keys/names_are_exact", "Read was empty", changingKeys(func(k *driver.Key) { k.Name = k.Name[:min(255, len(k.Name))] })},
	{"keys are declared without records", "keys/need_their_features", "without Records", func(p *patched) { p.features.Records = false }},
	{"each client has its own keys", "keys/one_sender_wins", "want one stored", keepingKeysInTheClient},
	{"concurrent clients have their own keys", "history/keys_and_groups_are_linearizable", "no order of these calls", keepingKeysInTheClient},
	{"keys are lost at a restart", "keys/survive_restart", "after a restart", keepingKeysInTheClient},
	{"Open removes the entries of keys that are free just then", "keys/survive_restart", "after a restart and an Unread", forgettingReadHolders},
	{"Purge leaves windows", "keys/freed_by_purge_and_drop", "Keys gave 2 names", func(p *patched) {
		p.onPurge = func(ctx context.Context, req driver.PurgeRequest) (driver.PurgeResult, error) {
			res, err := p.Driver.Delete(ctx, driver.SettleRequest{Queue: req.Queue, Leases: leases(p.stored(req.Queue)...)})
			return driver.PurgeResult{Removed: int64(len(res.Held))}, err
		}
	}},
	{"the key header takes the key", "keys/have_no_effect_in_dead_letters", "Keys gave 2 names", moving(func(m *driver.Outgoing) {
		m.Key = &driver.Key{Name: m.Headers[driver.KeyHeader], Optional: true}
	})},
	{"Resend drops a duplicate", "keys/redrive_and_resend_drop_nothing", "sorted by body", changingKeys(func(k *driver.Key) { k.Optional = false })},
	{"a move between stores drops a duplicate", "moving/carries_keys_groups_and_schedules", "Read was empty", changingKeys(func(k *driver.Key) { k.Optional = false })},
	{"Publish ignores keys", "keys/publish_takes_them_in_each_queue", "Read gave 4 messages", publishing(func(m *driver.Outgoing) { m.Key = nil })},
	{"keys have one page", "keys/are_listed_in_pages", "Keys gave 0 names", listing(driver.ListKeys, func(res *driver.PeekResult) { res.Next = "" })},
	{"a page without a key ends the listing", "keys/are_listed_in_pages", "Keys gave 0 names", listing(driver.ListKeys, func(res *driver.PeekResult) {
		if len(res.Keys) == 0 {
			res.Next = ""
		}
	})},
	{"HoldKeys leaves the entry of a free key", "keys/every_call_takes_a_freed_key", "after HoldKeys asked for the free key", func(p *patched) {
		p.onSend.before(func(req *driver.SendRequest) {
			req.HoldKeys = slices.DeleteFunc(slices.Clone(req.HoldKeys), func(k driver.HeldKey) bool {
				return slices.ContainsFunc(p.stored(req.Queue), func(m driver.Message) bool { return m.Headers[driver.KeyHeader] == k.Name })
			})
		})
	}},
	{"HoldKeys is ignored", "keys/can_be_held_without_a_message", "after HoldKeys", func(p *patched) {
		p.onSend.before(func(req *driver.SendRequest) { req.HoldKeys = nil })
	}},
	{"messages are stored whatever becomes of the swap", "keys/failed_swap_changes_none", "after a Swap that failed", swapping(func(req *driver.SendRequest, _ driver.Record) {
		req.Swap = nil
	})},
	{"a retried send finds its key free", "keys/windowed_send_is_exactly_once", "Read gave 2 messages", changingKeys(func(k *driver.Key) { k.Window = 0 })},
	{"a rollback leaves the key", "keys/follow_the_transaction", "rolled back changed the queue", committingAtOnce},
	{"a rollback leaves the store's first messages", "keys/first_use_may_be_in_a_transaction", "Read gave 3 messages", committingAtOnce},
	{"a send is a duplicate of an open transaction's", "keys/second_sender_waits_for_the_outcome", "returned while an open transaction", committingAtOnce},
	{"a send is a duplicate of one that rolls back", "keys/two_transactions_store_one", "Peek of the queue", committingAtOnce},
	{"NoWait is ignored for keys", "keys/no_wait_reports_the_lock", "want a LockedError", committingAtOnce},
	{"a transaction judges keys by its snapshot", "keys/transaction_sees_the_present", "Peek of the queue", func(p *patched) {
		committingAtOnce(p)
		var once sync.Once
		var snapshot []driver.HeldKey
		p.onPeek.before(func(req *driver.PeekRequest) {
			if req.Tx != nil {
				once.Do(func() { snapshot = p.heldKeys(req.Queue) })
			}
		})
		p.onSend.before(func(req *driver.SendRequest) {
			if m := req.Messages[0]; req.Tx != nil && !slices.ContainsFunc(snapshot, func(k driver.HeldKey) bool { return k.Name == m.Key.Name }) {
				req.Messages = changed(req.Messages, func(m *driver.Outgoing) { m.Key = nil })
			}
		})
	}},
	{"the model meets a driver that ignores Replace", "model/keys_and_groups_follow_the_contract", lastCalls, ignoringReplace},
}

// moving has each message changed before Move stores it.
func moving(change func(*driver.Outgoing)) func(*patched) {
	return func(p *patched) {
		p.onMove.before(func(req *driver.MoveRequest) { req.Messages = changed(req.Messages, change) })
	}
}

// publishing has each message changed before Publish stores it.
func publishing(change func(*driver.Outgoing)) func(*patched) {
	return func(p *patched) {
		p.onPublish.before(func(req *driver.PublishRequest) { req.Messages = changed(req.Messages, change) })
	}
}

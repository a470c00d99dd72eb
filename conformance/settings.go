package conformance

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/oneq-go/queue"
)

// settingsDelay is how long a change of settings may take to reach another client.
const settingsDelay = 2 * time.Second

var settingsRules = []rule{{
	name:      "settings/reach_every_client_in_two_seconds",
	statement: "Two seconds after a Pause, no client's Read returns a message. After Resume, a Read that was waiting does.",
	needs:     canRecords,
	run: func(t *ruleRun) {
		// A client goes on with the settings that it knows while the store stalls, so only a
		// run without a stall can show a fault.
		for {
			late, stall := t.readAcrossPause()
			if !late {
				return
			}
			t.check(stall > settingsDelay/5, "a Read that began two seconds after a Pause returned a message")
		}
	},
}, {
	name:      "settings/are_stored_with_the_queue",
	statement: "Settings and metadata are the same in every client. Create, Purge and a restart leave them alone, and Drop removes them.",
	needs:     canRecords,
	run: func(t *ruleRun) {
		q, other := t.queue(), t.queue()
		want := queue.Settings{Paused: true, TTL: forever + tick, ArchiveFor: 2 * forever, Rate: queue.Rate{Count: 7, Per: time.Minute}}
		metadata := map[string]string{"owner": "a", "Owner": "é\n'\"\\", "empty": "", "long": strings.Repeat("x", maxRecordValue/2)}
		q.configure(func(s *queue.Settings) { *s = want })
		q.setMetadata(metadata)
		other.expectSettings(queue.Settings{}, nil)
		t.create(q.Name()).purge()
		if t.store.Reopens {
			t.restart(q)
		}
		q.via(t.peer()).expectSettings(want, metadata)
		q.expectNoneVisible()
		q.drop()
		t.create(q.Name()).expectSettings(queue.Settings{}, nil)
		q.send("m")
		q.expectReads("m")
	},
}, {
	name:      "settings/concurrent_changes_all_count",
	statement: "When clients change the settings or the metadata at once, no change is lost.",
	needs:     canRecords,
	run: func(t *ruleRun) {
		q := t.queue()
		clients := []*fixture{q, q.via(t.peer())}
		const writers, rounds = 4, 4
		t.concurrently(writers, func(i int) {
			for range rounds {
				clients[i%2].configure(func(s *queue.Settings) { s.TTL += time.Hour })
				t.ok(clients[i%2].EditMetadata(t.ctx, func(m map[string]string) error {
					m["edits"] += "x"
					return nil
				}), "EditMetadata")
			}
		})
		q.expectSettings(queue.Settings{TTL: writers * rounds * time.Hour}, map[string]string{"edits": strings.Repeat("x", writers*rounds)})
	},
}, {
	name:      "settings/refusal_changes_nothing",
	statement: "Bad settings are ErrInvalid, and change nothing. Without records every change is unsupported, and the defaults apply.",
	run: func(t *ruleRun) {
		q, want, refusal := t.queue(), queue.Settings{}, errors.ErrUnsupported
		if t.d.Features().Records {
			want.ArchiveFor, refusal = forever, queue.ErrInvalid
			q.configure(func(s *queue.Settings) { *s = want })
		} else {
			t.is(q.Pause(t.ctx), refusal, "Pause without records")
		}
		for _, bad := range []queue.Settings{
			{TTL: -tick}, {ArchiveFor: -tick}, {GroupConcurrency: -1},
			{Rate: queue.Rate{Count: -1, Per: time.Second}}, {Rate: queue.Rate{Count: 1}}, {Rate: queue.Rate{Per: time.Second}},
		} {
			bad.Paused = true
			t.is(q.Configure(t.ctx, func(s *queue.Settings) { *s = bad }), refusal, fmt.Sprintf("Configure with %+v", bad))
		}
		t.is(q.EditMetadata(t.ctx, func(m map[string]string) error {
			m["k"] = "\xff"
			return nil
		}), refusal, "EditMetadata with bad UTF-8")
		q.expectSettings(want, nil)
		q.send("m")
		q.expectReads("m")
	},
}, {
	name:      "pause/stops_reads_only",
	statement: "While a queue is paused, Reads return nothing and cost no attempt. Sending, settling and other queues go on.",
	needs:     canRecords,
	run: func(t *ruleRun) {
		q, other := t.queue(), t.queue()
		q.send("deleted", "archived", "released")
		held := q.take(3)
		t.ok(q.Pause(t.ctx), "Pause")
		q.send("sent")
		q.remove(held[0])
		q.archive(held[1])
		t.pause()
		q.release(held[2])
		q.unchangedBy("Reads of a paused queue", func() {
			q.expectNoneVisible()
			q.via(t.peer()).expectNoneVisible()
			msgs, err := q.Read(t.ctx, queue.ReadOptions{Wait: t.stretch(shortWait / 4)})
			t.ok(err, "a waiting Read")
			t.sameBodies("a waiting Read of a paused queue", msgs, nil)
			if t.d.Features().Tx {
				tx := t.begin()
				tx.on(q.via(t.peer())).expectNoneVisible()
				tx.commit()
			}
		})
		other.sendAndRead("other")
		t.ok(q.Resume(t.ctx), "Resume")
		t.expectReadCount(q.expectReads("sent", "released")[0], 1)
	},
}, {
	name:      "pause/outlasts_a_deploy",
	statement: "A restart, Create, Schedule and a Configure of another field leave a queue paused.",
	needs:     canRecords,
	run: func(t *ruleRun) {
		q := t.queue()
		q.send("m")
		t.ok(q.Pause(t.ctx), "Pause")
		if t.store.Reopens {
			t.restart(q)
		}
		t.create(q.Name())
		t.ok(q.Schedule(t.ctx, queue.Schedule{Name: "daily", Cron: "@every 87600h"}), "Schedule")
		q.configure(func(s *queue.Settings) { s.ArchiveFor = forever })
		q.expectNoneVisible()
		q.via(t.peer()).expectNoneVisible()
		t.ok(q.Resume(t.ctx), "Resume")
		q.expectReads("m")
	},
}}

// readAcrossPause pauses a queue that another client keeps reading, and resumes it under a waiting
// Read. It reports whether a Read was late to obey, and the longest stall that it measured.
func (t *ruleRun) readAcrossPause() (late bool, stall time.Duration) {
	q := t.queue()
	busy, idle := q.via(t.peer()), q.via(t.peer())
	q.send("m")
	idle.release(idle.takeOne())
	busy.release(busy.takeOne())
	t.ok(q.Pause(t.ctx), "Pause")
	deadline := time.Now().Add(t.stretch(settingsDelay))
	for over := false; !over; {
		began, readers := time.Now(), []*fixture{busy}
		if over = began.After(deadline); over {
			readers = append(readers, idle)
		}
		for _, reader := range readers {
			if msgs := reader.read(1, forever); len(msgs) > 0 {
				late = over
				reader.release(msgs...)
			}
		}
		t.sleep(2 * pollInterval)
		_, pending := t.calls.oldest()
		stall = max(stall, pending, time.Since(began))
	}
	if late {
		return true, stall
	}
	woken := t.spawn(func() {
		msgs, err := busy.Read(t.ctx, queue.ReadOptions{Wait: forever})
		t.ok(err, "a waiting Read")
		t.sameBodies("a waiting Read after Resume", msgs, []string{"m"})
	})
	t.sleep(pollInterval)
	t.ok(q.Resume(t.ctx), "Resume")
	t.await("a waiting Read to notice Resume", woken)
	return false, stall
}

func (q *fixture) setMetadata(metadata map[string]string) {
	q.t.ok(q.EditMetadata(q.t.ctx, func(stored map[string]string) error {
		maps.Copy(stored, metadata)
		return nil
	}), "EditMetadata")
}

func (q *fixture) expectSettings(want queue.Settings, wantMetadata map[string]string) {
	got, err := q.Settings(q.t.ctx)
	q.t.ok(err, "Settings")
	q.t.check(got == want, "Settings gave %+v, want %+v", got, want)
	metadata, err := q.Metadata(q.t.ctx)
	q.t.ok(err, "Metadata")
	q.t.check(maps.Equal(metadata, wantMetadata), "Metadata gave %.40q, want %.40q", metadata, wantMetadata)
}

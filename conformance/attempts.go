package conformance

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/oneq-go/queue"
)

var attemptRules = []rule{{
	name:      "consuming/snooze_costs_no_attempt",
	statement: "A snoozed message comes back after its delay, with its read count and last error. Without notes a snooze counts as an attempt.",
	run: func(t *ruleRun) {
		q, d := t.queue(), t.stretch(shortWait/4)
		q.send("m")
		results := []error{queue.Snooze(d), errors.New("boom"), queue.Snooze(d), queue.Snooze(0), nil}
		opts, wantCounts, wantError := queue.ConsumeOptions{MaxAttempts: 2}, []int{1, 1, 2, 2, 2}, "boom"
		if !t.d.Features().Notes {
			opts.MaxAttempts, wantCounts, wantError = 0, []int{1, 2, 3, 4, 5}, ""
		}
		var seen []queue.Message
		q.drain(opts, func(_ context.Context, m queue.Message) error {
			seen = append(seen, m)
			return results[min(len(seen), len(results))-1]
		})
		got := each(seen, func(m queue.Message) int { return m.ReadCount })
		t.check(slices.Equal(got, wantCounts), "the handler saw the read counts %v, want %v", got, wantCounts)
		t.expectLastError(seen[4], wantError)
		for _, i := range []int{0, 2} {
			gap := seen[i+1].VisibleAt.Sub(seen[i].VisibleAt)
			t.check(gap >= d-tick, "a message that was snoozed for %v came back after %v", d, gap)
		}
	},
}, {
	name:      "consuming/snoozed_message_is_not_running",
	statement: "A snoozed message is delayed, or retrying if an attempt has failed, and can be rescheduled.",
	needs:     canNotes,
	run: func(t *ruleRun) {
		q := t.queue()
		id := q.send("m")[0]
		for failures, state := range []queue.State{queue.Delayed, queue.Retrying} {
			q.handleOnce(func(context.Context, queue.Message) error { return queue.Snooze(forever) })
			t.expectReadCount(q.expectState(id, state), failures)
			q.expectRetrying(failures)
			q.expectNoneVisible()
			q.expectRescheduled(1, 0, id)
			// The lease lapses, so this attempt leaves no note of its own.
			q.waitUntil(q.lease(1, tick)[0].VisibleAt)
		}
	},
}, {
	name:      "consuming/timeout_fails_the_attempt",
	statement: "Timeout ends the handler's context in each attempt, and the attempt then counts as a failure.",
	run: func(t *ruleRun) {
		q, timeout := t.queue(), t.stretch(shortWait/4)
		q.send("m")
		start, attempts := time.Now(), 0
		q.drain(queue.ConsumeOptions{Timeout: timeout, MaxAttempts: 2}, func(ctx context.Context, _ queue.Message) error {
			attempts++
			<-ctx.Done()
			if elapsed := time.Since(start); elapsed < time.Duration(attempts)*timeout {
				t.errorf("%d attempts with a timeout of %v had ended after %v", attempts, timeout, elapsed)
			}
			return ctx.Err()
		})
		f := t.failure(q.deadLetterQueue().expectQueued("m")[0])
		t.check(attempts == 2 && f.Attempts == 2 && strings.Contains(f.Error, "timed out"), "after %d attempts, the dead letter has the record %+v", attempts, f)
	},
}}

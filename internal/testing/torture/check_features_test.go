package main

import (
	"slices"
	"testing"
	"time"

	"github.com/oneq-go/queue"
)

// A featureScript writes the histories of messages by hand. Its times are in
// seconds, and each lease lasts one.
type featureScript struct {
	script
	sent []sentCopy
}

func at(seconds float64) int64 { return 100*second + int64(seconds*float64(second)) }

// send is an acknowledged send of one message, which takes no time.
func (s *featureScript) send(when float64, out queue.Outgoing) observation {
	n := len(s.sent)
	m := sentCopy{at: messageCopy{directQueue, keyOf(n, 0)}, out: out, id: int64(n + 1), send: sendResult{outcome: succeeded, start: at(when), end: at(when)}}
	s.sent = append(s.sent, m)
	return observation{Key: m.at.key, ID: m.id, Digest: digest(nil, nil, out.Priority)}
}

func (s *featureScript) sendDuplicate(when float64, out queue.Outgoing, holder observation) {
	m := &s.sent[s.send(when, out).ID-1]
	m.id, m.duplicate = holder.ID, true
}

// handle reads a message, and settles it half a second later.
func (s *featureScript) handle(m observation, count int, when float64, how call) {
	s.settle(s.read(m, count, at(when)), how, succeeded)
}

func (s *featureScript) cancel(m observation, when float64) {
	s.record(event{Call: callCancel, Outcome: succeeded, Queue: directQueue, Start: at(when), End: at(when), Messages: []observation{m}})
}

func (s *featureScript) expire(m observation, when float64) {
	m.ExpiredAt = at(when)
	s.found(directQueue, m, true)
}

// ticks records a schedule's messages, stored at these times. Its first tick is due at zero.
func (s *featureScript) ticks(times ...float64) {
	s.firstTicks = []int64{at(0)}
	for i, when := range times {
		id := int64(i + 1)
		s.found(keyedQueue, observation{Key: tickKey(0, id), ID: id, EnqueuedAt: at(when), Digest: digest(tickBody(0), nil, queue.Normal)}, false)
	}
}

func (s *featureScript) check() violations {
	c := s.newChecker(true)
	for _, m := range s.sent {
		c.checkSent(m)
	}
	return c.finish()
}

func TestLedgerNamesEachBrokenPromiseOfAFeature(t *testing.T) {
	t.Parallel()
	var (
		keyed    = queue.Outgoing{Key: "k"}
		windowed = queue.Outgoing{Key: "k", KeyWindow: keyWindow}
		replaces = queue.Outgoing{Key: "k", Replace: true, Delay: time.Second}
		grouped  = queue.Outgoing{Group: "g"}
		expires  = queue.Outgoing{TTL: time.Second}
	)
	// two sends two messages, and handles each at its time. A time of zero means never.
	two := func(out queue.Outgoing, secondSent, firstHandled, secondHandled float64) func(*featureScript) {
		return func(s *featureScript) {
			messages := []observation{s.send(0, out), s.send(secondSent, out)}
			for i, when := range []float64{firstHandled, secondHandled} {
				if when > 0 {
					s.handle(messages[i], 1, when, callDelete)
				}
			}
		}
	}
	duplicate := func(out queue.Outgoing, when float64) func(*featureScript) {
		return func(s *featureScript) {
			holder := s.send(0, out)
			s.handle(holder, 1, 1, callDelete)
			s.sendDuplicate(when, out, holder)
		}
	}
	// published publishes a key twice, and so learns no ID. One of the two messages never turns up.
	published := func(missing int) func(*featureScript) {
		return func(s *featureScript) {
			messages := []observation{s.send(0, windowed), s.send(1, windowed)}
			s.sent[0].id, s.sent[1].id = 0, 0
			s.handle(messages[1-missing], 1, 2, callDelete)
		}
	}
	retriedHead := func(how call, count int, followerHandled float64) func(*featureScript) {
		return func(s *featureScript) {
			head, follower := s.send(0, grouped), s.send(0.1, grouped)
			s.handle(head, 1, 1, how)
			s.handle(head, count, 3, callDelete)
			s.handle(follower, 1, followerHandled, callDelete)
		}
	}
	canceledHead := func(followerHandled float64) func(*featureScript) {
		return func(s *featureScript) {
			head, follower := s.send(0, grouped), s.send(0.1, grouped)
			s.read(head, 1, at(1))
			s.cancel(head, 1.2)
			s.handle(follower, 1, followerHandled, callDelete)
		}
	}
	for _, c := range []struct {
		name string
		life func(*featureScript)
		want promise
	}{
		{"key free after its message", two(keyed, 2, 1, 3), ""},
		{"key stored during its message", two(keyed, 0.5, 1, 3), keyOnce},
		{"key stored during its window", two(windowed, 2, 1, 3), keyOnce},
		{"retried send stored twice", func(s *featureScript) {
			m := s.send(0, windowed)
			s.handle(m, 1, 1, callDelete)
			m.ID++
			s.found(directQueue, m, true)
			s.sent[0].send.outcome = unknown
			s.copies[s.sent[0].at].deliveries[0].settleCall = callArchive
		}, keyOnce},
		{"duplicate", duplicate(keyed, 0.5), ""},
		{"duplicate within a window", duplicate(windowed, 5), ""},
		{"duplicate of a deleted message", duplicate(keyed, 5), trueDuplicate},
		{"duplicate of nothing", func(s *featureScript) { s.sendDuplicate(0, keyed, observation{ID: 7}) }, trueDuplicate},
		{"keyed message lost", two(keyed, 2, 1, 0), trueDuplicate},
		{"published duplicate", published(1), ""},
		{"published message lost before its key came again", published(0), trueDuplicate},
		{"replaced", two(replaces, 0.5, 0, 2), ""},
		{"stored beside one that was read", two(replaces, 1.2, 1, 3), ""},
		{"not replaced", two(replaces, 0.5, 1, 2), keyOnce},
		{"replaced by an older message", two(replaces, 0.5, 1, 0), trueDuplicate},

		{"group in order", two(grouped, 0.1, 1, 2), ""},
		{"concurrent sends in either order", two(grouped, 0, 2, 1), ""},
		{"group out of order", two(grouped, 0.1, 2, 1), groupInOrder},
		{"two live leases", two(grouped, 0.1, 1, 1.2), oneOfGroup},
		{"head retried", retriedHead(callRelease, 2, 4), ""},
		{"head snoozed", retriedHead(callSnooze, 1, 4), ""},
		{"retrying head overtaken", retriedHead(callRelease, 2, 2), oneOfGroup},
		{"group goes on after a cancelled lease", canceledHead(2), ""},
		{"group goes on during a cancelled lease", canceledHead(1.5), oneOfGroup},
		{"stranded", func(s *featureScript) {
			s.handle(s.send(0, grouped), 1, 1, callDelete)
			s.found(directQueue, s.send(0.1, grouped), false)
		}, groupGoesOn},

		{"ticks", func(s *featureScript) { s.ticks(0, 1.1, 2, 7.5, 8) }, ""},
		{"tick committed late", func(s *featureScript) { s.ticks(0, 2.1, 2.2, 3) }, ""},
		{"tick doubled", func(s *featureScript) { s.ticks(0, 1, 1.1, 2) }, tickOnce},
		{"missed ticks all sent", func(s *featureScript) { s.ticks(0, 5.1, 5.2, 5.3) }, tickOnce},

		{"cancelled unread", func(s *featureScript) { s.cancel(s.send(0, grouped), 1) }, ""},
		{"delivered after a cancel", func(s *featureScript) {
			m := s.send(0, grouped)
			s.cancel(m, 1)
			s.handle(m, 1, 2, callDelete)
		}, staysCanceled},
		{"queued after a cancel", func(s *featureScript) {
			m := s.send(0, grouped)
			s.cancel(m, 1)
			s.found(directQueue, m, false)
		}, staysCanceled},

		{"expired", func(s *featureScript) { s.expire(s.send(0, expires), 1) }, ""},
		{"expired early", func(s *featureScript) { s.expire(s.send(0, expires), 0.5) }, expiresOnTime},
		{"expired without a TTL", func(s *featureScript) { s.expire(s.send(0, grouped), 1) }, expiresOnTime},
		{"delivered after its deadline", func(s *featureScript) { s.handle(s.send(0, expires), 1, 2, callDelete) }, expiresOnTime},
		{"expired but not archived", func(s *featureScript) { s.handle(s.send(0, expires), 1, 0.1, callRelease) }, noLoss},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := &featureScript{script: script{ledger: newLedger(workload{})}}
			c.life(s)
			wantOnly(t, s.check(), c.want)
		})
	}
}

// wantOnly fails the test unless want is the one promise that is broken. An empty want means none.
func wantOnly(t *testing.T, got violations, want promise) {
	t.Helper()
	other := slices.ContainsFunc(got, func(v violation) bool { return v.promise != want })
	if other || (len(got) == 0) != (want == "") {
		t.Errorf("got %q, want %q", got, want)
	}
}

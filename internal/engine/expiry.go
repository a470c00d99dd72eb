package engine

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine/reserved"
	"github.com/oneq-go/queue/internal/limits"
)

// readUnexpired claims messages. It archives those that have expired, and reads on in their place.
func (q *Queue) readUnexpired(ctx context.Context, st *queueState, v *view, req driver.ReadRequest) (driver.ReadResult, error) {
	began := time.Now()
	res, err := q.callRead(ctx, req)
	live, expired := st.splitExpired(res.Messages, v.TTL, req.Visibility)
	if len(expired) == 0 {
		return res, err
	}
	own, finishing, cancel := q.afterClaim(ctx)
	defer cancel()
	// Once it has a message, a Read looks only a few rounds further, so that the lease is not used up.
	const mostRoundsWithMessages, mostToAsk = 4, 500
	most, roundsWithMessages := req.Max, 0
	for round := 1; len(expired) > 0; round++ {
		if err = own.archiveClaimed(finishing, expired, req.Visibility); len(live) > 0 {
			roundsWithMessages++
		}
		if res.More = true; err != nil || len(live) >= most || roundsWithMessages > mostRoundsWithMessages {
			break
		}
		if len(live) == 0 {
			began = time.Now()
		} else if time.Since(began) > req.Visibility/4 {
			break // Another round might outlast the first leases, and claim those messages again.
		}
		if err = ctx.Err(); err != nil {
			break
		}
		// Behind a long run of expired messages, ask for more than is wanted.
		if round > 2 && len(live) == 0 {
			req.Max = max(most, min(4*req.Max, mostToAsk))
		} else {
			req.Max = most - len(live)
		}
		res, err = q.callRead(ctx, req)
		var more []driver.Message
		more, expired = st.splitExpired(res.Messages, v.TTL, req.Visibility)
		live = append(live, more...)
	}
	if len(live) == 0 {
		return driver.ReadResult{PollID: res.PollID}, err
	}
	if err != nil && ctx.Err() == nil {
		q.warnSometimes(ctx, q.Name, expiryFailed, err)
	}
	n := fitting(live, most)
	own.unread(finishing, leasesOf(live[n:]), own.settleClaimed)
	return driver.ReadResult{Messages: live[:n], More: n < most && (res.More || n < len(live))}, nil
}

const expiryFailed = "oneq: cannot archive expired messages"

// fitting returns how many of the messages fit in the result of a Read.
func fitting(msgs []driver.Message, most int) (n int) {
	for size := 0; n < min(most, len(msgs)) && size < driver.ResultBytes; n++ {
		size += len(msgs[n].Body)
	}
	return n
}

// splitExpired parts the messages of a Read, and notes which features they use.
func (st *queueState) splitExpired(msgs []driver.Message, queueTTL, visibility time.Duration) (live, expired []driver.Message) {
	for i := range msgs {
		m := &msgs[i]
		var deadline time.Time
		if len(m.Headers) > 0 || queueTTL > 0 {
			if deadline = reserved.Deadline(m, queueTTL); !deadline.IsZero() && !st.sawTTL.Load() {
				st.sawTTL.Store(true)
			}
			if !st.sawGroup.Load() && reserved.Group(m.Headers) != "" {
				st.sawGroup.Store(true)
			}
		}
		switch readAt := m.VisibleAt.Add(-visibility); {
		case !deadline.IsZero() && !readAt.Before(deadline):
			if expired == nil {
				live = append(live, msgs[:i]...)
			}
			expired = append(expired, *m)
		case expired != nil:
			live = append(live, *m)
		}
	}
	if expired == nil {
		return msgs, nil
	}
	return live, expired
}

// archiveClaimed archives expired messages that a Read has claimed. It first undoes the read,
// because they were not delivered.
func (q *Queue) archiveClaimed(ctx context.Context, msgs []driver.Message, visibility time.Duration) error {
	leases := leasesOf(msgs)
	if q.HasNotes() {
		var err error
		if leases, err = q.noteExpiry(ctx, Settlement{Action: Unread, Visibility: max(visibility, time.Second)}, msgs, q.settleClaimed); err != nil {
			return err
		}
		for i := range leases {
			leases[i].ReadCount--
		}
	}
	return q.archiveExpired(ctx, leases, q.settleClaimed)
}

type settleFunc func(context.Context, settleKey, []driver.Lease) ([]bool, error)

// noteExpiry hides messages, with a note that says why they go to the archive. It returns the leases that held.
func (q *Queue) noteExpiry(ctx context.Context, how Settlement, msgs []driver.Message, settle settleFunc) (noted []driver.Lease, _ error) {
	const expired, withError = "expired", "expired after: "
	byNote := map[string][]driver.Lease{}
	for i := range msgs {
		text := expired
		if note := msgs[i].Note; note != nil && note.Text != "" {
			if text = note.Text; !strings.HasPrefix(text, expired) {
				text = CleanText(withError+text, limits.Note)
			}
		}
		byNote[text] = append(byNote[text], msgs[i].Lease)
	}
	for text, leases := range byNote {
		how.Note, how.HasNote = text, true
		held, err := settle(ctx, settleKey{q.Name, how}, leases)
		if err != nil {
			return nil, err
		}
		for i, l := range leases {
			if held[i] {
				noted = append(noted, l)
			}
		}
	}
	return noted, nil
}

func (q *Queue) archiveExpired(ctx context.Context, leases []driver.Lease, settle settleFunc) error {
	if len(leases) == 0 {
		return nil
	}
	held, err := settle(ctx, settleKey{q.Name, Settlement{Action: Archive}}, leases)
	if n := countHeld(held); n > 0 {
		q.Logger().InfoContext(ctx, "oneq: messages expired, and are in the archive", "queue", q.Name, "messages", n)
	}
	return err
}

// sweep is the progress of a search for the expired messages that no Read reaches: those that
// are blocked, wait for a retry, stand behind a backlog, or are in a queue that is paused or unread.
type sweep struct {
	after int64
	// pageLen grows while the pages are small.
	pageLen int
	// soonest is the earliest deadline that this pass has left.
	soonest time.Time
	// idle is the pause after the pass before. It grows while no message expires.
	idle time.Duration
}

// sweepStep archives the expired messages of one page, and returns the pause until the next step.
func (q *Queue) sweepStep(ctx context.Context, s *sweep, queueTTL time.Duration) (time.Duration, error) {
	const firstLen, maxLen, smallBytes, longestPause = 16, 1000, 1 << 20, time.Minute
	began := time.Now()
	res, err := q.driver.Peek(ctx, driver.PeekRequest{Queue: q.Name, After: s.after, Max: max(firstLen, s.pageLen)})
	if err != nil {
		return 0, err
	}
	if len(res.Messages) == 0 {
		idle := min(max(time.Second, 2*s.idle), longestPause)
		pause := min(idle, cmp.Or(queueTTL, idle))
		if !s.soonest.IsZero() {
			pause = min(pause, time.Until(s.soonest))
		}
		*s = sweep{idle: idle}
		return max(time.Second, pause), nil
	}
	var expired []driver.Message
	size := 0
	for _, m := range res.Messages {
		size += len(m.Body)
		deadline := reserved.Deadline(&m, queueTTL)
		if p := (Peeked{m, res.Now}); !deadline.IsZero() && !deadline.After(res.Now) && p.State() != Running {
			expired = append(expired, m)
		} else if due := began.Add(deadline.Sub(res.Now)); !deadline.IsZero() && (s.soonest.IsZero() || due.Before(s.soonest)) {
			s.soonest = due
		}
	}
	if s.after, s.pageLen = res.Messages[len(res.Messages)-1].ID, len(res.Messages); size < smallBytes {
		s.pageLen = min(4*s.pageLen, maxLen)
	}
	if len(expired) == 0 {
		// A search that finds nothing reads at most 1,000 messages or about 4 MB a second.
		return time.Duration(max(len(res.Messages), size/4000))*time.Millisecond + time.Since(began), nil
	}
	s.idle = 0
	noted, err := q.noteExpiry(ctx, Settlement{Action: SetVisibility, Visibility: time.Second, Peeked: true}, expired, q.submitSettle)
	if err == nil {
		err = q.archiveExpired(ctx, noted, q.submitSettle)
	}
	if IsLocked(err) {
		// Another transaction has one of the messages. The next pass comes soon, and tries again.
		s.soonest, err = began, nil
	}
	return time.Since(began), err
}

package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/sqsname"
)

type redriveResult struct {
	Queue      string `json:"queue_name"`
	DeadLetter string `json:"dead_letter"`
	Redriven   int64  `json:"redriven"`
	InFlight   int64  `json:"left_in_flight,omitempty"`
	Foreign    int64  `json:"left_from_other_queues,omitempty"`
}

func (a *app) redriveCommand() *cobra.Command {
	var options queue.RedriveOptions
	cmd := &cobra.Command{
		Use:   "redrive QUEUE",
		Short: "Move a queue's dead letters back into it",
		Long: `Move a queue's dead letters back into it, as new messages. Those that a reader holds and
those that came from other queues stay, and are counted in a note. One that is past its
deadline is not delivered: it goes on to the archive, from which resend starts it afresh.

A dead letter has two IDs, and --id takes the first:

  DEAD LETTER ID   its ID in the dead-letter queue; dead_letter_id in consume's log
  ORIGINAL ID      the ID that it had when it failed; id in that log`,
		Example: `  oneq peek emails_dead
  oneq redrive emails
  oneq redrive emails --id 3,17`,
		Args: argCount(1, 1),
		RunE: func(_ *cobra.Command, args []string) error { return a.redrive(args[0], options) },
	}
	cmd.Flags().StringVar(&options.DeadLetter, "dead-letter", "", "the dead-letter `QUEUE` (default QUEUE_dead, else that of the SQS redrive policy)")
	cmd.Flags().Int64SliceVar(&options.IDs, "id", nil, "only these dead letter `IDs`, not their original IDs")
	return cmd
}

func (a *app) redrive(name string, options queue.RedriveOptions) error {
	result := redriveResult{Queue: name, DeadLetter: cmp.Or(options.DeadLetter, queue.DeadLetterName(name))}
	var notes []string
	err := a.withExistingStore(func(c *queue.Client) (err error) {
		if options.DeadLetter == "" {
			// Leave the default unnamed, since Redrive then accepts that it does not exist yet.
			if result.DeadLetter, notes = a.chooseDeadLetterQueue(c, name); result.DeadLetter != queue.DeadLetterName(name) {
				options.DeadLetter = result.DeadLetter
			}
		}
		dead := c.Queue(result.DeadLetter)
		// Describe the chosen dead letters first, because Redrive removes them.
		described := a.describeChosen(dead, name, options.IDs)
		bar := a.queueProgress(c, "redriving", result.DeadLetter)
		defer bar.end()
		options.Progress = bar.set
		result.Redriven, err = c.Queue(name).Redrive(a.stopping, options)
		switch {
		case len(options.IDs) == 0 && err == nil:
			notes = append(notes, a.describeLeft(dead, &result)...)
		case len(options.IDs) == 0:
		case err == nil:
			notes = slices.Concat(notes, described, a.findOriginals(dead, name, options.IDs))
			if left := int64(len(described)) - result.Redriven; left > 0 {
				notes = append(notes, fmt.Sprintf("another reader took %s of those first", count(left, "message")))
			}
		case errors.Is(err, queue.ErrInvalid):
			for _, hint := range a.findOriginals(dead, name, options.IDs) {
				err = fmt.Errorf("%w\n%s", err, hint)
			}
			err = fmt.Errorf("%w\nnothing was redriven; --id takes the DEAD LETTER ID that oneq peek %s shows, not the ORIGINAL ID", err, dead.Name())
		}
		return err
	})
	if err != nil {
		if result.Redriven > 0 {
			return fmt.Errorf("%w\nredrove %s before that; run it again for the rest", a.explainInterrupt(err), count(result.Redriven, "message"))
		}
		return err
	}
	err = a.printResult(result, "redrove %s from %s to %s", count(result.Redriven, "message"), result.DeadLetter, name)
	for _, note := range notes {
		a.stderr.notef("%s", note)
	}
	return err
}

// chooseDeadLetterQueue returns the queue to redrive from when the user names none, with a note
// if the queue's SQS redrive policy names another that exists.
func (a *app) chooseDeadLetterQueue(c *queue.Client, name string) (dead string, notes []string) {
	// If the store is failing or the queue is missing, Redrive reports it.
	exists := func(name string) bool {
		_, err := c.Queue(name).Peek(a.stopping, queue.PeekOptions{Max: 1})
		return !errors.Is(err, queue.ErrNoQueue)
	}
	metadata, _ := c.Queue(name).Metadata(a.stopping)
	target := sqsname.RedriveTarget(metadata)
	if dead = sqsname.DeadLetterQueue(name, target, exists); target != "" && target != dead && exists(target) {
		notes = append(notes, fmt.Sprintf("the SQS redrive policy names another dead-letter queue; for that one, run oneq redrive %s --dead-letter %s", name, target))
	}
	return dead, notes
}

// describeChosen returns a note with the dead letter ID and the original ID of each
// chosen message. It returns nil if one is missing, which Redrive reports.
func (a *app) describeChosen(dead *queue.Queue, origin string, ids []int64) (notes []string) {
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		page, err := dead.Peek(a.stopping, queue.PeekOptions{After: max(id, 1) - 1, Max: 1})
		switch {
		case err != nil || len(page) == 0 || page[0].ID != id:
			return nil
		case page[0].Failure == nil:
			notes = append(notes, fmt.Sprintf("dead letter ID %d was sent straight to %s, so it has no original ID", id, dead.Name()))
		default:
			notes = append(notes, fmt.Sprintf("dead letter ID %d had the original ID %d in %s", id, page[0].Failure.ID, origin))
		}
	}
	return notes
}

// findOriginals returns hints for a user who passed original IDs by mistake. Each hint
// gives the matching dead letter ID.
func (a *app) findOriginals(dead *queue.Queue, origin string, ids []int64) (hints []string) {
	// Limit the search, since a hint is not worth reading a large backlog.
	const most = 10_000
	seen := 0
	_ = a.eachMessage(dead, func(m queue.Message) bool {
		if f := m.Failure; f != nil && f.Queue == origin && f.ID != m.ID && slices.Contains(ids, f.ID) {
			hints = append(hints, fmt.Sprintf("if you meant the message with the original ID %d, its dead letter ID is %d: use --id %[2]d", f.ID, m.ID))
		}
		seen++
		return seen < most
	})
	return hints
}

// describeLeft counts the dead letters that remain after a full Redrive, and returns
// notes that say why they remain.
func (a *app) describeLeft(dead *queue.Queue, result *redriveResult) (notes []string) {
	foreign := map[string]int64{}
	var since int64
	state, err := dead.Metrics(a.stopping)
	if err == nil {
		err = a.eachMessage(dead, func(m queue.Message) bool {
			switch {
			case m.Failure != nil && m.Failure.Queue != result.Queue:
				foreign[m.Failure.Queue]++
				result.Foreign++
			case m.ReadCount > 0 && m.VisibleAt.After(state.ScrapedAt):
				result.InFlight++
			default:
				since++
			}
			return true
		})
	}
	if result.InFlight > 0 {
		notes = append(notes, fmt.Sprintf("left %s in flight, leased to a reader of %s; run this again once the leases end", count(result.InFlight, "dead letter"), dead.Name()))
	}
	for _, origin := range slices.Sorted(maps.Keys(foreign)) {
		notes = append(notes, fmt.Sprintf("left %s from another queue; run oneq redrive %s --dead-letter %s", count(foreign[origin], "dead letter"), origin, dead.Name()))
	}
	if since > 0 {
		notes = append(notes, fmt.Sprintf("left %s that arrived or came back meanwhile; run this again", count(since, "dead letter")))
	}
	if errors.Is(err, queue.ErrNoQueue) {
		notes = append(notes, fmt.Sprintf("the dead-letter queue %s does not exist; if the dead letters are in another queue, name it with --dead-letter", dead.Name()))
	} else if err != nil {
		notes = append(notes, fmt.Sprintf("cannot count the dead letters that are left: %v", a.explainInterrupt(err)))
	}
	return notes
}

// eachMessage visits a queue's messages in the order of their IDs, until visit returns false.
func (a *app) eachMessage(q *queue.Queue, visit func(queue.Message) bool) error {
	for options := (queue.PeekOptions{Max: peekPage}); ; {
		page, err := q.Peek(a.stopping, options)
		if err != nil || len(page) == 0 {
			return err
		}
		for _, m := range page {
			if !visit(m) {
				return nil
			}
		}
		options.After = page[len(page)-1].ID
	}
}

package cli

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/oneq-go/queue"
)

type moveRecord struct {
	Queue      string `json:"queue_name"`
	Moved      int64  `json:"moved"`
	InFlight   int64  `json:"left_in_flight"`
	Subscribed bool   `json:"subscribed"`
	Configured bool   `json:"configured"`
	Keys       int64  `json:"keys"`
	Schedules  int    `json:"schedules"`
}

func (r moveRecord) cells() []string {
	copied := map[bool]string{true: "copied", false: "-"}
	return []string{r.Queue, humanize.Comma(r.Moved), humanize.Comma(r.InFlight), copied[r.Subscribed], copied[r.Configured], humanize.Comma(r.Keys), strconv.Itoa(r.Schedules)}
}

func (a *app) moveCommand() *cobra.Command {
	var to string
	cmd := &cobra.Command{
		Use:   "move --to URL [QUEUE...]",
		Short: "Move queues to another store",
		Long: `Move the named queues, or all of them, to another store: bodies, headers, priorities,
order, remaining delays, deadlines, keys, groups, failure records, subscriptions, settings
and schedules. IDs, read counts and the archive do not carry over. Messages in flight stay
behind, with the rest of their groups. A queue that is paused arrives paused.

A message is removed only once its copy is stored, so it is safe to interrupt a move
and run it again.`,
		Example: `  oneq move --to postgres://localhost/app
  oneq --url badger:old move --to sqlite:new.db emails emails_dead`,
		ValidArgsFunction: a.completeQueue(anyNumber),
		RunE: func(_ *cobra.Command, args []string) error {
			switch {
			case to == "":
				return usagef("name the destination with --to URL")
			case isMemory(to):
				return usagef("a memory: store keeps nothing once this command ends, so moving there would lose every message")
			case to == a.storeURL():
				return usagef("--to names the store that the queues are in")
			}
			return a.move(to, args)
		},
	}
	cmd.Flags().StringVar(&to, "to", "", "the destination's `URL`")
	return cmd
}

func (a *app) move(url string, names []string) error {
	var results []queue.MoveResult
	var moveErr error
	err := a.withExistingStore(func(from *queue.Client) error {
		err := a.withURL(url, func(to *queue.Client) error {
			bar := a.queueProgress(from, "moving", names...)
			defer bar.end()
			moved, total := map[string]int64{}, int64(0)
			results, moveErr = from.Move(a.stopping, to, queue.MoveOptions{Queues: names, Progress: func(r queue.MoveResult) {
				total += r.Moved - moved[r.Queue]
				moved[r.Queue] = r.Moved
				bar.set(total)
			}})
			return nil
		})
		if err != nil {
			return fmt.Errorf("the destination: %w", err)
		}
		return nil
	})
	if err = errors.Join(a.explainInterrupt(moveErr), err); err != nil && len(results) == 0 {
		return err
	}
	return errors.Join(a.reportMove(results, err == nil), err)
}

func (a *app) reportMove(results []queue.MoveResult, complete bool) error {
	records := make([]moveRecord, len(results))
	var inFlight int64
	for i, r := range results {
		records[i] = moveRecord(r)
		inFlight += r.InFlight
	}
	err := printList(a, layout{"QUEUE", ">MOVED", ">LEFT IN FLIGHT", "SUBSCRIPTION", "SETTINGS", ">KEYS", ">SCHEDULES"}, records, "there are no queues"+a.storeSuffix())
	if len(results) > 0 {
		a.stderr.notef("IDs, read counts and the archive do not carry over")
	}
	if inFlight > 0 {
		a.stderr.notef("left %s in flight or behind one in its group; run this again for those that come back", count(inFlight, "message"))
	}
	if !complete {
		a.stderr.notef("the move is not complete; run it again for the rest")
	}
	return err
}

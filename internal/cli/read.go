package cli

import (
	"cmp"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/limits"
	"github.com/oneq-go/queue/internal/wait"
)

// creationPoll is how often a waiting read looks for a queue that is not there yet.
const creationPoll = 200 * time.Millisecond

func (a *app) readCommand() *cobra.Command {
	var options queue.ReadOptions
	cmd := &cobra.Command{
		Use:   "read QUEUE",
		Short: "Take messages, and hide them for a time",
		Long: `Take messages, and hide them from other readers for the visibility time. A message
comes back after that, unless its receipt was given to delete or archive.`,
		Example: `  oneq read emails --wait 10s
  oneq read emails --max 100 --json | jq -r .receipt | xargs -r oneq delete emails`,
		Args: argCount(1, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			if err := cmp.Or(positive("max", options.Max), positive("visibility", options.Visibility)); err != nil {
				return err
			}
			if options.Max > limits.BatchLen {
				return usagef("--max is at most %d", limits.BatchLen)
			}
			var messages []queue.Message
			with := a.withExistingStore
			if options.Wait > 0 {
				// Create the store if it is missing, so that this read can wait for a sender
				// in another process.
				with = a.withStore
			}
			err := with(func(c *queue.Client) (err error) {
				messages, err = a.read(c.Queue(args[0]), options)
				return err
			})
			if err != nil {
				return err
			}
			if len(messages) == 0 && !a.json {
				a.stderr.notef("no message is visible in %s", args[0])
			}
			return a.printMessages(messages)
		},
	}
	cmd.Flags().DurationVar(&options.Visibility, "visibility", 30*time.Second, "how long the messages stay hidden")
	cmd.Flags().IntVar(&options.Max, "max", 1, "the most messages to take")
	cmd.Flags().DurationVar(&options.Wait, "wait", 0, "how long to wait for a first message, and for the queue to be created")
	return cmd
}

// read reads messages. With --wait it also waits for the queue to exist, since the
// first send creates it.
func (a *app) read(q *queue.Queue, options queue.ReadOptions) ([]queue.Message, error) {
	deadline := time.Now().Add(options.Wait)
	for first := true; ; first = false {
		messages, err := q.Read(a.stopping, options)
		if !errors.Is(err, queue.ErrNoQueue) || errors.Is(err, queue.ErrInvalid) || options.Wait == 0 {
			return messages, err
		}
		if first {
			a.stderr.notef("waiting for queue %s to be created", q.Name())
		}
		if wait.For(a.stopping, min(creationPoll, time.Until(deadline))) != nil {
			return nil, errInterrupted
		}
		options.Wait = max(time.Until(deadline), 0)
	}
}

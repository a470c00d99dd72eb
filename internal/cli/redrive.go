package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/oneq-go/queue"
)

func (a *app) redriveCommand() *cobra.Command {
	var options queue.RedriveOptions
	cmd := &cobra.Command{
		Use:   "redrive QUEUE",
		Short: "Move a queue's dead letters back into it",
		Example: `  oneq peek emails_dead
  oneq redrive emails
  oneq redrive emails --id 3,17`,
		Args: arity(1, 1),
		RunE: func(_ *cobra.Command, args []string) error { return a.redrive(args[0], options) },
	}
	cmd.Flags().StringVar(&options.DeadLetter, "dead-letter", "", "the dead-letter `QUEUE` (default QUEUE_dead)")
	cmd.Flags().Int64SliceVar(&options.IDs, "id", nil, "only these `IDs`, as peek shows them in the dead-letter queue")
	return cmd
}

func (a *app) redrive(name string, options queue.RedriveOptions) error {
	result := struct {
		Queue      string `json:"queue_name"`
		DeadLetter string `json:"dead_letter"`
		Redriven   int64  `json:"redriven"`
	}{Queue: name, DeadLetter: cmp.Or(options.DeadLetter, queue.DeadLetterName(name))}
	err := a.withStore(func(c *queue.Client) (err error) {
		bar := a.queueProgress(c, "redriving", result.DeadLetter)
		defer bar.end()
		options.Progress = bar.set
		result.Redriven, err = c.Queue(name).Redrive(a.stopping, options)
		return err
	})
	if err != nil {
		if result.Redriven > 0 {
			return fmt.Errorf("%w\nredrove %s before that; run it again for the rest", a.explain(err), count(result.Redriven, "message"))
		}
		return err
	}
	return a.printResult(result, "redrove %s from %s to %s", count(result.Redriven, "message"), result.DeadLetter, name)
}

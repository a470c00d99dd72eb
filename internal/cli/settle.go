package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/limits"
)

const staleHelp = `

A receipt holds until its message is read again or is gone. If some are stale, the
others still take effect, and the exit status is 3.`

// settler is a method of Queue that takes receipts.
type settler func(*queue.Queue, context.Context, ...queue.Receipt) error

func (a *app) deleteCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "delete QUEUE RECEIPT...",
		Short:   "Remove messages that were read",
		Long:    "Remove messages that were read." + staleHelp,
		Example: `  oneq delete emails "$(oneq read emails --json | jq -r .receipt)"`,
		Args:    argCount(2, anyNumber),
		RunE: func(_ *cobra.Command, args []string) error {
			return a.settle(args[0], args[1:], "deleted", (*queue.Queue).Delete)
		},
	}
}

func (a *app) archiveCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "archive QUEUE RECEIPT...",
		Short:   "Move messages that were read to the queue's archive",
		Long:    "Move messages that were read to the queue's archive, which peek --archived shows." + staleHelp,
		Example: `  oneq archive emails "$RECEIPT"`,
		Args:    argCount(2, anyNumber),
		RunE: func(_ *cobra.Command, args []string) error {
			return a.settle(args[0], args[1:], "archived", (*queue.Queue).Archive)
		},
	}
}

func (a *app) setVisibilityCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "set-visibility QUEUE DURATION RECEIPT...",
		Short: "Hide messages that were read for longer, or release them",
		Long:  "Hide messages that were read until DURATION from now. 0 releases them at once." + staleHelp,
		Example: `  oneq set-visibility emails 5m "$RECEIPT"
  oneq set-visibility emails 0 "$RECEIPT"`,
		Args: argCount(3, anyNumber),
		RunE: func(_ *cobra.Command, args []string) error {
			d, err := parseDuration(args[1])
			if err != nil {
				return err
			}
			return a.settle(args[0], args[2:], "set the visibility of", func(q *queue.Queue, ctx context.Context, receipts ...queue.Receipt) error {
				return q.SetVisibility(ctx, d, receipts...)
			})
		},
	}
}

func (a *app) settle(name string, texts []string, verb string, apply settler) error {
	receipts, err := parseReceipts(texts)
	if err != nil {
		return err
	}
	result := struct {
		Queue   string   `json:"queue_name"`
		Changed int64    `json:"changed"`
		Stale   []string `json:"stale"`
	}{Queue: name, Stale: []string{}}
	err = a.withExistingStore(func(c *queue.Client) error {
		for batch := range slices.Chunk(receipts, limits.BatchLen) {
			err := apply(c.Queue(name), a.aborted, batch...)
			if stale, ok := errors.AsType[*queue.StaleError](err); ok {
				result.Changed -= int64(len(stale.Receipts))
				for _, r := range stale.Receipts {
					result.Stale = append(result.Stale, r.String())
				}
			} else if err != nil {
				return err
			}
			result.Changed += int64(len(batch))
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := a.printResult(result, "%s %s", verb, count(result.Changed, "message")); err != nil || len(result.Stale) == 0 {
		return err
	}
	for _, text := range result.Stale {
		a.stderr.notef("stale: %s", text)
	}
	return fmt.Errorf("%w: %d of %d changed nothing, as the message was read again, is gone or is in another queue",
		queue.ErrStaleReceipt, len(result.Stale), len(receipts))
}

// parseReceipts parses the receipts and drops duplicates, which would inflate the
// count of changed messages.
func parseReceipts(texts []string) ([]queue.Receipt, error) {
	var receipts []queue.Receipt
	seen := map[queue.Receipt]bool{}
	for i, text := range texts {
		r, err := queue.ParseReceipt(text)
		if err != nil {
			return nil, fmt.Errorf("receipt %d of %d: %w", i+1, len(texts), err)
		}
		if !seen[r] {
			seen[r] = true
			receipts = append(receipts, r)
		}
	}
	return receipts, nil
}

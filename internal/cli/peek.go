package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/oneq-go/queue"
)

// peekPage is how many messages peek holds at a time.
const peekPage = 1000

func (a *app) peekCommand() *cobra.Command {
	var options queue.PeekOptions
	cmd := &cobra.Command{
		Use:   "peek QUEUE",
		Short: "Show messages, hidden ones too, and change nothing",
		Example: `  oneq peek emails
  oneq peek emails --state retrying --selector "tenant = 'a'"
  oneq peek emails --archived --after 500 --max 100000 --json`,
		Args: argCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := cmp.Or(positive("max", options.Max), notEmpty(cmd, "state", "selector")); err != nil {
				return err
			}
			return a.withExistingStore(func(c *queue.Client) error { return a.peek(c.Queue(args[0]), options) })
		},
	}
	cmd.Flags().BoolVar(&options.Archived, "archived", false, "show the archive in place of the queue")
	cmd.Flags().Int64Var(&options.After, "after", 0, "start after this message `ID`")
	cmd.Flags().IntVar(&options.Max, "max", 20, "the most messages to show")
	cmd.Flags().StringVar((*string)(&options.State), "state", "", "show only the ready, delayed, blocked, running, retrying or archived messages")
	cmd.Flags().StringVar(&options.Selector, "selector", "", "show only the messages whose headers match this JMS selector")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("state",
		cobra.FixedCompletions([]string{"ready", "delayed", "blocked", "running", "retrying", "archived"}, cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}

func (a *app) peek(q *queue.Queue, options queue.PeekOptions) error {
	for wanted, shown := options.Max, 0; ; {
		// After the wanted messages are shown, fetch one more to learn whether the listing
		// is complete.
		options.Max = min(max(wanted-shown, 1), peekPage)
		page, err := q.Peek(a.stopping, options)
		switch {
		case err != nil:
			return err
		case len(page) == 0:
			if shown == 0 && !a.json {
				a.stderr.notef("there are no messages to show")
			}
			return nil
		case shown == wanted:
			if !a.json {
				a.stderr.notef("there are more: add --after %d", options.After)
			}
			return nil
		}
		if err := a.printMessages(page); err != nil {
			return err
		}
		shown += len(page)
		options.After = page[len(page)-1].ID
	}
}

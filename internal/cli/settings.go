package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/oneq-go/queue"
)

func (a *app) pauseCommand() *cobra.Command {
	return a.pausing(true, "paused", (*queue.Queue).Pause, &cobra.Command{
		Use:     "pause QUEUE",
		Short:   "Stop deliveries from a queue, in every process",
		Long:    "Stop deliveries from a queue, in every process, within two seconds. Sending goes on, and\nhandlers that are running finish.",
		Example: "  oneq pause emails",
	})
}

func (a *app) resumeCommand() *cobra.Command {
	return a.pausing(false, "resumed", (*queue.Queue).Resume, &cobra.Command{
		Use:     "resume QUEUE",
		Short:   "Let a paused queue deliver again",
		Example: "  oneq resume emails",
	})
}

func (a *app) pausing(paused bool, verb string, change func(*queue.Queue, context.Context) error, cmd *cobra.Command) *cobra.Command {
	type result struct {
		Queue  string `json:"queue_name"`
		Paused bool   `json:"paused"`
	}
	cmd.Args = argCount(1, 1)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if err := a.withExistingStore(func(c *queue.Client) error { return change(c.Queue(args[0]), a.aborted) }); err != nil {
			return err
		}
		return a.printResult(result{Queue: args[0], Paused: paused}, "%s queue %s", verb, args[0])
	}
	return cmd
}

type settingsRecord struct {
	Queue            string  `json:"queue_name"`
	Paused           bool    `json:"paused"`
	TTL              seconds `json:"ttl_sec"`
	ArchiveFor       seconds `json:"archive_for_sec"`
	RateCount        int     `json:"rate_count"`
	RatePer          seconds `json:"rate_period_sec"`
	GroupConcurrency int     `json:"group_concurrency"`
}

func (a *app) settingsCommand() *cobra.Command {
	var wanted queue.Settings
	cmd := &cobra.Command{
		Use:   "settings QUEUE",
		Short: "Show or change a queue's stored settings",
		Long: `Show a queue's stored settings, after changing those that flags name. A change reaches every
process within two seconds. 0 turns a setting off.`,
		Example: `  oneq settings emails
  oneq settings emails --rate 100/1s --archive-for 168h
  oneq settings emails --rate 0`,
		Args: argCount(1, 1),
	}
	flags := cmd.Flags()
	flags.DurationVar(&wanted.TTL, "ttl", 0, "archive a message that is not delivered this long after it is due, unless it has a TTL of its own")
	flags.DurationVar(&wanted.ArchiveFor, "archive-for", 0, "remove archived messages after this long")
	flags.Var((*rateFlag)(&wanted.Rate), "rate", "deliver at most `COUNT/PERIOD` over all processes, as in 100/1s")
	flags.IntVar(&wanted.GroupConcurrency, "group-concurrency", 0, "how many messages of one group may be out at once; above 1, groups lose their order")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		change := func(s *queue.Settings) {
			setIf(flags.Changed("ttl"), &s.TTL, wanted.TTL)
			setIf(flags.Changed("archive-for"), &s.ArchiveFor, wanted.ArchiveFor)
			setIf(flags.Changed("rate"), &s.Rate, wanted.Rate)
			setIf(flags.Changed("group-concurrency"), &s.GroupConcurrency, wanted.GroupConcurrency)
		}
		var s queue.Settings
		err := a.withExistingStore(func(c *queue.Client) (err error) {
			q := c.Queue(args[0])
			if slices.ContainsFunc([]string{"ttl", "archive-for", "rate", "group-concurrency"}, flags.Changed) {
				if err := q.Configure(a.aborted, change); err != nil {
					return err
				}
			}
			s, err = q.Settings(a.aborted)
			return err
		})
		if err != nil {
			return err
		}
		return a.printSettings(args[0], s)
	}
	return cmd
}

func setIf[T time.Duration | queue.Rate | int](changed bool, field *T, value T) {
	if changed {
		*field = value
	}
}

func (a *app) printSettings(name string, s queue.Settings) error {
	s.GroupConcurrency = max(1, s.GroupConcurrency)
	if a.json {
		return writeJSON(a.stdout, settingsRecord{
			Queue: name, Paused: s.Paused, TTL: *toSeconds(&s.TTL), ArchiveFor: *toSeconds(&s.ArchiveFor),
			RateCount: s.Rate.Count, RatePer: *toSeconds(&s.Rate.Per), GroupConcurrency: s.GroupConcurrency,
		})
	}
	unlessZero := func(d time.Duration, text, zero string) string {
		if d == 0 {
			return zero
		}
		return text
	}
	return a.printFields([]row{
		{"paused", map[bool]string{true: "yes", false: "no"}[s.Paused]},
		{"ttl", unlessZero(s.TTL, s.TTL.String(), "none")},
		{"archive-for", unlessZero(s.ArchiveFor, s.ArchiveFor.String(), "for ever")},
		{"rate", unlessZero(s.Rate.Per, (*rateFlag)(&s.Rate).String(), "no limit")},
		{"group-concurrency", strconv.Itoa(s.GroupConcurrency)},
	})
}

// rateFlag is a rate as a flag's value: COUNT/PERIOD, or 0 for no limit.
type rateFlag queue.Rate

func (*rateFlag) Type() string { return "rate" }

func (r *rateFlag) String() string {
	if r.Per == 0 {
		return "0"
	}
	return fmt.Sprintf("%d/%v", r.Count, r.Per)
}

func (r *rateFlag) Set(text string) error {
	if *r = (rateFlag{}); text == "0" {
		return nil
	}
	number, period, _ := strings.Cut(text, "/")
	if slices.Contains([]string{"s", "m", "h"}, period) {
		period = "1" + period
	}
	var badNumber, badPeriod error
	r.Count, badNumber = strconv.Atoi(number)
	if r.Per, badPeriod = time.ParseDuration(period); badNumber != nil || badPeriod != nil {
		return usagef("a rate is COUNT/PERIOD, as in 100/1s or 30/5m, or 0 for no limit")
	}
	return nil
}

func (a *app) pruneCommand() *cobra.Command {
	var olderThan time.Duration
	cmd := &cobra.Command{
		Use:     "prune QUEUE --older-than DURATION",
		Short:   "Remove old messages from a queue's archive",
		Long:    "Remove old messages from a queue's archive, once. settings --archive-for does it all the time.",
		Example: "  oneq prune emails --older-than 720h",
		Args:    argCount(1, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			result := struct {
				Queue  string `json:"queue_name"`
				Pruned int64  `json:"pruned"`
			}{Queue: args[0]}
			err := a.withExistingStore(func(c *queue.Client) (err error) {
				result.Pruned, err = c.Queue(args[0]).PruneArchive(a.aborted, olderThan)
				return err
			})
			if err != nil {
				return err
			}
			return a.printResult(result, "pruned %s from the archive of %s", count(result.Pruned, "message"), args[0])
		},
	}
	cmd.Flags().DurationVar(&olderThan, "older-than", 0, "remove those that were archived at least this long ago; 0 empties the archive")
	cobra.CheckErr(cmd.MarkFlagRequired("older-than"))
	return cmd
}

package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/oneq-go/queue"
)

type scheduleRecord struct {
	Queue     string            `json:"queue_name"`
	Name      string            `json:"name"`
	Cron      string            `json:"cron"`
	Zone      string            `json:"zone"`
	Last      time.Time         `json:"last_tick,omitzero"`
	Next      time.Time         `json:"next_tick,omitzero"`
	Priority  queue.Priority    `json:"priority"`
	Headers   map[string]string `json:"headers"`
	Delay     seconds           `json:"delay_sec,omitempty"`
	TTL       seconds           `json:"ttl_sec,omitempty"`
	Key       string            `json:"key,omitempty"`
	KeyWindow seconds           `json:"key_window_sec,omitempty"`
	Replace   bool              `json:"replace,omitempty"`
	Group     string            `json:"group,omitempty"`
	bodyRecord
	body []byte
}

func newScheduleRecord(queueName string, s queue.Schedule) scheduleRecord {
	m := s.Message
	return scheduleRecord{
		Queue: queueName, Name: s.Name, Cron: s.Cron, Zone: cmp.Or(s.Zone, "UTC"), Last: jsonTime(s.Last), Next: jsonTime(s.Next),
		Priority: m.Priority, Headers: headersObject(m.Headers), Delay: *toSeconds(&m.Delay), TTL: *toSeconds(&m.TTL),
		Key: m.Key, KeyWindow: *toSeconds(&m.KeyWindow), Replace: m.Replace, Group: m.Group,
		bodyRecord: newBodyRecord(m.Body), body: m.Body,
	}
}

func (r scheduleRecord) cells() []string {
	return []string{r.Queue, r.Name, r.Cron, r.Zone, orDash(formatOptionalTime(r.Last)), orDash(formatOptionalTime(r.Next)), bodyCell(r.body)}
}

func (a *app) scheduleCommand() *cobra.Command {
	var zone string
	cmd := &cobra.Command{
		Use:   "schedule QUEUE NAME CRON [BODY]",
		Short: "Send a message at each tick of a cron line",
		Long: `Store a schedule, in place of any other of its name. A queue that does not exist is created.
CRON is five fields, a word such as @daily, or an interval such as '@every 90s'. With no BODY,
all of standard input is the body.

Ticks are sent by any process that reads the queue, and by oneq serve. Each is sent once, and
those that were missed collapse into one.`,
		Example: `  oneq schedule reports nightly '0 3 * * *' '{"kind": "sales"}' --zone Europe/Berlin
  oneq schedule checks poll '@every 90s' ping --key poll`,
		Args: argCount(3, 4),
	}
	flags := addMessageFlags(cmd)
	cmd.Flags().StringVar(&zone, "zone", "", "the cron line's time `ZONE`, as in Europe/Berlin (default UTC)")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		out, err := a.buildMessage(flags, args[3:])
		if err != nil {
			return err
		}
		name, s := args[0], queue.Schedule{Name: args[1], Cron: args[2], Zone: zone, Message: out}
		err = a.withStore(func(c *queue.Client) error {
			q := c.Queue(name)
			if err := a.creatingIfMissing(c, name, func() error { return q.Schedule(a.aborted, s) }); err != nil {
				return err
			}
			stored, _, err := findSchedule(a.aborted, q, s.Name)
			s.Last, s.Next = stored.Last, stored.Next
			return err
		})
		if err != nil {
			return err
		}
		return a.printResult(newScheduleRecord(name, s), "scheduled %s on %s; its next tick is at %s", s.Name, name, s.Next.Local().Format("2006-01-02 15:04:05 MST"))
	}
	return cmd
}

func findSchedule(ctx context.Context, q *queue.Queue, name string) (_ queue.Schedule, found bool, _ error) {
	all, err := q.Schedules(ctx)
	if i := slices.IndexFunc(all, func(s queue.Schedule) bool { return s.Name == name }); i >= 0 {
		return all[i], true, err
	}
	return queue.Schedule{}, false, err
}

func (a *app) unscheduleCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "unschedule QUEUE NAME",
		Short:   "Remove a schedule, and keep the messages that it has sent",
		Example: "  oneq unschedule reports nightly",
		Args:    argCount(2, 2),
		RunE: func(_ *cobra.Command, args []string) error {
			r := struct {
				Queue   string `json:"queue_name"`
				Name    string `json:"name"`
				Removed bool   `json:"removed"`
			}{Queue: args[0], Name: args[1]}
			err := a.withExistingStore(func(c *queue.Client) (err error) {
				q := c.Queue(r.Queue)
				if _, r.Removed, err = findSchedule(a.stopping, q, r.Name); err != nil {
					return err
				}
				return q.Unschedule(a.aborted, r.Name)
			})
			switch {
			case err != nil:
				return err
			case !r.Removed:
				return a.printResult(r, "queue %s had no schedule %s", r.Queue, r.Name)
			}
			return a.printResult(r, "removed schedule %s from queue %s", r.Name, r.Queue)
		},
	}
}

func (a *app) schedulesCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "schedules [QUEUE]",
		Short:   "List the schedules of one queue, or of all",
		Example: "  oneq schedules",
		Args:    argCount(0, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			return a.withExistingStore(func(c *queue.Client) error {
				names, err := queueNames(a.stopping, c, args)
				if err != nil {
					return err
				}
				var records []scheduleRecord
				for _, name := range names {
					schedules, err := c.Queue(name).Schedules(a.stopping)
					if droppedSinceListed := errors.Is(err, queue.ErrNoQueue) && len(args) == 0; err != nil && !droppedSinceListed {
						return err
					}
					for _, s := range schedules {
						records = append(records, newScheduleRecord(name, s))
					}
				}
				return printList(a, layout{"QUEUE", "NAME", "CRON", "ZONE", "LAST TICK", "NEXT TICK", "BODY"}, records, "there are no schedules"+a.storeSuffix())
			})
		},
	}
}

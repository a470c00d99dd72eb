package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/sqsname"
)

// metricsRecord is one queue's metrics. Its JSON uses pgmq's names for the figures
// that pgmq also reports.
type metricsRecord struct {
	Queue            string    `json:"queue_name"`
	Length           int64     `json:"queue_length"`
	Visible          int64     `json:"queue_visible_length"`
	Delayed          int64     `json:"delayed"`
	InFlight         int64     `json:"in_flight"`
	Total            int64     `json:"total_messages"`
	NewestAge        *seconds  `json:"newest_msg_age_sec"`
	OldestAge        *seconds  `json:"oldest_msg_age_sec"`
	OldestVisibleAge seconds   `json:"oldest_visible_age_sec"`
	ScrapedAt        time.Time `json:"scrape_time"`
	Retrying         int64     `json:"retrying"`
	Blocked          int64     `json:"blocked"`
	OldestBlockedAge seconds   `json:"oldest_blocked_age_sec"`
	// Paused is nil if the settings could not be read, and settingsErr then says why. A role that
	// only measures may lack the right to read them.
	Paused      *bool `json:"paused"`
	settingsErr error
	// Archived is nil unless it was asked for.
	Archived *int64 `json:"archived,omitempty"`
	SQSName  string `json:"sqs_name,omitempty"`
}

// label is the queue's name in a table.
func (r metricsRecord) label() string {
	name := withSQSName(r.Queue, r.SQSName)
	if r.Paused != nil && *r.Paused {
		return name + " (paused)"
	}
	return name
}

// seconds is an age, to the millisecond.
type seconds float64

func toSeconds(d *time.Duration) *seconds {
	if d == nil {
		return nil
	}
	return new(seconds(d.Milliseconds()) / 1000)
}

func (s *seconds) String() string {
	if s == nil {
		return "-"
	}
	return formatDuration(time.Duration(*s * seconds(time.Second)))
}

var metricsLayout = layout{"QUEUE", ">LENGTH", ">VISIBLE", ">DELAYED", ">IN FLIGHT", ">TOTAL", ">OLDEST", ">WAITING", ">RETRYING", ">BLOCKED"}

func (r metricsRecord) cells() []string {
	cells := []string{
		r.label(), humanize.Comma(r.Length), humanize.Comma(r.Visible), humanize.Comma(r.Delayed), humanize.Comma(r.InFlight),
		humanize.Comma(r.Total), r.OldestAge.String(), r.OldestVisibleAge.String(), humanize.Comma(r.Retrying), humanize.Comma(r.Blocked),
	}
	if r.Archived != nil {
		cells = append(cells, humanize.Comma(*r.Archived))
	}
	return cells
}

func (a *app) metricsCommand() *cobra.Command {
	var watch, archive bool
	var interval time.Duration
	var listen string
	cmd := &cobra.Command{
		Use:   "metrics [QUEUE]",
		Short: "Measure one queue, or all of them",
		Long: `Measure one queue, or all of them. LENGTH is VISIBLE + DELAYED + IN FLIGHT, and TOTAL
counts every message ever sent. WAITING is how long the next message has been ready
to read: the one to alert on. RETRYING is the part of IN FLIGHT that waits for a retry,
and BLOCKED the part of DELAYED that waits behind the head of a group.`,
		Example: `  oneq metrics emails --json
  oneq metrics --watch
  oneq metrics --listen localhost:9464`,
		Args: argCount(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := positive("interval", interval); err != nil {
				return err
			}
			if cmd.Flags().Changed("interval") && !watch {
				return usagef("--interval needs --watch")
			}
			if cmd.Flags().Changed("listen") {
				return a.serveMetrics(listen, args)
			}
			if watch {
				return a.withMonitor(args, func(m *monitor) error { return a.watch(m, interval) })
			}
			return a.withExistingStore(func(c *queue.Client) error { return a.printMetrics(c, args, archive) })
		},
	}
	cmd.Flags().BoolVar(&watch, "watch", false, "keep measuring, with rates and a sparkline of the length")
	cmd.Flags().DurationVar(&interval, "interval", time.Second, "the time between the measurements of --watch")
	cmd.Flags().StringVar(&listen, "listen", "", "serve Prometheus metrics at http://`ADDR`/metrics")
	cmd.Flags().BoolVar(&archive, "archived", false, "also count each queue's archive, which takes longer the larger it is")
	cmd.MarkFlagsMutuallyExclusive("watch", "listen", "archived")
	return cmd
}

func (a *app) printMetrics(c *queue.Client, named []string, archive bool) error {
	records, err := measure(a.stopping, c, named)
	if err != nil {
		return err
	}
	columns := metricsLayout
	if archive {
		columns = append(slices.Clip(columns), ">ARCHIVED")
		for i, r := range records {
			n, err := c.Queue(r.Queue).ArchiveSize(a.stopping)
			if droppedSinceListed := errors.Is(err, queue.ErrNoQueue) && len(named) == 0; err != nil && !droppedSinceListed {
				return err
			}
			records[i].Archived = &n
		}
	}
	if i := slices.IndexFunc(records, func(r metricsRecord) bool { return r.settingsErr != nil }); i >= 0 {
		a.stderr.report(fmt.Errorf("cannot tell which queues are paused: %w", records[i].settingsErr))
	}
	return printList(a, columns, records, "there are no queues"+a.storeSuffix())
}

// measure measures the named queues, or all if none is named.
func measure(ctx context.Context, c *queue.Client, named []string) ([]metricsRecord, error) {
	names, err := queueNames(ctx, c, named)
	if err != nil {
		return nil, err
	}
	var records []metricsRecord
	for _, name := range names {
		m, err := c.Queue(name).Metrics(ctx)
		if errors.Is(err, queue.ErrNoQueue) && len(named) == 0 {
			continue // It was dropped since the listing.
		} else if err != nil {
			return nil, err
		}
		var paused *bool
		s, settingsErr := c.Queue(name).Settings(ctx)
		var sqsName string
		if settingsErr == nil {
			paused = &s.Paused
			sqsName, settingsErr = sqsname.Of(ctx, c.Queue(name))
		}
		records = append(records, metricsRecord{
			Queue:            name,
			Length:           m.Length,
			Visible:          m.Visible,
			Delayed:          m.Delayed,
			InFlight:         m.InFlight,
			Total:            m.Total,
			NewestAge:        toSeconds(m.NewestAge),
			OldestAge:        toSeconds(m.OldestAge),
			OldestVisibleAge: *toSeconds(&m.OldestVisibleAge),
			ScrapedAt:        jsonTime(m.ScrapedAt),
			Retrying:         m.Retrying,
			Blocked:          m.Blocked,
			OldestBlockedAge: *toSeconds(&m.OldestBlockedAge),
			Paused:           paused,
			settingsErr:      settingsErr,
			SQSName:          sqsName,
		})
	}
	return records, nil
}

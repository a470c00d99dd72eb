package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/limits"
)

func (a *app) getCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "get QUEUE ID",
		Short:   "Show one message whole, from the queue or its archive",
		Long:    "Show one message whole, from the queue or its archive, and change nothing. The exit\nstatus is 1 if there is no such message.",
		Example: "  oneq get emails 17\n  oneq get emails 17 --json | jq -r .body",
		Args:    argCount(2, 2),
		RunE: func(_ *cobra.Command, args []string) error {
			ids, err := parseIDs(args[1:])
			if err != nil {
				return err
			}
			return a.withExistingStore(func(c *queue.Client) error {
				m, err := c.Queue(args[0]).Get(a.stopping, ids[0])
				if err != nil {
					return err
				}
				if a.json {
					return writeJSON(a.stdout, newMessageRecord(m))
				}
				return a.printFields(fieldsOf(m))
			})
		},
	}
}

// fieldsOf returns the names and values of all that a message has, with nothing cut.
func fieldsOf(m queue.Message) []row {
	fields := []row{
		{"id", strconv.FormatInt(m.ID, 10)}, {"state", string(m.State)}, {"reads", strconv.Itoa(m.ReadCount)}, {"priority", m.Priority.String()},
		{"enqueued at", formatTime(m.EnqueuedAt)}, {"visible at", formatTime(m.VisibleAt)},
		{"expires at", formatOptionalTime(m.ExpiresAt)}, {"archived at", formatOptionalTime(m.ArchivedAt)},
		{"key", m.Key}, {"group", m.Group},
	}
	if f := m.Failure; f != nil {
		fields = append(fields, row{"failed as", fmt.Sprintf("message %d of %s, after %s", f.ID, f.Queue, count(int64(f.Attempts), "attempt"))}, row{"failure", f.Error})
	}
	fields = append(fields, row{"last error", errorApartFromFailure(m)})
	for _, key := range slices.Sorted(maps.Keys(m.Headers)) {
		fields = append(fields, row{"header", key + "=" + m.Headers[key]})
	}
	return append(slices.DeleteFunc(fields, func(r row) bool { return r[1] == "" }), row{"body", string(m.Body)})
}

func (a *app) cancelCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "cancel QUEUE ID...",
		Short: "Remove messages by ID, whatever their state",
		Long: `Remove messages from the queue by ID, for good, whatever their state. A handler that is
running one is told at its next lease renewal. An ID that is not in the queue is skipped.`,
		Example: "  oneq cancel emails 17 18",
		Args:    argCount(2, anyNumber),
		RunE: func(_ *cobra.Command, args []string) error {
			return a.changeByID(args[0], args[1:], "cancelled", "not in the queue", (*queue.Queue).Cancel)
		},
	}
}

func (a *app) rescheduleCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "reschedule QUEUE DURATION ID...",
		Short: "Make messages due now, or later",
		Long: `Make messages due DURATION from now, or with 0 at once. It costs them no attempt. A
message that is running, or not in the queue, is skipped.`,
		Example: "  oneq reschedule emails 0 17\n  oneq reschedule emails 2h 17 18",
		Args:    argCount(3, anyNumber),
		RunE: func(_ *cobra.Command, args []string) error {
			d, err := parseDuration(args[1])
			if err != nil {
				return err
			}
			return a.changeByID(args[0], args[2:], "rescheduled", "running, or not in the queue", func(q *queue.Queue, ctx context.Context, ids ...int64) (int64, error) {
				n, err := q.Reschedule(ctx, d, ids...)
				if err == nil {
					a.warnOfExpiry(q, ids)
				}
				return n, err
			})
		},
	}
}

// warnOfExpiry names those of the first few messages that will expire before they are due. It is
// only a hint, so it passes over a message that it cannot get.
func (a *app) warnOfExpiry(q *queue.Queue, ids []int64) {
	for _, id := range ids[:min(len(ids), 20)] {
		if m, err := q.Get(a.stopping, id); err == nil && m.State != queue.Archived && m.Failure == nil && !m.ExpiresAt.IsZero() && !m.VisibleAt.Before(m.ExpiresAt) {
			a.stderr.notef("message %d expires at %s, before it is due, so it will go to the archive", id, formatTime(m.ExpiresAt))
		}
	}
}

func (a *app) changeByID(name string, texts []string, verb, whySkipped string, change func(*queue.Queue, context.Context, ...int64) (int64, error)) error {
	ids, err := parseIDs(texts)
	if err != nil {
		return err
	}
	result := struct {
		Queue   string `json:"queue_name"`
		Changed int64  `json:"changed"`
	}{Queue: name}
	err = a.withExistingStore(func(c *queue.Client) error {
		for batch := range slices.Chunk(ids, limits.BatchLen) {
			n, err := change(c.Queue(name), a.aborted, batch...)
			if result.Changed += n; err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		if result.Changed > 0 {
			a.stderr.notef("%s %s before the failure", verb, count(result.Changed, "message"))
		}
		return err
	}
	err = a.printResult(result, "%s %s", verb, count(result.Changed, "message"))
	if skipped := int64(len(ids)) - result.Changed; skipped > 0 && !a.json {
		a.stderr.notef("skipped %s: %s", count(skipped, "ID"), whySkipped)
	}
	return err
}

type resendRecord struct {
	Queue      string `json:"queue_name"`
	ArchivedID int64  `json:"archived_id"`
	ID         int64  `json:"id"`
}

func (r resendRecord) cells() []string {
	return []string{strconv.FormatInt(r.ArchivedID, 10), strconv.FormatInt(r.ID, 10)}
}

func (a *app) resendCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "resend QUEUE ID...",
		Short: "Send archived messages again, as new ones",
		Long: `Send archived messages again as new ones, all or none. The archive keeps its copies. For
dead letters, use redrive.`,
		Example: "  oneq peek emails --archived\n  oneq resend emails 17",
		Args:    argCount(2, anyNumber),
		RunE: func(_ *cobra.Command, args []string) error {
			ids, err := parseIDs(args[1:])
			if err != nil {
				return err
			}
			var records []resendRecord
			err = a.withExistingStore(func(c *queue.Client) error {
				sent, err := c.Queue(args[0]).Resend(a.aborted, ids...)
				for i, id := range sent {
					records = append(records, resendRecord{Queue: args[0], ArchivedID: ids[i], ID: id})
				}
				return err
			})
			if err != nil {
				return err
			}
			return printRecords(a, layout{">ARCHIVED ID", ">NEW ID"}, records)
		},
	}
}

// parseIDs parses message IDs, and drops repeats.
func parseIDs(texts []string) ([]int64, error) {
	var ids []int64
	seen := map[int64]bool{}
	for _, text := range texts {
		id, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
		if err != nil || id <= 0 {
			return nil, usagef("%.40q is not a message ID, which is a number above zero", text)
		}
		if !seen[id] {
			seen[id] = true
			ids = append(ids, id)
		}
	}
	return ids, nil
}

func parseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if err != nil {
		return 0, usagef("%.40q is not a duration such as 0, 30s or 1h30m", text)
	}
	return d, nil
}

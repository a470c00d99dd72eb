package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/sqsname"
)

type queueRecord struct {
	Name        string    `json:"queue_name"`
	CreatedAt   time.Time `json:"created_at,omitzero"`
	Unlogged    bool      `json:"is_unlogged"`
	Partitioned bool      `json:"is_partitioned"`
	Shards      int       `json:"shards,omitzero"`
	SQSName     string    `json:"sqs_name,omitempty"`
}

func (r queueRecord) cells() []string {
	var created string
	if !r.CreatedAt.IsZero() {
		created = formatTime(r.CreatedAt)
	}
	var kind []string
	if r.Unlogged {
		kind = append(kind, "unlogged")
	}
	if r.Partitioned {
		kind = append(kind, "partitioned")
	}
	if r.Shards > 0 {
		kind = append(kind, fmt.Sprintf("%d shards", r.Shards))
	}
	return []string{withSQSName(r.Name, r.SQSName), orDash(created), orDash(strings.Join(kind, ", "))}
}

// withSQSName is a queue's name in a table, with the one that SQS clients use if that differs.
func withSQSName(name, sqsName string) string {
	if sqsName == "" {
		return name
	}
	return name + " (SQS: " + sqsName + ")"
}

type queueResult struct {
	Queue string `json:"queue_name"`
}

func (a *app) createCommand() *cobra.Command {
	var unlogged, partitioned bool
	var shards int
	cmd := &cobra.Command{
		Use:   "create QUEUE",
		Short: "Create a queue, unless it exists",
		Long:  "Create a queue, unless it exists. A name is 1 to 47 of a-z, 0-9 and _.",
		Example: `  oneq create emails
  oneq --url postgres://localhost/app create scratch --unlogged
  oneq --url mongodb://localhost/app create clicks --shards 8`,
		Args:              argCount(1, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(_ *cobra.Command, args []string) error {
			options := []queue.CreateOption{queue.Shards(shards)}
			if unlogged {
				options = append(options, queue.Unlogged())
			}
			if partitioned {
				options = append(options, queue.Partitioned())
			}
			err := a.withStore(func(c *queue.Client) error {
				_, err := c.Create(a.aborted, args[0], options...)
				if err == nil && shards > 0 {
					a.noteOtherShards(c, args[0], shards)
				}
				return err
			})
			if err != nil {
				return err
			}
			return a.printResult(queueResult{Queue: args[0]}, "queue %s is ready", args[0])
		},
	}
	cmd.Flags().BoolVar(&unlogged, "unlogged", false, "on PostgreSQL, skip the write-ahead log: faster, but a server crash empties the queue")
	cmd.Flags().BoolVar(&partitioned, "partitioned", false, "on PostgreSQL, use a partitioned table")
	cmd.Flags().IntVar(&shards, "shards", 0, "on MongoDB, spread the queue over `N` parts, up to 64; order then holds only within a part or group")
	return cmd
}

// noteOtherShards says so if a queue does not have the number of shards that was asked for.
func (a *app) noteOtherShards(c *queue.Client, name string, asked int) {
	infos, err := c.List(a.stopping)
	if err != nil {
		a.stderr.notef("cannot check the number of shards: %v", a.explainInterrupt(err))
	}
	for _, q := range infos {
		if has := max(q.Shards, 1); q.Name == name && has != asked {
			a.stderr.notef("queue %s has %s, not %d: --shards applies only to a new queue on MongoDB", name, count(int64(has), "shard"), asked)
		}
	}
}

func (a *app) listCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "list",
		Short:             "List the queues",
		Example:           "  oneq list --json",
		Args:              argCount(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error {
			return a.withExistingStore(func(c *queue.Client) error {
				infos, err := c.List(a.stopping)
				if err != nil {
					return err
				}
				records := make([]queueRecord, len(infos))
				for i, q := range infos {
					records[i] = queueRecord{Name: q.Name, CreatedAt: jsonTime(q.CreatedAt), Unlogged: q.Unlogged, Partitioned: q.Partitioned, Shards: q.Shards}
					if records[i].SQSName, err = sqsname.Of(a.stopping, c.Queue(q.Name)); err != nil && !errors.Is(err, queue.ErrNoQueue) {
						a.stderr.report(fmt.Errorf("cannot tell the SQS name: %w", err))
					}
				}
				return printList(a, layout{"QUEUE", "CREATED", "KIND"}, records, "there are no queues"+a.storeSuffix())
			})
		},
	}
}

func (a *app) dropCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "drop QUEUE",
		Short:   "Remove a queue with its messages, archive and subscription",
		Example: "  oneq drop emails --yes",
	}
	return a.destructive(cmd, "Drop queue %s with its archive and %s?",
		func(c *queue.Client, name string) (func() error, error) {
			report := func() error { return a.printResult(queueResult{Queue: name}, "dropped queue %s", name) }
			return report, c.Drop(a.aborted, name)
		})
}

func (a *app) purgeCommand() *cobra.Command {
	type result struct {
		Queue  string `json:"queue_name"`
		Purged int64  `json:"purged"`
	}
	cmd := &cobra.Command{
		Use:     "purge QUEUE",
		Short:   "Remove every message of a queue, but not its archive",
		Example: "  oneq purge emails --yes",
	}
	return a.destructive(cmd, "Purge queue %s of %s?",
		func(c *queue.Client, name string) (func() error, error) {
			n, err := c.Queue(name).Purge(a.aborted)
			return func() error {
				return a.printResult(result{Queue: name, Purged: n}, "purged %s from %s", count(n, "message"), name)
			}, err
		})
}

// destructive sets cmd up to ask for confirmation and then run change on one queue.
// question is a format string that takes the queue's name and its length.
func (a *app) destructive(cmd *cobra.Command, question string, change func(c *queue.Client, name string) (report func() error, err error)) *cobra.Command {
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask first")
	cmd.Args = argCount(1, 1)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		// Never take piped input as the answer, since a script may mean it for another command.
		if !*yes && !isTerminal(a.stdin) {
			return usagef("%s asks first, and standard input is not a terminal: add --yes", cmd.Name())
		}
		var report func() error
		err := a.withExistingStore(func(c *queue.Client) (err error) {
			if !*yes {
				if err := a.confirm(c.Queue(args[0]), question); err != nil {
					return err
				}
			}
			report, err = change(c, args[0])
			return err
		})
		if err != nil {
			return err
		}
		return report()
	}
	return cmd
}

func (a *app) confirm(q *queue.Queue, question string) error {
	m, err := q.Metrics(a.stopping)
	if err != nil {
		return err
	}
	fmt.Fprintf(a.stderr, question+" [y/N] ", escape(q.Name()), count(m.Length, "message"))
	answer, err := interruptible(a.stopping, func() ([]byte, error) {
		return bufio.NewReader(a.stdin).ReadSlice('\n')
	})
	if err != nil {
		fmt.Fprintln(a.stderr)
		if !errors.Is(err, io.EOF) {
			return err
		}
	}
	if word := strings.ToLower(strings.TrimSpace(string(answer))); word != "y" && word != "yes" {
		return errors.New("nothing was changed")
	}
	return nil
}

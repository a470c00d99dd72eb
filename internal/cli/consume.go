package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/oneq-go/queue"
)

func (a *app) consumeCommand() *cobra.Command {
	var options queue.ConsumeOptions
	cmd := &cobra.Command{
		Use:   "consume QUEUE -- PROGRAM [ARG...]",
		Short: "Run a program for each message",
		Long: `Run a program for each message, directly and never through a shell. The body is its
standard input. Its environment has ONEQ_QUEUE, ONEQ_ID, ONEQ_READ_COUNT, ONEQ_PRIORITY,
ONEQ_KEY, ONEQ_GROUP, ONEQ_HEADER_NAME for each header, and ONEQ_HEADERS, which is all of
them as JSON.

Exit status 0 deletes the message. Any other brings it back later, and after the last
attempt moves it to the dead-letter queue. It stays hidden while the program runs.

Ctrl-C, SIGTERM or SIGHUP lets the running programs finish. A second signal, or SIGQUIT,
kills them and releases their messages. A program that the same shutdown ends costs its
message no attempt.`,
		Example: `  oneq consume files --until-empty -- sha256sum
  oneq consume emails --concurrency 8 --max-attempts 3 -- ./send-mail --verbose`,
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.ArgsLenAtDash() != 1 || len(args) < 2 {
				return usagef("write the queue, then --, then the program: oneq %s", cmd.Use)
			}
			return nil
		},
		RunE: func(_ *cobra.Command, args []string) error {
			err := cmp.Or(positive("concurrency", options.Concurrency), positive("max-attempts", options.MaxAttempts),
				positive("visibility", options.Visibility), positive("min-backoff", options.MinBackoff))
			if err != nil {
				return err
			}
			p, err := a.newProgram(args[0], args[1:])
			if err != nil {
				return err
			}
			return a.consume(args[0], p, options)
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&options.Concurrency, "concurrency", 1, "how many programs run at once")
	flags.IntVar(&options.MaxAttempts, "max-attempts", 5, "how many times a message is tried")
	flags.DurationVar(&options.Visibility, "visibility", 30*time.Second, "how soon a message comes back if this command is killed")
	flags.DurationVar(&options.MinBackoff, "min-backoff", time.Second, "about how long the first retry waits; later ones wait longer")
	flags.DurationVar(&options.Timeout, "timeout", 0, "kill a program that runs for this long, which costs its message an attempt (default no limit)")
	flags.BoolVar(&options.UntilEmpty, "until-empty", false, "stop once the queue is empty")
	flags.BoolVar(&options.Archive, "archive", false, "archive a message that succeeded, in place of deleting it")
	flags.StringVar(&options.DeadLetter, "dead-letter", "", "the dead-letter `QUEUE` (default QUEUE_dead)")
	return cmd
}

func (a *app) consume(name string, p *program, options queue.ConsumeOptions) error {
	options.Abort = a.aborted.Done()
	options.Logger = a.logger()
	defer catchSIGPIPE()()
	var succeeded, failed atomic.Int64
	err := a.withExistingStore(func(c *queue.Client) error {
		q := c.Queue(name)
		var bar *progress
		// Show no progress bar if the programs write to the terminal, since their output
		// would corrupt it.
		if options.UntilEmpty && !isTerminal(a.stdout) {
			bar = a.queueProgress(c, "consuming", name)
		}
		defer bar.end()
		defer a.announceStop("stopping once the running programs finish; press Ctrl-C again to kill them")()
		err := q.Consume(a.stopping, func(ctx context.Context, m queue.Message) error {
			err := p.run(ctx, m)
			switch {
			case err == nil:
				bar.set(succeeded.Add(1))
			case errors.Is(err, errShutdown):
				options.Logger.InfoContext(ctx, "message released with no attempt counted", "queue", name, "id", m.ID, "error", err)
			default:
				failed.Add(1)
			}
			return err
		}, options)
		if errors.Is(err, errShutdown) {
			return nil
		}
		return err
	})
	if a.aborted.Err() != nil {
		return errors.Join(errInterrupted, err)
	} else if err != nil {
		return err
	}
	// Standard output belongs to the programs, so the summary goes to standard error, even as JSON.
	if a.json {
		return writeJSON(a.stderr, struct {
			Queue     string `json:"queue_name"`
			Succeeded int64  `json:"succeeded"`
			Failed    int64  `json:"failed_attempts"`
		}{name, succeeded.Load(), failed.Load()})
	}
	a.stderr.notef("handled %s, with %s", count(succeeded.Load(), "message"), count(failed.Load(), "failed attempt"))
	return nil
}

// catchSIGPIPE makes a write to a closed standard error return an error, until undo is
// called. By default the signal would kill oneq and leave its programs running.
func catchSIGPIPE() (undo func()) {
	// Do not use signal.Ignore, because the programs would inherit it and ignore SIGPIPE too.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGPIPE)
	return func() { signal.Stop(signals) }
}

// announceStop prints note when the first signal arrives, unless cancel was called before.
func (a *app) announceStop(note string) (cancel func()) {
	printed := make(chan struct{})
	stop := context.AfterFunc(a.stopping, func() {
		defer close(printed)
		a.stderr.notef("%s", note)
	})
	return func() {
		if !stop() {
			<-printed
		}
	}
}

// Package cli is the oneq command.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"

	"github.com/oneq-go/queue"
)

// The exit statuses.
const (
	exitDone = iota
	exitFailed
	exitUsage
	exitStale
)

// abortGrace is how long a second signal waits for leases to be released and the
// store to close. A store that hangs must not keep the process alive.
const abortGrace = 2 * time.Second

var errInterrupted = errors.New("interrupted")

// Process is what the command gets from the operating system.
type Process struct {
	// Args leaves out the program's name.
	Args           []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Signals stops the command: gracefully at the first, at once at the second.
	Signals <-chan os.Signal
}

// app is the state that the commands share.
type app struct {
	stdin  io.Reader
	stdout io.Writer
	stderr *console

	// stopping ends at the first signal and aborted at the second. A write runs
	// under aborted, since one that is cancelled has no known outcome.
	stopping, aborted context.Context

	url  string
	json bool
	// started says that the command line was accepted.
	started bool
}

// Run runs one command and returns its exit status.
func Run(p Process) int {
	aborted, abort := context.WithCancel(context.Background())
	defer abort()
	stopping, stop := context.WithCancel(aborted)
	defer stop()
	a := &app{
		stdin:    p.Stdin,
		stdout:   p.Stdout,
		stderr:   &console{w: p.Stderr, secrets: findSecrets(append([]string{os.Getenv(urlVariable)}, p.Args...))},
		stopping: stopping,
		aborted:  aborted,
	}
	done := make(chan int, 1)
	go func() { done <- a.execute(p.Args) }()

	var giveUp <-chan time.Time
	for {
		select {
		case status := <-done:
			return status
		case <-p.Signals:
			if stopping.Err() != nil && giveUp == nil {
				abort()
				giveUp = time.After(abortGrace)
			}
			stop()
		case <-giveUp:
			a.stderr.notef("oneq: interrupted before the store answered; the last change may or may not have been stored")
			return exitFailed
		}
	}
}

func (a *app) execute(args []string) int {
	root := a.rootCommand()
	// With nil, cobra would read os.Args.
	root.SetArgs(append([]string{}, args...))
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	cmd, err := root.ExecuteC()
	if err == nil {
		return exitDone
	}
	a.stderr.report(a.explain(err))
	if _, usage := errors.AsType[usageError](err); usage || !a.started {
		a.stderr.notef("Run '%s --help' for usage.", cmd.CommandPath())
		return exitUsage
	}
	switch {
	case errors.Is(err, queue.ErrStaleReceipt):
		return exitStale
	case errors.Is(err, queue.ErrInvalid):
		return exitUsage
	}
	return exitFailed
}

// explain puts a plain word in place of a cancellation that a signal caused.
func (a *app) explain(err error) error {
	if a.stopping.Err() != nil && errors.Is(err, context.Canceled) {
		return errInterrupted
	}
	return err
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "oneq",
		Short: "Send, read, measure and move messages on any of oneq's stores",
		Long: `oneq works with message queues on SQLite, Badger, PostgreSQL and MySQL.

The store is named by --url, else by $ONEQ_URL, else it is ` + defaultURL + ` in the
working directory:

  sqlite:PATH    badger:PATH    postgres://HOST/DB    mysql://HOST/DB
  jeus+postgres://HOST/DB       jeus+mysql://HOST/DB

Exit status: 0 done (an empty read too), 1 failed, 2 wrong usage, 3 stale receipt.`,
		Example: `  oneq send emails 'hello'
  oneq read emails
  oneq consume emails --until-empty -- cat
  oneq metrics --watch`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			// Cobra makes these two checks only after this hook.
			if err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups()); err != nil {
				return err
			}
			if cmd.Flags().Changed("url") && a.url == "" {
				// An unset shell variable must not send a purge to another store.
				return errors.New("--url is empty")
			}
			a.started = true
			return nil
		},
	}
	// The default stays empty, since help would print it with its password.
	root.PersistentFlags().StringVar(&a.url, "url", "", "the store's `URL` (default $"+urlVariable+", then "+defaultURL+")")
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print one JSON object a line")

	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			if cmd.ValidArgsFunction == nil {
				cmd.ValidArgsFunction = a.completeQueue(0)
			}
			root.AddCommand(cmd)
		}
	}
	group("Queues", a.createCommand(), a.listCommand(), a.dropCommand(), a.purgeCommand())
	group("Messages", a.sendCommand(), a.readCommand(), a.deleteCommand(), a.archiveCommand(), a.setVisibilityCommand(), a.peekCommand())
	group("Topics", a.subscribeCommand(), a.unsubscribeCommand(), a.subscriptionsCommand(), a.publishCommand())
	group("Operations", a.metricsCommand(), a.consumeCommand(), a.redriveCommand(), a.moveCommand(), a.benchCommand())

	// Left alone, help repeats an unknown topic unmasked, and exits with 0.
	root.InitDefaultHelpCmd()
	if help, _, err := root.Find([]string{"help"}); err == nil {
		help.Example = "  oneq help send"
		help.Args = func(_ *cobra.Command, topic []string) error {
			_, _, err := root.Find(topic)
			return err
		}
	}
	return root
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// usageError is a mistake on the command line that cobra cannot see.
type usageError string

func (e usageError) Error() string { return string(e) }

func usagef(format string, args ...any) error {
	return usageError(fmt.Sprintf(format, args...))
}

// anyNumber is the upper bound of a command that takes a list.
const anyNumber = -1

// arity checks the number of arguments. Unlike cobra's checks it shows which
// are wanted, and repeats none that were given.
func arity(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return usagef("too few arguments: oneq %s", cmd.Use)
		case most != anyNumber && len(args) > most:
			return usagef("too many arguments: oneq %s", cmd.Use)
		}
		return nil
	}
}

// positive refuses a zero, for which the library would put its own default, and
// anything below.
func positive[T int | time.Duration](flag string, value T) error {
	if value <= 0 {
		return usagef("--%s must be more than zero, not %v", flag, value)
	}
	return nil
}

// interruptible returns what read does, unless ctx ends first. Nothing portable
// can cancel a read of standard input, so it is left behind.
func interruptible(ctx context.Context, read func() ([]byte, error)) ([]byte, error) {
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return data, err
	case <-ctx.Done():
		return nil, errInterrupted
	}
}

package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/oneq-go/queue"
)

func (a *app) sendCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "send QUEUE [BODY]",
		Short: "Send a message, or one for each line of standard input",
		Long:  "Send a message. A queue that does not exist is created.\n\n" + inputHelp,
		Example: `  oneq send emails '{"to": "ada@example.com"}' --priority high --header kind=welcome
  oneq send orders '{"id": 17}' --key order-17 --key-window 24h --group customer-9
  oneq send photos < photo.jpg
  oneq send urls --lines < urls.txt`,
		Args: argCount(1, 2),
	}
	flags := addSendFlags(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		out, err := a.buildMessage(flags, args[1:])
		switch {
		case err != nil:
			return err
		case flags.lines:
			return a.sendLines(args[0], out)
		}
		return a.sendOne(args[0], out)
	}
	return cmd
}

func (a *app) sendOne(name string, out queue.Outgoing) error {
	type result struct {
		Queue     string `json:"queue_name"`
		ID        int64  `json:"id"`
		Duplicate bool   `json:"duplicate"`
	}
	var sent []queue.Sent
	err := a.withStore(func(c *queue.Client) (err error) {
		sent, err = a.sendOrCreate(c, name, []queue.Outgoing{out})
		return err
	})
	if err != nil {
		return err
	}
	r := result{Queue: name, ID: sent[0].ID, Duplicate: sent[0].Duplicate}
	if r.Duplicate && r.ID == 0 {
		return a.printResult(r, "sent nothing: the key is held in %s for a message of the store that it moved from", name)
	} else if r.Duplicate {
		return a.printResult(r, "sent nothing: message %d of %s holds the key", r.ID, name)
	}
	return a.printResult(r, "sent message %d to %s", r.ID, name)
}

func (a *app) sendLines(name string, template queue.Outgoing) error {
	result := struct {
		Queue string `json:"queue_name"`
		Sent  int64  `json:"sent"`
	}{Queue: name}
	err := a.withStore(func(c *queue.Client) (err error) {
		// Send an empty batch to validate the queue's name before waiting for input.
		if _, err := c.Queue(name).SendBatch(a.stopping, nil); errors.Is(err, queue.ErrInvalid) {
			return err
		}
		result.Sent, err = a.streamLines(c, template, func(batch []queue.Outgoing) error {
			_, err := a.sendOrCreate(c, name, batch)
			return err
		})
		if err != nil || result.Sent > 0 {
			return err
		}
		// Create the queue even if the input had no lines, since a script's next step expects it.
		if _, err = c.Queue(name).Peek(a.stopping, queue.PeekOptions{Max: 1}); errors.Is(err, queue.ErrNoQueue) {
			return a.createMissing(c, name)
		}
		return err
	})
	if err != nil {
		return err
	}
	return a.printResult(result, "sent %s to %s", count(result.Sent, "message"), name)
}

func (a *app) sendOrCreate(c *queue.Client, name string, batch []queue.Outgoing) (sent []queue.Sent, err error) {
	err = a.creatingIfMissing(c, name, func() (err error) {
		sent, err = c.Queue(name).SendKeyed(a.aborted, batch...)
		return err
	})
	return sent, err
}

// creatingIfMissing calls use, and if the queue is missing, creates it and calls use again.
// Trying first needs no privilege to create queues, and works on an existing queue whose name
// Create would refuse.
func (a *app) creatingIfMissing(c *queue.Client, name string, use func() error) error {
	if err := use(); !errors.Is(err, queue.ErrNoQueue) || errors.Is(err, queue.ErrInvalid) {
		return err
	}
	if err := a.createMissing(c, name); err != nil {
		return err
	}
	return use()
}

func (a *app) createMissing(c *queue.Client, name string) error {
	if _, err := c.Create(a.aborted, name); err != nil {
		return err
	}
	a.stderr.notef("created queue %s", name)
	return nil
}

package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/limits"
)

const inputHelp = `With no BODY, all of standard input is one message, byte for byte. With --lines,
each line of it that is not blank is one; the input may have a byte order mark or
CRLF endings, or be UTF-16. If that stops part way, the error says at which line
and how many messages went before it.`

// messageFlags holds the flags that send, publish and schedule share.
type messageFlags struct {
	cmd *cobra.Command
	// template has the fields that need no parsing.
	template queue.Outgoing
	lines    bool
	headers  []string
	priority string
}

// addSendFlags is addMessageFlags for a command that can send many messages.
func addSendFlags(cmd *cobra.Command) *messageFlags {
	c := addMessageFlags(cmd)
	cmd.Flags().BoolVar(&c.lines, "lines", false, "make a message of each line of standard input")
	return c
}

func addMessageFlags(cmd *cobra.Command) *messageFlags {
	c := &messageFlags{cmd: cmd}
	flags := cmd.Flags()
	flags.DurationVar(&c.template.Delay, "delay", 0, "keep the message hidden for this long, as in 30s or 2h; a negative one means now")
	flags.DurationVar(&c.template.TTL, "ttl", 0, "archive the message if it is not delivered this long after it is due")
	flags.StringVar(&c.template.Key, "key", "", "store nothing if a message with this `KEY` is in the queue")
	flags.DurationVar(&c.template.KeyWindow, "key-window", 0, "hold the key for this long, whatever becomes of the message")
	flags.BoolVar(&c.template.Replace, "replace", false, "take the place of an unread message that was sent with this key and --replace")
	flags.StringVar(&c.template.Group, "group", "", "deliver the messages of this `GROUP` one at a time, in order")
	flags.StringArrayVarP(&c.headers, "header", "H", nil, "add a header as `KEY=VALUE`; may be repeated")
	flags.StringVar(&c.priority, "priority", "normal", "critical, high, normal, low or lowest")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("priority",
		cobra.FixedCompletions([]string{"critical", "high", "normal", "low", "lowest"}, cobra.ShellCompDirectiveNoFileComp)))
	return c
}

// buildMessage returns the message that the flags and body describe, with no body for
// --lines. Call it before opening the store: the process that feeds standard input may
// need the same Badger directory, which only one process can open.
func (a *app) buildMessage(c *messageFlags, body []string) (queue.Outgoing, error) {
	out := c.template
	out.Headers = map[string]string{}
	if err := notEmpty(c.cmd, "key", "group"); err != nil {
		return out, err
	}
	if c.lines && out.Key != "" {
		return out, usagef("--lines takes no --key, since every line after the first would be a duplicate")
	}
	if err := out.Priority.UnmarshalText([]byte(c.priority)); err != nil {
		return out, err
	}
	for _, header := range c.headers {
		key, value, found := strings.Cut(header, "=")
		if !found {
			return out, usagef("--header takes KEY=VALUE, and one has no =")
		}
		if _, repeated := out.Headers[key]; repeated {
			return out, usagef("header %q is given twice", key)
		}
		out.Headers[key] = value
	}
	if isMemory(a.storeURL()) {
		a.stderr.notef("a memory: store keeps nothing once this command ends")
	}
	if len(body) == 0 && isTerminal(a.stdin) {
		a.stderr.notef("reading standard input; an end of file (Ctrl-D, or Ctrl-Z on Windows) finishes it")
	}
	var err error
	switch {
	case c.lines && len(body) > 0:
		err = usagef("--lines reads standard input, so it takes no BODY; for a file, write < FILE")
	case len(body) > 0:
		out.Body = []byte(body[0])
	case !c.lines:
		out.Body, err = interruptible(a.stopping, a.readBody)
	}
	return out, err
}

func (a *app) readBody() ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(a.stdin, limits.Body+1))
	if err != nil {
		return nil, fmt.Errorf("reading standard input: %w", err)
	}
	if len(body) > limits.Body {
		return nil, fmt.Errorf("%w: standard input is over the limit of %d MiB for a body; --lines makes a message of each line", queue.ErrTooLarge, limits.Body>>20)
	}
	if len(body) == 0 {
		a.stderr.notef("standard input is empty, so the body is too")
	}
	return body, nil
}

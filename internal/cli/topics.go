package cli

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/oneq-go/queue"
)

type subscriptionRecord struct {
	Topic    string `json:"topic"`
	Queue    string `json:"queue_name"`
	Selector string `json:"selector"`
	ClientID string `json:"client_id"`
}

func newSubscriptionRecord(s queue.Subscription) subscriptionRecord {
	return subscriptionRecord{Topic: s.Topic, Queue: s.Queue, Selector: s.Selector, ClientID: s.ClientID}
}

func (r subscriptionRecord) cells() []string {
	return []string{r.Topic, r.Queue, orDash(r.ClientID), orDash(r.Selector)}
}

func (a *app) subscribeCommand() *cobra.Command {
	var s queue.Subscription
	var replace bool
	cmd := &cobra.Command{
		Use:   "subscribe TOPIC QUEUE",
		Short: "Feed a queue from a topic",
		Long: `Feed a queue from a topic, from now until unsubscribe or drop. The queue is created
if need be, and is read like any other. It has at most one subscription.`,
		Example: `  oneq subscribe orders audit
  oneq subscribe orders review --selector "total > 100 AND region IN ('eu', 'uk')"`,
		Args:              argCount(2, 2),
		ValidArgsFunction: a.completeQueue(1),
		RunE: func(_ *cobra.Command, args []string) error {
			s.Topic, s.Queue = args[0], args[1]
			var options []queue.SubscribeOption
			if replace {
				options = append(options, queue.Replace())
			}
			err := a.withStore(func(c *queue.Client) error {
				_, err := c.Subscribe(a.aborted, s, options...)
				return err
			})
			if err != nil {
				return err
			}
			return a.printResult(newSubscriptionRecord(s), "queue %s is subscribed to topic %s", s.Queue, s.Topic)
		},
	}
	cmd.Flags().StringVar(&s.Selector, "selector", "", "take only the messages whose headers match this JMS selector")
	cmd.Flags().StringVar(&s.ClientID, "client-id", "", "a label to store with the subscription")
	cmd.Flags().BoolVar(&replace, "replace", false, "take the place of the subscription that the queue has")
	return cmd
}

func (a *app) unsubscribeCommand() *cobra.Command {
	type result struct {
		Topic   string `json:"topic"`
		Queue   string `json:"queue_name"`
		Removed bool   `json:"removed"`
	}
	return &cobra.Command{
		Use:               "unsubscribe TOPIC QUEUE",
		Short:             "Stop feeding a queue from a topic, and keep its messages",
		Example:           "  oneq unsubscribe orders audit",
		Args:              argCount(2, 2),
		ValidArgsFunction: a.completeQueue(1),
		RunE: func(_ *cobra.Command, args []string) error {
			r := result{Topic: args[0], Queue: args[1]}
			err := a.withExistingStore(func(c *queue.Client) error {
				before, err := c.Subscriptions(a.stopping, r.Topic)
				if err != nil {
					return err
				}
				r.Removed = slices.ContainsFunc(before, func(s queue.Subscription) bool { return s.Queue == r.Queue })
				return c.Unsubscribe(a.aborted, r.Topic, r.Queue)
			})
			switch {
			case err != nil:
				return err
			case !r.Removed:
				return a.printResult(r, "queue %s was not subscribed to topic %s", r.Queue, r.Topic)
			}
			return a.printResult(r, "unsubscribed queue %s from topic %s", r.Queue, r.Topic)
		},
	}
}

func (a *app) subscriptionsCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "subscriptions [TOPIC]",
		Short:             "List the subscriptions of one topic, or of all",
		Example:           "  oneq subscriptions orders",
		Args:              argCount(0, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(_ *cobra.Command, args []string) error {
			var topic string
			if len(args) > 0 {
				topic = args[0]
			}
			return a.withExistingStore(func(c *queue.Client) error {
				subscriptions, err := c.Subscriptions(a.stopping, topic)
				if err != nil {
					return err
				}
				records := make([]subscriptionRecord, len(subscriptions))
				for i, s := range subscriptions {
					records[i] = newSubscriptionRecord(s)
				}
				return printList(a, layout{"TOPIC", "QUEUE", "CLIENT", "SELECTOR"}, records, "there are no subscriptions"+a.storeSuffix())
			})
		},
	}
}

func (a *app) publishCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "publish TOPIC [BODY]",
		Short: "Send a message to every queue whose subscription selects it",
		Long:  "Send a message to every queue whose subscription selects it. With no subscriber,\nnothing is stored.\n\n" + inputHelp,
		Example: `  oneq publish orders '{"id": 7}' --header total=250 --header region=eu
  oneq publish events --lines < events.jsonl`,
		Args:              argCount(1, 2),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags := addSendFlags(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		out, err := a.buildMessage(flags, args[1:])
		if err != nil {
			return err
		}
		return a.publish(args[0], out, flags.lines)
	}
	return cmd
}

func (a *app) publish(topic string, out queue.Outgoing, byLine bool) error {
	result := struct {
		Topic         string `json:"topic"`
		Published     int64  `json:"published"`
		Subscriptions int64  `json:"subscriptions"`
		Duplicate     bool   `json:"duplicate"`
	}{Topic: topic, Published: 1}
	err := a.withExistingStore(func(c *queue.Client) error {
		// Publish nothing, to validate the topic's name. Subscriptions would take an empty
		// name to mean every topic.
		if err := c.Publish(a.stopping, topic); err != nil {
			return err
		}
		subscriptions, err := c.Subscriptions(a.stopping, topic)
		if err != nil {
			return err
		}
		if result.Subscriptions = int64(len(subscriptions)); result.Subscriptions == 0 {
			// Warn before reading the input, so that the user can interrupt a long run.
			a.stderr.notef("topic %s has no subscriber, so nothing is stored", topic)
		}
		if !byLine {
			result.Duplicate, err = c.PublishKeyed(a.aborted, topic, out)
			return err
		}
		result.Published, err = a.streamLines(c, out, func(batch []queue.Outgoing) error {
			return c.Publish(a.aborted, topic, batch...)
		})
		return err
	})
	if err != nil {
		return err
	}
	if result.Duplicate {
		result.Published = 0
		return a.printResult(result, "published nothing: every queue that the message reached holds its key")
	}
	return a.printResult(result, "published %s to %s, which has %s", count(result.Published, "message"), topic, count(result.Subscriptions, "subscription"))
}

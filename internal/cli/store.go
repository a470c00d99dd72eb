package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/oneq-go/queue"
)

const (
	urlVariable = "ONEQ_URL"
	defaultFile = "oneq.db"
	defaultURL  = "sqlite:" + defaultFile
)

func (a *app) storeURL() string {
	return cmp.Or(a.url, os.Getenv(urlVariable), defaultURL)
}

func isMemory(url string) bool {
	return strings.HasPrefix(strings.ToLower(url), "memory:")
}

// withStore runs work on the store that the command line names. A buffered store
// writes as it closes, so a change is reported only after withStore returns nil.
func (a *app) withStore(work func(*queue.Client) error) error {
	return a.withURL(a.storeURL(), work)
}

func (a *app) withURL(url string, work func(*queue.Client) error) error {
	c, err := queue.Open(a.stopping, url)
	if err != nil {
		return err
	}
	err = work(c)
	if closeErr := c.Close(); closeErr != nil {
		return errors.Join(a.explain(err), fmt.Errorf("closing the store: %w", closeErr))
	}
	return err
}

// queueNames returns named, or the name of every queue if that is empty.
func queueNames(ctx context.Context, c *queue.Client, named []string) ([]string, error) {
	if len(named) > 0 {
		return named, nil
	}
	infos, err := c.List(ctx)
	names := make([]string, len(infos))
	for i, info := range infos {
		names[i] = info.Name
	}
	return names, err
}

// completeQueue offers the store's queues for the argument at a position.
func (a *app) completeQueue(position int) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		var offers []cobra.Completion
		if position == anyNumber || len(args) == position {
			for _, name := range a.namesForCompletion() {
				if strings.HasPrefix(name, prefix) && name == escape(name) {
					offers = append(offers, name)
				}
			}
		}
		return offers, cobra.ShellCompDirectiveNoFileComp
	}
}

// namesForCompletion gives up quietly and soon, since a shell is waiting.
func (a *app) namesForCompletion() []string {
	// Pressing Tab must not leave a database in the working directory.
	if _, err := os.Stat(defaultFile); err != nil && a.storeURL() == defaultURL {
		return nil
	}
	ctx, cancel := context.WithTimeout(a.stopping, 5*time.Second)
	defer cancel()
	c, err := queue.Open(ctx, a.storeURL())
	if err != nil {
		return nil
	}
	defer c.Close()
	names, _ := queueNames(ctx, c, nil)
	return names
}

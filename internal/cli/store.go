package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/drivers/memory"
	"github.com/oneq-go/queue/internal/store/opening"
	"github.com/oneq-go/queue/internal/store/urlopt"
)

const (
	urlVariable = "ONEQ_URL"
	defaultURL  = "sqlite:oneq.db"
	// closeTimeout keeps a store that has gone silent from holding up the command's exit.
	closeTimeout = 10 * time.Second
)

var friendicaOption = regexp.MustCompile(`(?i)[?&]friendica=(1|t|true)(&|\s*$)`)

func (a *app) storeURL() string {
	return cmp.Or(a.url, os.Getenv(urlVariable), defaultURL)
}

func schemeOf(url string) string {
	scheme, _, _ := strings.Cut(url, ":")
	return strings.ToLower(scheme)
}

func isMemory(url string) bool { return schemeOf(url) == "memory" }

// withStore runs work on the store that the command line names, which it creates
// if need be. A buffered store writes as it closes, so a change is reported only
// after withStore returns nil.
func (a *app) withStore(work func(*queue.Client) error) error {
	return a.withURL(a.storeURL(), work)
}

func (a *app) withURL(url string, work func(*queue.Client) error) error {
	c, err := queue.Open(a.stopping, url)
	if err != nil {
		return err
	}
	return a.closeStore(c, url, work(c))
}

// withExistingStore is withStore for work that would add nothing to an empty
// store. If there is none, it says so and runs work on an empty one in memory,
// so that the output and the exit status are those of an empty store.
func (a *app) withExistingStore(work func(*queue.Client) error) error {
	if friendicaOption.MatchString(a.storeURL()) {
		// Friendica's jobs are queues before oneq has a table, and reading them needs those tables.
		return a.withStore(work)
	}
	c, err := a.openExisting(a.stopping)
	if errors.Is(err, opening.ErrNoStore) {
		c, err = a.emptyStore(err), nil
	}
	if err != nil {
		return err
	}
	return a.closeStore(c, a.storeURL(), a.addStoreToError(work(c)))
}

func (a *app) openExisting(ctx context.Context) (*queue.Client, error) {
	return queue.Open(opening.ExistingOnly(ctx), a.storeURL())
}

// emptyStore reports an ErrNoStore, and returns a store to use in place of the missing one.
func (a *app) emptyStore(missing error) *queue.Client {
	a.storeMissing = true
	a.stderr.notef("%s", a.describeMissing(missing))
	return queue.New(memory.New())
}

func (a *app) describeMissing(missing error) string {
	// Drivers wrap the error with what they were doing, which adds nothing here.
	_, place, _ := strings.Cut(missing.Error(), opening.ErrNoStore.Error()+" in ")
	return fmt.Sprintf("there is no store in %s (%s); nothing was created", cmp.Or(place, a.storeName()), a.urlSource())
}

// closeStore closes c, and joins a failure to the error of the work that was done on it.
func (a *app) closeStore(c *queue.Client, url string, err error) error {
	var closeErr error
	if schemeOf(url) == "badger" {
		// It may have accepted messages to write, and has its own option close_timeout.
		closeErr = c.Close()
	} else {
		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		defer cancel()
		if closeErr = c.Shutdown(ctx); closeErr != nil && ctx.Err() != nil {
			// What it acknowledged is stored. A failure here would make a script send it again.
			a.stderr.notef("the store did not close within %v; not waiting for it", closeTimeout)
			return err
		}
	}
	if closeErr != nil {
		return errors.Join(a.explainInterrupt(err), fmt.Errorf("closing the store: %w", closeErr))
	}
	return err
}

// addStoreToError adds to an ErrNoQueue where the command looked.
func (a *app) addStoreToError(err error) error {
	if !errors.Is(err, queue.ErrNoQueue) || errors.Is(err, queue.ErrInvalid) || a.storeMissing {
		return err
	}
	return fmt.Errorf("%w\nlooked%s", err, a.storeSuffix())
}

// storeSuffix ends a sentence with the store that was opened, unless a note has said that there is none.
func (a *app) storeSuffix() string {
	if a.storeMissing {
		return ""
	}
	return fmt.Sprintf(" in %s (%s)", a.storeName(), a.urlSource())
}

func (a *app) urlSource() string {
	switch {
	case a.url != "":
		return "from --url"
	case os.Getenv(urlVariable) != "":
		return "from $" + urlVariable
	}
	return "the default, as neither --url nor $" + urlVariable + " is set"
}

// storeName is the store's path, or its URL without user, password and options.
// The driver must have accepted the URL: in any other, any part may be a password.
func (a *app) storeName() string {
	url := a.storeURL()
	scheme, rest := schemeOf(url), url[strings.Index(url, ":")+1:]
	if scheme == "badger" || strings.HasSuffix(scheme, "sqlite") {
		if path, err := filepath.Abs(urlopt.Parse(url).Path()); err == nil {
			return strconv.Quote(path)
		}
	}
	at := strings.LastIndex(rest, "@")
	if strings.Contains(rest[:at+1], "?") {
		// Only the driver knows whether the ? is in the password, or the @ in an option.
		return "the " + scheme + " store"
	}
	address, _, _ := strings.Cut(rest[at+1:], "?")
	if at >= 0 {
		address = "//" + address
	}
	return scheme + ":" + strings.TrimSpace(address)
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

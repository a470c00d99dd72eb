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
	// closeTimeout stops an unresponsive store from delaying the command's exit.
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

// withStore runs work on the store that the command line names, and creates the store
// if it is missing. A buffered store writes when it closes, so report a change only
// after withStore has returned nil.
func (a *app) withStore(work func(*queue.Client) error) error {
	return a.withURL(a.storeURL(), func(c *queue.Client) error { return a.addStoredNames(c, work(c)) })
}

func (a *app) withURL(url string, work func(*queue.Client) error) error {
	c, err := queue.Open(a.stopping, url)
	if err != nil {
		return err
	}
	return a.closeStore(c, url, work(c))
}

// withExistingStore is like withStore, but never creates the store. If the store is
// missing, it prints a note and runs work on an empty in-memory store, so that the
// output and the exit status are those of an empty store.
func (a *app) withExistingStore(work func(*queue.Client) error) error {
	if friendicaOption.MatchString(a.storeURL()) {
		// Friendica's jobs count as queues even before oneq's own tables exist. Reading
		// the jobs needs those tables, so let Open create them.
		return a.withStore(work)
	}
	c, err := a.openExisting(a.stopping)
	if errors.Is(err, opening.ErrNoStore) {
		c, err = a.emptyStore(err), nil
	}
	if err != nil {
		return err
	}
	return a.closeStore(c, a.storeURL(), a.addStoredNames(c, a.addStoreToError(work(c))))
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
	// Keep only the location from the error, without the driver's own prefix.
	_, place, _ := strings.Cut(missing.Error(), opening.ErrNoStore.Error()+" in ")
	return fmt.Sprintf("there is no store in %s (%s); nothing was created", cmp.Or(place, a.storeName()), a.urlSource())
}

// closeStore closes c, and joins a failure to the error of the work that was done on it.
func (a *app) closeStore(c *queue.Client, url string, err error) error {
	var closeErr error
	if schemeOf(url) == "badger" {
		// Badger may still have buffered messages to write, so wait for it. Its URL option
		// close_timeout limits the wait.
		closeErr = c.Close()
	} else {
		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		defer cancel()
		if closeErr = c.Shutdown(ctx); closeErr != nil && ctx.Err() != nil {
			// Do not fail the command. Every acknowledged message is already stored, and a
			// failure would make a script send it again.
			a.stderr.notef("the store did not close within %v; not waiting for it", closeTimeout)
			return err
		}
	}
	if closeErr != nil {
		return errors.Join(a.explainInterrupt(err), fmt.Errorf("closing the store: %w", closeErr))
	}
	return err
}

// addStoreToError adds the name of the store to an ErrNoQueue.
func (a *app) addStoreToError(err error) error {
	if !errors.Is(err, queue.ErrNoQueue) || errors.Is(err, queue.ErrInvalid) || a.storeMissing {
		return err
	}
	return fmt.Errorf("%w\nlooked%s", err, a.storeSuffix())
}

// storeSuffix returns " in STORE (SOURCE)" for the end of a message. It returns "" if
// the store is missing, which a note has already reported.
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

// storeName returns the store's path, or its URL without user, password and options.
// Call it only after the driver has accepted the URL, because any part of a malformed
// URL may be a password.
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
		// The URL is ambiguous: the ? may be in the password, or the @ in an option. Show none of it.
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

// Backends runs one function on several stores, with only the URL changed. It
// always uses the three that need no server. Name servers as arguments to add them:
//
//	go run ./examples/backends postgres://localhost/app mysql://root@localhost/app
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/oneq-go/queue"
	_ "github.com/oneq-go/queue/drivers/all"
)

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, servers []string) error {
	dir, err := os.MkdirTemp("", "backends")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	embedded := []string{"memory:", "badger:" + filepath.Join(dir, "badger"), "sqlite:" + filepath.Join(dir, "queues.db")}
	for _, url := range append(embedded, servers...) {
		// The rest of a URL may hold a password.
		scheme, _, _ := strings.Cut(url, ":")
		handled, err := triage(ctx, url)
		if err != nil {
			return fmt.Errorf("%s: %w", scheme, err)
		}
		fmt.Printf("%s: %s\n", scheme, strings.Join(handled, ", "))
	}
	return nil
}

// triage sends four jobs, and returns them in the order in which they are handled.
func triage(ctx context.Context, url string) (handled []string, err error) {
	c, err := queue.Open(ctx, url)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	name := fmt.Sprint("backends_", time.Now().UnixNano())
	jobs, err := c.Create(ctx, name)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, c.Drop(ctx, name)) }()

	_, err = jobs.SendBatch(ctx, []queue.Outgoing{
		{Body: []byte("tidy up"), Priority: queue.Low},
		{Body: []byte("answer mail")},
		{Body: []byte("file the report")},
		{Body: []byte("put out the fire"), Priority: queue.Critical},
	})
	if err != nil {
		return nil, err
	}
	err = jobs.Consume(ctx, func(_ context.Context, m queue.Message) error {
		handled = append(handled, string(m.Body))
		return nil
	}, queue.ConsumeOptions{UntilEmpty: true})
	return handled, err
}

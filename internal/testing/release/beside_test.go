package release

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/testing/storetest"
)

func TestTheLastRelease(t *testing.T) {
	t.Parallel()
	source := t.TempDir()
	ok(t, Extract(t.Context(), source))
	released, err := build(t.Context(), "./cmd/oneq", source)
	ok(t, err)

	// These mostly wait, so all run at once.
	var wg sync.WaitGroup
	defer wg.Wait()
	subtest := func(name string, test func(*testing.T)) { wg.Go(func() { t.Run(name, test) }) }
	subtest("its third-party driver passes today's suite", func(t *testing.T) {
		today, err := filepath.Abs(root)
		ok(t, err)
		dir := filepath.Join(source, "examples", "boltdriver")
		run(t, dir, nil, "go", "mod", "edit", "-replace", module+"="+today)
		run(t, dir, nil, "go", "test", "-mod=mod", "./...")
	})
	for _, f := range formats {
		switch {
		case f.name == "badger":
			subtest("what it stored on Badger opens whole", func(t *testing.T) { opensOnBadger(newDeploy(t, released, f)) })
		case f.name != "mongodb":
			subtest("it runs beside today's on "+f.name, func(t *testing.T) { runsBeside(newDeploy(t, released, f)) })
		}
	}
}

// deploy is one store, which the released command shares with today's library.
type deploy struct {
	*testing.T
	released, url string
}

func newDeploy(t *testing.T, released string, f format) deploy {
	url, _ := f.create(t)
	return deploy{t, released, url}
}

// old runs the released command.
func (d deploy) old(args ...string) string {
	d.Helper()
	return run(d.T, ".", []string{"ONEQ_URL=" + d.url}, append([]string{d.released}, args...)...)
}

// oldConsumer prints each message's body on a line, and fails those that start with "bad".
var oldConsumer = []string{"consume", "jobs", "--until-empty", "--max-attempts=1", "--", "sh", "-c", `read -r body; echo "$body"; case $body in bad*) exit 1; esac`}

// consumeToday does as oldConsumer does, and returns the bodies.
func (d deploy) consumeToday(q *queue.Queue) (bodies []string) {
	ok(d.T, q.Consume(d.Context(), func(_ context.Context, m queue.Message) error {
		if bodies = append(bodies, string(m.Body)); strings.HasPrefix(string(m.Body), "bad") {
			return queue.Permanent(os.ErrInvalid)
		}
		return nil
	}, queue.ConsumeOptions{UntilEmpty: true, Logger: (&storetest.Log{}).Logger()}))
	return bodies
}

func (d deploy) want(what string, got []string, want ...string) {
	d.Helper()
	if !slices.Equal(got, want) {
		d.Errorf("%s: got %q, want %q", what, got, want)
	}
}

func runsBeside(d deploy) {
	ctx := d.Context()
	d.old("create", "jobs")
	c := storetest.Open(d.T, d.url)
	q := c.Queue("jobs")
	var template queue.Outgoing
	for _, step := range []struct {
		name  string
		apply func() error
	}{
		{"none", func() error { return nil }},
		{"records", func() error { return q.Configure(ctx, func(s *queue.Settings) { s.TTL = time.Hour }) }},
		{"keys", func() error { template.KeyWindow = time.Hour; return nil }},
		{"groups", func() error { template.Group = "g"; return nil }},
		{"all", func() error { _, err := c.Migrate(ctx, queue.MigrateOptions{}); return err }},
	} {
		ok(d.T, step.apply())
		for _, reader := range []string{"old", "today"} {
			what := fmt.Sprintf("after the step %s, the %s reader", step.name, reader)
			d.old("send", "jobs", "good from old")
			d.old("send", "jobs", "bad from old")
			for _, body := range []string{"bad from today", "good from today"} {
				m := template
				if m.Body = []byte(body); m.KeyWindow > 0 {
					m.Key = what + body
				}
				storetest.Must(q.Send(ctx, m))(d)
			}
			d.want(what, d.consume(c, reader), "good from old", "bad from old", "bad from today", "good from today")
			d.want(what+" left the dead letters", d.oldBodies("jobs_dead"), "bad from old", "bad from today")
			if n := storetest.Must(q.Redrive(ctx, queue.RedriveOptions{}))(d); n != 2 {
				d.Errorf("%s: redrove %d dead letters, want 2", what, n)
			}
			d.want(what+" had them redriven", d.oldBodies("jobs"), "bad from old", "bad from today")
			d.old("purge", "jobs", "--yes")
		}
	}
}

// consume empties the queue with one reader. The old one does not advance groups, so today's upkeep runs beside it.
func (d deploy) consume(c *queue.Client, reader string) []string {
	if reader == "today" {
		return d.consumeToday(c.Queue("jobs"))
	}
	ctx, stop := context.WithCancel(d.Context())
	done := make(chan error, 1)
	go func() { done <- c.Upkeep(ctx) }()
	defer func() {
		stop()
		ok(d.T, <-done)
	}()
	return strings.Split(strings.TrimSpace(d.old(oldConsumer...)), "\n")
}

func (d deploy) oldBodies(name string) (bodies []string) {
	for line := range strings.Lines(d.old("peek", name, "--json")) {
		var m struct{ Body string }
		ok(d.T, json.Unmarshal([]byte(line), &m))
		bodies = append(bodies, m.Body)
	}
	return bodies
}

func opensOnBadger(d deploy) {
	ctx := d.Context()
	d.old("send", "jobs", "bad")
	d.old("send", "jobs", "archived")
	d.old(slices.Insert(slices.Clone(oldConsumer), 2, "--archive")...)
	d.old("send", "jobs", "leased")
	d.old("read", "jobs", "--visibility=1h")
	d.old("send", "jobs", "delayed", "--delay=1h")
	d.old("send", "jobs", "ready", "--header=k=v", "--priority=high")
	// The second pass opens the store after the first has made it use the newer format.
	for _, pass := range []string{"as the release left it", "after new features were used"} {
		c := storetest.Must(queue.Open(ctx, d.url))(d)
		q := c.Queue("jobs")
		var got []string
		for id := range int64(4) {
			m := storetest.Must(q.Get(ctx, id+2))(d)
			got = append(got, fmt.Sprint(string(m.Body), " ", m.State, " ", m.Priority, " ", m.Headers))
		}
		d.want(pass, got, "archived archived normal map[]", "leased running normal map[]", "delayed delayed normal map[]", "ready ready high map[k:v]")
		if m := storetest.Must(c.Queue("jobs_dead").Get(ctx, 1))(d); string(m.Body) != "bad" || m.Failure == nil {
			d.Errorf("%s: the dead letter is %+v", pass, m)
		}
		ok(d.T, q.Pause(ctx))
		storetest.Must(q.Send(ctx, queue.Outgoing{Key: "k", Group: "g"}))(d)
		ok(d.T, c.Close())
	}
}

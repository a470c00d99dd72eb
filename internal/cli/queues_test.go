package cli

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

func TestQueuesAreCreatedListedPurgedAndDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t)
		s.run("list").prints().notes("there are no queues")
		s.run("create", "jobs").prints("queue jobs is ready")
		s.fill("jobs", "a", "b")
		s.run("create", "jobs", "--json").prints(`{"queue_name":"jobs"}`)
		s.run("list", "--json").prints(`{"queue_name":"jobs","created_at":"2000-01-01T00:00:00Z","is_unlogged":false,"is_partitioned":false}`)
		s.run("list").prints("QUEUE  CREATED              KIND", "jobs   "+localTime(0)+"  -")
		s.run("purge", "jobs", "--yes").prints("purged 2 messages from jobs")
		s.fill("jobs", "c")
		s.run("purge", "jobs", "-y", "--json").prints(`{"queue_name":"jobs","purged":1}`)
		s.wantBodies("jobs")
		s.run("drop", "jobs", "--yes", "--json").prints(`{"queue_name":"jobs"}`)
		s.run("list", "--json").prints()
	})
}

func TestCreatePassesItsHints(t *testing.T) {
	s := newStore(t)
	var got driver.CreateRequest
	failOn(s, func(r driver.CreateRequest) error {
		got = r
		return nil
	})
	for flag, want := range map[string]driver.CreateRequest{"--unlogged": {Queue: "q", Unlogged: true}, "--partitioned": {Queue: "q", Partitioned: true}, "--shards=8": {Queue: "q", Shards: 8}} {
		if s.run("create", "q", flag); got != want {
			t.Errorf("%s asked for %+v", flag, got)
		}
	}
}

// sharded is a store whose queues all have eight shards.
type sharded struct{ *store }

func (s sharded) List(ctx context.Context, r driver.ListRequest) (driver.ListResult, error) {
	list, err := s.store.List(ctx, r)
	for i := range list.Queues {
		list.Queues[i].Shards = 8
	}
	return list, err
}

func TestCreateSaysThatAQueueHasOtherShards(t *testing.T) {
	s := newStore(t)
	s.run("create", "q", "--shards=4").notes("has 1 shard, not 4")
	stores.Store(s.url, sharded{s})
	s.run("create", "q", "--shards=4").prints("queue q is ready").notes("has 8 shards, not 4")
	for _, flag := range []string{"--shards=8", "--json"} {
		if c := s.run("create", "q", flag); c.stderr.String() != "" {
			c.fatalf("want no note")
		}
	}
}

func TestOnlyYesConfirms(t *testing.T) {
	s := newStore(t)
	s.fill("q", "a", "b")
	c := queue.New(s)
	defer c.Close()
	for answer, confirms := range map[string]bool{"y\n": true, "YES\r\n": true, "\n": false, "": false, "yesterday\n": false, "n\n": false} {
		var asked strings.Builder
		a := &app{stdin: strings.NewReader(answer), stderr: &console{w: &asked}, stopping: t.Context()}
		if err := a.confirm(c.Queue("q"), "Purge %s of %s?"); (err == nil) != confirms || !strings.HasPrefix(asked.String(), "Purge q of 2 messages? [y/N] ") {
			t.Errorf("%q to %q: %v", answer, &asked, err)
		}
	}
}

package mongodb_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/event"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mongodb"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver/mongocluster"
)

var ok = storetest.OK

// commandLog records the commands that a client sends.
type commandLog struct {
	mu       sync.Mutex
	commands []bson.Raw
	// before, unless it is nil, is called on the sender's goroutine before each command.
	before func(name string)
}

// take returns the commands since the last call, but not those for wake-ups and the registry of sessions.
func (l *commandLog) take() []bson.Raw {
	l.mu.Lock()
	defer l.mu.Unlock()
	taken := l.commands
	l.commands = nil
	return taken
}

func (l *commandLog) started(_ context.Context, e *event.CommandStartedEvent) {
	if len(e.Command) == 0 {
		return // The client hides commands that have a password.
	}
	collection, _ := e.Command.Index(0).Value().StringValueOK()
	if collection == "oneq_wakes" || collection == "oneq_sessions" || e.CommandName == "getMore" {
		return
	}
	l.mu.Lock()
	l.commands = append(l.commands, e.Command)
	before := l.before
	l.mu.Unlock()
	if before != nil {
		before(e.CommandName)
	}
}

func (l *commandLog) setBefore(f func(name string)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.before = f
}

func names(commands []bson.Raw) []string {
	names := make([]string, len(commands))
	for i, c := range commands {
		names[i] = c.Index(0).Key()
	}
	return names
}

// observed is a driver on a client of the test's own.
type observed struct {
	*queue.Client
	driver driver.Driver
	db     *mongo.Database
	log    *commandLog
}

// withoutUpkeep keeps the core from running the driver's upkeep, whose commands would mix with a test's.
type withoutUpkeep struct{ driver.Driver }

func (w withoutUpkeep) Peek(ctx context.Context, req driver.PeekRequest) (driver.PeekResult, error) {
	res, err := w.Driver.Peek(ctx, req)
	res.Upkeep = nil
	return res, err
}

func observe(t *testing.T, url string) observed {
	t.Helper()
	o := observed{log: &commandLog{}}
	o.db = mongocluster.Connect(t, url, options.Client().SetMonitor(&event.CommandMonitor{Started: o.log.started}))
	o.driver = storetest.Must(mongodb.New(t.Context(), o.db, mongodb.Options{}))(t)
	o.Client = queue.New(withoutUpkeep{o.driver})
	t.Cleanup(func() { ok(t, o.Close()) })
	return o
}

func create(t *testing.T, c *queue.Client, name string, opts ...queue.CreateOption) *queue.Queue {
	t.Helper()
	return storetest.Must(c.Create(t.Context(), name, opts...))(t)
}

// sendMany sends n messages in one batch, after passing each to change unless that is nil.
func sendMany(t *testing.T, q *queue.Queue, n int, change func(i int, m *queue.Outgoing)) []int64 {
	t.Helper()
	msgs := make([]queue.Outgoing, n)
	for i := range msgs {
		if msgs[i].Body = fmt.Append(nil, i); change != nil {
			change(i, &msgs[i])
		}
	}
	return storetest.Must(q.SendBatch(t.Context(), msgs))(t)
}

func read(t *testing.T, q *queue.Queue, most int) []queue.Message {
	t.Helper()
	return storetest.Must(q.Read(t.Context(), queue.ReadOptions{Max: most, Visibility: time.Hour}))(t)
}

func remove(t *testing.T, q *queue.Queue, msgs []queue.Message) {
	t.Helper()
	receipts := make([]queue.Receipt, len(msgs))
	for i, m := range msgs {
		receipts[i] = m.Receipt
	}
	ok(t, q.Delete(t.Context(), receipts...))
}

func count(t *testing.T, db *mongo.Database, collection string, filter bson.M) int64 {
	t.Helper()
	return storetest.Must(db.Collection(collection).CountDocuments(t.Context(), filter))(t)
}

package mongodb_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver/mongocluster"
)

// ofMessages leaves out the lookups of queues and records, which are made about once a second.
func ofMessages(commands []bson.Raw) []bson.Raw {
	return slices.DeleteFunc(commands, func(c bson.Raw) bool {
		collection, _ := c.Index(0).Value().StringValueOK()
		return collection == "oneq_queues" && c.Index(0).Key() != "findAndModify"
	})
}

func TestACallTakesTheSameCommandsForAnyBatch(t *testing.T) {
	t.Parallel()
	o := observe(t, mongocluster.URL(t))
	q := create(t, o.Client, "jobs")
	expect := func(call, want string) {
		t.Helper()
		if got := strings.Join(names(ofMessages(o.log.take())), " "); got != want {
			t.Errorf("%s took the commands %q, want %q", call, got, want)
		}
	}
	o.log.take()
	read(t, q, 10)
	expect("an empty Read", "find")
	sendMany(t, q, 1, nil)
	expect("a Send of one", "findAndModify insert")
	sendMany(t, q, 300, nil)
	expect("Send", "findAndModify insert commitTransaction")
	msgs := read(t, q, 301)
	expect("Read", "find update commitTransaction")
	remove(t, q, msgs)
	expect("Delete", "delete commitTransaction")
	sendMany(t, q, 300, func(i int, m *queue.Outgoing) { m.Key = fmt.Sprint(i) })
	expect("a Send with keys", "findAndModify find insert insert commitTransaction")
	remove(t, q, read(t, q, 300))
	o.log.take()
	sendMany(t, q, 300, func(i int, m *queue.Outgoing) { m.Group = fmt.Sprint(i % 150) })
	expect("a Send to groups", "findAndModify update insert find aggregate update commitTransaction")
	msgs = read(t, q, 150)
	o.log.take()
	remove(t, q, msgs)
	expect("a Delete of heads", "update find delete find aggregate update commitTransaction")
}

// examined runs a query again, and returns how many index entries or documents it looked at.
func (o observed) examined(t *testing.T, command bson.Raw) int64 {
	t.Helper()
	var query bson.D
	ok(t, bson.Unmarshal(command, &query))
	query = slices.DeleteFunc(query, func(e bson.E) bool {
		return e.Key[0] == '$' || slices.Contains([]string{"lsid", "txnNumber", "autocommit", "startTransaction", "readConcern"}, e.Key)
	})
	explained := storetest.Must(o.db.RunCommand(t.Context(), bson.D{{Key: "explain", Value: query}, {Key: "verbosity", Value: "executionStats"}}).Raw())(t)
	most, found := mostExamined(explained)
	if !found {
		t.Fatalf("the server gave no statistics: %v", explained)
	}
	return most
}

func mostExamined(doc bson.Raw) (most int64, found bool) {
	elements, _ := doc.Elements()
	for _, e := range elements {
		if v := e.Value(); e.Key() == "totalKeysExamined" || e.Key() == "totalDocsExamined" {
			most, found = max(most, v.AsInt64()), true
		} else if v.Type == bson.TypeEmbeddedDocument || v.Type == bson.TypeArray {
			n, inside := mostExamined(v.Value)
			most, found = max(most, n), found || inside
		}
	}
	return most, found
}

func TestNoQueryWalksOverMessagesThatItCannotTake(t *testing.T) {
	t.Parallel()
	o := observe(t, mongocluster.URL(t))
	q := create(t, o.Client, "jobs")
	sendMany(t, create(t, o.Client, "other"), 300, nil)
	sendMany(t, q, 1200, func(i int, m *queue.Outgoing) {
		switch i % 4 {
		case 0:
			m.Delay, m.Priority = time.Hour, queue.Critical
		case 1:
			m.Priority = queue.Lowest
		default:
			m.Group = fmt.Sprint(i % 3)
		}
	})
	o.log.take()
	remove(t, q, read(t, q, 5))
	storetest.Must(q.Get(t.Context(), 1000))(t)
	queries := 0
	for _, c := range ofMessages(o.log.take()) {
		if name := c.Index(0).Key(); name == "find" || name == "aggregate" {
			queries++
			if n := o.examined(t, c); n > 20 {
				t.Errorf("this query looked at %d entries: %v", n, c)
			}
		}
	}
	if queries < 5 {
		t.Errorf("saw only %d queries", queries)
	}
}

func TestOneCommandServesAllWaitingQueues(t *testing.T) {
	t.Parallel()
	const queues = 40
	o := observe(t, mongocluster.URL(t))
	ctx := t.Context()
	ask := func(maxAge time.Duration) {
		for i := range queues {
			storetest.Must(o.driver.Peek(ctx, driver.PeekRequest{Queue: fmt.Sprint("q", i), List: driver.ListRecords, MaxAge: maxAge}))(t)
		}
	}
	for i := range queues {
		ok(t, create(t, o.Client, fmt.Sprint("q", i)).Pause(ctx))
	}
	ask(time.Hour)
	since := time.Now()
	o.log.take()
	for i := range queues {
		// An age that only an answer from after the loop above can meet.
		res := storetest.Must(o.driver.Peek(ctx, driver.PeekRequest{Queue: fmt.Sprint("q", i), List: driver.ListRecords, MaxAge: time.Since(since)}))(t)
		if len(res.Records) != 1 || len(res.Records[0].Value) == 0 {
			t.Fatalf("queue %d has the records %v", i, res.Records)
		}
	}
	if got := names(o.log.take()); len(got) != 1 {
		t.Errorf("refreshing the records took the commands %v", got)
	}

	for i := range queues {
		defer storetest.Must(o.driver.Watch(ctx, driver.WatchRequest{Queue: fmt.Sprint("q", i), Wake: func() {}}))(t).Stop()
	}
	storetest.Eventually(t, "one command polls every queue", func() bool {
		return slices.ContainsFunc(o.log.take(), func(c bson.Raw) bool {
			parts, _ := c.Lookup("pipeline", "0", "$match", "q", "$in").ArrayOK()
			values, _ := parts.Values()
			return len(values) == queues
		})
	})
}

func TestAnotherClientsSendWakesAWatchWithoutThePoll(t *testing.T) {
	t.Parallel()
	url := mongocluster.URL(t)
	o, q := observe(t, url), create(t, storetest.Open(t, url), "jobs")
	woken := make(chan struct{}, 1)
	watch := driver.WatchRequest{Queue: "jobs", Waiting: func() bool { return false }, Wake: func() {
		select {
		case woken <- struct{}{}:
		default:
		}
	}}
	defer storetest.Must(o.driver.Watch(t.Context(), watch))(t).Stop()
	storetest.Eventually(t, "the watch is woken", func() bool {
		sendMany(t, q, 1, nil)
		return len(woken) > 0
	})
}

// deadEntriesWalked returns how many deleted entries of the reading index the server has stepped over.
func (o observed) deadEntriesWalked(t *testing.T) (n int64) {
	t.Helper()
	shards := storetest.Must(o.db.Collection("oneq_messages").Aggregate(t.Context(), []bson.M{{"$collStats": bson.M{"storageStats": bson.M{}}}}))(t)
	for shards.Next(t.Context()) {
		n += shards.Current.Lookup("storageStats", "indexDetails", "due", "cursor", "Total number of entries skipped by cursor next calls").AsInt64()
	}
	ok(t, shards.Err())
	return n
}

func TestABusyReadersSearchSkipsTheEntriesOfClaimedMessages(t *testing.T) {
	t.Parallel()
	o := observe(t, mongocluster.URL(t))
	q := create(t, o.Client, "jobs")
	const sent, claimed = 3000, 2000
	// A position is a time, so the messages of the first batch are all behind it once a later one is read.
	sendMany(t, q, claimed, nil)
	sendMany(t, q, sent-claimed, nil)
	read(t, q, claimed+1)
	// A position expires within a second, so a slow machine may need several Reads.
	var resumed bson.Raw
	for resumed == nil {
		o.log.take()
		if len(read(t, q, 1)) == 0 {
			t.Fatal("no search resumed from the cursor")
		}
		for _, c := range o.log.take() {
			if c.Index(0).Key() == "find" && !c.Lookup("filter", "v").IsZero() {
				resumed = c
			}
		}
	}
	before := o.deadEntriesWalked(t)
	o.examined(t, resumed)
	if walked := o.deadEntriesWalked(t) - before; walked > claimed/2 {
		t.Errorf("the search walked over %d dead index entries", walked)
	}

	if m := storetest.Must(q.Metrics(t.Context()))(t); m.Length != sent {
		t.Errorf("the queue has %d messages, want %d", m.Length, sent)
	}
	if n := storetest.Must(q.Purge(t.Context()))(t); n != sent {
		t.Errorf("Purge removed %d messages, want %d", n, sent)
	}
	ok(t, o.Drop(t.Context(), "jobs"))
	if n := count(t, o.db, "oneq_messages", bson.M{}); n != 0 {
		t.Errorf("Drop left %d documents", n)
	}
}

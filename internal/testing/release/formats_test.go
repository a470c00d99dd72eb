package release

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/oneq-go/queue"
	_ "github.com/oneq-go/queue/drivers/all"
	"github.com/oneq-go/queue/internal/limits"
)

var write = flag.String("write", "", "write a sample store of each format that has none of this `version`, such as v2")

// A sample is a directory in testdata/stores, named FORMAT.VERSION, with the
// store that a release wrote and in contents.json what that release read from it.
// Samples are never rewritten or removed.
const samples = "testdata/stores"

// contents is all that a store holds, as the API shows it.
type contents struct {
	Queues        []queueContents
	Subscriptions []queue.Subscription
	// Receipts holds the receipt of each queue's leased message.
	Receipts map[string]queue.Receipt
}

type queueContents struct {
	Name             string
	Total            int64
	Queued, Archived []queue.Message
}

// sampleKind is one set of contents, of which each format has samples.
type sampleKind struct {
	dir string
	// fill returns the receipts for [contents].
	fill func(*testing.T, *queue.Client, format) map[string]queue.Receipt
	// use checks that a sample, which has opened whole, goes on working.
	use func(t *testing.T, c *queue.Client, dir string, want contents)
}

func TestEveryStoreThatAReleaseWroteOpensWhole(t *testing.T) {
	sampleKind{samples, fill, useSample}.check(t)
}

func (k sampleKind) check(t *testing.T) {
	for _, f := range formats {
		t.Run(f.name, func(t *testing.T) {
			if *write != "" {
				k.write(t, f, filepath.Join(k.dir, f.name+"."+*write))
			}
			dirs, err := filepath.Glob(filepath.Join(k.dir, f.name+".*"))
			ok(t, err)
			if len(dirs) == 0 {
				t.Fatal("this format has no sample")
			}
			for _, dir := range dirs {
				k.checkSample(t, f, dir)
			}
		})
	}
}

func (k sampleKind) checkSample(t *testing.T, f format, dir string) {
	recorded, err := os.ReadFile(filepath.Join(dir, "contents.json"))
	ok(t, err)
	var want contents
	ok(t, json.Unmarshal(recorded, &want))
	c, err := queue.Open(t.Context(), f.restore(t, dir))
	ok(t, err)
	defer func() { ok(t, c.Close()) }()
	got := asJSON(t, readAll(t, c, want.Receipts))
	var then, now any
	ok(t, errors.Join(json.Unmarshal(recorded, &then), json.Unmarshal(got, &now)))
	if !includes(now, then) {
		t.Fatalf("%s now reads as\n%s", dir, got)
	}
	k.use(t, c, dir, want)
}

func useSample(t *testing.T, c *queue.Client, dir string, want contents) {
	ctx := t.Context()
	for _, was := range want.Queues {
		q := c.Queue(was.Name)
		if receipt, leased := want.Receipts[was.Name]; leased {
			ok(t, q.Delete(ctx, receipt))
		}
		id, err := q.Send(ctx, queue.Outgoing{Body: []byte(`["new"]`), Priority: queue.Lowest})
		ok(t, err)
		if slices.ContainsFunc(slices.Concat(was.Queued, was.Archived), func(m queue.Message) bool { return m.ID >= id }) {
			t.Errorf("%s: %s: the new ID %d is not above the old ones", dir, was.Name, id)
		}
		msgs, err := q.Read(ctx, queue.ReadOptions{Max: 100})
		ok(t, err)
		for _, old := range was.Queued {
			isOld := func(m queue.Message) bool { return m.ID == old.ID && bytes.Equal(m.Body, old.Body) }
			if old.ReadCount == 0 && slices.ContainsFunc(msgs, isOld) != old.VisibleAt.Before(time.Now()) {
				t.Errorf("%s: %s: message %d, due at %v, was read wrongly or not at all", dir, was.Name, old.ID, old.VisibleAt)
			}
		}
	}
	ok(t, c.Publish(ctx, "orders", queue.Outgoing{Body: []byte("later"), Headers: map[string]string{"total": "500"}}))
	if msgs, err := c.Queue("billing").Read(ctx, queue.ReadOptions{}); err != nil || len(msgs) != 1 || string(msgs[0].Body) != "later" {
		t.Errorf("%s: the stored subscription gave %v and %v", dir, msgs, err)
	}
}

// includes reports whether two JSON values are equal, apart from the fields that structs have gained in now.
func includes(now, then any) bool {
	switch then := then.(type) {
	case []any:
		list, _ := now.([]any)
		return slices.EqualFunc(list, then, includes)
	case map[string]any:
		object, _ := now.(map[string]any)
		for key, value := range then {
			if !includes(object[key], value) || key == "Headers" && !reflect.DeepEqual(object[key], value) {
				return false
			}
		}
		return true
	}
	return now == then
}

func asJSON(t *testing.T, c contents) []byte {
	text, err := json.MarshalIndent(c, "", " ")
	ok(t, err)
	return append(text, '\n')
}

func readAll(t *testing.T, c *queue.Client, receipts map[string]queue.Receipt) contents {
	ctx := t.Context()
	infos, err := c.List(ctx)
	ok(t, err)
	all := contents{Receipts: receipts}
	all.Subscriptions, err = c.Subscriptions(ctx, "")
	ok(t, err)
	for _, info := range infos {
		q := c.Queue(info.Name)
		m, err := q.Metrics(ctx)
		ok(t, err)
		queued, err := q.Peek(ctx, queue.PeekOptions{})
		ok(t, err)
		archived, err := q.Peek(ctx, queue.PeekOptions{Archived: true})
		ok(t, err)
		all.Queues = append(all.Queues, queueContents{Name: info.Name, Total: m.Total, Queued: queued, Archived: archived})
	}
	return all
}

func (k sampleKind) write(t *testing.T, f format, dir string) {
	if _, err := os.Stat(dir); err == nil {
		return
	}
	ok(t, os.MkdirAll(dir, 0o755))
	url, save := f.create(t)
	c, err := queue.Open(t.Context(), url)
	ok(t, err)
	receipts := k.fill(t, c, f)
	ok(t, os.WriteFile(filepath.Join(dir, "contents.json"), asJSON(t, readAll(t, c, receipts)), 0o644))
	ok(t, c.Close())
	save(dir)
}

// fill stores a message in every state and encoding.
func fill(t *testing.T, c *queue.Client, f format) map[string]queue.Receipt {
	ctx := t.Context()
	jobs, err := c.Create(ctx, "jobs")
	ok(t, err)
	parts, err := c.Create(ctx, "parts", queue.Partitioned())
	ok(t, err)
	queues := []*queue.Queue{jobs, parts}
	if f.adopted != "" {
		queues = append(queues, c.Queue(f.adopted))
	}
	receipts := map[string]queue.Receipt{}
	for _, q := range queues {
		receipts[q.Name()] = fillQueue(t, q)
	}
	_, err = jobs.SendBatch(ctx, []queue.Outgoing{{}, {Body: []byte("plain text")}, {Body: []byte("\x00\xff binary")}, {Body: []byte(`{"b": 1.0,  "a":2}`)}})
	ok(t, err)
	for queueName, selector := range map[string]string{"billing": "total > 100", "audit": ""} {
		_, err = c.Subscribe(ctx, queue.Subscription{Topic: "orders", Queue: queueName, Selector: selector, ClientID: "sample"})
		ok(t, err)
	}
	for _, total := range []string{"4", "120"} {
		ok(t, c.Publish(ctx, "orders", queue.Outgoing{Body: []byte("order of " + total), Headers: map[string]string{"total": total}}))
	}
	return receipts
}

func fillQueue(t *testing.T, q *queue.Queue) (leased queue.Receipt) {
	ctx := t.Context()
	send := func(state string, m queue.Outgoing) {
		m.Body, m.Headers = fmt.Appendf(nil, "[%q]", state), map[string]string{"State": state, "clé": "é"}
		_, err := q.Send(ctx, m)
		ok(t, err)
	}
	take := func(state string) queue.Receipt {
		send(state, queue.Outgoing{})
		msgs, err := q.Read(ctx, queue.ReadOptions{Visibility: limits.Duration, Wait: time.Minute})
		ok(t, err)
		return msgs[0].Receipt
	}
	send("dead", queue.Outgoing{})
	ok(t, q.Consume(ctx, func(context.Context, queue.Message) error { return errors.New("sample failure") },
		queue.ConsumeOptions{MaxAttempts: 1, UntilEmpty: true, Logger: slog.New(slog.DiscardHandler)}))
	ok(t, q.Delete(ctx, take("deleted")))
	ok(t, q.Archive(ctx, take("archived")))
	leased = take("leased")
	send("delayed", queue.Outgoing{Delay: limits.Duration})
	send("ready", queue.Outgoing{Priority: queue.Low})
	send("urgent", queue.Outgoing{Priority: queue.Critical})
	return leased
}

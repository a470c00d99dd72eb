package mongodb_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mongodb"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver/mongocluster"
)

func TestADamagedMessageIsNamedAndHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	db := mongocluster.Connect(t, mongocluster.URL(t))
	var log storetest.Log
	c := queue.New(storetest.Must(mongodb.New(t.Context(), db, mongodb.Options{Logger: log.Logger()}))(t))
	defer c.Close()
	for name, damage := range map[string]bson.M{
		"bad_headers":   {"$set": bson.M{"h": 7}},
		"no_read_count": {"$unset": bson.M{"r": ""}},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), storetest.Patience)
			defer cancel()
			q := create(t, c, name)
			sendDamaged := func() int64 {
				id := storetest.Must(q.Send(ctx, queue.Outgoing{Body: []byte(name)}))(t)
				storetest.Must(db.Collection("oneq_messages").UpdateMany(ctx, bson.M{"b": []byte(name)}, damage))(t)
				return id
			}
			first, sound := sendDamaged(), sendMany(t, q, 1, nil)
			if got, err := q.Peek(ctx, queue.PeekOptions{Max: 1}); err != nil || !slices.Equal(idsOf(got), sound) {
				t.Errorf("Peek gave %v and %v", got, err)
			}
			if got, err := q.Read(ctx, queue.ReadOptions{Max: 1}); err != nil || !slices.Equal(idsOf(got), sound) {
				t.Fatalf("Read gave %v and %v", got, err)
			}
			if !log.Has(fmt.Sprintf("queue=%s id=%d ", name, first)) {
				t.Errorf("the log has %s", &log)
			}

			// ErrFormat would end Consume.
			want := fmt.Sprintf("message %d is damaged", sendDamaged())
			if _, err := q.Read(ctx, queue.ReadOptions{}); err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, queue.ErrFormat) {
				t.Errorf("with no sound message, Read gave %v", err)
			}
			if _, err := q.Peek(ctx, queue.PeekOptions{After: sound[0]}); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("with no sound message, Peek gave %v", err)
			}
			if got := read(t, q, 3); len(got) > 0 || count(t, db, "oneq_messages", bson.M{"b": []byte(name)}) != 2 {
				t.Errorf("the damaged messages should be kept and hidden, but Read gave %v", got)
			}
		})
	}
}

func TestADamagedQueueOrRecordFailsTheSettingsOfNoOtherQueue(t *testing.T) {
	t.Parallel()
	o, ctx := observe(t, mongocluster.URL(t)), t.Context()
	records := func(name string) (driver.PeekResult, error) {
		return o.driver.Peek(ctx, driver.PeekRequest{Queue: name, List: driver.ListRecords, MaxAge: time.Nanosecond})
	}
	for _, name := range []string{"sound", "bad_queue", "bad_record"} {
		ok(t, create(t, o.Client, name).Pause(ctx))
		storetest.Must(records(name))(t)
	}
	storetest.Must(o.db.Collection("oneq_queues").UpdateOne(ctx, bson.M{"_id": "bad_queue"}, bson.M{"$set": bson.M{"parts": "none"}}))(t)
	storetest.Must(o.db.Collection("oneq_records").UpdateMany(ctx, bson.M{"queue": "bad_record"}, bson.M{"$set": bson.M{"version": "none"}}))(t)
	if res, err := records("sound"); err != nil || len(res.Records) != 1 {
		t.Errorf("the sound queue has the records %v, and the error %v", res.Records, err)
	}
	for _, name := range []string{"bad_queue", "bad_record"} {
		if _, err := records(name); !errors.Is(err, driver.ErrFormat) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

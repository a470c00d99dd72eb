package contender

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	watermillsql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oneq-go/queue/bench/internal/workload"
)

// Watermill is watermill-sql on MySQL with its queue schema, which reads and
// deletes 100 rows in one transaction; its default schema writes once for each
// message. It has one serial consumer and no leases.
var Watermill = Contender{Name: "watermill-sql", Open: openWatermill}

type watermillQueue struct {
	table
	publisher *watermillsql.Publisher
	// subscribe is called on the first Take, after the backlog is loaded.
	subscribe func() (<-chan *message.Message, error)
}

func openWatermill(ctx context.Context, cleanup *workload.Cleanup) (workload.Queue, error) {
	db, err := scratchMySQL(ctx, cleanup)
	if err != nil {
		return nil, err
	}
	schema := watermillsql.MySQLQueueSchema{
		SubscribeBatchSize:  100,
		GeneratePayloadType: func(string) string { return "LONGBLOB" }, // no JSON to parse
	}
	publisher, err := watermillsql.NewPublisher(watermillsql.BeginnerFromStdSQL(db), watermillsql.PublisherConfig{SchemaAdapter: schema}, nil)
	if err != nil {
		return nil, err
	}
	cleanup.Add(publisher.Close)
	subscriber, err := watermillsql.NewSubscriber(watermillsql.BeginnerFromStdSQL(db), watermillsql.SubscriberConfig{
		SchemaAdapter:  schema,
		OffsetsAdapter: watermillsql.MySQLQueueOffsetsAdapter{DeleteOnAck: true},
		AckDeadline:    new(time.Duration), // no timer for each message
		PollInterval:   10 * time.Millisecond,
	}, nil)
	if err != nil {
		return nil, err
	}
	cleanup.Add(subscriber.Close)
	if err := subscriber.SubscribeInitialize(queueName); err != nil {
		return nil, err
	}
	// MySQL refuses interpolated bytes for a JSON column, and interpolating saves watermill a round trip.
	_, err = db.ExecContext(ctx, "ALTER TABLE "+schema.MessagesTable(queueName)+" MODIFY metadata BLOB")
	return &watermillQueue{
		// LOCK IN SHARE MODE makes the listing wait for the subscriber's last commit.
		table:     table{db, "SELECT payload FROM " + schema.MessagesTable(queueName) + " LOCK IN SHARE MODE"},
		publisher: publisher,
		subscribe: sync.OnceValues(func() (<-chan *message.Message, error) { return subscriber.Subscribe(ctx, queueName) }),
	}, err
}

func (q *watermillQueue) Send(ctx context.Context, bodies [][]byte) error {
	messages := make([]*message.Message, len(bodies))
	for i, body := range bodies {
		messages[i] = message.NewMessageWithContext(ctx, watermill.NewUUID(), body)
	}
	return q.publisher.Publish(queueName, messages...)
}

func (q *watermillQueue) Take(ctx context.Context, limit int, got func([]byte)) (int, error) {
	messages, err := q.subscribe()
	if err != nil {
		return 0, err
	}
	for n := range limit {
		select {
		case m, open := <-messages:
			if !open {
				return n, errors.New("watermill's subscription ended")
			}
			got(m.Payload)
			m.Ack()
		case <-ctx.Done():
			return n, ctx.Err()
		}
	}
	return limit, nil
}

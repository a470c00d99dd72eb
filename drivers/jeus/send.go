package jeus

import (
	"context"
	"fmt"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/sidetable"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// Send updates no counter, because messages are counted when they leave the queue. See
// Metrics.
func (s *store) Send(ctx context.Context, req driver.SendRequest) (driver.SendResult, error) {
	if sidetable.Needed(req) {
		return s.side.Send(ctx, req)
	}
	bodies, err := s.encode(req.Messages)
	if err != nil {
		return driver.SendResult{}, err
	}
	var ids []int64
	err = s.writeToQueue(ctx, writeOptions{tx: req.Tx, storesMessages: true}, req.Queue, func(s *session, q destination) (err error) {
		ids, err = s.send(ctx, q, bodies)
		return err
	})
	if err != nil {
		return driver.SendResult{}, err
	}
	return driver.SendResult{IDs: ids}, nil
}

// body is an outgoing message with its headers encoded, ready to insert.
type body struct {
	driver.Outgoing
	headers []byte
}

func (b body) size() int { return len(b.Body) + len(b.headers) }

// target is a queue that receives some of the bodies of a Send or Publish.
type target struct {
	queue      destination
	subscriber int64
	// bodies are indexes into the call's list of bodies, in the order of sending.
	bodies []int
}

// statementOverhead is the bytes allowed for a statement's text, apart from its values.
const statementOverhead = 2 << 10

// encode encodes the messages' headers. It refuses a message over the packet limit,
// because the server would close the connection on receiving it.
func (s *store) encode(messages []driver.Outgoing) ([]body, error) {
	bodies := make([]body, len(messages))
	for i, m := range messages {
		bodies[i] = body{Outgoing: m, headers: sqldb.EncodeHeaders(m.Headers)}
		if size := bodies[i].size(); size > s.maxPacket-statementOverhead {
			return nil, fmt.Errorf("%w: a message of %d bytes does not fit the server's max_allowed_packet of %d", driver.ErrTooLarge, size, s.maxPacket)
		}
	}
	return bodies, nil
}

// send stores messages for one queue alone, and returns their IDs.
func (s *session) send(ctx context.Context, q destination, bodies []body) ([]int64, error) {
	all := make([]int, len(bodies))
	for i := range all {
		all[i] = i
	}
	return s.insert(ctx, q, bodies, []target{{queue: q, subscriber: q.directSubscriberID(), bodies: all}})
}

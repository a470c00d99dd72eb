package mongodb

import (
	"cmp"
	"context"
	"errors"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oneq-go/queue/internal/store/sqldb"
)

// damagedMessage is a message whose document another program has changed, so that it cannot be
// decoded or claimed. Read and Peek leave it out.
type damagedMessage struct {
	id  docID
	err error
}

// eachSound is [each] for whole messages. It passes over the damaged ones, and returns them.
func eachSound(ctx context.Context, cursor *mongo.Cursor, err error, visit func(*message) bool) (leftOut []damagedMessage, _ error) {
	if err != nil {
		return nil, err
	}
	defer cursor.Close(ctx)
	for cursor.Next(ctx) {
		m, raw := new(message), cursor.Current
		err := cursor.Decode(m)
		// A missing field is decoded as zero, which a claim would never match.
		if err == nil && (!raw.Lookup("r").IsNumber() || raw.Lookup("v").Type != bson.TypeDateTime) {
			err = errors.New("it has no read count or no visibility time")
		}
		if err == nil {
			if !visit(m) {
				break
			}
		} else if _, id, _ := raw.Lookup("_id").BinaryOK(); len(id) == len(docID{}) {
			leftOut = append(leftOut, damagedMessage{docID(id), err})
		} else {
			return nil, damaged(raw, err)
		}
	}
	return leftOut, cursor.Err()
}

// logDamage returns the error for a call that finds no sound message.
func (s *store) logDamage(ctx context.Context, queue string, leftOut []damagedMessage) (first error) {
	for _, m := range leftOut {
		first = cmp.Or(first, sqldb.LeaveOut(ctx, s.logger, queue, m.id.id(), m.err))
	}
	return first
}

// hideDamaged keeps damaged messages out of this Read's searches, and out of other Reads' for
// the visibility time.
func (p *partReader) hideDamaged(ctx context.Context, leftOut []damagedMessage) error {
	// maxDamaged keeps one Read from walking a whole queue of damaged messages.
	const maxDamaged = 1000
	p.damage = cmp.Or(p.damage, p.s.logDamage(ctx, p.queue.Name, leftOut))
	ids := make([]docID, len(leftOut))
	for i, m := range leftOut {
		ids[i] = m.id
	}
	p.skipped = append(p.skipped, ids...)
	err := p.s.attempt(ctx, tactics{}, func(t *txn) error {
		_, err := t.messages.UpdateMany(t.ctx, bson.M{"q": p.part, "_id": oneOf(ids), "$expr": isDue},
			[]bson.M{{"$set": bson.M{"v": fromNow(p.req.Visibility)}}}, options.UpdateMany().SetHint(byID))
		return err
	})
	// After a conflict or a passing fault, another Read hides them.
	if err != nil && !isTransient(err) {
		return err
	}
	if p.damagedCount += len(ids); p.damagedCount >= maxDamaged {
		return p.damage
	}
	return nil
}

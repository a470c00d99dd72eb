package mongodb

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// wholeBatch asks for all of a result in one reply, as far as it fits in 16 MiB. By default
// the first reply has 101 documents.
const wholeBatch = 1 << 20

// byID is the name of every collection's index on _id. Each query of messages names its index,
// so that the server neither tries the others nor picks one that walks over a backlog.
const byID = "_id_"

// command returns a command, whose name must be its first field.
func command[V any](name string, value V, fields bson.M) bson.D {
	d := bson.D{{Key: name, Value: value}}
	for key, v := range fields {
		d = append(d, bson.E{Key: key, Value: v})
	}
	return d
}

// ascending returns a sort order, or the keys of an index.
func ascending(fields ...string) bson.D {
	d := make(bson.D, len(fields))
	for i, f := range fields {
		d[i] = bson.E{Key: f, Value: 1}
	}
	return d
}

// withNow returns a projection of _id, the fields, and the server's clock as the field now.
func withNow(fields ...string) bson.D {
	return append(ascending(fields...), bson.E{Key: "now", Value: "$$NOW"})
}

func oneOf[T any](values []T) bson.M { return bson.M{"$in": values} }

// isDue is an $expr for documents whose visibility time has come. The server replaces $$NOW
// with a constant before it plans the query, so the comparison bounds the index scan.
var isDue = bson.M{"$lte": bson.A{"$v", "$$NOW"}}

func using(index string) *options.FindOptionsBuilder {
	return options.Find().SetHint(index).SetBatchSize(wholeBatch)
}

// each calls visit on the documents of a cursor until it returns false, and closes the cursor.
// err is the error of the call that opened the cursor.
func each[T any](ctx context.Context, cursor *mongo.Cursor, err error, visit func(*T) bool) error {
	if err != nil {
		return err
	}
	defer cursor.Close(ctx)
	for cursor.Next(ctx) {
		doc := new(T)
		if err := cursor.Decode(doc); err != nil {
			return damaged(cursor.Current, err)
		}
		if !visit(doc) {
			return nil
		}
	}
	return cursor.Err()
}

func collect[T any](ctx context.Context, cursor *mongo.Cursor, err error) (docs []*T, _ error) {
	err = each(ctx, cursor, err, func(doc *T) bool {
		docs = append(docs, doc)
		return true
	})
	return docs, err
}

func find[T any](ctx context.Context, c *mongo.Collection, filter bson.M, opts *options.FindOptionsBuilder) ([]*T, error) {
	cursor, err := c.Find(ctx, filter, opts)
	return collect[T](ctx, cursor, err)
}

func aggregate[T any](ctx context.Context, c *mongo.Collection, pipeline []bson.M, opts *options.AggregateOptionsBuilder) ([]*T, error) {
	cursor, err := c.Aggregate(ctx, pipeline, opts.SetBatchSize(wholeBatch))
	return collect[T](ctx, cursor, err)
}

func idsOf(msgs []*message) []docID {
	ids := make([]docID, len(msgs))
	for i, m := range msgs {
		ids[i] = m.ID
	}
	return ids
}

// byPart splits messages by their parts.
func byPart(msgs []*message) map[int64][]*message {
	parts := map[int64][]*message{}
	for _, m := range msgs {
		parts[m.ID.part()] = append(parts[m.ID.part()], m)
	}
	return parts
}

// atReadCounts matches those of some messages of one part that still have their read counts.
func atReadCounts(msgs []*message) bson.M {
	filter := bson.M{"q": msgs[0].ID.part(), "_id": oneOf(idsOf(msgs))}
	byCount := map[int64][]docID{}
	for _, m := range msgs {
		byCount[m.ReadCount] = append(byCount[m.ReadCount], m.ID)
	}
	if len(byCount) == 1 {
		filter["r"] = msgs[0].ReadCount
		return filter
	}
	var cases []bson.M
	for count, ids := range byCount {
		cases = append(cases, bson.M{"r": count, "_id": oneOf(ids)})
	}
	filter["$or"] = cases
	return filter
}

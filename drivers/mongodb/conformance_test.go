package mongodb_test

import (
	"context"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"
	"go.uber.org/goleak"

	"github.com/oneq-go/queue/conformance"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mongodb"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver/mongocluster"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(mongocluster.Main(m)) }

var harness = conformance.Harness{
	NewStore: func(tb testing.TB) conformance.Store { return storeAt(tb, mongocluster.URL(tb)) },
	NewerStore: func(tb testing.TB) conformance.Store {
		url := mongocluster.URL(tb)
		db := mongocluster.Connect(tb, url)
		_, err := db.Collection("oneq_meta").InsertOne(context.Background(), bson.M{"_id": "format", "version": 2})
		storetest.OK(tb, err)
		tb.Cleanup(func() {
			if names, err := db.ListCollectionNames(context.Background(), bson.M{}); err != nil || len(names) != 1 {
				tb.Errorf("a store of a newer format now has the collections %v (%v)", names, err)
			}
		})
		return storeAt(tb, url)
	},
}

func storeAt(tb testing.TB, url string) conformance.Store {
	client := mongocluster.Connect(tb, url).Client()
	return conformance.Store{
		Open:    func(ctx context.Context) (driver.Driver, error) { return mongodb.Open(ctx, url) },
		Reopens: true,
		Shared:  true,
		Begin: func(context.Context) (conformance.Tx, error) {
			session, err := begin(client)
			end := func(how func(*mongo.Session, context.Context) error) func(context.Context) error {
				return func(ctx context.Context) error {
					defer session.EndSession(ctx)
					return how(session, ctx)
				}
			}
			return conformance.Tx{Tx: mongodb.Tx(session), Commit: end((*mongo.Session).CommitTransaction), Rollback: end((*mongo.Session).AbortTransaction)}, err
		},
	}
}

func begin(client *mongo.Client) (*mongo.Session, error) {
	session, err := client.StartSession()
	if err != nil {
		return nil, err
	}
	return session, session.StartTransaction(options.Transaction().SetReadConcern(readconcern.Local()).SetWriteConcern(writeconcern.Majority()))
}

func TestConformance(t *testing.T) { conformance.Run(t, harness) }

func BenchmarkDriver(b *testing.B) { conformance.Benchmark(b, harness) }

package mongodb_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mongodb"
	"github.com/oneq-go/queue/internal/store/opening"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver"
	"github.com/oneq-go/queue/internal/testing/testserver/mongocluster"
)

func TestAStandaloneServerIsRefusedWithTheRemedy(t *testing.T) {
	t.Parallel()
	server := storetest.Must(testserver.StartMongo(t.Context(), testserver.MongoProcess{}))(t)
	defer func() { ok(t, server.Close()) }()
	for _, options := range []string{"", "?replicaSet=rs0"} {
		_, err := mongodb.Open(t.Context(), "mongodb://"+server.Addr()+"/app"+options)
		if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), "--replSet") || !strings.Contains(err.Error(), "rs.initiate()") {
			t.Errorf("with %q: got %v", options, err)
		}
	}
}

func TestAForeignStoreIsRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	for collection, doc := range map[string]bson.M{"oneq_meta": {"_id": "format", "version": "one"}, "oneq_queues": {"owner": "another program"}} {
		url := mongocluster.URL(t)
		db := mongocluster.Connect(t, url)
		storetest.Must(db.Collection(collection).InsertOne(t.Context(), doc))(t)
		if _, err := mongodb.Open(t.Context(), url); !errors.Is(err, driver.ErrFormat) {
			t.Errorf("with %v in %s: got %v", doc, collection, err)
		}
		if got := storetest.Must(db.ListCollectionNames(t.Context(), bson.M{}))(t); !slices.Equal(got, []string{collection}) {
			t.Errorf("the database now has %v", got)
		}
	}
}

func TestOpenOfAnExistingStoreOnlyCreatesNothing(t *testing.T) {
	t.Parallel()
	url := mongocluster.URL(t)
	if _, err := mongodb.Open(opening.ExistingOnly(t.Context()), url); !errors.Is(err, opening.ErrNoStore) {
		t.Errorf("got %v", err)
	}
	if got := storetest.Must(mongocluster.Connect(t, url).ListCollectionNames(t.Context(), bson.M{}))(t); len(got) > 0 {
		t.Errorf("the database now has %v", got)
	}
}

func TestWritesWaitForAMajorityWhateverTheClientSays(t *testing.T) {
	t.Parallel()
	url := mongocluster.URL(t)
	separator := map[bool]string{true: "&", false: "?"}[strings.Contains(url, "?")]
	o := observe(t, url+separator+"w=1&journal=false&readPreference=secondary&readConcernLevel=available")
	o.log.take()
	q := create(t, o.Client, "jobs")
	sendMany(t, q, 1, nil)
	sendMany(t, q, 3, nil)
	msgs := read(t, q, 4)
	remove(t, q, msgs[1:])
	ok(t, q.Archive(t.Context(), msgs[0].Receipt))
	ok(t, q.Pause(t.Context()))
	storetest.Must(o.Subscribe(t.Context(), queue.Subscription{Topic: "news", Queue: "jobs"}))(t)
	ok(t, o.Drop(t.Context(), "jobs"))
	writes := 0
	for _, c := range o.log.take() {
		if mode, _ := c.Lookup("$readPreference", "mode").StringValueOK(); mode != "" && !strings.HasPrefix(mode, "primary") {
			t.Errorf("a command may go to a secondary: %v", c)
		}
		name, inTransaction := c.Index(0).Key(), !c.Lookup("autocommit").IsZero()
		if name == "commitTransaction" || !inTransaction && slices.Contains([]string{"insert", "update", "delete", "findAndModify"}, name) {
			writes++
			w, _ := c.Lookup("writeConcern", "w").StringValueOK()
			if journaled, _ := c.Lookup("writeConcern", "j").BooleanOK(); w != "majority" || !journaled {
				t.Errorf("a write does not wait for a majority's journals: %v", c)
			}
		}
	}
	if writes < 10 {
		t.Errorf("saw only %d writes", writes)
	}
}

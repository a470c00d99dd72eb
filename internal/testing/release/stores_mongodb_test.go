package release

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/limits"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver/mongocluster"
)

// onMongoDB keeps a sample as the commands that make its collections, indexes and documents,
// one to a line in canonical Extended JSON.
var onMongoDB = format{
	name: "mongodb",
	create: func(t *testing.T) (string, func(string)) {
		url := mongocluster.URL(t)
		fillParts(t, url)
		return url, func(dir string) { ok(t, os.WriteFile(filepath.Join(dir, "store.jsonl"), dumpMongoDB(t, url), 0o644)) }
	},
	restore: restoreMongoDB,
}

func dumpMongoDB(t *testing.T, url string) (dump []byte) {
	ctx, db := t.Context(), mongocluster.Connect(t, url)
	add := func(command ...bson.E) {
		dump = append(append(dump, storetest.Must(bson.MarshalExtJSON(bson.D(command), true, false))(t)...), '\n')
	}
	for _, c := range storetest.Must(db.ListCollectionSpecifications(ctx, bson.M{}))(t) {
		var options bson.D
		var indexes, docs []bson.Raw
		ok(t, bson.Unmarshal(c.Options, &options))
		ok(t, storetest.Must(db.Collection(c.Name).Indexes().List(ctx))(t).All(ctx, &indexes))
		ok(t, storetest.Must(db.Collection(c.Name).Find(ctx, bson.M{}))(t).All(ctx, &docs))
		add(append(bson.D{{Key: "create", Value: c.Name}}, options...)...)
		add(bson.E{Key: "createIndexes", Value: c.Name}, bson.E{Key: "indexes", Value: indexes})
		for _, doc := range docs {
			add(bson.E{Key: "insert", Value: c.Name}, bson.E{Key: "documents", Value: bson.A{doc}})
		}
	}
	return dump
}

func restoreMongoDB(t *testing.T, dir string) string {
	url := mongocluster.URL(t)
	db := mongocluster.Connect(t, url)
	for line := range strings.Lines(string(storetest.Must(os.ReadFile(filepath.Join(dir, "store.jsonl")))(t))) {
		var command bson.D
		ok(t, bson.UnmarshalExtJSON([]byte(line), true, &command))
		ok(t, db.RunCommand(t.Context(), command).Err())
	}
	return url
}

// spreadMessages have keys and groups, whose hashes choose their parts. They are delayed, so
// that the checks of every format need not know which are blocked.
func spreadMessages() (msgs []queue.Outgoing) {
	for i, key := range strings.Split("abcdefgh", "") {
		m := queue.Outgoing{Body: []byte(key), Key: key, Group: "group " + string("abcd"[i%4]), Delay: limits.Duration}
		if i%2 == 0 {
			m.KeyWindow = limits.Duration
		}
		msgs = append(msgs, m)
	}
	return msgs
}

func fillParts(t *testing.T, url string) {
	ctx, c := t.Context(), storetest.Open(t, url)
	q := storetest.Must(c.Create(ctx, "spread", queue.Shards(4)))(t)
	storetest.Must(q.SendBatch(ctx, spreadMessages()))(t)
	ok(t, q.Configure(ctx, func(s *queue.Settings) { s.ArchiveFor = time.Hour }))
}

func TestAMongoDBSampleKeepsItsPartsKeysGroupsAndSettings(t *testing.T) {
	dirs := storetest.Must(filepath.Glob(filepath.Join(samples, "mongodb.*")))(t)
	if len(dirs) == 0 {
		t.Fatal("this format has no sample")
	}
	for _, dir := range dirs {
		ctx, q := t.Context(), storetest.Open(t, restoreMongoDB(t, dir)).Queue("spread")
		if s := storetest.Must(q.Settings(ctx))(t); s.ArchiveFor != time.Hour {
			t.Errorf("%s: the settings are %+v", dir, s)
		}
		msgs := spreadMessages()
		for i, sent := range storetest.Must(q.SendKeyed(ctx, msgs...))(t) {
			if sent != (queue.Sent{ID: int64(i + 1), Duplicate: true}) {
				t.Errorf("%s: the key %s gave %+v", dir, msgs[i].Key, sent)
			}
			msgs[i].Key, msgs[i].KeyWindow, msgs[i].Delay = "", 0, 0
		}
		// New messages must find their groups' parts, and wait behind the old ones.
		storetest.Must(q.SendBatch(ctx, msgs))(t)
		if m := storetest.Must(q.Metrics(ctx))(t); m.Visible != 0 || m.Blocked != 12 {
			t.Errorf("%s: got %+v", dir, m)
		}
	}
}

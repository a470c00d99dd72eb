package mongodb_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mongodb"
	"github.com/oneq-go/queue/internal/store/doctor"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver/mongocluster"
)

// expectFindings checks that the findings that are not OK have these texts, one each.
func expectFindings(t *testing.T, d driver.Driver, want ...string) {
	t.Helper()
	findings := slices.DeleteFunc(storetest.Must(d.(doctor.Examiner).Examine(t.Context()))(t), func(f doctor.Finding) bool { return f.Severity == doctor.OK })
	if !slices.EqualFunc(findings, want, func(f doctor.Finding, text string) bool {
		return f.Remedy != "" && strings.Contains(fmt.Sprint(f.Severity, ": ", f.Detail), text)
	}) {
		t.Errorf("got the findings %+v, want %q", findings, want)
	}
}

func TestOnASetWithUsers(t *testing.T) {
	t.Parallel()
	const oneNode = "warning: the replica set rs keeps data on 1 of"
	cluster := mongocluster.New(t, mongocluster.Topology{Nodes: 1, Auth: true})
	admin, ctx := observe(t, cluster.URL("app")), t.Context()
	urlOf := func(user, password string) string {
		return fmt.Sprintf("mongodb://%s:%s@%s/app", user, password, cluster.Sets[0].Members[0].Addr())
	}
	addUser := func(t *testing.T, name, role string) string {
		ok(t, admin.db.RunCommand(ctx, bson.D{{Key: "createUser", Value: name}, {Key: "pwd", Value: "secret"}, {Key: "roles", Value: bson.A{role}}}).Err())
		return urlOf(name, "secret")
	}

	t.Run("a role from Migrate may use every feature", func(t *testing.T) {
		const role = `the "app" role`
		if _, err := admin.driver.Migrate(ctx, driver.MigrateRequest{Grant: role}); err == nil || !strings.Contains(err.Error(), "createRole") {
			t.Errorf("a grant to a missing role gave %v", err)
		}
		ok(t, admin.db.RunCommand(ctx, bson.D{{Key: "createRole", Value: role}, {Key: "privileges", Value: bson.A{}}, {Key: "roles", Value: bson.A{}}}).Err())
		storetest.Must(admin.driver.Migrate(ctx, driver.MigrateRequest{Grant: role}))(t)
		var log storetest.Log
		d := storetest.Must(mongodb.New(ctx, mongocluster.Connect(t, addUser(t, "worker", role)), mongodb.Options{Logger: log.Logger()}))(t)
		c := queue.New(d)
		storetest.Must(d.Create(ctx, driver.CreateRequest{Queue: "jobs", DryRun: true}))(t)
		q := create(t, c, "jobs", queue.Shards(2))
		storetest.Must(c.Subscribe(ctx, queue.Subscription{Topic: "news", Queue: "jobs"}))(t)
		ok(t, c.Publish(ctx, "news", queue.Outgoing{Key: "k", Group: "g"}))
		ok(t, q.Archive(ctx, read(t, q, 1)[0].Receipt))
		ok(t, q.Pause(ctx))
		ok(t, c.Drop(ctx, "jobs"))
		expectFindings(t, d, oneNode, "warning: this user may not read the members' configuration")
		if ok(t, c.Close()); strings.Contains(log.String(), "WARN") {
			t.Errorf("the driver logged %s", &log)
		}
	})

	t.Run("a user who may only read is told what is missing", func(t *testing.T) {
		o := observe(t, addUser(t, "reader", "read"))
		if _, err := o.driver.Create(ctx, driver.CreateRequest{Queue: "jobs", DryRun: true}); err == nil || !strings.Contains(err.Error(), "insert on oneq_queues") {
			t.Errorf("a dry run gave %v", err)
		}
		if o.Ping(ctx) == nil {
			t.Error("Ping succeeded")
		}
		expectFindings(t, o.driver, oneNode, "may not read", "problem: this user lacks insert on oneq_queues", "problem: a write did not reach")
	})

	t.Run("a wrong password is not shown", func(t *testing.T) {
		if _, err := mongodb.Open(ctx, urlOf("reader", "hunter2")); err == nil || strings.Contains(err.Error(), "hunter2") || !strings.Contains(err.Error(), "auth") {
			t.Errorf("got %v", err)
		}
	})

	t.Run("Migrate restores an index that the doctor misses", func(t *testing.T) {
		ok(t, admin.db.Collection("oneq_messages").Indexes().DropOne(ctx, "due"))
		expectFindings(t, admin.driver, oneNode, "create the index due of oneq_messages")
		storetest.Must(admin.driver.Migrate(ctx, driver.MigrateRequest{}))(t)
		expectFindings(t, admin.driver, oneNode)
	})

	t.Run("the doctor finds a majority that is not journaled", func(t *testing.T) {
		var reply struct{ Config bson.M }
		ok(t, bson.Unmarshal(storetest.Must(mongocluster.Run(ctx, cluster.URL("app"), bson.D{{Key: "replSetGetConfig", Value: 1}}))(t), &reply))
		reply.Config["writeConcernMajorityJournalDefault"], reply.Config["version"] = false, 100
		storetest.Must(mongocluster.Run(ctx, cluster.URL("app"), bson.D{{Key: "replSetReconfig", Value: reply.Config}}))(t)
		// The doctor gives its own write 15 seconds, so let one with no limit wait for the new configuration.
		create(t, admin.Client, "after_reconfig")
		expectFindings(t, admin.driver, oneNode, "problem: writeConcernMajorityJournalDefault")
	})
}

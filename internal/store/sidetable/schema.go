package sidetable

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/connwatch"
	"github.com/oneq-go/queue/internal/store/migrate"
)

// Feature is a set of the features that need side tables. Each is one step of the migration.
type Feature int32

// The features. Keys and Groups need the table of Records too.
const (
	Records Feature = 1 << iota
	Keys
	Groups
)

// FeaturesOf returns the features that the messages use.
func FeaturesOf(msgs []driver.Outgoing) (f Feature) {
	for i := range msgs {
		if msgs[i].Key != nil {
			f |= Keys
		}
		if msgs[i].Group != "" {
			f |= Groups
		}
	}
	return f
}

// The tables' names, without the prefix.
const (
	recordTable  = "records"
	keyTable     = "message_keys"
	groupTable   = "message_groups"
	memberTable  = "group_members"
	pendingTable = "group_pending"
)

// anyMember is true of every member. Postgres has no index hints, but uses the index on groups
// only for a query that repeats this condition. A lookup by ID could otherwise scan all of it.
const anyMember = "follower >= 0"

// steps is in the order of the Feature bits. Times are Unix microseconds. Names are bytes, so
// that no collation or character set applies to them.
var steps = []migrate.Step{
	{Name: "records", Tables: []migrate.Table{{Name: recordTable, Columns: `
	queue_id   BIGINT NOT NULL,
	name       {name} NOT NULL,
	queue_name {text} NOT NULL,
	version    BIGINT NOT NULL,
	content    {blob} NOT NULL,
	PRIMARY KEY (queue_id, name)`}}},

	{Name: "keys", Tables: []migrate.Table{{Name: keyTable, Columns: `
	queue_id   BIGINT NOT NULL,
	name       {name} NOT NULL,
	lifetime   SMALLINT NOT NULL DEFAULT 0,
	message_id BIGINT NOT NULL DEFAULT 0,
	expires_at BIGINT NOT NULL DEFAULT 0,
	PRIMARY KEY (queue_id, name)`}}},

	{Name: "groups", Tables: []migrate.Table{
		{Name: groupTable, Columns: `
	queue_id   BIGINT NOT NULL,
	name       {name} NOT NULL,
	created_at BIGINT NOT NULL,
	PRIMARY KEY (queue_id, name)`},
		{Name: memberTable, Index: "name, queue_id, follower, message_id", IndexWhere: anyMember, Columns: `
	queue_id   BIGINT NOT NULL,
	message_id BIGINT NOT NULL,
	name       {name} NOT NULL,
	follower   SMALLINT NOT NULL,
	held_until BIGINT NOT NULL DEFAULT 0,
	PRIMARY KEY (queue_id, message_id)`},
		{Name: pendingTable, Index: "queue_id, due_at", Serial: true, Columns: `
	id         {serial},
	queue_id   BIGINT NOT NULL,
	name       {name} NOT NULL,
	message_id BIGINT NOT NULL,
	due_at     BIGINT NOT NULL`},
	}},
}

var columnTypes = map[migrate.Dialect][]string{
	migrate.Postgres: {"{name}", "BYTEA", "{text}", "TEXT", "{blob}", "BYTEA", "{serial}", "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"},
	migrate.MySQL:    {"{name}", "VARBINARY(256)", "{text}", "VARBINARY(400)", "{blob}", "MEDIUMBLOB", "{serial}", "BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY"},
	migrate.SQLite:   {"{name}", "BLOB", "{text}", "TEXT", "{blob}", "BLOB", "{serial}", "INTEGER PRIMARY KEY"},
}

// Schema returns the steps that create the tables. It needs only the first four fields of c.
func (c Config) Schema() migrate.Schema {
	s := migrate.Schema{Dialect: c.Dialect, Namespace: c.Namespace, Prefix: c.Prefix, GrantsFrom: c.GrantsFrom}
	types := strings.NewReplacer(columnTypes[c.Dialect]...)
	for _, step := range steps {
		step.Tables = slices.Clone(step.Tables)
		for i := range step.Tables {
			step.Tables[i].Columns = types.Replace(step.Tables[i].Columns)
		}
		s.Steps = append(s.Steps, step)
	}
	return s
}

// HashSQL returns an expression for [Config.QueueID], on a server whose queues have no ID of
// their own. name is the queue's name, and createdAt an integer for its time of creation.
func (c Config) HashSQL(name, createdAt string) string {
	if c.Dialect == migrate.MySQL {
		return fmt.Sprintf(`1 + CAST(CONV(LEFT(SHA2(CONCAT(%s, x'00', CONVERT(%s USING ascii)), 256), 15), 16, 10) AS SIGNED)`, name, createdAt)
	}
	return fmt.Sprintf(`1 + ('x' || left(encode(sha256(convert_to(%s, 'UTF8') || int8send(%s)), 'hex'), 15))::bit(60)::bigint`, name, createdAt)
}

func (t *Tables) known(f Feature) bool { return Feature(t.applied.Load())&f == f }

// appliedFeatures reads the catalog.
func (s session) appliedFeatures(ctx context.Context) (f Feature, err error) {
	names, err := s.schema.Applied(ctx, s.conn)
	for i, step := range steps {
		if slices.Contains(names, step.Name) {
			f |= 1 << i
		}
	}
	return f, err
}

// Has reports whether the tables of the features exist. Once they do, it runs no statement.
func (t *Tables) Has(ctx context.Context, f Feature) (bool, error) {
	if t.known(f) {
		return true, nil
	}
	err := t.do(ctx, nil, func(s session) error {
		applied, err := s.appliedFeatures(ctx)
		if err == nil {
			t.applied.Or(int32(applied))
		}
		return err
	})
	return t.known(f), err
}

// has is [Tables.Has] for a session that may be in a transaction. It does not remember the
// answer, because SQLite may roll the tables back.
func (s session) has(ctx context.Context, f Feature) (bool, error) {
	if s.known(f) {
		return true, nil
	}
	applied, err := s.appliedFeatures(ctx)
	return applied&f == f, err
}

func (tx *Tx) has(ctx context.Context, f Feature) (bool, error) {
	if tx.defersGroups() {
		// The caller's snapshot of the catalog may be older than the tables.
		return tx.Tables.Has(connwatch.Urgent(ctx), f)
	}
	has, err := tx.session().has(ctx, f)
	if has && !tx.Tables.oneWriter() {
		tx.Tables.applied.Or(int32(f))
	}
	return has, err
}

// Prepare adds the tables of the features, if they are missing. caller is the request's
// transaction, or nil. Call it before the transaction's first statement, because a MySQL
// snapshot cannot read a table that is newer than itself. On SQLite the transaction adds them.
func (t *Tables) Prepare(ctx context.Context, caller driver.Tx, f Feature) error {
	if f == 0 || t.known(f|Records) {
		return nil
	}
	ctx, caller = t.beside(ctx, caller)
	switch {
	case caller != nil:
		return nil
	case t.oneWriter():
		_, err := t.Has(ctx, f|Records)
		return err
	}
	_, err := t.migrate(ctx, f|Records)
	return err
}

// Migrate applies every step, and returns the names of those that were missing.
func (t *Tables) Migrate(ctx context.Context) (applied []string, err error) {
	t.applied.Store(0)
	return t.migrate(ctx, Records|Keys|Groups)
}

func (t *Tables) migrate(ctx context.Context, f Feature) (applied []string, err error) {
	// Callers' transactions may wait for this migration while they hold the whole pool.
	ctx = connwatch.Urgent(ctx)
	select {
	case t.migrating <- struct{}{}:
		defer func() { <-t.migrating }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if has, err := t.Has(ctx, f); has || err != nil {
		return nil, err
	}
	if before := t.config.BeforeMigrate; before != nil {
		if err := before(ctx); err != nil {
			return nil, migrate.Explain(steps[0].Name, err)
		}
	}
	err = t.write(ctx, func(s session) (err error) {
		applied, err = s.applyMissing(ctx, f)
		return err
	})
	t.migratedAt.Store(time.Now().Unix())
	if after := t.config.AfterMigrate; err == nil && after != nil {
		err = after(ctx)
	}
	if err == nil {
		t.applied.Or(int32(f))
	}
	return applied, err
}

func (s session) applyMissing(ctx context.Context, f Feature) (applied []string, err error) {
	have, err := s.appliedFeatures(ctx)
	for i, step := range s.schema.Steps {
		if err == nil && f&^have&(1<<i) != 0 {
			applied, err = append(applied, step.Name), s.schema.Apply(ctx, s.conn, step)
		}
	}
	return applied, err
}

// prepare makes sure that the transaction can use the features, and that the queue is marked.
func (tx *Tx) prepare(ctx context.Context, f Feature) (err error) {
	switch t := tx.Tables; {
	case t.known(f | Records):
	case tx.Attached:
		var has bool
		if has, err = tx.has(ctx, f|Records); !has && err == nil {
			err = fmt.Errorf("%w: a transaction cannot add tables to an attached database: run oneq migrate first", driver.ErrNeedsMigration)
		}
	case t.oneWriter():
		_, err = tx.session().applyMissing(ctx, f|Records)
	default:
		_, err = t.migrate(ctx, f|Records)
	}
	if err != nil {
		return err
	}
	return tx.mark(ctx, f&^Records)
}

// MemberTable returns the name of the table of group members, for a doctor's checks.
func (c Config) MemberTable() string { return c.Schema().Name(memberTable) }

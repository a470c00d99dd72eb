package mysql_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mysql"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

const nullDate = `'0001-01-01 00:00:00'`

func TestJobIsWrittenAsFriendicaWouldWriteIt(t *testing.T) {
	e := newEnv(t, "friendica=true&time_zone='-11:00'")
	q := e.queue(`Contact\Remove`)
	e.send(q, queue.Outgoing{Body: []byte(`[42, "é"]`), Priority: queue.High, Headers: map[string]string{"k": "v"}})
	state := func(want string) {
		t.Helper()
		got := value[string](t, e.db, `
			SELECT CONCAT_WS(' ', command, parameter, priority, retrial, done + 0,
				IF(pid BETWEEN 4194305 AND 2147483647, 'marker', pid),
				TIMESTAMPDIFF(HOUR, created, UTC_TIMESTAMP()),
				IF(executed = `+nullDate+`, 'never', TIMESTAMPDIFF(HOUR, executed, UTC_TIMESTAMP())),
				IF(next_try = `+nullDate+`, 'never', ROUND(TIMESTAMPDIFF(MINUTE, UTC_TIMESTAMP(), next_try) / 60)))
			FROM workerqueue`)
		if want = `Contact\Remove [42, "é"] 20 0 ` + want; got != want {
			t.Fatalf("the row is %s, want %s", got, want)
		}
	}
	state("0 0 0 never never")
	m := e.read(q, 1, 1)[0]
	state("0 marker 0 0 1")
	e.wantNoRows(`SELECT COUNT(*) FROM workerqueue WHERE next_try < '` + m.VisibleAt.UTC().Format("2006-01-02 15:04:05.000000") + `'`)
	e.ok(q.SetVisibility(e.ctx(), 0, m.Receipt))
	state("0 0 0 never 0")
	if m = e.read(q, 1, 1)[0]; m.ReadCount != 2 || m.Headers["k"] != "v" || m.Priority != queue.High {
		t.Fatalf("the second read gave %+v", m)
	}
	e.ok(q.Delete(e.ctx(), m.Receipt))
	state("1 marker 0 0 1")
	e.wantNoRows(`SELECT COUNT(*) FROM oneq_workerqueue`)
}

func TestJobIsNeverVisibleEarly(t *testing.T) {
	e := newEnv(t, "friendica=true")
	q := e.queue("Notifier")
	const gap = 330 * time.Millisecond
	notBefore := time.Now().Add(gap)
	e.send(q, queue.Outgoing{Body: []byte("[]"), Delay: gap})
	// The gaps end at different points of Friendica's whole seconds.
	for range 4 {
		e.eventually("the job is visible", func() bool {
			start := time.Now()
			msgs, err := q.Read(e.ctx(), queue.ReadOptions{Visibility: gap})
			e.ok(err)
			if len(msgs) == 0 {
				return false
			}
			if early := time.Until(notBefore); early > 0 {
				t.Fatalf("the job came %v early", early)
			}
			notBefore = start.Add(gap)
			return true
		})
	}
}

func TestReceiptEndsWhenFriendicaTakesTheJob(t *testing.T) {
	e := newEnv(t, "friendica=true")
	q := e.queue("Notifier")
	for change, holds := range map[string]bool{
		`UPDATE workerqueue SET pid = 0, executed = ` + nullDate:                            true,
		`UPDATE workerqueue SET pid = 4242, executed = UTC_TIMESTAMP()`:                     false,
		`UPDATE workerqueue SET pid = 0, retrial = 1, next_try = next_try + INTERVAL 1 DAY`: false,
		`UPDATE workerqueue SET done = 1`:                                                   false,
		`DELETE FROM workerqueue`:                                                           false,
	} {
		e.send(q, body("[]"))
		r := e.read(q, 1, 1)[0].Receipt
		exec(t, e.db, change)
		e.wantBodies(q)
		for _, err := range []error{q.SetVisibility(e.ctx(), time.Hour, r), q.Delete(e.ctx(), r)} {
			if (holds && err != nil) || (!holds && !errors.Is(err, queue.ErrStaleReceipt)) {
				t.Errorf("after %s, settling gave %v", change, err)
			}
		}
		exec(t, e.db, `DELETE FROM workerqueue`)
		e.wantNoRows(`SELECT COUNT(*) FROM oneq_friendica`)
	}
}

func TestUnreadGivesAJobBackUnread(t *testing.T) {
	e := newEnv(t, "friendica=true")
	d, err := mysql.New(e.ctx(), e.db, mysql.Options{Friendica: true})
	e.ok(err)
	defer d.Close()
	q := e.queue("Notifier")
	e.send(q, numbered(2)...)
	read, err := d.Read(e.ctx(), driver.ReadRequest{Queue: "Notifier", Max: 1, Visibility: time.Hour})
	e.ok(err)
	_, err = d.Unread(e.ctx(), driver.SettleRequest{Queue: "Notifier", Leases: []driver.Lease{read.Messages[0].Lease}})
	e.ok(err)
	e.wantNoRows(`SELECT COUNT(*) FROM workerqueue WHERE pid <> 0 OR executed <> ` + nullDate + ` OR next_try <> ` + nullDate)
	if m := e.wantBodies(q, "[0]", "[1]")[0]; m.ReadCount != 1 {
		t.Errorf("the read count is %d, want 1", m.ReadCount)
	}
}

func TestWhatFriendicaWouldMisreadIsRefused(t *testing.T) {
	e := newEnv(t, "friendica=true")
	q := e.queue("Notifier")
	for text, words := range map[string]string{
		``: "is not JSON", `[1,`: "is not JSON", `{"a":1}`: "another kind", `"[]"`: "another kind", `null`: "another kind",
		"[\"\xff\"]": "not UTF-8", `["\ud83d"]`: "surrogate", `["\ude00\ud83d"]`: "surrogate",
		strings.Repeat("[", 600) + strings.Repeat("]", 600): "nested",
	} {
		_, err := q.SendBatch(e.ctx(), []queue.Outgoing{body("[]"), body(text)})
		e.refused(err, queue.ErrInvalid, words)
	}
	for name, words := range map[string]string{
		"addon/x/x.php": "addon/", "./addon/x.php": "addon/", strings.Repeat("X", 101): "100 characters",
	} {
		_, err := e.c.Queue(name).Send(e.ctx(), body("[]"))
		e.refused(err, queue.ErrInvalid, words)
	}
	_, err := e.c.Queue("0").Send(e.ctx(), body("[]"))
	e.refused(err, queue.ErrNoQueue, "")
	e.refused(e.c.Drop(e.ctx(), "Notifier"), errors.ErrUnsupported, "purged")
	e.wantNoRows(`SELECT COUNT(*) FROM workerqueue`)
	e.send(q, body(` ["\ud83d\ude00", "\\ud83d", "\"`+strings.Repeat("[", 600)+`"]`))
}

// seed inserts jobs as an old server, or another program, may have left them.
func seed(e *env, columns, rows string) {
	exec(e, testserver.DB(e, withOptions(e.url, "sql_mode=''")), `INSERT INTO workerqueue (`+columns+`) `+rows)
}

// withEachPlan runs a test with few jobs, which a read sorts, and with many,
// which it scans in index order. The extra jobs are delayed.
func withEachPlan(t *testing.T, options string, test func(e *env, extra int64)) {
	for _, extra := range []int64{0, 1000} {
		t.Run(fmt.Sprint(options, "/", extra), func(t *testing.T) {
			e := newEnv(t, "friendica=true&"+options)
			seed(e, `command, parameter, priority, created, next_try`, fmt.Sprintf(
				`SELECT 'Notifier', '[]', 30, UTC_TIMESTAMP(), UTC_TIMESTAMP() + INTERVAL 1 DAY FROM %s WHERE i < %d`, series(3), extra))
			test(e, extra)
		})
	}
}

func TestOddRowsNeverBlockAReader(t *testing.T) {
	for _, options := range []string{"sql_mode='TRADITIONAL'&parseTime=true", "sql_mode=''&parseTime=false"} {
		withEachPlan(t, options, func(e *env, extra int64) {
			const zero = `'0000-00-00 00:00:00'`
			seed(e, `command, parameter, priority`, `VALUES
				(NULL, NULL, 10), ('', '["Notifier"]', 10), ('0', '["Notifier"]', 10), ('addon/x/x.php', '[]', 10),
				('NOTIFIER', '[]', 10), ('Notifier ', '[]', 10), ('Nötifier', '[]', 10), ('notifier', '[]', 10),
				('Notifier', NULL, 0), ('Notifier', 'not JSON', 25), ('Notifier', '{"a":1}', 30), ('Notifier', '7', 255)`)
			seed(e, `command, parameter, priority, created, executed, next_try`, `VALUES ('Notifier', '["zero"]', 40, `+zero+`, `+zero+`, `+zero+`)`)
			q := e.queue("Notifier")
			if m := e.metrics(q); m.Visible != 5 || m.Delayed != extra || *m.OldestAge > time.Hour {
				e.Errorf("the metrics are %+v", m)
			}
			bodies := []string{"", "not JSON", `{"a":1}`, `["zero"]`, "7"}
			e.ok(q.SetVisibility(e.ctx(), 0, receipts(e.wantBodies(q, bodies...))...))
			e.ok(q.Archive(e.ctx(), receipts(e.wantBodies(q, bodies...))...))
			if n, err := q.Purge(e.ctx()); n != extra || err != nil {
				e.Errorf("Purge gave %d, %v, want %d", n, err, extra)
			}
			e.wantNoRows(`SELECT COUNT(*) - 8 FROM workerqueue WHERE done = 0 AND pid = 0`)
			e.wantNoRows(`SELECT COUNT(*) FROM workerqueue WHERE executed < ` + nullDate + ` OR next_try < ` + nullDate)
			e.wantNoRows(`SELECT COUNT(*) FROM oneq_archive WHERE created < '2000-01-01'`)

			infos, err := e.c.List(e.ctx())
			e.ok(err)
			var names []string
			for _, info := range infos {
				names = append(names, info.Name)
			}
			if want := []string{"NOTIFIER", "Notifier", "Notifier ", "Nötifier"}; !slices.Equal(names, want) {
				e.Errorf("List gave %q, want %q", names, want)
			}
		})
	}
}

func TestJobsComeByPriorityAndThenByVisibleTime(t *testing.T) {
	withEachPlan(t, "parseTime=true", func(e *env, extra int64) {
		ago := func(minutes int) string { return fmt.Sprintf("UTC_TIMESTAMP() - INTERVAL %d MINUTE", minutes) }
		job := func(text string, priority, created int, nextTry string, retrial, pid int) string {
			return fmt.Sprintf(`('Notifier', '%s', %d, %s, %s, %d, %d)`, text, priority, ago(created), nextTry, retrial, pid)
		}
		seed(e, `command, parameter, priority, created, next_try, retrial, pid`, `VALUES `+strings.Join([]string{
			job("low", 40, 90, nullDate, 0, 0), job("running", 10, 80, nullDate, 0, 4242), job("deferred", 10, 70, ago(-60), 1, 0),
			job("returned", 30, 60, ago(20), 1, 0), job("old", 30, 30, nullDate, 0, 0), job("new", 30, 10, nullDate, 0, 0), job("high", 20, 1, nullDate, 0, 0),
		}, ","))
		q := e.queue("Notifier")
		if m := e.metrics(q); m.Visible != 5 || m.InFlight != 2 || m.Delayed != extra || m.Total != 7+extra {
			e.Errorf("the metrics are %+v", m)
		}
		for _, want := range []string{"high", "old", "returned"} {
			if got := string(e.read(q, 1, 1)[0].Body); got != want {
				e.Fatalf("read %s, want %s", got, want)
			}
		}
		e.wantBodies(q, "new", "low")
	})
}

func TestJobGoesToDeadLettersAndBack(t *testing.T) {
	e := newEnv(t, "friendica=true")
	q := e.queue(`Contact\Remove`)
	e.send(q, queue.Outgoing{Body: []byte(`[7]`), Headers: map[string]string{"k": "v"}, Priority: queue.Low})
	fail := func(context.Context, queue.Message) error { return queue.Permanent(errors.New("no")) }
	e.ok(q.Consume(e.ctx(), fail, queue.ConsumeOptions{UntilEmpty: true, Logger: slog.New(slog.DiscardHandler)}))
	e.wantNoRows(`SELECT COUNT(*) FROM workerqueue WHERE done = 0`)
	dead := e.c.Queue(queue.DeadLetterName(q.Name()))
	letters, err := dead.Peek(e.ctx(), queue.PeekOptions{})
	e.ok(err)
	if len(letters) != 1 || letters[0].Failure == nil || letters[0].Failure.Queue != q.Name() {
		t.Fatalf("the dead letters are %+v", letters)
	}
	e.wantNoRows(`SELECT COUNT(*) - 1 FROM oneq_workerqueue WHERE done = 0`)

	// A move that fails at its last step leaves the dead letter in its queue.
	exec(t, e.db, `ALTER TABLE oneq_workerqueue ADD CONSTRAINT undone CHECK (done = 0 OR priority <> 40)`)
	if _, err := q.Redrive(e.ctx(), queue.RedriveOptions{}); err == nil {
		t.Fatal("Redrive succeeded though the letter cannot be finished")
	}
	e.wantBodies(q)
	exec(t, e.db, `ALTER TABLE oneq_workerqueue DROP CONSTRAINT undone`)

	if n, err := q.Redrive(e.ctx(), queue.RedriveOptions{}); n != 1 || err != nil {
		t.Fatalf("Redrive gave %d, %v", n, err)
	}
	if m := e.wantBodies(q, "[7]")[0]; m.Headers["k"] != "v" || m.Priority != queue.Low || m.ReadCount != 1 {
		t.Errorf("the job came back as %+v", m)
	}
	e.wantBodies(dead)
}

func TestFriendicasJobsMoveToAnotherStore(t *testing.T) {
	from, to := newEnv(t, "friendica=true"), newEnv(t, "friendica=true")
	seed(from, `command, parameter, priority, pid`, `VALUES ('Notifier', '[1]', 30, 0), ('Notifier', '["running"]', 30, 4242)`)
	results, err := from.c.Move(from.ctx(), to.c, queue.MoveOptions{Queues: []string{"Notifier"}})
	from.ok(err)
	if results[0].Moved != 1 || results[0].InFlight != 1 {
		t.Errorf("Move gave %+v", results)
	}
	to.wantBodies(to.queue("Notifier"), "[1]")
	from.wantBodies(from.queue("Notifier"))
}

func TestOnlyOurOwnOldJobsAreSwept(t *testing.T) {
	e := newEnv(t, "friendica=true")
	q := e.queue("Notifier")
	e.send(q, body(`["old"]`), body(`["recent"]`))
	both := e.read(q, 2, 2)
	seed(e, `command, parameter, done`, `VALUES ('Notifier', '["theirs"]', 1)`)
	exec(t, e.db, `UPDATE workerqueue SET executed = executed - INTERVAL 2 HOUR WHERE parameter = '["old"]'`)
	e.ok(q.Delete(e.ctx(), receipts(both)...))
	e.eventually("the old job alone is gone", func() bool {
		return value[string](t, e.db, `SELECT GROUP_CONCAT(parameter ORDER BY id) FROM workerqueue`) == `["recent"],["theirs"]`
	})
}

// BenchmarkFriendicaBacklog reads commands that are queued behind 500,000 jobs
// of another, among finished and deferred ones.
func BenchmarkFriendicaBacklog(b *testing.B) {
	e := newEnv(b, "friendica=true")
	backlogs := []struct {
		command string
		jobs    int
	}{{"Dominant", 500_000}, {"Common", 5000}, {"Rare", 200}}
	for _, backlog := range backlogs {
		seed(e, `command, parameter, priority, created, done, retrial, next_try`, fmt.Sprintf(`
			SELECT '%s', CONCAT('[', i, ']'), 30, UTC_TIMESTAMP(), i %% 10 = 0, i %% 10 = 1,
				IF(i %% 10 = 1, UTC_TIMESTAMP() + INTERVAL 1 DAY, %s)
			FROM %s WHERE i < %d`, backlog.command, nullDate, series(len(fmt.Sprint(backlog.jobs))), backlog.jobs))
	}
	for _, backlog := range backlogs {
		q := e.queue(backlog.command)
		if m := e.metrics(q); m.Visible != int64(backlog.jobs)*8/10 || m.Total != int64(backlog.jobs) {
			b.Fatalf("the metrics of %s are %+v", backlog.command, m)
		}
		b.Run(backlog.command, func(b *testing.B) {
			for b.Loop() {
				e.ok(q.SetVisibility(b.Context(), 0, receipts(e.read(q, 10, 10))...))
			}
		})
	}
}

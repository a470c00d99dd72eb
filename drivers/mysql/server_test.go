package mysql_test

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mysql"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

func TestSessionSettingsChangeNothing(t *testing.T) {
	e := newEnv(t, "friendica=true")
	isolation, modes := "transaction_isolation", "ANSI,NO_BACKSLASH_ESCAPES"
	if e.isMariaDB() {
		isolation, modes = "tx_isolation", "ORACLE,NO_BACKSLASH_ESCAPES,EMPTY_STRING_IS_NULL,SIMULTANEOUS_ASSIGNMENT"
	}
	var everyByte []byte
	for b := range 256 {
		everyByte = append(everyByte, byte(b), '\\', '\'')
	}
	headers := map[string]string{"é'\\": "😀 ", "empty": ""}
	for i, options := range []string{
		"sql_mode=''&parseTime=false&charset=latin1&" + isolation + "='READ-UNCOMMITTED'",
		"sql_mode='TRADITIONAL,ONLY_FULL_GROUP_BY'&parseTime=true&loc=Asia/Tokyo&time_zone='-11:00'&" + isolation + "='SERIALIZABLE'",
		"sql_mode='" + modes + "'&interpolateParams=true&clientFoundRows=true&columnsWithAlias=true&tinyInt1IsBool=true",
		"charset=gbk&character_set_connection=ascii&sql_safe_updates=1&" + isolation + "='READ-COMMITTED'",
	} {
		t.Run(options, func(t *testing.T) {
			e := &env{TB: t, url: e.url, db: e.db}
			e.c = e.open("friendica=true&" + options)
			for name, bodies := range map[string][]string{
				fmt.Sprint("jobs", i):    {string(everyByte), "", " "},
				fmt.Sprint(`Café\😀'`, i): {`["é😀\\'", 1.0 ] `},
			} {
				q := e.queue(name)
				for _, text := range bodies {
					e.send(q, queue.Outgoing{Body: []byte(text), Headers: headers})
				}
				_, err := q.Send(e.ctx(), queue.Outgoing{Body: []byte("[]"), Delay: time.Hour})
				e.ok(err)
				e.ok(q.SetVisibility(e.ctx(), 0, receipts(e.wantBodies(q, bodies...))...))
				e.ok(q.Archive(e.ctx(), receipts(e.wantBodies(q, bodies...))...))
				archived, err := q.Peek(e.ctx(), queue.PeekOptions{Archived: true, Max: 10})
				e.ok(err)
				m := archived[0]
				if string(m.Body) != bodies[0] || !maps.Equal(m.Headers, headers) || m.ReadCount != 2 || time.Since(m.EnqueuedAt).Abs() > 30*time.Minute {
					t.Errorf("the archive of %s has %+v", name, m)
				}
				if m := e.metrics(q); m.Length != 1 || m.Delayed != 1 {
					t.Errorf("the metrics of %s are %+v", name, m)
				}
				if n, err := q.Purge(e.ctx()); n != 1 || err != nil {
					t.Errorf("Purge of %s gave %d, %v", name, n, err)
				}
			}
			missing := fmt.Sprint("jobs", i)
			e.ok(e.c.Drop(e.ctx(), missing))
			_, err := e.c.Queue(missing).SendBatch(e.ctx(), numbered(2))
			e.refused(err, queue.ErrNoQueue, missing)
			e.wantNoRows(`SELECT COUNT(*) FROM oneq_workerqueue WHERE done = 0`)
		})
	}
}

// The server has the other settings that no session can change, too.
func TestOnAPrivateServer(t *testing.T) {
	server := testserver.New(t, testserver.MySQL, testserver.Config{Settings: map[string]string{
		"max_allowed_packet": "1M", "innodb_autoinc_lock_mode": "2", "sql_mode": "", "character_set_server": "latin1", "autocommit": "0",
		"innodb_rollback_on_timeout": "1", "log_bin": "binlog", "sync_binlog": "1",
	}})
	newEnv := func(t *testing.T) *env {
		return envAt(t, withOptions(server.Database(t), "autocommit=1"), "friendica=true")
	}
	for _, name := range []string{"jobs", "Notifier"} {
		t.Run("small packets/"+name, func(t *testing.T) { testSmallPackets(newEnv(t), name) })
	}
	t.Run("a lock wait timeout ends the transaction", func(t *testing.T) { testTimeoutEndsTransaction(newEnv(t)) })
	t.Run("a transaction on another server is refused", func(t *testing.T) { testAnotherServer(t, server) })
	t.Run("doctor and Ping name the settings", func(t *testing.T) { testDoctorOnSettings(newEnv(t)) })
	t.Run("autocommit is off", func(t *testing.T) {
		e := envAt(t, server.Database(t), "")
		e.send(e.queue("jobs"), body("kept"))
		e.wantBodies(e.open("").Queue("jobs"), "kept")
		_, err := mysql.New(e.ctx(), e.db, mysql.Options{})
		e.refused(err, queue.ErrInvalid, "autocommit")
	})
	for _, mode := range []string{"2", "1", "0"} {
		t.Run("IDs in lock mode "+mode, func(t *testing.T) {
			if mode != "2" {
				server.Set("innodb_autoinc_lock_mode", mode)
				if err := server.Restart(t.Context()); err != nil {
					t.Fatal(err)
				}
			}
			testIDs(newEnv(t))
		})
	}
	t.Run("IDs rise across a crash", func(t *testing.T) {
		e := newEnv(t)
		q := e.queue("jobs")
		before := e.send(q, numbered(5)...)
		e.ok(q.Delete(e.ctx(), receipts(e.read(q, 5, 5))...))
		e.ok(server.Kill())
		e.ok(server.Start(t.Context()))
		if after := e.send(q, body("m")); after[0] <= before[4] || e.metrics(q).Total != 6 {
			t.Errorf("ID %d came after %d, with a total of %d", after[0], before[4], e.metrics(q).Total)
		}
	})
}

func testSmallPackets(e *env, name string) {
	q := e.queue(name)
	array := func(size int) string { return `["` + strings.Repeat("é😀", size/6) + `"]` }
	_, err := q.SendBatch(e.ctx(), []queue.Outgoing{body("[]"), body(array(2 << 20))})
	e.refused(err, queue.ErrTooLarge, "max_allowed_packet")

	nearlyAPacket := array(1<<20 - 4096)
	e.send(q, body("[]"), body(nearlyAPacket), body(array(600_000)))
	e.ok(q.Archive(e.ctx(), receipts(e.wantBodies(q, "[]", nearlyAPacket, array(600_000)))...))

	// The last of 5 MB of messages fails, alone and in a transaction that is then committed.
	batch := make([]queue.Outgoing, 5000)
	for i := range batch {
		batch[i] = queue.Outgoing{Body: []byte(array(1000)), Headers: map[string]string{"n": fmt.Sprint(i)}}
	}
	batch[4999].Priority = queue.Lowest
	for _, table := range []string{"workerqueue", "oneq_workerqueue"} {
		exec(e, e.db, `ALTER TABLE `+table+` ADD CONSTRAINT not_lowest_`+table+` CHECK (priority <> 50)`)
	}
	tx := e.begin()
	for _, to := range []*queue.Queue{q, q.With(queue.SQLTx(tx))} {
		if _, err := to.SendBatch(e.ctx(), batch); err == nil {
			e.Fatal("the server took a row that breaks its constraint")
		}
	}
	e.ok(tx.Commit())
	e.wantBodies(q)

	batch[4999].Priority = queue.Normal
	ids := e.send(q, batch...)
	for i, m := range e.read(q, 5000, 5000) {
		if m.ID != ids[i] || m.Headers["n"] != fmt.Sprint(i) || string(m.Body) != array(1000) {
			e.Fatalf("message %d has ID %d, want %d, headers %v and %d bytes", i, m.ID, ids[i], m.Headers, len(m.Body))
		}
	}
}

// testIDs has senders interleave with each other and with INSERT ... SELECT, each
// with its own increment, and checks every ID against the row that has it.
func testIDs(e *env) {
	e.queue("jobs")
	var (
		wg   sync.WaitGroup
		sent sync.Map
	)
	ctx := e.ctx()
	for _, step := range []int{1, 1, 3, 7} {
		c := e.open(fmt.Sprint("friendica=true&auto_increment_increment=", step))
		wg.Go(func() {
			for round := range 12 {
				name, out := []string{"jobs", "Notifier"}[round%2], numbered(1+round*9)
				ids, err := c.Queue(name).SendBatch(ctx, out)
				if err != nil {
					e.Error(err)
				}
				for i, id := range ids {
					if _, twice := sent.LoadOrStore(fmt.Sprint(name, id), string(out[i].Body)); twice {
						e.Errorf("ID %d was given twice", id)
					}
				}
			}
		})
	}
	for range 3 {
		exec(e, e.db, `INSERT INTO oneq_workerqueue (command, parameter, created, next_try) SELECT 'bulk', '', NOW(), NOW() FROM `+series(3))
	}
	wg.Wait()

	// The increment may change between two statements of one session.
	tx := e.begin()
	for _, step := range []int{5, 2} {
		_, err := tx.Exec(fmt.Sprint(`SET auto_increment_increment = `, step))
		e.ok(err)
		for i, id := range e.send(e.queue("jobs").With(queue.SQLTx(tx)), numbered(3)...) {
			sent.Store(fmt.Sprint("jobs", id), fmt.Sprintf("[%d]", i))
		}
	}
	e.ok(tx.Commit())
	for name, count := range map[string]int{"jobs": 4*276 + 6, "Notifier": 4 * 330} {
		for _, m := range e.read(e.queue(name), 5000, count) {
			if want, _ := sent.Load(fmt.Sprint(name, m.ID)); want != string(m.Body) {
				e.Fatalf("ID %d of %s is that of %s, but Send gave it for %v", m.ID, name, m.Body, want)
			}
		}
	}
}

func TestLostReplyIsNotReportedAsNotStored(t *testing.T) {
	e := newEnv(t, "friendica=true")
	e.queue("jobs")
	proxy := testserver.NewProxy(t, e.url)
	d, err := mysql.Open(e.ctx(), withOptions(proxy.URL(), "friendica=true"))
	e.ok(err)
	defer d.Close()
	for _, c := range []struct {
		queue, lose string
		stored      bool
	}{
		{"jobs", "INSERT", true},
		{"Notifier", "INSERT", false},
		// The byte that starts a query tells this from READ COMMITTED.
		{"Notifier", "\x03COMMIT", true},
	} {
		proxy.LoseReply(c.lose)
		_, err := d.Send(e.ctx(), driver.SendRequest{Queue: c.queue, Messages: []driver.Outgoing{{Body: []byte("[]")}}})
		if err == nil || errors.Is(err, driver.ErrNotStored) == c.stored {
			t.Errorf("%+v: Send gave %v", c, err)
		}
		if stored := e.metrics(e.c.Queue(c.queue)).Length == 1; stored != c.stored {
			t.Errorf("%+v: stored is %v", c, stored)
		}
	}
}

func TestForeignTablesAreRefusedUntouched(t *testing.T) {
	for create, words := range map[string]string{
		`oneq_archive (id INT)`:                                      "is not oneq's",
		`oneq_queues (id INT) COMMENT 'oneq format 2'`:               "upgrade oneq",
		`oneq_queues (id INT) ENGINE MyISAM COMMENT 'oneq format 1'`: "InnoDB",
		`workerqueue (id INT, command TEXT) CHARSET latin1`:          "no column command in utf8mb4",
	} {
		e := &env{TB: t, db: testserver.DB(t, testserver.MySQLURL(t))}
		exec(t, e.db, `CREATE TABLE `+create)
		_, err := mysql.New(e.ctx(), e.db, mysql.Options{Friendica: true})
		e.refused(err, queue.ErrFormat, words)
		wantTables(t, e.db, 1)
	}
}

func TestManyProcessesSetUpAtOnce(t *testing.T) {
	url := withOptions(testserver.MySQLURL(t), "friendica=true")
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			d, err := mysql.Open(t.Context(), url)
			if err == nil {
				_, err = d.Create(t.Context(), driver.CreateRequest{Queue: "jobs"})
				d.Close()
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
}

func TestExistingTablesNeedNoDDLPrivilege(t *testing.T) {
	e := newEnv(t, "friendica=true")
	name := value[string](t, e.db, `SELECT DATABASE()`)
	user := name[max(len(name)-30, 0):]
	const password = "p@ss/w:rd?#%"
	exec(t, e.db, fmt.Sprintf(`CREATE USER '%s'@'%%' IDENTIFIED BY '%s'`, user, password),
		fmt.Sprintf("GRANT SELECT, INSERT, UPDATE, DELETE ON `%s`.* TO '%s'@'%%'", name, user))
	t.Cleanup(func() { exec(t, e.db, fmt.Sprintf(`DROP USER '%s'@'%%'`, user)) })
	u, err := url.Parse(e.url)
	e.ok(err)
	u.User = url.UserPassword(user, password)
	for _, source := range []string{u.String(), fmt.Sprintf("mariadb://%s:%s@tcp(%s)/%s?pool_size=4", user, password, u.Host, name)} {
		e.url = source
		e.c = e.open("friendica=true")
		for _, q := range []*queue.Queue{e.queue("jobs"), e.queue("Notifier")} {
			e.send(q, body("[]"))
			e.ok(q.Archive(e.ctx(), e.wantBodies(q, "[]")[0].Receipt))
		}
		e.ok(e.c.Drop(e.ctx(), "jobs"))
	}
}

func TestMistypedOptionIsRefused(t *testing.T) {
	e := &env{TB: t, url: testserver.MySQLURL(t)}
	for _, option := range []string{"frendica=true", "friendica=yes", "parsetime=true", "parseTme=true", "pool_size=0", "friendica"} {
		_, err := queue.Open(e.ctx(), withOptions(e.url, option))
		name, _, _ := strings.Cut(option, "=")
		e.refused(err, queue.ErrInvalid, name)
	}
}

func TestSessionsThatCouldLoseMessagesAreRefused(t *testing.T) {
	e := &env{TB: t, url: testserver.MySQLURL(t)}
	for _, option := range []string{"completion_type=1", "completion_type=2", "sql_select_limit=1000", "sql_select_limit=0"} {
		c, err := queue.Open(e.ctx(), withOptions(e.url, option))
		if err == nil {
			c.Close()
		}
		name, _, _ := strings.Cut(option, "=")
		e.refused(err, queue.ErrInvalid, name)
	}
}

func TestBatchIsSplitToTheURLsPacketSize(t *testing.T) {
	e := newEnv(t, "maxAllowedPacket=65536")
	q, text := e.queue("jobs"), strings.Repeat("x", 40_000)
	e.send(q, body(text), body(text))
	e.wantBodies(q, text, text)
}

func TestDamagedMessageIsNamedAndHoldsUpNoOther(t *testing.T) {
	e := newEnv(t, "")
	ids := e.send(e.queue("jobs"), numbered(5)...)
	exec(t, e.db, fmt.Sprintf(`UPDATE oneq_workerqueue SET headers = x'09' WHERE id IN (%d, %d, %d)`, ids[0], ids[2], ids[4]))
	var log strings.Builder
	d, err := mysql.New(e.ctx(), e.db, mysql.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	e.ok(err)
	defer d.Close()
	// gave checks a call's messages and log. With no sound message, its error names the first damaged one.
	gave := func(messages []driver.Message, err error, wantHealthy []int64, damaged ...int64) {
		t.Helper()
		if !slices.EqualFunc(messages, wantHealthy, func(m driver.Message, id int64) bool { return m.ID == id }) {
			t.Errorf("got %v, want messages %v", messages, wantHealthy)
		}
		if len(wantHealthy) > 0 {
			e.ok(err)
		} else if name := fmt.Sprintf("message %d ", damaged[0]); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("got error %v, want a mention of %q", err, name)
		}
		for _, id := range ids {
			if strings.Contains(log.String(), fmt.Sprintf("queue=jobs id=%d ", id)) != slices.Contains(damaged, id) {
				t.Errorf("the log should name just %v: %s", damaged, &log)
			}
		}
		log.Reset()
	}

	page, err := d.Peek(e.ctx(), driver.PeekRequest{Queue: "jobs", Max: 1})
	gave(page.Messages, err, ids[1:2], ids[0])
	page, err = d.Peek(e.ctx(), driver.PeekRequest{Queue: "jobs", After: ids[3], Max: 1})
	gave(page.Messages, err, nil, ids[4])
	read, err := d.Read(e.ctx(), driver.ReadRequest{Queue: "jobs", Max: 1, Visibility: time.Hour})
	gave(read.Messages, err, nil, ids[0])
	read, err = d.Read(e.ctx(), driver.ReadRequest{Queue: "jobs", Max: 10, Visibility: time.Hour})
	gave(read.Messages, err, []int64{ids[1], ids[3]}, ids[2], ids[4])
}

// An unknown option goes to the server as a session variable, and its errors quote values.
func TestPasswordGivenAsAnOptionIsNotShown(t *testing.T) {
	e := &env{TB: t, url: testserver.MySQLURL(t)}
	for _, key := range []string{"passwd", "pwd", "pass", "db_password"} {
		_, err := queue.Open(e.ctx(), withOptions(e.url, key+"=a'secret"))
		if !errors.Is(err, queue.ErrInvalid) || strings.Contains(err.Error(), "secret") {
			t.Errorf("option %s gave %v", key, err)
		}
	}
}

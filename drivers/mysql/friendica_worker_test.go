package mysql_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/store/mysqlerr"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// friendicaWorker treats the table as Friendica's workers do: with no transaction and no
// row lock, by its own clock in whole seconds, and under a lock that only they
// share. It sends no signal: it knows which pids are its own.
type friendicaWorker struct {
	db   *sql.DB
	lock sync.Mutex
	// run returns false to defer the job.
	run func(id int64) bool
}

const (
	firstPID, workers = 1001, 2
	fetchLimit        = 50
)

func phpNow() string { return time.Now().UTC().Format(time.DateTime) }

// exec repeats a statement that lost a deadlock, as Friendica's database layer does.
func (s *friendicaWorker) exec(ctx context.Context, query string, args ...any) error {
	for {
		if _, err := s.db.ExecContext(ctx, query, args...); !mysqlerr.Conflict(err) {
			return err
		}
	}
}

func (s *friendicaWorker) ids(ctx context.Context, query string, args ...any) (ids []int64, err error) {
	err = sqldb.Each(ctx, s.db, query, args, func(rows *sql.Rows) error {
		ids = append(ids, 0)
		return rows.Scan(&ids[len(ids)-1])
	})
	return ids, err
}

// claim picks due jobs, most urgent first. Its UPDATE does not check next_try again.
func (s *friendicaWorker) claim(ctx context.Context, pid int) error {
	s.lock.Lock()
	defer s.lock.Unlock()
	ids, err := s.ids(ctx, `
		SELECT id FROM workerqueue WHERE pid = 0 AND done = 0 AND next_try < ?
		ORDER BY priority, retrial, created LIMIT ?`, phpNow(), fetchLimit)
	if err != nil || len(ids) == 0 {
		time.Sleep(20 * time.Millisecond)
		return err
	}
	return s.exec(ctx, `UPDATE workerqueue SET pid = ?, executed = ? WHERE id IN (`+sqldb.IDList(ids)+`) AND done = 0 AND pid = 0`, pid, phpNow())
}

// work runs the jobs that carry its pid, whatever their next_try.
func (s *friendicaWorker) work(ctx context.Context, pid int) error {
	if err := s.claim(ctx, pid); err != nil {
		return err
	}
	mine, err := s.ids(ctx, `SELECT id FROM workerqueue WHERE pid = ? AND done = 0`, pid)
	for _, id := range mine {
		if s.run(id) {
			err = errors.Join(err, s.exec(ctx, `UPDATE workerqueue SET done = 1 WHERE id = ? AND next_try < ?`, id, phpNow()))
		} else {
			err = errors.Join(err, s.exec(ctx, `
				UPDATE workerqueue SET retrial = retrial + 1, next_try = ?, pid = 0, executed = `+nullDate+` WHERE id = ?`, phpNow(), id))
		}
	}
	return err
}

// clearStale frees the jobs whose pid is no live process, and keeps their next_try.
func (s *friendicaWorker) clearStale(ctx context.Context) error {
	s.lock.Lock()
	defer s.lock.Unlock()
	const others = `done = 0 AND pid <> 0 AND pid NOT BETWEEN ? AND ?`
	unsafe, err := s.ids(ctx, `SELECT pid FROM workerqueue WHERE `+others+` AND pid NOT BETWEEN 4194305 AND 2147483647`, firstPID, firstPID+workers-1)
	if len(unsafe) > 0 {
		return fmt.Errorf("pid %d would be sent a signal", unsafe[0])
	}
	stale, err2 := s.ids(ctx, `SELECT id FROM workerqueue WHERE `+others+` AND executed > `+nullDate, firstPID, firstPID+workers-1)
	if err = errors.Join(err, err2); err != nil || len(stale) == 0 {
		return err
	}
	return s.exec(ctx, `UPDATE workerqueue SET pid = 0, executed = `+nullDate+` WHERE id IN (`+sqldb.IDList(stale)+`)`)
}

func TestFriendicaAndOneqDrainOneTableTogether(t *testing.T) {
	const jobs, lost = 10_000, 100
	e := newEnv(t, "friendica=true")
	e.db.SetMaxIdleConns(8)
	// The definition includes the next ID, so it is taken once all rows are in.
	seed(e, `command, parameter, priority, created`, `SELECT 'Notifier', CONCAT('[', i, ']'), 10 + i % 5 * 10, UTC_TIMESTAMP() FROM `+series(4)+` WHERE i < 5000`)
	e.send(e.queue("Notifier"), numbered(jobs-5000-lost)...)
	e.send(e.queue("Expire"), numbered(lost)...)
	definition := func() (text string) {
		e.ok(e.db.QueryRow(`SHOW CREATE TABLE workerqueue`).Scan(new(string), &text))
		return text
	}
	before := definition()

	// No reader of this command is left, so only the simulated Friendica worker can finish these jobs.
	abandoned, err := e.open("friendica=true").Queue("Expire").Read(e.ctx(), queue.ReadOptions{Max: lost, Visibility: 1500 * time.Millisecond})
	if err != nil || len(abandoned) != lost {
		t.Fatalf("Read gave %d jobs, %v", len(abandoned), err)
	}
	hiddenUntil := map[int64]time.Time{}
	for _, m := range abandoned {
		hiddenUntil[m.ID] = m.VisibleAt
	}

	var (
		owners, deferred sync.Map
		theirs, ours     atomic.Int64
		wg               sync.WaitGroup
	)
	own := func(id int64, owner string, count *atomic.Int64) {
		if first, twice := owners.LoadOrStore(id, owner); twice {
			t.Errorf("job %d went to %s and to %s", id, first, owner)
		} else {
			count.Add(1)
		}
	}
	friendica := &friendicaWorker{db: e.db, run: func(id int64) bool {
		if early := time.Until(hiddenUntil[id]); early > 0 {
			t.Errorf("the stand-in got job %d %v before its lease ended", id, early)
		}
		if _, again := deferred.LoadOrStore(id, true); !again && id%50 == 0 {
			return false
		}
		own(id, "the stand-in", &theirs)
		return true
	}}
	ctx, cancel := context.WithTimeout(t.Context(), 4*testTimeout)
	defer cancel()
	repeat := func(step func() error) {
		wg.Go(func() {
			for theirs.Load()+ours.Load() < jobs && !t.Failed() {
				if err := step(); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for i := range workers {
		repeat(func() error { return friendica.work(ctx, firstPID+i) })
		q := e.open("friendica=true").Queue("Notifier")
		repeat(func() error {
			msgs, err := q.Read(ctx, queue.ReadOptions{Max: 20, Visibility: time.Hour, Wait: 100 * time.Millisecond})
			for _, m := range msgs {
				own(m.ID, "oneq", &ours)
			}
			return errors.Join(err, q.Delete(ctx, receipts(msgs)...))
		})
	}
	repeat(func() error {
		time.Sleep(100 * time.Millisecond)
		return friendica.clearStale(ctx)
	})
	wg.Wait()

	t.Logf("the stand-in finished %d jobs, and oneq %d", theirs.Load(), ours.Load())
	if theirs.Load() <= lost || ours.Load() == 0 {
		t.Error("the two did not compete")
	}
	e.wantNoRows(`SELECT COUNT(*) FROM workerqueue WHERE done = 0`)
	if after := definition(); after != before {
		t.Errorf("the table was\n%s\nand is\n%s", before, after)
	}
}

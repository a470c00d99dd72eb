package postgres_test

import (
	"encoding/json"
	"testing"

	"github.com/oneq-go/queue"
)

func TestTimesThatJSONCannotExpressAreBounded(t *testing.T) {
	f := setUp(t)
	f.create("jobs")
	f.exec(`INSERT INTO pgmq.q_jobs (enqueued_at, vt) SELECT at, at
		FROM unnest('{"12000-01-01", "294276-12-31", "9999-12-31 23:59:59+00", infinity, -infinity, "4000-01-01 BC"}'::timestamptz[]) at;
		INSERT INTO pgmq.a_jobs (msg_id, enqueued_at, archived_at, vt) SELECT msg_id + 10, vt, vt, vt FROM pgmq.q_jobs`)
	for _, mode := range []string{"cache_statement", "exec"} {
		q := newFixture(t, withOption(f.url, "default_query_exec_mode="+mode)).client.Queue("jobs")
		for _, archived := range []bool{false, true} {
			page, err := q.Peek(f.ctx, queue.PeekOptions{Max: 10, Archived: archived})
			f.check(err)
			if _, err := json.Marshal(page); err != nil || len(page) != 6 {
				t.Errorf("%s: peeked at %d messages, %v", mode, len(page), err)
			}
		}
		if m, err := q.Metrics(f.ctx); err != nil || m.Visible != 2 || m.Delayed != 4 {
			t.Errorf("%s: metrics %+v, %v", mode, m, err)
		}
		f.check(q.SetVisibility(f.ctx, 0, receipts(f.wantRead(q, 6, "", ""))...))
	}
	if n, err := f.client.Queue("jobs").PruneArchive(f.ctx, 0); err != nil || n != 6 {
		t.Errorf("pruned %d, %v", n, err)
	}
}

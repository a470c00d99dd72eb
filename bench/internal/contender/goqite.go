package contender

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"maragu.dev/goqite"
	_ "modernc.org/sqlite" // the same build of SQLite as oneq's

	"github.com/oneq-go/queue/bench/internal/workload"
)

// Goqite is goqite on SQLite.
var Goqite = Contender{
	Name:  "goqite",
	Open:  openGoqite,
	Needs: func(context.Context) error { _, err := goqiteSchema(); return err },
}

// goqiteSchema reads the schema from goqite's module, which does not export it.
var goqiteSchema = sync.OnceValues(func() ([]byte, error) {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "maragu.dev/goqite").Output()
	if err != nil {
		return nil, fmt.Errorf("goqite's schema is found with go list, which must run in bench/: %w", err)
	}
	return os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "schema_sqlite.sql"))
})

type goqiteQueue struct {
	table
	queue *goqite.Queue
}

func openGoqite(ctx context.Context, cleanup *workload.Cleanup) (workload.Queue, error) {
	schema, err := goqiteSchema()
	if err != nil {
		return nil, err
	}
	db, err := scratchSQLite(ctx, cleanup)
	if err != nil {
		return nil, err
	}
	_, err = db.ExecContext(ctx, string(schema))
	q := goqite.New(goqite.NewOpts{DB: db, Name: queueName, Timeout: 30 * time.Second})
	return goqiteQueue{table{db, "SELECT body FROM goqite"}, q}, err
}

func (q goqiteQueue) Send(ctx context.Context, bodies [][]byte) error {
	if len(bodies) == 1 {
		return q.queue.Send(ctx, goqite.Message{Body: bodies[0]})
	}
	return inTx(ctx, q.db, nil, func(tx *sql.Tx) error {
		return oneByOne(bodies, func(body []byte) error { return q.queue.SendTx(ctx, tx, goqite.Message{Body: body}) })
	})
}

// Take takes one message, since goqite has no batch receive.
func (q goqiteQueue) Take(ctx context.Context, _ int, got func([]byte)) (int, error) {
	m, err := q.queue.Receive(ctx)
	if m == nil {
		return 0, err
	}
	got(m.Body)
	return 1, q.queue.Delete(ctx, m.ID)
}

package production

import (
	"database/sql"
	"sync"
	"testing"

	"github.com/oneq-go/queue/internal/store/mysqlcheck"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// To list a session, MariaDB locks its state, so clients that list at once get in each other's way.
func TestClientsThatListMySQLSessionsAtOnceMissNone(t *testing.T) {
	t.Parallel()
	const clients, lists = 6, 300
	db, ctx := testserver.DB(t, testserver.MySQLURL(t)), t.Context()
	conns, ids := make([]*sql.Conn, clients), make([]string, clients)
	for i := range conns {
		conns[i] = storetest.Must(db.Conn(ctx))(t)
		defer conns[i].Close()
		storetest.OK(t, conns[i].QueryRowContext(ctx, mysqlcheck.Sessions.Identify).Scan(&ids[i], new(bool)))
	}
	list := func(conn *sql.Conn) (map[string]bool, error) {
		rows, err := conn.QueryContext(ctx, mysqlcheck.Sessions.Sessions)
		if err != nil {
			return nil, err
		}
		defer rows.Close()
		listed := map[string]bool{}
		for rows.Next() {
			var id string
			if err := rows.Scan(&id, new(bool), new(string), new(float64)); err != nil {
				return nil, err
			}
			listed[id] = true
		}
		return listed, rows.Err()
	}
	var wg sync.WaitGroup
	for _, conn := range conns {
		wg.Go(func() {
			for range lists {
				listed, err := list(conn)
				for _, id := range ids {
					if err != nil || !listed[id] {
						t.Errorf("a list lacks the session %s (error %v)", id, err)
						return
					}
				}
			}
		})
	}
	wg.Wait()
}

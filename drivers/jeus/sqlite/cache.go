package sqlite

import (
	"context"
	"database/sql/driver"
	"fmt"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// cachedStatements is the size of each connection's cache. It exceeds the number of
// statements that the driver uses regularly.
const cachedStatements = 160

// cachingConnector makes connections that cache their prepared statements. SQLite takes
// longer to parse a statement than to run it, and database/sql cannot use a prepared
// statement on a *sql.Conn that it was not prepared on.
type cachingConnector struct{ driver.Connector }

// fullConn is what database/sql uses of a connection, apart from queries.
type fullConn interface {
	driver.Conn
	driver.ConnPrepareContext
	driver.SessionResetter
	driver.Validator
}

type fullStmt interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

// cachingConn caches prepared statements by their text. That is safe only because the
// JEUS driver closes the rows of each query before it starts another.
type cachingConn struct {
	fullConn
	statements *simplelru.LRU[string, fullStmt]
}

func (c cachingConnector) Connect(ctx context.Context) (driver.Conn, error) {
	statements, err := simplelru.NewLRU(cachedStatements, func(_ string, s fullStmt) { s.Close() })
	if err != nil {
		return nil, err
	}
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	full, ok := conn.(fullConn)
	if !ok {
		conn.Close()
		return nil, fmt.Errorf("a %T takes no context", conn)
	}
	return &cachingConn{fullConn: full, statements: statements}, nil
}

func (c *cachingConn) prepared(ctx context.Context, query string) (fullStmt, error) {
	if s, ok := c.statements.Get(query); ok {
		return s, nil
	}
	s, err := c.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	full, ok := s.(fullStmt)
	if !ok {
		s.Close()
		return nil, fmt.Errorf("a %T takes no context", s)
	}
	c.statements.Add(query, full)
	return full, nil
}

func (c *cachingConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	s, err := c.prepared(ctx, query)
	if err != nil {
		return nil, err
	}
	// The client starts a goroutine to watch a cancellable context. These two statements
	// never wait for a lock, so there is nothing to interrupt.
	if (query == "BEGIN" || query == "COMMIT") && ctx.Err() == nil {
		ctx = context.WithoutCancel(ctx)
	}
	return s.ExecContext(ctx, args)
}

func (c *cachingConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	s, err := c.prepared(ctx, query)
	if err != nil {
		return nil, err
	}
	return s.QueryContext(ctx, args)
}

func (c *cachingConn) Close() error {
	c.statements.Purge()
	return c.fullConn.Close()
}

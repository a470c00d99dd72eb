package mysqlcheck

import (
	"fmt"

	"github.com/oneq-go/queue/internal/store/connwatch"
	"github.com/oneq-go/queue/internal/store/mysqlerr"
	"github.com/oneq-go/queue/internal/store/mysqltext"
)

// sessionIDSQL identifies a session. The host is in hexadecimal and the result is UTF-8
// bytes, so that no sql_mode or character set can change the value.
var sessionIDSQL = mysqltext.UTF8Bytes(`CONCAT(id, '/', HEX(host), '/', @@server_id)`)

// Sessions holds the queries with which package connwatch inspects sessions on MySQL and
// MariaDB. Their LIMITs override sql_select_limit.
//
// If another thread has locked a session's state, MariaDB lists the session with no database and
// the command Busy. Such a session may be one of this database, and is not taken for idle.
var Sessions = connwatch.Server{
	Identify: `SELECT ` + sessionIDSQL + `, IF(CONVERT(@@read_only USING ascii) NOT IN ('0', 'OFF') OR @@innodb_read_only + 0, x'31', x'30')
		FROM information_schema.processlist WHERE id = CONNECTION_ID() LIMIT 1`,
	Sessions: `
		SELECT ` + sessionIDSQL + `, id = CONNECTION_ID(),
		       ` + mysqltext.UTF8Bytes(`CASE WHEN state IN ('Sending to client', 'Writing to net') THEN 'sending'
		                 WHEN command = 'Sleep' THEN 'idle' ELSE 'working' END`) + `, time
		FROM information_schema.processlist
		WHERE (db = DATABASE() OR command = 'Busy')
		  AND user = (SELECT user FROM information_schema.processlist WHERE id = CONNECTION_ID())
		LIMIT 1000000`,
	End:        func(number int64) string { return fmt.Sprintf(`KILL CONNECTION %d`, number) },
	IsReadOnly: isReadOnly,
	Answered:   mysqlerr.FromServer,
}

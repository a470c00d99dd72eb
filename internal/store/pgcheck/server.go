package pgcheck

import (
	"context"
	"fmt"
	"time"
)

// Server is what one connection sees of its server.
type Server struct {
	// PID is the backend's process ID.
	PID int64
	// Version has the form of server_version_num.
	Version int
	// Isolation is default_transaction_isolation.
	Isolation                string
	Encoding, ClientEncoding string
	// SingleByte says that every byte is a valid character in Encoding.
	SingleByte bool
	// LockLimit is the lesser of lock_timeout and statement_timeout, or zero if neither is set.
	LockLimit time.Duration
	// Database is the value of [DatabaseSQL].
	Database string
}

const serverSQL = `
	SELECT json_build_object(
		'PID', pg_backend_pid(),
		'Version', current_setting('server_version_num')::int,
		'Isolation', current_setting('default_transaction_isolation'),
		'Encoding', current_setting('server_encoding'),
		'ClientEncoding', current_setting('client_encoding'),
		'SingleByte', pg_encoding_max_length(pg_char_to_encoding(current_setting('server_encoding'))) = 1,
		'LockLimit', (SELECT min(setting::int8) * 1000000 FROM pg_settings WHERE name IN ('lock_timeout', 'statement_timeout') AND setting <> '0'),
		'Database', ` + DatabaseSQL + `)::text`

// Inspect reads the server's version and settings. It needs no privilege, and works on a
// standby.
func Inspect(ctx context.Context, query Query) (Server, error) {
	var s Server
	err := queryJSON(ctx, query, &s, serverSQL)
	return s, err
}

func holdsUTF8(encoding string) bool { return encoding == "UTF8" || encoding == "SQL_ASCII" }

// RequireUTF8 is the check for a driver whose text the server parses, such as JSON. It
// fails unless the server interprets that text as UTF-8.
func (s Server) RequireUTF8() error {
	switch {
	case !holdsUTF8(s.Encoding):
		return fmt.Errorf("the database's encoding is %s, which cannot hold every character: use one made with CREATE DATABASE ... ENCODING 'UTF8' TEMPLATE template0", s.Encoding)
	case !holdsUTF8(s.ClientEncoding):
		return fmt.Errorf("the connection's client_encoding is %s, which would alter text: add client_encoding=UTF8 to the URL", s.ClientEncoding)
	}
	return nil
}

// RequireExactText is the check for a driver whose text the server only stores. It also
// accepts encodings that misinterpret UTF-8 but return every byte unchanged.
func (s Server) RequireExactText() error {
	unconverted := s.SingleByte && (s.ClientEncoding == s.Encoding || s.ClientEncoding == "SQL_ASCII")
	if unconverted || holdsUTF8(s.Encoding) && s.ClientEncoding == "LATIN1" {
		return nil
	}
	return s.RequireUTF8()
}

package connwatch

// Server holds the statements and errors of one kind of server. None of the
// statements needs a privilege, since a user may see and end its own sessions.
type Server struct {
	// Identify returns the session's ID, and whether the server is read-only. An ID
	// starts with the server's number for the session and a slash. The rest tells it from a
	// session with the same number on another server, or after a restart.
	Identify string
	// Sessions returns a row for each session of the same user and database: its ID,
	// whether it is the one that asks, its activity, and its age in seconds.
	Sessions string
	// AgesTransactions says that a session's age counts from the start of its transaction.
	// Otherwise it counts from the start or end of its last statement.
	AgesTransactions bool
	// End returns the statement that ends the session with this number.
	End func(number int64) string
	// IsReadOnly reports whether the server refused a write because it is read-only.
	IsReadOnly func(error) bool
	// Answered reports whether an error came from a server, or from a pooler before it.
	Answered func(error) bool
}

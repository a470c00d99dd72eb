package pgcheck

import "errors"

// The SQLSTATE codes that drivers act on, named after the conditions in
// PostgreSQL's appendix of error codes.
const (
	InvalidTextRepresentation = "22P02"
	IntegrityViolation        = "23000"
	RestrictViolation         = "23001"
	NotNullViolation          = "23502"
	ForeignKeyViolation       = "23503"
	UniqueViolation           = "23505"
	CheckViolation            = "23514"
	ExclusionViolation        = "23P01"
	ReadOnlyTransaction       = "25006"
	TransactionTimeout        = "25P04"
	InvalidAuthorization      = "28000"
	InvalidPassword           = "28P01"
	UndefinedDatabase         = "3D000"
	UndefinedSchema           = "3F000"
	SerializationFailure      = "40001"
	CompletionUnknown         = "40003"
	DeadlockDetected          = "40P01"
	InsufficientPrivilege     = "42501"
	UndefinedColumn           = "42703"
	UndefinedObject           = "42704"
	UndefinedTable            = "42P01"
	InvalidColumnReference    = "42P10"
	DiskFull                  = "53100"
	TooManyConnections        = "53300"
	ProgramLimitExceeded      = "54000"
	NotInPrerequisiteState    = "55000"
	LockNotAvailable          = "55P03"
	QueryCanceled             = "57014"
	CannotConnectNow          = "57P03"
	RaiseException            = "P0001"
	AssertFailure             = "P0004"
)

// Prefixes that the SQLSTATE codes of one class share.
const (
	ConnectionClass = "08"
	DataClass       = "22"
	IntegrityClass  = "23"
	// ShutdownClass is the part of class 57 in which the server ends or refuses a session.
	ShutdownClass = "57P"
)

// Code returns the SQLSTATE of an error from the server, and otherwise "".
func Code(err error) string {
	// The errors of both pgx and lib/pq have this method. A caller's *sql.Tx may use either.
	type codedError interface {
		error
		SQLState() string
	}
	if coded, ok := errors.AsType[codedError](err); ok {
		return coded.SQLState()
	}
	return ""
}

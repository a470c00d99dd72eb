package jeus

import "context"

// sqliteState is what the store keeps only on SQLite.
type sqliteState struct{}

// inspectSQLite checks the database's settings, once the tables exist.
func (s *store) inspectSQLite(context.Context) error {
	return nil
}

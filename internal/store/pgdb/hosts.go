package pgdb

import "github.com/jackc/pgx/v5"

// Hosts counts the addresses that a connection may have to try.
func Hosts(config *pgx.ConnConfig) int {
	type address struct {
		host string
		port uint16
	}
	distinct := map[address]bool{{config.Host, config.Port}: true}
	for _, f := range config.Fallbacks {
		distinct[address{f.Host, f.Port}] = true
	}
	return len(distinct)
}

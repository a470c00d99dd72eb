// Package settings tests every SQL driver under non-default server settings.
// Under each, a driver keeps the contract, or refuses before it accepts a
// message, with an error that names the setting. The package has only tests.
package settings

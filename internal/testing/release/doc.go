// Package release builds the last release, and holds the tests that guard what a release
// promises: its API, its command line, its stored formats, what it links, its
// docs, and that it installs. docs/reference/compatibility.md states the promises.
package release

// Package browsertest tests the dashboard in Chromium, on real stores. It is a module of its own,
// so that the library that drives the browser stays out of users' dependencies.
package browsertest

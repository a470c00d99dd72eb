package testserver

import "errors"

var errNotRunning = errors.New("testserver: the server is not running")

// Freeze suspends the server's main process until Thaw, on Unix. Its connections stay open, and
// nothing answers on them. Kill and Close work on a frozen server.
func (s *Server) Freeze() error {
	if s.process == nil {
		return errNotRunning
	}
	return s.process.Freeze()
}

// Thaw ends Freeze.
func (s *Server) Thaw() error {
	if s.process == nil {
		return errNotRunning
	}
	return s.process.Thaw()
}

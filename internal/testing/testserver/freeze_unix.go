//go:build unix

package testserver

import (
	"errors"
	"syscall"
)

// Freeze suspends the server's main process until Thaw. Its connections stay open, and
// nothing answers on them. Kill and Close work on a frozen server.
func (s *Server) Freeze() error { return s.signal(syscall.SIGSTOP) }

// Thaw ends Freeze.
func (s *Server) Thaw() error { return s.signal(syscall.SIGCONT) }

func (s *Server) signal(signal syscall.Signal) error {
	if s.process == nil {
		return errors.New("testserver: the server is not running")
	}
	return s.process.Signal(signal)
}

//go:build unix

package main

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestCtrlCDoesNotReachTheProgram(t *testing.T) {
	dir := t.TempDir()
	expect(t, oneq(t, dir, "send", "q", "x"), 0, "sent")
	consumer := oneq(t, dir, "consume", "q", "--", "sh", "-c", "echo started; until [ -e gate ] || [ ! -e oneq.db ]; do sleep 0.05; done")
	// A terminal signals its whole foreground group.
	consumer.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	await := launch(t, consumer)
	await("started")
	if err := syscall.Kill(-consumer.Process.Pid, syscall.SIGINT); err != nil {
		t.Fatal(err)
	}
	await("stopping once")
	if err := os.WriteFile(filepath.Join(dir, "gate"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	await("handled 1 message, with 0 failed attempts")
	if err := consumer.Wait(); err != nil {
		t.Fatal(err)
	}
}

package precise

import (
	"io"
	"net"
	"testing"
	"time"
)

func accepted(t *testing.T, delay time.Duration) (server, client net.Conn) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if client, err = net.Dial("tcp", listener.Addr().String()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	if server, err = DelayWrites(listener, delay).Accept(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Close() })
	return server, client
}

func writeBytes(t *testing.T, conn net.Conn, text string) {
	t.Helper()
	reused := make([]byte, 1)
	for i := range len(text) {
		reused[0] = text[i]
		if _, err := conn.Write(reused); err != nil {
			t.Fatal(err)
		}
	}
}

func TestWritesArriveInOrderAndNeverEarly(t *testing.T) {
	const delay, text = 20 * time.Millisecond, "in this order"
	server, client := accepted(t, delay)
	start := time.Now()
	writeBytes(t, server, text)
	got := make([]byte, len(text))
	_, err := io.ReadFull(client, got)
	if elapsed := time.Since(start); err != nil || string(got) != text || elapsed < delay {
		t.Errorf("got %q after %v, error %v", got, elapsed, err)
	}
}

func TestAWriterDoesNotWaitForTheDelay(t *testing.T) {
	server, client := accepted(t, time.Hour)
	writeBytes(t, server, "not due yet")
	if err := server.Close(); err != nil {
		t.Fatal(err)
	}
	if got, err := io.ReadAll(client); err != nil || len(got) > 0 {
		t.Errorf("got %q, error %v", got, err)
	}
}

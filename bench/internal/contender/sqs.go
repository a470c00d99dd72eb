package contender

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"html"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"time"

	"github.com/Admiral-Piett/goaws/app/router"
	"github.com/sirupsen/logrus"

	"github.com/oneq-go/queue/bench/internal/workload"
	"github.com/oneq-go/queue/sqsapi"
)

// sqsClients is the number of connections to an SQS server.
const sqsClients = 64

// SQS is package sqsapi on a store.
func SQS(store Store) Contender {
	return Contender{Name: "oneq", Ours: true, Open: func(ctx context.Context, cleanup *workload.Cleanup) (workload.Queue, error) {
		q, err := Oneq{Store: store}.open(ctx, cleanup)
		if err != nil {
			return nil, err
		}
		h := sqsapi.New(q.Client, sqsapi.Options{})
		cleanup.Add(func() error {
			h.Close()
			return nil
		})
		return openSQS(h, cleanup)
	}}
}

// GoAWS is the SQS emulator goaws, which keeps its queues in memory.
var GoAWS = Contender{Name: "goaws", Open: func(_ context.Context, cleanup *workload.Cleanup) (workload.Queue, error) {
	// By default it logs each request.
	logrus.SetLevel(logrus.WarnLevel)
	return openSQS(router.New(), cleanup)
}}

// sqsQueue is a client of the Query protocol, the only one that goaws has. It does far less than an
// SDK or net/http's client, whose cost would hide the servers' on a small machine.
type sqsQueue struct {
	host  string
	conns chan *sqsConn
}

type sqsConn struct {
	net.Conn
	replies *bufio.Reader
}

func openSQS(h http.Handler, cleanup *workload.Cleanup) (*sqsQueue, error) {
	server := httptest.NewServer(h)
	cleanup.Add(func() error {
		server.Close()
		return nil
	})
	q := &sqsQueue{server.Listener.Addr().String(), make(chan *sqsConn, sqsClients)}
	for range sqsClients {
		conn, err := net.Dial("tcp", q.host)
		if err != nil {
			return nil, err
		}
		cleanup.Add(conn.Close)
		q.conns <- &sqsConn{conn, bufio.NewReader(conn)}
	}
	if _, err := q.call("CreateQueue&QueueName=" + sqsQueueName + "&Attribute.1.Name=VisibilityTimeout&Attribute.1.Value=30"); err != nil {
		return nil, err
	}
	cleanup.Add(func() error {
		_, err := q.call("DeleteQueue")
		return err
	})
	return q, nil
}

const sqsQueueName = "sqs_bench"

// call takes an action's name with its parameters, and returns the reply.
func (q *sqsQueue) call(action string) ([]byte, error) {
	c := <-q.conns
	defer func() { q.conns <- c }()
	body := "Version=2012-11-05&QueueUrl=%2F000000000000%2F" + sqsQueueName + "&Action=" + action
	deadlineErr := c.SetDeadline(time.Now().Add(time.Minute))
	_, err := fmt.Fprintf(c, "POST / HTTP/1.1\r\nHost: %s\r\nContent-Type: application/x-www-form-urlencoded\r\nContent-Length: %d\r\n\r\n%s", q.host, len(body), body)
	if err := errors.Join(deadlineErr, err); err != nil {
		return nil, err
	}
	res, err := http.ReadResponse(c.replies, nil)
	if err != nil {
		return nil, err
	}
	defer res.Body.Close()
	reply, err := io.ReadAll(res.Body)
	if err == nil && res.StatusCode != http.StatusOK {
		err = fmt.Errorf("%.20s: %s: %s", action, res.Status, reply)
	}
	return reply, err
}

func (q *sqsQueue) Send(_ context.Context, bodies [][]byte) error {
	return oneByOne(bodies, func(body []byte) error {
		_, err := q.call("SendMessage&MessageBody=" + url.QueryEscape(string(body)))
		return err
	})
}

// Take receives and deletes one message.
func (q *sqsQueue) Take(_ context.Context, _ int, got func([]byte)) (int, error) {
	reply, err := q.call("ReceiveMessage")
	handle := elementText(reply, "ReceiptHandle")
	if err != nil || handle == "" {
		return 0, err
	}
	got([]byte(elementText(reply, "Body")))
	_, err = q.call("DeleteMessage&ReceiptHandle=" + url.QueryEscape(handle))
	return 1, err
}

func elementText(reply []byte, name string) string {
	_, rest, _ := bytes.Cut(reply, []byte("<"+name+">"))
	text, _, _ := bytes.Cut(rest, []byte("<"))
	return html.UnescapeString(string(text))
}

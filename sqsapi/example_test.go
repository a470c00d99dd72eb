package sqsapi_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"
	"net/url"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/drivers/memory"
	"github.com/oneq-go/queue/sqsapi"
)

func Example() {
	ctx := context.Background()
	c := queue.New(memory.New())
	defer c.Close()
	emails, err := c.Create(ctx, "emails")
	if err != nil {
		log.Panic(err)
	}

	h := sqsapi.New(c, sqsapi.Options{})
	defer h.Close()
	server := httptest.NewServer(h)
	defer server.Close()

	// Any SQS client would do. This is the Query protocol, by hand.
	res, err := server.Client().PostForm(server.URL+"/000000000000/emails", url.Values{"Action": {"SendMessage"}, "MessageBody": {"hello"}})
	if err != nil {
		log.Panic(err)
	}
	defer res.Body.Close()

	msgs, err := emails.Read(ctx, queue.ReadOptions{})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(res.Status, string(msgs[0].Body))
	// Output: 200 OK hello
}

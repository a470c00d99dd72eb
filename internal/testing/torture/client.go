package main

import (
	"context"
	"errors"

	"github.com/oneq-go/queue"
)

func withClient(ctx context.Context, url string, use func(*queue.Client) error) error {
	c, err := queue.Open(ctx, url)
	if err != nil {
		return err
	}
	return errors.Join(use(c), c.Close())
}

func peekAll(ctx context.Context, q *queue.Queue, archived bool, visit func(queue.Message)) error {
	for after := int64(0); ; {
		page, err := q.Peek(ctx, queue.PeekOptions{Archived: archived, After: after, Max: 1000})
		if err != nil || len(page) == 0 {
			return err
		}
		for _, m := range page {
			visit(m)
			after = m.ID
		}
	}
}

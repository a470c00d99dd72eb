package queue

import (
	"context"
	"encoding/json"
	"fmt"
)

// SendJSON sends v as a JSON body, with the other fields of msg,
// whose own Body must be empty.
func SendJSON[T any](ctx context.Context, q Interface, v T, msg Outgoing) (int64, error) {
	if len(msg.Body) > 0 {
		return 0, fmt.Errorf("send JSON: %w: the message has a body already", ErrInvalid)
	}
	var err error
	if msg.Body, err = json.Marshal(v); err != nil {
		return 0, fmt.Errorf("send JSON: %w: %w", ErrInvalid, err)
	}
	return q.Send(ctx, msg)
}

// HandleJSON returns a handler that decodes each body into a T. A body that does
// not decode goes to dead letters at once.
func HandleJSON[T any](handle func(ctx context.Context, v T, msg Message) error) Handler {
	return func(ctx context.Context, msg Message) error {
		var v T
		if err := json.Unmarshal(msg.Body, &v); err != nil {
			return Permanent(fmt.Errorf("decode the body as %T: %w", v, err))
		}
		return handle(ctx, v, msg)
	}
}

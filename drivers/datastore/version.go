package datastore

import (
	"context"

	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

// checkExtended returns errNotExtended unless the stored head has [format.VersionExtended].
// Call it before storing a named record, a key or a group. The head must be durable first, or a
// release that knows only the first format could open the store and ignore them.
func (c *change) checkExtended() error {
	if !c.e.head.Extended {
		return errNotExtended
	}
	return nil
}

// extendFormat handles errNotExtended.
func (e *engine) extendFormat(ctx context.Context) error {
	return e.updateHead(ctx, func() (*headEdit, error) {
		if e.head.Extended {
			return nil, nil
		}
		return &headEdit{
			edit:  func(h *format.Head) { h.Extended = true },
			apply: func() { e.head.Extended = true },
		}, nil
	})
}

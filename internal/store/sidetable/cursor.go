package sidetable

import "context"

// nameCursor walks through a queue's keys or groups, a page at a time and in rounds. A round ends
// at the name that was last when it began. Otherwise it would never end while names keep rising.
type nameCursor struct{ after, last string }

// advance moves the cursor past a full page that ends with the given name, and reports whether
// the round goes on.
func (c *nameCursor) advance(ctx context.Context, tx *Tx, table, name string) (more bool, err error) {
	if c.after == "" {
		st := tx.stmt()
		err = st.each(ctx, `SELECT `+st.selectBytes("name")+` FROM `+st.byKey(table)+`
			WHERE queue_id = `+st.int(tx.QueueID)+` ORDER BY queue_id DESC, name DESC LIMIT 1`, nil, bytesInto{&c.last})
	}
	if c.after = name; name >= c.last {
		c.after = ""
	}
	return c.after != "", err
}

package conformance

import (
	"bytes"
	"maps"
	"reflect"

	"github.com/oneq-go/queue/driver"
)

// lend returns a copy of the messages for a request, and a function to call once the driver has
// returned. That checks that the copy is unchanged, and overwrites it in case the driver kept any of it.
func (s *sequence) lend(msgs []driver.Outgoing) (lent []driver.Outgoing, takeBack func()) {
	clone := func(m driver.Outgoing) driver.Outgoing {
		if m.Body, m.Headers = bytes.Clone(m.Body), maps.Clone(m.Headers); m.Key != nil {
			m.Key = new(*m.Key)
		}
		return m
	}
	lent = each(msgs, clone)
	return lent, func() {
		for i, m := range lent {
			s.t.check(reflect.DeepEqual(m, msgs[i]), "the driver changed a message of the request from %+v to %+v", msgs[i], m)
			clear(m.Body)
			if clear(m.Headers); m.Key != nil {
				*m.Key = driver.Key{}
			}
		}
		clear(lent)
	}
}

// overwriteMessage changes all that a message of a result points to, in case the driver still uses it.
func overwriteMessage(m driver.Message) {
	clear(m.Body)
	if clear(m.Headers); m.Note != nil {
		*m.Note = driver.Note{Text: "overwritten"}
	}
}

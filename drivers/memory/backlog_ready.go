package memory

// readyList is a linked list of the visible messages of one priority, or of the followers.
// Each message holds its own links, which saves the allocation that container/list would make.
type readyList struct {
	head, tail *message
}

// insert puts m before next, or last if next is nil.
func (l *readyList) insert(m, next *message) {
	prev := l.tail
	if next != nil {
		prev = next.prev
	}
	l.link(prev, m)
	l.link(m, next)
}

func (l *readyList) remove(m *message) {
	l.link(m.prev, m.next)
	m.prev, m.next = nil, nil
}

// link makes two messages neighbours. A nil message stands for the start or end of the
// list.
func (l *readyList) link(prev, next *message) {
	if prev == nil {
		l.head = next
	} else {
		prev.next = next
	}
	if next == nil {
		l.tail = prev
	} else {
		next.prev = prev
	}
}

package conformance

import "fmt"

// transact makes a few calls in one transaction, which it commits or rolls back. Only the first
// may be a Read, because the driver chooses whether a transaction sees its own promotions.
func (s *sequence) transact(q *modelQueue) {
	calls := []func(*modelQueue){s.send, s.send, s.remove, s.archive, s.setVisibility, s.unread}
	if s.features.Topics {
		calls = append(calls, s.publish)
	}
	if s.features.Groups {
		calls = append(calls, s.removeHoldingGroup)
	}
	restore, lastSerial := s.snapshot(), s.lastSerial
	s.log(q, "begin a transaction")
	tx := s.t.begin()
	s.tx = tx.Tx.Tx
	if s.chance(30) {
		s.read(q)
	}
	for range oneOf(s, 1, 2, 3) {
		oneOf(s, calls...)(oneOf(s, q, q, q, s.otherQueue(q)))
		s.txCalls++
	}
	if s.features.PeekExact {
		s.inspectOne(q)
	}
	s.tx, s.txCalls = nil, 0
	if s.chance(70) {
		s.log(q, "commit")
		tx.commit()
		s.promotions = promoteAtNextRead
		return
	}
	s.log(q, "roll back")
	tx.rollback()
	for _, q := range s.queues {
		q.rolledBack = q.rolledBack || q.touched && s.lastSerial > lastSerial
	}
	restore()
}

// awaitPromotions has the driver make the promotions that the contract lets it put off.
func (s *sequence) awaitPromotions() {
	if s.promotions == promoteAtOnce || !s.features.Groups {
		return
	}
	for _, q := range s.queues {
		switch {
		case !q.touched:
		case s.promotions == promoteEventually:
			want := int64(len(q.followers()))
			s.t.eventually(fmt.Sprintf("%s to have %d followers", q.label, want), func() bool {
				s.t.named(q.name).runDriverUpkeep()
				s.listGroups(q, "", 100)
				return s.metrics(q, false).Blocked <= want
			})
		case s.chance(50) && !s.lacksIDs(q):
			s.readUpTo(q, oneOf(s, 1, 20), forever)
		default:
			s.log(q, "list the groups")
			s.inspectGroups(q)
		}
	}
}

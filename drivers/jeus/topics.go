package jeus

import (
	"context"
	"database/sql"

	"github.com/oneq-go/queue/driver"
)

// A topic has a destination row only while it has a subscription. Every change to its
// subscriptions increments the topic's version in the same transaction, which
// invalidates the caches of publishers.

func (s *store) Subscribe(ctx context.Context, req driver.SubscribeRequest) (result driver.SubscribeResult, err error) {
	want := req.Subscription
	err = s.writeToQueue(ctx, writeOptions{}, want.Queue, func(s *session, q destination) error {
		old, err := s.lockSubscription(ctx, want.Queue, q)
		if err != nil || old == want || old.Topic != "" && !req.Replace {
			result.Subscription = old
			return err
		}
		if old.Topic != "" {
			if err := s.unsubscribe(ctx, q, old.Topic); err != nil {
				return err
			}
		}
		t, err := s.bumpTopicVersion(ctx, want.Topic)
		if err != nil {
			return err
		}
		result.Subscription = want
		_, err = s.exec(ctx, stmt(`
			UPDATE {dsub} SET ds_valid = TRUE, ds_lvid = ds_lvid + 1, ds_client_id = ?, ds_selector = ?, dt_id = ?, dt_lvid = ?
			WHERE ds_id = ?`, want.ClientID, want.Selector, t.id, t.version, q.topicSubscriberID()))
		return err
	})
	return result, err
}

func (s *store) Unsubscribe(ctx context.Context, req driver.UnsubscribeRequest) (driver.UnsubscribeResult, error) {
	return driver.UnsubscribeResult{}, s.writeToQueue(ctx, writeOptions{}, req.Queue, func(s *session, q destination) error {
		old, err := s.lockSubscription(ctx, req.Queue, q)
		if err != nil || old.Topic != req.Topic {
			return err
		}
		return s.unsubscribe(ctx, q, old.Topic)
	})
}

func (s *store) Subscriptions(ctx context.Context, req driver.SubscriptionsRequest) (result driver.SubscriptionsResult, err error) {
	query := stmt(selectSubscriptions)
	if req.Topic != "" {
		query = stmt(selectSubscriptions+` AND t.dt_name = ?`, req.Topic)
	}
	err = s.readOnly(ctx, nil, func(s *session) (err error) {
		result.Subscriptions, err = s.subscriptions(ctx, query)
		return err
	})
	return result, err
}

const selectSubscriptions = `
	SELECT t.dt_name, s.ds_name, s.ds_selector, s.ds_client_id
	FROM {dsub} s JOIN {dest} t ON t.dt_id = s.dt_id
	WHERE s.ds_valid AND t.dt_queue = FALSE`

func (s *session) subscriptions(ctx context.Context, query statement) (found []driver.Subscription, err error) {
	err = s.queryEach(ctx, query, func(rows *sql.Rows) error {
		var sub driver.Subscription
		err := rows.Scan(&sub.Topic, &sub.Queue, &sub.Selector, &sub.ClientID)
		found = append(found, sub)
		return err
	})
	return found, err
}

// lockSubscription locks and returns the queue's subscription. It returns the zero
// value if the queue has none.
func (s *session) lockSubscription(ctx context.Context, name string, q destination) (driver.Subscription, error) {
	var valid bool
	lock := stmt(`SELECT ds_valid FROM {dsub} WHERE ds_id = ? {for update}`, q.topicSubscriberID())
	found, err := s.queryOne(ctx, lock, &valid)
	if err == nil && !found {
		// A partial restore can lose the subscriber rows. Recreate them, or the queue
		// could never be dropped.
		if err = s.addSubscriberRows(ctx, name, q); err == nil {
			_, err = s.queryOne(ctx, lock, &valid)
		}
	}
	if err != nil || !valid {
		return driver.Subscription{}, err
	}
	subs, err := s.subscriptions(ctx, stmt(selectSubscriptions+` AND s.ds_id = ?`, q.topicSubscriberID()))
	if err != nil || len(subs) == 0 {
		return driver.Subscription{}, err
	}
	return subs[0], nil
}

// unsubscribe removes a subscription that the session has locked. It deletes the topic
// if that was its last subscription.
func (s *session) unsubscribe(ctx context.Context, q destination, topic string) error {
	t, err := s.bumpTopicVersion(ctx, topic)
	if err != nil {
		return err
	}
	_, err = s.exec(ctx, stmt(`
		UPDATE {dsub} SET ds_valid = FALSE, ds_lvid = ds_lvid + 1, dt_id = 0, dt_lvid = 0 WHERE ds_id = ?`, q.topicSubscriberID()))
	if err != nil {
		return err
	}
	others, err := queryColumn[int64](ctx, s, stmt(`SELECT ds_id FROM {dsub} WHERE dt_id = ? LIMIT 1`, t.id))
	if err != nil || len(others) > 0 {
		return err
	}
	s.topics.Delete(topic)
	return s.execAll(ctx, stmt(`DELETE FROM {dest} WHERE dt_name = ? AND dt_queue = FALSE`, topic))
}

// bumpTopicVersion increments a topic's version, or creates the topic. Either way it
// locks the topic's row, which serializes changes to the topic.
func (s *session) bumpTopicVersion(ctx context.Context, name string) (destination, error) {
	for {
		n, err := s.exec(ctx, stmt(`UPDATE {dest} SET dt_lvid = dt_lvid + 1 WHERE dt_name = ? AND dt_queue = FALSE`, name))
		if err != nil {
			return destination{}, err
		}
		if n > 0 {
			t, _, err := s.findTopic(ctx, name)
			return t, err
		}
		if t, added, err := s.addDestination(ctx, name, false); added || err != nil {
			return t, err
		}
	}
}

func (s *session) findTopic(ctx context.Context, name string) (t destination, found bool, err error) {
	if !s.HasRowSecurity {
		found, err = s.queryOne(ctx, stmt(`SELECT dt_id, dt_lvid FROM {dest} WHERE dt_name = ? AND dt_queue = FALSE`, name), &t.id, &t.version)
		return t, found, err
	}
	// Check row-level security too. If a policy hid the topic, a Publish would succeed
	// and store nothing.
	var rowSecurityOn bool
	_, err = s.queryOne(ctx, stmt(`
		SELECT COALESCE(dt_id, 0), COALESCE(dt_lvid, 0), {row security}
		FROM (SELECT) always LEFT JOIN {dest} ON dt_name = ? AND dt_queue = FALSE`, name), &t.id, &t.version, &rowSecurityOn)
	if err == nil && rowSecurityOn {
		err = s.checkPolicies(ctx)
	}
	return t, t.id != 0, err
}

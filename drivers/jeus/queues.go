package jeus

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/oneq-go/queue/driver"
)

func (s *store) Create(ctx context.Context, req driver.CreateRequest) (driver.CreateResult, error) {
	// Check first, so that creating a queue that exists takes no lock.
	var queues destinations
	err := s.readOnly(ctx, nil, func(s *session) (err error) {
		queues, err = s.findQueues(ctx, "", []string{req.Queue})
		return err
	})
	if err == nil && req.DryRun {
		err = s.checkMaySend(ctx, len(queues) > 0)
	}
	if err != nil || req.DryRun || len(queues) > 0 {
		return driver.CreateResult{}, err
	}
	return driver.CreateResult{}, s.write(ctx, writeOptions{}, func(s *session, _ destinations) error {
		q, added, err := s.addDestination(ctx, req.Queue, true)
		if err != nil || !added {
			return err
		}
		return s.addSubscriberRows(ctx, req.Queue, q)
	})
}

// addSubscriberRows inserts the queue's two subscriber rows, skipping any that exists.
func (s *session) addSubscriberRows(ctx context.Context, name string, q destination) error {
	// The empty strings are passed as arguments, because MariaDB's EMPTY_STRING_IS_NULL
	// mode would turn the literal '' into NULL.
	_, err := s.exec(ctx, stmt(`
		INSERT {ignore} INTO {dsub} (ds_id, ds_client_id, ds_name, ds_selector, ds_valid, ds_lvid, dt_id, dt_lvid, ds_total)
		VALUES (?, ?, ?, ?, TRUE, 1, ?, ?, 0), (?, ?, ?, ?, FALSE, 0, 0, 0, 0) {on conflict do nothing}`,
		q.directSubscriberID(), "", name, "", q.id, q.archiveVersion()+1, q.topicSubscriberID(), "", name, ""))
	return err
}

func (s *store) List(ctx context.Context, _ driver.ListRequest) (result driver.ListResult, err error) {
	err = s.readOnly(ctx, nil, func(s *session) error {
		result.Queues = nil
		return s.queryEach(ctx, stmt(`SELECT dt_name, {dt_object} FROM {dest} WHERE dt_queue AND dt_valid`), func(rows *sql.Rows) error {
			var (
				name   string
				object []byte
				a      attributes
			)
			if err := rows.Scan(&name, &object); err != nil {
				return err
			}
			if err := json.Unmarshal(object, &a); err != nil {
				return fmt.Errorf("the destination row of queue %q is damaged: %w", name, err)
			}
			result.Queues = append(result.Queues, driver.QueueInfo{Name: name, CreatedAt: timeOf(a.CreatedAt)})
			return nil
		})
	})
	return result, err
}

// Drop frees the queue's name at once. The destination row is renamed to a name that is
// invalid for callers, and stays until the queue's last message is swept.
func (s *store) Drop(ctx context.Context, req driver.DropRequest) (driver.DropResult, error) {
	var dropped string
	err := s.lockExclusive(ctx, req.Queue, func(s *session, q destination) error {
		old, err := s.lockSubscription(ctx, req.Queue, q)
		if err == nil && old.Topic != "" {
			err = s.unsubscribe(ctx, q, old.Topic)
		}
		if err != nil {
			return err
		}
		dropped = "#" + strconv.FormatInt(q.id, 10)
		_, err = s.exec(ctx, stmt(`
			UPDATE {dest} SET dt_valid = FALSE, dt_lvid = dt_lvid + 1, dt_name = ?
			WHERE dt_name = ? AND dt_queue = TRUE`, dropped, req.Queue))
		return err
	})
	if err == nil {
		s.cursors.remove(req.Queue)
		s.sweepNow(ctx, dropped)
		if err := s.side.Dropped(ctx, req.Queue); err != nil && ctx.Err() == nil {
			s.logger.WarnContext(ctx, "oneq: the queue is dropped, but its records, keys and groups still take up space", "queue", req.Queue, "error", err)
		}
	}
	return driver.DropResult{}, err
}

package storemove

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine"
	"github.com/oneq-go/queue/internal/engine/rate"
	"github.com/oneq-go/queue/internal/engine/schedule"
	"github.com/oneq-go/queue/internal/engine/settings"
)

// copySettings copies the settings, the metadata, and any record that a later release has added.
func (m queueMove) copySettings(ctx context.Context) error {
	records, err := m.source.Records(ctx)
	if err != nil {
		return err
	}
	for _, r := range records {
		if schedule.IsRecord(r) || !worthMoving(r) {
			continue
		}
		copied, err := m.addRecord(ctx, r.Name, r.Value)
		if err != nil {
			return err
		}
		m.res.Configured = m.res.Configured || copied && r.Name == driver.SettingsRecord
	}
	return nil
}

// worthMoving reports whether a record holds anything that the destination needs.
func worthMoving(r driver.Record) bool {
	return r.Name != rate.Record && string(r.Value) != settings.None
}

// checkSchedules refuses a schedule whose name the destination uses for a different one, since
// one of the two would be lost.
func checkSchedules(ctx context.Context, source, destination *engine.Queue) error {
	ours, err := source.Schedules(ctx)
	if err != nil || len(ours) == 0 {
		return err
	}
	theirs, err := destination.Schedules(ctx)
	if err != nil {
		return fmt.Errorf("destination: %w", err)
	}
	for _, s := range ours {
		if slices.ContainsFunc(theirs, func(t schedule.Schedule) bool {
			return t.Name == s.Name && (t.Cron != s.Cron || t.Zone != s.Zone || !reflect.DeepEqual(t.Message, s.Message))
		}) {
			return fmt.Errorf("%w: queue %q has a different schedule %q in the destination: unschedule it on one side", driver.ErrInvalid, source.Name, s.Name)
		}
	}
	return nil
}

// addRecord stores a record in the destination, unless that has one of this name.
func (m queueMove) addRecord(ctx context.Context, name string, value []byte) (added bool, _ error) {
	err := m.destination.UpdateRecord(ctx, "move", name, func(old driver.Record, _ time.Time) ([]byte, error) {
		if added = old.Version == 0; added {
			return value, nil
		}
		return old.Value, nil
	})
	if err == nil {
		err = m.destination.Flush(ctx)
	}
	if err != nil {
		return false, fmt.Errorf("destination: %w", err)
	}
	return added, nil
}

func (m queueMove) moveSchedules(ctx context.Context) error {
	records, err := m.source.Records(ctx)
	if err != nil {
		return err
	}
	for _, r := range records {
		if schedule.IsRecord(r) {
			if err := m.moveSchedule(ctx, r.Name); err != nil {
				return err
			}
		}
	}
	return nil
}

// moveSchedule stops a schedule in the source, stores it in the destination, and then removes it,
// so that no tick is sent by both. If it is interrupted, the next Move finishes it.
func (m queueMove) moveSchedule(ctx context.Context, name string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := engine.WithGrace(ctx)
	defer cancel()
	var running []byte
	setMoving := func(moving bool) error {
		return m.source.UpdateRecord(ctx, "move", name, func(old driver.Record, _ time.Time) (_ []byte, err error) {
			if running = nil; old.Version == 0 {
				return nil, nil
			}
			s, err := schedule.Decode(old)
			if err != nil {
				return nil, err
			}
			s.Moving = false
			if running, err = s.Encode(); err != nil {
				return nil, err
			}
			s.Moving = moving
			return s.Encode()
		})
	}
	if err := setMoving(true); err != nil || running == nil {
		return err
	}
	if _, err := m.addRecord(ctx, name, running); engine.IsPermanent(err) {
		return errors.Join(err, setMoving(false))
	} else if err != nil {
		return fmt.Errorf("%s is stopped until the move is run again: %w", name, err)
	}
	err := m.source.UpdateRecord(ctx, "move", name, func(driver.Record, time.Time) ([]byte, error) { return nil, nil })
	if err == nil {
		m.res.Schedules++
	}
	return err
}

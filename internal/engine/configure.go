package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine/settings"
	"github.com/oneq-go/queue/internal/limits"
)

// MetadataRecord is the name of the record that holds a queue's metadata, as a JSON object.
const MetadataRecord = "metadata"

var errNoChange = fmt.Errorf("%w: the function that makes the change is nil", driver.ErrInvalid)

// Settings returns the queue's settings as they are stored now.
func (q *Queue) Settings(ctx context.Context) (settings.Settings, error) {
	return CallOutsideTx(ctx, q, "settings", func() (settings.Settings, error) {
		r, _, err := q.fetchRecord(ctx, driver.SettingsRecord)
		if err != nil {
			return settings.Settings{}, err
		}
		return settings.Decode(r.Value)
	})
}

// Configure changes the queue's settings, as the operation op.
func (q *Queue) Configure(ctx context.Context, op string, change func(*settings.Settings)) error {
	return q.UpdateRecord(ctx, op, driver.SettingsRecord, func(old driver.Record, _ time.Time) ([]byte, error) {
		if change == nil {
			return nil, errNoChange
		}
		s, err := settings.Decode(old.Value)
		if err != nil {
			return nil, err
		}
		change(&s)
		if s, err = settings.Checked(s); err != nil {
			return nil, err
		}
		if err := Require(s.GroupConcurrency <= 1 || q.HasGroups(), "ordered groups"); err != nil {
			return nil, err
		}
		return settings.Encode(s, old.Value)
	})
}

// Metadata returns the queue's metadata, which is never nil.
func (q *Queue) Metadata(ctx context.Context) (map[string]string, error) {
	return CallOutsideTx(ctx, q, "metadata", func() (map[string]string, error) {
		r, _, err := q.fetchRecord(ctx, MetadataRecord)
		if err != nil {
			return nil, err
		}
		return decodeMetadata(r.Value)
	})
}

// EditMetadata changes the queue's metadata.
func (q *Queue) EditMetadata(ctx context.Context, change func(map[string]string) error) error {
	return q.UpdateRecord(ctx, "edit metadata", MetadataRecord, func(old driver.Record, _ time.Time) ([]byte, error) {
		if change == nil {
			return nil, errNoChange
		}
		metadata, err := decodeMetadata(old.Value)
		if err != nil {
			return nil, err
		}
		if err := change(metadata); err != nil || len(metadata) == 0 {
			return nil, err
		}
		for key, value := range metadata {
			if !isText(key) || !isText(value) {
				return nil, fmt.Errorf("%w: metadata %.64q is not UTF-8 without NUL", driver.ErrInvalid, key)
			}
		}
		value, err := json.Marshal(metadata)
		if len(value) > limits.Record {
			return nil, fmt.Errorf("%w: the metadata takes %d bytes as JSON, over the limit of 256 KiB", driver.ErrTooLarge, len(value))
		}
		return value, err
	})
}

func decodeMetadata(value []byte) (map[string]string, error) {
	var metadata map[string]string
	if len(value) > 0 {
		if err := json.Unmarshal(value, &metadata); err != nil {
			return nil, fmt.Errorf("%w: the stored metadata cannot be read: %w", driver.ErrFormat, err)
		}
	}
	if metadata == nil {
		metadata = map[string]string{}
	}
	return metadata, nil
}

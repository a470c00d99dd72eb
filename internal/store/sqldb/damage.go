package sqldb

import (
	"context"
	"fmt"
	"log/slog"
)

// LeaveOut logs a damaged message that a Read or Peek skips. It returns the error that the
// call should report if it finds no valid message.
func LeaveOut(ctx context.Context, logger *slog.Logger, queue string, id int64, damage error) error {
	logger.ErrorContext(ctx, "oneq: a damaged message is left out",
		slog.String("queue", queue), slog.Int64("id", id), slog.Any("error", damage))
	return fmt.Errorf("message %d is damaged: %w", id, damage)
}

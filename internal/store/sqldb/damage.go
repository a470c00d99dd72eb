package sqldb

import (
	"context"
	"fmt"
	"log/slog"
)

// LeaveOut logs a damaged message that a Read or Peek passes over. It returns
// the error for a call that finds no sound message besides.
func LeaveOut(ctx context.Context, logger *slog.Logger, queue string, id int64, damage error) error {
	logger.ErrorContext(ctx, "oneq: a damaged message is left out",
		slog.String("queue", queue), slog.Int64("id", id), slog.Any("error", damage))
	return fmt.Errorf("message %d is damaged: %w", id, damage)
}

package sqlite

import (
	"context"
	"database/sql/driver"
	"errors"
	"log/slog"
	"path/filepath"

	"github.com/oneq-go/queue/internal/store/diskfree"
)

// reserveConnector opens a database on a full disk. The first connection has to
// create the -shm file even to read, so it may need the reserve file's space.
type reserveConnector struct {
	driver.Connector
	path string
}

func (c reserveConnector) Connect(ctx context.Context) (driver.Conn, error) {
	// SQLite keeps its other files beside the target of a link, and so does the driver.
	path, err := filepath.EvalSymlinks(c.path)
	if err != nil || diskfree.FileSize(path+"-shm") >= walIndexBlock {
		return c.Connector.Connect(ctx)
	}
	file := diskfree.ReserveFor(path)
	released, releaseErr := file.ReleaseIfFull()
	if released {
		slog.WarnContext(ctx, "oneq: the disk is full, so the reserve file was removed to let the queues drain", "file", string(file))
	}
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, errors.Join(err, releaseErr)
	}
	return conn, nil
}

// walIndexBlock is the least size of a -shm file that is in use.
const walIndexBlock = 32 << 10

package sqlite

import (
	"context"
	"database/sql/driver"
	"errors"
	"log/slog"
	"path/filepath"

	"github.com/oneq-go/queue/internal/store/diskfree"
)

// reserveConnector lets a database open on a full disk. The first connection must
// create the -shm file even to read, so the connector deletes the reserve file if that
// space is needed.
type reserveConnector struct {
	driver.Connector
	path string
}

func (c reserveConnector) Connect(ctx context.Context) (driver.Conn, error) {
	// If the path is a symbolic link, the -shm file and the reserve file are beside the
	// link's target.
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

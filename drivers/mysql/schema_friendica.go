package mysql

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/friendica"
)

const sideTableKey = `FOREIGN KEY (id) REFERENCES workerqueue (id) ON DELETE CASCADE`

var friendicaSchema = []tableDef{
	{"workerqueue", friendica.WorkerQueue},

	// The side table holds the data that workerqueue has no columns for. Its row is deleted
	// with the job's row. next_try is a copy of the job's next_try as this driver last wrote
	// it. While the two are equal, Friendica has not deferred the job, so token and visible_at
	// are valid.
	{"oneq_friendica", `(
		id         INT UNSIGNED NOT NULL PRIMARY KEY,
		headers    MEDIUMBLOB,
		read_count BIGINT NOT NULL DEFAULT 0,
		token      BIGINT NOT NULL DEFAULT 0,
		next_try   DATETIME,
		visible_at DATETIME(6),
		` + sideTableKey + `
	)` + tableOptions},
}

// inspectFriendica returns an ErrFormat if workerqueue lacks a column, an index or the
// AUTO_INCREMENT that the driver's statements rely on.
func inspectFriendica(t *storedTable) error {
	lacks := func(part, remedy string) error {
		return fmt.Errorf("%w: table workerqueue has no %s, so it is not that of a current Friendica%s", driver.ErrFormat, part, remedy)
	}
	for _, name := range []string{"id", "command", "parameter", "priority", "created", "pid", "executed", "next_try", "retrial", "done"} {
		c, has := t.columns[name]
		if (name == "command" || name == "parameter") && c.charset != "utf8mb4" {
			return lacks("column "+name+" in utf8mb4", "")
		} else if !has {
			return lacks("column "+name, "")
		}
	}
	for _, m := range indexPattern.FindAllStringSubmatch(friendica.WorkerQueue, -1) {
		name := cmp.Or(m[2], "PRIMARY")
		if t.indexes[name] == "" && slices.Contains([]string{"PRIMARY", "done_command_parameter", "done_priority_next_try", "done_executed"}, name) {
			return lacks("index "+name, ". If it is, run: ALTER TABLE workerqueue ADD "+m[1])
		}
	}
	if !strings.Contains(t.columns["id"].extra, "auto_increment") {
		return lacks("AUTO_INCREMENT", ". If it is, run: SET foreign_key_checks = 0; ALTER TABLE workerqueue MODIFY id INT UNSIGNED NOT NULL AUTO_INCREMENT")
	}
	return nil
}

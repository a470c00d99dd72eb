// Package friendica holds the definition of Friendica's job table, for the MySQL
// driver and for the benchmarks that compare it with others on that table.
package friendica

// WorkerQueue is the text that follows CREATE TABLE workerqueue. It has exactly the columns
// and indexes of Friendica 2024.09, because Friendica's updater reverts any difference from
// its own definition.
const WorkerQueue = `(
	id        INT UNSIGNED NOT NULL AUTO_INCREMENT,
	command   VARCHAR(100),
	parameter MEDIUMTEXT,
	priority  TINYINT UNSIGNED NOT NULL DEFAULT 0,
	created   DATETIME NOT NULL DEFAULT '0001-01-01 00:00:00',
	pid       INT UNSIGNED NOT NULL DEFAULT 0,
	executed  DATETIME NOT NULL DEFAULT '0001-01-01 00:00:00',
	next_try  DATETIME NOT NULL DEFAULT '0001-01-01 00:00:00',
	retrial   TINYINT NOT NULL DEFAULT 0,
	done      BOOLEAN NOT NULL DEFAULT 0,
	PRIMARY KEY (id),
	KEY command (command),
	KEY done_command_parameter (done, command, parameter(64)),
	KEY done_executed (done, executed),
	KEY done_priority_retrial_created (done, priority, retrial, created),
	KEY done_priority_next_try (done, priority, next_try),
	KEY done_pid_next_try (done, pid, next_try),
	KEY done_pid_retrial (done, pid, retrial),
	KEY done_pid_priority_created (done, pid, priority, created)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_general_ci`

// Package format encodes and decodes the keys and values that the datastore
// driver stores. It does no I/O.
//
// A record is one key with its value. There are these kinds:
//
//   - The head lists the queues, and the numbers of the records that are in use.
//   - A segment holds the frames of up to 512 messages of one queue. A frame is
//     the part of a message that never changes, such as its body.
//   - An index record holds the visibility times and read counts of the messages
//     of one segment that are still queued, and their notes, groups and keys.
//   - An archive record holds archived messages.
//   - A named record holds one driver.Record, such as a queue's settings.
//   - A timed record holds keys that have a window, and holds on groups.
//   - A log record holds changes made since the last checkpoint. A large one
//     keeps its beginning in part records.
//
// Named records, timed records, groups and keys need [VersionExtended]. Notes do not,
// because they are written where a reader that knows nothing of them skips them. Any other
// change to an encoding needs a new version. docs/reference/stored-formats.md describes the format.
package format

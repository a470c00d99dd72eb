// Package format encodes and decodes the keys and values that the datastore
// driver stores. It does no I/O.
//
// A record is one key with its value. There are these kinds:
//
//   - The head lists the queues, and the numbers of the records that are in use.
//   - A segment holds the frames of up to 512 messages of one queue. A frame is
//     the part of a message that never changes, such as its body.
//   - An index record holds the visibility times and read counts of the messages
//     of one segment that are still queued.
//   - An archive record holds archived messages.
//   - A log record holds changes made since the last checkpoint. A large one
//     keeps its beginning in part records.
//
// A change to any encoding here needs a new [Version]. docs/drivers/datastore.md
// describes the format.
package format

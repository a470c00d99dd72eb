package queue

import (
	"context"
	"time"

	"github.com/oneq-go/queue/internal/engine/schedule"
)

// Schedule sends a message at each tick of a cron line. It is stored with its queue. Any
// client that reads the queue sends the ticks, and so does [Client.Upkeep]. Each tick is sent
// once however many there are, and ticks that were missed while there was none collapse into one.
type Schedule struct {
	// Name is 1 to 100 of A-Z, a-z, 0-9 and _.:-. A queue has up to 200 schedules.
	Name string
	// Cron is five fields such as "0 3 * * *", a word such as "@daily", or an interval of a
	// second or more such as "@every 90s". It runs by the store's clock. On the days that clocks
	// change, a fixed time runs once.
	Cron string
	// Zone is an IANA name such as "Europe/Berlin". Empty means UTC. Import time/tzdata in
	// programs that run on a machine with no zone database.
	Zone string
	// Message is sent at each tick. Its body may be about 190 KiB. With a Key, a tick is
	// skipped while the last one's message is still in the queue.
	Message Outgoing
	// Last is when the last tick was sent, and Next is when the next is due. [Queue.Schedules]
	// sets them, and [Queue.Schedule] ignores them. Last is zero before the first tick, and Next
	// while a [Client.Move] that was interrupted has the schedule stopped.
	Last, Next time.Time
}

// Schedule stores a schedule, in place of any other of its name. Storing the same one again
// changes nothing, so a program can declare its schedules each time that it starts.
func (q *Queue) Schedule(ctx context.Context, s Schedule) error {
	return q.engine.Schedule(ctx, schedule.Schedule{Name: s.Name, Cron: s.Cron, Zone: s.Zone, Message: schedule.Message(s.Message)})
}

// Unschedule removes a schedule, if there is one. The messages that it has sent stay.
func (q *Queue) Unschedule(ctx context.Context, name string) error {
	return q.engine.Unschedule(ctx, name)
}

// Schedules returns the queue's schedules, by name.
func (q *Queue) Schedules(ctx context.Context) ([]Schedule, error) {
	stored, err := q.engine.Schedules(ctx)
	var all []Schedule
	for _, s := range stored {
		if s.Moving {
			s.Next = time.Time{}
		}
		all = append(all, Schedule{Name: s.Name, Cron: s.Cron, Zone: s.Zone, Message: Outgoing(s.Message), Last: s.Last.UTC(), Next: s.Next.UTC()})
	}
	return all, err
}

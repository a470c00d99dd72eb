package dashboard

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/oneq-go/queue"
)

// packIDs writes rising IDs briefly enough for a form: each as its distance from the one before.
func packIDs(ids []int64) string {
	gaps, last := make([]string, len(ids)), int64(0)
	for i, id := range ids {
		gaps[i], last = strconv.FormatInt(id-last, 36), id
	}
	return strings.Join(gaps, ".")
}

func unpackIDs(text string) (ids []int64, _ error) {
	if text == "" {
		return nil, nil
	}
	var last int64
	for gap := range strings.SplitSeq(text, ".") {
		n, err := strconv.ParseInt(gap, 36, 64)
		if err != nil || last+n <= last {
			return nil, refuse(http.StatusBadRequest, "The list of confirmed messages is malformed.")
		}
		last += n
		ids = append(ids, last)
	}
	return ids, nil
}

// jobMemory keeps how far the latest jobs have got. A reload, a second click or a lost answer
// repeats the form of a step that was made, and must not repeat the step.
type jobMemory struct {
	jobs *lru.Cache[jobKey, *jobProgress]
}

type jobKey struct {
	token, queue, verb string
	// The viewer may go back to the confirmation and give another delay.
	delay time.Duration
}

type jobProgress struct {
	// mu is held during a step.
	mu                      sync.Mutex
	after, changed, skipped int64
	done                    bool
}

func newJobMemory() jobMemory {
	jobs, _ := lru.New[jobKey, *jobProgress](1024) // It fails only if the size is not positive.
	return jobMemory{jobs}
}

// advance brings a job up to date and, unless it is done, calls step to take it further.
func (m jobMemory) advance(j *job, step func() (done bool, _ error)) (done bool, err error) {
	if j.Token == "" {
		return step()
	}
	p := &jobProgress{}
	if known, found, _ := m.jobs.PeekOrAdd(jobKey{j.Token, j.Search.Queue, j.Verb.Name, j.delay}, p); found {
		p = known
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	// The form is ahead if another copy of the dashboard took the last step.
	if p.done || p.after > j.Search.After {
		j.Search.After, j.Changed, j.Skipped = p.after, p.changed, p.skipped
	}
	if !p.done {
		p.done, err = step()
		p.after, p.changed, p.skipped = j.Search.After, j.Changed, j.Skipped
	}
	return p.done, err
}

// createdAt returns when a queue was created, in microseconds, or zero if that is unknown.
func createdAt(ctx context.Context, c *queue.Client, name string) (int64, error) {
	infos, err := c.List(ctx)
	for _, info := range infos {
		if info.Name == name {
			return max(0, info.CreatedAt.UnixMicro()), nil
		}
	}
	return 0, err
}

var errNewQueue = refuse(http.StatusConflict, "The queue was emptied or dropped after you were asked to confirm. Its new messages were left alone.")

// noteQueue records in a job which queue of its name it is for.
func (r *request) noteQueue(j *job) (err error) {
	j.Asked = time.Now().UnixMicro()
	j.Created, err = use(r, r.reads.created.get(r.r.Context(), r.queue.Name()))
	return err
}

// checkQueue refuses a queue that was created again, since it gives the old IDs to other messages.
// Neither time alone tells: the store's clock may differ from ours, and where a store keeps no
// time of creation, a queue has that of its oldest message.
func (r *request) checkQueue(ctx context.Context, j job) error {
	if j.Asked == 0 {
		return nil
	}
	created, err := createdAt(ctx, r.client, r.queue.Name())
	if err == nil && created != j.Created && created >= j.Asked {
		return errNewQueue
	}
	return err
}

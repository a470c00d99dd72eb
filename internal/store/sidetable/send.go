package sidetable

import (
	"context"
	"slices"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/keyplan"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// Needed reports whether a request uses the side tables, and so must go to [Tables.Send].
func Needed(req driver.SendRequest) bool { return featuresOfSend(req) != 0 }

func featuresOfSend(req driver.SendRequest) Feature {
	f := FeaturesOf(req.Messages)
	if req.Swap != nil {
		f |= Records
	}
	if len(req.HoldKeys) > 0 {
		f |= Keys
	}
	return f
}

// Send does the whole of [driver.Driver.Send].
func (t *Tables) Send(ctx context.Context, req driver.SendRequest) (result driver.SendResult, err error) {
	opts := TxOptions{Queue: req.Queue, Caller: req.Tx, Sends: len(req.Messages) > 0, NoWait: req.NoWait}
	if req.Swap != nil {
		ctx, opts.Caller = t.beside(ctx, req.Tx)
		defer t.recordsChanged(req.Queue)
	}
	if err := t.Prepare(ctx, opts.Caller, featuresOfSend(req)); err != nil {
		return result, sqldb.NotStored(err)
	}
	sender, triesNewKeys := t.host.(NewKeySender)
	if triesNewKeys {
		if ids, err := t.sendWithNewKeys(ctx, sender, req); len(ids) > 0 || err != nil {
			return driver.SendResult{IDs: ids, Duplicate: make([]bool, len(ids))}, err
		}
	}
	err = Optimistically(opts.Caller, func(optimistic bool) error {
		return t.host.Transact(ctx, opts, func(tx *Tx) (err error) {
			// Only MySQL's optimistic transactions allow for keys that have rows.
			tx.Optimistic = optimistic && (t.isMySQL() || !triesNewKeys)
			result, err = tx.sendRequest(ctx, req)
			return err
		})
	})
	return result, err
}

func (tx *Tx) sendRequest(ctx context.Context, req driver.SendRequest) (result driver.SendResult, err error) {
	if len(req.HoldKeys) > 0 {
		return result, tx.holdKeys(ctx, req.HoldKeys)
	}
	if req.Swap != nil {
		if swapped, err := tx.swap(ctx, req.Swap); !swapped || err != nil {
			return result, err
		}
	}
	result, err = tx.Send(ctx, req.Messages)
	result.Swapped = req.Swap != nil
	return result, err
}

// Send stores messages in the transaction's queue, with their keys and groups.
func (tx *Tx) Send(ctx context.Context, msgs []driver.Outgoing) (driver.SendResult, error) {
	p, err := tx.PlanSend(ctx, msgs)
	if err != nil {
		return driver.SendResult{}, err
	}
	var ids []int64
	if len(p.Store) > 0 {
		if ids, err = tx.Messages.Insert(ctx, p.Store); err != nil {
			return driver.SendResult{}, err
		}
	}
	return p.Finish(ctx, ids)
}

// SendPlan is a [Tx.Send] in two parts, for a driver that inserts into several queues at once.
// The driver inserts Store as [Messages.Insert] would, and then calls Finish.
type SendPlan struct {
	// Store is the messages to insert, which may be none. A follower's Delay includes ParkedFor.
	Store []driver.Outgoing
	// Sources has the index in the request of each message in Store.
	Sources []int

	tx   *Tx
	keys *keyplan.Plan
	// oldMembers is the grouped messages, stored earlier, that this send replaces.
	oldMembers []int64
	// behind names the groups that had too few heads before this send.
	behind []string
}

// PlanSend locks the messages' keys and groups. For several queues, call it in the order of
// their names. It runs no statement if no message has a key or a group.
func (tx *Tx) PlanSend(ctx context.Context, msgs []driver.Outgoing) (*SendPlan, error) {
	if f := FeaturesOf(msgs); f != 0 {
		if err := tx.prepare(ctx, f); err != nil {
			return nil, err
		}
	}
	holders, err := tx.lockHolders(ctx, keyplan.Names(msgs), msgs)
	if err != nil {
		return nil, err
	}
	p := &SendPlan{tx: tx}
	p.keys = keyplan.New(msgs, func(name string) (keyplan.Holder, bool) {
		h, held := holders[name]
		return h.Holder, held
	})
	p.Store, p.Sources = p.keys.Store, p.keys.Sources
	for name := range p.keys.Takes {
		if h := holders[name]; h.grouped {
			p.oldMembers = append(p.oldMembers, h.ID)
		}
	}
	return p, p.parkFollowers(ctx)
}

// parkFollowers locks the messages' groups, and parks each message that is not to be a head.
func (p *SendPlan) parkFollowers(ctx context.Context) (err error) {
	var names []string
	for i := range p.Store {
		if name := p.Store[i].Group; name != "" {
			names = append(names, name)
		}
	}
	var vacancies map[string]int
	if len(names) > 0 && !p.tx.defersGroups() {
		if vacancies, err = p.lockGroups(ctx, sorted(names)); err != nil {
			return err
		}
	}
	for i := range p.Store {
		if m := &p.Store[i]; vacancies[m.Group] > 0 {
			vacancies[m.Group]--
		} else if m.Group != "" {
			m.Delay += ParkedFor
		}
	}
	return nil
}

// lockGroups returns how many new messages of each group can be heads at once.
func (p *SendPlan) lockGroups(ctx context.Context, names []string) (map[string]int, error) {
	tx := p.tx
	concurrency, err := tx.concurrency(ctx)
	if err != nil {
		return nil, err
	}
	// The groups of replaced messages are locked now too, to keep the order of the locks.
	if _, err := tx.lockGroupsOf(ctx, p.oldMembers, names); err != nil {
		return nil, err
	}
	fronts, err := tx.fronts(ctx, names, concurrency)
	vacancies := make(map[string]int, len(names))
	for _, name := range names {
		if front := fronts[name]; slices.ContainsFunc(front, member.needsAdvance) {
			p.behind = append(p.behind, name)
		} else {
			vacancies[name] = concurrency - len(front)
		}
	}
	return vacancies, err
}

// Finish records the keys and groups of the messages in Store, given their IDs. It returns the
// result of the whole request.
func (p *SendPlan) Finish(ctx context.Context, ids []int64) (driver.SendResult, error) {
	tx := p.tx
	taken := make([]namedRow, 0, len(p.keys.Takes))
	for name, i := range p.keys.Takes {
		taken = append(taken, takenKey(name, ids[i], p.Store[i].Key))
	}
	err := tx.writeKeys(ctx, taken)
	if err == nil {
		err = tx.join(ctx, p.Store, ids)
	}
	if err == nil {
		err = p.removeReplaced(ctx, ids)
	}
	if err == nil {
		err = tx.advance(ctx, p.behind, false)
	}
	if err == nil {
		err = tx.pruneAfterSend(ctx, len(taken))
	}
	return p.keys.Result(ids), err
}

func (p *SendPlan) removeReplaced(ctx context.Context, ids []int64) error {
	replaced := sorted(p.keys.Replaced(ids))
	if len(replaced) == 0 {
		return nil
	}
	var left []Departure
	for _, id := range p.oldMembers {
		left = append(left, Departure{ID: id})
	}
	for i, id := range ids {
		if _, gone := slices.BinarySearch(replaced, id); gone && p.Store[i].Group != "" {
			left = append(left, Departure{ID: id})
		}
	}
	if err := p.tx.Messages.Remove(ctx, replaced); err != nil {
		return err
	}
	return p.tx.Leave(ctx, left)
}

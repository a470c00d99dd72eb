package conformance

import (
	"slices"

	"github.com/oneq-go/queue/driver"
)

// rule is one checkable sentence of the contract.
type rule struct {
	name      string
	statement string
	needs     ability
	setup     setup
	run       func(*ruleRun)
}

func allRules() []rule { return slices.Concat(lightRules(), heavyRules()) }

// heavyRules returns the rules that can keep a store busy for seconds.
func heavyRules() []rule {
	return slices.Concat(sizeRules, limitRules, integerRules, ownershipRules, entranceRules)
}

// lightRules returns all rules but the heavy ones. The slowest sections come first,
// to keep the whole run short.
func lightRules() []rule {
	return slices.Concat(
		modelRules, consumeRules, scheduleRules, groupRules, groupTxRules, keyRules, keyTxRules, groupMoveRules,
		deliveryRules, deadlineRules, twinRules, optionalCallRules, settingsRules, upkeepRules, expiryRules, byIDRules,
		readRules, watchRules, orderRules, receiptRules, contentRules, sendRules,
		archiveRules, metricsRules, nameRules, txRules, lockRules, topicRules, deadLetterRules,
		moveRules, errorRules, closeRules, formatRules, batchingRules, atomicityRules, raceRules, cacheRules,
		historyRules, groupHistoryRules, recordRules, noteRules, stateRules, rateRules, attemptRules, copyRules, forwardRules,
	)
}

// setup says what a rule is given to start with.
type setup int

const (
	// openStore is a store, which other rules may be using, with a client on it.
	openStore setup = iota
	// ownStore is a new store, which no other rule uses, with a client on it.
	ownStore
	// twoStores is two new stores, with a client on the first.
	twoStores
	// unopenedStore is a new store, which the rule is the first to open.
	unopenedStore
	// newerStore is Harness.NewerStore, unopened.
	newerStore
)

// ability is a set of the optional things that a rule depends on.
type ability int

const (
	canWatch ability = 1 << iota
	canMove
	canTopics
	canTx
	canNoWait
	canDryRun
	canRecords
	canKeys
	canGroups
	canNotes
	canPeekExact
	canReopen
	canShare
	manyWriters
)

// lacking returns the name of one required ability that the store or its driver lacks,
// or "" if none is missing.
func (a ability) lacking(s Store, f driver.Features) string {
	for _, c := range []struct {
		ability ability
		has     bool
		name    string
	}{
		{canWatch, f.Watch, "Features.Watch"},
		{canMove, f.Move, "Features.Move"},
		{canTx, f.Tx, "Features.Tx"},
		{canTopics, f.Topics, "Features.Topics"},
		{canNoWait, f.NoWait, "Features.NoWait"},
		{canDryRun, f.DryRun, "Features.DryRun"},
		{canRecords, f.Records, "Features.Records"},
		{canKeys, f.Keys, "Features.Keys"},
		{canGroups, f.Groups, "Features.Groups"},
		{canNotes, f.Notes, "Features.Notes"},
		{canPeekExact, f.PeekExact, "Features.PeekExact"},
		{canReopen, s.Reopens, "Store.Reopens"},
		{canShare, s.Shared, "Store.Shared"},
		{manyWriters, !s.SingleWriter, "a second writer (Store.SingleWriter)"},
	} {
		if a&c.ability != 0 && !c.has {
			return c.name
		}
	}
	return ""
}

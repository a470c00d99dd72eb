package cli

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAPoisonMessageIsFoundAndHandledByID(t *testing.T) {
	s := newStore(t)
	s.fill("q", "poison\x1b[2J", "later")
	s.run("reschedule", "q", "1h", "2", "2", "9").prints("rescheduled 1 message").notes("skipped 1 ID")
	consume := s.start("consume", "q", "--min-backoff=1h", "--timeout=50ms", "--", "sleep", "60").await("handler failed")
	consume.interrupt().exits(exitDone)

	failing := s.run("peek", "q", "--state=retrying", "--json").objects(1)[0]
	if text, _ := failing["last_error"].(string); failing["id"] != 1.0 || !strings.Contains(text, "timed out after 50ms") {
		t.Errorf("got %v", failing)
	}
	if out := s.run("get", "q", "1").stdout.String(); !strings.Contains(out, "retrying") || !strings.Contains(out, `poison\x1b[2J`) || !strings.Contains(out, "timed out") {
		t.Errorf("get printed %q", out)
	}
	s.run("cancel", "q", "1", "--json").prints(`{"queue_name":"q","changed":1}`)
	s.start("get", "q", "1").exits(exitFailed).notes("no such message")
	s.run("reschedule", "q", "0", "2")
	s.run(append([]string{"archive", "q"}, s.receipts(1)...)...)
	s.start("resend", "q", "2", "1").exits(exitFailed).notes("1 is not in the archive")
	s.run("resend", "q", "2", "--json").prints(`{"queue_name":"q","archived_id":2,"id":3}`)
	s.wantBodies("q", "later")
}

func TestSendAndPublishReportADuplicate(t *testing.T) {
	s := newStore(t)
	s.run("subscribe", "t", "q")
	s.run("send", "q", "first", "--key=k")
	s.run("send", "q", "second", "--key=k", "--json").prints(`{"queue_name":"q","id":1,"duplicate":true}`)
	s.run("publish", "t", "third", "--key=k", "--json").prints(`{"topic":"t","published":0,"subscriptions":1,"duplicate":true}`)
	s.run("publish", "t", "fourth", "--key=other", "--json").prints(`{"topic":"t","published":1,"subscriptions":1,"duplicate":false}`)
	s.run("publish", "unheard", "fifth", "--key=k", "--json").prints(`{"topic":"unheard","published":1,"subscriptions":0,"duplicate":false}`)
	s.wantBodies("q", "first", "fourth")
}

func TestSettingsChangeOnlyWhatTheFlagsName(t *testing.T) {
	s := newStore(t)
	s.fill("q", "a")
	s.run("pause", "q").prints("paused queue q")
	s.run("settings", "q", "--rate=100/s", "--ttl=1h")
	s.run("settings", "q", "--archive-for=90s", "--ttl=0", "--json").
		prints(`{"queue_name":"q","paused":true,"ttl_sec":0,"archive_for_sec":90,"rate_count":100,"rate_period_sec":1,"group_concurrency":1}`)
	s.run("read", "q").prints()
	if m := s.run("metrics", "q", "--json", "--archived").objects(1)[0]; m["paused"] != true || m["archived"] != 0.0 {
		t.Errorf("got %v", m)
	}
	s.run("resume", "q", "--json").prints(`{"queue_name":"q","paused":false}`)
	s.run("settings", "q", "--rate=0").prints(
		"paused             no", "ttl                none", "archive-for        1m30s", "rate               no limit", "group-concurrency  1")
	s.run(append([]string{"archive", "q"}, s.receipts(1)...)...)
	s.run("prune", "q", "--older-than=1h").prints("pruned 0 messages from the archive of q")
	s.run("prune", "q", "--older-than=0", "--json").prints(`{"queue_name":"q","pruned":1}`)
}

func TestAScheduleTicksForACommandThatReadsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t)
		s.run("schedule", "q", "nightly", "0 3 * * *", "report", "--zone=Europe/Berlin", "--ttl=1h").notes("created queue q")
		time.Sleep(72 * time.Hour)
		s.run("read", "q", "--max=10", "--json").objects(1)
		s.run("schedules", "--json").prints(`{"queue_name":"q","name":"nightly","cron":"0 3 * * *","zone":"Europe/Berlin",` +
			`"last_tick":"2000-01-04T00:00:00Z","next_tick":"2000-01-04T02:00:00Z","priority":"normal","headers":{},"ttl_sec":3600,"body":"report"}`)
		s.run("unschedule", "q", "nightly").prints("removed schedule nightly from queue q")
		s.run("unschedule", "q", "nightly", "--json").prints(`{"queue_name":"q","name":"nightly","removed":false}`)
		s.run("schedules", "q").prints().notes("there are no schedules")
	})
}

func TestMigrateCreatesQueuesWithTheirDeadLetterQueues(t *testing.T) {
	s := newStore(t)
	s.run("migrate", "q", "--json").prints(`{"applied":[],"queues":["q","q_dead"]}`)
	s.run("list", "--json").objects(2)
}

func TestRescheduleWarnsOfAMessageThatWillExpireFirst(t *testing.T) {
	s := newStore(t)
	s.run("send", "q", "a", "--ttl=1h")
	s.run("reschedule", "q", "2h", "1").notes("message 1 expires at")
}

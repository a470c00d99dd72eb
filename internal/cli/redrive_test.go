package cli

import "testing"

func TestRedriveSaysWhatItLeaves(t *testing.T) {
	s := newStore(t)
	s.fill("q", "a", "b")
	s.consume("--until-empty --max-attempts=1", "fail").exits(exitDone)
	s.run("read", "q_dead", "--visibility=1h")
	s.run("create", "other")
	s.run("redrive", "other", "--dead-letter=q_dead", "--json").
		prints(`{"queue_name":"other","dead_letter":"q_dead","redriven":0,"left_from_other_queues":2}`).
		notes("left 2 dead letters from another queue; run oneq redrive q --dead-letter q_dead")
	s.run("redrive", "q").prints("redrove 1 message from q_dead to q").notes("left 1 dead letter in flight")
	s.run("redrive", "q", "--json").prints(`{"queue_name":"q","dead_letter":"q_dead","redriven":0,"left_in_flight":1}`)
}

func TestRedriveSaysThatTheDeadLetterQueueIsMissing(t *testing.T) {
	s := newStore(t)
	s.run("create", "q")
	s.run("redrive", "q", "--json").prints(`{"queue_name":"q","dead_letter":"q_dead","redriven":0}`).notes("q_dead does not exist")
}

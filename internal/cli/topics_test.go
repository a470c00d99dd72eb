package cli

import (
	"strings"
	"testing"
)

func TestPublishReachesTheSubscriptionsThatMatch(t *testing.T) {
	s := newStore(t)
	s.run("subscriptions").prints().notes("no subscriptions")
	s.run("publish", "orders", "early").notes("topic orders has no subscriber, so nothing is stored")
	s.run("subscribe", "orders", "audit").prints("queue audit is subscribed to topic orders")
	const big = `{"topic":"orders","queue_name":"big","selector":"total > 100","client_id":"shop"}`
	s.run("subscribe", "orders", "big", "--selector", "total > 100", "--client-id", "shop", "--json").prints(big)
	s.run("subscribe", "other", "unrelated")
	s.run("subscriptions", "orders").prints(
		"TOPIC   QUEUE  CLIENT  SELECTOR",
		"orders  audit  -       -",
		"orders  big    shop    total > 100")
	s.run("subscriptions", "--json").await(big).objects(3)

	s.run("publish", "orders", "small", "-H", "total=5").prints("published 1 message to orders, which has 2 subscriptions")
	s.pipe(strings.NewReader("a\nb\n"), "publish", "orders", "--lines", "-H", "total=500", "--json").exits(exitDone).
		prints(`{"topic":"orders","published":2,"subscriptions":2,"duplicate":false}`)

	s.run("unsubscribe", "orders", "audit", "--json").prints(`{"topic":"orders","queue_name":"audit","removed":true}`)
	s.run("unsubscribe", "orders", "audit").prints("queue audit was not subscribed to topic orders")
	s.start("subscribe", "orders", "big").exits(exitUsage)
	s.run("subscribe", "orders", "big", "--replace")
	s.run("publish", "orders", "late")
	s.wantBodies("audit", "small", "a", "b")
	s.wantBodies("big", "a", "b", "late")
	s.wantBodies("unrelated")
}

func TestAnEmptyTopicIsRefusedWithNoLineToPublish(t *testing.T) {
	newStore(t).start("publish", "", "--lines").exits(exitUsage).prints().notes("a topic name is 1 to 47")
}

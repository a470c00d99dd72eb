module example.com/boltdriver

go 1.26.0

require (
	github.com/oneq-go/queue v0.0.0
	go.etcd.io/bbolt v1.5.0
	go.uber.org/goleak v1.3.0
)

require (
	github.com/anishathalye/porcupine v1.3.1 // indirect
	github.com/netresearch/go-cron v0.15.1 // indirect
	golang.org/x/sys v0.50.0 // indirect
)

replace github.com/oneq-go/queue => ../..

//go:build !linux

package badger

// walPrimer has work to do on Linux only.
type walPrimer struct{}

func (*walPrimer) prime(string, int) {}

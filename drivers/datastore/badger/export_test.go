package badger

import ds "github.com/ipfs/go-datastore"

// SetFreeSpace makes an idle store believe that its disk has so many bytes free.
func SetFreeSpace(s ds.Batching, bytes int64) {
	s.(*store).free = func(string) int64 { return bytes }
}

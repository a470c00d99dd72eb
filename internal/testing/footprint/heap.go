// Package footprint measures memory, for tests and benchmarks.
package footprint

import "runtime"

// Heap returns the bytes of live objects.
func Heap() int64 {
	// Collect twice, because objects in a sync.Pool survive one collection.
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// Package footprint measures memory, for tests and benchmarks.
package footprint

import "runtime"

// Heap returns the bytes of live objects.
func Heap() int64 {
	// The second collection frees what the first one left in pools.
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

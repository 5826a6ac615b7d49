package quiet

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// A collector confines Go's garbage collection to the time between batches. Left
// to itself it runs on other threads during them, and slows small operations.
type collector struct {
	heap    []metrics.Sample
	limit   uint64 // bytes
	percent int    // the setting to restore
}

// between collects if enough has built up. Its first call stops automatic collection.
func (c *collector) between() (collected bool) {
	if c.heap == nil {
		c.heap, c.percent = []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}, debug.SetGCPercent(-1)
	}
	if collected = c.size() > c.limit; collected {
		runtime.GC()
		c.limit = 2*c.size() + 8<<20
	}
	return collected
}

func (c *collector) size() uint64 {
	metrics.Read(c.heap)
	return c.heap[0].Value.Uint64()
}

func (c *collector) release() {
	if c.heap != nil {
		debug.SetGCPercent(c.percent)
	}
}

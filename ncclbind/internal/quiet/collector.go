package quiet

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// A collector confines Go's garbage collection to the time between batches. Left
// to itself it runs on other threads during them, and slows small operations.
type collector struct {
	mu      sync.Mutex // release may come from any goroutine
	over    bool
	heap    []metrics.Sample
	limit   uint64 // bytes
	percent int    // the setting to restore
}

// between collects if enough has built up. Its first call stops automatic collection.
func (c *collector) between() (collected bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.over {
		return false
	}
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
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.heap != nil && !c.over {
		debug.SetGCPercent(c.percent)
	}
	c.over = true
}

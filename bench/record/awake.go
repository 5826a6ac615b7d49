package record

import (
	"context"
	"sync"
	"time"
)

// An awakeClock measures the time since this process began to run, or was last suspended along with its job.
type awakeClock struct {
	mu sync.Mutex
	// began is when the time starts, and read is when elapsed was last called.
	began, read time.Time
}

// run reads the clock often until the job ends, so that only a suspension leaves a long gap between two readings. It
// needs a goroutine of its own, since a watcher may be busy with its files for long, and be suspended meanwhile.
func (c *awakeClock) run(running context.Context) {
	for {
		c.elapsed()
		select {
		case <-running.Done():
			return
		case <-time.After(longestTick / 10):
		}
	}
}

func (c *awakeClock) elapsed() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if now.Sub(c.read) > longestTick {
		c.began = now
	}
	c.read = now
	return now.Sub(c.began)
}

package ncclbind

import (
	"fmt"
	"strings"
	"testing"

	"ncclbench/bench/backend"
	"ncclbench/bench/elem"
)

func batchOf(verb backend.Verb, iters int) backend.Batch {
	call := backend.Call{Verb: verb, To: backend.Place{Buffer: backend.Output}, Count: 4}
	return backend.Batch{Type: elem.Float32, Calls: [][]backend.Call{{call}}, Iters: iters, Aggregate: 1, Strides: 1, PerIter: true}
}

func TestBatchesOnTheStandIns(t *testing.T) {
	g := oneRank(t, false, 4096)
	t.Run("a longer batch gets more events", func(t *testing.T) {
		for _, iters := range []int{2, 5000, 3} {
			timings, err := g.Run(batchOf(backend.AllReduce, iters))
			if must(t, err); len(timings[0].Iters) != iters {
				t.Errorf("%d iterations gave %d times", iters, len(timings[0].Iters))
			}
		}
	})
	t.Run("an unknown verb fails", func(t *testing.T) {
		if _, err := g.Run(batchOf(backend.Launch+1, 1)); err == nil || !strings.Contains(err.Error(), "does not know") {
			t.Errorf("got %v", err)
		}
	})
	t.Run("an unknown feature is lacking", func(t *testing.T) {
		if g.Lacks("teleportation") == nil {
			t.Error("it is approved")
		}
		for _, name := range strings.Fields(fmt.Sprint(elem.Types(), elem.Ops())) {
			if err := g.Lacks(backend.Feature(strings.Trim(name, "[]"))); err != nil && strings.Contains(err.Error(), "does not know") {
				t.Error(err)
			}
		}
	})
}

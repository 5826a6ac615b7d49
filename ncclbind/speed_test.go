package ncclbind

import (
	"fmt"
	"math"
	"testing"
	"time"

	"ncclbench/bench/backend"
	"ncclbench/bench/elem"
	"ncclbench/bench/pattern"
)

// speedBytes is how much data the kernels are timed on.
const speedBytes = 4 << 30

// BenchmarkGPUKernels gives the kernels' bandwidth for each type, as a share of a device-to-device copy's in the same
// run, counting bytes read and written. A figure is the least among the type's streams: data that is only moved, and
// each reduction's input and result on few and on many ranks. Those named "skewed" are for data that is out of line.
func BenchmarkGPUKernels(b *testing.B) {
	g := oneRank(b, true, speedBytes+pattern.LineBytes)
	for _, typ := range elem.Types() {
		b.Run(typ.Name, func(b *testing.B) {
			copying := backend.Batch{Type: typ, Iters: 1, Aggregate: 1, Strides: 1, Calls: [][]backend.Call{{
				{Verb: backend.Copy, To: backend.Place{Buffer: backend.Output}, Count: speedBytes / typ.Size},
			}}}
			for b.Loop() {
				copied := leastSeconds(b, func() error { _, err := g.Run(copying); return err })
				b.ReportMetric(2*speedBytes/1e9/copied, "copy-GB/s")
				for prefix, offset := range map[string]int64{"": 0, "skewed-": 3 * typ.Size} {
					filled, checked := slowestStream(b, g, typ, offset)
					b.ReportMetric(copied/2/filled, prefix+"fill/copy")
					b.ReportMetric(copied/2/checked, prefix+"check/copy")
				}
			}
		})
	}
}

// slowestStream gives the most seconds that any stream of a type takes to fill, and to check, at an offset.
func slowestStream(b *testing.B, g *GPUs, typ elem.Type, offset int64) (filled, checked float64) {
	streams := []pattern.Stream{pattern.Raw(1, typ)}
	for _, op := range elem.Ops() {
		for _, ranks := range []int{6, 4096} {
			streams = append(streams, pattern.Input(1, typ, op, ranks, 5), pattern.Result(1, typ, op, ranks))
		}
	}
	for _, stream := range streams {
		s := backend.Segment{At: backend.Place{Offset: offset}, Count: speedBytes / typ.Size, Rows: 1, Stream: stream}
		filled = max(filled, leastSeconds(b, func() error { return g.Fill([][]backend.Segment{{s}}) }))
		checked = max(checked, leastSeconds(b, func() error { return checkClean(g, s) }))
	}
	return filled, checked
}

// leastSeconds times work a few times. The least time leaves out the host's pauses, such as the backend's own before
// its second batch.
func leastSeconds(b *testing.B, work func() error) float64 {
	least := math.Inf(1)
	for range 3 {
		began := time.Now()
		must(b, work())
		least = min(least, time.Since(began).Seconds())
	}
	return least
}

// checkClean checks a segment, and fails if it has a wrong element.
func checkClean(g *GPUs, s backend.Segment) error {
	verdicts, err := g.Check([][]backend.Segment{{s}})
	if err == nil && verdicts[0].Wrong > 0 {
		return fmt.Errorf("wrong data: %+v", verdicts[0])
	}
	return err
}

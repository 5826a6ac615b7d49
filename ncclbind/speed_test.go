package ncclbind

import (
	"fmt"
	"testing"
	"time"

	"ncclbench/bench/backend"
	"ncclbench/bench/elem"
	"ncclbench/bench/pattern"
)

// BenchmarkGPUKernels gives the kernels' bandwidth as a share of a device-to-device
// copy's in the same run, counting bytes read and written.
func BenchmarkGPUKernels(b *testing.B) {
	const bytes = 8 << 30
	for _, ranks := range []int{8, 4096} {
		b.Run(fmt.Sprint(ranks, "-ranks"), func(b *testing.B) {
			g := oneRank(b, true, bytes)
			segments := func(s pattern.Stream) [][]backend.Segment {
				return [][]backend.Segment{{{Count: bytes / 4, Rows: 1, Stream: s}}}
			}
			input, result := segments(pattern.Input(1, elem.Float32, elem.Sum, ranks, 5)), segments(pattern.Result(1, elem.Float32, elem.Sum, ranks))
			copying := backend.Batch{Type: elem.Float32, Iters: 1, Aggregate: 1, Strides: 1, Calls: [][]backend.Call{{
				{Verb: backend.Copy, To: backend.Place{Buffer: backend.Output}, Count: bytes / 4},
			}}}
			// The backend pauses once before its second batch, which must not count as copying.
			for range 2 {
				_, err := g.Run(copying)
				must(b, err)
			}
			var copied, filled, checked time.Duration
			timed := func(total *time.Duration, f func() error) {
				began := time.Now()
				must(b, f())
				*total += time.Since(began)
			}
			for b.Loop() {
				for _, s := range [][][]backend.Segment{input, result} {
					timed(&filled, func() error { return g.Fill(s) })
					timed(&checked, func() error {
						verdicts, err := g.Check(s)
						if err == nil && verdicts[0].Wrong > 0 {
							err = fmt.Errorf("wrong data: %+v", verdicts[0])
						}
						return err
					})
					timed(&copied, func() error { _, err := g.Run(copying); return err })
				}
			}
			b.ReportMetric(float64(4*bytes*b.N)/1e9/copied.Seconds(), "copy-GB/s")
			b.ReportMetric(copied.Seconds()/2/filled.Seconds(), "fill/copy")
			b.ReportMetric(copied.Seconds()/2/checked.Seconds(), "check/copy")
		})
	}
}

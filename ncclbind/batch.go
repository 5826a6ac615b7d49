package ncclbind

// #include "core.h"
import "C"

import (
	"slices"
	"sync/atomic"
	"unsafe"

	"ncclbench/bench/backend"
)

// A batch of operations under this size is short enough for the host's noise to show.
const shortBelow = 64 << 20

// Run runs a batch, as one call into C on each thread.
func (g *GPUs) Run(b backend.Batch) ([]backend.Timing, error) {
	if err := g.enter(); err != nil {
		return nil, err
	}
	defer g.inside.Unlock()
	timings := make([]backend.Timing, len(g.ranks))
	g.quiet.Between(b.Timed, b.Stirred)
	err := g.onThreads(func(t team) error {
		ranks := int(t.c.count)
		calls := g.stage(b, t)
		batch := C.nb_batch{
			datatype: C.int(b.Type.Code), element_size: C.int(b.Type.Size), op: C.int(b.Op),
			timed: flag(b.Timed), align: C.int(b.Align), iters: C.int(b.Iters), aggregate: C.int(b.Aggregate),
			blocking: C.int(b.Blocking), graph: C.int(b.Graph), per_iter: flag(b.PerIter), calls: C.int(len(calls)),
			stride: C.uint64_t(b.Stride), strides: C.uint64_t(b.Strides),
		}
		if ranks == g.group.Ranks {
			batch.align = -1
		}
		var iterMs []C.float
		if b.PerIter {
			iterMs = make([]C.float, ranks*b.Iters)
		}
		if b.Timed && b.Stride < shortBelow {
			g.quiet.Await()
		}
		if err := t.err(C.nb_run(t.c, &batch, unsafe.SliceData(calls), unsafe.SliceData(iterMs))); err != nil {
			return err
		}
		mine := timings[t.first:][:ranks]
		for i := range mine {
			mine[i] = backend.Timing{Total: float64(batch.total), Host: float64(batch.host)}
		}
		for i, ms := range iterMs {
			mine[i/b.Iters].Iters = append(mine[i/b.Iters].Iters, float64(ms)/1e3)
		}
		return nil
	})
	return timings, err
}

// stage readies a team's ranks for a batch, and lists their calls by stage.
func (g *GPUs) stage(b backend.Batch, t team) []C.nb_call {
	var calls []C.nb_call
	for i := range int(t.c.count) {
		local := t.first + i
		r := &g.ranks[local]
		r.scalar, r.fault = C.uint64_t(b.Type.Scalar(int(r.rank))), C.int(b.Fault(local))
		for _, c := range b.Calls[local] {
			calls = append(calls, C.nb_call{
				verb: C.int(c.Verb), rank: C.int(i), peer: C.int(c.Peer), stage: C.int(c.Stage), count: C.size_t(c.Count),
				from: C.nb_address(g.address(local, c.From)), to: C.nb_address(g.address(local, c.To)),
			})
		}
	}
	slices.SortStableFunc(calls, func(a, b C.nb_call) int { return int(a.stage - b.stage) })
	return calls
}

// Progress counts the operations that each rank has issued in the current batch.
func (g *GPUs) Progress() []int64 {
	issued := make([]int64, len(g.ranks))
	for i := range issued {
		issued[i] = atomic.LoadInt64((*int64)(unsafe.Pointer(&g.ranks[i].issued)))
	}
	return issued
}

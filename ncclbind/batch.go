package ncclbind

// #include "core.h"
import "C"

import (
	"cmp"
	"slices"
	"sync/atomic"
	"unsafe"

	"ncclbench/bench/backend"
	"ncclbench/bench/elem"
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
		var calls []C.nb_call
		for local := t.first; local < t.first+ranks; local++ {
			g.ranks[local].fault = C.int(b.Fault(local))
			calls = g.appendCalls(calls, t, local, b.Type, b.Op, b.Calls[local])
		}
		sortByStage(calls)
		batch := C.nb_batch{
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

// appendCalls adds a local rank's calls to its team's.
func (g *GPUs) appendCalls(list []C.nb_call, t team, local int, typ elem.Type, op elem.Op, calls []backend.Call) []C.nb_call {
	for _, c := range calls {
		list = append(list, C.nb_call{
			verb: C.int(c.Verb), rank: C.int(local - t.first), peer: C.int(c.Peer), stage: C.int64_t(c.Stage), count: C.size_t(c.Count),
			datatype: C.int(typ.Code), element_size: C.int(typ.Size), op: C.int(op), scalar: C.uint64_t(typ.Scalar(g.group.First + local)),
			from: C.nb_address(g.address(local, c.From)), to: C.nb_address(g.address(local, c.To)),
		})
	}
	return list
}

func sortByStage(calls []C.nb_call) {
	slices.SortStableFunc(calls, func(a, b C.nb_call) int { return cmp.Compare(a.stage, b.stage) })
}

// Progress counts the operations that each rank has issued in the current batch.
func (g *GPUs) Progress() []int64 {
	issued := make([]int64, len(g.ranks))
	for i := range issued {
		issued[i] = atomic.LoadInt64((*int64)(unsafe.Pointer(&g.ranks[i].issued)))
	}
	return issued
}

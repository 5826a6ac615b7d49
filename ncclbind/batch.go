package ncclbind

// #include "core.h"
import "C"

import (
	"cmp"
	"slices"
	"sync/atomic"
	"unsafe"

	"ncclbench/bench/backend"
)

// A batch of operations under this many bytes is short enough for the host's noise to show in its time.
const shortBatchBytes = 64 << 20

// Run runs a batch, as one call into C on each thread.
func (g *GPUs) Run(b backend.Batch) ([]backend.Timing, error) {
	if err := g.lock(); err != nil {
		return nil, err
	}
	defer g.inUse.Unlock()
	timings := make([]backend.Timing, len(g.ranks))
	g.quiet.Between(b.Timed, b.AfterIO)
	err := g.onThreads(func(t team) error { return g.runTeam(t, &b, timings[t.first:t.end()]) })
	return timings, err
}

// runTeam runs one team's part of a batch, and fills in the timing of each of the team's ranks.
func (g *GPUs) runTeam(t team, b *backend.Batch, timings []backend.Timing) error {
	var calls []C.nb_call
	// With PerStage, timedStages counts the stages in which each rank has calls.
	timedStages := make([]int, t.size())
	for local := t.first; local < t.end(); local++ {
		g.ranks[local].fault = C.int(b.Fault(local))
		calls = g.appendCalls(calls, t, local, b, b.Calls[local])
		if b.PerStage {
			timedStages[local-t.first] = countStages(b.Calls[local])
		}
	}
	sortByStage(calls)
	mostStages := slices.Max(timedStages)
	batch := batchForC(b, len(calls), mostStages)
	if t.size() == g.group.Ranks {
		batch.align = C.NB_NO_ALIGNMENT
	}
	// The core writes the times of the iterations, or of the stages, with the same room for each rank.
	room := mostStages
	if b.PerIter {
		room = b.Iters
	}
	milliseconds := make([]C.float, t.size()*room)

	if b.Timed && b.Stride < shortBatchBytes {
		g.quiet.Await()
	}
	if err := t.err(C.nb_run(t.c, &batch, unsafe.SliceData(calls), unsafe.SliceData(milliseconds))); err != nil {
		return err
	}

	for i := range timings {
		timings[i] = backend.Timing{Total: float64(batch.total), Host: float64(batch.host), Load: float64(batch.load)}
		measured := milliseconds[i*room:][:room]
		if !b.PerIter {
			measured = measured[:timedStages[i]]
		}
		for _, ms := range measured {
			timings[i].Iters = append(timings[i].Iters, float64(ms)/1e3)
		}
	}
	return nil
}

// batchForC describes a batch to the C core, given a team's number of calls and the most stages that a rank times.
func batchForC(b *backend.Batch, calls, stages int) C.nb_batch {
	return C.nb_batch{
		timed:     cBool(b.Timed),
		align:     C.int(b.Align),
		iters:     C.int(b.Iters),
		aggregate: C.int(b.Aggregate),
		blocking:  C.int(b.Blocking),
		graph:     C.int(b.Graph),
		per_iter:  cBool(b.PerIter),
		calls:     C.int(calls),
		stages:    C.int(stages),
		loads:     C.int64_t(b.Loads),
		stride:    C.uint64_t(b.Stride),
		strides:   C.uint64_t(b.Strides),
	}
}

// countStages counts the different stages in one rank's calls, which are listed by rising stage.
func countStages(calls []backend.Call) int {
	stages := 0
	for i, call := range calls {
		if i == 0 || call.Stage != calls[i-1].Stage {
			stages++
		}
	}
	return stages
}

// appendCalls adds a local rank's calls to the list of its team, in the C core's form.
func (g *GPUs) appendCalls(list []C.nb_call, t team, local int, b *backend.Batch, calls []backend.Call) []C.nb_call {
	for _, call := range calls {
		kind := b.KindOf(call)
		rankInComm := g.group.First + local
		if kind.Split > 0 {
			rankInComm = g.splits[kind.Split-1][local].Rank
		}
		from, to := g.address(local, call.From), g.address(local, call.To)
		var kernel *C.nb_kernel
		switch call.Verb {
		case backend.Put:
			// A put names the peer's memory by a window and an offset.
			to = uint64(call.To.Offset)
		case backend.Launch:
			// So does a kernel name all memory.
			from, to = uint64(call.From.Offset), uint64(call.To.Offset)
			kernel = &g.kernels[call.Kernel][local]
		}
		list = append(list, C.nb_call{
			verb:         C.int(call.Verb),
			rank:         C.int(local - t.first),
			peer:         C.int(call.Peer),
			split:        C.int(kind.Split),
			context:      C.int(call.Context),
			from_window:  C.int(call.From.Buffer),
			to_window:    C.int(call.To.Buffer),
			kernel:       kernel,
			datatype:     C.int(kind.Type.Code),
			element_size: C.int(kind.Type.Size),
			op:           C.int(kind.Op),
			scalar:       C.uint64_t(kind.Type.Scalar(rankInComm)),
			stage:        C.int64_t(call.Stage),
			from:         C.nb_address(from),
			to:           C.nb_address(to),
			count:        C.size_t(call.Count),
		})
	}
	return list
}

// sortByStage brings each stage's calls together. Within a stage, each rank's calls stay neighbours and in order.
func sortByStage(calls []C.nb_call) {
	slices.SortStableFunc(calls, func(a, b C.nb_call) int { return cmp.Compare(a.stage, b.stage) })
}

// Progress counts the operations that each rank has issued in the current batch.
func (g *GPUs) Progress() []int64 {
	issued := make([]int64, len(g.ranks))
	for local := range issued {
		issued[local] = atomic.LoadInt64(g.issuedCounter(local))
	}
	return issued
}

// issuedCounter is where the C core counts a local rank's operations. It must be read and written atomically.
func (g *GPUs) issuedCounter(local int) *int64 {
	return (*int64)(unsafe.Pointer(&g.ranks[local].issued))
}

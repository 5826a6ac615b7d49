package ncclbind

// #include "core.h"
import "C"

import (
	"unsafe"

	"ncclbench/bench/backend"
	"ncclbench/ncclbind/internal/kernels"
)

const tallyBytes = int(unsafe.Sizeof(kernels.Tally{}))

// Fill writes each rank's segments, in order.
func (g *GPUs) Fill(segments [][]backend.Segment) error {
	if err := g.lock(); err != nil {
		return err
	}
	defer g.inUse.Unlock()
	for local, t := range g.singles {
		if err := t.launch(g.ranks[local].stream, g.fills(local, segments[local])); err != nil {
			return err
		}
	}
	return g.all.wait()
}

// fills plans the writing of a rank's segments.
func (g *GPUs) fills(local int, segments []backend.Segment) (launches []kernels.Launch) {
	for _, s := range segments {
		launches = append(launches, kernels.Fill(s, g.address(local, s.At))...)
	}
	return launches
}

// checks plans the checking of a rank's segments, into the tally at an address.
func (g *GPUs) checks(local int, segments []backend.Segment, tally uint64) []kernels.Launch {
	address := func(p backend.Place) uint64 { return g.address(local, p) }
	return kernels.Check(segments, address, tally)
}

// Check counts the wrong elements in each rank's segments. Only the count, and
// the first wrong element if there is one, are copied to the host.
//
// It runs on the null stream, as nccl-tests' checks and most applications' kernels
// do. The stream matters: once a second stream has been used, each operation of a batch
// takes the GPU about 0.4 us longer.
func (g *GPUs) Check(segments [][]backend.Segment) ([]backend.Verdict, error) {
	if err := g.lock(); err != nil {
		return nil, err
	}
	defer g.inUse.Unlock()
	for local, t := range g.singles {
		if err := t.launch(nil, g.checks(local, segments[local], uint64(g.ranks[local].scratch))); err != nil {
			return nil, err
		}
	}
	verdicts := make([]backend.Verdict, len(g.ranks))
	for local, t := range g.singles {
		var tally kernels.Tally
		err := t.read(unsafe.Pointer(&tally), uint64(g.ranks[local].scratch), int64(tallyBytes))
		if err != nil {
			return nil, err
		}
		verdicts[local] = tally.Verdict(segments[local])
		// The tally is zero when it is allocated, and most checks leave it so.
		if tally == (kernels.Tally{}) {
			continue
		}
		if err := t.err(C.nb_zero(t.c, g.ranks[local].scratch, C.size_t(tallyBytes))); err != nil {
			return nil, err
		}
	}
	return verdicts, nil
}

// launch enqueues kernels on a stream of the team's first rank. A nil stream is the null stream.
func (t team) launch(stream C.nb_handle, launches []kernels.Launch) error {
	bundles := kernels.Bundles(launches)
	for i := range bundles {
		b := &bundles[i]
		status := C.nb_launch(t.c, stream, C.int(b.Kernel), C.uint(b.Blocks), kernels.BlockThreads, unsafe.Pointer(&b.Tasks))
		if err := t.err(status); err != nil {
			return err
		}
	}
	return nil
}

// read waits for the null stream of the team's first rank, and copies from the rank's device to the host.
func (t team) read(to unsafe.Pointer, from uint64, bytes int64) error {
	return t.err(C.nb_read(t.c, to, C.nb_address(from), C.size_t(bytes)))
}

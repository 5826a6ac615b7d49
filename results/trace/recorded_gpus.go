package trace

import (
	"cmp"
	"slices"

	"ncclbench/results/trace/recording"
)

// A process that drives several GPUs holds several ranks. NCCL does not tell a plugin a communicator's GPU, so this
// file works out which of the process's communicators are one rank's.

// commsByGPU sorts a process's communicators by the rank that holds them, each rank's in the order of their creation.
// The communicator of which the process has most members numbers the ranks. The members of another go where their
// streams are used already, or failing that, to the next ranks in turn.
func commsByGPU(read *recording.Recording) [][]*recording.Comm {
	siblings := siblingsOf(read.Comms)
	if len(siblings) == len(read.Comms) {
		return [][]*recording.Comm{read.Comms}
	}
	streamOf := map[*recording.Comm]uint32{}
	for i := range read.Ops {
		streamOf[read.Ops[i].Comm] = read.Ops[i].Stream
	}
	slices.SortStableFunc(siblings, func(a, b []*recording.Comm) int { return cmp.Compare(len(b), len(a)) })
	byGPU := make([][]*recording.Comm, len(siblings[0]))
	gpuOfStream := map[uint32]int{}
	next := 0
	for _, members := range siblings {
		if next+len(members) > len(byGPU) {
			next = 0
		}
		gpus := gpusByStream(members, streamOf, gpuOfStream)
		for i, comm := range members {
			gpu := next + i
			if gpus != nil {
				gpu = gpus[i]
			}
			byGPU[gpu] = append(byGPU[gpu], comm)
			if stream, isUsed := streamOf[comm]; isUsed {
				gpuOfStream[stream] = gpu
			}
		}
		next += len(members)
	}
	for _, comms := range byGPU {
		slices.SortStableFunc(comms, func(a, b *recording.Comm) int { return cmp.Compare(a.Created, b.Created) })
	}
	return byGPU
}

// siblingsOf gathers a process's members of each communicator, in the order of their ranks. A hash and a rank that come
// again are of a later communicator.
func siblingsOf(comms []*recording.Comm) [][]*recording.Comm {
	var siblings [][]*recording.Comm
	latest := map[uint64]int{}
	for _, comm := range comms {
		at, isKnown := latest[comm.Hash]
		if !isKnown || slices.ContainsFunc(siblings[at], func(c *recording.Comm) bool { return c.Rank == comm.Rank }) {
			at = len(siblings)
			siblings = append(siblings, nil)
			latest[comm.Hash] = at
		}
		siblings[at] = append(siblings[at], comm)
	}
	for _, members := range siblings {
		slices.SortFunc(members, func(a, b *recording.Comm) int { return cmp.Compare(a.Rank, b.Rank) })
	}
	return siblings
}

// gpusByStream gives the GPU of each member, if their streams are known to be on different ones, and otherwise nil.
// CUDA's default stream has the same number on every GPU.
func gpusByStream(members []*recording.Comm, streamOf map[*recording.Comm]uint32, gpuOfStream map[uint32]int) []int {
	var gpus []int
	for _, comm := range members {
		stream, isUsed := streamOf[comm]
		gpu, isKnown := gpuOfStream[stream]
		if !isUsed || !isKnown || slices.Contains(gpus, gpu) {
			return nil
		}
		gpus = append(gpus, gpu)
	}
	return gpus
}

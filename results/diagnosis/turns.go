package diagnosis

import (
	"slices"

	"ncclbench/results/trace"
)

// Processes that share a GPU run on it in turn, in a fixed order. So the same one comes last again and again, through
// no fault of its own.

const (
	// sliceMicros is about how long a GPU stays with one process, and longestRoundMicros bounds a round of all.
	sliceMicros        = 2500
	longestRoundMicros = 20e3
	// roundsWaited is for how many rounds a process may keep the others waiting.
	roundsWaited = 3
)

// turnMicrosOf gives the time for which a job's ranks may keep each other waiting just because they share a GPU, or 0.
func turnMicrosOf(job *trace.Job) float64 {
	sharers := sharersOf(job)
	if sharers == 0 {
		return 0
	}
	// Other jobs on the GPU make a round longer. A kernel that needs a second turn lasts a round at least.
	var interrupted []float64
	for _, r := range job.Ranks {
		for _, op := range r.Ops {
			if op.Micros > sliceMicros {
				interrupted = append(interrupted, float64(op.Micros))
			}
		}
	}
	round := float64(sharers * sliceMicros)
	if interrupted != nil {
		slices.Sort(interrupted)
		round = max(round, interrupted[len(interrupted)/10])
	}
	return roundsWaited * min(round, longestRoundMicros)
}

// sharersOf counts the processes that may share a GPU, or gives 0. NCCL lets them only if NCCL_HOSTID makes it take
// them for several hosts, and then a group has more hosts for NCCL than it has by name.
func sharersOf(job *trace.Job) int {
	sharers := 0
	checked := map[*trace.Group]bool{}
	for _, r := range job.Ranks {
		for _, op := range r.Ops {
			if op.Group.Nodes < 2 || checked[op.Group] {
				continue
			}
			checked[op.Group] = true
			hosts, traced := map[string]bool{}, 0
			for _, member := range op.Group.Ranks {
				if other := job.Ranks[member]; other != nil {
					hosts[other.Host] = true
					traced++
				}
			}
			if traced == len(op.Group.Ranks) && len(hosts) < op.Group.Nodes {
				sharers = max(sharers, len(job.Ranks)/len(hosts))
			}
		}
	}
	return sharers
}

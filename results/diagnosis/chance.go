package diagnosis

import (
	"math"
	"slices"

	"ncclbench/results/stats"
	"ncclbench/results/trace"
	"ncclbench/results/trace/stepfind"
)

// Among ranks whose work varies, some rank is late in a few steps by chance. This file tells how likely that is.

const (
	// maxChance is how rarely jitter alone may make some rank of a job look as late as one that is named.
	maxChance = 0.002
	// likelyChance is the chance above which lateness is put down to jitter, and is not even left open, unless it
	// costs largeCostShare of a step.
	likelyChance   = 0.05
	largeCostShare = 0.15
)

// jitterAround estimates the standard deviation of a rank's delay in a step, if it is no later than the rest of a
// group. starts are the group's stepStarts in the rank's steps.
func (l *lateness) jitterAround(r *trace.Rank, steps []stepfind.Span, group *trace.Group, starts []int64) float64 {
	// The rank's widest group tells most of how ranks vary.
	widest := group
	for _, op := range r.Ops[steps[0].First:steps[0].End] {
		if len(steps) > 1 && op.Synchronises() && len(op.Group.Ranks) > len(widest.Ranks) {
			widest = op.Group
		}
	}
	if widest != group {
		starts = stepStarts(r, steps, widest)
	}
	var times [][]float64
	for _, peer := range l.peersOf(widest) {
		if peer != r || len(widest.Ranks) == 2 {
			times = append(times, timeInNCCL(peer, widest, starts))
		}
	}
	// The delay is measured from the others' arrival, which varies too, and the more the fewer they are.
	return jitterOf(times) * math.Sqrt(1+2/float64(len(group.Ranks)))
}

// jitterOf estimates the standard deviation of a rank's arrival in a step, from the times that ranks spent in NCCL in
// each step. It goes by how the gap between two ranks changes from one step to the next, so that neither a rank that
// is always late nor a step that is slow for all adds to it. An estimate from few changes errs on the high side.
func jitterOf(ranks [][]float64) float64 {
	// An estimate from so many changes is doubled.
	const fewChanges = 12
	var changes []float64
	for k := 1; k < len(ranks); k++ {
		a, b := ranks[k-1], ranks[k]
		for step := 1; step < len(a); step++ {
			changes = append(changes, math.Abs(a[step]-b[step]-(a[step-1]-b[step-1])))
		}
	}
	if changes == nil {
		return 0
	}
	// A change is made of four times, so it spreads twice as widely as one.
	return stats.Sigma(changes) / 2 * (1 + math.Sqrt(fewChanges/float64(len(changes))))
}

// chanceOf bounds the chance that normal jitter gives any of a job's ranks delays like these, in any of its steps.
func chanceOf(delays []float64, jitter float64, steps, ranks int) float64 {
	longestFirst := slices.Sorted(slices.Values(delays))
	slices.Reverse(longestFirst)
	logLeast, logWays := 0.0, 0.0
	for i, micros := range longestFirst {
		// So many steps have a delay of at least micros, and there are so many ways to choose them.
		count := float64(i + 1)
		logWays += math.Log(float64(steps-i) / count)
		inOneStep := math.Erfc(micros/jitter/math.Sqrt2) / 2
		if count >= 2 { // one pause is no pattern
			logLeast = min(logLeast, logWays+count*math.Log(inOneStep))
		}
	}
	return math.Exp(logLeast) * float64(ranks*(len(delays)-1))
}

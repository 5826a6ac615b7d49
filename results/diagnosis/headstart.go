package diagnosis

import (
	"slices"

	"ncclbench/results/stats"
	"ncclbench/results/trace"
)

// A program that never waits for its GPU keeps any head start that it has on another rank. Its kernels then wait for
// that rank in every step, yet both go at their own pace, and the job has lost the time only once.

const (
	// minPacedSteps is how many steps it takes to tell what sets a program's pace.
	minPacedSteps = 12
	// minSteadier is how many times as steady a program's pace must be as its distance from its kernels' ends, for the
	// program to count as not waiting for them.
	minSteadier = 1.5
)

// leaveHeadStartOpen says that the ranks' waits may be no more than some ranks' head start.
func (d *Diagnosis) leaveHeadStartOpen() {
	d.leaveOpen(OpenQuestion{
		Subject: "the times",
		Summary: d.afterCallsAgree("whether a rank is late is not judged, because the program does not wait for its GPU"),
		Evidence: []string{
			"some ranks' kernels wait again and again, but all keep one pace: that may be a head start, which costs nothing",
		},
		Advice: []string{"to see a late rank, have the program wait for its GPU once in each step, as loss.item() does"},
	})
}

// othersHaveHeadStart reports whether half of a group's other members run freely, although their kernels wait for a
// rank for so many microseconds in a step. starts has the first collective of each step.
func (l *lateness) othersHaveHeadStart(late *trace.Rank, group *trace.Group, starts []int64, micros float64) bool {
	if l.job.Kind != trace.Recording {
		return false
	}
	others, free := 0, 0
	for _, peer := range l.peersOf(group) {
		if peer == late {
			continue
		}
		others++
		if runsFreely(peer, group, starts, micros) {
			free++
		}
	}
	return free > 0 && 2*free >= others
}

// runsFreely reports whether a rank's program begins its steps at a pace of its own, and does not gain on its GPU
// although that waits for so many microseconds in a step. A program that waits for its GPU, or for room in the GPU's
// queue, instead begins each step at a steady distance from the end of a kernel. All times are of the rank's own clock.
func runsFreely(r *trace.Rank, group *trace.Group, starts []int64, waitMicros float64) bool {
	var allEnds, calls, ends []float64
	for _, op := range r.Ops {
		if op.Micros == 0 {
			continue
		}
		began := float64(op.Time-r.Ops[0].Time) / 1e3
		allEnds = append(allEnds, began+float64(op.Micros))
		_, startsStep := slices.BinarySearch(starts, op.Seq)
		if startsStep && op.Group == group && op.IsCollective() {
			calls = append(calls, began-float64(op.QueuedMicros))
			ends = append(ends, began+float64(op.Micros))
		}
	}
	slices.Sort(allEnds)
	var periods, gains, sinceEnd []float64
	for step := 1; step < len(calls); step++ {
		period := calls[step] - calls[step-1]
		periods = append(periods, period)
		gains = append(gains, ends[step]-ends[step-1]-period)
		if ended, _ := slices.BinarySearch(allEnds, calls[step]); ended > 0 {
			sinceEnd = append(sinceEnd, calls[step]-allEnds[ended-1])
		}
	}
	if len(sinceEnd) < minPacedSteps {
		return false
	}
	// A gain that large would explain the wait: the rank that is waited for has a slower pace.
	const mostGainShare = 0.1
	gainsOnGPU := stats.Median(gains) > mostGainShare*waitMicros
	return !gainsOnGPU && stats.Spread(sinceEnd) > minSteadier*stats.Spread(periods)
}

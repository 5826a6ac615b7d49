package diagnosis

import (
	"math"
	"slices"

	"ncclbench/results/stats"
	"ncclbench/results/trace"
)

// A program that never waits for its GPU keeps any head start that it has on another rank. Its kernels then wait for
// that rank in every step, yet both go at their own pace, and the job has lost the time only once. So a rank is late
// only if there is a sign that it holds the others back.

const (
	// smallShare and tinyShare are shares of the time for which a kernel waits in a step.
	smallShare, tinyShare = 0.1, 0.01
	// minPacedSteps is how many steps, after the first, it takes to tell how steady a program is.
	minPacedSteps = 4
	// A program that waits for its GPU strays from its kernels' ends by at most mostDriftShare of what a free one
	// would, and by at most mostScatters times the scatter of its own pace.
	mostDriftShare, mostScatters = 0.45, 1.5
)

// leaveHeadStartOpen says that the waits for some ranks may be no more than the others' head start.
func (d *Diagnosis) leaveHeadStartOpen(job *trace.Job, behind []int) {
	name := nameRanks(job, behind...)
	d.leaveOpen(OpenQuestion{
		Subject: "the times",
		Summary: d.afterCallsAgree("the others' kernels wait for " + name + ", but that may be only a head start"),
		Evidence: []string{
			"a program that does not wait for its GPU keeps a head start at no cost, and this one is not seen to wait",
		},
		Advice: []string{"to see a late rank, record 20 steps or more, " +
			"and have the program wait for its GPU once in each, as loss.item() does"},
	})
}

// othersMayHaveHeadStart reports whether half of a group's other members are not seen to be held back, although their
// kernels wait for a rank for so many microseconds in a step. starts has the first collective of each step.
func (l *lateness) othersMayHaveHeadStart(late *trace.Rank, group *trace.Group, starts []int64, micros float64) bool {
	if l.job.Kind != trace.Recording {
		return false
	}
	others, free := 0, 0
	for _, peer := range l.peersOf(group) {
		if peer == late {
			continue
		}
		others++
		if !paceOf(peer, group, starts, micros).isHeldBack() {
			free++
		}
	}
	return free > 0 && 2*free >= others
}

// A pace tells how a rank's program keeps step with its GPU. Each list has a value for each step but the first. All
// times are microseconds by the rank's own clock.
type pace struct {
	// wait is how long the rank's kernels wait for another rank in a step.
	wait float64
	// periods has the time since the program began the step before.
	periods []float64
	// gains has how much further the program has got ahead of its GPU.
	gains []float64
	// sinceLastStep has the time since the first kernel of the step before ended, and sinceAnyKernel since any did.
	sinceLastStep, sinceAnyKernel []float64
}

// paceOf measures a rank's pace. A step begins with the program's call of one of the collectives in starts.
func paceOf(r *trace.Rank, group *trace.Group, starts []int64, waitMicros float64) pace {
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
	p := pace{wait: waitMicros}
	for step := 1; step < len(calls); step++ {
		period := calls[step] - calls[step-1]
		p.periods = append(p.periods, period)
		p.gains = append(p.gains, ends[step]-ends[step-1]-period)
		p.sinceLastStep = append(p.sinceLastStep, calls[step]-ends[step-1])
		// The recorder may hear of a kernel's end a little after the program has gone on.
		if ended, _ := slices.BinarySearch(allEnds, calls[step]+smallShare*waitMicros); ended > 0 {
			p.sinceAnyKernel = append(p.sinceAnyKernel, calls[step]-allEnds[ended-1])
		}
	}
	return p
}

// isHeldBack reports whether the rank that is waited for sets the pace of this rank's steps.
func (p pace) isHeldBack() bool {
	if len(p.periods) == 0 {
		return false
	}
	gainsOnGPU := stats.Median(p.gains) > smallShare*p.wait
	goesOnAtOnce := math.Abs(stats.Median(p.sinceLastStep)) < tinyShare*p.wait
	return gainsOnGPU || goesOnAtOnce || p.followsKernels()
}

// followsKernels reports whether the program begins each step at a steady distance from the end of a kernel. It does
// if it waits for its GPU, or for room in the GPU's queue.
func (p pace) followsKernels() bool {
	steps := len(p.sinceAnyKernel)
	if steps < minPacedSteps {
		return false
	}
	// Two free programs drift apart at random, by about so many times the scatter of their paces.
	freeDrift := math.Sqrt(float64(steps) / 3)
	most := min(mostDriftShare*freeDrift, mostScatters)
	return stats.TrimmedSpread(p.sinceAnyKernel) <= most*stats.TrimmedSpread(p.periods)
}

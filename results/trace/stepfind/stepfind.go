// Package stepfind finds the steps of a job in a rank's trace.
//
// A trace repeats at several levels: layers, micro-batches, steps, and steps with their evaluation. The search labels
// the calls in a few ways (calls.go), finds all that repeats under each (repeats.go), and chooses among those loops
// (loops.go). What the chosen loop leaves out (leftout.go) then tells whether it can stand for the job. Steps that vary
// in length form no loop, and are found by the call that ends them (uneven.go).
package stepfind

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"ncclbench/results/trace"
	"ncclbench/results/units"
)

// A Step is one repetition of a job's step.
type Step struct {
	Span
	// Number counts the repetition from 1, among Repetitions whole ones. Both are 0 if no step repeats, and the Span is
	// then the whole trace.
	Number, Repetitions int
	// Varies says that the repetitions differ in their sizes.
	Varies bool
	// Rounds counts how often the step makes one sequence of calls, if it has only scalars besides, and is otherwise 0.
	// These are micro-batches that each reduce their gradients, or else steps of which one logs a figure.
	Rounds int
	// Aside is the share of the trace's bytes that came after the first step began, and belong to no step.
	Aside float64
}

// Find finds a rank's step, or says why no step can stand for the trace. isRing says that the trace has lost its start.
func Find(r *trace.Rank, isRing bool) (Step, error) {
	calls := callsOf(r.Ops)
	steps, aside, err := search(r, calls, isRing)
	switch {
	case err != nil:
		return Step{}, err
	case steps == nil:
		return Step{Span: Span{End: len(calls)}}, nil
	}
	step, err := typical(calls, steps)
	step.Aside = aside
	step.Rounds = roundsIn(calls[step.First:step.End])
	return step, err
}

// All gives every whole step of a rank's trace, in order. It gives none if no step repeats, or if what repeats cannot
// stand for the trace.
func All(r *trace.Rank) []Span {
	steps, _, _ := search(r, callsOf(r.Ops), false) // the error only says why there are none
	return steps
}

// search gives the steps, and the share of the bytes for Step.Aside. It gives no steps if the whole trace is one.
func search(r *trace.Rank, calls []call, isRing bool) (steps []Span, aside float64, err error) {
	if marked := markedSteps(r); marked != nil {
		return marked, 0, nil
	}
	all := views(calls)
	l := outermost(calls, all)
	if uneven := unevenSteps(calls, l); uneven != nil {
		return uneven, asideOf(calls, uneven), nil
	}
	if l == nil {
		return nil, 0, nil
	}
	if larger := enclosing(calls, all, l); larger != nil {
		l = larger
	} else if isPartOfStep(calls, l) {
		if isRing {
			return nil, 0, errors.New("the ring buffer holds no whole step: only layers or micro-batches repeat in it")
		}
		return nil, 0, nil
	}

	a := accountOf(calls, l)
	if a.leavesOutMuch() {
		// A few equal calls in a row, such as the buckets of one step's gradients, were never likely to be the step.
		if 3*l.covered < len(calls) && (!l.hasScalar || l.period == 1) {
			return nil, 0, nil
		}
		const mostPercent = 99 // the step holds some bytes, so rounding must not make it all
		return nil, 0, fmt.Errorf("the step that repeats, of %s, leaves out %.0f%% of the trace's bytes",
			units.Count(l.period, "call"), min(100*(1-a.inLoop/bytesOf(calls)), mostPercent))
	}
	return repetitions(calls, l), a.after / max(bytesOf(calls), 1), nil
}

// enclosing gives a longer loop than inner, which does not come twice in full, or nil if the trace shows none.
func enclosing(calls []call, all []*view, inner *loop) *loop {
	minimum := 1
	// A loop that heeds few sizes may be a matter of chance, and then says nothing of what a step must have.
	if inner.view.isSure {
		own := inner.kinds(calls)
		lacksWork := slices.ContainsFunc(calls, func(c call) bool { return c.role == work && !own[c.kind] })
		// The calls of layers and micro-batches come again in any case. What shows a step is that another call does.
		minimum += slices.IndexFunc(calls, func(c call) bool { return !own[c.kind] })
		if minimum == 0 || !lacksWork && !isPartOfStep(calls, inner) {
			return nil
		}
	}
	for _, v := range all {
		l := onceOver(calls, v, minimum)
		contains := l != nil && l.period > inner.period && l.covered > max(inner.covered, inner.spans[0].First)
		if contains && !isPartOfStep(calls, l) && !isSeveral(calls, l, inner) {
			return l
		}
	}
	return nil
}

// markedSteps gives the steps that the profiler marked, if all make equally many calls. If they do not, the marks are
// those of micro-batches, or some steps hold evaluation or a checkpoint.
func markedSteps(r *trace.Rank) (steps []Span) {
	marks := slices.Compact(append(slices.Clone(r.Steps), len(r.Ops)))
	for i := 1; i < len(marks); i++ {
		steps = append(steps, Span{First: marks[i-1], End: marks[i]})
		if steps[i-1].length() != steps[0].length() {
			return nil
		}
	}
	return steps
}

// repetitions cuts a loop's spans into whole steps, in order.
func repetitions(calls []call, l *loop) (steps []Span) {
	for _, span := range l.spans {
		span = wholeSteps(calls, l, span)
		for first := span.First; first < span.End; first += l.period {
			steps = append(steps, Span{First: first, End: first + l.period})
		}
	}
	return steps
}

// roundsIn gives the Rounds of a step.
func roundsIn(step []call) int {
	var kinds []int32
	for _, c := range step {
		if c.role != scalar {
			kinds = append(kinds, c.kind)
		}
	}
	for _, r := range findRepeats(kinds) {
		if r.length() == len(kinds) && r.period > 1 && len(kinds)%r.period == 0 {
			return len(kinds) / r.period
		}
	}
	return 0
}

// typical chooses the last of some steps, unless its bytes are far from their mean. It then chooses the nearest.
func typical(calls []call, steps []Span) (Step, error) {
	const (
		near   = 0.1
		tooFar = 0.5
	)
	bytes := make([]float64, len(steps))
	var mean float64
	for i, span := range steps {
		bytes[i] = bytesOf(calls[span.First:span.End])
		mean += bytes[i] / float64(len(steps))
	}
	distance := func(i int) float64 { return math.Abs(bytes[i] - mean) }
	chosen := len(steps) - 1
	if distance(chosen) > near*mean {
		for i := range steps {
			if distance(i) <= distance(chosen) {
				chosen = i
			}
		}
	}
	if distance(chosen) > tooFar*mean {
		return Step{}, fmt.Errorf("no step is typical of the trace: its %d steps move from %s to %s each",
			len(steps), units.Bytes(int64(slices.Min(bytes))), units.Bytes(int64(slices.Max(bytes))))
	}
	varies := slices.Max(bytes)-slices.Min(bytes) > noticeable*mean
	return Step{Span: steps[chosen], Number: chosen + 1, Repetitions: len(steps), Varies: varies}, nil
}

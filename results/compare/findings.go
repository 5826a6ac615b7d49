package compare

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"ncclbench/results/answer"
	"ncclbench/results/internal/curve"
	"ncclbench/results/internal/describe"
	"ncclbench/results/lists"
	"ncclbench/results/units"
)

// findSpeedChanges makes a finding of each stretch of neighbouring sizes that changed the same way.
func (r *Result) findSpeedChanges(opt Options) {
	report := func(direction Judgement, verdict answer.Verdict) {
		var found stretchSet
		changed := func(c *Change) bool { return c.Judgement == direction || c.overRange == direction }
		for _, series := range r.Series {
			for _, changes := range stretches(series.Changes, changed) {
				found.addChanges(series.Key, withoutFlatEnds(changes, direction, opt.Threshold))
			}
		}
		for _, s := range found.inOrder {
			details := strings.Join(r.circumstances(s.changes), "\n")
			r.findf(verdict, "%v: %s %s (%s)\n%s", s, meanChange(s.changes), direction, s.detail(), details)
		}
	}
	report(Slower, answer.Regression)
	report(Faster, answer.Pass)
}

// withoutFlatEnds cuts a stretch down to where its sizes reach the threshold, if any does. A range that changed may
// have done so in only some of its sizes.
func withoutFlatEnds(changes []*Change, direction Judgement, threshold float64) []*Change {
	moved := lists.Filter(changes, func(c *Change) bool { return c.reaches(direction, threshold) })
	if len(moved) == 0 {
		return changes
	}
	return changes[slices.Index(changes, moved[0]) : slices.Index(changes, moved[len(moved)-1])+1]
}

// meanChange writes the geometric mean of some changes, without its sign.
func meanChange(changes []*Change) string {
	sum := 0.0
	for _, c := range changes {
		sum += math.Log1p(c.Delta)
	}
	return percent(math.Expm1(sum / float64(len(changes))))
}

// percent writes the size of a change, without its sign.
func percent(fraction float64) string {
	if math.Abs(fraction) < 0.0995 {
		return fmt.Sprintf("%.1f%%", 100*math.Abs(fraction))
	}
	return fmt.Sprintf("%.0f%%", 100*math.Abs(fraction))
}

// circumstances are the further lines of a finding: its extreme, and what else changed there.
func (r *Result) circumstances(changes []*Change) []string {
	peak := changes[0]
	var oldAlgos, newAlgos, disturbances, rules []string
	for _, c := range changes {
		if c.rule != "" {
			rules = describe.Insert(rules, c.rule)
		}
		if math.Abs(c.Delta) > math.Abs(peak.Delta) {
			peak = c
		}
		if c.algoChanged() {
			oldAlgos = union(oldAlgos, c.Old.Algos)
			newAlgos = union(newAlgos, c.New.Algos)
		}
		disturbances = union(disturbances, r.disturbances(c))
	}
	lines := []string{fmt.Sprintf("most at %s: %s us -> %s us (%s)%s",
		peak.Old.Name, units.Figure(peak.Before), units.Figure(peak.After), peak.Change(), peak.attribution())}
	lines = append(lines, rules...)
	if oldAlgos != nil {
		lines = append(lines, fmt.Sprintf("algorithm: %s -> %s", describe.List(oldAlgos), describe.List(newAlgos)))
	}
	if old, now := transports(peak.Old), transports(peak.New); old != nil && now != nil && !slices.Equal(old, now) {
		lines = append(lines, fmt.Sprintf("transports: %s -> %s", describe.List(old), describe.List(now)))
	}
	return append(lines, disturbances...)
}

// transports lists those that any run of a point used.
func transports(p *curve.Point) []string {
	var set []string
	for _, s := range p.Samples {
		set = union(set, s.Run.Context.Transports)
	}
	return set
}

// algoChanged is false if either side does not tell its algorithm.
func (c *Change) algoChanged() bool {
	return c.Old.Algos != nil && c.New.Algos != nil && !slices.Equal(c.Old.Algos, c.New.Algos)
}

// disturbances says what happened to a GPU of either side while a size was timed. It is nil if nothing did.
func (r *Result) disturbances(c *Change) []string {
	var found []string
	add := func(side Side, p *curve.Point) {
		if p.Disturbances != nil {
			found = append(found, fmt.Sprintf("in %s a GPU was %s", side.Name, strings.Join(p.Disturbances, " and ")))
		}
	}
	add(r.Old, c.Old)
	add(r.New, c.New)
	return found
}

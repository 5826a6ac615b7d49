package compare

import (
	"fmt"
	"slices"

	"ncclbench/results"
	"ncclbench/results/answer"
	"ncclbench/results/internal/curve"
	"ncclbench/results/internal/describe"
	"ncclbench/results/lists"
	"ncclbench/results/units"
)

// A coverage says which of the sizes of one side's curve the other side has timed too.
type coverage struct {
	// points are those that have a time and move data.
	points []*curve.Point
	// missing has those of the points that the other side lacks.
	missing map[*curve.Point]bool
}

func coverageOf(c *curve.Curve, other index) coverage {
	cover := coverage{missing: map[*curve.Point]bool{}}
	for _, p := range c.Points {
		if len(p.Samples) == 0 || !results.MovesData(p.Size, c.Placement, describe.Alone(p.Samples[0].Run)) {
			continue
		}
		cover.points = append(cover.points, p)
		if counterpart := other.find(c.Key, p.Size); counterpart == nil || len(counterpart.Samples) == 0 {
			cover.missing[p] = true
		}
	}
	return cover
}

func (c coverage) isMissing(p *curve.Point) bool { return c.missing[p] }

// lacksMuch reports whether most sizes are missing, or all of a range.
func (c coverage) lacksMuch() bool {
	isMissingWhole := func(points []*curve.Point) bool { return len(lists.Filter(points, c.isMissing)) == len(points) }
	ranges := SplitIntoRanges(c.points, func(p *curve.Point) int64 { return p.Size })
	return 2*len(c.missing) > len(c.points) || slices.ContainsFunc(ranges, isMissingWhole)
}

// lacksAny reports whether a size is missing, other than by a longer step between the same ends.
func (c coverage) lacksAny() bool {
	if len(c.missing) == 0 {
		return false
	}
	shared := len(c.points) - len(c.missing)
	sharesEnds := !c.missing[c.points[0]] && !c.missing[c.points[len(c.points)-1]]
	skipsAtEveryStep := shared >= minNeighbours && len(stretches(c.points, c.isMissing)) == shared-1
	return c.lacksMuch() || !sharesEnds || !skipsAtEveryStep
}

// findGaps finds what was not compared, and so is not shown to be as good. The new side must have all that the old
// has. It may add a few sizes, but the old side must give a baseline for each of its ranges.
func (r *Result) findGaps(old, now []*curve.Curve) {
	r.findGapsIn(r.New, r.Old, old, indexOf(now), coverage.lacksAny)
	r.findGapsIn(r.Old, r.New, now, indexOf(old), coverage.lacksMuch)
}

// findGapsIn makes one finding of the curves that one side has, and in which the other side, whose points are in
// other, leaves a gap.
func (r *Result) findGapsIn(lacks, has Side, curves []*curve.Curve, other index, isGap func(coverage) bool) {
	var gaps stretchSet
	for _, c := range curves {
		cover := coverageOf(c, other)
		if !isGap(cover) {
			continue
		}
		var sizes []string
		for _, points := range stretches(cover.points, cover.isMissing) {
			sizes = append(sizes, sizesOf(c.Key, points))
		}
		missing := fmt.Sprint(len(cover.missing))
		if len(cover.missing) == len(cover.points) {
			missing = "all"
		}
		gaps.add(c.Key, fmt.Sprintf("%s of the %s of %s, at %s",
			missing, units.Count(len(cover.points), "size"), describe.Collective(c.Collective), units.Abridge(sizes, 4)))
	}
	if gaps.inOrder == nil {
		return
	}
	first := gaps.inOrder[0]
	text := fmt.Sprintf("%s (%s)", first.sizes, first.detail())
	if more := len(gaps.inOrder) - 1; more > 0 {
		text += ", and sizes of " + units.Count(more, "other sweep")
	}
	r.findf(answer.Undecided, "%s lacks what %s has: %s\nthose sizes are not judged; measure them on both sides",
		lacks.Name, has.Name, text)
}

// findLostValidation finds the measurements whose data only the old side checked.
func (r *Result) findLostValidation() {
	lost := 0
	for c := range r.changes {
		if c.New.Checked == 0 && c.Old.Checked > 0 && c.Judgement != NoData {
			lost++
		}
	}
	if lost > 0 {
		r.findf(answer.Undecided, "%s did not check the data of %s that %s checked\nrun it again without -c 0",
			r.New.Name, units.Count(lost, "measurement"), r.Old.Name)
	}
}

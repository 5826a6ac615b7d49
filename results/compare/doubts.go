package compare

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"ncclbench/results/answer"
	"ncclbench/results/internal/curve"
	"ncclbench/results/internal/describe"
	"ncclbench/results/lists"
	"ncclbench/results/units"
)

// hopelessRuns is more runs than anybody will make.
const hopelessRuns = 1000

// findDoubts lists the sizes at which a slowdown is neither shown nor ruled out, alone or over their range, and
// estimates the runs that would settle them.
func (r *Result) findDoubts(opt Options) {
	listed := map[Doubt]bool{}
	list := func(key curve.Key, c *Change) {
		if doubt := (Doubt{Collective: key.Collective, Size: c.Old.Size}); !listed[doubt] {
			listed[doubt] = true
			r.Doubts = append(r.Doubts, doubt)
		}
	}
	var untested, unclear []*Change
	var unclearRanges []*Range
	for _, g := range r.Ranges {
		switch g.Judgement {
		case Untested:
			r.MoreRuns = max(r.MoreRuns, minRuns-g.runsASide())
		case Unclear:
			unclearRanges = append(unclearRanges, g)
			r.MoreRuns = max(r.MoreRuns, g.moreRuns(opt))
		}
		for _, c := range g.Changes {
			switch {
			case c.Judgement == Untested, g.Judgement == Untested && c.Judgement != Slower:
				untested = append(untested, c)
				r.MoreRuns = max(r.MoreRuns, minRuns-c.runsASide())
			case c.Judgement == Unclear:
				unclear = append(unclear, c)
				r.MoreRuns = max(r.MoreRuns, c.contrast.moreRuns(c.runsASide(), opt.Threshold, opt.Tolerance))
			case !c.verySlow && g.Judgement != Unclear:
				continue
			}
			list(g.Key, c)
		}
	}
	measurements := units.Count(r.tally().judged, "measurement")
	if untested != nil {
		fewest := slices.MinFunc(untested, func(a, b *Change) int { return a.runsASide() - b.runsASide() })
		r.findf(answer.Undecided,
			"%stoo few runs to test %d of %s (%d of %s, %d of %s); a test needs %d a side, and 10 are better",
			r.untestedSlowdown(opt), len(untested), measurements,
			len(fewest.Old.Samples), r.Old.Name, len(fewest.New.Samples), r.New.Name, minRuns)
	}
	if unclearRanges != nil {
		r.reportUnclearRanges(unclearRanges, opt)
	}
	if unclear != nil {
		r.reportUnclear(unclear, measurements, opt)
	}
}

// untestedSlowdown starts the sentence on too few runs, if a range measured slower than a PASS allows.
func (r *Result) untestedSlowdown(opt Options) string {
	looksSlower := func(g *Range) bool { return g.Judgement == Untested && g.Delta > opt.RangeTolerance() }
	slower := lists.Filter(r.Ranges, looksSlower)
	if len(slower) == 0 {
		return ""
	}
	worst := slices.MaxFunc(slower, func(a, b *Range) int { return cmp.Compare(a.Delta, b.Delta) })
	return fmt.Sprintf("%s measured %s slower than %s (%s %s), but there are ",
		r.New.Name, percent(worst.Delta), r.Old.Name, describe.Collective(worst.Key.Collective), worst.Sizes())
}

// placesWhere lists the first few stretches of sizes whose changes have a property: "all_reduce 8 B-1 KiB".
func (r *Result) placesWhere(has func(*Change) bool) string {
	var places []string
	for _, s := range r.stretchesWhere(has) {
		if place := describe.Collective(s.sweep.Collective) + " " + s.sizes; !slices.Contains(places, place) {
			places = append(places, place)
		}
	}
	return units.Abridge(places, 4)
}

// remedy says what would settle the doubts. flag is the one that sets the slowdown to be ruled out.
func (r *Result) remedy(flag string) string {
	if r.MoreRuns >= hopelessRuns {
		return "more runs will hardly settle that: quiet the machine, or raise " + flag
	}
	return fmt.Sprintf("about %s a side would settle that", units.Count(r.MoreRuns, "more run"))
}

// reportUnclearRanges makes the finding for the ranges that are too noisy, or that look slower with no proof.
func (r *Result) reportUnclearRanges(unclear []*Range, opt Options) {
	highest := math.Inf(-1)
	inDoubt := map[*Change]bool{}
	for _, g := range unclear {
		for _, part := range append([]*Range{g}, g.placements...) {
			highest = max(highest, part.High)
		}
		for _, c := range g.Changes {
			inDoubt[c] = true
		}
	}
	places := r.placesWhere(func(c *Change) bool { return inDoubt[c] })
	r.findf(answer.Undecided, "%s may be slower than %s over %d of %s of sizes (%s); %s\n"+
		"the widest interval reaches %s, and a PASS must rule out %.4g%%",
		r.New.Name, r.Old.Name, len(unclear), units.Count(len(r.Ranges), "range"), places,
		r.remedy("--threshold"), signed(highest), 100*opt.RangeTolerance())
}

// reportUnclear makes the finding for the sizes that are too noisy. measurements counts all that were judged.
func (r *Result) reportUnclear(unclear []*Change, measurements string, opt Options) {
	var highest float64
	for _, c := range unclear {
		highest = max(highest, c.High)
	}
	places := r.placesWhere(func(c *Change) bool { return c.Judgement == Unclear })
	r.findf(answer.Undecided, "%s may be over %.4g%% slower than %s in %d of %s (%s); %s\nthe widest interval reaches %s",
		r.New.Name, 100*opt.Tolerance, r.Old.Name, len(unclear), measurements, places,
		r.remedy("--tolerance"), signed(highest))
}

// moreRuns estimates how many runs each side lacks until the range is settled, in both placements.
func (g *Range) moreRuns(opt Options) int {
	more := g.contrast.moreRuns(g.runsASide(), opt.Threshold, opt.RangeTolerance())
	for _, part := range g.placements {
		if part.direction(opt.Threshold) == Slower {
			// Only proof settles a placement that looks slower, so there is no tolerance to clear it by.
			more = max(more, part.contrast.moreRuns(part.runsASide(), opt.Threshold, 0))
		}
	}
	return more
}

// moreRuns estimates how many runs each side lacks until the change is cleared or proven, supposing that it stays as
// it is while its interval narrows.
func (c contrast) moreRuns(runs int, threshold, tolerance float64) int {
	// In standard errors: about what clearing takes, with a margin, and what a finding takes.
	const toClear, toProve = 3, 5
	standardError := math.Sqrt(c.variance)
	// shrink is the factor by which the standard error must fall. The runs must grow by its square.
	shrink := math.Inf(1)
	if room := math.Log1p(tolerance) - c.delta; room > 0 {
		shrink = toClear * standardError / room
	}
	if c.delta >= math.Log1p(threshold) && c.delta > 0 {
		shrink = min(shrink, toProve*standardError/c.delta)
	}
	more := math.Ceil(float64(runs) * (shrink*shrink - 1))
	return int(min(max(more, 1), hopelessRuns))
}

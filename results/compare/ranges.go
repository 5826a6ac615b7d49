package compare

import (
	"cmp"
	"math"
	"slices"

	"ncclbench/results/internal/curve"
	"ncclbench/results/lists"
	"ncclbench/results/stats"
)

// rangeEnds are the largest sizes, in bytes, of every range but the last. They are fixed, so that a range means the
// same in every sweep and every command. Latency rules the first range, and bandwidth the last two.
var rangeEnds = []int64{4 << 10, 128 << 10, 4 << 20, 128 << 20}

// RangeOf numbers the range of neighbouring sizes that a size belongs to, from 0 for the smallest sizes.
func RangeOf(size int64) int {
	index, _ := slices.BinarySearch(rangeEnds, size)
	return index
}

// SplitIntoRanges groups items by the range of their size, the smallest sizes first. It keeps the items' order within
// a range, and leaves out the ranges that have none.
func SplitIntoRanges[T any](items []T, size func(T) int64) [][]T {
	ranges := make([][]T, len(rangeEnds)+1)
	for _, item := range items {
		index := RangeOf(size(item))
		ranges[index] = append(ranges[index], item)
	}
	return slices.DeleteFunc(ranges, func(items []T) bool { return items == nil })
}

// RangeTolerance is the slowdown that a PASS rules out over each range of sizes: twice the threshold, but no more than
// the tolerance. No runs could rule out twice a threshold of 0, so the tolerance then stands alone.
func (opt Options) RangeTolerance() float64 {
	opt = opt.withDefaults()
	if opt.Threshold == 0 {
		return opt.Tolerance
	}
	return min(2*opt.Threshold, opt.Tolerance)
}

const (
	// minRunsPooled is the fewest runs a side from which a range can show a change. It must then be a large one.
	minRunsPooled = 3
	// falseRangePasses is the nominal chance that a range which is slower by just Options.RangeTolerance is cleared.
	falseRangePasses = 0.006
)

// A Range is the sizes that both sides have in one range of one sweep, judged together. Its Estimate is of the
// geometric mean of their times.
type Range struct {
	// Key has no placement if the range has both.
	Key curve.Key
	// Changes are those that move data.
	Changes []*Change
	Estimate
	Judgement Judgement

	// contrast is behind the Estimate, if that is Tested.
	contrast contrast
	// oldLevels and newLevels have a value for each run, as levelsOf gives them.
	oldLevels, newLevels []float64
	// placements has a Range for each placement alone, if there are two.
	placements []*Range
}

// Sizes writes the sizes for people: "8 B-4 KiB".
func (g *Range) Sizes() string { return g.Key.Sizes(g.ends()) }

// ends gives the smallest and the largest size.
func (g *Range) ends() (from, to int64) {
	bySize := func(a, b *Change) int { return cmp.Compare(a.Old.Size, b.Old.Size) }
	return slices.MinFunc(g.Changes, bySize).Old.Size, slices.MaxFunc(g.Changes, bySize).Old.Size
}

// runsASide is the number of runs of the side that has fewer.
func (g *Range) runsASide() int { return min(len(g.oldLevels), len(g.newLevels)) }

// A sweep is the series of one table, which differ only in placement.
type sweep struct {
	key    curve.Key
	series []*Series
}

// sweepsOf gathers series into sweeps, in order of first appearance.
func sweepsOf(all []*Series) []*sweep {
	var sweeps []*sweep
	byKey := map[curve.Key]*sweep{}
	for _, s := range all {
		key := s.Key.Sweep()
		if byKey[key] == nil {
			byKey[key] = &sweep{key: key}
			sweeps = append(sweeps, byKey[key])
		}
		byKey[key].series = append(byKey[key].series, s)
	}
	return sweeps
}

// movingData lists the changes whose time means something.
func (s *sweep) movingData() []*Change {
	var changes []*Change
	for _, series := range s.series {
		changes = append(changes, series.movingData()...)
	}
	return changes
}

// inRanges groups the changes of a sweep by range. A sweep in equal steps, such as 8 B, 1 MiB, 2 MiB and so on, has
// its first size alone in a range. That size has nothing to be pooled with there, so it joins the sizes that follow.
func inRanges(changes []*Change) [][]*Change {
	ranges := SplitIntoRanges(changes, func(c *Change) int64 { return c.Old.Size })
	hasSeveralSizes := func(changes []*Change) bool {
		return slices.ContainsFunc(changes, func(c *Change) bool { return c.Old.Size != changes[0].Old.Size })
	}
	if len(ranges) > 1 && !hasSeveralSizes(ranges[0]) && hasSeveralSizes(ranges[1]) {
		ranges[1] = slices.Concat(ranges[0], ranges[1])
		return ranges[1:]
	}
	return ranges
}

// ranges estimates the change over each range of the sweep, and over each of its placements alone.
func (s *sweep) ranges(opt Options) []*Range {
	var ranges []*Range
	for _, changes := range inRanges(s.movingData()) {
		g := pool(s.key, changes, opt)
		for _, series := range s.series {
			own := lists.Filter(changes, func(c *Change) bool { return c.placement == series.Key.Placement })
			if len(own) == len(changes) {
				g.Key = series.Key
			} else if len(own) > 0 {
				g.placements = append(g.placements, pool(series.Key, own, opt))
			}
		}
		ranges = append(ranges, g)
	}
	return ranges
}

// pool estimates the change over some sizes. The sizes of one run share that run's shift, so a run is still one
// sample, however many sizes it has.
func pool(key curve.Key, changes []*Change, opt Options) *Range {
	g := &Range{Key: key, Changes: changes}
	g.oldLevels, g.newLevels = levelsOf(changes)
	if g.runsASide() < minRunsPooled {
		before, after := math.Exp(stats.Median(g.oldLevels)), math.Exp(stats.Median(g.newLevels))
		g.Estimate = Estimate{Before: before, After: after, Delta: after/before - 1}
		return g
	}
	levels := withoutSharedDelays(g.oldLevels, g.newLevels, opt.RangeTolerance())
	// Rounding may err the same way at every size, so pooling does not lessen it.
	for _, c := range changes {
		levels.floor += c.roundingVariance() / float64(len(changes))
	}
	g.contrast = levels.contrast(math.Inf(1))
	g.Estimate = g.contrast.estimate()
	return g
}

// judgeRanges judges every range of every sweep. It keeps the chance of any false finding under alpha: half of that
// goes to whole sweeps, which have the most evidence of a change throughout, and half to the ranges.
func judgeRanges(sweeps []*sweep, opt Options, alpha float64) []*Range {
	var all []*Range
	for _, s := range sweeps {
		ranges := s.ranges(opt)
		if ranges == nil {
			continue
		}
		tests := len(ranges)
		for _, g := range ranges {
			tests += len(g.placements)
		}
		share := alpha / 2 / float64(len(sweeps))
		throughout := pool(s.key, s.movingData(), opt).shownChange(opt, share)
		for _, g := range ranges {
			g.judge(throughout, opt, share/float64(tests))
		}
		all = append(all, ranges...)
	}
	return all
}

// shownChange is Slower or Faster if a change is shown with a one-sided p-value of at most maxP, and else Unchanged.
func (g *Range) shownChange(opt Options, maxP float64) Judgement {
	if !g.Tested {
		return Unchanged
	}
	// Leaving out delayed old runs is cautious in clearing a range, but not in accusing it.
	withEveryRun := contrastOfAll(g.oldLevels, g.newLevels)
	if max(g.contrast.pValue(), withEveryRun.pValue())/2 > maxP {
		return Unchanged
	}
	// Runs that come at two speeds can fall three against three by luck, so a small change needs more of them.
	factor := 1 + opt.RangeTolerance()
	isLarge := 1+g.Low > factor || 1+g.High < 1/factor
	if g.runsASide() < minRuns && !isLarge {
		return Unchanged
	}
	if direction := g.direction(opt.Threshold); g.isBroad(direction, opt) {
		return direction
	}
	return Unchanged
}

// isBroad reports whether three quarters of the range's sizes moved a good part of the way in a direction. Where times
// jump between two speeds, luck at a size or two can move the mean, and such sizes are left to their own tests.
func (g *Range) isBroad(direction Judgement, opt Options) bool {
	least := opt.Threshold / 2
	if g.runsASide() < minRuns {
		least = opt.RangeTolerance()
	}
	moved := lists.Filter(g.Changes, func(c *Change) bool { return c.reaches(direction, least) })
	return 4*len(moved) >= 3*len(g.Changes)
}

// judge gives the range its Judgement. A change that is shown throughout its sweep vouches for the range, if that
// moved the same way.
func (g *Range) judge(throughout Judgement, opt Options, maxP float64) {
	shown := g.shownChange(opt, maxP)
	if shown == Unchanged && g.Tested && g.direction(opt.Threshold) == throughout {
		shown = throughout
	}
	g.Judgement = shown
	parts := g.placements
	if parts == nil {
		parts = []*Range{g}
	}
	// A change over the range lies in the placements that reach the threshold, or else in all.
	reaches := func(part *Range) bool { return part.reaches(shown, opt.Threshold) }
	for _, part := range parts {
		own := part.shownChange(opt, maxP)
		if own == Unchanged && (reaches(part) || !slices.ContainsFunc(parts, reaches)) {
			own = shown
		}
		part.vouchForSizes(own, opt.Threshold)
		if own == Slower {
			g.Judgement = Slower
		}
	}
	looksSlower := func(part *Range) bool { return part.direction(opt.Threshold) == Slower }
	switch {
	case g.Judgement == Slower:
	case g.Judgement == Unchanged && g.runsASide() < minRuns:
		g.Judgement = Untested
	case looksSlower(g) || slices.ContainsFunc(parts, looksSlower):
		g.Judgement = Unclear
	case g.Judgement == Unchanged:
		g.Judgement = g.clearance(opt)
	}
}

// clearance is Unclear unless a slowdown of Options.RangeTolerance is ruled out.
func (g *Range) clearance(opt Options) Judgement {
	tolerance := opt.RangeTolerance()
	if g.contrast.pAbove(tolerance) > falseRangePasses/float64(opt.Looks) {
		return Unclear
	}
	return g.cleared(opt.Threshold, tolerance)
}

// vouchForSizes passes a change that is shown over the range on to those of its sizes that moved the same way.
func (g *Range) vouchForSizes(shown Judgement, threshold float64) {
	if shown == Unchanged {
		return
	}
	for _, c := range g.Changes {
		c.overRange = shown
		moved := c.direction(threshold) == shown
		if !c.Tested {
			moved = c.runsASide() >= minRunsPooled && c.reaches(shown, threshold) && !c.overlaps()
		}
		if moved {
			c.Judgement = shown
		}
	}
}

package compare

import (
	"cmp"
	"math"
	"slices"

	"ncclbench/results"
	"ncclbench/results/internal/curve"
	"ncclbench/results/lists"
	"ncclbench/results/stats"
)

const (
	// falseAlarms is the nominal chance that a comparison of equal sides finds a regression. It is low because
	// dropping outliers makes the tests a little eager.
	falseAlarms = 0.004
	// sizesShare is the part of falseAlarms that goes to the tests of single sizes. The rest goes to those of ranges.
	sizesShare = 0.25
	// falsePasses is the nominal chance that a measurement which is slower by just the tolerance is cleared. For one
	// that is slower by twice as much it is grossPasses at most, however large the noise. A PASS needs every
	// measurement cleared, so their number calls for no correction.
	falsePasses, grossPasses = 0.025, 0.004
	// minVariance stands in for the variance of runs that agree exactly.
	minVariance = 1e-12
	// minSizesForPace is the fewest sizes whose median says how fast a whole run was.
	minSizesForPace = 8
)

// judge estimates and judges every change. Bonferroni's correction keeps the chance of any false finding under alpha.
func judge(all []*Series, opt Options, alpha float64) {
	var tests, measurements int
	for _, s := range all {
		testable := lists.Filter(s.movingData(), func(c *Change) bool { return c.runsASide() >= minRuns })
		measurements += len(testable)
		testTimes(testable)
		tests += len(testable)
		if len(testable) >= minSizesForPace {
			testWithoutPace(testable, opt.Threshold)
			tests += len(testable)
		}
	}
	inEveryShape := separatedInEveryShape(all)
	for _, s := range all {
		for _, c := range s.Changes {
			c.tryToClear(opt)
		}
		markSignificant(s.Changes, opt.Threshold, alpha/float64(tests))
		markSeparated(s.movingData(), inEveryShape, opt, alpha/float64(max(measurements, 1)))
	}
	for _, s := range sweepsOf(all) {
		s.markCollapses(opt.Threshold)
	}
}

// movingData lists the changes whose time means something.
func (s *Series) movingData() []*Change {
	return lists.Filter(s.Changes, func(c *Change) bool { return c.Judgement != NoData })
}

// runsASide is the number of runs of the side that has fewer.
func (c *Change) runsASide() int { return min(len(c.Old.Samples), len(c.New.Samples)) }

// tryToClear gives a change the judgement that stands unless it is then found slower or faster.
func (c *Change) tryToClear(opt Options) {
	switch {
	case !c.Tested:
		c.Estimate = estimateByMedians(c.Old.Values(curve.Time), c.New.Values(curve.Time))
		c.Judgement = cmp.Or(c.Judgement, Untested)
	case c.bestRunsDiffer(opt):
		c.Judgement = Unclear
	default:
		c.Judgement = c.contrast.clearance(opt)
	}
}

// markSignificant finds the changes with a p-value of at most maxP. One such size vouches for its neighbours that
// moved the same way, so that a finding covers the whole dip and not just its floor.
func markSignificant(changes []*Change, threshold, maxP float64) {
	isSignificant := func(c *Change) bool { return c.pValue <= maxP }
	for _, direction := range []Judgement{Slower, Faster} {
		moved := func(c *Change) bool { return c.Tested && c.direction(threshold) == direction }
		for _, stretch := range stretches(changes, moved) {
			if slices.ContainsFunc(stretch, isSignificant) {
				for _, c := range stretch {
					c.Judgement = direction
				}
			}
		}
	}
}

// clearance is Unclear unless a slowdown of the tolerance is ruled out.
func (c contrast) clearance(opt Options) Judgement {
	looks, e := float64(opt.Looks), c.estimate()
	cleared := e.High <= opt.Tolerance &&
		c.pAbove(opt.Tolerance) <= falsePasses/looks &&
		c.pAbove(2*opt.Tolerance) <= grossPasses/looks
	if !cleared {
		return Unclear
	}
	return e.cleared(opt.Threshold, opt.Tolerance)
}

// bestRunsDiffer guards against runs that come at two speeds. More of the new runs may then be fast by luck, which
// hides a slowdown from the means, but not from the best runs. The very best old run may be a freak.
func (c *Change) bestRunsDiffer(opt Options) bool {
	const tolerances = 1.5
	secondBestOld := slices.Sorted(slices.Values(c.Old.Values(curve.Time)))[1]
	return slices.Min(c.New.Values(curve.Time)) > secondBestOld*(1+tolerances*opt.Tolerance)
}

// recordOutliers keeps the samples that a contrast left out. values are those that the contrast was made of.
func (c *Change) recordOutliers(values samples, diff contrast) {
	record := func(p *curve.Point, values []float64, kept bounds) {
		for i, sample := range p.Samples {
			if values[i] < kept.low || values[i] > kept.high {
				c.dropped = cmp.Or(c.dropped, &outliers{})
				c.dropped.add(sample)
			}
		}
	}
	record(c.Old, values.old, diff.keptOld)
	record(c.New, values.now, diff.keptNew)
}

// add takes in a sample, unless another test has dropped it already.
func (o *outliers) add(sample curve.Sample) {
	if !slices.ContainsFunc(o.samples, func(s curve.Sample) bool { return s.Run == sample.Run }) {
		o.samples = append(o.samples, sample)
	}
}

// samplesOf gives a value, such as the logarithm of its time, for every sample of each change.
func samplesOf(changes []*Change, value func(curve.Sample) float64) []samples {
	sizes := make([]samples, len(changes))
	for i, c := range changes {
		sizes[i] = samples{old: c.Old.Values(value), now: c.New.Values(value), floor: c.roundingVariance()}
	}
	return sizes
}

// testTimes tests each size's times as they are, and sets its Estimate.
func testTimes(changes []*Change) {
	sizes := samplesOf(changes, func(s curve.Sample) float64 { return math.Log(s.TimeUs) })
	for i, diff := range contrastsOf(sizes) {
		c := changes[i]
		c.contrast = diff
		c.Estimate = diff.estimate()
		c.pValue = diff.pValue()
		c.recordOutliers(sizes[i], diff)
	}
}

// testWithoutPace tests each size again after taking out each run's pace: how fast it was as a whole. Shifts of whole
// runs then no longer hide a dip at one size. It follows testTimes, and can only lower a p-value.
func testWithoutPace(changes []*Change, threshold float64) {
	offsets := map[*results.Run][]float64{}
	var deltas []float64
	for _, c := range changes {
		deltas = append(deltas, c.Delta)
		for _, s := range slices.Concat(c.Old.Samples, c.New.Samples) {
			offsets[s.Run] = append(offsets[s.Run], math.Log(s.TimeUs/c.Before))
		}
	}
	pace := map[*results.Run]float64{}
	for run, values := range offsets {
		pace[run] = stats.Median(values)
	}
	sizes := samplesOf(changes, func(s curve.Sample) float64 { return math.Log(s.TimeUs) - pace[s.Run] })
	typicalDelta := stats.Median(deltas)
	for i, diff := range contrastsOf(sizes) {
		c := changes[i]
		// Where most sizes got faster, one that stood still stands out, but is no slower.
		againstTheRest := typicalDelta*c.Delta < 0 && math.Abs(typicalDelta) >= threshold
		if p := diff.pValue(); diff.delta*c.Delta > 0 && !againstTheRest && p < c.pValue {
			c.pValue = p
			if c.direction(threshold) != Unchanged {
				c.recordOutliers(sizes[i], diff)
			}
		}
	}
}

// roundingVariance allows for times that were printed with few digits: 0.16 against 0.17 in every run is not a
// certain 6%.
func (c *Change) roundingVariance() float64 {
	variance := minVariance
	for _, p := range []*curve.Point{c.Old, c.New} {
		us, step := p.Samples[0].TimeUs, 0.01
		if us >= 1e7 && math.Mod(us, 1e6) == 0 { // printed as 1.6e+07
			step = math.Pow(10, math.Floor(math.Log10(us))-1)
		}
		variance += (step / us) * (step / us) / 12 // that of an error spread evenly over one step
	}
	return variance
}

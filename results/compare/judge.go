package compare

import (
	"math"
	"slices"

	"ncclbench/results"
	"ncclbench/results/internal/curve"
)

const (
	// falseAlarms is the nominal chance that a comparison of equal sides finds
	// any change. The aim is 1%; dropping outliers makes the tests a little eager.
	falseAlarms = 0.002
	// leastVariance stands in for that of runs which agree exactly.
	leastVariance = 1e-12
	// minSizesForShift is the fewest sizes whose median says how fast a whole run was.
	minSizesForShift = 8

	// A drop is beyond doubt, however few the runs, if at doubtSizes neighbouring
	// sizes the best new run has at most doubtSpeed of the worst old run's speed
	// and takes doubtUs longer. Single sizes triple by chance on an idle GPU, and
	// times of a few microseconds follow the CPU.
	doubtSizes = 3
	doubtSpeed = 0.6
	doubtUs    = 5
	// A sweep of fewer sizes must lose this much at each of them.
	doubtUsAlone = 500
)

// judge estimates and judges every change, keeping the chance of any false
// finding under alpha by Bonferroni's correction.
func judge(all []*Series, threshold, alpha float64) {
	tests := 0
	for _, s := range all {
		tested := filter(s.Changes, func(c *Change) bool { return min(len(c.Old.Samples), len(c.New.Samples)) >= minRuns })
		testTimes(tested)
		tests += len(tested)
		if len(tested) >= minSizesForShift {
			testShape(tested, threshold)
			tests += len(tested)
		}
	}
	for _, s := range all {
		for _, c := range s.Changes {
			c.Judgement = Unchanged
			if !c.Tested {
				c.Estimate, c.Judgement = untested(c.Old.Values(curve.Time), c.New.Values(curve.Time)), Untested
			}
		}
		// One significant size vouches for its neighbours that moved the same
		// way, so that a finding covers the whole dip and not just its floor.
		for _, way := range []Judgement{Slower, Faster} {
			for _, span := range stretches(s.Changes, func(c *Change) bool { return c.Tested && c.direction(threshold) == way }) {
				if slices.ContainsFunc(span, func(c *Change) bool { return c.p <= alpha/float64(tests) }) {
					for _, c := range span {
						c.Judgement = way
					}
				}
			}
		}
		markBeyondDoubt(s.Changes, threshold)
	}
}

// testTimes tests each size's times as they are.
func testTimes(changes []*Change) {
	var sizes []samples
	for _, c := range changes {
		old, now := logs(c.Old.Values(curve.Time)), logs(c.New.Values(curve.Time))
		sizes = append(sizes, samples{old, now, c.roundingVariance()})
	}
	for i, diff := range contrastsOf(sizes) {
		changes[i].Estimate, changes[i].p = diff.estimate(), diff.p()
	}
}

// testShape tests each size again after taking out how fast each run was as a
// whole. Shifts of whole runs then no longer hide a dip at one size.
func testShape(changes []*Change, threshold float64) {
	offsets := map[*results.Run][]float64{}
	var deltas []float64
	for _, c := range changes {
		deltas = append(deltas, c.Delta)
		for _, s := range slices.Concat(c.Old.Samples, c.New.Samples) {
			offsets[s.Run] = append(offsets[s.Run], math.Log(s.TimeUs/c.Before))
		}
	}
	shift := map[*results.Run]float64{}
	for run, values := range offsets {
		shift[run] = results.Median(values)
	}
	level := func(p *curve.Point) []float64 {
		return p.Values(func(s curve.Sample) float64 { return math.Log(s.TimeUs) - shift[s.Run] })
	}
	var sizes []samples
	for _, c := range changes {
		sizes = append(sizes, samples{level(c.Old), level(c.New), c.roundingVariance()})
	}
	common := results.Median(deltas)
	for i, diff := range contrastsOf(sizes) {
		c := changes[i]
		// Where most sizes got faster, one that stood still stands out, but is no slower.
		againstTheRest := common*c.Delta < 0 && math.Abs(common) >= threshold
		if diff.delta*c.Delta > 0 && !againstTheRest {
			c.p = min(c.p, diff.p())
		}
	}
}

// roundingVariance allows for times that were printed with few digits: 0.16
// against 0.17 in every run is not a certain 6%.
func (c *Change) roundingVariance() float64 {
	variance := leastVariance
	for _, p := range []*curve.Point{c.Old, c.New} {
		us, step := p.Samples[0].TimeUs, 0.01
		if us >= 1e7 && math.Mod(us, 1e6) == 0 { // printed as 1.6e+07
			step = math.Pow(10, math.Floor(math.Log10(us))-1)
		}
		variance += (step / us) * (step / us) / 12
	}
	return variance
}

func markBeyondDoubt(changes []*Change, threshold float64) {
	need, leastUs := doubtSizes, float64(doubtUs)
	if len(changes) < doubtSizes {
		need, leastUs = len(changes), doubtUsAlone
	}
	dropped := func(c *Change) bool {
		worstOld, bestNew := slices.Max(c.Old.Values(curve.Time)), slices.Min(c.New.Values(curve.Time))
		return worstOld <= doubtSpeed*bestNew && bestNew-worstOld >= leastUs && c.Delta >= threshold
	}
	for _, span := range stretches(changes, dropped) {
		for _, c := range span {
			if len(span) >= need && c.Judgement != Slower {
				c.Judgement, c.beyondDoubt = Slower, true
			}
		}
	}
}

package compare

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat/combin"

	"ncclbench/results/internal/curve"
)

// The rules in this file need no estimate of the noise: they go by the order of the runs' times.
const (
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
				c.Judgement, c.rule = Slower, fmt.Sprintf("beyond doubt without a test: every run lost %.0f%% of the speed or more", 100*(1-doubtSpeed))
			}
		}
	}
}

// chanceOfOrder is that k runs of all, which are alike, are by luck all among the m new ones.
func chanceOfOrder(k, m, all int) float64 {
	return math.Exp(combin.LogGeneralizedBinomial(float64(m), float64(k)) - combin.LogGeneralizedBinomial(float64(all), float64(k)))
}

// markSeparated finds the sizes at which every new run is slower than every old
// one, which a t-test misses if the new ones differ widely. With many runs that
// order is proof by itself. With few, there must be a clear gap, at neighbouring sizes.
func markSeparated(changes []*Change, agreed map[*Change]bool, opt Options, alpha float64) {
	gapOf := func(c *Change) (gap, oldRange float64) {
		old := c.Old.Values(curve.Time)
		return slices.Min(c.New.Values(curve.Time))/slices.Max(old) - 1, slices.Max(old)/slices.Min(old) - 1
	}
	separated := func(c *Change) bool {
		gap, _ := gapOf(c)
		return (c.Tested || agreed[c]) && gap > 0 && c.Delta >= opt.Threshold && gap*gap > 24*c.roundingVariance()
	}
	gapped := func(c *Change) bool {
		gap, oldRange := gapOf(c)
		return gap >= opt.Threshold && gap >= min(oldRange, opt.Tolerance)
	}
	proven := func(c *Change) bool {
		m := len(c.New.Samples)
		return chanceOfOrder(m, m, m+len(c.Old.Samples)) <= alpha
	}
	for _, span := range stretches(changes, separated) {
		wide := slices.ContainsFunc(stretches(span, gapped), func(part []*Change) bool { return len(part) >= min(doubtSizes, len(changes)) })
		for _, c := range span {
			if c.Judgement != Slower && (wide || slices.ContainsFunc(span, proven)) {
				c.Judgement, c.rule = Slower, "every new run is slower than every old one"
			}
		}
	}
}

// separatedInEveryShape finds the sizes that were measured in several shapes, with
// every new run slower than every old one in each. No run is in two shapes, so
// their evidence multiplies, and may reach that of minRuns a side though each has fewer.
func separatedInEveryShape(all []*Series) map[*Change]bool {
	type measurement struct {
		key  curve.Key
		size int64
	}
	shapes := map[measurement][]*Change{}
	for _, s := range all {
		key := s.Key
		key.Shape, key.Ranks = "", 0
		for _, c := range s.moving() {
			at := measurement{key, c.Old.Size}
			shapes[at] = append(shapes[at], c)
		}
	}
	agreed := map[*Change]bool{}
	for _, changes := range shapes {
		chance := 1.0
		for _, c := range changes {
			m := len(c.New.Samples)
			if chance *= chanceOfOrder(m, m, m+len(c.Old.Samples)); slices.Min(c.New.Values(curve.Time)) <= slices.Max(c.Old.Values(curve.Time)) {
				chance = math.Inf(1)
			}
		}
		for _, c := range changes {
			agreed[c] = len(changes) > 1 && chance <= chanceOfOrder(minRuns, minRuns, 2*minRuns)
		}
	}
	return agreed
}

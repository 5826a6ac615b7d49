package fleet

import (
	"cmp"
	"slices"

	"ncclbench/results"
	"ncclbench/results/compare"
	"ncclbench/results/internal/shape"
)

// Sides sorts runs by the facts that differ between them, so that a chart can give each side a colour. Unlike a
// Fleet, the sides keep every run, whole.
func Sides(runs []*results.Run) []compare.Side {
	f := Of(runs)
	// withRows leaves out the runs that died early, which know little of themselves.
	var all, withRows []*Run
	for _, run := range runs {
		r := &Run{File: run.File, Facts: shape.Facts(run)}
		r.addPathFacts(f.Root)
		all = append(all, r)
		if len(run.Rows) > 0 {
			withRows = append(withRows, r)
		}
	}
	by := f.Differing()
	// These facts part the sides even where the runs measured different things.
	for _, fact := range []string{"nccl", "backend", "gpu", "injected", KernelFact} {
		if CountDistinct(withRows, append([]string{fact}, by...)...) > CountDistinct(withRows, by...) {
			by = append(by, fact)
		}
	}
	onlyName := "measured"
	if len(withRows) > 0 && withRows[0].Facts["nccl"] != "" {
		onlyName = "NCCL " + withRows[0].Facts["nccl"]
	}
	var sides []compare.Side
	for i, run := range runs {
		name := onlyName
		if by != nil {
			name = all[i].Name(by)
		}
		name = cmp.Or(run.Variant, name)
		at := slices.IndexFunc(sides, func(s compare.Side) bool { return s.Name == name })
		if at < 0 {
			at = len(sides)
			sides = append(sides, compare.Side{Name: name})
		}
		sides[at].Runs = append(sides[at].Runs, run)
	}
	return sides
}

package compare

import (
	"math"

	"ncclbench/results"
	"ncclbench/results/internal/describe"
)

// A Cost compares something that NCCL takes besides the time of its operations.
type Cost struct {
	// Name ends with the unit of Before and After.
	Name string
	Estimate
	// Judgement is "more", "less", Unchanged, Unclear or Untested.
	Judgement Judgement
}

// compareCosts takes each collective apart, because the runs of one job repeat
// its set-up time and are not separate samples of it.
func (r *Result) compareCosts(old, now []*results.Run, opt Options) {
	for _, cost := range []struct {
		name, unit string
		of         func(*results.Run) float64
	}{
		{"communicator set-up", "ms", func(run *results.Run) float64 { return run.Context.SetupUs / 1e3 }},
		{"NCCL's GPU memory", "MiB", func(run *results.Run) float64 {
			if run.End == nil || run.End.Memory == nil {
				return 0
			}
			return float64(run.End.Memory.Init+run.End.Memory.Collective) / (1 << 20)
		}},
	} {
		values := func(runs []*results.Run) (found []float64) {
			for _, run := range runs {
				if v := cost.of(run); v > 0 {
					found = append(found, v)
				}
			}
			return found
		}
		var costs []Cost
		names := map[Cost][]string{}
		for _, name := range labels(old, collective) {
			a, b := values(only(old, name)), values(only(now, name))
			if len(a) == 0 || len(b) == 0 {
				continue
			}
			c := costOf(a, b, opt)
			if names[c] == nil {
				costs = append(costs, c)
			}
			names[c] = append(names[c], name)
		}
		for _, c := range costs {
			name := cost.name
			if len(costs) > 1 {
				name += " for " + describe.List(names[c])
			}
			c.Name = name + " (" + cost.unit + ")"
			r.Costs = append(r.Costs, c)
		}
	}
}

func costOf(old, now []float64, opt Options) Cost {
	if min(len(old), len(now)) < minRuns {
		return Cost{Estimate: untested(old, now), Judgement: Untested}
	}
	// Costs decide nothing, so none is left out as an outlier.
	diff := samples{logs(old), logs(now), leastVariance}.contrast(math.Inf(1))
	c := Cost{Estimate: diff.estimate(), Judgement: Unclear}
	if way := c.direction(opt.Threshold); way != Unchanged && diff.p() <= falseAlarms {
		c.Judgement = map[Judgement]Judgement{Slower: "more", Faster: "less"}[way]
	} else if diff.within(opt) == Unchanged {
		c.Judgement = Unchanged
	}
	return c
}

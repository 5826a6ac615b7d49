// Package survey says which configuration in an archive of runs is best, and how it scales.
//
// The runs are sorted into configurations by the facts that differ, and the configurations into groups that measured
// something alike. A ranking then sets those of a group against each other, for large, medium and small messages in
// turn. The same scores show the outlying runs, and package peers the slow hosts. A survey describes: it passes and
// fails nothing. docs/fleet.md gives the method.
package survey

import (
	"cmp"
	"math"
	"slices"

	"ncclbench/results/answer"
	"ncclbench/results/fleet"
)

// A report is a whole survey, and also the document that --format json prints.
type report struct {
	Verdict answer.Verdict `json:"verdict"`
	Reason  string         `json:"reason"`
	// By has the facts that define the configurations, and Confounders the others that differ along with them.
	By          []string `json:"by"`
	Confounders []string `json:"also_differ_in"`
	// Configurations has the best of each group first. Outliers and BadHosts have the furthest first.
	Configurations []*configuration `json:"configurations"`
	RestsOn        []basis          `json:"rests_on"`
	BadHosts       []badHost        `json:"bad_hosts"`
	Outliers       []outlier        `json:"outliers"`
	Notes          []string         `json:"notes"`

	groups [][]*configuration
	// gpusApart says that runs on different models of GPU were not set against each other.
	gpusApart bool
	// slowFiles has the files with a run that is slower than like runs on other machines.
	slowFiles map[string]bool
}

// Answer ranks the configurations that the facts of by define. If by is nil, it finds the facts that differ. Models of
// GPU are ranked against each other only if by has "gpu".
func Answer(runs *fleet.Fleet, by []string) *answer.Answer {
	acrossGPUs := slices.Contains(by, "gpu")
	gpusApart := !acrossGPUs && gpusDiffer(runs.Runs)
	if by == nil {
		by = runs.Differing()
		if gpusApart && !slices.Contains(by, "gpu") {
			by = append(by, "gpu")
		}
	}
	// No configuration may have the runs of two kernels, or those of a kernel and of NCCL's calls.
	withKernel := append(slices.Clone(by), fleet.KernelFact)
	if fleet.CountDistinct(runs.Measured(), withKernel...) > fleet.CountDistinct(runs.Measured(), by...) {
		by = withKernel
	}
	r := &report{
		By:             append([]string{}, by...),
		Configurations: configurationsOf(runs, by),
		RestsOn:        []basis{},
		BadHosts:       append([]badHost{}, faultyHosts(runs.Runs, by)...),
		Outliers:       []outlier{},
		Notes:          runs.Notes(),
		gpusApart:      gpusApart,
		slowFiles:      map[string]bool{},
	}
	if gpusApart {
		r.Notes = append(r.Notes, "Runs on different GPUs are not ranked against each other; --by gpu does that.")
	}
	r.rank(blocksOf(runs, by, acrossGPUs))
	r.findSlowHosts(runs)
	compared := slices.DeleteFunc(slices.Clone(r.Configurations), func(c *configuration) bool {
		return c.Large.Time == 0 && c.Medium.Time == 0 && c.Small.Time == 0
	})
	r.Confounders = confounders(runs, compared, by)
	r.sort()
	shortenNames(r.Configurations)
	r.Verdict, r.Reason = r.headline(len(runs.Runs))
	for _, claim := range fleet.UnreadClaims(runs.Unread) {
		r.Reason += "; " + claim.Evidence
	}
	return r.answer(runs)
}

// rank gives the configurations their groups and places, and finds the outliers.
func (r *report) rank(blocks map[*fleet.Run]block) {
	for _, c := range r.Configurations {
		c.times = medianTimes(c.runs, blocks)
	}
	r.groups = groupsOf(r.Configurations)
	for _, group := range r.groups {
		for _, sizes := range bands {
			ranking := newRanking(group, blocks, sizes)
			ranking.assignPlaces(len(r.Configurations) == 1)
			if b := ranking.basis(); b.Sizes > 0 {
				r.RestsOn = append(r.RestsOn, b)
			}
			r.Outliers = append(r.Outliers, ranking.outliers()...)
		}
	}
}

func (r *report) sort() {
	r.BadHosts = worstFirst(r.BadHosts)
	slices.SortFunc(r.Outliers, func(a, b outlier) int {
		return cmp.Or(cmp.Compare(b.distance(), a.distance()), cmp.Compare(a.File, b.File))
	})
	placeOrLast := func(s standing) int { return cmp.Or(s.Place, math.MaxInt) }
	bestFirst := func(a, b *configuration) int {
		return cmp.Or(
			cmp.Compare(a.Group, b.Group),
			cmp.Compare(placeOrLast(a.Large), placeOrLast(b.Large)),
			cmp.Compare(a.Large.Time, b.Large.Time),
			cmp.Compare(placeOrLast(a.Medium), placeOrLast(b.Medium)),
			cmp.Compare(placeOrLast(a.Small), placeOrLast(b.Small)),
		)
	}
	slices.SortStableFunc(r.Configurations, bestFirst)
	for _, group := range r.groups {
		slices.SortStableFunc(group, bestFirst)
	}
}

package compare

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"ncclbench/results"
	"ncclbench/results/internal/describe"
	"ncclbench/results/lists"
	"ncclbench/results/units"
)

// maxNames bounds a list of runs in a finding or a note.
const maxNames = 20

// list names some runs.
func (r *Result) list(runs []*results.Run) string {
	var names []string
	for _, run := range runs {
		names = append(names, r.names[run])
	}
	return units.Abridge(names, maxNames)
}

// addNotes tells what limits the trust that the verdict deserves.
func (r *Result) addNotes() {
	r.noteSide(r.Old)
	r.noteSide(r.New)
	r.noteOutliers()
	if noData := r.tally().byJudgement[NoData]; noData > 0 {
		r.notef("left out of the verdict, as 0 bytes or in place on one rank move no data: %s",
			units.Count(noData, "measurement"))
	}
	for _, s := range r.stretchesWhere(func(c *Change) bool { return r.disturbances(c) != nil }) {
		var disturbances []string
		for _, c := range s.changes {
			disturbances = union(disturbances, r.disturbances(c))
		}
		r.notef("%v: disturbed: %s", s, strings.Join(disturbances, "; "))
	}
}

// noteOutliers names the run of each time that was left out in that time's Change, and counts them all in a note.
func (r *Result) noteOutliers() {
	const mostNamed = 4
	timesOfRun := map[string]int{}
	times := 0
	for c := range r.changes {
		if c.dropped == nil {
			continue
		}
		for _, s := range c.dropped.samples {
			c.dropped.names = append(c.dropped.names, r.names[s.Run])
			timesOfRun[r.names[s.Run]]++
			times++
		}
	}
	if times == 0 {
		return
	}
	runs := slices.Sorted(maps.Keys(timesOfRun))
	slices.SortStableFunc(runs, func(a, b string) int { return timesOfRun[b] - timesOfRun[a] })
	for i, name := range runs {
		runs[i] = fmt.Sprintf("%d of %s", timesOfRun[name], name)
	}
	r.notef("the tests of single sizes left out %s: %s", units.Count(times, "outlier"), units.Abridge(runs, mostNamed))
}

// noteSide tells what is unchecked, guessed or mixed in one side.
func (r *Result) noteSide(side Side) {
	isUnchecked := func(run *results.Run) bool { return len(run.Rows) > 0 && describe.ChecksOf(run).Checked == 0 }
	if unchecked := len(lists.Filter(side.Runs, isUnchecked)); unchecked > 0 {
		r.notef("%s: the data of %d of %s was not checked", side.Name, unchecked, units.Count(len(side.Runs), "run"))
	}
	var inferredRanks []int
	for _, run := range side.Runs {
		r.noteRun(side, run)
		if slices.Contains(run.Inferred, "ranks") {
			inferredRanks = append(inferredRanks, describe.RankCount(run))
		}
	}
	if inferredRanks != nil {
		slices.Sort(inferredRanks)
		counts := strings.Trim(fmt.Sprint(slices.Compact(inferredRanks)), "[]")
		r.notef("%s: the number of ranks, %s, is inferred, not given by the log", side.Name, counts)
	}
	// The driver is no trait, so runs that differ in it were pooled.
	for _, fact := range describe.Tabulate(side.Runs) {
		if fact.Name == "driver" && len(fact.Values[0]) > 1 {
			r.notef("%s mixes runs that differ in driver: %s", side.Name, fact.Text(0))
		}
	}
}

// noteRun does not name the run, so that like runs of a side give one note.
func (r *Result) noteRun(side Side, run *results.Run) {
	for _, caveat := range describe.Caveats(run.Context) {
		r.notef("%s: %s", side.Name, caveat)
	}
	if run.Collective == "" && len(run.Rows) > 0 {
		r.notef("%s: runs that do not name their collective are taken to be of the same one; --collective names it",
			side.Name)
	}
	if slices.Contains(run.Inferred, "collective") {
		r.notef("%s: the collective %s is inferred, not named by the log", side.Name, run.Collective)
	}
	if run.End == nil {
		r.notef("%s has an incomplete run of %s", side.Name, collective(run))
	}
}

package compare

import (
	"maps"
	"math"
	"slices"
	"strings"

	"ncclbench/results"
	"ncclbench/results/answer"
	"ncclbench/results/internal/curve"
	"ncclbench/results/internal/describe"
	"ncclbench/results/lists"
	"ncclbench/results/units"
)

// A test of typical times cannot see a slowdown that strikes only some runs. So each time is also taken as a factor:
// a multiple of the old side's typical time. A new run is very slow if its factor goes well beyond the worst that the
// old side did in the same way: throughout, over a range, at neighbouring sizes, at one size again and again,
// or once. paces.go has the first two.
const (
	// beyondOld is how far past the old side's worst factor counts as well beyond it.
	beyondOld = 1.5
	// Single times double or triple by chance, so a time that is slow alone must have this factor.
	loneFactor = 10
	// Where this many old times reach a factor, that is how the machine behaves.
	habitualCount = 3
	// Very slow runs are a regression if luck would make them all new ones less often than this. Since no old run
	// may be very slow, it overstates the chance of a false alarm about tenfold.
	slowRunsChance = 0.02
)

// A delay is how many times too long a run took at some sizes.
type delay struct {
	factor  float64
	changes []*Change
	// throughout says that the run was slow in every range of its sweep, and overRange that it was in one.
	throughout, overRange bool
}

// factors holds those of one side in one sweep, by run and measurement.
type factors map[*results.Run]map[*Change]float64

func (f factors) add(c *Change, samples []curve.Sample) {
	for _, s := range samples {
		if f[s.Run] == nil {
			f[s.Run] = map[*Change]float64{}
		}
		f[s.Run][c] = s.TimeUs / c.Before
	}
}

// sustained is the worst delay that a run kept up through the whole of any window.
func (f factors) sustained(run *results.Run, windows [][]*Change) delay {
	var worst delay
	for _, window := range windows {
		least := math.Inf(1)
		for _, c := range window {
			least = min(least, f[run][c])
		}
		if least > worst.factor {
			worst = delay{factor: least, changes: window}
		}
	}
	return worst
}

// greatestFirst lists all the factors. Factors of 1 follow them, so that there are at least habitualCount.
func (f factors) greatestFirst() []float64 {
	var all []float64
	for _, ofRun := range f {
		all = slices.AppendSeq(all, maps.Values(ofRun))
	}
	slices.Sort(all)
	slices.Reverse(all)
	return append(all, slices.Repeat([]float64{1}, habitualCount)...)
}

// A slowRunSearch looks for very slow runs in one sweep.
type slowRunSearch struct {
	// changes has the sizes of every placement. windows has each set of neighbours among them, and the whole.
	changes  []*Change
	windows  [][]*Change
	old, now factors
	// minFactor is the least that counts.
	minFactor float64
	// slow has the very slow runs found so far, each with its worst delay.
	slow map[*results.Run]delay
	// oldIsSlowElsewhere says that an old run was as slow as one of them, but on other hosts.
	oldIsSlowElsewhere bool
}

func newSlowRunSearch(placements [][]*Change, minFactor float64) *slowRunSearch {
	s := &slowRunSearch{
		changes:   slices.Concat(placements...),
		old:       factors{},
		now:       factors{},
		minFactor: minFactor,
		slow:      map[*results.Run]delay{},
	}
	s.windows = [][]*Change{s.changes}
	for _, changes := range placements {
		for i := 0; i+minNeighbours <= len(changes); i++ {
			s.windows = append(s.windows, changes[i:i+minNeighbours])
		}
	}
	for _, c := range s.changes {
		s.old.add(c, c.Old.Samples)
		s.now.add(c, c.New.Samples)
	}
	return s
}

// findSustained adds the runs that are slow at neighbouring sizes.
func (s *slowRunSearch) findSustained() {
	worstOld := 1.0
	for run := range s.old {
		worstOld = max(worstOld, s.old.sustained(run, s.windows).factor)
	}
	for run := range s.now {
		if d := s.now.sustained(run, s.windows); d.factor >= max(s.minFactor, beyondOld*worstOld) {
			s.slow[run] = d
		}
	}
}

// findSpikes adds the runs that are slow at one size, either along with another run or by loneFactor.
func (s *slowRunSearch) findSpikes() {
	oldFactors := s.old.greatestFirst()
	loneBar := max(loneFactor, beyondOld*oldFactors[0])
	for _, c := range s.changes {
		worstOldHere := slices.Max(c.Old.Values(curve.Time)) / c.Before
		bar := max(s.minFactor, beyondOld*max(oldFactors[habitualCount-1], worstOldHere))
		spikes := lists.Filter(c.New.Samples, func(sample curve.Sample) bool { return sample.TimeUs/c.Before >= bar })
		for _, spike := range spikes {
			factor, known := spike.TimeUs/c.Before, s.slow[spike.Run]
			if (len(spikes) > 1 || factor >= loneBar) && factor > known.factor {
				s.slow[spike.Run] = delay{factor: factor, changes: append([]*Change{c}, known.changes...)}
			}
		}
	}
}

// findSlowRuns makes a finding for each sweep that has any. alpha is the comparison's share of falseAlarms.
func (r *Result) findSlowRuns(sweeps []*sweep, opt Options, alpha float64) {
	for _, sweep := range sweeps {
		var placements [][]*Change
		for _, s := range sweep.series {
			// What is slower in every run is a finding already.
			notSlower := lists.Filter(s.Changes, func(c *Change) bool { return c.Tested && c.Judgement != Slower })
			placements = append(placements, notSlower)
		}
		search := newSlowRunSearch(placements, 1+opt.Tolerance)
		search.findSustained()
		sustained := len(search.slow)
		search.findSpikes()
		search.findSlowRanges(opt.RangeTolerance())
		slowOld, slowNew := search.findSlowThroughout(opt.RangeTolerance())
		if len(search.slow) > 0 {
			verdict := answer.Undecided
			maxChance := slowRunsChance * alpha / falseAlarms / float64(len(sweeps))
			if chanceAllNew(sustained, len(search.old), len(search.now)) <= maxChance {
				verdict = answer.Regression
			}
			r.reportSlowRuns(verdict, sweep.key, search)
		}
		maps.DeleteFunc(slowNew, func(run *results.Run, _ float64) bool { return search.slow[run].throughout })
		r.reportUnsteadiness(sweep.key, slowOld, slowNew)
	}
}

// reportUnsteadiness names the runs that are slow throughout, where the old side has the like. They are not the new
// side's doing, but tell of the machine.
func (r *Result) reportUnsteadiness(sweep curve.Key, slowOld, slowNew map[*results.Run]float64) {
	paces := map[*results.Run]float64{}
	maps.Copy(paces, slowOld)
	maps.Copy(paces, slowNew)
	if len(paces) == 0 {
		return
	}
	r.findf(answer.Pass, "%s: runs that are slow throughout, %d of %s and %d of %s: %s\nup to %.3g times as long (%s)",
		describe.Collective(sweep.Collective), len(slowOld), r.Old.Name, len(slowNew), r.New.Name,
		r.list(slices.SortedFunc(maps.Keys(paces), r.byName)), slices.Max(slices.Collect(maps.Values(paces))), sweep.Detail())
}

// HasVerySlowRuns reports whether some new runs were far slower than any old one.
func (r *Result) HasVerySlowRuns() bool {
	for c := range r.changes {
		if c.verySlow {
			return true
		}
	}
	return false
}

func (r *Result) byName(a, b *results.Run) int { return strings.Compare(r.names[a], r.names[b]) }

// reportSlowRuns makes the finding, and marks the sizes at which the runs were slow.
func (r *Result) reportSlowRuns(verdict answer.Verdict, sweep curve.Key, search *slowRunSearch) {
	runs := slices.SortedFunc(maps.Keys(search.slow), r.byName)
	var worst delay
	for _, run := range runs {
		d := search.slow[run]
		if d.factor > worst.factor {
			worst = d
		}
		for _, c := range d.changes {
			c.verySlow = true
		}
	}
	verb := "are"
	if len(runs) == 1 {
		verb = "is"
	}
	where := "at " + worst.changes[0].Old.Name
	if worst.throughout {
		where = "throughout"
	} else if worst.overRange {
		where = "at " + (&Range{Key: sweep, Changes: worst.changes}).Sizes()
	}
	names := r.list(runs)
	if hosts := hostsOf(runs...); len(hosts) < len(hostsOf(slices.Collect(maps.Keys(search.now))...)) && hosts != nil {
		names += ", on " + units.FoldHosts(hosts)
	}
	unlike := "none of " + r.Old.Name
	if search.oldIsSlowElsewhere {
		unlike += " there"
	}
	r.findf(verdict, "%s: %d of %s of %s %s very slow, and %s: %s\nup to %.3g times as long, %s (%s)",
		describe.Collective(sweep.Collective), len(runs), units.Count(len(search.now), "run"), r.New.Name, verb,
		unlike, names, worst.factor, where, sweep.Detail())
}

package check

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"

	"ncclbench/results/answer"
	"ncclbench/results/fleet"
	"ncclbench/results/fleet/internal/peers"
	"ncclbench/results/units"
)

// The values of Outcome.Outcome.
const (
	Held       = "held"
	Missed     = "missed"
	NotCovered = "not covered"
)

// An Outcome is how the runs fared against one limit.
type Outcome struct {
	Limit   string `json:"limit"`
	Outcome string `json:"outcome"`
	// Runs counts the runs that the limit covers, and Missed lists the files of those that missed it.
	Runs   int      `json:"runs"`
	Missed []string `json:"missed"`
	// Lacking lists the files of the runs that the limit is for, but whose machine has no figure for it.
	Lacking []string `json:"lacking"`
	// Worst is the figure that came nearest to missing the limit, or missed it most, with its unit and size. It is in
	// File. For a limit that is NotCovered, Worst says why.
	Worst string `json:"worst"`
	File  string `json:"file"`

	// covered are the runs that Runs counts, and lacking those that Lacking lists.
	covered, lacking []*fleet.Run
	// misses has the worst figure of each run that missed the limit.
	misses map[*fleet.Run]string
}

// Outcomes sets the runs against each limit. The list is never nil.
func Outcomes(runs *fleet.Fleet, limits []Limit) []Outcome {
	outcomes := make([]Outcome, len(limits))
	for i := range limits {
		outcomes[i] = limits[i].judge(runs.Runs)
	}
	return outcomes
}

func (l *Limit) judge(runs []*fleet.Run) Outcome {
	o := Outcome{Limit: l.Text, Outcome: NotCovered, Missed: []string{}, Lacking: []string{}}
	o.misses = map[*fleet.Run]string{}
	worstExcess := math.Inf(-1)
	var withoutFigures []*fleet.Run
	// passedOver is a kernel's run that the limit would cover, were it not for NCCL's calls.
	var passedOver *fleet.Run
	for _, r := range runs {
		if !r.Measured() || !r.Meets(l.conditions) || l.isChosen && !isAsPublished(r) {
			continue
		}
		if r.Kernel() != "" && !l.namesKernel() {
			passedOver = r
			continue
		}
		figures, isWhole := l.figures(r)
		worst, excess := l.worstOf(figures, r)
		// Both tests of the excess are so written that a damaged figure, which is not a number, counts as a miss.
		missed := !(excess <= 0)
		// Part of a range can show that a size misses the limit, or that the peak holds it, and nothing else.
		isSettled := isWhole || l.summary == eachSize && missed || l.summary == peak && missed != l.isFloor
		if figures == nil || !isSettled {
			withoutFigures = append(withoutFigures, r)
			continue
		}
		o.covered = append(o.covered, r)
		if !(excess <= worstExcess) {
			worstExcess = excess
			o.Worst, o.File = l.describe(worst, r), r.File
		}
		if missed {
			o.Missed = append(o.Missed, r.File)
			o.misses[r] = l.describe(worst, r)
		}
	}
	o.Runs = len(o.covered)
	o.lacking = append(lacking(withoutFigures, o.covered), l.withoutCollective(runs, o.covered, withoutFigures)...)
	for _, r := range o.lacking {
		o.Lacking = append(o.Lacking, r.File)
	}
	switch {
	case len(o.Missed) > 0:
		o.Outcome = Missed
	case o.Runs == 0 && passedOver != nil:
		o.Worst = "it is for NCCL's calls, unless it has a condition such as " + kernelCondition(passedOver)
	case o.Runs == 0 && l.isPercent:
		o.Worst = "no row covers it, or the links' ceiling is not on record"
	case o.Runs == 0 && l.minSize < l.maxSize && withoutFigures != nil:
		o.Worst = "no sweep has all of its sizes"
	case o.Runs == 0:
		o.Worst = "no row covers it"
	case len(o.Lacking) > 0:
		o.Worst, o.File = "no row covers it in "+units.Abridge(o.Lacking, 2), ""
	default:
		o.Outcome = Held
	}
	return o
}

// namesKernel reports whether the limit says which kernels it is for. One that does not is for NCCL's calls alone.
func (l *Limit) namesKernel() bool {
	return slices.ContainsFunc(l.conditions, func(c fleet.Condition) bool { return c.Fact == fleet.KernelFact })
}

// kernelCondition is the condition that chooses the runs of one run's kernel.
func kernelCondition(r *fleet.Run) string { return asCondition(fleet.KernelFact + "=" + r.Kernel()) }

// worstOf gives the figure with the most excess.
func (l *Limit) worstOf(figures []figure, r *fleet.Run) (worst figure, excess float64) {
	excess = math.Inf(-1)
	for _, f := range figures {
		if own := l.excess(f, r); own > excess || math.IsNaN(own) {
			worst, excess = f, own
		}
	}
	return worst, excess
}

// lacking lists the runs without figures, unless a covered run has their machine and collective.
func lacking(withoutFigures, covered []*fleet.Run) []*fleet.Run {
	if withoutFigures == nil {
		return nil
	}
	key := func(r *fleet.Run) string { return machineKey(r) + r.Facts["collective"] }
	judged := map[string]bool{}
	for _, r := range covered {
		judged[key(r)] = true
	}
	return slices.DeleteFunc(withoutFigures, func(r *fleet.Run) bool { return judged[key(r)] })
}

// withoutCollective has a run of each machine that lacks the limit's collective, though a covered machine ran both that
// and what this one ran. Jobs that each ran another collective on other hosts lack nothing. listed are the runs that
// are accounted for already.
func (l *Limit) withoutCollective(runs, covered, listed []*fleet.Run) []*fleet.Run {
	others := slices.DeleteFunc(slices.Clone(l.conditions), func(c fleet.Condition) bool { return c.Fact == "collective" })
	if l.isChosen || len(covered) == 0 || len(covered) == len(runs) || len(others) == len(l.conditions) {
		return nil
	}
	isCovered, isSeen := map[string]bool{}, map[string]bool{}
	for _, r := range covered {
		isCovered[machineKey(r)] = true
	}
	for _, r := range listed {
		isSeen[machineKey(r)] = true
	}
	test := []string{"collective", "ranks", "hosts", "gpu"}
	ranWhereCovered := map[string]bool{}
	var uncovered []*fleet.Run
	for _, r := range runs {
		switch {
		case !r.Measured() || !r.Meets(others):
		case isCovered[machineKey(r)]:
			ranWhereCovered[r.Key(test)] = true
		case peers.Machine(r) != r.File:
			uncovered = append(uncovered, r)
		}
	}
	var lacks []*fleet.Run
	for _, r := range uncovered {
		if ranWhereCovered[r.Key(test)] && !isSeen[machineKey(r)] {
			isSeen[machineKey(r)] = true
			lacks = append(lacks, r)
		}
	}
	return lacks
}

// machineKey is the same for runs on the same hosts and GPUs.
func machineKey(r *fleet.Run) string {
	return peers.Machine(r) + "\x00" + r.Key([]string{"ranks", "gpu"})
}

// A figure is a value of a limit's metric, in microseconds or GB/s. An average has no size.
type figure struct {
	size  int64
	value float64
}

// figures gives what the limit bounds in one run, or nil if the run has none of it. isWhole says that the run's sizes
// span the limit's, with no gap.
func (l *Limit) figures(r *fleet.Run) (figures []figure, isWhole bool) {
	if l.isPercent && r.Ceiling.BusBW == 0 {
		return nil, false
	}
	var sum float64
	ranks := r.Number("ranks")
	smallest, largest := int64(math.MaxInt64), int64(0)
	for _, p := range r.Points {
		smallest, largest = min(smallest, p.Size), max(largest, p.Size)
		if l.coversSize(p.Size, ranks) && p.Curve.Value().Meets(l.conditions) {
			value := l.valueAt(p)
			figures = append(figures, figure{p.Size, value})
			sum += value
		}
	}
	isInRange := func(gap fleet.Gap) bool { return gap.After < l.maxSize && gap.Before > l.minSize }
	isWhole = l.isSpanned(smallest, largest, ranks) && !slices.ContainsFunc(r.Gaps, isInRange)
	switch {
	case figures == nil || l.summary == eachSize:
		return figures, isWhole
	case l.summary == peak:
		return []figure{slices.MaxFunc(figures, func(a, b figure) int { return cmp.Compare(a.value, b.value) })}, isWhole
	}
	return []figure{{value: sum / float64(len(figures))}}, isWhole
}

// isSpanned reports whether a sweep comes within a factor of two of each end that the limit's range has. The smallest
// sizes may have been rounded down to nothing.
func (l *Limit) isSpanned(smallest, largest int64, ranks int) bool {
	reachesStart := l.minSize == 0 || smallest/2 < l.minSize || smallest <= 16*int64(ranks)
	reachesEnd := l.maxSize == math.MaxInt64 || largest > l.maxSize/2
	return reachesStart && reachesEnd
}

// coversSize allows for a table that rounds a size down, so that each rank has whole blocks of 16 bytes.
func (l *Limit) coversSize(size int64, ranks int) bool {
	slack := min(16*int64(ranks), l.minSize/8)
	return size <= l.maxSize && size > l.minSize-max(slack, 1)
}

// valueAt gives the limit's metric at a point. Of several cycles, the one that is worst for the limit counts.
func (l *Limit) valueAt(p fleet.Point) float64 {
	us := p.FastestUs
	if demandsSpeed := l.isFloor != (l.metric == timeMetric); demandsSpeed {
		us = p.SlowestUs
	}
	value := us
	switch l.metric {
	case busBWMetric:
		value = p.BusBW * (p.TimeUs / us)
	case algBWMetric:
		value = p.AlgBW * (p.TimeUs / us)
	}
	// Going through the shortest decimal undoes the rounding to 32 bits. A figure that a log prints as the bound
	// itself then holds the limit.
	exact, _ := strconv.ParseFloat(strconv.FormatFloat(float64(value), 'g', -1, 32), 64)
	return exact
}

// excess is how far a figure lies on the wrong side of the bound, in the bound's unit. It is negative if there is room.
func (l *Limit) excess(f figure, r *fleet.Run) float64 {
	value := f.value
	if l.isPercent {
		value = 100 * value / r.Ceiling.BusBW
	}
	if l.isFloor {
		return l.bound - value
	}
	return value - l.bound
}

// describe writes a figure for people: "348.70 GB/s at 1 GiB".
func (l *Limit) describe(f figure, r *fleet.Run) string {
	text := fmt.Sprintf("%.2f GB/s", f.value)
	if l.metric == timeMetric {
		text = fmt.Sprintf("%.2f us", f.value)
	} else if f.value > 0 && f.value < 1 {
		text = units.Figure(f.value) + " GB/s"
	}
	if l.isPercent {
		text = fmt.Sprintf("%.1f%% (%s)", 100*f.value/r.Ceiling.BusBW, text)
	}
	if l.summary == average {
		return text + " on average"
	}
	return text + " at " + units.Bytes(f.size)
}

// checkLimits turns the outcomes of the limits into a check for each run that they are for.
func checkLimits(runs []*fleet.Run, outcomes []Outcome) []Check {
	held := map[*fleet.Run]int{}
	missed, lacked := map[*fleet.Run][]string{}, map[*fleet.Run][]string{}
	for _, o := range outcomes {
		for _, r := range o.covered {
			if worst, isMissed := o.misses[r]; isMissed {
				missed[r] = append(missed[r], fmt.Sprintf(`%s, where the limit is "%s"`, worst, o.Limit))
			} else {
				held[r]++
			}
		}
		for _, r := range o.lacking {
			lacked[r] = append(lacked[r], `"`+o.Limit+`"`)
		}
	}
	var checks []Check
	for _, r := range runs {
		switch c := newCheck(r, LimitsQuestion); {
		case missed[r] != nil:
			count := units.Count(len(missed[r]), "limit")
			checks = append(checks, c.settle(answer.Failed, "%s misses %s: %s", c.Collective, count, missed[r][0]))
		case lacked[r] != nil:
			checks = append(checks, c.settle(answer.NotJudged, "no row covers %s", units.Abridge(lacked[r], 1)))
		case held[r] > 0:
			checks = append(checks, c.settle(answer.Held, "%s held", units.Count(held[r], "limit")))
		}
	}
	return checks
}

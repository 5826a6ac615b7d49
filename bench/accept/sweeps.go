package accept

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"ncclbench/bench/experiment/worker"
	"ncclbench/launcher"
	"ncclbench/results"
	"ncclbench/results/acceptance"
	"ncclbench/results/answer"
	"ncclbench/results/fleet"
	"ncclbench/results/fleet/check"
	"ncclbench/results/units"
)

// mostSweeps is how often a sweep is tried before its speed counts against it. Noise only ever slows a sweep down.
const mostSweeps = 3

// sweepWithin is the second stage. A fault counts at once, and a host that is slow is swept again. So are
// the others then, which takes no longer and shows the noise.
func (j *judge) sweepWithin() error {
	histories := map[string]history{}
	runsOf := map[string][]*results.Run{}
	var speeds map[string]speed
	var cleared []string
	doubted := j.good()
	for try := 0; try < mostSweeps && len(doubted) > 0; try++ {
		swept := j.good()
		found, err := j.run(Test{}, alone(swept))
		if err != nil {
			return err
		}
		if err := j.noteOwnFaults(swept, found); err != nil {
			return err
		}
		for i, host := range swept {
			histories[host] = append(histories[host], found[i].Runs)
			runsOf[host] = histories[host].fastest()
			if !j.isGood(host) {
				delete(histories, host)
				delete(runsOf, host)
			}
		}
		// A host that has held is not judged again.
		latest := j.speedsOf(j.inOrder(runsOf))
		if speeds == nil {
			speeds = latest
		}
		for _, host := range doubted {
			if try > 0 && latest[host].Outcome == answer.Held {
				cleared = append(cleared, host)
			}
			speeds[host] = latest[host]
		}
		doubted = slices.DeleteFunc(doubted, func(host string) bool { return !j.isGood(host) || !speeds[host].mayBeNoise })
	}
	if cleared != nil {
		j.warn("slow in a first sweep, but not when swept again: " + units.FoldHosts(cleared))
	}
	spreads := spreadsOf(histories)
	j.discountNoise(speeds, runsOf, spreads)
	j.discountCliffs(speeds, spreads)
	j.noteFiguresWithin(j.inOrder(runsOf))
	return j.noteSpeeds(speeds)
}

// fastestOf joins two tries of the same sweeps, with the faster measurement of each size. Earlier may be nil.
func fastestOf(earlier, later []*results.Run) (joined []*results.Run) {
	faster := func(a, b *results.Measurement) *results.Measurement {
		if a != nil && b != nil && a.TimeUs < b.TimeUs {
			return a
		}
		return b
	}
	for i, run := range later {
		best := *run
		best.Rows = slices.Clone(run.Rows)
		joined = append(joined, &best)
		isSameSweep := i < len(earlier) && len(earlier[i].Rows) == len(run.Rows) &&
			len(earlier[i].Context.Ranks) == len(run.Context.Ranks)
		if !isSameSweep {
			continue
		}
		for at, before := range earlier[i].Rows {
			row := &best.Rows[at]
			row.OutOfPlace, row.InPlace = faster(before.OutOfPlace, row.OutOfPlace), faster(before.InPlace, row.InPlace)
		}
	}
	return joined
}

// inOrder lists the runs of some hosts, in the order of the hosts.
func (j *judge) inOrder(runsOf map[string][]*results.Run) (runs []*results.Run) {
	for _, host := range j.record.Hosts {
		runs = append(runs, runsOf[host.Name]...)
	}
	return runs
}

// noteOwnFaults fails the hosts that had a fault in a test that each did alone.
func (j *judge) noteOwnFaults(hosts []string, found []worker.TeamResult) error {
	faults := map[string]acceptance.Result{}
	for i, host := range hosts {
		if fault := faultOf(found[i]); fault.Outcome != answer.Held && j.isGood(host) {
			faults[host] = fault.Result
			// Another job can take memory and bandwidth, but causes neither wrong data nor a hang.
			if fault.isWrongData || found[i].Kind == launcher.Deadline {
				j.settle(fault.Result, host)
			}
		}
	}
	return j.settleUnlessBusy(faults)
}

// settleUnlessBusy gives hosts their bad results, and takes them out. A job that has started on a host meanwhile may
// have taken its memory or its bandwidth, so that host is not judged.
func (j *judge) settleUnlessBusy(bad map[string]acceptance.Result) error {
	maps.DeleteFunc(bad, func(host string, _ acceptance.Result) bool { return !j.isGood(host) })
	if len(bad) == 0 {
		return nil
	}
	busy, err := j.checkAgain()
	if err != nil {
		return err
	}
	for host, result := range bad {
		if slices.Contains(busy, host) {
			result = acceptance.Result{Reason: "a job has begun to use the GPUs", Advice: "try again when they are idle"}
		}
		j.leaveUntested(result, []string{host})
	}
	return nil
}

// A speed is what check makes of the sweeps of one team.
type speed struct {
	acceptance.Result
	// isCliff says that the only fault is a cliff, and mayBeNoise that another sweep could end better.
	isCliff, mayBeNoise bool
	// claims are those that the Result sums up, unless it held.
	claims []answer.Claim
}

// discountCliffs spares the hosts whose only fault is a cliff, if it is not theirs. One that half of the hosts have is
// NCCL's. One that few have may be noise, if there is enough of that.
func (j *judge) discountCliffs(speeds map[string]speed, spreads map[int64]float64) {
	hosts := j.good()
	withCliff := slices.DeleteFunc(slices.Clone(hosts), func(host string) bool { return !speeds[host].isCliff })
	switch {
	case len(withCliff) > 0 && 2*len(withCliff) >= len(hosts):
		cliff := speeds[withCliff[0]].Result
		cliff.Reason = "within " + results.HostList(withCliff) + ", " + cliff.Reason
		j.addProblem(cliff)
		for _, host := range withCliff {
			speeds[host] = speedOf(withoutCurves(speeds[host].claims))
		}
	case canMakeCliffs(spreads):
		for _, host := range withCliff {
			speeds[host] = speed{Result: resultOfClaim(answer.Claim{Evidence: withinNoise})}
		}
	}
}

// noteSpeeds settles the good hosts by their sweeps.
func (j *judge) noteSpeeds(speeds map[string]speed) error {
	slow := map[string]acceptance.Result{}
	for _, host := range j.good() {
		if speeds[host].Outcome == answer.Failed {
			slow[host] = speeds[host].Result
		} else {
			j.settle(speeds[host].Result, host)
		}
	}
	return j.settleUnlessBusy(slow)
}

// question leaves the NICs to the search, which tests each of them.
func (j *judge) question() check.Question {
	question := check.Question{NetworkIsTested: true, Advice: adviceOfCheck}
	if expected := j.options.Expect; expected.NICGbps != 0 {
		question.NICs = check.NICs{Count: expected.NICs, Gbps: expected.NICGbps}
	}
	return question
}

// speedsOf judges the sweeps of some teams, by the teams' hosts joined with commas. Limits replace what the hardware
// should give, for the teams that they cover. Hosts are set against each other in any case.
func (j *judge) speedsOf(runs []*results.Run) map[string]speed {
	claimsOf := map[string][]answer.Claim{}
	hasLimits := map[string]bool{}
	if limited := j.limited(runs); len(limited) > 0 {
		question := j.question()
		question.Limits = j.options.Limits
		for _, claim := range question.Claims(fleet.Of(limited)) {
			claimsOf[claim.Subject] = append(claimsOf[claim.Subject], claim)
			hasLimits[claim.Subject] = hasLimits[claim.Subject] || claim.Question == check.LimitsQuestion
		}
		j.swept = append(j.swept, limited...)
	}
	for _, claim := range j.question().Claims(fleet.Of(runs)) {
		if !hasLimits[claim.Subject] || claim.Question == check.PeersQuestion {
			claimsOf[claim.Subject] = append(claimsOf[claim.Subject], claim)
		}
	}
	speeds := map[string]speed{}
	for team, claims := range claimsOf {
		speeds[team] = speedOf(claims)
	}
	return speeds
}

// limited picks the runs that the user's limits apply to. A single rank has no bus bandwidth, so the limits of a
// cluster of such hosts are for the hosts together.
func (j *judge) limited(runs []*results.Run) []*results.Run {
	if j.options.Limits == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(runs), func(run *results.Run) bool {
		return len(run.Context.Ranks) == 1 && len(j.record.Hosts) > 1
	})
}

func isCurve(c answer.Claim) bool { return c.Question == check.CurveQuestion }

func withoutCurves(claims []answer.Claim) []answer.Claim {
	return slices.DeleteFunc(slices.Clone(claims), isCurve)
}

func speedOf(claims []answer.Claim) speed {
	butCurve := answer.Decisive(withoutCurves(claims))
	decisive := answer.Decisive(append([]answer.Claim{butCurve}, claims...))
	if decisive.Outcome == answer.Held {
		return speed{Result: held}
	}
	result := resultOfClaim(decisive)
	if decisive.Outcome == answer.Failed {
		result.Advice = cmp.Or(result.Advice, `"ncclbench locate" there can find a slow GPU or link`)
	}
	return speed{
		Result:     result,
		claims:     claims,
		isCliff:    decisive.Outcome == answer.Failed && isCurve(decisive) && butCurve.Outcome != answer.Failed,
		mayBeNoise: decisive.Outcome == answer.Failed || isCurve(decisive),
	}
}

// noteFiguresWithin keeps each host's all-reduce, and the median host's figure of each collective.
func (j *judge) noteFiguresWithin(runs []*results.Run) {
	var collectives []string
	figuresOf := map[string][]check.Figure{}
	for _, figure := range j.question().Figures(fleet.Of(runs)) {
		if figure.Collective == results.AllReduce.Name {
			j.host(figure.Hosts).BusBW = figure.BusBW
		}
		if figuresOf[figure.Collective] == nil {
			collectives = append(collectives, figure.Collective)
		}
		figuresOf[figure.Collective] = append(figuresOf[figure.Collective], figure)
	}
	var medians []check.Figure
	for _, collective := range collectives {
		figures := figuresOf[collective]
		slices.SortFunc(figures, func(a, b check.Figure) int { return cmp.Compare(a.BusBW, b.BusBW) })
		medians = append(medians, figures[len(figures)/2])
	}
	j.record.Figures[acceptance.Within] = medians
	j.record.Sweeps = runs[:min(len(runs), len(collectives))]
}

// sweepTogether is the fourth stage. A slow sweep is the cluster's problem: the search has found no host to blame.
func (j *judge) sweepTogether() error {
	if j.options.Quick {
		j.settle(notAsked, j.good()...)
		return nil
	}
	var runs []*results.Run
	for try := 1; ; try++ {
		latest, err := j.runTogether(Test{Joint: true})
		if err != nil || latest == nil {
			j.record.Figures[acceptance.Together] = nil
			return err
		}
		runs = fastestOf(runs, latest)
		j.record.Sweeps = runs
		j.record.Figures[acceptance.Together] = j.question().Figures(fleet.Of(runs))
		speed := speed{Result: acceptance.Result{Reason: "the sweeps left no record"}}
		for _, only := range j.speedsOf(runs) {
			speed = only
		}
		if speed.mayBeNoise && try < mostSweeps {
			continue
		}
		if speed.Outcome != answer.Held {
			speed.Reason = "on all good hosts together, " + speed.Reason
			j.addProblem(speed.Result)
		}
		j.settle(held, j.good()...)
		return nil
	}
}

// sweepAgain gives the figures of the hosts that are left, if the burn has set any aside.
func (j *judge) sweepAgain() error {
	figures := j.record.Figures[acceptance.Together]
	if figures == nil || strings.Count(figures[0].Hosts, ",")+1 == len(j.good()) {
		return nil
	}
	// The host that is gone may be what made the first sweep slow.
	j.record.Problems = slices.DeleteFunc(j.record.Problems, func(p acceptance.Problem) bool {
		return p.Stage == acceptance.Together
	})
	return j.sweepTogether()
}

// noteUnusedLimits leaves the cluster undecided if the user has named a limit that no sweep could answer.
func (j *judge) noteUnusedLimits() {
	if j.options.Limits == nil || len(j.good()) == 0 {
		return
	}
	add := func(reason string) {
		result := acceptance.Result{Reason: reason, Advice: "give limits for these hosts, or raise -e"}
		j.record.Problems = append(j.record.Problems, acceptance.Problem{Stage: acceptance.Within, Result: result})
	}
	swept := fleet.Of(j.swept)
	limits, source := j.options.Limits(swept)
	if len(limits) == 0 {
		add("no limit applies: " + strings.Join(source, "; "))
	}
	for _, outcome := range check.Outcomes(swept, limits) {
		if outcome.Runs == 0 {
			add(`the limit "` + outcome.Limit + `" was not checked: ` + outcome.Worst)
			return
		}
	}
}

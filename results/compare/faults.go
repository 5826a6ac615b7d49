package compare

import (
	"fmt"
	"slices"
	"strings"

	"ncclbench/results"
	"ncclbench/results/answer"
	"ncclbench/results/internal/curve"
	"ncclbench/results/internal/describe"
	"ncclbench/results/kinds"
	"ncclbench/results/lists"
	"ncclbench/results/units"
)

// The faults in this file all follow one rule. A fault that only the new side has fails it. One that both sides have
// is UNDECIDED, since it is not the new side's doing, but allows no PASS. One that only the old side has is a note.

func isWrong(p *curve.Point) bool { return p != nil && p.Wrong > 0 }

// findWrongData looks at every row of either side, matched or not.
func (r *Result) findWrongData(old, now []*curve.Curve, newRuns []*results.Run) {
	oldIndex := indexOf(old)
	var inNew, inBoth, inOld stretchSet
	wrongRuns := map[*stretch][]*results.Run{}
	for _, c := range now {
		wasRight := func(p *curve.Point) bool { return !isWrong(oldIndex.find(c.Key, p.Size)) }
		for _, stretch := range stretches(c.Points, isWrong) {
			if !slices.ContainsFunc(stretch, wasRight) {
				inBoth.add(c.Key, sizesOf(c.Key, stretch))
				continue
			}
			s := inNew.add(c.Key, sizesOf(c.Key, stretch))
			for _, p := range stretch {
				wrongRuns[s] = append(wrongRuns[s], p.WrongRuns...)
			}
		}
	}
	for _, c := range old {
		for _, stretch := range stretches(c.Points, isWrong) {
			inOld.add(c.Key, sizesOf(c.Key, stretch))
		}
	}
	for _, s := range inNew.inOrder {
		runs := lists.Filter(newRuns, func(run *results.Run) bool { return slices.Contains(wrongRuns[s], run) })
		r.findf(answer.Broken, "%v: wrong data in %s (%s)\n%s", s, r.New.Name, s.detail(), r.list(runs))
	}
	for _, s := range inBoth.inOrder {
		r.findf(answer.Undecided, "%v: wrong data on both sides (%s)", s, s.detail())
	}
	for _, s := range inOld.inOrder {
		if inBoth.byKey[s.stretchKey] == nil {
			r.notef("%v: wrong data in %s (%s)", s, r.Old.Name, s.detail())
		}
	}
}

// findWrongDataInFooters finds the collectives for which a new run's footer counts wrong data that no row shows.
func (r *Result) findWrongDataInFooters(old, now []*results.Run, newCurves []*curve.Curve) {
	told := map[string]bool{}
	for _, c := range newCurves {
		if slices.ContainsFunc(c.Points, isWrong) {
			told[describe.Collective(c.Collective)] = true
		}
	}
	countsWrong := func(run *results.Run) bool {
		return run.End != nil && (run.End.OutOfBounds > 0 || run.End.Unrepeatable > 0)
	}
	for _, run := range lists.Filter(now, countsWrong) {
		name := collective(run)
		switch {
		case told[name]:
		case slices.ContainsFunc(runsOf(old, name), countsWrong):
			r.findf(answer.Undecided, "%s: wrong data on both sides", name)
		default:
			r.findf(answer.Broken, "%s: wrong data in %s", name, r.New.Name)
		}
		told[name] = true
	}
}

// findFailures compares the runs that did not finish, collective by collective.
func (r *Result) findFailures(old, now []*results.Run) {
	var names []string
	for _, run := range slices.Concat(old, now) {
		names = describe.Insert(names, collective(run))
	}
	for _, name := range names {
		oldRuns, newRuns := runsOf(old, name), runsOf(now, name)
		oldFailed := failedRuns(oldRuns, newRuns)
		newFailed := failedRuns(newRuns, oldRuns)
		nowAlwaysFails := len(newFailed) == len(newRuns) && len(oldFailed) < len(oldRuns)
		switch {
		case len(newFailed) == 0:
		case len(oldFailed) == 0 || nowAlwaysFails:
			r.findf(answer.Broken, "%s", r.describeFailures(r.New, newFailed, len(newRuns)))
		default:
			r.findf(answer.Undecided, "both sides fail; %s", r.describeFailures(r.New, newFailed, len(newRuns)))
		}
		if len(oldFailed) > 0 {
			failures := r.describeFailures(r.Old, oldFailed, len(oldRuns))
			r.notef("%s", failures)
			if len(oldFailed) == len(oldRuns) && len(newFailed) == 0 {
				r.noBaseline, _, _ = strings.Cut(failures, "\n")
			}
		}
	}
}

// describeFailures says why the first of a side's failed runs of one collective failed, and names them all.
func (r *Result) describeFailures(side Side, failed []*results.Run, total int) string {
	why := describe.Incomplete
	if end := failed[0].End; end != nil {
		why = strings.TrimSpace(end.Failure)
	}
	return fmt.Sprintf("%s: %d of %s of %s failed: %s\n%s",
		collective(failed[0]), len(failed), units.Count(total, "run"), side.Name, why, r.list(failed))
}

// failedRuns returns the runs that say they failed, and the sweeps that stop with no end. A table that was pasted
// without its footer has not failed if it got to the end of its sweep. Where it does not say how far that is, it must
// have got as far as any of the runs or the others did.
func failedRuns(runs, others []*results.Run) []*results.Run {
	var furthest int64
	for _, run := range slices.Concat(runs, others) {
		furthest = max(furthest, largestSize(run))
	}
	return lists.Filter(runs, func(run *results.Run) bool {
		if run.End != nil {
			return run.End.Failure != "" && !run.End.WasStopped()
		}
		if run.Kind != results.KindSweep {
			return false
		}
		last := largestSize(run)
		cutOff, known := describe.CutOff(run, len(run.Rows), last)
		return cutOff || !known && last < furthest
	})
}

func largestSize(run *results.Run) int64 {
	var size int64
	for _, row := range run.Rows {
		size = max(size, row.Size)
	}
	return size
}

func problemsOf(run *results.Run) []string {
	return describe.Problems(run, run.End, describe.ChecksOf(run))
}

// findPartialRecords keeps a new run from passing that was stopped, or whose record is not whole.
func (r *Result) findPartialRecords() {
	for _, run := range r.New.Runs {
		if gap := describe.RecordClaim(run.End); gap.Outcome != answer.Held && problemsOf(run) == nil {
			r.findf(gap.Verdict(), "%s: %s", r.names[run], gap.Evidence)
		}
	}
}

// findUncomparedFailures keeps a failed run from passing when its kind is not compared. Only the failure of a stress
// test is held against the new side.
func (r *Result) findUncomparedFailures() {
	for _, run := range r.New.Runs {
		kind := kinds.Of(run.Kind)
		if kind.Comparable {
			continue
		}
		problems := problemsOf(run)
		if len(problems) == 0 {
			continue
		}
		failedToo := func(old *results.Run) bool { return old.Kind == run.Kind && len(problemsOf(old)) > 0 }
		verdict := answer.Undecided
		if kind.Comparing.StressTest && !slices.ContainsFunc(r.Old.Runs, failedToo) {
			verdict = answer.Broken
		}
		r.findf(verdict, "%s failed: %s", r.names[run], problems[0])
	}
}

// findMissedLimits finds the runs that missed a limit of their own, such as --min-busbw.
func (r *Result) findMissedLimits(old, now []*results.Run) {
	missedOne := func(run *results.Run) bool {
		isMissed := func(limit results.Limit) bool { return !limit.Held }
		return run.End != nil && (run.End.BelowFloor() || slices.ContainsFunc(run.End.Limits, isMissed))
	}
	// A run's limits come last among its problems.
	lastProblem := func(run *results.Run) string {
		problems := problemsOf(run)
		return problems[len(problems)-1]
	}
	oldMissed, newMissed := lists.Filter(old, missedOne), lists.Filter(now, missedOne)
	switch {
	case len(newMissed) > 0 && len(oldMissed) == 0:
		r.findf(answer.Fail, "%d of %s of %s missed a limit, and none of %s: %s\n%s",
			len(newMissed), units.Count(len(now), "run"), r.New.Name, r.Old.Name, lastProblem(newMissed[0]), r.list(newMissed))
	case len(newMissed) > 0:
		r.findf(answer.Undecided, "runs of both sides missed a limit: %s\n%s",
			lastProblem(newMissed[0]), r.list(slices.Concat(oldMissed, newMissed)))
	case len(oldMissed) > 0:
		r.notef("runs of %s missed a limit: %s", r.Old.Name, r.list(oldMissed))
	}
}

// findLeaks treats a leak as it does wrong data. A leak that is only suspected allows no PASS either.
func (r *Result) findLeaks(old, now []*results.Run) {
	oldLeaks, _ := leaksIn(old)
	newLeaks, suspected := leaksIn(now)
	if newLeaks == nil && suspected != nil {
		r.findf(answer.Undecided, "%s may leak: %s", r.New.Name, suspected[0])
	}
	switch {
	case newLeaks != nil && oldLeaks == nil:
		r.findf(answer.Broken, "%s leaks: %s", r.New.Name, newLeaks[0])
	case newLeaks != nil:
		r.findf(answer.Undecided, "both sides leak: in %s %s, and in %s %s",
			r.Old.Name, oldLeaks[0], r.New.Name, newLeaks[0])
	case oldLeaks != nil:
		r.notef("%s leaks: %s", r.Old.Name, oldLeaks[0])
	}
}

// leaksIn gathers the leaks of the runs whose kind watches for them.
func leaksIn(runs []*results.Run) (proven, suspected []string) {
	for _, run := range runs {
		if leaksOf := kinds.Of(run.Kind).Comparing.Leaks; leaksOf != nil {
			sure, unsure := leaksOf(run)
			proven = append(proven, sure...)
			suspected = append(suspected, unsure...)
		}
	}
	return proven, suspected
}

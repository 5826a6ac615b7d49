package kinds

import (
	"fmt"

	"ncclbench/results"
	"ncclbench/results/answer"
	"ncclbench/results/internal/describe"
	"ncclbench/results/units"
)

// Judge gives the verdict of the command that made a run, as one claim. That of a sweep is about its data and its own
// limits, and needs only the checks of its rows. A run of another kind must have the rows themselves.
func Judge(run *results.Run, checks describe.Checks) answer.Claim {
	if sumUp := Of(run.Kind).Answer; sumUp != nil {
		own := sumUp(run)
		verdict := own.Verdict()
		if outcome := verdict.Outcome(); outcome == answer.Failed || outcome == answer.NotJudged {
			return answer.Claim{Outcome: outcome, Word: verdict, Evidence: own.Reason}
		}
	}
	return describe.RunClaim(run, checks)
}

// A Tally sums up the verdicts of several runs in one line. Its zero value has none.
type Tally struct {
	runs, passed int
	// worst is the first of the worst claims, with its run for its Subject.
	worst answer.Claim
}

// Add counts a run, given what Judge says of it.
func (t *Tally) Add(run *results.Run, claim answer.Claim) {
	t.runs++
	if claim.Outcome == answer.Held {
		t.passed++
	}
	if t.runs > 1 && claim.Verdict().Severity() <= t.worst.Verdict().Severity() {
		return
	}
	name := describe.Collective(run.Collective)
	if run.LifeCycle != nil {
		name += " " + run.LifeCycle.Kind
	}
	t.worst = claim
	t.worst.Subject = fmt.Sprintf("run %d (%s)", t.runs, name)
}

// Answer has the verdict of all the runs, and names the first of the worst.
func (t *Tally) Answer() *answer.Answer {
	a := &answer.Answer{Claims: []answer.Claim{t.worst}}
	a.Reason = fmt.Sprintf("%d of %s passed", t.passed, units.Count(t.runs, "run"))
	if t.passed < t.runs {
		a.Reason = t.worst.Subject + ": " + t.worst.Evidence + "; " + a.Reason
	}
	return a
}

// Judging is a results.Writer that judges each run as it passes. It keeps no row of a sweep. A sweep that was not
// asked to check its data passes without. The zero value has no runs.
type Judging struct {
	// MayBeRunning says that a run with no end may still be going on, so that only wrong data can fail it.
	MayBeRunning bool
	// CrashFails has a crash or a hang fail a run of any kind. A burn's own verdict is then only INCOMPLETE.
	CrashFails bool

	tally Tally
	// run is the one that is open, or nil.
	run    *results.Run
	checks describe.Checks
	// unasked counts the sweeps that passed without a check of their data.
	unasked int
}

// Begin implements results.Writer.
func (j *Judging) Begin(run *results.Run) error {
	j.finish(nil)
	j.run = new(*run)
	j.run.Rows = nil
	j.checks = describe.Checks{}
	return nil
}

// Row implements results.Writer.
func (j *Judging) Row(row results.Row) error {
	j.checks.Add(row)
	if Of(j.run.Kind).Answer != nil {
		j.run.Rows = append(j.run.Rows, row)
	}
	return nil
}

// End implements results.Writer.
func (j *Judging) End(end results.End) error {
	j.finish(&end)
	return nil
}

// finish judges the open run, if there is one. end is nil if the run was cut off.
func (j *Judging) finish(end *results.End) {
	if j.run == nil {
		return
	}
	if end == nil && j.MayBeRunning && j.checks.Failed == 0 {
		j.run = nil
		return
	}
	j.run.End = end
	claim := Judge(j.run, j.checks)
	if j.CrashFails && claim.Outcome != answer.Failed && end != nil && end.Failure != "" && !end.WasStopped() {
		claim = describe.RunClaim(j.run, j.checks)
	}
	if claim.Word == answer.Unchecked && j.run.Kind == results.KindSweep && j.run.Settings.Checks == 0 {
		claim = answer.Claim{Outcome: answer.Held}
		j.unasked++
	}
	j.tally.Add(j.run, claim)
	j.run = nil
}

// Runs counts the runs that have been judged.
func (j *Judging) Runs() int { return j.tally.runs }

// Answer has the verdict of all the runs, once the last has been sent.
func (j *Judging) Answer() *answer.Answer {
	j.finish(nil)
	a := j.tally.Answer()
	if j.unasked > 0 {
		a.Reason += fmt.Sprintf("; the data of %d was %s", j.unasked, describe.NotChecked)
	}
	return a
}

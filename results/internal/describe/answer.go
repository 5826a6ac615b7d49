package describe

import (
	"slices"
	"strings"

	"ncclbench/results"
	"ncclbench/results/answer"
)

// RecordClaim is that all of a run is on record, given its End or nil. A run that was stopped or cut off is INCOMPLETE,
// and one that has lost rows since it was saved, or could not make one of its checks, is undecided.
func RecordClaim(end *results.End) answer.Claim {
	claim := answer.Claim{Question: "the record is whole"}
	switch {
	case end == nil:
		claim.Word = answer.Incomplete
		claim.Evidence = Incomplete
	case end.WasStopped():
		claim.Word = answer.Incomplete
		claim.Evidence = end.Failure
	case end.Damage != "":
		claim.Evidence = end.Damage + "; find a whole copy, or run it again"
	case end.Untested != "":
		claim.Evidence = end.Untested
	default:
		claim.Outcome = answer.Held
	}
	return claim
}

// RunClaim is that a run of any kind finished with the right data. Any of its Problems fail the claim.
func RunClaim(run *results.Run, checks Checks) answer.Claim {
	claim := RecordClaim(run.End)
	claim.Question = "the run finished, with the right data"
	problems := Problems(run, run.End, checks)
	switch {
	case problems != nil:
		if claim.Outcome != answer.Held && !slices.Contains(problems, claim.Evidence) {
			problems = append(problems, claim.Evidence)
		}
		claim.Outcome = answer.Failed
		claim.Evidence = strings.Join(problems, "; ")
	case claim.Outcome != answer.Held || run.Kind == results.KindDoctor:
	case checks.Checked == 0:
		claim.Outcome = answer.NotJudged
		claim.Word = answer.Unchecked
		claim.Evidence = "the data was " + NotChecked
	default:
		claim.Evidence = checks.Verdict(*run.End)
	}
	return claim
}

// Conclude completes the answer of a run, which was written as if all had gone well. It adds the RunClaim, whose
// evidence becomes the first line if it is the worst news. The machine and the notes are added too.
func Conclude(a *answer.Answer, run *results.Run) {
	claim := RunClaim(run, ChecksOf(run))
	hasFailed := answer.Judge(a.Claims).Outcome() == answer.Failed
	// A gap in the record is the cause of any other claim's being left open, so it comes first.
	if claim.Outcome == answer.NotJudged && claim.Word != answer.Unchecked && !hasFailed {
		a.Reason = claim.Evidence
		a.Claims = slices.Insert(a.Claims, 0, claim)
	} else {
		a.Claims = append(a.Claims, claim)
	}
	if claim.Outcome == answer.Failed {
		a.Reason = claim.Evidence
	}
	// A word that only describes must not hide bad news.
	if answer.Judge(a.Claims).Outcome() != answer.Held {
		a.Describes = ""
	}
	a.AddFact("Ran on", Machine(run))
	a.AddNote(Notes(run, run.End)...)
}

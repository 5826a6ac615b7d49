package burn

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ncclbench/results"
	"ncclbench/results/answer"
	"ncclbench/results/internal/describe"
	"ncclbench/results/units"
)

// claims lists all that a burn was asked, in the order in which it matters to the first line. The evidence of a claim
// that did not hold is fit to be that line.
func claims(t totals, run *results.Run, burn *results.Burn) []answer.Claim {
	all := []answer.Claim{endClaim(t, run), dataClaim(t), recordClaim(t, run)}
	all = append(all, coverageClaims(t, burn)...)
	all = append(all, namedClaims(t, run, burn)...)
	if burn.NoGraphs != "" {
		all = append(all, answer.Claim{
			Subject: "CUDA graphs", Question: "they give the right data",
			Outcome: answer.NotAsked, Evidence: burn.NoGraphs,
		})
	}
	return append(all, agreementClaim(t, run, burn), repeatClaim(t, burn))
}

// checkedOperations is "1,200 operations".
func (t totals) checkedOperations() string {
	if t.checked == 1 {
		return "1 operation"
	}
	return units.Thousands(t.checked) + " operations"
}

// noneWrong ends the first line of a burn that has neither failed nor passed.
func (t totals) noneWrong() string {
	return "; no wrong result in the " + t.checkedOperations() + " on record"
}

// whyStopped is empty for a burn that ran to its end.
func whyStopped(run *results.Run) string {
	if run.End == nil {
		return describe.Incomplete
	}
	return run.End.Failure
}

func endClaim(t totals, run *results.Run) answer.Claim {
	claim := answer.Claim{Question: "the burn ran to its end", Outcome: answer.Held}
	if why := whyStopped(run); why != "" {
		claim.Outcome = answer.NotJudged
		claim.Word = answer.Incomplete
		claim.Evidence = why
		if t.wrong == 0 {
			claim.Evidence += t.noneWrong()
		}
	}
	return claim
}

func dataClaim(t totals) answer.Claim {
	claim := answer.Claim{Question: "every result is right"}
	switch {
	case t.wrong > 0:
		claim.Outcome = answer.Failed
		claim.Evidence = fmt.Sprintf("wrong data in %s of %s", units.Thousands(t.wrong), t.checkedOperations())
		if t.errors != nil {
			claim.Evidence += ", first on " + t.errors[0].Where()
		}
	case t.checked == 0:
		claim.Word = answer.Unchecked
		claim.Evidence = "no operation had a right answer to check"
	default:
		claim.Outcome = answer.Held
		claim.Evidence = fmt.Sprintf("no wrong result in %s (%s)", t.checkedOperations(), errorRate(t.checked))
	}
	return claim
}

// asksOnlyOfData reports whether a burn need not reach all of its mix.
func asksOnlyOfData(burn *results.Burn) bool { return burn.DataOnly || burn.Burst != nil }

func agreementClaim(t totals, run *results.Run, burn *results.Burn) answer.Claim {
	claim := answer.Claim{Question: "all ranks get the same bits from sums that round"}
	paths := t.last.Paths
	differing := pathNames(paths, func(p results.Path) bool { return p.RanksDiffer > 0 })
	missed := pathNames(paths, func(p results.Path) bool {
		return p.Collective == results.AllReduce.Name && p.OfferedForSums && p.RanksCompared == 0
	})
	wasCompared := slices.ContainsFunc(paths, func(p results.Path) bool { return p.RanksCompared > 0 })
	if !wasCompared {
		missed = []string{results.AllReduce.Name}
	}
	switch {
	case differing != nil:
		claim.Outcome = answer.Failed
		claim.Evidence = "the ranks got different bits from one sum, under " + describe.List(differing)
	case !burn.ComparesRanks || asksOnlyOfData(burn) && missed != nil:
		claim.Outcome = answer.NotAsked
	case missed != nil:
		claim.Evidence = tooShort("compare the ranks' sums under", missed) + t.noneWrong()
	default:
		claim.Outcome = answer.Held
		claim.Evidence = fmt.Sprintf("all %d ranks got the same bits from sums that round", describe.RankCount(run))
	}
	return claim
}

func repeatClaim(t totals, burn *results.Burn) answer.Claim {
	claim := answer.Claim{Question: "a sum that rounds gives the same bits each time"}
	paths := t.last.Paths
	differing := pathNames(paths, func(p results.Path) bool { return p.RepeatsDiffer > 0 })
	// Only the end tells of sums that differed in a lost row, and not in which way.
	differedUnseen := t.unrepeatable > 0 && !slices.ContainsFunc(paths, func(p results.Path) bool {
		return p.RanksDiffer > 0
	})
	missed := unrepeated(paths, burn)
	switch {
	case differing != nil || differedUnseen:
		claim.Outcome = answer.Failed
		claim.Evidence = "identical sums gave different results"
		if differing != nil {
			claim.Evidence += " under " + describe.List(differing)
		}
	case !burn.Repeatable || asksOnlyOfData(burn) && missed != nil:
		claim.Outcome = answer.NotAsked
	case missed != nil:
		claim.Evidence = tooShort("repeat a sum under", missed) + t.noneWrong()
	default:
		claim.Outcome = answer.Held
	}
	return claim
}

// unrepeated names the reductions of a mix in which no sum was repeated, and such paths of the other reductions.
func unrepeated(paths []results.Path, burn *results.Burn) []string {
	names := pathNames(paths, func(p results.Path) bool {
		return p.OfferedForSums && p.Repeats == 0 && wasRepeated(paths, p.Collective)
	})
	for _, collective := range burn.Collectives {
		if strings.Contains(collective, "reduce") && !wasRepeated(paths, collective) {
			names = append(names, collective)
		}
	}
	return names
}

// recordClaim asks whether the record has all of the burn's rows. Where a file does not count them, a gap still shows:
// they are numbered from 0, and the last one ends when the burn does.
func recordClaim(t totals, run *results.Run) answer.Claim {
	isWhole := run.Burn != nil && len(t.rows) == len(run.Rows)
	for i, row := range t.rows {
		isLast := i == len(t.rows)-1
		endsEarly := isLast && whyStopped(run) == "" && row.Time.Before(run.End.Time)
		isWhole = isWhole && row.Cycle == i && !endsEarly
	}
	end := *cmp.Or(run.End, &results.End{})
	if !isWhole {
		end.Damage = cmp.Or(end.Damage, "a part of the record is damaged or missing")
	}
	claim := describe.RecordClaim(&end)
	if claim.Outcome != answer.Held {
		claim.Evidence += t.noneWrong()
	}
	return claim
}

// coverageClaims has a claim for each collective of the mix, and for each algorithm and protocol that NCCL offered.
func coverageClaims(t totals, burn *results.Burn) []answer.Claim {
	const question = "it was reached"
	if asksOnlyOfData(burn) {
		return []answer.Claim{{Subject: "each collective and algorithm", Question: question, Outcome: answer.NotAsked}}
	}
	missed := unreached(t.last.Paths, burn)
	why := tooShort("reach", missed)
	if burn.TooSmall != nil {
		why = "the sizes are too small to hold any data of " + describe.List(burn.TooSmall) + ", so give larger ones"
	}
	var all []answer.Claim
	for _, name := range missed {
		all = append(all, answer.Claim{Subject: name, Question: question, Evidence: why + t.noneWrong()})
	}
	for _, name := range pathNames(t.last.Paths, func(p results.Path) bool { return p.Operations > 0 }) {
		all = append(all, answer.Claim{Subject: name, Question: question, Outcome: answer.Held})
	}
	return all
}

// unreached names the collectives of a mix of which no operation was checked, and such paths of the other collectives.
func unreached(paths []results.Path, burn *results.Burn) []string {
	wasChecked := func(collective string) bool {
		return slices.ContainsFunc(paths, func(p results.Path) bool {
			return p.Collective == collective && p.Operations > 0
		})
	}
	return append(slices.DeleteFunc(slices.Clone(burn.Collectives), wasChecked),
		pathNames(paths, func(p results.Path) bool {
			return p.Algorithm != "" && p.Operations == 0 && wasChecked(p.Collective)
		})...)
}

// tooShort is "the burn was too short to reach all_gather, reduce, so raise --duration".
func tooShort(toDo string, names []string) string {
	const mostNamed = 3
	return fmt.Sprintf("the burn was too short to %s %s, so raise --duration", toDo, units.Abridge(names, mostNamed))
}

// reason is the first line of a burn whose answer has its claims.
func reason(a *answer.Answer, t totals, run *results.Run, burn *results.Burn) string {
	return results.WithKernel(run.Settings.Kernel, finding(a, t, run, burn))
}

// finding is what the first line says of the operations.
func finding(a *answer.Answer, t totals, run *results.Run, burn *results.Burn) string {
	decisive := answer.Decisive(a.Claims)
	switch {
	case decisive.Outcome == answer.Failed && t.wrong == 0:
		return decisive.Evidence + "; no wrong data in " + t.checkedOperations()
	case decisive.Outcome != answer.Held:
		return decisive.Evidence
	}
	text := dataClaim(t).Evidence
	agreement := agreementClaim(t, run, burn)
	switch {
	case describe.Alone(run):
		text += ", on a single rank, which tests no link"
	case agreement.Outcome == answer.Held && describe.GroupCount(run) == 1:
		text += "; " + agreement.Evidence
	default:
		text += ", on " + units.Count(describe.RankCount(run), "rank")
	}
	switch {
	case burn.Burst != nil:
		text += fmt.Sprintf("; only burst %d was run", *burn.Burst)
	case burn.DataOnly && unreached(t.last.Paths, burn) != nil:
		text += "; not every collective and algorithm was run"
	case burn.NoGraphs != "":
		text += "; CUDA graphs were not tested"
	}
	return text
}

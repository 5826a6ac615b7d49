package locate

import (
	"errors"
	"slices"

	"ncclbench/launcher"
	"ncclbench/results"
	"ncclbench/results/lists"
)

// This file lets a search go on without the hosts that the job loses. It all runs on process 0.

// errHostLost ends a search in one of whose rounds a host was lost. That round says nothing of the other hosts.
var errHostLost = errors.New("a host was lost")

// setLostAside takes the other processes of each lost process's host out of the job too.
func setLostAside(job *launcher.Job) {
	for _, absence := range job.Absences() {
		if absence.Host != "" {
			job.SetAside(absence.Host)
		}
	}
}

// withAbsentHosts returns the plan to put on record: the layout's, and a member for each host that was lost before
// its ranks were known.
func withAbsentHosts(layout *Layout, absences []launcher.Absence) *results.Pairs {
	plan := &results.Pairs{By: layout.Pairs.By, Members: slices.Clone(layout.Pairs.Members)}
	for _, absence := range launcher.MergeAbsences(absences) {
		if membersOf(plan, absence) == nil {
			plan.Members = append(plan.Members, results.Member{Name: absence.Name(), Host: absence.Host, Ranks: absence.Ranks})
		}
	}
	return plan
}

// membersOf lists the members on a lost process's host.
func membersOf(plan *results.Pairs, absence launcher.Absence) []int {
	return lists.Filter(upTo(len(plan.Members)), func(m int) bool { return plan.Members[m].Host == absence.Host })
}

// search is Search on the hosts that take part. If one is lost, it begins again with the rest. The findings number
// the members as the record does, and have a suspect for each lost host.
func (t *pairTester) search(whole *Layout) (Findings, error) {
	for {
		setLostAside(t.process.Job)
		takesPart := func(m int) bool { return t.process.TakesPart(whole.ranks[m][0].Rank / t.process.Options.Ranks()) }
		left := lists.Filter(upTo(len(whole.ranks)), takesPart)
		found, err := t.searchAmong(whole, left)
		if !errors.Is(err, errHostLost) {
			found.Suspects = append(t.lostHosts(), found.Suspects...)
			return found, err
		}
	}
}

// searchAmong searches some members of the whole layout.
func (t *pairTester) searchAmong(whole *Layout, members []int) (Findings, error) {
	var ranks []results.Rank
	for _, m := range members {
		ranks = append(ranks, whole.ranks[m]...)
	}
	layout, tooFew := NewLayout(ranks, whole.Pairs.By, whole.wiring)
	if tooFew != nil {
		gap := results.Gap{Subject: "the hosts that are left", Members: members, Reason: "they are too few to pair"}
		return Findings{Coverage: results.Coverage{NotJudged: []results.Gap{gap}}}, nil //nolint:nilerr // a gap
	}
	losses := len(t.process.Absences())
	found, err := Search(layout, t.options, func(round []results.Pair) ([]Result, error) {
		round = slices.Clone(round)
		for i := range round {
			round[i].A, round[i].B, round[i].Round = members[round[i].A], members[round[i].B], t.rounds
		}
		t.rounds++
		return t.lead(round, losses)
	})
	for i, suspect := range found.Suspects {
		found.Suspects[i].Members = pick(members, suspect.Members)
	}
	for _, gaps := range [][]results.Gap{found.Coverage.NotJudged, found.Coverage.NotAsked} {
		for i, gap := range gaps {
			gaps[i].Members = pick(members, gap.Members)
		}
	}
	return found, err
}

// pick returns the values at some indexes.
func pick(values, indexes []int) (picked []int) {
	for _, i := range indexes {
		picked = append(picked, values[i])
	}
	return picked
}

// lostHosts has a suspect for each host that the job has gone on without.
func (t *pairTester) lostHosts() (suspects []results.Suspect) {
	blamed := map[string]bool{}
	for _, absence := range launcher.MergeAbsences(t.process.Absences()) {
		members := membersOf(t.record.Pairs, absence)
		if members == nil || blamed[absence.Host] {
			continue
		}
		blamed[absence.Host] = true
		suspect := results.Suspect{
			Members: members, Blame: results.BlameShared, Kind: results.FaultHost,
			Name: absence.Name(), Reason: absence.Event(),
		}
		if len(members) == 1 {
			suspect.Blame = results.BlameMember
		}
		suspects = append(suspects, suspect)
	}
	return suspects
}

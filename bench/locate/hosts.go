package locate

import (
	"slices"

	"ncclbench/launcher"
	"ncclbench/results"
	"ncclbench/results/answer"
	"ncclbench/results/lists"
)

// Hosts has a claim for each host of a search, in order of rank, with the host as its Subject.
//
// The claim fails if leaving the host out cures a fault. So a host holds though its rail is slow, or a link to another
// host, since each end works with every other. A fault of the whole fabric leaves its hosts not judged.
func Hosts(run *results.Run) []answer.Claim {
	var claims []answer.Claim
	indexOf := map[string]int{}
	for _, member := range run.Pairs.Members {
		if _, seen := indexOf[member.Host]; !seen {
			indexOf[member.Host] = len(claims)
			claims = append(claims, answer.Claim{Subject: member.Host, Question: "it keeps up with its peers"})
		}
	}
	if run.End == nil || run.End.Coverage == nil {
		for i := range claims {
			claims[i].Evidence = "the search did not finish"
		}
		return claims
	}
	everyone := upTo(len(run.Pairs.Members))
	settle := func(members []int, outcome answer.Outcome, evidence string) {
		for _, m := range members {
			if claim := &claims[indexOf[run.Pairs.Members[m].Host]]; claim.Outcome != answer.Failed {
				claim.Outcome, claim.Evidence = outcome, evidence
			}
		}
	}
	settle(everyone, answer.Held, "")
	for _, gap := range run.End.Coverage.NotJudged {
		members := gap.Members
		if len(members) == 0 {
			members = everyone
		}
		settle(members, answer.NotJudged, gap.Subject+": "+gap.Reason)
	}
	for _, suspect := range run.End.Suspects {
		hosts := lists.Partition(suspect.Members, func(m int) string { return run.Pairs.Members[m].Host })
		evidence := run.Pairs.NameOf(suspect) + ": " + suspect.Reason
		switch {
		case suspect.Kind == results.FaultRail, suspect.Blame == results.BlameLink && len(hosts) > 1:
		case suspect.Kind == results.FaultFabric && len(hosts) > 1:
			settle(suspect.Members, answer.NotJudged, evidence)
		default:
			settle(suspect.Members, answer.Failed, evidence)
		}
	}
	return claims
}

// Exclude lists the hosts whose removal cures the job, as a launcher.ExcludeList.
// isKnown is false if there are none, but some host was not judged, or never joined and so has no name: an empty
// list would clear it.
func Exclude(run *results.Run) (hosts string, isKnown bool) {
	claims := Hosts(run)
	var bad []string
	for _, claim := range claims {
		if claim.Outcome == answer.Failed && claim.Subject != "" {
			bad = append(bad, claim.Subject)
		}
	}
	isOpen := func(claim answer.Claim) bool { return claim.Outcome != answer.Held }
	return launcher.ExcludeList(bad), bad != nil || !slices.ContainsFunc(claims, isOpen)
}

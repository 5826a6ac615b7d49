package diagnosis

import (
	"fmt"
	"strconv"
	"strings"

	"ncclbench/results/nccllog"
	"ncclbench/results/trace"
	"ncclbench/results/units"
)

// A recording that stops with no exit is that of a process that died or froze, or else a file that was copied before
// the others were. Nothing in the file tells which, so it proves a death only in a job that is known to have
// been stuck, or to have failed.

const orCopiedEarlier = "a file that was copied earlier than the others looks the same"

// deathFinding describes ranks whose processes ended long before a wait for them did.
func (g *waitGraph) deathFinding(w *wait, ranks []int) Finding {
	var exited, stopped []int
	for _, rank := range ranks {
		if g.job.Ranks[rank].Recorded.Exited {
			exited = append(exited, rank)
		} else {
			stopped = append(stopped, rank)
		}
	}
	f := g.waitFinding(Dead, w)
	f.Ranks, f.Certainty, f.waitedBefore = ranks, nccllog.Proven, 0
	if w.guessed && w.IsPointToPoint() || stopped != nil && !g.stopped && !g.failed {
		f.Certainty = nccllog.Likely
	}
	var fates []string
	if stopped != nil {
		first := g.job.Ranks[stopped[0]]
		outlived := w.gapOf(first).certain
		f.waited = min(f.waited, outlived)
		fates = append(fates, fmt.Sprintf("%s %s dead or frozen", g.names(stopped), byCount(len(stopped), "is", "are")))
		f.Evidence = append(f.Evidence, fmt.Sprintf("the recording of %s stops %s before that of %s, with no exit; %s",
			nameRanks(g.job, first.Rank), roughDuration(outlived), nameRanks(g.job, w.witness.Rank), orCopiedEarlier))
		f.Advice = []string{adviceEndOfLog}
	}
	if exited != nil {
		f.waited = max(f.waited, longWait) // it cannot come any more
		fates = append(fates, fmt.Sprintf("%s exited early, with %s", g.names(exited), exitStatuses(g.job, exited)))
		f.Advice = append(f.Advice, adviceWhyExited)
	}
	f.Summary = fmt.Sprintf("%s: %s in %s", strings.Join(fates, ", and "), g.howLong(w), nameOp(w.Op))
	f.Evidence = append(f.Evidence, g.describeLastCall(ranks[0])...)
	return f
}

// exitStatuses names the statuses with which ranks exited: "status 3", or "statuses 1, 3".
func exitStatuses(job *trace.Job, ranks []int) string {
	var codes []int
	for _, rank := range ranks {
		codes = append(codes, job.Ranks[rank].Recorded.ExitCode)
	}
	var texts []string
	for _, code := range sortedSet(codes) {
		texts = append(texts, strconv.Itoa(code))
	}
	return byCount(len(texts), "status ", "statuses ") + units.Abridge(texts, maxNamed)
}

// excuseEarlyEnds takes out of the absences the ranks whose recordings merely stop early, if they had called their part
// of a wait that a living rank explains. It gives those ranks too.
func (g *waitGraph) excuseEarlyEnds(absences []absence) (kept []absence, excused []int) {
	hasLivingCause := map[*wait]bool{}
	for _, a := range absences {
		if a.state == absent || a.state == unclosed || a.state == unstarted {
			hasLivingCause[a.wait] = true
		}
	}
	for _, a := range absences {
		if a.state != ended || !hasLivingCause[a.wait] || g.stopped || g.failed {
			kept = append(kept, a)
			continue
		}
		var blamed []int
		for _, rank := range a.ranks {
			if r := g.job.Ranks[rank]; r.Recorded.Exited || g.callState(r, a.wait) == absent {
				blamed = append(blamed, rank)
			} else {
				excused = append(excused, rank)
			}
		}
		if blamed != nil {
			kept = append(kept, absence{wait: a.wait, state: ended, ranks: blamed})
		}
	}
	return kept, sortedSet(excused)
}

// allowForUnseenHang adds to the finding about a rank that ended first that a hang may have come before, if the rank
// had long shown nothing where NCCL would not show a wait. A watchdog kills a rank that waits, and not the guilty one.
func allowForUnseenHang(f *Finding, r *trace.Rank) {
	if !r.Recorded.HidesReplays() || quietFor(r) < briefWait {
		return
	}
	f.Summary += "; it may be the victim of an earlier hang in the CUDA graphs, which is not judged"
	f.Advice = append(f.Advice, adviceToSee(r))
}

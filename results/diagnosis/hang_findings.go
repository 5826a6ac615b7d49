package diagnosis

import (
	"fmt"
	"slices"
	"strings"

	"ncclbench/results/nccllog"
	"ncclbench/results/trace"
)

// lastEarlySeq is the last collective of a group that counts as part of the job's start.
const lastEarlySeq = 3

// hasOnlyCounts reports whether the traces only count calls. Counts also differ for a moment in a healthy job.
func (g *waitGraph) hasOnlyCounts() bool {
	return g.job.Kind == trace.RAS || g.job.Kind == trace.CallLog
}

// certainty is the most that a finding about a wait can have.
func (g *waitGraph) certainty(w *wait) nccllog.Certainty {
	cannotPair := !w.IsCollective() && !g.positions[w.waiters[0]].FromStart && g.job.Kind != trace.Recording
	if w.guessed || g.hasOnlyCounts() || cannotPair {
		return nccllog.Likely
	}
	return nccllog.Proven
}

// describe says who waits in what: "ranks 0-1 wait in all_reduce #5 of the default group (1024 float)".
func (g *waitGraph) describe(w *wait) string {
	operation := nameOp(w.Op)
	if w.IsCollective() && w.Elements() > 0 {
		operation += fmt.Sprintf(" (%s)", strings.TrimPrefix(w.String(), w.Verb+" of "))
	}
	return fmt.Sprintf("%s %s in %s%s",
		g.names(w.waiters), byCount(len(w.waiters), "waits", "wait"), operation, atSite(w.Op))
}

// awaitedCall names the call that a wait's missing ranks would have to make.
func (g *waitGraph) awaitedCall(w *wait) string {
	if !w.IsPointToPoint() {
		return nameOp(w.Op)
	}
	otherHalf := "send"
	if w.Verb == trace.Send {
		otherHalf = "receive"
	}
	return fmt.Sprintf("the %s that %s is waiting for, in %v", otherHalf, g.names(w.waiters), w.Group)
}

// absenceFinding describes ranks that a wait lacks. With tooFewFiles, it blames none of which nothing is known.
func (g *waitGraph) absenceFinding(a absence, tooFewFiles bool) Finding {
	if g.job.Kind == trace.Recording {
		return g.recordedAbsence(a)
	}
	w, first := a.wait, a.ranks[0]
	who, awaited := g.names(a.ranks), g.awaitedCall(w)
	they := "they"
	are := "are"
	their := "their"
	if len(a.ranks) == 1 {
		they = "it"
		are = "is"
		their = "its"
	}
	heldUp := fmt.Sprintf("%s held up in the program, not in NCCL: see where with py-spy dump, or in %s log", are, their)

	f := newFinding(NeverArrived, nccllog.Likely, w.Op)
	f.Ranks = a.ranks
	f.Evidence = []string{g.describe(w)}
	f.Advice = []string{they + " " + heldUp}
	if w.IsCollective() && w.Seq <= lastEarlySeq {
		f.Advice = append(f.Advice, adviceStillLoading)
	}
	switch silence := g.silence(first); {
	case a.state == unstarted:
		f.Kind, f.Certainty = Stalled, g.certainty(w)
		f.Summary = fmt.Sprintf("the GPU of %s never started %s, though it was called", who, awaited)
		f.Advice = []string{adviceStuckKernel}
	case a.state == absent:
		f.Certainty = g.certainty(w)
		f.Summary = fmt.Sprintf("%s never called %s", who, awaited)
		if !g.stopped {
			f.Summary = fmt.Sprintf("%s %s behind, and %s not called %s",
				who, are, byCount(len(a.ranks), "has", "have"), awaited)
		}
		f.Evidence = append(f.Evidence, g.describeLastCall(first)...)
		if g.hasOnlyCounts() {
			f.Advice = []string{adviceOnlyCounts, adviceGetDumps}
		}
	case silence != "":
		f.Kind, f.Certainty = Dead, nccllog.Proven
		f.Summary = fmt.Sprintf("%s is dead or frozen: it %s, and the others wait in %s", who, silence, nameOp(w.Op))
		f.Advice = []string{adviceEndOfLog}
	case tooFewFiles:
		f = g.timeoutFinding(w)
		f.Evidence = append(f.Evidence, "nothing shows where "+who+" stopped")
	case a.state == silent || g.job.Kind == trace.Watchdog:
		f.Summary = fmt.Sprintf("%s probably never called %s: %s alone logged no timeout", who, awaited, they)
		f.Advice[0] = they + " died, or " + heldUp
		if w.isFirstCollective() {
			f.Advice = append(f.Advice, adviceUnreachable)
		} else if w.Seq > lastEarlySeq {
			f.Advice = append(f.Advice, adviceSkippedCall)
		}
	case g.set.IsUnreadable(trace.Dump, first) || g.job.Ranks[first] != nil: // its dump is cut off, or stale
		f.Summary = fmt.Sprintf("%s probably never called %s: all others did, and %s dump does not show where %s stopped",
			who, awaited, their, they)
	case g.set.Outdated[first] > 0:
		f.Kind = Dead
		f.Summary = fmt.Sprintf("%s probably died: %s left no dump in this attempt, and the others wait in %s",
			who, they, nameOp(w.Op))
		f.Evidence = append(f.Evidence, fmt.Sprintf("the dump of %s is %s older than the others, and is left out",
			nameRanks(g.job, first), roughDuration(g.set.Outdated[first])))
		f.Advice = []string{adviceEndOfLog}
	default:
		f.Kind = Dead
		f.Summary = fmt.Sprintf("%s probably died: %s left no dump, and the others wait in %s", who, they, nameOp(w.Op))
		f.Advice = []string{adviceEndOfLog + "; if it did write a dump, add that"}
	}
	return f
}

// describeLastCall gives a line on a rank's last call, or none if the trace does not name that call.
func (g *waitGraph) describeLastCall(rank int) []string {
	ops := g.positions[rank].Ops
	if len(ops) == 0 || ops[len(ops)-1].Verb == trace.Collective {
		return nil
	}
	last := ops[len(ops)-1]
	return []string{fmt.Sprintf("the last call of %s was %s%s", nameRanks(g.job, rank), nameOp(last), atSite(last))}
}

// isFirstCollective reports whether the wait is in the collective that also connects its group's ranks.
func (w *wait) isFirstCollective() bool { return w.IsCollective() && w.Seq == 1 }

// likelyCause gives the likeliest reason for a wait by its operation alone, and advice that has the other reasons.
func (w *wait) likelyCause() (cause string, advice []string) {
	return nccllog.Wait{Seq: w.Seq, Elements: w.In, Operation: w.Verb}.Causes()
}

// timeoutFinding describes a wait of whose other ranks next to nothing is known. It blames nobody.
func (g *waitGraph) timeoutFinding(w *wait) Finding {
	f := newFinding(Timeout, nccllog.Likely, w.Op)
	f.Summary = fmt.Sprintf("%s waited in %s for ranks of which too little is known", g.names(w.waiters), nameOp(w.Op))
	f.Evidence = []string{g.describe(w)}
	if g.job.Kind == trace.Dump { // the other dumps would tell the cause, so there is no need to guess
		f.Summary += ": the cause cannot be told without their dumps"
		f.Advice = []string{adviceGiveAllRanks, adviceFor[trace.Dump]}
		return f
	}
	cause, advice := w.likelyCause()
	f.Summary += ": the likely cause is that " + cause
	f.Advice = append(advice, adviceGiveAllRanks)
	return f
}

// holdsUpOthers reports whether some wait lacks one of the waiters of w.
func (g *waitGraph) holdsUpOthers(w *wait) bool {
	isWaiter := func(rank int) bool { return inSorted(w.waiters, rank) }
	return slices.ContainsFunc(g.waits, func(other *wait) bool { return slices.ContainsFunc(other.blockers(), isWaiter) })
}

// stuckFinding describes a wait that lacks nobody. That may be no fault: a dump can catch a healthy job in the
// middle of an operation, and with hasOtherCause a doubtful wait is taken to follow from that cause.
func (g *waitGraph) stuckFinding(w *wait, hasOtherCause bool) (f Finding, isFault bool) {
	if g.job.Kind == trace.Recording {
		return g.recordedStuckFinding(w, hasOtherCause)
	}
	done := w.others[finished]
	onlyLogs := g.job.Kind == trace.Watchdog
	waiters, operation := g.names(w.waiters), nameOp(w.Op)
	f = newFinding(Unfinished, nccllog.Likely, w.Op)
	f.Evidence = []string{g.describe(w)}
	f.Advice = []string{adviceLocate}
	switch {
	case len(done) > 0 && !g.stopped && !g.holdsUpOthers(w):
		g.warnf("%s had not finished %s when the dumps were taken, though the others had; no rank waits for that",
			waiters, operation)
		return f, false
	case len(done) >= len(w.waiters):
		f.Kind, f.Ranks = Stalled, w.waiters
		f.Summary = fmt.Sprintf("the GPU or the link of %s probably failed: it never finished %s, which %s did",
			waiters, operation, g.names(done))
		if !g.stopped {
			f.Summary = fmt.Sprintf("the GPU of %s had not finished %s, which %s had", waiters, operation, g.names(done))
		}
		return f, true
	case len(done) > 0 && onlyLogs && w.Synchronises():
		f.Kind, f.Ranks = Mismatch, done
		f.Summary = fmt.Sprintf("%s probably called something else as #%d of %v: %s alone went past it",
			g.names(done), w.Seq, w.Group, byCount(len(done), "it", "they"))
		f.Advice = []string{"or else a link failed in the middle of it: " + adviceLocate}
		return f, true
	case hasOtherCause && (!w.IsCollective() || w.guessed):
		return f, false
	case len(w.waiters) == 1 && (w.guessed || onlyLogs):
		return g.timeoutFinding(w), true
	}

	f.Summary = fmt.Sprintf("every rank called %s, but %s never finished it: the likely cause is the network or a GPU",
		operation, waiters)
	if !g.stopped {
		f.Summary = fmt.Sprintf("every rank called %s, and %s had not finished it", operation, waiters)
	}
	if w.isFirstCollective() {
		f.Advice = append(f.Advice, adviceUnreachable)
	}
	if onlyLogs {
		cause, advice := w.likelyCause()
		f.Advice = append(f.Advice, adviceOtherPlaces,
			"or else the job has more ranks than these logs show, and "+cause+": "+advice[0])
		f.Evidence = append(f.Evidence, "this holds if the job has no ranks but these, and a log does not show types")
	}
	return f, true
}

package diagnosis

import (
	"fmt"
	"maps"
	"slices"

	"ncclbench/results/nccllog"
	"ncclbench/results/trace"
)

// findings follows the waits to the ranks and the operations that wait for nobody. mismatches are the job's, if
// it has any: after a mismatch ranks wait for each other in every way, so that most waits then say nothing.
func (g *waitGraph) findings(mismatches []Finding) []Finding {
	var found []Finding
	cycles, explained := g.followWaits()
	if len(mismatches) == 0 {
		for _, cycle := range cycles {
			found = append(found, g.cycleFinding(cycle))
			// A rank that has not joined a cycle is not to blame for it.
			for _, w := range cycle {
				w.others[absent] = slices.DeleteFunc(w.others[absent], g.isIdle)
			}
		}
	}

	// A rank of which nothing is known is no suspect where it would have had to wait in any case.
	excused := map[int]bool{}
	for _, w := range g.waits {
		for _, rank := range slices.Concat(w.others[untraced], w.others[silent]) {
			if (explained[w] || len(mismatches) > 0) && g.silence(rank) == "" {
				excused[rank] = true
			}
		}
	}

	largestFirst := slices.SortedStableFunc(slices.Values(g.waits), func(a, b *wait) int { return byWaiterCount(b, a) })
	absences, named := g.absences(largestFirst, excused, mismatches)
	absences, stopEarly := g.excuseEarlyEnds(absences)
	if len(stopEarly) > 0 {
		g.warnf("the recording of %s stops early, with no exit: it died too, or its file was copied earlier",
			g.names(stopEarly))
	}
	// Where more ranks are unaccounted for than wait, the files are too few to blame those ranks.
	unaccounted := 0
	for _, a := range absences {
		if (a.state == silent || a.state == untraced) && g.silence(a.ranks[0]) == "" {
			unaccounted += len(a.ranks)
		}
	}
	for _, a := range absences {
		found = append(found, g.absenceFinding(a, unaccounted > len(g.isWaiting)))
	}
	if len(mismatches) == 0 {
		found = g.addStuckFindings(found, largestFirst, named)
	}

	if len(found) > 0 && len(excused) > 0 {
		g.warnf("nothing shows where %s stopped, so %s may have failed too",
			g.names(slices.Sorted(maps.Keys(excused))), byCount(len(excused), "it", "they"))
	}
	if len(found)+len(mismatches) == 0 && g.job.Kind == trace.RAS {
		found = unansweredRanks(g.job)
	}
	folded := g.foldByKind(found)
	g.addBystanders(folded)
	return folded
}

// isIdle reports whether a rank's recording shows it waiting in nothing.
func (g *waitGraph) isIdle(rank int) bool { return g.job.Kind == trace.Recording && !g.isWaiting[rank] }

// An absence is ranks that a wait lacks, that are in the same state, and that wait for nobody themselves.
type absence struct {
	wait  *wait
	state memberState
	ranks []int
}

// absences lists the ranks that the waits lead to, each rank once, with the best evidence first. named has them all.
func (g *waitGraph) absences(waits []*wait, excused map[int]bool, mismatches []Finding) ([]absence, map[int]bool) {
	var absences []absence
	named := map[int]bool{}
	for _, state := range []memberState{ended, unclosed, unstarted, absent, silent, untraced} {
		for _, w := range waits {
			var ranks []int
			for _, rank := range w.others[state] {
				isVictim := g.isWaiting[rank] && state != unstarted && g.silence(rank) == ""
				if named[rank] || excused[rank] || isVictim ||
					state != absent && state != ended && followsMismatch(w, mismatches) {
					continue
				}
				named[rank] = true
				ranks = append(ranks, rank)
			}
			if ranks != nil {
				absences = append(absences, absence{wait: w, state: state, ranks: ranks})
			}
		}
	}
	return absences, named
}

// followsMismatch reports whether a wait is at or after a mismatch in its group.
func followsMismatch(w *wait, mismatches []Finding) bool {
	return slices.ContainsFunc(mismatches, func(f Finding) bool { return f.Group == w.Group.String() && f.Seq <= w.Seq })
}

// addStuckFindings appends a finding for each wait that lacks nobody, unless one of its waiters is named already.
func (g *waitGraph) addStuckFindings(found []Finding, waits []*wait, named map[int]bool) []Finding {
	isNamed := func(rank int) bool { return named[rank] }
	for _, w := range waits {
		if len(w.blockers()) > 0 || slices.ContainsFunc(w.waiters, isNamed) {
			continue
		}
		if f, isFault := g.stuckFinding(w, len(found) > 0); isFault {
			found = append(found, f)
			for _, rank := range w.waiters {
				named[rank] = true
			}
		}
	}
	return found
}

// silence gives the Rank.Silence of a rank that does not answer RAS, and "" for any other.
func (g *waitGraph) silence(rank int) string {
	ras := g.set.Job(trace.RAS)
	if ras == nil || ras.Unnumbered && ras != g.job || ras.Ranks[rank] == nil {
		return ""
	}
	return ras.Ranks[rank].Silence
}

// unansweredRanks has a finding for each rank that does not answer RAS.
func unansweredRanks(ras *trace.Job) []Finding {
	var found []Finding
	for _, r := range ras.Sorted() {
		if r.Silence != "" {
			summary := nameRanks(ras, r.Rank) + " " + r.Silence
			found = append(found, Finding{Kind: Dead, Certainty: nccllog.Likely, Ranks: []int{r.Rank}, Summary: summary})
		}
	}
	return found
}

// foldByKind makes one finding of all of each kind. The first keeps its text, and names the others' ranks.
func (g *waitGraph) foldByKind(found []Finding) []Finding {
	const maxQuoted = 3
	var kinds []string
	byKind := map[string][]Finding{}
	for _, f := range found {
		if byKind[f.Kind] == nil {
			kinds = append(kinds, f.Kind)
		}
		byKind[f.Kind] = append(byKind[f.Kind], f)
	}
	var folded []Finding
	for _, kind := range kinds {
		first := byKind[kind][0]
		var moreRanks []int
		for i, other := range byKind[kind][1:] {
			moreRanks = append(moreRanks, other.Ranks...)
			if first.isProven() {
				first.Certainty = other.Certainty
			}
			if i < maxQuoted {
				first.Evidence = append(first.Evidence, other.Summary)
			}
		}
		switch {
		case moreRanks == nil:
		case kind == Dead && g.job.Kind == trace.Recording: // they may have ended in other ways
			first.Summary += fmt.Sprintf("; %s %s gone too", g.names(moreRanks), byCount(len(moreRanks), "is", "are"))
		default:
			first.Summary += "; likewise " + g.names(moreRanks)
		}
		first.Ranks = slices.Concat(first.Ranks, moreRanks)
		slices.Sort(first.Ranks)
		if g.job.Kind == trace.Watchdog && !slices.Contains(first.Advice, adviceGetDumps) {
			first.Advice = append(first.Advice, adviceGetDumps)
		}
		folded = append(folded, first)
	}
	return folded
}

// addBystanders adds to the first finding the ranks that only wait, if they do so in several operations.
func (g *waitGraph) addBystanders(found []Finding) {
	if len(found) == 0 || len(found[0].Ranks) == 0 || found[0].Kind == Cycle || len(g.waits) < 2 {
		return
	}
	bystanders := maps.Clone(g.isWaiting)
	for _, f := range found {
		for _, rank := range f.Ranks {
			delete(bystanders, rank)
		}
	}
	if ranks := slices.Sorted(maps.Keys(bystanders)); len(ranks) > 0 {
		found[0].Evidence = append(found[0].Evidence, fmt.Sprintf("in all, %s %s waiting, directly or through others",
			g.names(ranks), byCount(len(ranks), "is", "are")))
	}
}

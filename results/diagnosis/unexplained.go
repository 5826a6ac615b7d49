package diagnosis

import (
	"fmt"
	"maps"
	"slices"

	"ncclbench/results/trace"
	"ncclbench/results/units"
)

// Where no rank is named as late, this file says what the times still leave open, so that an all-clear is earned.

// The shares of a trace's time from which waiting is worth a word: that of a single wait, and that of many.
const (
	minPauseShare = 0.25
	minEarlyShare = 0.1
)

// enoughCollectives is how many timed collectives show a pattern in a recording. A recording covers a whole run,
// and not a step or two, so the collectives' sizes need not recur.
const enoughCollectives = 8

const adviceMoreSteps = "trace more steps, such as ten, after the job has warmed up"

// judgeLongestDelay tells of the longest single delay, if it is long. Among many steps it is a pause, as for a
// checkpoint. Among few, it may be the start of a pattern.
func (d *Diagnosis) judgeLongestDelay(t *timings, l *lateness) {
	const enoughSteps = 3
	late, longest := l.longestDelay(t.waitsOf)
	if late == nil || longest.micros <= minPauseShare*t.duration() || isStray(t.job, longest.micros) {
		return
	}
	text := fmt.Sprintf("the others waited %s for %s in %s%s",
		units.RoughTime(longest.micros), nameRanks(t.job, late.Rank), nameOp(longest.op), atSite(longest.op))
	if t.stepsOf(late) >= enoughSteps || t.job.Kind == trace.Recording && t.collectives >= enoughCollectives {
		d.warnf("%s; that is %.0f%% of the trace, but no pattern", text, 100*longest.micros/t.duration())
		return
	}
	d.leaveOpen(OpenQuestion{
		Subject: "the times", Summary: text + ", and the trace has too few steps to tell whether that recurs",
		Advice: []string{adviceMoreSteps},
	})
}

// longestDelay gives the longest delay and its rank, or a nil rank. A delay passes from group to group, so of the ranks
// that were about as late, it takes the one that itself waited least.
func (l *lateness) longestDelay(waitsOf map[int]waitSum) (late *trace.Rank, longest delay) {
	longestOf := map[int]delay{}
	var most float64
	for rank, delays := range l.delays {
		for _, one := range delays {
			// A profile's first collective also waits for the ranks' profilers to start.
			if one.micros > longestOf[rank].micros && one.op.Seq > 1 {
				longestOf[rank] = one
				most = max(most, one.micros)
			}
		}
	}
	for _, rank := range slices.Sorted(maps.Keys(longestOf)) {
		if longestOf[rank].micros > most/2 && (late == nil || waitsOf[rank].sum < waitsOf[late.Rank].sum) {
			late, longest = l.job.Ranks[rank], longestOf[rank]
		}
	}
	return late, longest
}

// judgeLength leaves open a trace of one step, in which nothing can be seen to recur.
func (d *Diagnosis) judgeLength(t *timings) {
	if t.series == nil {
		return
	}
	lowest := t.series[0].rank
	recurs := slices.ContainsFunc(t.series, func(s *series) bool { return len(s.seqs) > 1 })
	if t.job.Kind == trace.Recording && t.collectives >= enoughCollectives {
		return
	}
	if t.stepsOf(lowest) < 2 && (lowest.Steps != nil || !recurs) {
		d.leaveOpen(OpenQuestion{
			Subject: "the times",
			Summary: fmt.Sprintf("the %s time only one step, and it takes two to tell whether a rank is late",
				plural(t.job.Kind)),
			Advice: []string{adviceMoreSteps},
		})
	}
}

// judgeEarlyRanks leaves open a few ranks that wait far longer than the rest. They are too few to be the yardstick by
// which the rest are late.
func (d *Diagnosis) judgeEarlyRanks(t *timings) {
	waited := map[int]float64{}
	for rank, waits := range t.waitsOf {
		waited[rank] = waits.beyondLongest()
	}
	if len(waited) == 0 {
		return
	}
	usual := lateMajority.longOf(slices.Collect(maps.Values(waited)))
	var early []int
	var most float64
	duration := t.duration()
	for rank, micros := range waited {
		excess := micros - usual - t.turnMicros*float64(t.collectives)
		if excess > minEarlyShare*duration && (t.job.Kind != trace.Recording || excess > minLostMicros) {
			early = append(early, rank)
			most = max(most, micros-usual)
		}
	}
	if early == nil {
		return
	}
	d.leaveOpen(OpenQuestion{
		Subject: "the times",
		Summary: fmt.Sprintf("%s %s for the others again and again, for about %.0f%% of the time: "+
			"either %s less work, or all the others are late", nameRanks(t.job, sortedSet(early)...),
			byCount(len(early), "waits", "wait"), 100*most/duration, byCount(len(early), "it has", "they have")),
		Advice: []string{"compare the ranks' data loading, their shares of the work, and their GPUs' clocks"},
	})
}

// untimedVerbs names the kinds of call in a job whose times show no late rank, since most ranks need not wait in them.
func untimedVerbs(job *trace.Job) []string {
	verbs := map[string]bool{}
	for _, r := range job.Ranks {
		for _, op := range r.Ops {
			if !showsLateness(op.Call) {
				verbs[op.Verb] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(verbs))
}

// allowForLosses leaves open the findings about times that may come from what the traces lack, and returns the rest.
func (d *Diagnosis) allowForLosses(t *timings, found []Finding) []Finding {
	var kept []Finding
	for _, f := range found {
		doubt := t.doubtOf(f)
		if doubt == "" {
			kept = append(kept, f)
			continue
		}
		q := OpenQuestion{Subject: "the times", Summary: f.Summary + ", but " + doubt, Evidence: f.Evidence}
		q.Advice = []string{"give the job's profiles, which time every call"}
		if t.job.Kind == trace.Inspector {
			q.Advice = []string{adviceFor[trace.Inspector]}
		}
		d.leaveOpen(q)
	}
	return kept
}

// doubtOf says why a finding about times may come from what the traces lack, or gives "".
func (t *timings) doubtOf(f Finding) string {
	in := t.job.Inspection
	if in != nil && in.Unclocked {
		return "Inspector wrote these operations all at once, and so does not tell what share of the job's time that is"
	}
	if f.Kind != Late {
		return ""
	}
	mayHaveWaited := "it may itself have waited in calls whose times are not in the " + plural(t.job.Kind)
	if in != nil && in.Parts > 1 { // only sends and receives can tie the parts together, and older versions write none
		return mayHaveWaited
	}
	hidesCause := func(op trace.Op) bool {
		// All members leave the collectives of the group together, so a gap in those hides no cause.
		isInGap := t.patchy[op.Group] && (op.IsPointToPoint() || op.Group.Name != f.waiting.Name)
		// A receive whose end NCCL reports too soon may have waited, but not for a rank that was then on time.
		sender := op.PeerRank()
		mayWait := op.EndsEarly && op.Verb == trace.Receive
		return isInGap || mayWait && (inSorted(f.Ranks, sender) || !slices.Contains(f.waiting.Ranks, sender))
	}
	for _, rank := range f.Ranks {
		if slices.ContainsFunc(t.job.Ranks[rank].Ops, hidesCause) {
			return mayHaveWaited
		}
	}
	return ""
}

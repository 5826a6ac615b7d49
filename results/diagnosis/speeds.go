package diagnosis

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ncclbench/results"
	"ncclbench/results/stats"
	"ncclbench/results/trace"
	"ncclbench/results/trace/stepfind"
	"ncclbench/results/units"
)

// A Speed is how one kind of collective fared. Times are medians over its calls, in microseconds.
type Speed struct {
	Collective string `json:"collective"`
	Ranks      int    `json:"ranks"`
	Type       string `json:"type"`
	// Size is in bytes, and is the mean of the ranks' sizes where those differ.
	Size  int64 `json:"size"`
	Calls int   `json:"calls"`
	// Waiting is the mean rank's time before the last rank came, and Moving is the time from then on.
	Waiting float64 `json:"waiting_us"`
	Moving  float64 `json:"moving_us"`
	// BusBW is in GB/s, over the time of moving.
	BusBW float64 `json:"busbw"`
}

const (
	// mostLostShare is the share of a trace's times that may be missing, as those of its last few kernels often are.
	mostLostShare = 0.05
	// minLostMicros is the least time that a rank or a link must have lost over a whole recording, to be reported. A
	// host's few stray pauses cost less than that.
	minLostMicros = 100e3
)

// isStray reports whether a loss of so many microseconds is too small to count, in a job's recordings. For any other
// kind of trace it is false.
func isStray(job *trace.Job, lostMicros float64) bool {
	return job.Kind == trace.Recording && lostMicros < minLostMicros
}

// judgeSpeed gives the collectives' speeds, and judges their times. It goes by the recordings, and then by the
// profiles. Dumps that have times stand in for profiles that leave something open, and Inspector's output comes last.
func (d *Diagnosis) judgeSpeed(set *trace.Set) {
	var timed *timings
	var gaps []string
	profiles, dumps := set.Job(trace.Profile), set.Job(trace.Dump)
	if set.Job(trace.Recording) != nil {
		d.judgeRecordedSpeeds(set)
		if profiles == nil || len(d.Findings) > 0 {
			return
		}
	}
	if profiles != nil {
		timed = timingsOf(profiles)
		gaps = timed.gaps(set)
	}
	if dumps != nil && (profiles == nil || gaps != nil) {
		if fromDumps := timingsOf(dumps); fromDumps.collectives > 0 {
			d.Warnings = append(d.Warnings, gaps...)
			timed, gaps = fromDumps, nil
		}
	}
	gapsKind := trace.Profile
	if inspected := set.Job(trace.Inspector); timed == nil && inspected != nil {
		timed, gapsKind = timingsOf(inspected), trace.Inspector
		gaps = timed.inspectedGaps(set)
	}
	switch {
	case timed == nil && dumps != nil:
		d.warnf("speed is not judged: that needs profiles of all ranks of a group, " +
			"or their dumps with TORCH_NCCL_ENABLE_TIMING=1")
	case timed == nil:
	case timed.job.GroupsAssumed && len(d.Open) > 0: // the calls that would be timed together may not belong together
		return
	case timed.collectives > 0:
		d.judgeTimes(timed)
	}
	for _, gap := range gaps {
		if len(d.Findings) > 0 {
			d.warnf("%s", gap)
		} else {
			d.leaveTracesOpen(gapsKind, "%s", gap)
		}
	}
}

// judgeTimes gives the speeds of the timed collectives, and the findings of any late ranks and slow groups.
func (d *Diagnosis) judgeTimes(t *timings) {
	d.Speeds = t.speeds()
	d.timelineJob, d.drawsTimes = t.job, t.job.Kind == trace.Recording
	// Inspector does not tell whether a time is short because NCCL reported the end too soon.
	mustEndLast := t.job.Kind == trace.Inspector
	byMedian := t.latenessBy(lateMinority, mustEndLast)
	late, suspect := byMedian.findings()
	behind := byMedian.behind
	if late == nil && behind == nil {
		byEarliest := t.latenessBy(lateMajority, mustEndLast)
		late, _ = byEarliest.findings()
		behind = byEarliest.behind
	}
	openBefore := len(d.Open)
	d.Findings = d.allowForLosses(t, append(late, t.slowFindings()...))
	hideMadeUpNumbers(t.job, d.Findings)
	if len(d.Findings) > 0 {
		d.Checked = nil
		return
	}
	if len(d.Open) > openBefore {
		return
	}

	if behind != nil {
		d.leaveHeadStartOpen(t.job, behind)
		return
	}
	if suspect != nil {
		d.leaveOpen(OpenQuestion{
			Subject:  "the times",
			Summary:  suspect.Summary + ", but the ranks' times vary so much that this may be chance",
			Evidence: suspect.Evidence,
			Advice:   []string{adviceMoreSteps},
		})
	} else if mustEndLast {
		d.judgeEarlyEnds(t)
	}
	if len(d.Open) == openBefore {
		d.judgeLongestDelay(t, byMedian)
		d.judgeEarlyRanks(t)
	}
	if len(d.Open) == openBefore {
		d.judgeLength(t)
	}
	if len(d.Open) > openBefore || t.hasPatchyGroup() || t.withinHosts != nil {
		return
	}
	checked := fmt.Sprintf("in the %s, no rank is late again and again in %s, and no group is slower than its like",
		plural(t.job.Kind), units.Count(t.collectives, "timed collective"))
	if verbs := untimedVerbs(t.job); verbs != nil {
		checked += "; the times of " + strings.Join(verbs, ", ") + " are not judged"
	}
	if t.job.Kind == trace.Inspector {
		checked += "; under TREE and NVLS, its times may leave out the waiting for a late rank"
	}
	if t.turnMicros > 0 {
		checked += fmt.Sprintf("; the ranks seem to share a GPU, so waits of under %s are not judged",
			units.RoughTime(t.turnMicros))
	}
	d.hold("the times", "no rank is late, and no group slow", checked)
}

// timings split a job's collectives into waiting and moving. Only durations are compared, so the hosts' clocks do
// not matter: all ranks leave a collective that synchronises together, and the one with the least time came last.
type timings struct {
	job *trace.Job
	// timed has the collectives whose times show who came late, and for which every member has a time.
	timed  []trace.Match
	series []*series
	// waitsOf has the time for which each rank waited for others.
	waitsOf     map[int]waitSum
	collectives int
	// unmatched has the groups whose collectives could not be matched across ranks.
	unmatched []string
	// patchy marks the groups of which many operations are missing, or have no times.
	patchy map[*trace.Group]bool
	// withinHosts is a group whose times compare only the ranks of each host, or nil: see trace.Job.MendEarlyEnds.
	withinHosts *trace.Group
	// turnMicros is how long ranks may keep each other waiting just because they share a GPU, or 0.
	turnMicros float64
	// steps is the cache of stepsOf.
	steps map[*trace.Rank]int
}

// A waitSum adds up waits, in microseconds.
type waitSum struct{ sum, longest float64 }

func (w waitSum) plus(micros float64) waitSum {
	return waitSum{sum: w.sum + micros, longest: max(w.longest, micros)}
}

// beyondLongest leaves out the longest wait, since one pause is no pattern.
func (w waitSum) beyondLongest() float64 { return w.sum - w.longest }

// hasPatchyGroup reports whether any group lacks many of its operations, or their times.
func (t *timings) hasPatchyGroup() bool {
	return slices.Contains(slices.Collect(maps.Values(t.patchy)), true)
}

// findTimed sets the timed collectives, and the groups that are unmatched.
func (t *timings) findTimed() {
	unmatched := func(group *trace.Group) { t.unmatched = append(t.unmatched, group.String()) }
	for match := range t.job.Matches(unmatched) {
		alsoConnects := t.job.Kind != trace.Profile && match.Seq == 1
		isWanted := showsLateness(match.Parts[0].Last().Call) && len(match.Parts) > 1
		if isWanted && match.MovingMicros() > 0 && !alsoConnects {
			t.timed = append(t.timed, match)
		}
	}
}

func timingsOf(job *trace.Job) *timings {
	t := &timings{job: job, waitsOf: map[int]waitSum{}, steps: map[*trace.Rank]int{}}
	t.turnMicros = turnMicrosOf(job)
	t.patchy = map[*trace.Group]bool{}
	if job.Inspection != nil {
		t.patchy = job.Inspection.Patchy
	}
	type seriesKey struct {
		group *trace.Group
		kind  Speed
	}
	unmended := map[*trace.Group]int{}
	seriesOf := map[seriesKey]*series{}
	t.findTimed()
	for _, match := range t.timed {
		if !match.Parts[0].Last().Synchronises() {
			continue
		}
		t.collectives++
		if match.Parts[0].Last().EndsEarly {
			unmended[match.Group]++
			if unmended[match.Group] > 1 { // one is no pattern
				t.withinHosts = cmp.Or(t.withinHosts, match.Group)
			}
			continue
		}
		op, moving, ranks := match.Parts[0].Last(), match.MovingMicros(), len(match.Parts)
		var totalWaiting float64
		var totalBytes int64
		for _, part := range match.Parts {
			rank, waiting := part.Rank.Rank, float64(part.Last().Micros)-moving
			t.waitsOf[rank] = t.waitsOf[rank].plus(waiting)
			totalWaiting += waiting
			for _, member := range part.Ops() {
				totalBytes += member.Bytes()
			}
		}
		kind := Speed{Collective: op.Verb, Ranks: ranks, Type: op.Type, Size: totalBytes / int64(ranks)}
		key := seriesKey{group: match.Group, kind: kind}
		s := seriesOf[key]
		if s == nil {
			s = &series{kind: kind, op: op, rank: match.Parts[0].Rank}
			seriesOf[key] = s
			t.series = append(t.series, s)
		}
		s.seqs = append(s.seqs, match.Seq)
		s.waiting = append(s.waiting, totalWaiting/float64(ranks))
		s.moving = append(s.moving, moving)
	}
	return t
}

// stepsOf counts the whole steps in a rank's trace. It is 0 if none repeats.
func (t *timings) stepsOf(r *trace.Rank) int {
	if _, known := t.steps[r]; !known {
		t.steps[r] = len(stepfind.All(r))
	}
	return t.steps[r]
}

// duration is the microseconds that the longest trace lasts.
func (t *timings) duration() float64 {
	var longest float64
	for _, r := range t.job.Ranks {
		longest = max(longest, durationOf(r))
	}
	return longest
}

// durationOf is the microseconds from the start of a rank's first operation to the end of its last.
func durationOf(r *trace.Rank) float64 {
	if len(r.Ops) == 0 {
		return 0
	}
	return endOf(r.Ops[len(r.Ops)-1]) - startOf(r.Ops[0])
}

// gaps gives a sentence for each part of the job that its profiles do not time.
func (t *timings) gaps(set *trace.Set) []string {
	gaps := gapsOf(t.job, set, nil)
	if t.job.OtherSteps != "" {
		gaps = append(gaps, t.job.OtherSteps)
	} else if t.unmatched != nil {
		gaps = append(gaps, "the profiles have different numbers of collectives in "+
			units.Abridge(t.unmatched, maxNamed)+", so those are not judged")
	}
	if lost := partlyTimed(t.job); float64(lost) > mostLostShare*float64(t.collectives) {
		gaps = append(gaps, fmt.Sprintf("some profiles lack the kernels of %s, whose times are not judged",
			units.Count(lost, "collective")))
	}
	if gaps == nil && t.collectives == 0 {
		gaps = append(gaps, noTimedCollective(t.job))
	}
	return gaps
}

func noTimedCollective(job *trace.Job) string {
	return "the " + plural(job.Kind) + " have no all-reduce, all-gather, reduce-scatter or all-to-all " +
		"that is timed on several ranks, so speed is not judged"
}

// partlyTimed counts the collectives that synchronise, and for which only some ranks have a time.
func partlyTimed(job *trace.Job) (count int) {
	isTimed := func(part trace.Part) bool { return part.Last().Micros > 0 }
	isUntimed := func(part trace.Part) bool { return !isTimed(part) }
	for match := range job.Matches(nil) {
		isMixed := slices.ContainsFunc(match.Parts, isTimed) && slices.ContainsFunc(match.Parts, isUntimed)
		if isMixed && match.Parts[0].Last().Synchronises() {
			count++
		}
	}
	return count
}

// speeds gives a Speed for each kind of collective, in the order of their names and sizes.
func (t *timings) speeds() []Speed {
	waiting, moving := map[Speed][]float64{}, map[Speed][]float64{}
	for _, s := range t.series {
		waiting[s.kind] = append(waiting[s.kind], s.waiting...)
		moving[s.kind] = append(moving[s.kind], s.moving...)
	}
	speeds := slices.SortedFunc(maps.Keys(moving), func(a, b Speed) int {
		return cmp.Or(cmp.Compare(a.Collective, b.Collective), cmp.Compare(a.Ranks, b.Ranks),
			cmp.Compare(a.Size, b.Size), cmp.Compare(a.Type, b.Type))
	})
	for i, kind := range speeds {
		s := &speeds[i]
		s.Calls = len(moving[kind])
		s.Waiting = stats.Median(waiting[kind])
		s.Moving = stats.Median(moving[kind])
		if collective, known := results.LookupCollective(s.Collective); known {
			_, s.BusBW = collective.Bandwidths(s.Size, s.Moving/1e6, s.Ranks)
		}
	}
	return speeds
}

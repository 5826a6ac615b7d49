package diagnosis

import (
	"cmp"
	"fmt"
	"slices"

	"ncclbench/results/lists"
	"ncclbench/results/trace"
	"ncclbench/results/trace/recording"
)

// A recording has its kernels' times, which are judged as a profile's are, and its network links' (links.go). The times
// of the calls alone name no rank: a program runs ahead of its GPU by any amount, and it takes the end of a kernel,
// which all ranks reach together, to compare ranks without comparing their clocks.

// judgeRecordedSpeeds judges the speed of the latest recorded job, and of those that ran beside it.
func (d *Diagnosis) judgeRecordedSpeeds(set *trace.Set) {
	d.judgeRecordedSpeed(set)
	for _, other := range set.Earlier {
		if !other.SideBySide || other.IsOver {
			continue
		}
		own := &Diagnosis{}
		own.judgeRecordedSpeed(other)
		for _, f := range own.Findings {
			f.Summary += ", in the job of " + other.Job(trace.Recording).Sorted()[0].Process
			d.Findings = append(d.Findings, f)
		}
		if len(d.Open) == 0 {
			d.Open = own.Open
		}
	}
	if len(d.Findings) > 0 {
		d.Checked = nil
	}
}

// judgeRecordedSpeed looks for late ranks, slow groups and slow links in one job's recordings.
func (d *Diagnosis) judgeRecordedSpeed(set *trace.Set) {
	job := set.Job(trace.Recording).Executed()
	job.FoldAllToAlls()
	job.MendEarlyEnds()
	t := timingsOf(job)
	unseen := t.findUnseen()
	// The few operations before the times end, as at the first capture of a graph, are a warm-up, in which any rank
	// may be late.
	isWarmUp := 2*t.timedShare() < 1
	isTooShort := t.collectives < enoughCollectives && len(d.Open) > 0
	if t.collectives > 0 && !isWarmUp && !isTooShort {
		d.judgeTimes(t)
	}
	d.judgeLinks(t)
	switch {
	case len(d.Findings) > 0, set.Job(trace.Profile) != nil:
	case unseen != nil:
		d.leaveLatenessOpen(job, unseen)
	case t.withinHosts != nil:
		d.leaveOpen(OpenQuestion{
			Subject:  "the times",
			Summary:  d.afterCallsAgree(fmt.Sprintf("whether a whole host is late for %v is not judged", t.withinHosts)),
			Evidence: []string{"NCCL reports the end of a collective too soon unless it ran as a RING, and none did"},
			Advice:   []string{"to see that, record with NCCL_ALGO=Ring, or give the job's profiles"},
		})
	case t.collectives == 0 && len(d.Open) == 0:
		d.leaveOpen(OpenQuestion{
			Subject: "the times",
			Summary: d.afterCallsAgree(noTimedCollective(job)),
			Advice:  []string{"record more steps; a late rank does not show in sends and receives alone"},
		})
	}
}

// afterCallsAgree begins an open question with what is in order, if it is the first and so will lead the answer.
func (d *Diagnosis) afterCallsAgree(question string) string {
	if len(d.Open) > 0 {
		return question
	}
	return "the ranks' calls agree, but " + question
}

// findUnseen marks a group as patchy if some rank's GPU was not followed through many of the group's operations. It
// gives one rank's part in a patchy group, or nil.
func (t *timings) findUnseen() (example *trace.Membership) {
	for _, r := range t.job.Sorted() {
		all, unseen := map[*trace.Group]int{}, map[*trace.Group]int{}
		for _, op := range r.Ops {
			// A long wait just before the job's end, as for its last checkpoint, looks like one that an abort ended.
			// The moment that follows it says nothing of the job's speed.
			if op.State == trace.MaybeAborted {
				break
			}
			if !op.Joined {
				all[op.Group]++
			}
			if !op.Joined && op.Micros == 0 && (op.State == trace.Unseen || op.State == trace.Completed) {
				unseen[op.Group]++
			}
		}
		for _, m := range r.Recorded.Comms {
			hidesReplays := m.HidesReplays()
			isPatchy := func(group *trace.Group) bool { return float64(unseen[group]) > mostLostShare*float64(all[group]) }
			if m.Size > 1 && (hidesReplays || isPatchy(m.Group) || isPatchy(m.Replays)) {
				t.patchy[m.Group], t.patchy[m.Replays] = true, true
				example = cmp.Or(example, m)
			}
		}
	}
	return example
}

// timedShare is the share of a recorded job's life, from its first timed collective on, that comes before its kernels'
// times end for good. It is 1 if they do not.
func (t *timings) timedShare() float64 {
	r := t.job.Sorted()[0]
	hasStopped := func(m *trace.Membership) bool { return m.Blind != recording.Followed }
	if !slices.ContainsFunc(r.Recorded.Comms, hasStopped) {
		return 1
	}
	timed := lists.Filter(r.Ops, func(op trace.Op) bool { return op.Micros != 0 })
	if len(timed) == 0 {
		return 0
	}
	first, last := r.Recorded.TimeOf(timed[0]), r.Recorded.TimeOf(timed[len(timed)-1])
	return float64(last-first) / float64(max(r.Recorded.Alive-first, 1))
}

// leaveLatenessOpen says why a late rank would not show in a communicator, and what would show one.
func (d *Diagnosis) leaveLatenessOpen(job *trace.Job, unseen *trace.Membership) {
	if job.HidesReplays() && len(d.Open) > 0 { // the question of a hang has said so
		return
	}
	why := cmp.Or(unseen.Blind.String(), "NCCL gave no times for many kernels of "+unseen.Group.String())
	q := OpenQuestion{Subject: "the times"}
	q.Summary = d.afterCallsAgree("whether a rank is late is not judged, because " + why)
	q.Advice = []string{"no level shows that: give the job's profiles"}
	if cure := unseen.Blind.Cure(); cure != "" {
		q.Advice = []string{"to see that, record with " + cure}
	}
	d.leaveOpen(q)
}

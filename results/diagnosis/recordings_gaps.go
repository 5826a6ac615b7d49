package diagnosis

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"ncclbench/results/trace"
	"ncclbench/results/trace/recording"
	"ncclbench/results/units"
)

// ranksWhere gives the ranks of a job of which something is true, in order.
func ranksWhere(job *trace.Job, is func(*trace.Rank) bool) []int {
	var ranks []int
	for _, r := range job.Sorted() {
		if is(r) {
			ranks = append(ranks, r.Rank)
		}
	}
	return ranks
}

// recordedGaps gives a sentence for each way in which a job's recordings are not whole.
func recordedGaps(job *trace.Job) []string {
	var gaps []string
	missing, incomplete := missingMembers(job)
	if missing != nil {
		gaps = append(gaps, fmt.Sprintf("there is no recording of %s, so %s not judged",
			abridgeRanks(missing), byCount(len(missing), "that rank is", "those ranks are")))
	} else if incomplete != nil {
		gaps = append(gaps, fmt.Sprintf("some members of %s are in no recording, so they are not judged",
			units.Abridge(incomplete, maxNamed)))
	}
	add := func(format string, is func(*trace.Rank) bool) {
		if ranks := ranksWhere(job, is); ranks != nil {
			gaps = append(gaps, fmt.Sprintf(format, nameRanks(job, ranks...)))
		}
	}
	add("some records of %s are damaged, so those operations are not judged",
		func(r *trace.Rank) bool { return r.Recorded.Lost.Damaged > 0 })
	add("some of NCCL's events on %s were dropped, so those operations are not judged",
		func(r *trace.Rank) bool { return r.Recorded.Lost.Events > 0 })
	add("NCCL 2.27 does not tell the replays of graphs from the calls of %s, so their calls are not compared",
		func(r *trace.Rank) bool {
			return slices.ContainsFunc(r.Recorded.Comms, func(m *trace.Membership) bool { return m.Miscounted })
		})
	return gaps
}

// missingMembers gives the ranks that are known to have left no recording, and names the communicators that lack a
// member. A process forgets its oldest closed communicators, which is no gap.
func missingMembers(job *trace.Job) (missing []int, incomplete []string) {
	forgets := ranksWhere(job, func(r *trace.Rank) bool { return r.Recorded.Lost.Comms > 0 }) != nil
	seen := map[*trace.Group]bool{}
	for _, r := range job.Sorted() {
		for _, m := range r.Recorded.Comms {
			if seen[m.Group] || forgets && m.Closed > 0 {
				continue
			}
			seen[m.Group] = true
			lacksMember := false
			for _, member := range m.Group.Ranks {
				other := job.Ranks[member]
				lacksMember = lacksMember || other == nil || other.Recorded.In(m.Group) == nil
				if other == nil && member != trace.Unknown {
					missing = append(missing, member)
				}
			}
			if lacksMember {
				incomplete = append(incomplete, m.Group.String())
			}
		}
	}
	return sortedSet(missing), incomplete
}

// blindnessOf says why what a rank's GPU does last is not seen, or gives Followed.
func blindnessOf(r *trace.Rank) recording.Blindness {
	blindness := recording.Followed
	for _, m := range r.Recorded.Comms {
		if m.Collectives+m.Transfers > 0 {
			blindness = cmp.Or(blindness, m.Blind)
		}
	}
	if blindness == recording.Followed && len(r.Ops) > 0 && r.Ops[len(r.Ops)-1].State == trace.Unseen {
		return recording.Hidden
	}
	return blindness
}

// adviceToSee says how to record so that what a rank's GPU does is seen.
func adviceToSee(r *trace.Rank) string {
	var cures []string
	if r.Recorded.HidesReplays() {
		if r.Recorded.SharesRanks {
			return "--level replays follows graphs only with one rank in each process"
		}
		if r.Recorded.Level < recording.Replays {
			cures = append(cures, recording.AfterCapture.Cure())
		}
	}
	// Level replays includes level kernels.
	if cure := blindnessOf(r).Cure(); cure != "" && (cures == nil || !strings.HasPrefix(cure, "--level")) {
		cures = append(cures, cure)
	}
	if cures == nil {
		return "no level shows that: see where the ranks are with py-spy dump or gdb"
	}
	return "to see that, record with " + strings.Join(cures, " and ")
}

// judgeRecordedCoverage is for recordings in which nothing hung or differed. They clear a job only if they are whole,
// and show it to have ended well. compared counts the collectives that were compared across ranks.
func (d *Diagnosis) judgeRecordedCoverage(g *waitGraph, compared int) {
	job := g.job
	waitsAreOpen := len(d.Open) > 0
	for _, gap := range recordedGaps(job) {
		d.leaveTracesOpen(trace.Recording, "%s", gap)
	}
	if failed := ranksWhere(job, hasFailed); failed != nil {
		d.leaveOpen(OpenQuestion{
			Subject: "the job's end",
			Summary: fmt.Sprintf("%s exited with an error (%s), and the recordings do not show why",
				g.names(failed), exitStatuses(job, failed)),
			Advice: []string{"explain the job's log together with them"},
		})
	}
	isOver := ranksWhere(job, func(r *trace.Rank) bool { return endingOf(r) == unmarked }) == nil
	replaying := ranksWhere(job, func(r *trace.Rank) bool { return r.Recorded.HidesReplays() })
	switch {
	case waitsAreOpen:
	case replaying != nil:
		r := job.Ranks[replaying[0]]
		d.leaveOpen(OpenQuestion{
			Subject:  "the graphs",
			Summary:  "the job has CUDA graphs whose replays are not seen, so a hang or a late rank in them is not judged",
			Evidence: append([]string{"that is because " + blindnessOf(r).String()}, g.describeStillTransfers()...),
			Advice:   []string{adviceToSee(r)},
		})
	case !isOver:
		d.leaveOpen(g.questionOfUnfinishedJob())
	default:
		d.judgeFinishedJob(g)
	}
	if compared > 0 || len(d.Open) == 0 {
		evidence := fmt.Sprintf("in the recordings of %s, %s %s compared across ranks",
			units.Count(len(job.Ranks), "rank"), units.Count(compared, "collective"), byCount(compared, "was", "were"))
		if len(d.Open) == 0 {
			evidence += ", and every rank made all its calls and ended"
		}
		d.hold("the recordings", "the ranks' calls agree", evidence)
	}
}

// quietFor is how long a rank had shown no call and no progress where its recording ends.
func quietFor(r *trace.Rank) time.Duration {
	last := r.Recorded.Progress
	for _, m := range r.Recorded.Comms {
		last = max(last, m.Created, m.LastCall)
	}
	return r.Recorded.Alive - last
}

// describeStillTransfers gives a line on the network transfers that stand still, which show even in operations that are
// not followed. It gives none if there are none.
func (g *waitGraph) describeStillTransfers() []string {
	standsStill := func(m *trace.Membership) bool {
		hasOpenSteps := slices.ContainsFunc(m.Links, func(l recording.Link) bool { return l.Waits() })
		return hasOpenSteps && m.Closed == 0 && m.Waited >= longWait
	}
	waiting := ranksWhere(g.job, func(r *trace.Rank) bool { return slices.ContainsFunc(r.Recorded.Comms, standsStill) })
	if waiting == nil {
		return nil
	}
	return []string{fmt.Sprintf("network transfers of %s have stood still for over %s, so the job may well be stuck",
		g.names(waiting), roughDuration(longWait))}
}

// questionOfUnfinishedJob says where a job stands that has not ended, or was killed, and in which no rank is at fault.
func (g *waitGraph) questionOfUnfinishedJob() OpenQuestion {
	q := OpenQuestion{Subject: "the job's end", Evidence: g.describeStillTransfers()}
	var quiet time.Duration
	for _, r := range g.job.Ranks {
		if endingOf(r) == unmarked {
			quiet = max(quiet, quietFor(r))
		}
	}
	blind := ranksWhere(g.job, func(r *trace.Rank) bool { return blindnessOf(r) != recording.Followed })
	queued, queuedOp, queuedFor := g.longInState(trace.Scheduled)
	switch {
	case g.longestWait() >= longWait:
		w := slices.MaxFunc(g.waits, func(a, b *wait) int { return cmp.Compare(a.waited, b.waited) })
		q.Summary = fmt.Sprintf("%s in %s, but other ranks show it finished or going on", g.howLong(w), nameOp(w.Op))
		q.Advice = []string{"explain the folder again in a moment; if the job is stuck, add --hung"}
	case blind != nil:
		r := g.job.Ranks[blind[0]]
		q.Summary = fmt.Sprintf("whether the ranks are stuck in their last calls is not seen, because %v",
			blindnessOf(r))
		q.Advice = []string{adviceToSee(r)}
	case quiet < longWait:
		q.Summary = "nothing is stuck where the recordings end: the job is still running, or was killed while it ran"
		q.Advice = []string{"explain it again when it has ended; if it crashed, add its log"}
	case queuedFor >= longWait:
		q.Summary = fmt.Sprintf("no rank waits for another, but on %s, %s has been queued behind other GPU work for %s",
			g.names(queued), nameOp(queuedOp), roughDuration(queuedFor))
		q.Advice = []string{"if the job is stuck, " + adviceStuckKernel}
	default:
		q.Summary = fmt.Sprintf("no rank waits in an operation, and some have called none for %s", roughDuration(quiet))
		q.Advice = []string{"that is a checkpoint or the like, or else a hang outside NCCL or in creating a communicator, " +
			"which NCCL does not show: see where the ranks are with py-spy dump or gdb"}
		if !g.job.Sorted()[0].Recorded.SeesCalls() {
			q.Advice = append(q.Advice, adviceNoCalls)
		}
	}
	return q
}

// judgeFinishedJob leaves open what is amiss in a job whose processes have all exited or closed their communicators.
func (d *Diagnosis) judgeFinishedJob(g *waitGraph) {
	q := OpenQuestion{Subject: "the job's end", Advice: []string{"explain the job's log together with the recordings"}}
	hasCalls := func(r *trace.Rank) bool { return len(r.Ops) > 0 }
	r, op := g.leftUnfinished()
	switch {
	case len(d.Open) > 0:
		return
	case r != nil:
		q.Summary = fmt.Sprintf("the job has ended, but nothing shows that %s finished %s",
			nameRanks(g.job, r.Rank), nameOp(op))
		q.Evidence = []string{"it was interrupted there, or the ranks made different numbers of calls"}
		if op.State == trace.Unseen && !g.lacksMember(r, op) {
			q.Evidence = []string{fmt.Sprintf("its end is not seen, because %v", blindnessOf(r))}
			q.Advice = []string{adviceToSee(r)}
		}
	case ranksWhere(g.job, hasCalls) == nil:
		q.Summary = "the recordings hold no calls, so nothing was compared"
		q.Advice = []string{"NCCL shows no collective of a single rank"}
	case d.options.Hung:
		q.Summary = "the job was stuck, but its recordings show every call made, and every rank leaving NCCL"
		q.Advice = []string{"the ranks are held up outside NCCL: see where with py-spy dump or gdb"}
	default:
		return
	}
	d.leaveOpen(q)
}

// leftUnfinished finds an operation that a finished job cannot be shown to have finished. The rank is nil if there is
// none. A process may exit before NCCL has reported the end of its last kernels, so status 0 vouches for those.
func (g *waitGraph) leftUnfinished() (*trace.Rank, trace.Op) {
	for _, r := range g.job.Sorted() {
		for _, op := range r.Ops {
			isVouchedFor := exitedWell(r) && op.State != trace.MaybeAborted
			switch {
			case op.State == trace.Captured:
			case op.State == trace.Grouped || op.State == trace.Connecting || g.lacksMember(r, op):
				return r, op
			case op.State != trace.Completed && !isVouchedFor && !g.isFinishedElsewhere(r, op):
				return r, op
			}
		}
	}
	return nil, trace.Op{}
}

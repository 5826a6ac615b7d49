package diagnosis

import (
	"fmt"
	"slices"
	"time"

	"ncclbench/results/lists"
	"ncclbench/results/nccllog"
	"ncclbench/results/trace"
	"ncclbench/results/units"
)

// A recording says how long each rank has waited, and whether its process lives. So the same evidence judges a job
// while it runs and after it was killed. Waits go into the graph that dumps use too (recordings_waits.go), and have
// findings of their own (recordings_findings.go, recordings_deaths.go). recordings_ends.go compares how the processes
// ended, and recordings_gaps.go says what is left open where nothing is found.

const (
	// longWait is how long a wait must have lasted to be a finding, unless the job is known to have been stuck. It is
	// well over the time by which a file on a shared file system may be out of date.
	longWait = 5 * time.Second
	// longSetUp is the same for ranks that are all connecting, which takes a large job many seconds.
	longSetUp = time.Minute
)

const adviceCheckpoint = "a long checkpoint or compilation looks the same: if the job is stuck, add --hung"

// Stall says whom a running job waits for, if some rank has waited for at least so long with no progress. The finding
// proves no hang: the job may yet go on. Recordings of jobs that ended before the latest began are passed over.
func Stall(set *trace.Set, atLeast time.Duration) (Finding, bool) {
	for _, one := range append([]*trace.Set{set}, set.Earlier...) {
		job := one.Job(trace.Recording)
		if job == nil || one.IsOver {
			continue
		}
		g := newRecordedGraph(job, one, min(atLeast/2, briefWait), false, func(string, ...any) {})
		var found []Finding
		// An operation that is queued on its GPU may have been so for longer than the others have waited for it.
		if _, _, queued := g.longInState(trace.Scheduled); max(g.longestWait(), queued) >= atLeast {
			mismatches, _ := findMismatches(job)
			found = append(mismatches, g.recordedFindings(mismatches)...)
		}
		if !anyNamesCause(found) {
			dead, _ := g.unawaitedDeaths(atLeast)
			found = slices.Concat(dead, g.unawaitedSilences(atLeast), found)
		}
		if len(found) > 0 {
			return g.completed(found)[0], true
		}
	}
	return Finding{}, false
}

// addRecordings weighs what an attempt's recordings show against the findings from its other traces. Recordings show
// more than the other traces do, except that they have no line of code.
func (d *Diagnosis) addRecordings(set *trace.Set) {
	job := set.Job(trace.Recording)
	if job == nil {
		return
	}
	others, othersOpen := d.Findings, d.Open
	d.Open = nil
	found := d.examineRecordings(job, set)
	provesCause := func(f Finding) bool { return f.isProven() && f.namesCause() }
	switch {
	case len(found) == 0 && len(others) == 0:
		d.Open = append(d.Open, othersOpen...)
		d.timelineJob = job
	case len(found) == 0, !anyNamesCause(found) && slices.ContainsFunc(others, provesCause),
		!anyNamesCause(found) && found[0].Kind == Timeout && anyNamesCause(others):
		d.Open = nil
	default:
		if len(others) > 0 {
			found[0].takeCodeFrom(others[0])
		}
		d.Findings, d.Open, d.timelineJob = found, nil, job
	}
}

// takeCodeFrom adds the line of code that a finding from dumps has, if that finding is about the same call and ranks.
func (f *Finding) takeCodeFrom(dumped Finding) {
	if dumped.Code != "" && dumped.Operation == f.Operation && slices.Equal(dumped.Ranks, f.Ranks) {
		f.Code = dumped.Code
		f.Evidence = append(f.Evidence, "the dumps show that call at "+dumped.Code)
	}
}

// examineRecordings finds the mismatches, the hangs and the deaths in one job's recordings.
func (d *Diagnosis) examineRecordings(job *trace.Job, set *trace.Set) []Finding {
	found, compared := findMismatches(job)
	// Any other failure in a log, such as the end of the job's time, may have come in the middle of a checkpoint.
	stopped := d.options.Hung || set.Job(trace.Watchdog) != nil
	g := newRecordedGraph(job, set, briefWait, stopped, d.warnf)
	g.failed = d.stopped
	var doubtful []Finding
	for _, f := range g.recordedFindings(found) {
		if d.isLongEnough(g, f) {
			found = append(found, f)
		} else {
			doubtful = append(doubtful, f)
		}
	}
	if len(found) == 0 {
		found = g.firstToFail()
	}
	if len(found)+len(doubtful) == 0 {
		found, doubtful = g.unawaitedDeaths(longWait)
	}
	if len(found) == 0 && !anyNamesCause(doubtful) {
		found = g.unawaitedSilences(longWait)
	}
	// A long wait is a finding even if nothing shows whom it is for.
	if len(found) == 0 && !anyNamesCause(doubtful) {
		found = lists.Filter(doubtful, Finding.isLongWait)
	}
	d.warnOfTails(job)
	if len(found) > 0 {
		d.Warnings = append(d.Warnings, recordedGaps(job)...)
		return g.completed(found)
	}
	for _, f := range g.completed(doubtful) {
		d.leaveOpen(OpenQuestion{
			Subject: "the waits", Summary: f.Summary + onlyIfStuck, Evidence: f.Evidence, Advice: f.Advice,
		})
	}
	d.judgeRecordedCoverage(g, compared)
	return nil
}

// isLongEnough reports whether the wait behind a finding is longer than a healthy job's may well be.
func (d *Diagnosis) isLongEnough(g *waitGraph, f Finding) bool {
	switch {
	case g.stopped, d.stopped && f.Kind == Dead:
		return true
	case f.Kind == Timeout: // any other finding says more
		return false
	}
	return f.isLongWait()
}

// isLongWait reports whether the wait behind a finding is a fault by its length alone.
func (f Finding) isLongWait() bool {
	if f.Kind == Connecting || f.mayBeSetUp {
		return f.waited >= longSetUp
	}
	return f.waited >= max(longWait, 2*f.waitedBefore)
}

// recordedFindings has the findings about the waits, with no more certainty than a job that may go on allows.
func (g *waitGraph) recordedFindings(mismatches []Finding) []Finding {
	found := g.findings(mismatches)
	if len(found)+len(mismatches) == 0 {
		found = g.unawaitedOpenGroups()
	}
	// A kernel that waits for a dead rank, or for a call that differs, may show as finished. The next one is then queued.
	if len(mismatches) > 0 || slices.ContainsFunc(found, func(f Finding) bool { return f.Kind == Dead }) {
		found = slices.DeleteFunc(found, func(f Finding) bool { return f.Kind == Stalled })
	}
	for i := range found {
		f := &found[i]
		if f.Kind == Cycle {
			f.waited = g.longestWait()
		}
		if g.stopped || f.Kind == Dead {
			continue
		}
		f.Certainty = nccllog.Likely
		if f.Kind == NeverArrived || f.Kind == Timeout {
			f.Advice = append(f.Advice, adviceCheckpoint)
		}
	}
	return found
}

// completed adds to findings which processes their ranks are.
func (g *waitGraph) completed(found []Finding) []Finding {
	hideMadeUpNumbers(g.job, found)
	for i := range found {
		var processes []string
		for _, rank := range found[i].Ranks {
			processes = append(processes, fmt.Sprintf("rank %d is %s", rank, g.job.Ranks[rank].Process))
		}
		if processes != nil {
			found[i].Evidence = append(found[i].Evidence, units.Abridge(processes, maxNamed))
		}
	}
	return found
}

// warnOfTails says so if the start of some recording is overwritten, or was not read.
func (d *Diagnosis) warnOfTails(job *trace.Job) {
	var read, left int64
	for _, r := range job.Ranks {
		if lost := r.Recorded.Lost; lost.Earlier && lost.Operations > left {
			read, left = int64(len(r.Ops)), lost.Operations
		}
	}
	if left > 0 {
		d.warnf("only the end of each recording was read, about %s of a rank: up to %s before those are not compared",
			units.Count(read, "operation"), units.Count(left, "operation"))
	}
}

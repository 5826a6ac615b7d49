// Package diagnosis names the ranks behind a job's hang, wrong calls or slowness, from its traces and logs.
//
// Read (read.go) reads a job's files, and Diagnose looks at them in three ways (examine.go). It compares the ranks'
// calls (mismatch.go). It finds where each rank stopped (position.go), who waits for whom (waits.go, cycle.go), and
// whom those waits lead to (hang.go). If nothing failed, it looks for a rank that is late or a group that is slow
// (speeds.go, late.go, slow.go, links.go). What NCCL's log explains is then weighed against these findings.
// Diagnosis.Answer (answer.go, timeline.go) gives the result for people.
//
// Recordings tell how long each rank has waited, and whether it lives: recordings.go starts what is particular to them.
//
// Five files keep the answer within the evidence: attempts.go for a job that was restarted, running.go for one that
// may not be stuck at all, gaps.go for traces that are missing, chance.go for lateness that jitter can explain, and
// unexplained.go for waiting that names no rank.
package diagnosis

import (
	"fmt"
	"slices"
	"time"

	"ncclbench/results/answer"
	"ncclbench/results/nccllog"
	"ncclbench/results/trace"
)

// The kinds of finding that traces give. A log's finding has the name of its rule.
const (
	// NeverArrived is a rank that did not call what the others wait in.
	NeverArrived = "never-arrived"
	// Dead is a rank whose process has ended or is frozen.
	Dead = "dead"
	// Mismatch is ranks whose calls do not fit together.
	Mismatch = "mismatch"
	// Cycle is ranks that wait for each other.
	Cycle = "cycle"
	// Stalled is a rank whose GPU did not start or did not finish what the others' did.
	Stalled = "stalled"
	// Unfinished is an operation that all its ranks called, and that did not end.
	Unfinished = "unfinished"
	// OpenGroup is a rank that has called an operation within a group, and has not closed the group.
	OpenGroup = "open-group"
	// Connecting is an operation that all its ranks called, and for which they could not connect.
	Connecting = "connecting"
	// Timeout is a wait for ranks of which too little is known.
	Timeout = "timeout"
	// Late is a rank that keeps the others waiting in step after step.
	Late = "late"
	// Slow is a group that moves data far more slowly than like groups do, or than it did before.
	Slow = "slow"
	// SlowLink is a network link that moves data far more slowly than like links do.
	SlowLink = "slow-link"
	// FailedRun is a run that failed by its own record (recorded.go).
	FailedRun = "failed-run"
)

// A Finding is one thing that went wrong.
type Finding struct {
	Kind      string            `json:"kind"`
	Certainty nccllog.Certainty `json:"certainty"`
	Summary   string            `json:"summary"`
	// Ranks are to blame. There may be none.
	Ranks []int `json:"ranks"`
	// Ends has the sender and the receiver of a slow link, neither of which is to blame.
	Ends []int `json:"ends,omitempty"`
	// Operation, Group, Seq and Code say where it happened. Code is the line of the user's program.
	Operation string   `json:"operation,omitempty"`
	Group     string   `json:"group,omitempty"`
	Seq       int64    `json:"sequence,omitempty"`
	Code      string   `json:"code,omitempty"`
	Evidence  []string `json:"evidence"`
	Advice    []string `json:"advice"`

	// logText is the whole explanation of a finding that comes from a log.
	logText string
	// waiting is the group that waits for a late rank.
	waiting *trace.Group
	// waited is the length of the wait that the finding rests on. waitedBefore is the longest that an earlier call of
	// the same kind took. Only findings from recordings have them.
	waited, waitedBefore time.Duration
	// mayBeSetUp says that the waiters are connecting, and that the ranks of which too little is known may be too.
	mayBeSetUp bool
}

// newFinding starts a finding about an operation.
func newFinding(kind string, certainty nccllog.Certainty, op trace.Op) Finding {
	f := Finding{Kind: kind, Certainty: certainty, Operation: op.String(), Group: op.Group.String(), Code: op.Site}
	if op.IsCollective() {
		f.Seq = op.Seq
	}
	return f
}

// IsHangOrMismatch reports whether the finding shows, from traces, that the ranks' calls cannot all complete.
func (f Finding) IsHangOrMismatch() bool {
	kinds := []string{NeverArrived, Dead, Mismatch, Cycle, Stalled, Unfinished, OpenGroup, Connecting, Timeout}
	return slices.Contains(kinds, f.Kind)
}

func (f Finding) isProven() bool { return f.Certainty == nccllog.Proven }

// namesCause reports whether the finding says more than that something hung.
func (f Finding) namesCause() bool { return len(f.Ranks) > 0 || f.Kind == Cycle || f.Kind == Mismatch }

func anyNamesCause(findings []Finding) bool { return slices.ContainsFunc(findings, Finding.namesCause) }

// A Diagnosis is all that a job's files show. It is the JSON of "ncclbench explain".
type Diagnosis struct {
	// Verdict follows from the claims: CLEAR, FOUND or UNDECIDED.
	Verdict  answer.Verdict `json:"verdict"`
	Summary  string         `json:"answer"`
	Failed   bool           `json:"failed"`
	Culprits []int          `json:"culprit_ranks"`
	// Findings has the likeliest cause first.
	Findings []Finding `json:"findings"`
	// Open has what could not be judged.
	Open []OpenQuestion `json:"not_judged"`
	// Checked says what was looked at, where nothing hung or failed.
	Checked    []string `json:"checked"`
	Speeds     []Speed  `json:"speeds,omitempty"`
	Transports []string `json:"transports,omitempty"`
	Warnings   []string `json:"warnings"`

	options Options
	// stopped says that the job is known not to be running any more, so that a wait in its traces is a fault.
	stopped bool
	// held has the claims that held.
	held []answer.Claim
	// timelineJob is the kind of trace that the findings rest on, which the timeline draws.
	timelineJob *trace.Job
	// drawsTimes says that the timeline is to scale, since it shows who waited for whom and not who is stuck.
	drawsTimes bool
}

func (d *Diagnosis) warnf(format string, args ...any) {
	d.Warnings = append(d.Warnings, fmt.Sprintf(format, args...))
}

// Options are what the user knows of the job, beyond its files.
type Options struct {
	// Hung says that the job was stuck when its files were taken.
	Hung bool
}

// Diagnose weighs a job's traces against what its logs say.
func Diagnose(set *trace.Set, log nccllog.Report, options Options) *Diagnosis {
	d := examineAttempts(set, log.Failure, options)
	d.judgeLogs(log)
	d.judgeRecorded(log.Recorded)
	if len(d.Findings) == 0 {
		d.Findings = findInspectedMismatches(set)
	}
	if len(d.Findings) == 0 {
		d.judgeSpeed(set)
		d.allowForInspector(set, log)
	} else {
		d.Checked = nil
	}
	d.summarize()
	return d
}

// summarize derives the summary and the culprits from the findings, and readies the lists for JSON.
func (d *Diagnosis) summarize() {
	d.Failed = len(d.Findings) > 0
	d.Verdict = answer.Judge(d.claims())
	switch {
	case d.Failed:
		d.Summary = d.Findings[0].Summary
	case len(d.Open) > 0:
		d.Summary = d.Open[0].Summary
	default:
		d.Summary = "no failure found"
	}
	for i := range d.Findings {
		f := &d.Findings[i]
		d.Culprits = append(d.Culprits, f.Ranks...)
		f.Ranks = nonNil(f.Ranks)
		f.Evidence = nonNil(f.Evidence)
		f.Advice = nonNil(f.Advice)
	}
	d.Culprits = nonNil(sortedSet(d.Culprits))
	d.Findings = nonNil(d.Findings)
	d.Open = nonNil(d.Open)
	d.Checked = nonNil(d.Checked)
	d.Warnings = nonNil(d.Warnings)
}

// nonNil copies a list, so that an empty one is [] in JSON and never null.
func nonNil[T any](list []T) []T { return append([]T{}, list...) }

// sortedSet gives ranks in order, each once.
func sortedSet(ranks []int) []int { return slices.Compact(slices.Sorted(slices.Values(ranks))) }

// inSorted reports whether a sorted list has a rank. Lists may have thousands.
func inSorted(ranks []int, rank int) bool {
	_, found := slices.BinarySearch(ranks, rank)
	return found
}

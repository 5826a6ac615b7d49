package nccllog

import (
	"slices"

	"ncclbench/results/answer"
)

// A Report is what a Log shows.
type Report struct {
	// Failure is nil if the log shows none. Doubt is set only then.
	Failure *Explanation
	// Doubt says why the log cannot be called free of failure, as when a step began and never ended. It may be empty.
	Doubt string
	// Hang explains the job on the premise that it was stuck. It is nil if the log shows another failure, or if it
	// has nothing of NCCL's and other traces do.
	Hang *Explanation
	// ShowsNothing says that the log has no failure, no line of NCCL's, and no sign of how far the job got. Hang is then
	// a mere guess.
	ShowsNothing bool
	// Transports are the ways in which the ranks exchanged data, as Merge names them.
	Transports []string
	// Warnings are about what the job went on from, and what may have slowed it.
	Warnings []string
	// Recorded are the verdicts that the job's files already hold, as a saved run does. Package diagnosis adds them.
	Recorded []answer.Claim
}

const noLineOfNCCL = "the log has no line of NCCL's; " +
	"run the job with NCCL_DEBUG=INFO, and capture standard output as well as standard error"

// Report says what the text read so far shows.
func (l *Log) Report() Report {
	processes := l.joinedProcesses()
	j := jobOf(processes, l.program, l.allActivity())
	worst := worstSequel(processes, j.activity)
	processes, passed := setAside(processes, j.activity, worst == stopped)

	var report Report
	if worst == stopped {
		report.Failure = explain(processes, leadsOf(processes), j)
	}
	if pasted := l.explainSnippet(j); pasted != nil && (report.Failure == nil || report.Failure.Kind == ruleUnknown) {
		report.Failure = pasted
	}
	report.Transports, report.Warnings = l.speedWarnings(j)
	report.Warnings = append(report.Warnings, passedWarnings(slices.Concat(l.harmless, passed))...)
	switch {
	case l.runs.wereSeparate() && report.Failure == nil:
		report.Failure = separateJobs()
	case l.runs.wereSeparate():
		report.Warnings = append(report.Warnings, separateJobs().Cause+"; "+ruleByID(ruleSeparateJobs).fix)
	case report.Failure != nil && (report.Failure.Kind == ruleInterrupted || report.Failure.Kind == ruleTimeLimit):
		l.explainOutsideStop(&report, processes, j)
	case report.Failure == nil:
		report.Doubt, report.Hang = l.doubt(processes, j, worst)
		showsPlace := l.usesNCCL || j.steps > 0 || l.waiting.file != nil || report.Doubt != ""
		report.ShowsNothing = report.Hang != nil && !showsPlace
		if !l.usesNCCL && !l.Traced && len(l.activities) > 0 {
			report.Warnings = append(report.Warnings, noLineOfNCCL)
		}
	}
	return report
}

// explainOutsideStop revises the report of a job that a person or the scheduler ended, which is how most hangs end.
func (l *Log) explainOutsideStop(report *Report, processes []Process, j *job) {
	stop := report.Failure
	report.Hang = l.explainHang(processes, j)
	for _, line := range stop.Evidence {
		report.Hang.addEvidence(line)
	}
	switch {
	case stop.Kind == ruleTimeLimit && l.unfinishedStep(j) != "":
		report.Failure = report.Hang
	case stop.Kind == ruleTimeLimit:
	case j.shutDown:
		report.Failure = nil
		report.Warnings = append(report.Warnings, "the job was stopped from outside, and shut down in order")
	default:
		report.Failure = nil
		report.Doubt = "the job was stopped from outside, with no error of its own"
	}
}

// allActivity adds up the activity of all files.
func (l *Log) allActivity() (sum activity) {
	for _, file := range l.activities {
		sum.output += file.output
		sum.progress += file.progress
		sum.steps += file.steps
		sum.shutDown = sum.shutDown || file.shutDown
		sum.finished = sum.finished || file.finished
		sum.workDone = sum.workDone || file.workDone
		sum.exited = sum.exited || file.exited
	}
	return sum
}

// explainSnippet explains a few words that a person may have typed or cut out of a message, or returns nil.
func (l *Log) explainSnippet(j *job) *Explanation {
	c, found := l.snippet.clue()
	if l.usesNCCL || l.Traced || !found || j.progress > 0 {
		return nil
	}
	pasted := []Process{{Excerpt: Excerpt{Clues: []clue{c}}}}
	return explain(pasted, leadsOf(pasted), j)
}

// doubt gives Report.Doubt and Report.Hang for a log that shows no failure.
func (l *Log) doubt(processes []Process, j *job, worst sequel) (string, *Explanation) {
	if worst == unclear {
		return "the log shows neither progress nor the job's end after an error or a warning",
			explain(processes, leadsOf(processes), j)
	}
	if !l.usesNCCL && l.Traced || len(l.activities) == 0 {
		return "", nil
	}
	doubt := l.unfinishedStep(j)
	if id, _ := disagreement(processes); doubt == "" && id != "" && j.progress == 0 && j.output < muchOutput {
		doubt = "the log ends before all ranks have connected"
	}
	return doubt, l.explainHang(processes, j)
}

// speedWarnings gives the job's transports, and what may slow it.
func (l *Log) speedWarnings(j *job) (transports, warnings []string) {
	var choices []Choices
	channels := 0
	for _, p := range l.processes {
		choices = append(choices, p.choices)
		channels = max(channels, p.choices.Channels)
	}
	// NCCL_HOSTID makes several nodes of one host.
	hasOtherHosts := j.onSeveralHosts() && j.ranksSeen < j.Size && j.setting("NCCL_HOSTID") == ""
	transports, warnings = merge(choices, hasOtherHosts)
	return transports, slices.Concat(warnings, j.slowSetUp(channels), l.links.warnings())
}

// separateJobs explains runs of nccl-tests that never formed one job.
func separateJobs() *Explanation {
	r := ruleByID(ruleSeparateJobs)
	e := &Explanation{Kind: r.id, Certainty: Likely}
	e.Cause = "several processes each claim rank 0, so they ran as separate jobs: " + likelyCause + r.cause
	e.lines = []string{e.Cause}
	e.addEvidence("their figures say nothing of the links between them")
	e.addAdvice(r.fix)
	for _, other := range r.alternatives("") {
		e.addAdvice(other)
	}
	return e
}

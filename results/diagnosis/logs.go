package diagnosis

import (
	"slices"
	"strings"

	"ncclbench/results"
	"ncclbench/results/answer"
	"ncclbench/results/nccllog"
	"ncclbench/results/trace"
)

// judgeLogs adds what the logs show to what the traces do. It is called once, after the traces' hangs and mismatches
// are in d.Findings. A failure goes into d.Findings, and any other outcome is given to hold or to leaveOpen.
func (d *Diagnosis) judgeLogs(log nccllog.Report) {
	d.Transports = log.Transports
	d.Warnings = append(d.Warnings, log.Warnings...)
	switch {
	case d.options.Hung && log.ShowsNothing:
		d.leaveSilentLogOpen(log)
	case d.options.Hung && log.Hang != nil && (log.Doubt != "" || len(d.Open) == 0):
		d.addLogFinding(log.Hang)
	case log.Failure != nil:
		d.addLogFinding(log.Failure)
	case log.Hang == nil: // there are only traces
		d.hold("the logs", "they show no failure", "")
	case len(d.Findings) > 0: // the traces say why the logs stop
	case log.Doubt != "":
		d.leaveOpen(doubtOf(log))
	default:
		d.hold("the logs", "they show no failure", logsCannotShowHang)
	}
}

// leaveSilentLogOpen is for the log of a stuck job that tells nothing of where it stopped, unless something else does.
func (d *Diagnosis) leaveSilentLogOpen(log nccllog.Report) {
	tellsOfStall := slices.ContainsFunc(log.Recorded, func(claim answer.Claim) bool { return claim.Group == stalled })
	if len(d.Findings) > 0 || tellsOfStall {
		return
	}
	d.leaveOpen(OpenQuestion{
		Subject: "the logs",
		Summary: "the job was stuck, but its log shows neither NCCL nor any progress, and so not where or why",
		Advice:  []string{`run it under "ncclbench record", and explain that folder`},
	})
}

const logsCannotShowHang = "a log cannot show a hang: if the job was stuck, say so with --hung"

// doubtOf words what a log leaves open, with the likeliest cause should the job have hung.
func doubtOf(log nccllog.Report) OpenQuestion {
	const advice = "if the job was still running or the log is cut short, explain the whole log; " +
		"if it was stuck, say so with --hung"
	return OpenQuestion{
		Subject:  "the logs",
		Summary:  results.Plain(log.Doubt + "; if it failed or hung there, " + log.Hang.Cause),
		Evidence: log.Hang.Evidence,
		Advice:   append(slices.Clone(log.Hang.Advice), advice),
	}
}

// addLogFinding puts the log's explanation first if it gives the reason for what the traces show. It leaves the
// explanation out if that is only a symptom of the traces' findings, such as a timeout.
func (d *Diagnosis) addLogFinding(e *nccllog.Explanation) {
	logged := Finding{Kind: e.Kind, Certainty: e.Certainty, Evidence: e.Evidence, Advice: e.Advice, logText: e.String()}
	logged.Summary, _, _ = strings.Cut(logged.logText, "\n")
	if !e.Symptom {
		logged.Ranks = e.Ranks
	}
	tracesAgree, mismatched := false, false
	for _, traced := range d.Findings {
		for _, rank := range traced.Ranks {
			tracesAgree = tracesAgree || slices.Contains(logged.Ranks, rank)
		}
		mismatched = mismatched || traced.Kind == Mismatch
	}
	switch {
	case len(d.Findings) == 0:
		if sign := d.signOfAnotherRun(logged); sign != "" {
			const preface = "in the log, but not in the recordings, which seem to be of another run: "
			logged.Summary = preface + logged.Summary
			logged.Evidence = append(slices.Clone(logged.Evidence), sign)
			logged.logText = preface + logged.logText + "\n" + sign
		}
		d.Findings = []Finding{logged}
	case e.Refined && e.Symptom && !anyNamesCause(d.Findings):
		// The traces show only that ranks waited, and would guess at the cause from less than the log has.
		d.Findings[0].explainBy(logged)
	case e.Symptom && e.Certainty == nccllog.Likely && d.blamesOnlySilence():
		d.Findings[0].Summary += "; " + e.Cause
	case e.Symptom:
	case !mismatched && (tracesAgree || logged.isProven() || !anyNamesCause(d.Findings)):
		// A rank that is merely silent is no suspect beside one that said why it failed.
		isSuperseded := func(traced Finding) bool {
			return !tracesAgree && !traced.isProven() && (len(logged.Ranks) > 0 || len(traced.Ranks) == 0)
		}
		d.Findings = append([]Finding{logged}, slices.DeleteFunc(d.Findings, isSuperseded)...)
	default:
		logged.Ranks = nil
		d.Findings = append(d.Findings, logged)
	}
}

// signOfAnotherRun says what in the recordings, which show no fault, does not fit the failure in a log, or gives "".
func (d *Diagnosis) signOfAnotherRun(logged Finding) string {
	job := d.timelineJob
	if job == nil || job.Kind != trace.Recording || d.options.Hung {
		return ""
	}
	_, incomplete := missingMembers(job)
	wasStalled := func(r *trace.Rank) bool { return !exitedWell(r) && quietFor(r) >= briefWait }
	switch {
	case incomplete != nil:
	case len(ranksWhere(job, exitedWell)) == len(job.Ranks):
		return "in the recordings, every rank exited with status 0"
	case strings.Contains(logged.Summary, "with no progress (--kill-after)") && ranksWhere(job, wasStalled) == nil:
		return "in the recordings, every rank makes progress to the end"
	}
	return ""
}

// explainBy replaces the guess of a finding that blames nobody with the cause that a log gives.
func (f *Finding) explainBy(logged Finding) {
	logged.Operation, logged.Group, logged.Seq, logged.Code = f.Operation, f.Group, f.Seq, f.Code
	logged.Evidence = slices.Concat(logged.Evidence, f.Evidence)
	logged.logText = strings.Join(slices.Concat([]string{logged.logText}, f.Evidence), "\n")
	*f = logged
}

// blamesOnlySilence reports whether the first finding says no more than that some ranks logged no timeout.
func (d *Diagnosis) blamesOnlySilence() bool {
	onlyLogs := d.timelineJob != nil && d.timelineJob.Kind == trace.Watchdog
	return onlyLogs && d.Findings[0].Kind == NeverArrived && !d.Findings[0].isProven()
}

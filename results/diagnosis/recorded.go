package diagnosis

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"ncclbench/results"
	"ncclbench/results/answer"
	"ncclbench/results/ingest"
	"ncclbench/results/internal/describe"
	"ncclbench/results/internal/lines"
	"ncclbench/results/kinds"
	"ncclbench/results/nccllog"
)

// This file gathers the verdicts that a job's files already hold, so that explain clears nothing that show fails.

// The groups of the claims in nccllog.Report.Recorded.
const (
	// saved is the verdict of a file of results.
	saved = "saved"
	// printed is a verdict within a log. Any other finding in the log says more.
	printed = "printed"
	// stalled is a notice of "ncclbench record" within a log, after which the job did not go on.
	stalled = "stalled"
)

// readRecords judges the runs of a file that holds nothing but results.
func (r *jobReader) readRecords(name string, text io.Reader) error {
	judge := kinds.Judging{CrashFails: true}
	warn := func(message string) { r.warn(name + ": " + message) }
	if err := ingest.Read(&judge, text, ingest.Options{Warn: warn}); err != nil {
		return err
	}
	r.recorded = append(r.recorded, claimOfFile(saved, name, judge.Answer()))
	return nil
}

// readLog reads a log. If a table of results begins near its start, the runs are judged as well.
func (r *jobReader) readLog(name string, text *bufio.Reader) error {
	options := ingest.Options{MayBeUnrelated: true}
	start, _ := text.Peek(text.Size()) // an error comes again with the first read
	if ingest.Read(&kinds.Judging{}, bytes.NewReader(start), options) != nil {
		return r.log.Read(name, text)
	}
	// The log's own reader knows best what a table that stops early means.
	judge := kinds.Judging{MayBeRunning: true}
	copied, copying := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		// A table that cannot be read further is still a log, which is read to its end.
		_ = ingest.Read(&judge, copied, options)
		_, _ = io.Copy(io.Discard, copied)
	}()
	err := errors.Join(r.log.Read(name, io.TeeReader(text, copying)), copying.Close())
	<-done
	a := judge.Answer()
	isOpen := a.Verdict() == answer.Unchecked || a.Verdict() == answer.Undecided && judge.Runs() > 0
	if isOpen || a.Verdict().Outcome() == answer.Failed {
		r.recorded = append(r.recorded, claimOfFile(printed, name, a))
	}
	return err
}

func claimOfFile(group, name string, a *answer.Answer) answer.Claim {
	return answer.Claim{Group: group, Subject: name, Outcome: a.Verdict().Outcome(), Evidence: name + ": " + a.Reason}
}

// verdictWords start the lines in which a command of ours gives a bad or an open verdict, or locate a suspect.
var verdictWords = []struct {
	start   string
	outcome answer.Outcome
}{
	{"FAILED: ", answer.Failed}, {"REGRESSION: ", answer.Failed}, {"BROKEN: ", answer.Failed},
	{"FAULTS: ", answer.Failed}, {"suspect: ", answer.Failed},
	{"UNDECIDED: ", answer.NotJudged}, {"UNCHECKED: ", answer.NotJudged}, {"INCOMPLETE: ", answer.NotJudged},
}

// printedVerdict reads the verdict of a line, which may have a launcher's prefix. A sentence must follow the word,
// since build tools print FAILED before a file's name.
func printedVerdict(line nccllog.Line) (outcome answer.Outcome, isVerdict bool) {
	const fewestWords = 3
	if line.PID != 0 || !strings.Contains(line.Text, ": ") {
		return outcome, false
	}
	for _, word := range verdictWords {
		prefix, reason, found := strings.Cut(line.Text, word.start)
		if found && lines.TrimLabels(prefix) == "" && len(strings.Fields(reason)) >= fewestWords {
			if word.start == "INCOMPLETE: " && tellsOfCrash(reason) {
				return answer.Failed, true
			}
			return word.outcome, true
		}
	}
	return outcome, false
}

// tellsOfCrash reports whether the reason for an INCOMPLETE is that a crash or a hang ended a burn.
func tellsOfCrash(reason string) bool {
	isOfBurn := strings.Contains(reason, "; no wrong result in the ")
	return isOfBurn && !strings.Contains(reason, results.StoppedBy) && !strings.Contains(reason, describe.Incomplete)
}

// watch passes a line on to the traces, and keeps it if it is the first printed verdict of its outcome.
func (r *jobReader) watch(line nccllog.Line) {
	r.set.Line(line)
	r.watchStalls(line)
	outcome, isVerdict := printedVerdict(line)
	if !isVerdict {
		return
	}
	for _, claim := range r.recorded {
		if claim.Group == printed && claim.Outcome == outcome {
			return
		}
	}
	evidence := line.Place() + " says: " + results.MaskSecrets(line.Text)
	r.recorded = append(r.recorded, answer.Claim{Group: printed, Subject: line.File, Outcome: outcome, Evidence: evidence})
}

// watchStalls keeps the last notice of a stall, until one says that progress has resumed. The recordings say more, and
// Read drops the notice if they are there.
func (r *jobReader) watchStalls(line nccllog.Line) {
	notice, isStall := strings.CutPrefix(line.Text, "ncclbench: no progress for ")
	if isStall {
		evidence := fmt.Sprintf("the job made no progress for %s\n%s says so; explain the job's recordings with it",
			results.MaskSecrets(notice), line.Place())
		r.stall = []answer.Claim{{Group: stalled, Subject: line.File, Evidence: evidence}}
	} else if strings.HasPrefix(line.Text, "ncclbench: progress has resumed ") {
		r.stall = nil
	}
}

// judgeRecorded adds the verdicts that the files hold. It is called after judgeLogs.
func (d *Diagnosis) judgeRecorded(claims []answer.Claim) {
	for _, claim := range claims {
		text := strings.Split(claim.Evidence, "\n")
		summary, evidence := results.Plain(text[0]), text[1:]
		var advice []string
		if claim.Group == saved {
			advice = []string{`"ncclbench show" prints the whole of it`}
		}
		switch {
		case claim.Group != saved && len(d.Findings) > 0:
		case claim.Outcome == answer.Held:
			d.hold(claim.Subject, "its runs passed", summary)
		case claim.Outcome == answer.Failed, claim.Group == stalled && d.options.Hung:
			d.Findings = append(d.Findings,
				Finding{Kind: FailedRun, Certainty: nccllog.Unknown, Summary: summary, Evidence: evidence, Advice: advice})
		default:
			d.leaveOpen(OpenQuestion{Subject: claim.Subject, Summary: summary, Evidence: evidence, Advice: advice})
		}
	}
}

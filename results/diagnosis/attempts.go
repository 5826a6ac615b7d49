package diagnosis

import (
	"fmt"
	"slices"
	"time"

	"ncclbench/results"
	"ncclbench/results/nccllog"
	"ncclbench/results/trace"
)

// examineAttempts looks for hangs and mismatches in each of a job's attempts, and gives what it found in the last
// that failed. If none did, it gives the latest, with what all of them leave open.
func examineAttempts(set *trace.Set, logged *nccllog.Explanation, options Options) *Diagnosis {
	attempts := append([]*trace.Set{set}, set.Earlier...)
	var examined []*Diagnosis
	for _, attempt := range attempts {
		d := examineAttempt(attempt, logged, options)
		d.addRecordings(attempt)
		examined = append(examined, d)
	}
	chosen := max(0, slices.IndexFunc(examined, func(d *Diagnosis) bool { return len(d.Findings) > 0 }))
	d := examined[chosen]
	d.Warnings = slices.Concat(set.Warnings, d.Warnings)
	if len(attempts) == 1 {
		return d
	}

	if len(d.Findings) > 0 {
		first := &d.Findings[0]
		first.Evidence = append(first.Evidence, "this is "+nameAttempt(attempts, chosen))
		switch number := len(attempts) - chosen; {
		case attempts[chosen].SideBySide:
			first.Summary = fmt.Sprintf("in job %d of %d: %s", number, len(attempts), first.Summary)
		case chosen > 0:
			first.Summary = fmt.Sprintf("in attempt %d of %d, not the latest: %s", number, len(attempts), first.Summary)
		}
	}
	// A folder may hold thousands of jobs that ran side by side, so past the first few only news gets a line.
	const maxQuiet = 8
	for i, other := range examined {
		name := nameAttempt(attempts, i)
		switch {
		case i == chosen:
		case i >= maxQuiet && len(other.Findings) == 0 && (len(other.Open) == 0 || len(d.Findings)+len(d.Open) > 0):
		case len(other.Findings) > 0:
			d.warnf("%s failed too: %s", name, other.Findings[0].Summary)
		case len(other.Open) == 0:
			d.warnf("%s shows no failure", name)
		case len(d.Findings) > 0:
			d.warnf("%s is not judged: %s", name, other.Open[0].Summary)
		default:
			question := other.Open[0]
			question.Summary = fmt.Sprintf("%s is not judged: %s", name, question.Summary)
			d.leaveOpen(question)
		}
	}
	return d
}

// examineAttempt looks for hangs and mismatches in one attempt. If its dumps do not show the timeouts that its logs
// do, it explains the logs, and gives the dumps a line.
func examineAttempt(attempt *trace.Set, logged *nccllog.Explanation, options Options) *Diagnosis {
	d := &Diagnosis{options: options}
	if attempt.Logged == nil {
		d.Findings = d.findFailures(attempt, logged)
		return d
	}
	d.Findings = d.findFailures(attempt.Logged, logged)
	d.warnf("the dumps (%s) do not show the timeout that the logs do, so they are of another attempt or moment, "+
		"and are left out", placeOf(attempt))
	if own := new(Diagnosis).findFailures(attempt, nil); len(own) > 0 {
		d.warnf("those dumps show a failure too: %s", own[0].Summary)
	}
	return d
}

// nameAttempt names one of a job's attempts, which are listed from the latest back.
func nameAttempt(attempts []*trace.Set, index int) string {
	if attempt := attempts[index]; attempt.SideBySide {
		return fmt.Sprintf("job %d of %d (that of %s)",
			len(attempts)-index, len(attempts), attempt.Job(trace.Recording).Sorted()[0].Process)
	}
	return fmt.Sprintf("attempt %d of %d (%s)", len(attempts)-index, len(attempts), placeOf(attempts[index]))
}

// placeOf says where an attempt's dumps or recordings are, and when they end.
func placeOf(attempt *trace.Set) string {
	return fmt.Sprintf("in %s, until %s UTC",
		results.MaskSecrets(attempt.Folder), attempt.LastCall.UTC().Format(time.DateTime))
}

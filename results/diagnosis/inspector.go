package diagnosis

import (
	"fmt"
	"slices"

	"ncclbench/results/nccllog"
	"ncclbench/results/trace"
	"ncclbench/results/units"
)

// NVIDIA's Inspector writes only operations that have finished, and not all of those. So its output can show a
// mismatch or slowness, but never that a job did not hang, and what it lacks is held against nobody.

// findInspectedMismatches finds the collectives that finished with different sizes on different ranks.
func findInspectedMismatches(set *trace.Set) []Finding {
	job := set.Job(trace.Inspector)
	if job == nil {
		return nil
	}
	found, _ := findMismatches(job)
	hideMadeUpNumbers(job, found)
	return found
}

// hideMadeUpNumbers takes the ranks out of findings if their numbers are made up, and would mislead a script.
func hideMadeUpNumbers(job *trace.Job, found []Finding) {
	for i := range found {
		if job.Unnumbered {
			found[i].Ranks = nil
		}
	}
}

// allowForInspector leaves a hang open if nothing but Inspector's output speaks of the job's end.
func (d *Diagnosis) allowForInspector(set *trace.Set, log nccllog.Report) {
	showsHangs := func(kind trace.Kind) bool { return set.Job(kind) != nil }
	hasBetter := log.Hang != nil || slices.ContainsFunc([]trace.Kind{trace.Dump, trace.RAS, trace.Recording}, showsHangs)
	if set.Job(trace.Inspector) == nil || hasBetter || len(d.Findings) > 0 {
		return
	}
	question := OpenQuestion{
		Subject: "the hang",
		Summary: "Inspector writes only operations that finished, so it cannot show whether the job hung",
		Advice:  []string{`add the job's log, or run the job under "ncclbench record"`},
	}
	switch {
	case d.options.Hung:
		question.Summary = "the job was stuck, but Inspector writes only operations that finished, and cannot show where"
	case len(d.Open) == 0:
		question.Summary = "no rank is seen to be late, but " + question.Summary
	}
	d.leaveOpen(question)
	if last := len(d.Open) - 1; d.options.Hung {
		d.Open = slices.Concat(d.Open[last:], d.Open[:last])
	}
}

// judgeEarlyEnds leaves open a rank whose times are short, though it is not seen to end with the others.
func (d *Diagnosis) judgeEarlyEnds(t *timings) {
	short, _ := t.latenessBy(lateMinority, false).findings()
	if short == nil {
		return
	}
	d.leaveOpen(OpenQuestion{
		Subject: "the times",
		Summary: fmt.Sprintf("the times of %s are shorter than the others': either that is lateness, or NCCL reports "+
			"the end too soon, as it does under TREE and NVLS", nameRanks(t.job, short[0].Ranks...)),
		Advice: []string{adviceFor[trace.Inspector]},
	})
}

// inspectedGaps gives a sentence for each part of the job that Inspector's output does not time.
func (t *timings) inspectedGaps(set *trace.Set) []string {
	gaps := gapsOf(t.job, set, nil)
	in := t.job.Inspection
	if gaps == nil && in.Partial != nil {
		gaps = append(gaps, "the Inspector logs lack some ranks of "+units.Abridge(in.Partial, maxNamed)+
			", whose times are not judged")
	}
	if in.Missed > 0 && t.hasPatchyGroup() {
		gaps = append(gaps, fmt.Sprintf("the Inspector logs lack %d of %s on some rank, so a rank may be late unseen",
			in.Missed, units.Count(in.Made, "collective")))
	}
	if in.Unplaced > 0 {
		gaps = append(gaps, fmt.Sprintf("Inspector does not say which GPU of a process made %s, which %s not judged",
			units.Count(in.Unplaced, "operation"), byCount(in.Unplaced, "is", "are")))
	}
	if gaps == nil && t.collectives == 0 {
		gaps = append(gaps, noTimedCollective(t.job))
	}
	return gaps
}

package experiment

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"ncclbench/bench"
	"ncclbench/bench/experiment/worker"
	"ncclbench/bench/run"
	"ncclbench/launcher"
	"ncclbench/results"
)

// mostFailures is how often a variant may fail before it is left out: each hang costs a deadline.
const mostFailures = 2

// runVariant runs a variant once. If its workers crash or hang, the failure is the run's result, and no error.
func (e *Experiment) runVariant(job *launcher.Job, v *Variant, round int, on focus) error {
	records := &roundRecords{folder: &e.folder, variant: v, round: round}
	if job.Index == 0 {
		if err := records.open(); err != nil {
			return err
		}
		defer e.folder.endRun()
	}
	ended, err := worker.RunAsOne(job, e.Remarks, worker.Mirror(job, on.narrow(v.Spec), v.Env, records))
	if !ended.Finished() {
		v.failures++
		v.lastFailure = ended
	}
	if err != nil || job.Index != 0 {
		return err
	}
	if ended.Code == run.ExitUsage {
		return errors.Join(bench.Refusef("%s: %s", v.Name, ended.Text), records.Close())
	}
	if ended.Code == run.ExitCheckFailed {
		e.failedCheck.CompareAndSwap(nil, new(v.Name+": "+ended.Headline()))
	}
	if !ended.Finished() {
		when := fmt.Sprintf("in round %d", round+1)
		if v.failures == mostFailures {
			when += ", and will not be run again"
		}
		e.warnf("%s failed %s: %s", v.Name, when, ended.Text)
		err = records.Fail(records.mark(v.Spec.Unstarted()), ended.Headline())
	}
	return errors.Join(err, records.Close(), v.checkLibrary(), v.checkKernel())
}

// describeVariants says, after the first round, what each variant really ran with.
// It returns an error if no variant measured anything, or if libraries that were to differ are one file.
func (e *Experiment) describeVariants() error {
	if !slices.ContainsFunc(e.Variants, Variant.hasRows) {
		last := e.Variants[0].lastFailure
		err := fmt.Errorf("no variant measured anything, so there is nothing to compare: %s", last.Headline())
		return &run.Error{Code: last.Code, Err: err}
	}
	var text strings.Builder
	for i, v := range e.Variants {
		fmt.Fprintf(&text, "  %s: %s\n", v.Name, v.describe())
		for _, note := range v.notes() {
			fmt.Fprintf(&text, "    %s\n", note)
		}
		for _, other := range e.Variants[:i] {
			if v.Spec.NCCL != other.Spec.NCCL && IsOneFile(v.loaded.Path, other.loaded.Path) {
				return bench.Refusef("%s and %s loaded the same file, %s\n%s", other.Name, v.Name, v.loaded.Path, OneFileAdvice)
			}
		}
	}
	_, err := fmt.Fprintln(e.Remarks, results.PlainLines(text.String()))
	return err
}

// roundRecords saves what a variant measures in one round, and adds it to the variant's runs.
// Only process 0 opens it.
type roundRecords struct {
	*run.Outputs
	folder  *runFolder
	variant *Variant
	round   int
	// earlierRuns is how many runs the variant had before this round.
	earlierRuns int
}

func (r *roundRecords) open() error {
	file, err := r.folder.beginRun(r.variant.Name, r.round)
	if err != nil {
		return err
	}
	r.earlierRuns = len(r.variant.runs.Runs)
	r.Outputs = &run.Outputs{}
	r.Add(&r.variant.runs)
	r.Add(file)
	return nil
}

// mark puts the variant's name and the round's file into a run.
func (r *roundRecords) mark(run *results.Run) *results.Run {
	run.Variant = r.variant.Name
	run.File = r.folder.file(r.variant.Name, r.round)
	return run
}

func (r *roundRecords) Begin(run *results.Run) error { return r.Outputs.Begin(r.mark(run)) }

// Discard implements worker.Discarder. The file is kept, outside the variant's folder.
func (r *roundRecords) Discard() error {
	r.variant.runs.Runs = r.variant.runs.Runs[:r.earlierRuns]
	if err := errors.Join(r.Close(), r.folder.discardRun()); err != nil {
		return err
	}
	return r.open()
}

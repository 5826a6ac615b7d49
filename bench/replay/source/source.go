// Package source gives the step that a replay plays, from the file of a workload or from a job's traces.
//
// Traces are cut to a common end (ends.go), and become a step in three stages. An orderer (order.go) puts all ranks'
// operations into one order, as meetings. A converter (convert.go, transfers.go) makes operations of each meeting.
// Package stepfind finds the step, whose meetings are then assembled into a workload (assemble.go). The mix of the
// whole input (mix.go) is what "replay --dry-run" answers with (answer.go).
package source

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"ncclbench/bench/replay/step"
	"ncclbench/results/diagnosis"
	"ncclbench/results/nccllog"
	"ncclbench/results/trace"
	"ncclbench/results/trace/recording"
	"ncclbench/results/trace/stepfind"
	"ncclbench/results/units"
)

// A Source is what a workload's file or a job's traces hold for a replay.
type Source struct {
	// Step is what to play.
	Step *step.Workload
	// Mix counts the calls of the whole input, of which the step may be a small part.
	Mix Mix
}

// ReadWorkload reads the text of a workload, which messages call name. For any other content, such as a trace, it
// consumes nothing, and returns nil and no error.
func ReadWorkload(name string, content *bufio.Reader) (*Source, error) {
	if !step.IsText(content) {
		return nil, nil
	}
	workload, err := step.Parse(content)
	if err != nil {
		return nil, err
	}
	workload.Source = "the workload " + name
	return &Source{Step: workload, Mix: mixOf(workload)}, nil
}

// FromTraces makes a step of one job's traces: one repetition of the step that repeats, or the whole trace
// if all is set. It refuses the traces of a job that hung, since a replay would hang too. Every error is the
// input's fault.
func FromTraces(set *trace.Set, log nccllog.Report, all bool, warn func(string)) (*Source, error) {
	for _, warning := range set.Warnings {
		warn(warning)
	}
	// A job that was only cancelled, or was slow, has still made whole steps.
	for _, finding := range diagnosis.Diagnose(set, log, diagnosis.Options{}).Findings {
		if finding.IsHangOrMismatch() {
			return nil, fmt.Errorf("the trace cannot complete: %s\n\"ncclbench explain\" tells more", finding.Summary)
		}
	}
	jobs := usableJobs(set)
	if jobs == nil {
		return nil, errors.New("the files record no call of NCCL's\n" +
			"run the job under \"ncclbench record\", or trace it with NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,COLL")
	}
	if others := len(set.Earlier); others > 0 && jobs[0].Kind == trace.Recording {
		warn(fmt.Sprintf("the recordings are of %d jobs or attempts, and the step is that of the last to begin, with %s",
			others+1, jobs[0].Sorted()[0].Process))
	}
	chosen, err := convert(jobs[0])
	if kind := jobs[0].Kind; err != nil && (kind == trace.Recording || kind == trace.Inspector) {
		return nil, fmt.Errorf("no step can be made of the %ss: %w", kind, err)
	}
	if err != nil {
		return nil, fmt.Errorf("the %s cannot complete: %w", jobs[0].Kind, err)
	}
	workload, err := chosen.step(all)
	if err != nil {
		return nil, err
	}
	if small := noteOnSmallCalls(chosen.job); small != "" {
		warn(small)
	}
	addTimes(workload, chosen, jobs[1:], warn)
	return &Source{Step: workload, Mix: chosen.mix()}, nil
}

// usableJobs lists the kinds of trace that record calls, the best first: the kind with most ranks, and among
// equals the kind that records most of each call.
func usableJobs(set *trace.Set) []*trace.Job {
	var jobs []*trace.Job
	for _, kind := range []trace.Kind{trace.Recording, trace.CallLog, trace.Profile, trace.Dump, trace.Inspector} {
		if job := set.Job(kind); job != nil && len(job.Sorted()[0].Ops) > 0 {
			jobs = append(jobs, job)
		}
	}
	slices.SortStableFunc(jobs, func(a, b *trace.Job) int { return cmp.Compare(len(b.Ranks), len(a.Ranks)) })
	return jobs
}

// step gives the workload of the step that repeats, or of the whole trace if all is set or nothing repeats.
func (c *converter) step(all bool) (*step.Workload, error) {
	chosen, name := indexes(0, len(c.meetings)), nameRepetition(stepfind.Step{})
	var notes []string
	var err error
	switch {
	case all:
	case c.job.Kind == trace.Recording && c.job.HidesReplays():
		chosen, name, err = c.stepOfGraphs()
	default:
		chosen, name, notes, err = c.repeatedStep()
	}
	if err != nil {
		return nil, err
	}
	workload, err := c.workload(chosen)
	if err != nil {
		return nil, err
	}
	if len(workload.Ops) == 0 {
		return nil, errors.New("the ranks' traces have no operation in common")
	}
	workload.Source = fmt.Sprintf("%s in the %s, for %s", name, c.job.Kind, units.Count(len(c.job.Ranks), "rank"))
	workload.Notes = append(c.notes(), notes...)
	return workload, nil
}

// repeatedStep gives the meetings of the step that repeats, or all if none does. It also says which those are.
func (c *converter) repeatedStep() (chosen []int, name string, notes []string, err error) {
	found, err := c.findStep()
	if err != nil {
		return nil, "", nil, fmt.Errorf("%w\n%s", err, noStepAdvice(c.job.Kind))
	}
	first, end := c.window(found.Span)
	// The window is empty if the step lies before the start of another rank's ring buffer.
	if found.Repetitions == 0 || first >= end {
		found = stepfind.Step{}
		first, end = 0, len(c.meetings)
	}
	return indexes(first, end), nameRepetition(found), notesOnChoice(found), nil
}

// findStep finds the lowest rank's step.
func (c *converter) findStep() (stepfind.Step, error) {
	lowest := *c.ranks[0]
	isRing := c.job.Kind != trace.CallLog && c.job.Kind != trace.Profile && !lowest.FromStart
	// A rank that makes fewer calls than others has a ring that reaches further back than theirs.
	unshared := 0
	if c.job.Kind == trace.Recording {
		unshared = c.remaining[lowest.Rank]
		isRing = isRing || unshared > 0
	}
	lowest.Ops = lowest.Ops[unshared:]
	found, err := stepfind.Find(&lowest, isRing)
	switch {
	case err != nil:
		return found, err
	case found.Repetitions == 0 && c.job.Kind == trace.Recording && isRing:
		return found, errors.New("the rings have wrapped, and no step repeats in what they hold")
	case found.Repetitions == 0 && c.job.Kind == trace.Inspector && c.job.Inspection.Missed > 0:
		return found, errors.New("no step repeats in Inspector's output, which lacks some operations")
	case found.Repetitions == 0 && c.isCut:
		return found, errors.New("the traces end at different points, and no step repeats before the first ends")
	case c.isCut && found.Repetitions > 2 && found.Number == found.Repetitions:
		// Groups that the lowest rank is not in may not have got to the end of its last step.
		lowest.Ops = lowest.Ops[:found.First]
		if earlier, err := stepfind.Find(&lowest, isRing); err == nil && earlier.Repetitions > 0 {
			earlier.Repetitions = found.Repetitions
			found = earlier
		}
	}
	found.First += unshared
	found.End += unshared
	return found, nil
}

// noStepAdvice follows the reason why no step can stand for a trace.
func noStepAdvice(kind trace.Kind) string {
	larger := "TORCH_FR_BUFFER_SIZE for a dump"
	if kind == trace.Recording {
		larger = recording.OperationsVariable + " if the rings have wrapped"
	}
	return "trace several steps of training alone, with a larger " + larger + "\n" +
		"or take the whole trace with \"ncclbench replay --all\"; its --save-workload writes a file that you can cut down"
}

// nameRepetition says which part of a trace a step is.
func nameRepetition(found stepfind.Step) string {
	switch {
	case found.Repetitions == 0:
		return "all"
	case found.Repetitions == 1:
		return "the one whole step"
	case found.Number == found.Repetitions:
		return fmt.Sprintf("the last of %d repetitions", found.Repetitions)
	}
	return fmt.Sprintf("number %d of %d repetitions", found.Number, found.Repetitions)
}

// notesOnChoice say how a step differs from the rest of its trace.
func notesOnChoice(found stepfind.Step) (notes []string) {
	if found.Repetitions == 0 {
		return []string{"No step repeats in the trace, so all of it is replayed."}
	}
	if found.Varies {
		notes = append(notes, "The sizes vary from step to step, so a step with about the mean traffic was taken.")
	}
	if found.Rounds > 0 {
		notes = append(notes, fmt.Sprintf("The step makes the same calls %[1]d times, which are taken for "+
			"micro-batches. If they are steps, of which one logs a figure, it stands for %[1]d steps.", found.Rounds))
	}
	const worthTelling = 0.01
	if found.Aside >= worthTelling {
		notes = append(notes, fmt.Sprintf("%.0f%% of the trace's bytes lie between or after the steps, "+
			"as those of evaluation and checkpoints do, and are left out.", 100*found.Aside))
	}
	return notes
}

// addTimes gives the workload's operations the times that they took in the job. The times come from the chosen
// trace, or else from the first of the others that has any: NCCL's log has the best calls, but no times.
func addTimes(workload *step.Workload, chosen *converter, others []*trace.Job, warn func(string)) {
	if chosen.applyTimes(workload) {
		return
	}
	for _, job := range others {
		other, err := convert(job)
		if err != nil {
			warn(fmt.Sprintf("the %s is not used: %v", job.Kind, err))
		} else if other.applyTimes(workload) {
			return
		}
	}
}

// applyTimes sets TracedUs in the workload's operations, and reports whether the converter's trace has any for them.
func (c *converter) applyTimes(workload *step.Workload) bool {
	medians := c.times()
	hasTimes := false
	for i := range workload.Ops {
		op := &workload.Ops[i]
		op.TracedUs = medians[timeKind(op, workload.GroupSize(op))]
		hasTimes = hasTimes || op.TracedUs > 0
	}
	if hasTimes {
		workload.Source += fmt.Sprintf(", with the times in the %s", c.job.Kind)
	}
	return hasTimes
}

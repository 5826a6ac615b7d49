package compare

import (
	"fmt"
	"slices"

	"ncclbench/results"
	"ncclbench/results/internal/describe"
	"ncclbench/results/internal/shape"
	"ncclbench/results/kinds"
	"ncclbench/results/lists"
)

// An alignment is both sides' runs, relabelled so that what is to be compared has equal keys.
type alignment struct {
	// old and now are copies of the comparable runs, so relabelling leaves the caller's as they are.
	old, now []*results.Run
	// shapes keeps apart the runs of one side that are not repeats of each other.
	shapes map[*results.Run]string
	// shapesOfAnyVersion does so too, but takes no account of the version of NCCL.
	shapesOfAnyVersion map[*results.Run]string

	result *Result
	force  bool
	// refusal is the first way in which the sides are unlike, unless they are compared by force.
	refusal error
}

// align refuses sides that did not measure the same thing, unless it is forced.
func (r *Result) align(force bool) (*alignment, error) {
	a := &alignment{old: r.comparableRuns(r.Old), now: r.comparableRuns(r.New), result: r, force: force}
	a.alignCollectives()
	anyRankCount := a.alignRanks()
	traits := a.sharedTraits()
	a.shapes = shape.Labels(traits, a.old, a.now)
	allButVersion := lists.Filter(traits, func(t shape.Trait) bool { return t.Key != "nccl" })
	a.shapesOfAnyVersion = shape.Labels(allButVersion, a.old, a.now)
	// This comes last, since the traits need the ranks.
	for _, run := range anyRankCount {
		run.Context.RankCount, run.Context.Ranks = 0, nil
	}
	return a, a.refusal
}

func (a *alignment) both() []*results.Run { return slices.Concat(a.old, a.now) }

// differIn records that the sides have no value of something in common.
func (a *alignment) differIn(what string, oldValues, newValues []string) {
	r := a.result
	problem := fmt.Sprintf("%s: %s in %s, %s in %s",
		what, describe.List(oldValues), r.Old.Name, describe.List(newValues), r.New.Name)
	if a.force {
		r.forced = true
		r.notef("compared by force, though they differ in %s", problem)
	} else if a.refusal == nil {
		a.refusal = fmt.Errorf("%w: they differ in %s", ErrUnlike, problem)
	}
}

// alignCollectives gives one name to two different collectives. It does not if a side has several, since those would
// then pass for repetitions.
func (a *alignment) alignCollectives() {
	oldNames := valuesOf(a.old, collective)
	newNames := valuesOf(a.now, collective)
	if !disjoint(oldNames, newNames) {
		return
	}
	a.differIn("collective", oldNames, newNames)
	if len(oldNames) == 1 && len(newNames) == 1 {
		for _, run := range a.both() {
			run.Collective = oldNames[0] + " against " + newNames[0]
		}
	}
}

// alignRanks returns the runs whose number of ranks must be forgotten for the sides to match. As with collectives,
// each side must have only one number.
func (a *alignment) alignRanks() (anyRankCount []*results.Run) {
	for _, name := range valuesOf(a.both(), collective) {
		oldCounts := valuesOf(runsOf(a.old, name), ranks)
		newCounts := valuesOf(runsOf(a.now, name), ranks)
		if !disjoint(oldCounts, newCounts) {
			continue
		}
		oneEach := len(oldCounts) == 1 && len(newCounts) == 1
		if oneEach && (oldCounts[0] == unknown || newCounts[0] == unknown) {
			a.result.notef("the number of ranks is unknown on one side, and taken to be the same; --ranks gives it")
		} else {
			a.differIn("the number of ranks", oldCounts, newCounts)
		}
		if oneEach {
			anyRankCount = append(anyRankCount, runsOf(a.both(), name)...)
		}
	}
	return anyRankCount
}

// sharedTraits lists the traits by which runs are matched. It leaves out those in which the sides are unlike.
func (a *alignment) sharedTraits() []shape.Trait {
	// The variants of an experiment may differ in their method on purpose.
	areVariants := disjoint(valuesOf(a.old, variant), valuesOf(a.now, variant))
	var shared []shape.Trait
	for _, t := range shape.Traits(a.both()) {
		oldValues, newValues := t.Values(a.old), t.Values(a.now)
		mustAgree := t.Role == shape.Place || t.Role == shape.Method && !areVariants
		// A side with several values is split by them, and then no part of it would match the other side.
		wouldSplit := len(oldValues)+len(newValues) > 2
		if disjoint(oldValues, newValues) && (mustAgree || a.force && wouldSplit) {
			a.differIn(t.Name, oldValues, newValues)
		} else {
			shared = append(shared, t)
		}
	}
	return shared
}

// comparableRuns copies the runs of a side whose kind can be compared, and notes the others.
func (r *Result) comparableRuns(side Side) []*results.Run {
	var runs []*results.Run
	for _, run := range side.Runs {
		if kind := kinds.Of(run.Kind); !kind.Comparable {
			own := kind.Answer(run)
			r.notef("%s holds %s, which is not compared (%s)", side.Name, kind.Noun, own.Headline())
			continue
		}
		clone := *run
		r.names[&clone] = r.names[run]
		runs = append(runs, &clone)
	}
	// A log of nothing but a crash is of its side's collective, if the side has only one.
	if names := valuesOf(runs, func(run *results.Run) string { return run.Collective }); len(names) == 1 {
		for _, run := range runs {
			if run.Collective == "" && len(run.Rows) == 0 {
				run.Collective = names[0]
			}
		}
	}
	return runs
}

// unknown stands for a number of ranks that a run does not give.
const unknown = "unknown"

func variant(run *results.Run) string    { return run.Variant }
func collective(run *results.Run) string { return describe.Collective(run.Collective) }

func ranks(run *results.Run) string {
	if n := describe.RankCount(run); n > 0 {
		return fmt.Sprint(n)
	}
	return unknown
}

// valuesOf lists the distinct values that the runs with rows have of a property.
func valuesOf(runs []*results.Run, property func(*results.Run) string) []string {
	return shape.Trait{Of: property}.Values(runs)
}

// runsOf picks the runs of one collective, by its name for people.
func runsOf(runs []*results.Run, name string) []*results.Run {
	return lists.Filter(runs, func(run *results.Run) bool { return collective(run) == name })
}

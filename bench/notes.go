package bench

import (
	"fmt"
	"slices"

	"ncclbench/bench/backend"
	"ncclbench/bench/elem"
	"ncclbench/bench/pattern"
	"ncclbench/results"
	"ncclbench/results/units"
)

// notef adds a note to every run of the session.
func (s *Session) notef(format string, args ...any) {
	s.notes = append(s.notes, fmt.Sprintf(format, args...))
}

// notesOn lists what a reader of one collective's table should know.
func (s *Session) notesOn(collective *Collective) []string {
	c := &s.Config
	name := collective.Name
	notes := slices.Clone(s.notes)
	if collective.hasOwnCall && !s.hasRootedCalls() {
		notes = append(notes, name+" runs as grouped sends and receives; NCCL has a call for it from 2.28.")
	}
	if c.OneSided > 0 {
		contexts := units.Count(c.OneSided, "context")
		notes = append(notes, fmt.Sprintf("%s is built from %s, with %s.", name, backend.OneSided, contexts))
	}
	notes = append(notes, s.NotesOnKernels(name)...)
	if c.Kernel == "" && c.usesCopyEngines() && s.windows && (!collective.onCopyEngines || c.OneSided > 0) {
		notes = append(notes, "NCCL does not give "+name+" to the copy engines, so -x 2 does not apply.")
	}
	if collective.opLabel != nil && !slices.Equal(c.Ops, []elem.Op{elem.Sum}) {
		notes = append(notes, name+" reduces nothing, so -o does not apply.")
	}
	if !collective.rooted && c.Root != 0 {
		notes = append(notes, name+" has no root, so -r does not apply.")
	}
	usesTraffic := slices.ContainsFunc(c.Collectives, func(other Collective) bool { return other.irregular })
	if c.Traffic.isGiven() && !usesTraffic {
		notes = append(notes, "The traffic's settings apply only to alltoallv.")
	}
	if c.hasEqualSteps() && c.MinBytes < c.StepBytes/16 && c.SizeCount() > 2 {
		notes = append(notes, "The sizes rise in equal steps, which skips the small ones; -f 2 doubles them instead.")
	}
	if collective.reduces {
		notes = append(notes, s.blindSpots()...)
	}
	return notes
}

// NotesOnKernels says what runs in place of NCCL for some collectives, and which flags have no effect, with a kernel or
// for want of one.
func (s *Session) NotesOnKernels(collectives ...string) (notes []string) {
	c := &s.Config
	for _, name := range collectives {
		switch {
		case c.KernelFile != "":
			notes = append(notes, s.noteOnUserKernel(name))
		case c.Implementation > 0:
			notes = append(notes, c.noteOnBuiltIn(name))
		}
	}
	if c.Kernel == "" && c.Blocks != results.DefaultKernelBlocks {
		notes = append(notes, "-V applies only to a kernel, as of -D, so it has no effect.")
	}
	if c.Kernel != "" && c.CTAPolicy != nil {
		notes = append(notes, "-x applies only to NCCL's own collectives, so it has no effect.")
	}
	return notes
}

// blindSpots has a note for each type in which the check of an average could miss a rank's contribution.
func (s *Session) blindSpots() (notes []string) {
	c := &s.Config
	if c.Checks == 0 || !slices.Contains(c.Ops, elem.Avg) {
		return nil
	}
	ranks := s.mostRanks()
	for _, typ := range c.Types {
		onWindows := pattern.EitherAverage(0, typ, ranks)
		switch {
		case pattern.Blind(typ, elem.Avg, ranks):
			notes = append(notes, fmt.Sprintf("An average of %d ranks in %s is mostly 0, "+
				"so its check cannot tell a lost contribution, and it counts as not checked.", ranks, typ))
		case s.windows && onWindows.Blurred():
			notes = append(notes, fmt.Sprintf("On windows NCCL rounds 1/%d in two ways for %s, "+
				"so reduce_scatter's check of avg may miss a lost contribution.", ranks, typ))
		}
	}
	return notes
}

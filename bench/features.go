package bench

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ncclbench/bench/backend"
	"ncclbench/bench/elem"
	"ncclbench/results"
	"ncclbench/results/units"
)

// This file holds the config to what the backend and the job can do. What was asked for by name and cannot run is
// refused. What was only one of "all" is waived: left out, with a note.

// Lacks says why a feature cannot be used, or is empty if every process has it.
func (s *Session) Lacks(f backend.Feature) string { return s.lacking[f] }

// askFeatures returns why each feature that any process lacks is missing. Every process gets the same answer.
func (s *Session) askFeatures() (map[backend.Feature]string, error) {
	features := []backend.Feature{
		backend.NullStream, backend.LocalRegistration, backend.SymmetricWindows, backend.CTAPolicy,
		backend.ZeroCTAPolicy, backend.WindowReports, backend.PeerLimit, backend.Steering,
		backend.Graphs, backend.SoloFP8Scaling, backend.AggregatedSends, backend.RootedCalls, backend.WindowAverages,
		backend.OneSided, backend.SeveralContexts, backend.OneSidedGraphs, backend.PeerPointers, backend.Multimem,
		backend.Slowing, backend.MixedGroups,
		backend.Splitting, backend.Finalizing, backend.ScalableInit, backend.Shrinking, backend.Growing,
	}
	for _, t := range s.Config.Types {
		features = append(features, backend.Feature(t.Name))
	}
	for _, op := range s.Config.Ops {
		features = append(features, backend.Feature(op.String()))
	}
	lacking := map[backend.Feature]string{}
	for _, f := range features {
		if err := s.Backend.Lacks(f); err != nil {
			lacking[f] = err.Error()
		}
	}
	return Exchange(s.Job, lacking, func(all []map[backend.Feature]string) (map[backend.Feature]string, error) {
		for _, theirs := range all[1:] {
			maps.Copy(lacking, theirs)
		}
		return lacking, nil
	})
}

// dropWhatCannotRun refuses or waives all that can be known to fail before a communicator exists.
func (s *Session) dropWhatCannotRun() (err error) {
	s.lacking, err = s.askFeatures()
	if err != nil {
		return err
	}
	if err := s.refuseLackingFlags(); err != nil {
		return err
	}
	if err := s.readUserKernel(); err != nil {
		return err
	}
	c := &s.Config
	c.Types, err = keepRunnable(s, c.Types, c.AllTypes, func(t elem.Type) (name, why string) {
		return "-d " + t.Name, cmp.Or(c.whyNoKernelOf(t), s.kernelFile.Unfit[t.Name], s.Lacks(backend.Feature(t.Name)))
	})
	if err != nil {
		return err
	}
	c.Ops, err = keepRunnable(s, c.Ops, c.AllOps, func(op elem.Op) (name, why string) {
		return "-o " + op.String(), cmp.Or(c.whyNoKernelWith(op), s.Lacks(backend.Feature(op.String())))
	})
	if err != nil {
		return err
	}
	c.Collectives, err = keepRunnable(s, c.Collectives, c.AllCollectives, s.objectionTo)
	if err != nil {
		return err
	}
	if c.OneSided > 0 {
		for i := range c.Collectives {
			c.Collectives[i].buildOneSided(c.OneSided)
		}
	}
	if c.Kernel != "" {
		s.useKernels()
	}
	if err := s.dropSoloFP8Scaling(); err != nil {
		return err
	}
	return s.fitJob()
}

// refuseLackingFlags refuses a flag that needs a feature which some process lacks.
func (s *Session) refuseLackingFlags() error {
	c := &s.Config
	for _, need := range []struct {
		flag    string
		asked   bool
		feature backend.Feature
	}{
		{"-G", c.Graph > 0, backend.Graphs},
		{"-y 1", c.NullStream, backend.NullStream},
		{"-H", c.OneSided > 0, backend.OneSided},
		{"-H above 1", c.OneSided > 1, backend.SeveralContexts},
		{"-H with -G", c.OneSided > 0 && c.Graph > 0, backend.OneSidedGraphs},
		{c.kernelFlag(), c.Kernel != "", backend.PeerPointers},
		{c.kernelFlag(), c.needsMultimem(), backend.Multimem},
		{"-R 1", c.Register == results.RegisterLocal, backend.LocalRegistration},
		{"-R 2", c.Register == results.RegisterSymmetric, backend.SymmetricWindows},
		{"-x 2", c.usesCopyEngines(), backend.ZeroCTAPolicy},
		{"-x", c.CTAPolicy != nil, backend.CTAPolicy},
	} {
		why := s.Lacks(need.feature)
		if need.asked && why != "" {
			return refuseFlag(need.flag, why)
		}
	}
	return nil
}

func refuseFlag(flag, why string) error {
	return Refusef("%s cannot be used: %s\nleave it out, or run where it is offered", flag, why)
}

// objectionTo says why a collective cannot run in this job, and how to name it then. why is empty if it can run.
func (s *Session) objectionTo(collective Collective) (name, why string) {
	if collective.checkRanks != nil {
		for _, ranks := range s.groupRanks {
			if err := collective.checkRanks(ranks); err != nil {
				return collective.Name, fmt.Sprintf("%v, and there are %s", err, units.Count(ranks, "rank"))
			}
		}
	}
	if s.Config.OneSided > 0 && collective.put == nil {
		return collective.Name + " with -H", "it cannot be built from puts alone"
	}
	if s.Config.Kernel != "" {
		_, why = s.Config.kernelFor(collective.Name)
		return collective.Name + " with " + s.Config.kernelFlag(), why
	}
	why = s.Lacks(backend.AggregatedSends)
	if why != "" && s.Config.Aggregate > 1 && s.isMadeOfSends(&collective) {
		return collective.Name + " with -m", why
	}
	return collective.Name, ""
}

// isMadeOfSends reports whether the collective runs as sends and receives, rather than as a call of its own.
func (s *Session) isMadeOfSends(collective *Collective) bool {
	if collective.irregular {
		return true
	}
	// Any operation that moves data between two ranks will tell.
	o := s.operation(series{Collective: collective, typ: elem.Float32, op: elem.Sum}, 2, 1024)
	return slices.ContainsFunc(o.calls(o.role(0)), func(c backend.Call) bool { return c.Verb == backend.Send })
}

// keepRunnable keeps the items against which there is no objection. If all were asked for, the others are waived;
// otherwise the first of them is refused.
func keepRunnable[T any](s *Session, items []T, all bool, objection func(T) (name, why string)) ([]T, error) {
	var kept []T
	for _, item := range items {
		name, why := objection(item)
		switch {
		case why == "":
			kept = append(kept, item)
		case all:
			s.notef("%s is waived: %s.", name, why)
		default:
			return nil, Refusef("%s cannot run: %s\nleave it out, or run where it can", name, why)
		}
	}
	if len(kept) == 0 {
		return nil, s.nothingLeft()
	}
	return kept, nil
}

// nothingLeft refuses a job that would pass without having run anything.
func (s *Session) nothingLeft() error {
	return Refusef("nothing that was asked for can run here\n%s", strings.Join(s.notes, "\n"))
}

// dropSoloFP8Scaling refuses or waives the scaled reductions of 8-bit floats, where NCCL has none for a single rank.
func (s *Session) dropSoloFP8Scaling() error {
	c := &s.Config
	why := s.Lacks(backend.SoloFP8Scaling)
	if why == "" || s.FewestRanks() > 1 || !c.asksFor(scalesFP8) {
		return nil
	}
	if !c.AllTypes && !c.AllOps {
		return Refusef("%s\nuse two ranks or more, or another type or reduction", why)
	}
	s.waive(scalesFP8, why)
	return nil
}

// checkRegistration learns what registering the buffers has come to, which shows only once they are allocated.
func (s *Session) checkRegistration() error {
	c := &s.Config
	if c.Register != results.RegisterNone {
		if err := s.confirmRegistration(); err != nil {
			return err
		}
	}
	if s.windows {
		s.noteLimitsOfWindows()
	} else if c.usesCopyEngines() {
		s.notef("-x 2 has no effect: the copy engines need symmetric windows (-R 2).")
	}
	for i := range c.Collectives {
		if len(s.series(&c.Collectives[i])) > 0 {
			return nil
		}
	}
	return s.nothingLeft()
}

// confirmRegistration asks the backend again for the feature that -R needs, now that it has tried to use it.
func (s *Session) confirmRegistration() error {
	c := &s.Config
	feature := backend.LocalRegistration
	if c.Register == results.RegisterSymmetric {
		feature = backend.SymmetricWindows
	}
	lacking, err := s.askFeatures()
	if err != nil {
		return err
	}
	why := lacking[feature]
	// A kernel that uses the network can reach ranks that its loads and stores cannot.
	if c.Kernel != "" && !s.kernelFile.Networked {
		why = cmp.Or(why, lacking[backend.PeerPointers])
	}
	if c.needsMultimem() || s.kernelFile.Multimem {
		why = cmp.Or(why, lacking[backend.Multimem])
	}
	switch {
	case why == "":
		s.windows = feature == backend.SymmetricWindows
	case c.OneSided > 0:
		return refuseFlag("-H", why)
	case c.Kernel != "":
		return refuseFlag(c.kernelFlag(), why)
	default:
		s.notef("-R %d has no effect: %s.", c.Register, why)
	}
	return nil
}

// noteLimitsOfWindows tells what this NCCL cannot do with symmetric windows.
func (s *Session) noteLimitsOfWindows() {
	c := &s.Config
	if why := s.Lacks(backend.WindowReports); why != "" {
		s.notef("-R 2 may come to nothing: %s. They need P2P between all ranks, in one NVLink domain or host.", why)
	}
	why := s.Lacks(backend.WindowAverages)
	if why == "" || s.mostRanks() == 1 || !c.asksFor(averagesFloats) {
		return
	}
	// Off NVLink these averages do run, so they are still tried if they were asked for by name.
	if c.AllOps || c.AllTypes || c.AllCollectives && !s.needs.KeepNamedReductions {
		s.waive(averagesFloats, why)
	} else {
		s.notef("%s, so over NVLink those will fail.", why)
	}
}

// A seriesFilter picks out some combinations of collective, type and reduction.
type seriesFilter func(*Collective, elem.Type, elem.Op) bool

func scalesFP8(collective *Collective, t elem.Type, op elem.Op) bool {
	return collective.reduces && t.Class == elem.Float && t.Size == 1 && (op == elem.Avg || op == elem.MulSum)
}

func averagesFloats(collective *Collective, t elem.Type, op elem.Op) bool {
	return collective.Name == results.AllReduce.Name && t.Class == elem.Float && t.Size < 8 && op == elem.Avg
}

// waive leaves out the series that a filter picks, with a note.
func (s *Session) waive(filter seriesFilter, why string) {
	s.waived = append(s.waived, filter)
	s.notef("%s, so those are waived.", why)
}

// asksFor reports whether a filter picks any combination of the config's collectives, types and reductions.
func (c *Config) asksFor(filter seriesFilter) bool {
	for i := range c.Collectives {
		for _, typ := range c.Types {
			for _, op := range c.Ops {
				if filter(&c.Collectives[i], typ, op) {
					return true
				}
			}
		}
	}
	return false
}

// fitJob checks the ranks and amounts that the config names against the job's size.
func (s *Session) fitJob() error {
	c := &s.Config
	fewest := s.FewestRanks()
	jobRanks := s.Locals * s.Job.Size()
	switch {
	case c.Root >= fewest:
		return Refusef("the root, -r %d, is outside a communicator of %s\ngive a root from 0 to %d, or \"all\"",
			c.Root, units.Count(fewest, "rank"), fewest-1)
	case c.Inject.Kind != "" && c.Inject.Rank >= jobRanks:
		return Refusef("--inject %v names no rank of this job, whose ranks are 0 to %d", c.Inject, jobRanks-1)
	case c.Inject.corruptsData() && c.Checks == 0:
		return Refusef("--inject %s cannot show with -c 0, which checks nothing", c.Inject.Kind)
	}
	for i := range c.Collectives {
		collective := &c.Collectives[i]
		rows := c.SizeCount() * int64(len(s.series(collective)))
		if rows > mostRows {
			return Refusef("%s would have %d rows, and the limit is a million\n"+
				"ask for fewer sizes, types, reductions or roots", collective.Name, rows)
		}
		if collective.irregular && c.Traffic.Matrix != nil {
			if err := s.fitMatrix(collective); err != nil {
				return err
			}
		}
	}
	return nil
}

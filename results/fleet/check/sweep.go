package check

import (
	"strings"

	"ncclbench/results"
	"ncclbench/results/answer"
	"ncclbench/results/fleet"
	"ncclbench/results/internal/cliff"
	"ncclbench/results/units"
)

// A sweep is one type and reduction of one run.
type sweep struct {
	run       *fleet.Run
	operation fleet.Operation
	// isOneOfSeveral says that the run has other operations too.
	isOneOfSeveral bool
	points         []fleet.Point
	// best has the faster placement of each size, in order of size. It is never empty.
	best []fleet.Point
	// advice is ownAdvice, unless a Question has other.
	advice Advice
	// isImpossible is set by checkBandwidth, if no link could give the figures.
	isImpossible bool
	// isTooLow is set by checkBandwidth, if even the best figure fails.
	isTooLow bool
	// isOnlyRing is set by checkBandwidth, if its one doubt is that the figure is a ring's where a tree gives more.
	isOnlyRing bool
	// dip is set by checkBandwidth, if the best figure passes and another is under its floor.
	dip *Check
}

// sweepsOf splits a run by its operations.
func sweepsOf(run *fleet.Run) []*sweep {
	var sweeps []*sweep
	byOperation := map[fleet.Operation]*sweep{}
	for _, p := range run.Points {
		s := byOperation[p.Operation()]
		if s == nil {
			s = &sweep{run: run, operation: p.Operation(), advice: ownAdvice}
			byOperation[s.operation] = s
			sweeps = append(sweeps, s)
		}
		s.points = append(s.points, p)
	}
	for _, s := range sweeps {
		s.isOneOfSeveral = len(sweeps) > 1
		s.best = run.Fastest(s.operation, "")
	}
	return sweeps
}

func (s *sweep) largest() fleet.Point { return s.best[len(s.best)-1] }

func (s *sweep) newCheck(question string) Check {
	c := newCheck(s.run, question)
	if s.isOneOfSeveral {
		c.Collective = strings.TrimSpace(c.Collective + " " + s.operation.Type + " " + s.operation.Op)
	}
	return c
}

// WhyNoLink says why a run measured no link between GPUs, or is empty if it did.
func WhyNoLink(r *fleet.Run) string {
	switch ranks := r.Number("ranks"); {
	case r.Facts["backend"] == results.BackendHost:
		return "the CPU backend measures no GPU"
	case ranks > 0 && ranks <= max(1, r.Number("groups")):
		return "with one rank no data crosses a link"
	case r.Facts["shared-gpu"] == "yes":
		return "the ranks share a GPU"
	case r.RepeatsGPU:
		return "the ranks share a GPU, or their hosts share a name"
	}
	return ""
}

// checkCurve judges the sweep against itself. It follows checkBandwidth, which finds any dip.
func (s *sweep) checkCurve() Check {
	c := s.newCheck(CurveQuestion)
	if why := WhyNoLink(s.run); why != "" {
		return c.settle(answer.NotAsked, "%s", why)
	}
	var curve cliff.Curve
	for _, p := range s.points {
		curve.Add(p.Size, p.Curve.Value().Placement, float64(p.FastestUs))
	}
	var cliffs, stalls []string
	for _, found := range curve.Cliffs() {
		if found.Lone {
			stalls = append(stalls, found.String())
		} else {
			cliffs = append(cliffs, found.String())
		}
	}
	switch slow := s.slowPlacement(); {
	case cliffs != nil:
		return c.settle(answer.Failed, "%s has a cliff: %s", c.Collective, strings.Join(cliffs, "; ")).
			advise(`if it comes back in another run, "ncclbench tune" may find an algorithm without it`)
	case slow != "":
		return c.settle(answer.Failed, "%s %s", c.Collective, slow).
			advise("if it comes back in another run, look for what differs between the buffers, such as their registration")
	case s.dip != nil:
		return *s.dip
	case !curve.HasShape():
		return c.settle(answer.NotAsked, "one size makes no curve")
	case s.run.Gaps != nil:
		gap := s.run.Gaps[0]
		return c.settle(answer.NotJudged, "%s lacks the rows between %s and %s, which its step of sizes promises",
			c.Collective, units.Bytes(gap.After), units.Bytes(gap.Before)).advise("give the whole log, or run it again")
	case stalls != nil:
		return c.settle(answer.NotJudged, "%s stalled in one measurement: %s", c.Collective, strings.Join(stalls, "; ")).
			advise("run it again, to tell a cliff from a passing stall")
	}
	return c.settle(answer.Held, "no cliff in %s", units.ByteRange(s.best[0].Size, s.largest().Size))
}

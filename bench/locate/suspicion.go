package locate

import (
	"cmp"
	"math"
	"slices"

	"golang.org/x/perf/benchmath"
	"gonum.org/v1/gonum/stat"

	"ncclbench/results/lists"
	"ncclbench/results/stats"
)

const (
	// A suspicion takes from fewestRetests to mostRetests, unless the first clears it.
	fewestRetests = 3
	mostRetests   = 24
	// significance is the p-value under which noisy retests confirm a suspicion. It takes at least eight to reach.
	significance = 2e-4
)

// A verdict is what the retests have made of a suspicion.
type verdict int

const (
	pending verdict = iota
	cleared
	slow
	undecided
)

// controls are healthy pairs. They are retested beside those that look slow, because a pair alone is faster than it
// was in screening, and the load on the machine changes.
type controls struct {
	precision
	// links are taken in turn, and uses counts the turns.
	links []link
	uses  int
	// speeds are those of their retests, less the norms.
	speeds []float64
}

// A suspicion is a part that looked slow, with its retests so far.
type suspicion struct {
	controls *controls
	next     chooser
	// excused is a loss that the norms allow for, but that this suspicion asks about.
	excused float64
	// hasSides says that every other retest may be slow for another cause: it may have left the member's leaf, or be
	// with its only neighbour there. Only the faster half counts.
	hasSides bool
	// speeds are those of its retests, less the norms.
	speeds  []float64
	verdict verdict
}

// A chooser gives the link of a retest. taken has the members that the pass already uses, each with its link.
type chooser func(pass int, taken map[int]link) link

// inTurn chooses each of some links in turn.
func inTurn(links []link) chooser {
	return func(pass int, _ map[int]link) link { return links[pass%len(links)] }
}

// settle retests until each suspicion has a verdict.
func (s *search) settle(suspicions []*suspicion, threshold float64) {
	for pass := 0; s.err == nil; pass++ {
		suspicions = lists.Filter(suspicions, func(open *suspicion) bool { return open.verdict == pending })
		if len(suspicions) == 0 {
			return
		}
		s.retestOnce(suspicions, pass, threshold)
	}
}

// retestOnce retests each suspicion and some of its controls, and updates its verdict. pass counts from 0.
func (s *search) retestOnce(suspicions []*suspicion, pass int, threshold float64) {
	var links []link
	taken := map[int]link{}
	for _, suspected := range suspicions {
		l := suspected.next(pass, taken)
		links = append(links, l)
		taken[l.a], taken[l.b] = l, l
	}
	picked := map[*controls][]link{}
	for _, suspected := range suspicions {
		if c := suspected.controls; picked[c] == nil {
			picked[c] = s.pickControls(c, taken)
			links = append(links, picked[c]...)
		}
	}
	tests := s.retest(links)
	if s.err != nil {
		return
	}
	for c, used := range picked {
		for _, l := range used {
			if tests[l].passed() {
				c.speeds = append(c.speeds, -s.shortfall(tests[l]))
			} else {
				c.links = lists.Filter(c.links, func(other link) bool { return other != l })
			}
		}
	}
	for i, suspected := range suspicions {
		switch t := tests[links[i]]; {
		case !t.passed():
			suspected.verdict = cleared // of being slow; blameFaults judges what it did instead
		case len(suspected.controls.links) == 0:
			suspected.verdict = undecided
		default:
			suspected.speeds = append(suspected.speeds, -s.shortfall(t)-suspected.excused)
			suspected.verdict = suspected.judge(threshold)
		}
	}
}

// pickControls returns one control or, in a large job, a few that can share the suspicions' round.
func (s *search) pickControls(c *controls, taken map[int]link) (links []link) {
	const mostControls = 2 * fewestRetests
	if len(c.links) == 0 {
		return nil
	}
	next := func() link {
		c.uses++
		return c.links[c.uses%len(c.links)]
	}
	for i := 0; s.retestsAtOnce && i < len(c.links) && len(links) < mostControls; i++ {
		if l := next(); !has(taken, l.a) && !has(taken, l.b) {
			taken[l.a], taken[l.b] = l, l
			links = append(links, l)
		}
	}
	if links == nil {
		return []link{next()}
	}
	return links
}

func has[V any](set map[int]V, member int) bool {
	_, found := set[member]
	return found
}

// leaveUndecided lists a part that stayed slow, but within the noise.
func (s *search) leaveUndecided(subject string, members []int, suspected *suspicion) {
	if len(suspected.speeds) == 0 || len(suspected.controls.speeds) == 0 {
		s.leaveOpen(subject, members, "it looked slow, but nothing healthy was left to retest it beside")
		return
	}
	s.leaveOpen(subject, members, "it was %s below its peers, but the tests vary too much to blame it; %s",
		percentLost(suspected.gap()), s.againstNoise())
}

// againstNoise is the advice where tests vary too much.
func (s *search) againstNoise() string {
	return cmp.Or(s.options.AgainstNoise, "try a quieter machine or a larger --size")
}

// gap is how much slower than the controls the retests have been, as a difference of speeds.
func (s *suspicion) gap() float64 {
	own := stats.Median(s.speeds)
	if s.hasSides && len(s.speeds) > 1 {
		var sides [2][]float64
		for pass, speed := range s.speeds {
			sides[pass%2] = append(sides[pass%2], speed)
		}
		own = max(stats.Median(sides[0]), stats.Median(sides[1]))
	}
	return stats.Median(s.controls.speeds) - own
}

// judge gives the verdict that the retests so far allow. Where tests repeat within half the threshold, three settle
// it. Elsewhere nothing is assumed about the noise, and a rank test must show the gap.
func (s *suspicion) judge(threshold float64) verdict {
	if len(s.controls.speeds) == 0 {
		return pending // its control met a fault
	}
	retests := len(s.speeds)
	hasEnough := min(retests, len(s.controls.speeds)) >= fewestRetests
	gap := s.gap()
	leastGap := stats.Median(s.controls.speeds) - slices.Max(s.speeds)
	switch {
	case s.controls.isSteady && leastGap < threshold/2, hasEnough && gap < threshold:
		return cleared
	case !hasEnough:
		return pending
	case s.controls.isSteady && s.deviation() <= threshold/2 && gap >= 3*max(s.controls.noise, s.deviation()):
		return slow
	case gap >= 1.5*stats.Spread(s.controls.speeds) && isSlowerBy(threshold/2, s.speeds, s.controls.speeds):
		return slow
	case retests >= mostRetests/3 && gap < stats.Spread(s.controls.speeds):
		return cleared // more tests would hardly lift the gap out of the noise
	case retests >= mostRetests:
		return undecided
	}
	return pending
}

// deviation is the standard deviation of a retest, pooled over the suspicion and its controls.
func (s *suspicion) deviation() float64 {
	ownWeight := float64(len(s.speeds) - 1)
	controlWeight := float64(len(s.controls.speeds) - 1)
	sum := ownWeight*stat.Variance(s.speeds, nil) + controlWeight*stat.Variance(s.controls.speeds, nil)
	return math.Sqrt(sum / (ownWeight + controlWeight))
}

// isSlowerBy reports whether a Mann-Whitney test shows speeds to be more than margin below those of the controls.
func isSlowerBy(margin float64, speeds, controlSpeeds []float64) bool {
	raised := make([]float64, len(speeds))
	for i, speed := range speeds {
		raised[i] = speed + margin
	}
	own := benchmath.NewSample(raised, &benchmath.DefaultThresholds)
	controls := benchmath.NewSample(slices.Clone(controlSpeeds), &benchmath.DefaultThresholds)
	return benchmath.AssumeNothing.Compare(own, controls).P < significance
}

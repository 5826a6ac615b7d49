package locate

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"ncclbench/results"
	"ncclbench/results/lists"
	"ncclbench/results/stats"
	"ncclbench/results/units"
)

// linkSuspicions has a suspicion for each link that was retested.
type linkSuspicions map[link]*suspicion

func (l linkSuspicions) isSlow(t *test) bool { return l[t.link] != nil && l[t.link].verdict == slow }

// judgeLinks retests the slow pairs that no other fault accounts for.
func (s *search) judgeLinks() {
	for _, p := range s.peers {
		low, sound := s.lowAndSound(p)
		if len(low) == 0 {
			continue
		}
		suspected := s.retestLinks(p, low[:min(len(low), s.mostLinksRetested())], sound)
		if s.retestsAtOnce && !p.screened[0].isLocal {
			// Pairs that were retested at once may have shared an uplink.
			stillSlow := lists.Filter(low, suspected.isSlow)
			s.retestsAtOnce = false
			maps.Copy(suspected, s.retestLinks(p, stillSlow, sound))
			s.retestsAtOnce = true
		}
		s.reportLinks(p, low, suspected)
	}
}

// lowAndSound sorts out a medium's tests that no fault accounts for: the low ones, and those with no end in doubt.
func (s *search) lowAndSound(p *peers) (low, sound []*test) {
	tests := lists.Filter(p.screened, func(t *test) bool { return !t.isLoaded && s.isUnexplained(t) && !s.isInDoubt(t) })
	sound = lists.Filter(tests, func(t *test) bool { return !p.hasDoubtedEnd(t.link) })
	return s.lowTests(p, tests, sound), sound
}

// doubtLocalLinks gives suspicions of the slow links within hosts whose ends are sound. No verdict on a member or on
// the network can account for such a link, so in a large job it shares the rounds in which members are retested.
func (s *search) doubtLocalLinks() (all []*suspicion) {
	for _, p := range s.peers {
		if !s.retestsAtOnce || !p.screened[0].isLocal || s.linkThreshold(p) != s.threshold {
			continue
		}
		low, sound := s.lowAndSound(p)
		low = lists.Filter(low, func(t *test) bool { return !p.hasDoubtedEnd(t.link) })
		healthy := s.controlsAmong(p, sound)
		for _, t := range low[:min(len(low), s.mostLinksRetested())] {
			s.localLinks[t.link] = &suspicion{controls: healthy, next: inTurn([]link{t.link})}
			all = append(all, s.localLinks[t.link])
		}
	}
	return all
}

// retestLinks settles a suspicion of the link of each low test, unless one is settled already.
func (s *search) retestLinks(p *peers, low, sound []*test) linkSuspicions {
	healthy := s.controlsAmong(p, sound)
	suspected := linkSuspicions{}
	var all []*suspicion
	for _, t := range low {
		suspected[t.link] = cmp.Or(s.localLinks[t.link], &suspicion{controls: healthy, next: inTurn([]link{t.link})})
		all = append(all, suspected[t.link])
	}
	s.settle(all, s.linkThreshold(p))
	return suspected
}

func (s *search) mostLinksRetested() int { return min(64, len(s.Pairs.Members)) }

// isInDoubt reports whether an end of a test is among what the search has left open.
func (s *search) isInDoubt(t *test) bool {
	return slices.ContainsFunc(s.Coverage.NotJudged, func(gap results.Gap) bool {
		_, hasA := slices.BinarySearch(gap.Members, t.a)
		_, hasB := slices.BinarySearch(gap.Members, t.b)
		return hasA || hasB
	})
}

// lowTests returns the tests that are well below the usual sound one, the slowest first.
func (s *search) lowTests(p *peers, tests, sound []*test) []*test {
	usual := stats.Median(s.margins(sound))
	bar := max(s.linkThreshold(p), 3*p.noise)
	low := lists.Filter(tests, func(t *test) bool { return -s.shortfall(t) < usual-bar })
	slices.SortStableFunc(low, func(a, b *test) int { return cmp.Compare(s.shortfall(b), s.shortfall(a)) })
	return low
}

// linkThreshold is the loss that makes a link a suspect. Where single links are not asked about it is half the speed,
// since the few that were tested may cross switches that are not known.
func (s *search) linkThreshold(p *peers) float64 {
	members := len(s.hosts)
	if p.screened[0].isLocal {
		members = len(s.rails)
	}
	if s.testsEveryPair(members) {
		return s.threshold
	}
	return max(s.threshold, math.Ln2)
}

// reportLinks gives the verdicts on the low tests of a medium.
func (s *search) reportLinks(p *peers, low []*test, suspected linkSuspicions) {
	const fewLinks = 3
	slowLinks := lists.Filter(low, suspected.isSlow)
	if !s.knowsSwitches() && p.screened[0].isNetwork && len(slowLinks) > max(fewLinks, s.mostLinksRetested()/2) {
		s.leaveOpen("the links over "+p.medium, endsOf(low),
			"%s are slow in a pattern that no one part explains; if it follows the switches, give --topology",
			units.Count(len(low), "pair"))
		return
	}
	if skipped := low[len(suspected):]; len(skipped) > 0 {
		s.leaveOpen("the links over "+p.medium, endsOf(skipped),
			"%s looked slow, too many to retest; search fewer hosts at a time", units.Count(len(low), "pair"))
	}
	for _, t := range low {
		switch suspicion := suspected[t.link]; {
		case suspected.isSlow(t) && s.mayCrossLeaves(p, t, suspicion.gap()):
			s.leaveOpen("the links over "+p.medium, endsOf(low), "some are %s below their peers, as healthy ones "+
				"may be that cross leaves; --topology would tell", percentLost(suspicion.gap()))
		case suspected.isSlow(t):
			reason := percentLost(suspicion.gap()) + " below its peers" + s.over(p.medium)
			if s.keptUp(t.a, low) && s.keptUp(t.b, low) {
				s.blameLink(t.link, results.BlameLink, reason)
			} else {
				s.blameLink(t.link, results.BlameUnclear, reason+tooFewMembers)
			}
		case suspicion != nil && suspicion.verdict == undecided:
			s.leaveUndecided("the link between "+s.name(t.a)+" and "+s.name(t.b), t.ends(), suspicion)
		}
	}
}

// keptUp reports whether a member has passed a test of screening that is not among the low ones.
func (s *search) keptUp(member int, low []*test) bool {
	return slices.ContainsFunc(s.testsOf[member], func(t *test) bool {
		return t.passed() && !t.isRetest && !slices.Contains(low, t)
	})
}

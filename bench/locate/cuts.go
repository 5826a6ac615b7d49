package locate

import (
	"cmp"
	"maps"
	"slices"

	"ncclbench/results/lists"
	"ncclbench/results/stats"
)

// A cut is a set of members of one rail whose traffic to the rest looks slow under load, though each is sound.
type cut struct {
	suspicion
	members []int
	rail    int
	// isWholeRail says that all loaded traffic of the rail looks slow. The members are then the rail's.
	isWholeRail bool
}

// judgeUplinks finds what is slow only on the way between switches.
func (s *search) judgeUplinks() {
	if !s.knowsSwitches() {
		s.judgeGroups()
	}
	for level := range s.levels() {
		s.judgeSwitches(level)
	}
}

// crossesCut reports whether a test has just one end behind a cut that has not been cleared.
func (s *search) crossesCut(t *test) bool {
	return t.isNetwork && !slices.Equal(s.behind[t.a], s.behind[t.b])
}

// doubtRails returns a cut for each rail on which even the best loaded tests are slow.
func (s *search) doubtRails(loaded []*test) (cuts []*cut) {
	testsOn := map[int][]*test{}
	for _, t := range loaded {
		testsOn[s.rail(t.a)] = append(testsOn[s.rail(t.a)], t)
	}
	medium := loaded[0].medium
	losses := s.railLosses(testsOn, medium, luckySwitches)
	for rail, members := range s.rails {
		if losses[rail] > s.doubtMargin(medium) {
			cuts = append(cuts, &cut{members: members, rail: rail, isWholeRail: true})
		}
	}
	return cuts
}

// A loadPlan gives the links of a loaded round of retests. cutOf has the cut of each member that is in one. With
// forControls, the round must leave all those members out.
type loadPlan func(pass int, cutOf map[int]*cut, forControls bool) []link

// settleCuts retests under load until each cut has a verdict, since a pair retested alone would clear lost uplinks.
// It gives the verdicts on whole rails, and returns the other cuts that were not cleared.
func (s *search) settleCuts(cuts []*cut, medium string, level int, plan loadPlan) []*cut {
	healthy := &controls{precision: s.peersOf(medium).precision}
	cutOf := map[int]*cut{}
	for _, c := range cuts {
		c.controls = healthy
		for _, member := range c.members {
			cutOf[member] = c
		}
	}
	isOpen := func(c *cut) bool { return c.verdict == pending }
	load := func(links []link) []*test {
		tests := s.testRound(lists.Filter(links, s.isNetwork), purpose{isLoaded: true, isRetest: true})
		return lists.Filter(tests, func(t *test) bool { return t.isLoaded && s.isUnexplained(t) && s.hasNorm(t) })
	}
	for pass, idle := 0, 0; idle < fewestRetests && slices.ContainsFunc(cuts, isOpen) && s.err == nil; pass++ {
		tests := load(plan(pass, cutOf, false))
		hasControls := s.addControls(healthy, tests, cutOf, level) ||
			s.addControls(healthy, load(plan(pass, cutOf, true)), cutOf, level)
		idle++
		for c, own := range testsOfCuts(tests, cutOf) {
			if isOpen(c) && hasControls && s.isLoadedBy(c, tests) {
				c.speeds = append(c.speeds, stats.Median(s.margins(own)))
				c.verdict = c.judge(s.threshold)
				idle = 0
			}
		}
		maps.DeleteFunc(cutOf, func(_ int, c *cut) bool { return c.verdict == cleared })
	}
	for _, c := range lists.Filter(cuts, isOpen) {
		c.verdict = undecided
	}
	return s.closeCuts(cuts)
}

// isLoadedBy reports whether a round made most of a cut's members leave it. Where the switches are unknown, a round
// may pair them with each other, and that would clear lost uplinks.
func (s *search) isLoadedBy(c *cut, round []*test) bool {
	if s.knowsSwitches() || c.isWholeRail {
		return true
	}
	within := lists.Filter(round, func(t *test) bool {
		return slices.Contains(c.members, t.a) && slices.Contains(c.members, t.b)
	})
	return 2*len(within) <= len(c.members)/8
}

// addControls takes as a control what each switch sent that is in no cut, and reports whether there was any.
func (s *search) addControls(healthy *controls, tests []*test, cutOf map[int]*cut, level int) bool {
	outside := lists.Filter(tests, func(t *test) bool { return cutOf[t.a] == nil && cutOf[t.b] == nil })
	for _, sent := range lists.Partition(outside, func(t *test) uplinks { return s.uplinksOf(t.a, level) }) {
		healthy.speeds = append(healthy.speeds, stats.Median(s.margins(sent)))
	}
	return len(outside) > 0
}

// testsOfCuts gives each cut the tests that tell of it and of no other.
func testsOfCuts(tests []*test, cutOf map[int]*cut) map[*cut][]*test {
	own := map[*cut][]*test{}
	for _, t := range tests {
		switch a, b := cutOf[t.a], cutOf[t.b]; {
		case a != nil && (b == nil || a.isWholeRail):
			own[a] = append(own[a], t)
		case b != nil && a == nil:
			own[b] = append(own[b], t)
		}
	}
	return own
}

func (s *search) closeCuts(cuts []*cut) (uncleared []*cut) {
	for _, c := range cuts {
		switch {
		case c.verdict == cleared:
		case c.isWholeRail:
			s.failedRails[c.rail] = s.reportRail(c.rail, &c.suspicion, " when its uplinks are loaded")
		default:
			uncleared = append(uncleared, c)
			for _, member := range c.members {
				s.behind[member] = append(s.behind[member], c)
			}
		}
	}
	return uncleared
}

// A joinedCut is the cuts of several rails that are one part, with one verdict.
type joinedCut struct {
	// typical is the slow cut with the middle gap or, if none is slow, one that is undecided.
	typical *cut
	members []int
	// onRails is " on rail 3", or empty if the part is slow on all rails that it serves.
	onRails string
}

// joinCuts makes one of some cuts. served has all members of the part, on every rail.
func (s *search) joinCuts(cuts []*cut, served []int) joinedCut {
	joined := joinedCut{typical: cuts[0]}
	if slowCuts := lists.Filter(cuts, func(c *cut) bool { return c.verdict == slow }); len(slowCuts) > 0 {
		slices.SortStableFunc(slowCuts, func(a, b *cut) int { return cmp.Compare(a.gap(), b.gap()) })
		joined.typical = slowCuts[len(slowCuts)/2]
	}
	for _, c := range cuts {
		joined.members = append(joined.members, c.members...)
	}
	slices.Sort(joined.members)
	joined.onRails = s.onRails(joined.members, served)
	if joined.onRails == "" {
		joined.members = served
	}
	return joined
}

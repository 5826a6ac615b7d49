package locate

import (
	"cmp"
	"slices"

	"ncclbench/results/lists"
	"ncclbench/results/units"
)

// This file repeats the tests of screening that may have been slowed by other pairs on their uplinks.

// screenCrowded retests slow pairs with their uplinks to themselves, the slowest first, for as long as that makes
// them faster. Each retest replaces the pair's speed. Otherwise a link no slower than its share would not show.
func (s *search) screenCrowded() {
	// Eight rounds a host are enough for every pair of the largest tournament.
	const roundsPerHost = largestTournament / 2
	// A slow switch makes the slowest pairs, and each of its members takes a few rounds to go last.
	mostIdle := min(len(s.hosts), largestTournament)
	waiting := s.mayBeCrowded()
	slowAlone := map[int]int{} // how many of each member's pairs gained nothing
	for round, idle := 0, 0; len(waiting) > 0 && idle < mostIdle && s.err == nil; round++ {
		if round == roundsPerHost*len(s.hosts) {
			s.leaveOpen("single links between hosts", nil, "%s filled the uplinks when tested at once, and are too "+
				"many to retest alone; search %d hosts at a time", units.Count(len(waiting), "pair"), largestTournament)
			return
		}
		var chosen []*test
		chosen, waiting = s.takeApart(waiting)
		idle++
		for i, alone := range s.testRound(linksOf(chosen), purpose{isRetest: true}) {
			if !alone.passed() {
				continue
			}
			if alone.speed > chosen[i].speed+s.threshold {
				idle = 0
				s.isCrowded = true
			} else {
				slowAlone[alone.a]++
				slowAlone[alone.b]++
			}
			chosen[i].speed = alone.speed
		}
		// The pairs of a member that is slow by itself go last, so that they do not end the retests of the others.
		isOfSlowMember := func(t *test) bool { return max(slowAlone[t.a], slowAlone[t.b]) >= enoughPartners }
		waiting = slices.Concat(
			lists.Filter(waiting, func(t *test) bool { return !isOfSlowMember(t) }), lists.Filter(waiting, isOfSlowMember))
	}
}

// mayBeCrowded lists the tests of single links that may have shared uplinks, and fell short of a pair within a leaf.
// The slowest come first.
func (s *search) mayBeCrowded() (slow []*test) {
	if !s.testsEveryPair(len(s.hosts)) || len(s.hosts) < 2*smallestGroup {
		return nil
	}
	tests := lists.Filter(s.screened(), func(t *test) bool { return t.isNetwork && !t.isLoaded })
	for _, alike := range lists.Partition(tests, func(t *test) string { return t.medium }) {
		within := lists.Filter(alike, func(t *test) bool { return t.height == 0 })
		best := s.bestLevel(speedsOf(within), alike[0].medium, luckyPairs)
		slow = append(slow, lists.Filter(alike, func(t *test) bool {
			mayCross := t.height > 0 || !s.knowsSwitches()
			return mayCross && (within == nil || t.speed < best-s.threshold)
		})...)
	}
	slices.SortStableFunc(slow, func(a, b *test) int { return cmp.Compare(a.speed, b.speed) })
	return slow
}

// takeApart chooses the first tests that share no uplinks. Where the switches are unknown, that is one on each rail.
func (s *search) takeApart(tests []*test) (chosen, rest []*test) {
	busy := map[uplinks]bool{}
	for _, t := range tests {
		if s.reserveUplinks(t.link, busy) {
			chosen = append(chosen, t)
		} else {
			rest = append(rest, t)
		}
	}
	return chosen, rest
}

// reserveUplinks adds to busy the uplinks that a link may take, unless one is there already. It reports whether it did.
func (s *search) reserveUplinks(l link, busy map[uplinks]bool) bool {
	way := s.route(l)
	if way.isNetwork && !s.knowsSwitches() {
		way.height = 1
	}
	var needed []uplinks
	for level := range way.height {
		needed = append(needed, s.uplinksOf(l.a, level), s.uplinksOf(l.b, level))
	}
	if slices.ContainsFunc(needed, func(u uplinks) bool { return busy[u] }) {
		return false
	}
	for _, u := range needed {
		busy[u] = true
	}
	return true
}

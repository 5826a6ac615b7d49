package locate

import (
	"fmt"
	"slices"

	"ncclbench/results/lists"
	"ncclbench/results/units"
)

// This file runs the first tests, which only choose what to retest.

// testsEveryPair reports whether each of so many members meets every other.
func (s *search) testsEveryPair(members int) bool {
	return s.options.Exhaustive || members <= largestTournament
}

// screen tests each member with those nearest to it, and then loads the uplinks.
func (s *search) screen() {
	skipped := 0
	switch {
	case s.mixesRails:
		skipped = s.screenGroups([][]int{upTo(len(s.Pairs.Members))}, tournament, nil)
	case s.testsEveryPair(len(s.hosts)):
		skipped = s.screenGroups(s.rails, tournament, nil)
	default:
		skipped = s.screenNeighbours()
	}
	if by := s.Pairs.By; !s.mixesRails && (by == ByAll || by == ByGPU) {
		skipped += s.screenGroups(s.hosts, func(host []int, round int) []link {
			if s.testsEveryPair(len(host)) {
				return tournament(host, round)
			}
			return near(host, round)
		}, nil)
	}
	if skipped > 0 {
		s.Notes = append(s.Notes, fmt.Sprintf(
			"left %s untested, because an end had already hung with two good partners", units.Count(skipped, "pair")))
	}
	s.blameMembers()
	s.screenUplinks()
}

// screenNeighbours tests each rail within its leaves, and then within its NVLink domains.
func (s *search) screenNeighbours() (skipped int) {
	var leaves, domains [][]int
	for _, rail := range s.rails {
		for _, leaf := range s.under(rail, 0) {
			// Only hosts of different domains reach each other through their NICs.
			leaves = append(leaves, interleave(lists.Partition(leaf, s.domain)))
		}
		inDomains := lists.Filter(rail, func(m int) bool { return s.domain(m) != "" })
		domains = append(domains, lists.Partition(inDomains, s.domain)...)
	}
	return s.screenGroups(leaves, near, s.isNetwork) + s.screenGroups(domains, near, nil)
}

func (s *search) isNetwork(l link) bool { return s.route(l).isNetwork }

// screenGroups runs a schedule in all groups at once, and counts the pairs that it skipped as bound to hang.
// wanted, unless it is nil, chooses among the schedule's pairs.
func (s *search) screenGroups(groups [][]int, pairsOf schedule, wanted func(link) bool) (skipped int) {
	// Two bad members of four spoil every pair for two rounds. After a third, the fault must be common to all.
	const roundsToGiveUp = 3
	for round := 0; s.err == nil; round++ {
		var links []link
		for _, group := range groups {
			links = append(links, pairsOf(group, round)...)
		}
		if len(links) == 0 {
			break
		}
		if wanted != nil {
			links = lists.Filter(links, wanted)
		}
		planned := len(links)
		links = slices.DeleteFunc(links, s.isBoundToHang)
		skipped += planned - len(links)
		s.testRound(links, purpose{})
		if s.rounds == roundsToGiveUp && len(s.faults) == len(s.tests) && s.err == nil {
			s.err = AllFailedError(fmt.Sprintf("none of the %d pairs tested passed, so the fault is not one member's\n"+
				"\"ncclbench doctor\" checks what they have in common", len(s.tests)))
		}
	}
	return skipped
}

// screenUplinks has whole switches send at once, since lost uplinks cost a lone pair nothing.
func (s *search) screenUplinks() {
	load := func(links []link) {
		s.testRound(lists.Filter(links, s.isNetwork), purpose{isLoaded: true})
		s.blameMembers()
	}
	if !s.knowsSwitches() {
		for round := range farRounds {
			load(s.farLinks(round, s.canJoinLoad))
		}
		return
	}
	for level := range s.levels() {
		if !s.testsEveryPair(len(s.hosts)) {
			s.testRound(lists.Filter(s.linksAcross(level, 0, 1), s.isNetwork), purpose{})
		}
		for round := range nearRounds {
			load(s.linksAcross(level, round, len(s.hosts)))
		}
	}
}

// canJoinLoad is false for a member that would probably make a whole loaded round fail.
func (s *search) canJoinLoad(member int) bool {
	isFault := func(symptom symptom) bool { return symptom.fault != "" }
	tests := s.testsOf[member]
	hasFailed := slices.ContainsFunc(tests, func(t *test) bool { return t.isNetwork && !t.passed() })
	hasPassed := slices.ContainsFunc(tests, func(t *test) bool { return t.isNetwork && t.passed() })
	return !slices.ContainsFunc(s.symptoms[member], isFault) && (hasPassed || !hasFailed)
}

// farLinks gives a round of far pairs on every rail that has enough members which may join it.
func (s *search) farLinks(round int, mayJoin func(member int) bool) (links []link) {
	for _, rail := range s.rails {
		if len(rail) >= 2*smallestGroup {
			links = append(links, far(lists.Filter(rail, mayJoin), round)...)
		}
	}
	return links
}

// siblings lists the sets of switches of a level that share a rail and a parent. A switch is given as those of its
// members that can join a loaded round. The largest come first, so that neighbours can fill each other's uplinks.
func (s *search) siblings(level int) (sets [][][]int) {
	for _, rail := range s.rails {
		for _, parent := range s.under(lists.Filter(rail, s.canJoinLoad), level+1) {
			switches := s.under(parent, level)
			slices.SortStableFunc(switches, func(a, b []int) int { return len(b) - len(a) })
			sets = append(sets, switches)
		}
	}
	return sets
}

// linksAcross pairs the switches of a level, and gives up to most pairs of members between each two.
func (s *search) linksAcross(level, round, most int) (links []link) {
	for _, switches := range s.siblings(level) {
		for _, pair := range near(upTo(len(switches)), round) {
			all := across(switches[pair.a], switches[pair.b], round)
			links = append(links, all[:min(most, len(all))]...)
		}
	}
	return links
}

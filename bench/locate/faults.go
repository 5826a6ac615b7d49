package locate

import (
	"fmt"
	"slices"
	"strings"

	"ncclbench/results"
	"ncclbench/results/lists"
	"ncclbench/results/units"
)

// This file judges the pairs that gave no bandwidth at all.

// faultVerbs says what a pair did, for each outcome but a pass.
var faultVerbs = map[string]string{
	results.PairCorrupt: "gave wrong data",
	results.PairHung:    "hung",
	results.PairCrashed: "crashed",
	results.PairFailed:  "failed with an error",
}

// enoughPartners is how many good partners a member must fail with to take the blame from its links.
const enoughPartners = 2

// tooFewMembers ends the reason of a suspect that cannot be narrowed down.
const tooFewMembers = "; there are too few members to tell which of the two, or their link, is at fault"

// blameFaults gives a verdict on every pair that did not pass.
func (s *search) blameFaults() {
	s.blameMembers()
	for attempt := 0; attempt < enoughPartners && s.err == nil; attempt++ {
		s.retestUnproven()
		s.blameMembers()
	}
	if s.err == nil {
		s.blameDeadRoutes()
		s.blameDeadGroups()
		s.blameFaultyLinks()
	}
}

// unexplainedFaults returns the faults that no verdict accounts for.
func (s *search) unexplainedFaults() []*test {
	return lists.Filter(s.faults, func(t *test) bool { return !s.hasVerdict(t.link) })
}

// An end is a member as one end of a fault.
type end struct {
	port
	fault *test
}

// endsInDoubt lists the ends of the unexplained faults, each port once.
func (s *search) endsInDoubt() (ends []end) {
	seen := map[port]bool{}
	for _, t := range s.unexplainedFaults() {
		for _, member := range t.ends() {
			if p := (port{member, t.medium}); !seen[p] {
				seen[p] = true
				ends = append(ends, end{p, t})
			}
		}
	}
	return ends
}

// works reports whether a port has passed a test.
func (s *search) works(p port) bool {
	return slices.ContainsFunc(s.testsOf[p.member], func(t *test) bool { return t.medium == p.medium && t.passed() })
}

// hasPassedOn reports whether a member has passed a test on a route like the one given.
func (s *search) hasPassedOn(member int, like route) bool {
	return slices.ContainsFunc(s.testsOf[member], func(t *test) bool { return t.route == like && t.passed() })
}

// isGoodPartner reports whether a member can tell of the other end of a link: it has passed on such a route, and
// neither it nor the link has been blamed.
func (s *search) isGoodPartner(member int, l link, like route) bool {
	return s.hasPassedOn(member, like) && !s.isBlamed(member) && !s.judged[l]
}

// faultsWithGoodPartners returns one of a port's faults for each good partner that it has failed with.
func (s *search) faultsWithGoodPartners(p port) (found []*test) {
	for _, t := range s.testsOf[p.member] {
		if t.passed() || t.medium != p.medium || !s.isGoodPartner(t.other(p.member), t.link, t.route) {
			continue
		}
		if !slices.ContainsFunc(found, func(earlier *test) bool { return earlier.link == t.link }) {
			found = append(found, t)
		}
	}
	return found
}

// isBoundToHang reports whether testing a link would only cost another deadline: one of its ends always hangs on its
// medium, or both do on the network.
func (s *search) isBoundToHang(l link) bool {
	if len(s.faults) == 0 {
		return false
	}
	alwaysHangs := func(member int, medium string) bool {
		p := port{member, medium}
		hangs := lists.Filter(s.faultsWithGoodPartners(p), func(t *test) bool { return t.outcome == results.PairHung })
		return len(hangs) >= enoughPartners && !s.works(p)
	}
	medium := s.route(l).medium
	bothAreDead := alwaysHangs(l.a, network) && alwaysHangs(l.b, network)
	return bothAreDead || alwaysHangs(l.a, medium) || alwaysHangs(l.b, medium)
}

// blameMembers blames those that have failed with enough good partners. It takes the members with the most faults
// first, so that a good member which met two bad ones is not blamed.
func (s *search) blameMembers() {
	ends := s.endsInDoubt()
	most := 0
	for _, e := range ends {
		most = max(most, len(s.faultsWithGoodPartners(e.port)))
	}
	for ; most >= enoughPartners; most-- {
		for _, e := range ends {
			faults := s.faultsWithGoodPartners(e.port)
			if len(faults) < most || s.isBlamed(e.member) {
				continue
			}
			s.symptoms[e.member] = append(s.symptoms[e.member], symptom{
				route:    e.fault.route,
				fault:    describeFaults(faults...),
				evidence: fmt.Sprintf(" with %d of %d good partners", len(faults), s.countWorkingPartners(e.port)),
			})
		}
	}
}

// countWorkingPartners counts the members that a port has met, and that have passed a test on its medium.
func (s *search) countWorkingPartners(p port) int {
	met := map[int]bool{}
	for _, t := range s.testsOf[p.member] {
		partner := t.other(p.member)
		if t.medium == p.medium && s.works(port{partner, p.medium}) {
			met[partner] = true
		}
	}
	return len(met)
}

// retestUnproven gives a new partner to each member that has failed and never passed.
func (s *search) retestUnproven() {
	var links []link
	taken := map[int]bool{}
	for _, e := range s.endsInDoubt() {
		if s.works(e.port) {
			continue
		}
		suits := func(partner int) bool {
			l := between(e.member, partner)
			if !s.works(port{partner, e.medium}) {
				return false
			}
			isNew := !slices.ContainsFunc(s.testsOf[e.member], func(t *test) bool { return t.link == l })
			way := s.route(l)
			return isNew && way.medium == e.medium && s.isGoodPartner(partner, l, way)
		}
		if partner, found := nearest(s.partnersOf(e.member, e.fault.route), e.member, 0, suits, taken); found {
			taken[partner] = true
			links = append(links, between(e.member, partner))
		}
	}
	s.retest(links)
}

// blameDeadRoutes names each kind of link on which several pairs failed and none passed.
func (s *search) blameDeadRoutes() {
	for _, faults := range lists.Partition(s.unexplainedFaults(), func(t *test) route { return t.route }) {
		way := faults[0].route
		passedThere := func(t *test) bool { return t.route == way && t.passed() }
		if len(faults) == 1 || slices.ContainsFunc(s.tests, passedThere) {
			continue
		}
		for _, t := range faults {
			s.judged[t.link] = true
		}
		s.blameShared(results.Suspect{
			Kind: results.FaultFabric, Name: "every link over " + way.kind(), Members: endsOf(faults),
			Reason: fmt.Sprintf("%s in each of %s", describeFaults(faults...), units.Count(len(faults), "test")),
		})
	}
}

// blameDeadGroups blames the members of a host or a rail in which several pairs failed and none passed, since they
// can have no good partner. nameParts then makes one suspect of them.
func (s *search) blameDeadGroups() {
	type group struct {
		medium string
		first  int
	}
	groupOf := func(t *test) group { return group{t.medium, s.partnersOf(t.a, t.route)[0]} }
	for _, faults := range lists.Partition(s.unexplainedFaults(), groupOf) {
		way := faults[0].route
		members := s.partnersOf(faults[0].a, way)
		works := func(member int) bool { return s.works(port{member, way.medium}) }
		if len(endsOf(faults)) <= enoughPartners || slices.ContainsFunc(members, works) {
			continue
		}
		found := symptom{route: way, fault: describeFaults(faults...), evidence: " with every partner"}
		for _, member := range endsOf(faults) {
			s.symptoms[member] = append(s.symptoms[member], found)
		}
	}
}

// blameFaultyLinks judges the faults that belong to no one member.
func (s *search) blameFaultyLinks() {
	hasPassed := func(member int) bool { return slices.ContainsFunc(s.testsOf[member], (*test).passed) }
	var firstFaults []*test
	for _, faults := range lists.Partition(s.unexplainedFaults(), func(t *test) link { return t.link }) {
		if t := faults[0]; hasPassed(t.a) && hasPassed(t.b) {
			firstFaults = append(firstFaults, t)
		} else {
			s.blameLink(t.link, results.BlameUnclear, describeFaults(t)+tooFewMembers)
		}
	}
	retests := s.retest(linksOf(firstFaults))
	for _, first := range firstFaults {
		switch again := retests[first.link]; {
		case again == nil:
			return // the search has failed
		case again.passed():
			s.blameLink(first.link, results.BlameUnclear, describeFaults(first)+" once, but passed when retested alone")
		default:
			s.blameLink(first.link, results.BlameLink,
				describeFaults(first, again)+" in both of its tests, though each end passes with others")
		}
	}
}

// describeFaults gives "hung", or "hung or crashed" for faults that differ.
func describeFaults(faults ...*test) string {
	var verbs []string
	for _, t := range faults {
		if verb := faultVerbs[t.outcome]; !slices.Contains(verbs, verb) {
			verbs = append(verbs, verb)
		}
	}
	return strings.Join(verbs, " or ")
}

func linksOf(tests []*test) (links []link) {
	for _, t := range tests {
		links = append(links, t.link)
	}
	return links
}

// endsOf lists the members of some tests, in order and each once.
func endsOf(tests []*test) (members []int) {
	for _, t := range tests {
		members = append(members, t.a, t.b)
	}
	slices.Sort(members)
	return slices.Compact(members)
}

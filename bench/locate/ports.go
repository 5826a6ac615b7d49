package locate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"ncclbench/results"
	"ncclbench/results/lists"
	"ncclbench/results/stats"
)

// This file finds the slow rails and members.

// judgeRails compares the rails with each other. Afterwards each member is judged against those of its own rail.
func (s *search) judgeRails() {
	// A rail of this many hosts has its speed known well enough to allow for, even if it is not slow.
	const wellMeasured = 8
	s.gatherPeers()
	if len(s.rails) < 2 || s.mixesRails {
		return
	}
	testsOn := map[int][]*test{}
	var p *peers // of the commonest hardware
	for _, other := range s.peers {
		if other.screened[0].isNetwork && (p == nil || len(other.screened) > len(p.screened)) {
			p = other
		}
	}
	if p == nil {
		return
	}
	for _, t := range lists.Filter(p.screened, p.isNearest) {
		rail := s.rail(t.a)
		testsOn[rail] = append(testsOn[rail], t)
	}
	losses := s.railLosses(testsOn, p.medium, luckyPairs)
	isDoubted := func(rail int) bool { return losses[rail] > s.doubtMargin(p.medium) }
	healthy := s.controlsAmong(p, lists.Filter(p.sound, func(t *test) bool { return !isDoubted(s.rail(t.a)) }))
	suspicions := map[int]*suspicion{}
	var all []*suspicion
	for _, rail := range lists.Filter(upTo(len(s.rails)), isDoubted) {
		suspicions[rail] = &suspicion{controls: healthy, next: inTurn(s.controlsAmong(p, testsOn[rail]).links)}
		all = append(all, suspicions[rail])
	}
	s.settle(all, s.threshold)
	for rail, members := range s.rails {
		suspected := suspicions[rail]
		s.failedRails[rail] = suspected != nil && s.reportRail(rail, suspected, "")
		if s.failedRails[rail] || len(members) >= wellMeasured {
			s.norms.railLoss[rail] = losses[rail]
		}
	}
	s.gatherPeers()
}

// railLosses gives how far the best of each rail's tests are below those of the best rails. It leaves out a rail of
// two hosts, where a slow pair is more likely one NIC's fault.
func (s *search) railLosses(testsOn map[int][]*test, medium string, lucky float64) map[int]float64 {
	levels := map[int]float64{}
	for rail, own := range testsOn {
		if len(s.rails[rail]) > 2 {
			levels[rail] = s.bestLevel(s.margins(own), medium, lucky)
		}
	}
	best := s.bestLevel(slices.Collect(maps.Values(levels)), medium, 0)
	losses := map[int]float64{}
	for rail, level := range levels {
		losses[rail] = max(0, best-level)
		// Unknown leaves give pairs several speeds, and luck decides which of them a rail's best are taken to have.
		if !s.knowsSwitches() && losses[rail] > s.threshold/2 {
			if lag := s.lagBehindOtherRails(testsOn[rail]); lag < losses[rail]/2 {
				losses[rail] = 0
			}
		}
	}
	return losses
}

// reportRail gives a suspicion's verdict on a rail, and reports whether the rail was not cleared.
func (s *search) reportRail(rail int, suspected *suspicion, where string) bool {
	switch suspected.verdict {
	case slow:
		s.blameShared(results.Suspect{
			Kind: results.FaultRail, Name: s.railName(rail), Members: s.rails[rail],
			Reason: percentLost(suspected.gap()) + " below the other rails" + where,
		})
	case undecided:
		s.leaveUndecided(s.railName(rail), s.rails[rail], suspected)
	}
	return suspected.verdict != cleared
}

func (s *search) railName(rail int) string {
	return fmt.Sprintf("rail %d (%s)", rail, s.hostList(s.rails[rail]))
}

// judgePorts retests each member that looks slow, and gives it a symptom if it is.
func (s *search) judgePorts() {
	type portSuspicion struct {
		*suspicion
		peers  *peers
		member int
	}
	var ports []portSuspicion
	var all []*suspicion
	for _, p := range s.peers {
		healthy := s.controlsAmong(p, p.sound)
		for _, member := range slices.Sorted(maps.Keys(p.doubted)) {
			if next := s.retestsOf(p, member); next != nil {
				suspected := &suspicion{controls: healthy, next: s.withBestPair(p, member, next)}
				suspected.hasSides = p.screened[0].isNetwork && (!s.knowsSwitches() || p.hasOneNeighbour(member))
				all = append(all, suspected)
				ports = append(ports, portSuspicion{suspected, p, member})
			}
		}
	}
	s.settle(slices.Concat(all, s.doubtLocalLinks()), s.threshold)
	for _, suspected := range ports {
		member := suspected.member
		own := suspected.peers.nearest[member]
		switch suspected.verdict {
		case slow:
			// Many retests at once may have loaded an uplink, so screening can have the truer figure.
			loss := min(suspected.gap(), max(s.threshold, -stats.Median(s.margins(own))))
			if !s.excuseAlone(suspected.peers, member, loss) {
				s.symptoms[member] = append(s.symptoms[member], symptom{route: own[0].route, loss: loss})
			}
		case undecided:
			s.leaveUndecided(s.name(member), []int{member}, suspected.suspicion)
		default:
			delete(suspected.peers.doubted, member)
		}
	}
	s.norms.aloneLoss = s.design.aloneLoss
}

// retestsOf chooses the partners of a member that looks slow. It returns nil if there are too few to tell the member
// from its links.
func (s *search) retestsOf(p *peers, member int) chooser {
	way := p.nearest[member][0].route
	group := s.partnersOf(member, way)
	block := group // those that can be slow for the same cause: a host, a leaf or an NVLink domain
	if way.isNetwork {
		block = lists.Filter(group, func(m int) bool { return s.switchAt(m, 0) == s.switchAt(member, 0) })
	}
	canMeet := func(partner int) bool {
		return partner != member && p.nearest[partner] != nil && s.route(between(member, partner)).medium == p.medium
	}
	isGood := func(partner int) bool { return !p.doubted[partner] && canMeet(partner) }
	switch {
	case hasAtLeast(block, enoughPartners, isGood):
		return withPartners(member, block, isGood)
	case !slices.ContainsFunc(block, isGood) && hasAtLeast(block, enoughPartners+1, canMeet):
		// The whole block is slow. Its members meet each other, since all leaving it at once would load its uplinks.
		return s.withEachOther(member, block, canMeet, p.medium)
	case hasAtLeast(group, enoughPartners, isGood):
		return withPartners(member, group, isGood)
	}
	return nil
}

// withBestPair gives every other retest of a member to its best pair, if that partner may be the only one on its leaf.
// The partner is then in doubt for the same unlucky test, and all other retests would cross the uplinks.
func (s *search) withBestPair(p *peers, member int, next chooser) chooser {
	own := p.nearest[member]
	mayHaveOneNeighbour := s.testsEveryPair(len(s.hosts))
	if s.knowsSwitches() {
		mayHaveOneNeighbour = p.hasOneNeighbour(member)
	}
	if !own[0].isNetwork || !mayHaveOneNeighbour {
		return next
	}
	best := slices.MaxFunc(own, func(a, b *test) int { return cmp.Compare(a.speed, b.speed) })
	return func(pass int, taken map[int]link) link {
		if pass%2 == 0 {
			return best.link
		}
		return next(pass/2, taken)
	}
}

// hasOneNeighbour reports whether a member has met just one other on its own leaf.
func (p *peers) hasOneNeighbour(member int) bool {
	own := p.nearest[member]
	return len(own) == 1 && own[0].height == 0
}

func hasAtLeast(members []int, count int, suits func(int) bool) bool {
	for i := 0; i < len(members) && count > 0; i++ {
		if suits(members[i]) {
			count--
		}
	}
	return count == 0
}

// withPartners chooses the retests of a member. At least two of the group must suit. The partners are near
// ones, from either side in turn, since on one side the member's leaf may end.
func withPartners(member int, group []int, suits func(int) bool) chooser {
	last := member
	return func(pass int, taken map[int]link) link {
		isNew := func(partner int) bool { return partner != last && suits(partner) }
		last, _ = nearest(group, member, pass, isNew, taken)
		return between(member, last)
	}
}

// withEachOther is withPartners for a block whose members are all retested, so that one pair serves both its ends.
func (s *search) withEachOther(member int, block []int, suits func(int) bool, medium string) chooser {
	last := member
	isOtherMedium := func(_ int, l link) bool { return s.route(l).medium != medium }
	return func(pass int, taken map[int]link) link {
		l, isTaken := taken[member]
		if isTaken && !isOtherMedium(member, l) {
			last = l.other(member)
			return l
		}
		if isTaken {
			// A slow host is retested over two media. The second has a round of its own, in which all are free again.
			taken = maps.Clone(taken)
			maps.DeleteFunc(taken, isOtherMedium)
		}
		isNew := func(partner int) bool { return partner != last && suits(partner) }
		last, _ = nearest(block, member, pass, isNew, taken)
		return between(member, last)
	}
}

// nearest finds the partner that suits and is nearest to a member in its group. It looks first among those after the
// member if side is even, and else among those before. It takes one that is already taken only for lack of any other.
func nearest[V any](group []int, member, side int, suits func(int) bool, taken map[int]V) (partner int, found bool) {
	place, _ := slices.BinarySearch(group, member)
	steps := []int{1, -1}
	if side%2 == 1 {
		slices.Reverse(steps)
	}
	for _, mayShare := range []bool{false, true} {
		for _, step := range steps {
			for i := place + step; i >= 0 && i < len(group); i += step {
				if (mayShare || !has(taken, group[i])) && suits(group[i]) {
					return group[i], true
				}
			}
		}
	}
	return 0, false
}

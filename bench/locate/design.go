package locate

import (
	"math"
	"slices"

	"ncclbench/results/lists"
	"ncclbench/results/stats"
)

// This file tells a fault from the network's design where no switch is known. A host that is alone on its leaf pays
// for crossing leaves in every pair, and a leaf that holds more hosts than the others gives each less of its uplinks.

// mostCrossingLoss is the most that crossing leaves is taken to cost a lone pair, until it has been measured.
var mostCrossingLoss = -math.Log(crossingShare)

// A design is what has been measured of a network of unknown shape.
type design struct {
	// crossingLoss has, for each medium, the shortfall of a lone pair of distant hosts. It is NaN if there is none.
	crossingLoss map[string]float64
	// carried has, for each medium, the most that one leaf is known to have carried for a rail, in GB/s.
	carried map[string]float64
	// aloneLoss has what crossing leaves costs each member whose host seems to be alone on its leaf.
	aloneLoss map[int]float64
}

func newDesign() design {
	return design{crossingLoss: map[string]float64{}, carried: map[string]float64{}, aloneLoss: map[int]float64{}}
}

// lagBehindOtherRails gives how much slower some tests were than the best of the same two hosts on another rail in the
// same round, or NaN if there was none. The design treats all rails alike.
func (s *search) lagBehindOtherRails(tests []*test) float64 {
	type meeting struct {
		round         int
		first, second string
	}
	if len(tests) == 0 {
		return math.NaN()
	}
	rail := s.rail(tests[0].a)
	best := map[meeting]*test{}
	for _, t := range s.tests {
		if t.isNetwork && t.passed() && !t.isRetest && s.rail(t.a) != rail {
			if key := (meeting{t.round, s.host(t.a), s.host(t.b)}); best[key] == nil || t.speed > best[key].speed {
				best[key] = t
			}
		}
	}
	var lags []float64
	for _, t := range tests {
		if other := best[meeting{t.round, s.host(t.a), s.host(t.b)}]; other != nil {
			lags = append(lags, other.speed-t.speed)
		}
	}
	if len(lags) == 0 {
		return math.NaN()
	}
	return stats.Median(lags)
}

// mayCrossLeaves reports whether a link that is slow by gap may only be crossing unknown leaves: the loss is small,
// and another pair of one of its ends has it too.
func (s *search) mayCrossLeaves(p *peers, slow *test, gap float64) bool {
	if s.knowsSwitches() || !slow.isNetwork || gap > mostCrossingLoss+p.noise {
		return false
	}
	return slices.ContainsFunc(slices.Concat(s.testsOf[slow.a], s.testsOf[slow.b]), func(t *test) bool {
		isComparable := t.link != slow.link && t.route == slow.route && !t.isLoaded && s.isUnexplained(t)
		return isComparable && s.norms.speed[t.route]-t.speed > 2*gap/3
	})
}

// soundOn lists the members of a rail against which nothing speaks.
func (s *search) soundOn(p *peers, rail int) []int {
	return lists.Filter(s.rails[rail], func(m int) bool {
		return !s.failedRails[rail] && p.nearest[m] != nil && !p.doubted[m] && s.behind[m] == nil && s.canJoinLoad(m)
	})
}

// loneShortfall tests some rounds of links until it has a few results, and gives their median shortfall, or NaN.
// A round must have at most one link on each rail.
func (s *search) loneShortfall(medium string, roundOf func(pass int) []link) float64 {
	var tests []*test
	for pass := 0; pass < fewestRetests && len(tests) < fewestRetests; pass++ {
		links := lists.Filter(roundOf(pass), func(l link) bool { return s.route(l).medium == medium })
		tests = append(tests, lists.Filter(s.testRound(links, purpose{isRetest: true}), (*test).passed)...)
	}
	if len(tests) == 0 {
		return math.NaN()
	}
	return -stats.Median(s.margins(tests))
}

// crossingLoss measures, once, what a lone pair loses between the first sound hosts and the last.
func (s *search) crossingLoss(p *peers) float64 {
	if _, isKnown := s.design.crossingLoss[p.medium]; !isKnown {
		s.design.crossingLoss[p.medium] = s.loneShortfall(p.medium, func(int) (links []link) {
			for rail := range s.rails {
				if sound := s.soundOn(p, rail); len(sound) >= 2 {
					links = append(links, between(sound[0], sound[len(sound)-1]))
				}
			}
			return links
		})
	}
	return s.design.crossingLoss[p.medium]
}

// mayBeAlone reports whether a member that is slow by gap looks like one of a healthy host that is alone on its leaf:
// the host is about as slow on every rail, and only on the network.
func (s *search) mayBeAlone(p *peers, member int, gap float64) bool {
	way := p.nearest[member][0].route
	if s.knowsSwitches() || !way.isNetwork || gap >= math.Ln2 {
		return false
	}
	local := lists.Filter(s.testsOf[member], func(t *test) bool { return t.isLocal && t.passed() })
	isSlowLocally := len(local) > 0 && -slices.Max(s.margins(local)) > s.threshold+p.noise
	var others []*test
	for _, m := range s.partnersOf(member, route{isLocal: true}) {
		if m != member && s.host(m) == s.host(member) {
			others = append(others, p.nearest[m]...)
		}
	}
	othersKeepUp := len(others) > 0 && gap+stats.Median(s.margins(others)) > s.threshold+p.noise
	return !othersKeepUp && !isSlowLocally
}

// excuseAlone clears a slow member whose loss is what other crossings cost, and leaves it open if the job may have
// no other crossing. It reports whether it did either.
func (s *search) excuseAlone(p *peers, member int, gap float64) bool {
	if !s.mayBeAlone(p, member, gap) {
		return false
	}
	loss := s.crossingLoss(p)
	spansLeaves := len(s.soundOn(p, s.rail(member))) > largestLeaf
	host := lists.Filter(upTo(len(s.Pairs.Members)), func(m int) bool { return s.host(m) == s.host(member) })
	switch {
	case loss > s.threshold/2 && gap < loss+s.threshold:
		for _, m := range host {
			s.design.aloneLoss[m] = loss
		}
		return true
	case !spansLeaves && gap < mostCrossingLoss+p.noise:
		s.leaveOpen(s.host(member), host, "it is %s below its peers on the network, as a healthy host may be that "+
			"is alone on its leaf; --topology would tell", percentLost(gap))
		return true
	}
	return false
}

// isFaultOfGroup reports whether a group's slow cut is shown to be more than the load of a fuller leaf.
func (s *search) isFaultOfGroup(c *cut) bool {
	loaded := s.loadedAcross(c.members)
	if len(loaded) == 0 {
		return false
	}
	p := s.peersOf(loaded[0].medium)
	// A leaf that is merely fuller is so on every rail.
	if s.lagBehindOtherRails(loaded) > 2*max(s.threshold, p.noise) {
		return true
	}
	// Load cannot slow a pair that sends alone.
	if s.shortfallAlone(p, c) > s.crossingLoss(p)+max(s.threshold, mostCrossingLoss, s.doubtMargin(p.medium)) {
		return true
	}
	// Nor can it make a leaf carry less in all than another does.
	enough := s.carriedByCut(p, c) * math.Exp(s.threshold+p.noise)
	if math.IsInf(enough, 1) {
		return false
	}
	for _, measure := range []func(*peers, *cut) float64{s.carriedByRuns, s.carriedBySharers} {
		if s.design.carried[p.medium] <= enough {
			s.design.carried[p.medium] = max(s.design.carried[p.medium], measure(p, c))
		}
	}
	return s.design.carried[p.medium] > enough
}

// loadedAcross returns the loaded tests that have just one end among some members, which are in order.
func (s *search) loadedAcross(members []int) (tests []*test) {
	for _, member := range members {
		tests = append(tests, lists.Filter(s.testsOf[member], func(t *test) bool {
			_, isInside := slices.BinarySearch(members, t.other(member))
			return t.isLoaded && t.passed() && !isInside && !s.hasVerdict(t.link)
		})...)
	}
	return tests
}

// shortfallAlone measures a lone pair that leaves a cut's hosts, on each rail on which they are in doubt.
func (s *search) shortfallAlone(p *peers, c *cut) float64 {
	return s.loneShortfall(p.medium, func(pass int) (links []link) {
		inside := c.members[(len(c.members)/2+pass)%len(c.members)]
		for _, member := range s.partnersOf(inside, route{isLocal: true}) {
			sound := s.soundOn(p, s.rail(member))
			if s.host(member) == s.host(inside) && s.behind[member] != nil && len(sound) > 0 {
				links = append(links, between(member, sound[pass%len(sound)]))
			}
		}
		return links
	})
}

// carriedByCut measures what a cut's uplinks carry for its rail while no other hosts send, in GB/s. It gives +Inf if
// the cut's hosts do not fill them.
func (s *search) carriedByCut(p *peers, c *cut) float64 {
	var links []link
	for rail, members := range s.rails {
		sound := s.soundOn(p, rail)
		senders := lists.Filter(members, func(m int) bool { return s.canJoinLoad(m) && s.shareHost([]int{m}, c.members) })
		sound = lists.Filter(sound, func(m int) bool { return !slices.Contains(senders, m) })
		for i := 0; i < len(senders) && len(senders) <= len(sound); i++ {
			links = append(links, between(senders[i], sound[i*len(sound)/len(senders)]))
		}
	}
	tests := lists.Filter(s.testRound(links, purpose{isLoaded: true, isRetest: true}), func(t *test) bool {
		return t.isLoaded && t.passed() && s.rail(t.a) == c.rail
	})
	if len(tests) == 0 || s.norms.speed[tests[0].route]-stats.Median(speedsOf(tests)) < s.crossingLoss(p)+s.threshold {
		return math.Inf(1)
	}
	total := 0.0
	for _, t := range tests {
		total += math.Exp(t.speed)
	}
	return total
}

// carriedByRuns finds the leaves of a cut's rail by what it costs neighbours to cross them, and gives the most that
// one of them sent under load. It gives 0 if crossing costs too little to show.
func (s *search) carriedByRuns(p *peers, c *cut) float64 {
	loss := s.crossingLoss(p)
	if !(loss > max(s.threshold, 4*p.noise)) {
		return 0
	}
	sharesLeaf := func(a, b int) bool {
		return slices.ContainsFunc(p.nearest[a], func(t *test) bool {
			return t.link == between(a, b) && s.shortfall(t) < loss/3
		})
	}
	var totals []float64
	sound := s.soundOn(p, c.rail)
	for first, end := 0, 1; end <= len(sound); end++ {
		if end < len(sound) && sharesLeaf(sound[end-1], sound[end]) {
			continue
		}
		if loaded := s.loadedAcross(sound[first:end]); len(loaded) > 0 {
			totals = append(totals, float64(end-first)*math.Exp(stats.Median(speedsOf(loaded))))
		}
		first = end
	}
	// One lucky test can join two leaves, so the best total is passed over.
	slices.Sort(totals)
	if len(totals) < 2 {
		return 0
	}
	return totals[len(totals)-2]
}

// carriedBySharers loads the hosts next to a cut, first two thirds of as many as it has and then all. The pairs that
// the last third slows share a leaf with it. It gives what they carried before, or 0 if the job is too small.
func (s *search) carriedBySharers(p *peers, c *cut) float64 {
	size := len(c.members)
	var fewer, all []link
	for rail := range s.rails {
		sound := s.soundOn(p, rail)
		if len(sound) < 4*size {
			continue
		}
		next := max(0, slices.IndexFunc(sound, func(m int) bool { return m > c.members[size-1] }))
		if next+size > len(sound) {
			next = 0
		}
		// The hosts that follow the senders may share their leaf, and stay out.
		senders, rest := sound[next:next+size], slices.Concat(sound[:next], sound[min(next+2*size, len(sound)):])
		// The partners of the last third are a leaf or more from the others, and all are spread out.
		step := (len(rest) - size) / size
		for i, sender := range senders {
			if i < 2*size/3 {
				fewer = append(fewer, between(sender, rest[i*step]))
				all = append(all, fewer[len(fewer)-1])
			} else {
				all = append(all, between(sender, rest[size+i*step]))
			}
		}
	}
	why := purpose{isLoaded: true, isRetest: true}
	before := map[link]*test{}
	for _, t := range s.testRound(fewer, why) {
		before[t.link] = t
	}
	carried := 0.0
	for _, t := range s.testRound(all, why) {
		first := before[t.link]
		isComparable := first != nil && first.isLoaded && first.passed() && t.passed() && t.medium == p.medium
		if isComparable && s.rail(t.a) == c.rail && first.speed-t.speed > max(2*s.threshold, 4*p.noise) {
			carried += math.Exp(first.speed)
		}
	}
	return carried
}

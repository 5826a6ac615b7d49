package locate

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"ncclbench/results"
	"ncclbench/results/lists"
	"ncclbench/results/stats"
	"ncclbench/results/units"
)

// This file judges each medium as a whole, and says what the search has measured and what it has left open.

// mostLossByDesign is the greatest difference of speeds that all pairs may share without a word.
var mostLossByDesign = math.Log(mostOversubscribed / crossingShare)

// judgeMedia holds each medium against its ceiling. Peers cannot show a fault that all of them have.
func (s *search) judgeMedia() {
	var unbounded []string
	for _, p := range s.peers {
		noise := p.noise
		// Slow uplinks that were found after the noise was measured may have passed for it.
		if rest := lists.Filter(p.sound, s.isUnexplained); len(rest) >= fewestToEstimate {
			noise = min(noise, stats.Spread(s.margins(rest)))
		}
		if noise > s.threshold {
			s.leaveOpen("the speed over "+p.medium, nil,
				"tests vary by about %.0f%%, which can hide a slow member; %s", 100*noise, s.againstNoise())
		}
		if s.judgeCeiling(p) {
			continue
		}
		unbounded = append(unbounded, p.medium)
		if members := s.inEveryPair(p); members != nil {
			s.leaveOpen("the speed over "+p.medium, members, "every pair includes %s, so there is no other to "+
				"compare with, and no ceiling applies; it takes three or more", s.nameCommon(p, members))
		}
	}
	if unbounded != nil {
		s.leaveUnasked("whether all pairs over "+strings.Join(unbounded, " or ")+" are slow alike",
			"no ceiling applies, so they are judged only against each other")
	}
}

// inEveryPair returns the members that no pair of a medium is without. Between hosts, it goes by their hosts.
func (s *search) inEveryPair(p *peers) (members []int) {
	isLocal := p.screened[0].isLocal
	for _, member := range p.screened[0].ends() {
		isAlike := func(other int) bool { return other == member || !isLocal && s.host(other) == s.host(member) }
		if !slices.ContainsFunc(p.screened, func(t *test) bool { return !isAlike(t.a) && !isAlike(t.b) }) {
			members = append(members, lists.Filter(endsOf(p.screened), isAlike)...)
		}
	}
	slices.Sort(members)
	return members
}

func (s *search) nameCommon(p *peers, members []int) string {
	if !p.screened[0].isLocal {
		return s.hostList(members)
	}
	var ranks []int
	for _, member := range members {
		ranks = append(ranks, s.Pairs.Members[member].Ranks...)
	}
	return units.RankList(ranks)
}

// judgeCeiling holds a medium's typical sound pair against its links, and reports whether that settles anything.
func (s *search) judgeCeiling(p *peers) bool {
	sound := lists.Filter(p.sound, s.isUnexplained)
	if len(sound) == 0 {
		return false
	}
	typical := s.controlsAmong(p, sound).links
	ceiling := s.ceiling(typical[0])
	floor := s.floor(typical[0], ceiling)
	switch {
	case floor == 0:
		return false
	case math.Exp(stats.Median(speedsOf(sound))) >= floor:
		return true
	case strings.Contains(ceiling.Link, "TCP") || strings.Contains(ceiling.Link, "PCIe Gen"):
		return false // on sockets and over PCIe the CPUs can be the limit, in good health
	}
	best := 0.0
	for pass := range fewestRetests {
		for _, t := range s.retest([]link{typical[pass%len(typical)]}) {
			if t.passed() {
				best = max(best, math.Exp(t.speed))
			}
		}
	}
	if best > 0 && best < floor {
		s.blameShared(results.Suspect{
			Kind: results.FaultFabric, Name: "the links over " + p.medium, Members: endsOf(sound),
			Reason: fmt.Sprintf("a typical pair reaches %s GB/s, %.0f%% of the %s GB/s of %s",
				units.Figure(best), 100*best/ceiling.BusBW, units.Figure(ceiling.BusBW), ceiling.Link),
		})
	}
	return true
}

// floor is the least bus bandwidth of a healthy pair, in GB/s. It is 0 if the ceiling is unknown, or if the size is
// too small to show it. The allowances are generous, since the floor is there for faults that no peer shows.
func (s *search) floor(l link, ceiling results.Ceiling) float64 {
	const (
		leastShare     = 0.6
		startSeconds   = 100e-6
		secondsPerRank = 10e-6
	)
	if ceiling.BusBW == 0 {
		return 0
	}
	ranks := float64(len(s.ranks[l.a]) + len(s.ranks[l.b]))
	gigabytes := float64(cmp.Or(s.options.Size, defaultSize)) / 1e9 * 2 * (ranks - 1) / ranks
	transfer := gigabytes / (leastShare * ceiling.BusBW)
	latency := startSeconds + secondsPerRank*ranks
	if transfer < latency/2 {
		return 0
	}
	return gigabytes / (transfer + latency)
}

// listGaps completes the coverage.
func (s *search) listGaps() {
	s.listTiers()
	s.listUntested()
	if !s.testsEveryPair(len(s.hosts)) {
		s.leaveUnasked("single links between hosts", "each member met only a few others; --exhaustive tests every pair")
	}
	if s.Pairs.By != ByNode && s.Pairs.By != ByRail && !s.testsEveryPair(len(s.rails)) {
		s.leaveUnasked("single links within a host", "each GPU met only a few others; --exhaustive tests every pair")
	}
	if s.Pairs.By == ByRail && len(s.rails) > 1 {
		s.leaveUnasked("the links within a host", "--by all tests them too")
	}
	usesNetwork := slices.ContainsFunc(s.tests, func(t *test) bool { return t.isNetwork })
	if usesNetwork && s.Coverage.Oversubscription < math.Exp(s.threshold) {
		s.leaveUnasked("the uplinks' full capacity", "this job did not fill them, and it says nothing of more traffic")
	}
	if len(s.failedRails) > 0 && s.Coverage.Bisection > 0 {
		for _, rail := range lists.Filter(upTo(len(s.rails)), func(rail int) bool { return s.failedRails[rail] }) {
			s.leaveUnasked(fmt.Sprint("the uplinks on rail ", rail), "the rail is too slow to load them")
		}
	}
}

// listUntested leaves open the members that have no verdict and have met no sound partner, or none on another
// host.
func (s *search) listUntested() {
	tells := func(t *test) bool {
		isWithSoundPartner := t.passed() && !s.isBlamed(t.a) && !s.isBlamed(t.b)
		return (isWithSoundPartner || s.judged[t.link]) && (!t.isLocal || len(s.hosts) == 1)
	}
	var untested, ranks []int
	for m, member := range s.Pairs.Members {
		if !s.isBlamed(m) && !slices.ContainsFunc(s.testsOf[m], tells) {
			untested = append(untested, m)
			ranks = append(ranks, member.Ranks...)
		}
	}
	if untested != nil {
		s.leaveOpen(units.RankList(ranks), untested, "no sound partner was there to test with")
	}
}

// listTiers gives the speed of a healthy pair on each route, and what follows for the whole network.
func (s *search) listTiers() {
	routes := lists.Partition(s.screened(), func(t *test) route { return t.route })
	distance := func(t *test) int {
		if t.isNetwork {
			return 2 + t.height
		} else if t.isLocal {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(routes, func(a, b []*test) int { return distance(a[0]) - distance(b[0]) })
	for _, tests := range routes {
		way := tests[0].route
		tier := results.Tier{
			Kind: way.kind(), Height: way.height,
			BusBW: math.Exp(s.norms.speed[way]), Ceiling: s.ceiling(tests[0].link).BusBW,
		}
		usual := stats.Median(speedsOf(tests))
		if loaded := s.underFullLoad(tests); len(loaded) > 0 {
			usual = stats.Median(speedsOf(loaded))
			tier.Loaded = math.Exp(usual)
			s.Coverage.Oversubscription = max(s.Coverage.Oversubscription, 1, tier.BusBW/tier.Loaded)
			s.Coverage.Bisection = s.bisection(way)
		}
		if loss := s.nearestSpeed(way) - usual; loss > mostLossByDesign {
			s.leaveOpen("the links over "+way.kind(), nil, "most pairs are %.0f times slower than the nearest, "+
				"which is more than a design is likely to cost", math.Exp(loss))
		}
		s.Coverage.Tiers = append(s.Coverage.Tiers, tier)
	}
}

// underFullLoad returns those of a route's tests that ran with the most others on their uplinks.
func (s *search) underFullLoad(tests []*test) []*test {
	if height := tests[0].height; height > 0 {
		return slices.Concat(fullest(s.bundles(tests, height-1))...)
	}
	return lists.Filter(tests, func(t *test) bool { return t.isLoaded })
}

// bisection is what half of the members send to the other half over a route, faults and all, in GB/s.
func (s *search) bisection(way route) float64 {
	var bandwidths []float64
	for _, t := range s.tests {
		if t.route == way && t.isLoaded && !t.isRetest && t.passed() {
			bandwidths = append(bandwidths, math.Exp(t.speed))
		}
	}
	return stats.Mean(bandwidths) * float64(len(s.hosts)/2*len(s.rails))
}

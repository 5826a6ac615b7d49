package locate

import (
	"fmt"
	"math"
	"slices"

	"ncclbench/results"
	"ncclbench/results/lists"
	"ncclbench/results/stats"
	"ncclbench/results/units"
)

// This file judges the uplinks of switches that are known by name.

// uplinks are those of one switch, as one rail uses them.
type uplinks struct {
	name        string
	level, rail int
}

func (s *search) uplinksOf(member, level int) uplinks {
	return uplinks{name: s.switchAt(member, level), level: level, rail: s.rail(member)}
}

// A bundle is the tests between two switches on one rail, in one loaded round.
type bundle []*test

// bundles gathers the loaded tests that turn just above a level.
func (s *search) bundles(tests []*test, level int) (bundles []bundle) {
	type key struct {
		round, rail int
		first       string
	}
	keyOf := func(t *test) key {
		return key{t.round, s.rail(t.a), min(s.switchAt(t.a, level), s.switchAt(t.b, level))}
	}
	turning := lists.Filter(tests, func(t *test) bool { return t.isLoaded && t.height == level+1 })
	for _, b := range lists.Partition(turning, keyOf) {
		bundles = append(bundles, b)
	}
	return bundles
}

// load is how many pairs shared the bundle's uplinks.
func (b bundle) load() int { return b[0].sharing[b[0].height-1] }

// total is the logarithm of what the bundle's uplinks carried.
func (b bundle) total() float64 { return stats.Median(speedsOf(b)) + math.Log(float64(b.load())) }

// isAsLoaded reports whether one load is about as large as another, or larger.
func isAsLoaded(load, other int) bool { return 10*load >= 9*other }

// fullest returns the bundles that have about the greatest load.
func fullest(bundles []bundle) []bundle {
	most := 0
	for _, b := range bundles {
		most = max(most, b.load())
	}
	return lists.Filter(bundles, func(b bundle) bool { return isAsLoaded(b.load(), most) })
}

// judgeSwitches judges the uplinks of the switches of one level.
func (s *search) judgeSwitches(level int) {
	bundles := s.bundles(s.screened(), level)
	if len(bundles) == 0 {
		return
	}
	medium := bundles[0][0].medium
	plan := func(pass int, cutOf map[int]*cut, forControls bool) (links []link) {
		for _, switches := range s.siblings(level) {
			links = append(links, pairSwitches(switches, pass, cutOf, forControls)...)
		}
		return links
	}
	// Rails come first, so that the switches of a rail that is cleared are still judged.
	s.settleCuts(s.doubtRails(slices.Concat(bundles...)), medium, level, plan)
	cuts := s.settleCuts(s.doubtSwitches(s.bundles(s.screened(), level), level), medium, level, plan)
	for _, ofSwitch := range lists.Partition(cuts, func(c *cut) string { return s.switchAt(c.members[0], level) }) {
		s.reportSwitch(ofSwitch, level)
	}
	if len(cuts) == 0 && !s.blameTier(bundles[0][0].route) {
		s.doubtLoneBundles(s.bundles(s.screened(), level), level)
	}
}

// doubtSwitches returns a cut for each switch that was slow with one partner, and that kept up with none under as
// much load.
func (s *search) doubtSwitches(bundles []bundle, level int) (cuts []*cut) {
	slowAt, fastAt := map[uplinks]int{}, map[uplinks]int{} // the greatest loads
	for _, b := range bundles {
		loads := fastAt
		if -stats.Median(s.margins(b)) > s.doubtMargin(b[0].medium) {
			loads = slowAt
		}
		for _, member := range b[0].ends() {
			own := s.uplinksOf(member, level)
			loads[own] = max(loads[own], b.load())
		}
	}
	for rail, members := range s.rails {
		for _, behind := range s.under(members, level) {
			if own := s.uplinksOf(behind[0], level); !isAsLoaded(fastAt[own], slowAt[own]) {
				cuts = append(cuts, &cut{members: behind, rail: rail})
			}
		}
	}
	return cuts
}

// pairSwitches gives each switch that awaits a verdict a healthy sibling, and pairs the other healthy ones as controls.
// The switches come with the largest first.
func pairSwitches(switches [][]int, pass int, cutOf map[int]*cut, forControls bool) (links []link) {
	var open, healthy [][]int
	for _, members := range switches {
		switch c := cutOf[members[0]]; {
		case c == nil, c.isWholeRail && !forControls:
			healthy = append(healthy, members)
		case c.verdict == pending && !forControls:
			open = append(open, members)
		}
	}
	if len(healthy) > 0 && cutOf[healthy[0][0]] != nil {
		// The whole rail is in doubt. Each switch rests in turn, or one slow switch of three could pass for the rail.
		turn := pass % len(healthy)
		healthy = slices.Concat(healthy[turn:], healthy[:turn])
	}
	for i := 0; i < len(open) && len(healthy) > 0; i++ {
		members := open[(i+pass)%len(open)]
		largeEnough := len(lists.Filter(healthy, func(other []int) bool { return isAsLoaded(len(other), len(members)) }))
		partner := pass % max(1, largeEnough)
		links = append(links, across(members, healthy[partner], pass)...)
		healthy = slices.Delete(healthy, partner, partner+1)
	}
	for _, pair := range atDistance(upTo(len(healthy)), 1) {
		links = append(links, across(healthy[pair.a], healthy[pair.b], pass)...)
	}
	return links
}

// reportSwitch gives the verdict on the cuts that one switch has on its rails.
func (s *search) reportSwitch(cuts []*cut, level int) {
	name := s.switchAt(cuts[0].members[0], level)
	served := lists.Filter(upTo(len(s.Pairs.Members)), func(m int) bool { return s.switchAt(m, level) == name })
	joined := s.joinCuts(cuts, served)
	subject := fmt.Sprintf("the uplinks of %s%s (%s)", name, joined.onRails, s.hostList(served))
	if joined.typical.verdict != slow {
		s.leaveUndecided(subject, joined.members, &joined.typical.suspicion)
		return
	}
	s.blameShared(results.Suspect{
		Kind: results.FaultUplinks, Name: subject, Switch: name, Members: joined.members,
		Reason: percentLost(joined.typical.gap()) + " below those of the other switches, under load",
	})
}

// blameTier blames all links of a route if even a lone pair has under half the speed that it has within a leaf, which
// oversubscription cannot explain. It reports whether the route was not cleared.
func (s *search) blameTier(way route) bool {
	p := s.peersOf(way.medium)
	within, isKnown := s.norms.speed[route{medium: way.medium, isNetwork: true}]
	loss := within - s.norms.speed[way]
	tests := lists.Filter(s.screened(), func(t *test) bool { return t.route == way })
	if !isKnown || loss < math.Ln2 || len(tests) == 0 {
		return false
	}
	suspected := &suspicion{controls: s.controlsAmong(p, p.sound), next: inTurn(linksOf(tests)), excused: loss}
	s.settle([]*suspicion{suspected}, math.Ln2)
	subject := "the uplinks of " + s.switchList(endsOf(tests), way.height-1)
	switch suspected.verdict {
	case slow:
		s.blameShared(results.Suspect{
			Kind: results.FaultFabric, Name: subject, Members: endsOf(tests),
			Reason: "even a lone pair across them is " + percentLost(suspected.gap()) + " below a pair within a leaf",
		})
	case undecided:
		s.leaveUndecided(subject, endsOf(tests), suspected)
	default:
		return false
	}
	for _, t := range tests {
		s.judged[t.link] = true
	}
	return true
}

// doubtLoneBundles leaves open a loss that only the traffic of one switch has. A loss that others share is design, but
// with no others there is no telling.
func (s *search) doubtLoneBundles(bundles []bundle, level int) {
	lossOf := func(b bundle) float64 { return s.nearestSpeed(b[0].route) - stats.Median(speedsOf(b)) }
	limited := lists.Filter(bundles, func(b bundle) bool {
		return lossOf(b) > max(s.threshold, s.doubtMargin(b[0].medium), 2*s.peersOf(b[0].medium).noise)
	})
	if len(limited) == 0 {
		return
	}
	// Those that lose half as much are alike, so that a loss near the threshold is not taken for a lone one.
	alike := lists.Filter(bundles, func(b bundle) bool { return lossOf(b) > lossOf(limited[0])/2 })
	for _, member := range limited[0][0].ends() {
		name := s.switchAt(member, level)
		avoids := func(b bundle) bool { return s.switchAt(b[0].a, level) != name && s.switchAt(b[0].b, level) != name }
		if !slices.ContainsFunc(alike, avoids) {
			members := endsOf(slices.Concat(limited...))
			s.leaveOpen("the uplinks of "+s.switchList(members, level), members,
				"under load they cost a pair %s, and the job has no other switches to tell design from a fault",
				percentLost(lossOf(limited[0])))
			return
		}
	}
}

// nearestSpeed is the norm of the lowest tier that a route's medium has.
func (s *search) nearestSpeed(way route) float64 {
	for way.height = 0; ; way.height++ {
		if speed, isKnown := s.norms.speed[way]; isKnown {
			return speed
		}
	}
}

// switchList names the switches that some members have at a level.
func (s *search) switchList(members []int, level int) string {
	var names []string
	for _, behind := range s.under(members, level) {
		names = append(names, s.switchAt(behind[0], level))
	}
	if len(names) == 2 {
		return names[0] + " and " + names[1]
	}
	return units.Abridge(names, 4)
}

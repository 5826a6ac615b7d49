package locate

import (
	"fmt"
	"math"
	"slices"

	"ncclbench/results"
	"ncclbench/results/lists"
	"ncclbench/results/stats"
)

// This file finds, where no switch is known, the groups of hosts that are fast within and slow to the rest.

const (
	// smallestGroup is the fewest hosts that can be fast within.
	smallestGroup = 2
	// largestLeaf is the most hosts that one leaf is taken to hold.
	largestLeaf = 64
	// A network's design is taken to cost no more than this: a lone pair keeps crossingShare of its speed across
	// leaves, and uplinks are oversubscribed by up to mostOversubscribed to 1.
	crossingShare      = 0.8
	mostOversubscribed = 4
)

// judgeGroups looks for groups on each rail, retests them under load, and names them by their hosts.
func (s *search) judgeGroups() {
	// A neighbour that is tested alone says nothing of the uplinks, unless all other pairs were tested so too.
	allPairs := s.testsEveryPair(len(s.hosts))
	tests := lists.Filter(s.screened(), func(t *test) bool {
		return t.isNetwork && s.rail(t.a) == s.rail(t.b) && (t.isLoaded || allPairs)
	})
	loaded := lists.Filter(tests, func(t *test) bool { return t.isLoaded })
	if len(loaded) == 0 {
		return
	}
	plan := func(pass int, cutOf map[int]*cut, forControls bool) []link {
		mayJoin := func(member int) bool { return s.canJoinLoad(member) && (!forControls || cutOf[member] == nil) }
		return s.farLinks(farRounds+pass, mayJoin)
	}
	// Rails come first, so that the groups of a rail that is cleared are still judged.
	s.settleCuts(s.doubtRails(loaded), loaded[0].medium, 0, plan)
	var cuts []*cut
	unexplained := lists.Filter(tests, s.isUnexplained)
	for _, onRail := range lists.Partition(unexplained, func(t *test) int { return s.rail(t.a) }) {
		cuts = append(cuts, s.doubtGroups(onRail)...)
	}
	cuts = s.settleCuts(cuts, loaded[0].medium, 0, plan)
	for len(cuts) > 0 {
		sharesHost := func(c *cut) bool { return s.shareHost(c.members, cuts[0].members) }
		s.reportGroup(lists.Filter(cuts, sharesHost))
		cuts = lists.Filter(cuts, func(c *cut) bool { return !sharesHost(c) })
	}
	s.doubtPattern(lists.Filter(loaded, s.isUnexplained))
}

func (s *search) shareHost(first, second []int) bool {
	return slices.ContainsFunc(first, func(a int) bool {
		return slices.ContainsFunc(second, func(b int) bool { return s.host(a) == s.host(b) })
	})
}

// doubtGroups returns the cuts that explain the slow tests of one rail, the most telling first.
func (s *search) doubtGroups(tests []*test) (cuts []*cut) {
	for len(tests) > 0 {
		members := endsOf(tests)
		// What is left after a cut may be just two leaves, and then says nothing against either.
		largest := len(members) / 2
		if len(cuts) > 0 {
			largest = len(members) / 3
		}
		group := s.likeliestGroup(members, tests, largest)
		isInside := func(member int) bool { return slices.Contains(group, member) }
		crossing := lists.Filter(tests, func(t *test) bool { return t.isLoaded && isInside(t.a) != isInside(t.b) })
		tests = lists.Filter(tests, func(t *test) bool { return !isInside(t.a) && !isInside(t.b) })
		others := lists.Filter(tests, func(t *test) bool { return t.isLoaded })
		if len(crossing) == 0 || len(others) == 0 {
			break
		}
		gap := stats.Median(s.margins(others)) - stats.Median(s.margins(crossing))
		if gap <= max(s.threshold, s.doubtMargin(others[0].medium)) {
			break
		}
		cuts = append(cuts, &cut{members: group, rail: s.rail(group[0])})
	}
	return cuts
}

// likeliestGroup finds the run of neighbours whose tests with the rest differ most surely from all other tests. Where
// all pairs were tested it then moves single members in or out, so that a leaf need not hold neighbouring ranks.
func (s *search) likeliestGroup(members []int, tests []*test, largest int) []int {
	split := s.newSplit(members, tests)
	var best []int
	bestScore := 0.0
	for first := range members {
		if !split.hasSlowTest[first] {
			continue
		}
		end := min(len(members), first+largest)
		for last := first; last < end; last++ {
			split.move(last)
			if score := split.score(); score > bestScore && split.size >= smallestGroup {
				best, bestScore = members[first:last+1], score
			}
		}
		split.reset()
	}
	if best == nil || !s.testsEveryPair(len(s.hosts)) {
		return best
	}
	for _, member := range best {
		split.move(slices.Index(members, member))
	}
	split.improve(largest)
	return lists.Filter(members, func(m int) bool { return split.inside[slices.Index(members, m)] })
}

// A split divides some members in two, and sums up the tests between the two sides. It knows members by their places.
type split struct {
	// edges has each member's tests.
	edges       [][]edge
	hasSlowTest []bool
	// tests counts all tests, and total sums their shortfalls. crossing and crossingTotal are for those that cross.
	tests, total            float64
	crossing, crossingTotal float64
	inside                  []bool
	size                    int
}

// An edge is a test, as one of its ends has it.
type edge struct {
	partner   int
	shortfall float64
}

func (s *search) newSplit(members []int, tests []*test) *split {
	count := len(members)
	d := &split{edges: make([][]edge, count), hasSlowTest: make([]bool, count), inside: make([]bool, count)}
	for _, t := range tests {
		a, _ := slices.BinarySearch(members, t.a)
		b, _ := slices.BinarySearch(members, t.b)
		shortfall := s.shortfall(t)
		d.edges[a] = append(d.edges[a], edge{b, shortfall})
		d.edges[b] = append(d.edges[b], edge{a, shortfall})
		d.tests++
		d.total += shortfall
		if shortfall > 0.75*s.threshold {
			d.hasSlowTest[a], d.hasSlowTest[b] = true, true
		}
	}
	return d
}

// move takes a member to the other side.
func (d *split) move(member int) {
	d.inside[member] = !d.inside[member]
	if d.inside[member] {
		d.size++
	} else {
		d.size--
	}
	for _, e := range d.edges[member] {
		change := 1.0
		if d.inside[e.partner] == d.inside[member] {
			change = -1
		}
		d.crossing += change
		d.crossingTotal += change * e.shortfall
	}
}

func (d *split) reset() {
	clear(d.inside)
	d.size, d.crossing, d.crossingTotal = 0, 0, 0
}

// score is how much slower the crossing tests are than the others, over the standard error of that difference for a
// noise of 1. The split with the greatest score is the likeliest.
func (d *split) score() float64 {
	others := d.tests - d.crossing
	if d.crossing == 0 || others == 0 {
		return 0
	}
	difference := d.crossingTotal/d.crossing - (d.total-d.crossingTotal)/others
	return difference * math.Sqrt(d.crossing*others/d.tests)
}

// improve moves single members for as long as that raises the score, and leaves up to largest inside.
func (d *split) improve(largest int) {
	const leastGain = 1e-9 // more than the sums lose to rounding
	for improved := true; improved; {
		improved = false
		for member := range d.inside {
			before := d.score()
			d.move(member)
			if d.size >= smallestGroup && d.size <= largest && d.score() > before+leastGain {
				improved = true
			} else {
				d.move(member)
			}
		}
	}
}

// reportGroup gives the verdict on the cuts that some hosts have on their rails.
func (s *search) reportGroup(cuts []*cut) {
	var served []int
	for _, host := range s.hosts {
		if slices.ContainsFunc(cuts, func(c *cut) bool { return s.shareHost(host[:1], c.members) }) {
			served = append(served, host...)
		}
	}
	slices.Sort(served)
	joined := s.joinCuts(cuts, served)
	subject := s.hostList(served) + joined.onRails
	typical := joined.typical
	size := len(typical.members)
	switch {
	case typical.verdict != slow:
		s.leaveUndecided(subject, joined.members, &typical.suspicion)
	case typical.gap() <= lossByDesign(size, len(s.rails[typical.rail])-size):
		s.leaveOpen(subject, joined.members, "they are fast among themselves and %s slower with the other hosts, "+
			"which may be the design of two leaves; --topology or more hosts would tell", percentLost(typical.gap()))
	case !s.isFaultOfGroup(typical):
		s.leaveOpen(subject, joined.members, "they are %s slower with the other hosts, but only under load, as a "+
			"healthy leaf is that holds more of the job's hosts; --topology would tell", percentLost(typical.gap()))
	default:
		s.blameShared(results.Suspect{
			Kind: results.FaultGroup, Name: subject, Members: joined.members,
			Reason: fmt.Sprintf("fast among themselves, but %s slower with the other hosts; "+
				"they probably share a switch whose uplinks are at fault", percentLost(typical.gap())),
		})
	}
}

// lossByDesign is the most that a healthy group can lose on the way to the rest, if the rest might be one leaf.
func lossByDesign(size, rest int) float64 {
	switch {
	case rest > largestLeaf:
		return 0
	case rest <= size:
		return math.Inf(1) // either side may be at fault
	}
	shareOfUplinks := min(1, float64(rest)/float64(mostOversubscribed*size))
	return -math.Log(crossingShare * shareOfUplinks)
}

// doubtPattern leaves the uplinks open if the loaded tests that no group explains still fall into fast and slow ones.
func (s *search) doubtPattern(loaded []*test) {
	if len(loaded) == 0 {
		return
	}
	p := s.peersOf(loaded[0].medium)
	usual := stats.Median(s.margins(loaded))
	low := lists.Filter(loaded, func(t *test) bool { return -s.shortfall(t) < usual-max(2*s.threshold, 4*p.noise) })
	// One slow link spoils up to two of a rail's loaded tests.
	if len(low) > max(2, len(loaded)/10) && p.noise <= s.threshold {
		s.leaveOpen("the uplinks", nil, "under load, %d of %d pairs are much slower than the rest, "+
			"in a pattern that no group of neighbouring hosts explains; give --topology", len(low), len(loaded))
	}
}

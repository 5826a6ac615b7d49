package locate

import (
	"cmp"
	"math"
	"slices"

	"ncclbench/results/lists"
	"ncclbench/results/stats"
)

// peers are the members and pairs of one medium, whose speeds can be compared with each other. Screening only chooses
// which of them to retest: its pairs ran at once, and disturbed each other.
type peers struct {
	medium string
	// screened has the medium's tests from screening.
	screened []*test
	// nearest has each member's tests with the partners nearest to it, which say least about the switches.
	nearest map[int][]*test
	// doubted holds the members whose best such test was slow.
	doubted map[int]bool
	// sound has the tests between near members that are not in doubt.
	sound []*test
	precision
}

// precision says how well tests repeat.
type precision struct {
	// noise is the spread of the speeds of sound tests.
	noise float64
	// isSteady says that sound tests, but for a rare one, agree well within the threshold.
	isSteady bool
}

// gatherPeers sorts the tests of screening by medium, and finds the members that look slow by the norms.
func (s *search) gatherPeers() {
	s.peers = nil
	screened := lists.Filter(s.tests, func(t *test) bool { return !t.isRetest && t.passed() && !s.hasVerdict(t.link) })
	for _, tests := range lists.Partition(screened, func(t *test) string { return t.medium }) {
		p := &peers{medium: tests[0].medium, screened: tests, nearest: map[int][]*test{}, doubted: map[int]bool{}}
		for _, t := range tests {
			if !t.isLoaded || s.knowsSwitches() {
				p.keepIfNearest(t.a, t)
				p.keepIfNearest(t.b, t)
			}
		}
		s.doubtMembers(p)
		s.measureNoise(p)
		s.peers = append(s.peers, p)
	}
}

// doubtMembers judges each member by its best pair, which stays fast as long as the member has one good partner. On a
// busy host that pair may be luck, so there a GPU is also doubted if most of its pairs have half the usual speed.
func (s *search) doubtMembers(p *peers) {
	margin := s.doubtMargin(p.medium)
	isNoisyHost := p.screened[0].isLocal && margin > s.threshold/2
	usual := 0.0
	if isNoisyHost {
		usual = stats.Median(s.margins(p.screened))
	}
	for member, own := range p.nearest {
		keptUp := slices.ContainsFunc(own, func(t *test) bool { return s.shortfall(t) <= margin })
		if !keptUp || isNoisyHost && stats.Median(s.margins(own)) < usual-math.Ln2 {
			p.doubted[member] = true
		}
	}
}

func (p *peers) keepIfNearest(member int, t *test) {
	switch kept := p.nearest[member]; {
	case len(kept) == 0 || t.height < kept[0].height:
		p.nearest[member] = []*test{t}
	case t.height == kept[0].height:
		p.nearest[member] = append(kept, t)
	}
}

// isNearest reports whether a test is among the nearest of both its ends.
func (p *peers) isNearest(t *test) bool {
	return slices.Contains(p.nearest[t.a], t) && slices.Contains(p.nearest[t.b], t)
}

func (p *peers) hasDoubtedEnd(l link) bool { return p.doubted[l.a] || p.doubted[l.b] }

// areBothDoubted reports whether both ends of a link look slow on its medium.
func (s *search) areBothDoubted(l link) bool {
	p := s.peersOf(s.route(l).medium)
	return p != nil && p.doubted[l.a] && p.doubted[l.b]
}

// peersOf returns nil for a medium on which no pair has passed.
func (s *search) peersOf(medium string) *peers {
	if i := slices.IndexFunc(s.peers, func(p *peers) bool { return p.medium == medium }); i >= 0 {
		return s.peers[i]
	}
	return nil
}

// fewestToEstimate is the fewest tests that tell how much tests vary.
const fewestToEstimate = 6

// measureNoise finds the sound tests and their precision.
func (s *search) measureNoise(p *peers) {
	p.sound = lists.Filter(p.screened, func(t *test) bool { return !p.hasDoubtedEnd(t.link) && p.isNearest(t) })
	// Leaves that are not known would pass for noise, but hosts that follow each other mostly share one.
	if neighbours := lists.Filter(p.sound, s.joinsNeighbours); len(neighbours) >= fewestToEstimate {
		p.sound = neighbours
	}
	margins := s.margins(p.sound)
	p.noise = stats.Spread(margins)
	// The spread alone would miss a machine that has two speeds.
	usual := stats.Median(margins)
	outliers := lists.Filter(margins, func(margin float64) bool { return math.Abs(margin-usual) > s.threshold })
	p.isSteady = p.noise <= s.threshold/2 && len(outliers) <= max(1, len(margins)/10)
}

// joinsNeighbours reports whether a test on a network of unknown shape is between hosts that follow each other.
func (s *search) joinsNeighbours(t *test) bool {
	if !t.isNetwork || s.knowsSwitches() {
		return false
	}
	rail := s.rails[s.rail(t.a)]
	place, _ := slices.BinarySearch(rail, t.a)
	return place+1 < len(rail) && rail[place+1] == t.b
}

// controlsAmong makes controls of the more typical half of some tests, so that none is a slow link or a lucky one.
func (s *search) controlsAmong(p *peers, tests []*test) *controls {
	const mostKept = 256
	type ranked struct {
		link
		margin float64
	}
	var all []ranked
	for i := 0; i < len(tests); i += 1 + len(tests)/mostKept {
		all = append(all, ranked{tests[i].link, -s.shortfall(tests[i])})
	}
	slices.SortStableFunc(all, func(a, b ranked) int { return cmp.Compare(a.margin, b.margin) })
	c := &controls{precision: p.precision}
	for _, typical := range all[min((len(all)+2)/4, len(all)/2) : len(all)-len(all)/4] {
		c.links = append(c.links, typical.link)
	}
	return c
}

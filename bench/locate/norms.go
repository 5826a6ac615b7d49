package locate

import (
	"math"
	"slices"

	"ncclbench/results/lists"
	"ncclbench/results/stats"
)

// norms say how fast a healthy pair is. They come from the best that the job's pairs reach, rather than from the
// typical pair, so that a slow majority shows.
type norms struct {
	// speed is that of a pair that shares no uplink. Where the switches are unknown, farSpeed is that of a loaded pair.
	speed, farSpeed map[route]float64
	// capacity has, for each level, the logarithm of what a switch's uplinks carry for one rail.
	capacity []float64
	// railLoss has how far each rail falls short of the best, so that its members are judged against each other.
	railLoss map[int]float64
	// aloneLoss is the design's, once the members have been judged.
	aloneLoss map[int]float64
	// scatter is a first estimate of each medium's noise, which neither faults nor tiers inflate.
	scatter map[string]float64
}

// The shares of the best values that a norm looks past, as possibly lucky. A pair is healthy only if both ends are,
// so healthy pairs are rarer than healthy switches.
const (
	luckyPairs    = 0.02
	luckySwitches = 0.125
)

// shortfall is how much slower a test was than a healthy pair would have been in its place.
func (s *search) shortfall(t *test) float64 {
	if t.isLoaded && !s.knowsSwitches() {
		return s.norms.farSpeed[t.route] - t.speed
	}
	expected, isKnown := s.norms.speed[t.route]
	if !isKnown {
		expected = s.norms.speed[route{medium: t.medium, isNetwork: true}] // a retest has taken a new route
	}
	if t.isNetwork {
		expected -= s.norms.railLoss[s.rail(t.a)] + max(s.norms.aloneLoss[t.a], s.norms.aloneLoss[t.b])
	}
	for level, pairs := range t.sharing {
		expected = min(expected, s.norms.capacity[level]-math.Log(float64(pairs)))
	}
	return expected - t.speed
}

// hasNorm is false for a loaded retest that joins two sorts of hardware which screening has not joined under load.
func (s *search) hasNorm(t *test) bool {
	speed, isKnown := s.norms.farSpeed[t.route]
	return isKnown && !math.IsInf(speed, 0)
}

// margins gives how much faster than a healthy pair each test was.
func (s *search) margins(tests []*test) []float64 {
	margins := make([]float64, len(tests))
	for i, t := range tests {
		margins[i] = -s.shortfall(t)
	}
	return margins
}

func speedsOf(tests []*test) []float64 {
	speeds := make([]float64, len(tests))
	for i, t := range tests {
		speeds[i] = t.speed
	}
	return speeds
}

// screened returns the tests of screening that no finding accounts for.
func (s *search) screened() []*test {
	return lists.Filter(s.tests, func(t *test) bool { return !t.isRetest && s.isUnexplained(t) })
}

// findNorms sets the norms from screening.
func (s *search) findNorms() {
	s.norms = norms{
		speed: map[route]float64{}, farSpeed: map[route]float64{},
		railLoss: map[int]float64{}, scatter: map[string]float64{},
	}
	screened := s.screened()
	for _, tests := range lists.Partition(screened, func(t *test) string { return t.medium }) {
		s.norms.scatter[tests[0].medium] = scatterOf(tests)
	}
	for _, tests := range lists.Partition(screened, func(t *test) route { return t.route }) {
		way := tests[0].route
		alone := lists.Filter(tests, func(t *test) bool { return !t.isLoaded })
		loaded := lists.Filter(tests, func(t *test) bool { return t.isLoaded })
		s.norms.farSpeed[way] = s.bestLevel(speedsOf(loaded), way.medium, luckySwitches)
		s.norms.speed[way] = max(s.bestLevel(speedsOf(alone), way.medium, luckyPairs), s.norms.farSpeed[way])
	}
	for level := range s.levels() {
		s.norms.capacity = append(s.norms.capacity, s.capacityOf(s.bundles(screened, level)))
	}
}

// scatterOf estimates noise from the distance between each member's two best tests on a tier.
func scatterOf(tests []*test) float64 {
	type reach struct{ member, height int }
	speeds := map[reach][]float64{}
	for _, t := range tests {
		for _, member := range t.ends() {
			own := reach{member, t.height}
			speeds[own] = append(speeds[own], t.speed)
		}
	}
	var distances []float64
	for _, own := range speeds {
		last := len(own) - 1
		if last == 0 {
			continue
		}
		slices.Sort(own)
		distance := own[last] - own[last-1]
		if tests[0].isNetwork && last > 1 {
			// The best may be the only pair within an unknown leaf. Noise would part the next two as well.
			distance = min(distance, 3*(own[last-1]-own[last-2]))
		}
		distances = append(distances, distance)
	}
	if len(distances) == 0 {
		return 0
	}
	// With three to seven tests of normal noise, the lower quartile is about a quarter of a standard deviation.
	slices.Sort(distances)
	return 4 * distances[len(distances)/4]
}

// bestLevel gives the middle of the values that are close to the best, or -Inf if there are none. It looks past a
// share of the very best.
func (s *search) bestLevel(values []float64, medium string, lucky float64) float64 {
	if len(values) == 0 {
		return math.Inf(-1)
	}
	sorted := slices.Sorted(slices.Values(values))
	best := sorted[len(sorted)-1-int(lucky*float64(len(sorted)))]
	firstClose, _ := slices.BinarySearch(sorted, best-max(s.threshold, min(3*s.norms.scatter[medium], math.Ln2)))
	return stats.Median(sorted[firstClose:])
}

// capacityOf gives the logarithm of the most that healthy uplinks carry, or +Inf if none were loaded. A job may hold
// only a few hosts of most switches, so the fullest are also looked at by themselves.
func (s *search) capacityOf(bundles []bundle) float64 {
	if len(bundles) == 0 {
		return math.Inf(1)
	}
	var all, ofFullest []float64
	for _, b := range bundles {
		all = append(all, b.total())
	}
	for _, b := range fullest(bundles) {
		ofFullest = append(ofFullest, b.total())
	}
	medium := bundles[0][0].medium
	return max(s.bestLevel(all, medium, luckySwitches), s.bestLevel(ofFullest, medium, luckySwitches))
}

// doubtMargin is the shortfall that is worth a retest. However noisy the machine, half the speed of the others is.
func (s *search) doubtMargin(medium string) float64 {
	return max(s.threshold/2, min(s.norms.scatter[medium], math.Ln2))
}

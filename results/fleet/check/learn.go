package check

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"ncclbench/results"
	"ncclbench/results/fleet"
	"ncclbench/results/fleet/internal/peers"
	"ncclbench/results/stats"
	"ncclbench/results/units"
)

// noiseSigmas is how many standard deviations a limit lies above the median time. A run has dozens of measurements,
// and all of them must hold.
const noiseSigmas = 4

// Learn writes a file of limits for every size that the runs have. Each allows for the noise among the runs, and then
// has a margin to spare: 0.1 allows 10% more time. A run that is much slower than the others, or too slow for its
// links, sets no limit, and leftOut has a sentence for it. Learn refuses to learn from a faulty run.
func Learn(runs *fleet.Fleet, margin float64) (text string, leftOut []string, err error) {
	var sweeps []*sweep
	for _, r := range runs.Runs {
		if r.Faulty() {
			return "", nil, fmt.Errorf("%s is no good run to learn from: %s", r.File, r.Fault())
		}
		sweeps = append(sweeps, sweepsOf(r)...)
	}
	measured := runs.Measured()
	hasKernel := slices.ContainsFunc(measured, func(r *fleet.Run) bool { return r.Kernel() != "" })
	// A limit names its scale, any kernel, and any other fact in which the runs differ.
	facts := slices.DeleteFunc(append(runs.MustAgree(), "gpu"), func(fact string) bool {
		isNeeded := fact == "ranks" || fact == "hosts" || fact == fleet.KernelFact && hasKernel
		return fact == "collective" || !isNeeded && fleet.CountDistinct(measured, fact) < 2
	})
	var body strings.Builder
	for _, group := range likeSweeps(sweeps) {
		normal, tooLow := withoutTooLow(group)
		leftOut = append(leftOut, tooLow...)
		if normal == nil {
			// The user may know of a reason, and can turn the limits on.
			var limits strings.Builder
			writeLimits(&limits, group, facts, margin)
			body.WriteString(strings.ReplaceAll(strings.TrimRight(limits.String(), "\n"), "\n", "\n# too low: ") + "\n")
			continue
		}
		like, unlike := withoutUnlike(normal)
		leftOut = append(leftOut, unlike...)
		writeLimits(&body, like, facts, margin)
	}
	text = fmt.Sprintf("# Limits for \"ncclbench check\": the worst of %s or their noise, and %.4g%% to spare.\n",
		units.Count(len(measured), "run"), 100*margin)
	for _, sentence := range leftOut {
		text += "# " + results.Plain(sentence) + "\n"
	}
	text += body.String()
	if len(text) > maxFileBytes || strings.Count(text, "\n") > maxLimits {
		return "", nil, errors.New("these runs have more sizes than a file of limits can hold")
	}
	return text, leftOut, nil
}

// slowest has a point for each size, in order. Its time is the longest of any placement and cycle, as limits take it.
func (s *sweep) slowest() []fleet.Point {
	longest := map[int64]float32{}
	for _, p := range s.points {
		longest[p.Size] = max(longest[p.Size], p.SlowestUs)
	}
	points := slices.Clone(s.best)
	for i := range points {
		p := &points[i]
		p.BusBW *= p.TimeUs / longest[p.Size]
		p.TimeUs = longest[p.Size]
	}
	return points
}

// withoutTooLow keeps the sweeps whose best figure does not fail for their links, and has a sentence for each other.
func withoutTooLow(group []*sweep) (normal []*sweep, tooLow []string) {
	for _, s := range group {
		if c := s.checkBandwidth(NICs{}); s.isTooLow {
			tooLow = append(tooLow, fmt.Sprintf("%s is left out: %s", s.run.File, c.Evidence))
		} else {
			normal = append(normal, s)
		}
	}
	return normal, tooLow
}

// withoutUnlike keeps the sweeps that are no slower than their peers, and has a sentence for each of the others. If
// every sweep is slow somewhere, that is their noise, and all are kept.
func withoutUnlike(group []*sweep) (like []*sweep, unlike []string) {
	curves := make([][]fleet.Point, len(group))
	for i, s := range group {
		curves[i] = s.slowest()
	}
	std := peers.StandardOf(group[0].run, curves)
	for i, s := range group {
		if slow := std.SlowStretch(curves[i]); !slow.IsSlow() {
			like = append(like, s)
		} else {
			unlike = append(unlike, fmt.Sprintf("%s is left out: its %s is not like the others, and takes %s",
				s.run.File, s.newCheck("").Collective, slow))
		}
	}
	if like == nil {
		return group, nil
	}
	return like, unlike
}

// writeLimits writes a limit for each size of some like sweeps.
func writeLimits(text *strings.Builder, group []*sweep, facts []string, margin float64) {
	first := group[0]
	bySize := map[int64][]fleet.Point{}
	for _, s := range group {
		for _, p := range s.slowest() {
			bySize[p.Size] = append(bySize[p.Size], p)
		}
	}
	// A floor that was learnt on one model must not clear another.
	fmt.Fprintf(text, "\nwhere %s\n", asCondition("gpu="+cmp.Or(first.run.Facts["gpu"], "*")))
	collective := cmp.Or(first.run.Facts["collective"], "*")
	conditions := conditionsOf(first, facts)
	noise := noiseByBand(bySize)
	for _, size := range slices.Backward(slices.Sorted(maps.Keys(bySize))) {
		points := bySize[size]
		if 2*len(points) <= len(group) {
			// The others would not be covered, so the limit is there for the user to turn on.
			fmt.Fprintf(text, "# only in %d of %d runs: ", len(points), len(group))
		}
		us := math.Exp(stats.Median(logTimes(points))+noise[bandOf(size)]) * (1 + margin)
		fmt.Fprintf(text, "%s %10s  %s  %s\n", collective, units.ExactBytes(size), conditions, boundOf(points, us))
	}
}

// bandOf is the same for sizes that have the same sort of noise.
func bandOf(size int64) int {
	band, _ := slices.BinarySearch([]int64{fleet.SmallUpTo, fleet.BandwidthFrom - 1}, size)
	return band
}

func logTimes(points []fleet.Point) []float64 {
	logs := make([]float64, len(points))
	for i, p := range points {
		logs[i] = math.Log(float64(p.TimeUs))
	}
	return logs
}

// noiseByBand gives the logarithm of the factor by which a time may exceed its median. A spike that one size had
// could as well have hit its neighbours, so the sizes of a band share theirs.
func noiseByBand(bySize map[int64][]fleet.Point) map[int]float64 {
	noise, squares, freedom := map[int]float64{}, map[int]float64{}, map[int]float64{}
	for _, size := range slices.Sorted(maps.Keys(bySize)) {
		band, logs := bandOf(size), logTimes(bySize[size])
		noise[band] = max(noise[band], slices.Max(logs)-stats.Median(logs))
		mean := stats.Mean(logs)
		for _, value := range logs {
			squares[band] += (value - mean) * (value - mean)
		}
		freedom[band] += float64(len(logs) - 1)
	}
	for band := range noise {
		noise[band] = max(noise[band], noiseSigmas*math.Sqrt(squares[band]/max(freedom[band], 1)))
	}
	return noise
}

// boundOf allows the points of one size a time. The bound is on the bandwidth of a large message, unless two decimals
// are too few for that. It is rounded so as to loosen it.
func boundOf(points []fleet.Point, us float64) string {
	busBW := math.Inf(1)
	for _, p := range points {
		busBW = min(busBW, float64(p.BusBW*p.TimeUs)/us)
	}
	if points[0].Size >= fleet.LargeFrom && busBW >= 1 {
		return fmt.Sprintf("busbw >= %.2f", math.Floor(100*busBW)/100)
	}
	return fmt.Sprintf("time <= %.2fus", math.Ceil(100*us)/100)
}

// conditionsOf writes the conditions that choose the sweeps like one: its values of the facts, and its operation.
func conditionsOf(s *sweep, facts []string) string {
	var words []string
	for _, fact := range facts {
		if value := s.run.Facts[fact]; value != "" {
			words = append(words, fact+"="+value)
		}
	}
	words = append(words, "type="+s.operation.Type, "redop="+cmp.Or(s.operation.Op, "none"))
	if s.operation.Root >= 0 {
		words = append(words, fmt.Sprint("root=", s.operation.Root))
	}
	for i, word := range words {
		words[i] = asCondition(word)
	}
	return strings.Join(words, " ")
}

// toWildcard replaces a space, which would end a condition, and a #, which would end its line.
var toWildcard = strings.NewReplacer(" ", "?", "#", "?")

func asCondition(word string) string { return toWildcard.Replace(results.Plain(word)) }

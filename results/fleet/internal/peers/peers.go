// Package peers finds the runs that are slower than like runs on other machines. check and survey both go by it, so
// that they cannot disagree on a host.
package peers

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"ncclbench/results"
	"ncclbench/results/fleet"
	"ncclbench/results/stats"
	"ncclbench/results/units"
)

// A run is slow at a size if it takes this many times as long as its peers, unless they differ more among themselves.
const (
	smallTolerance  = 1.5
	middleTolerance = 1.25
	largeTolerance  = 1.1
	// standInTolerance is for the CPU backend and shared GPUs, whose times depend on the host's scheduler.
	standInTolerance = 3
)

// Where hosts lie in the network makes healthy jobs differ, so jobs across hosts get more steps of tolerance.
const (
	networkSteps = 2
	// From manyJobs on, the jobs themselves show how much they differ.
	manyJobs, manyJobsSteps = 8, 1.5
)

const (
	// spreadsOfTolerance times the spread of the faster half of the peers is about five standard deviations of all.
	spreadsOfTolerance = 8
	// It takes peersForNoise to measure that spread. Peers that are far apart are no reason to allow just anything, so
	// noise widens a tolerance by a factor of at most mostWidening.
	peersForNoise = 6
	mostWidening  = 1.2
	// slowNeighbours sizes in a row make a run slow. So does one size that is slow by as many tolerances.
	slowNeighbours = 3
	// Those sizes must together exceed their tolerance by leastSurplus of it, since noise can lift a few just over it.
	leastSurplus = 0.75
	// lowerQuartile of the peers' times sets the standard, so that slow hosts show even if they are the majority.
	lowerQuartile = 0.25
	// placementSteps of tolerance are for one placement alone, which is noisier than the faster of two.
	placementSteps = 2
	// nearSteps of tolerance make a run nearly slow.
	nearSteps = 0.6
)

// Machine is the same for runs on the same hosts. A log that does not tell its host is a machine of its own.
func Machine(r *fleet.Run) string {
	host := r.Facts["host"]
	if name := units.ShortHost(host); name == "" || name == "localhost" {
		return cmp.Or(r.File, host)
	}
	return host
}

// A Stretch is neighbouring sizes at which a run is slow. It is zero if there are none.
type Stretch struct {
	From, To int64
	// Factor is the run's time over that of its peers.
	Factor float64
	// Placement is set if only one is slow.
	Placement string
}

// IsSlow is false of the zero Stretch.
func (s Stretch) IsSlow() bool { return s.Factor > 0 }

// String is as "2.10 times as long at 1-8 GiB".
func (s Stretch) String() string {
	text := fmt.Sprintf("%.2f times as long at %s", s.Factor, units.ByteRange(s.From, s.To))
	if s.Placement != "" {
		text += ", " + s.Placement
	}
	return text
}

// A Standing is how one run fares among its peers.
type Standing struct {
	Stretch
	// IsNearlySlow says that the run is too close to being slow to clear its hosts of another run's slowness.
	IsNearlySlow bool
}

// Compare sets like runs against each other in one operation, and gives the standing of each.
func Compare(runs []*fleet.Run, operation fleet.Operation) []Standing {
	standings := make([]Standing, len(runs))
	for _, placement := range []string{"", results.OutOfPlace, results.InPlace} {
		curves := make([][]fleet.Point, len(runs))
		for i, r := range runs {
			curves[i] = r.Fastest(operation, placement)
		}
		std := StandardOf(runs[0], curves)
		for i, points := range curves {
			switch {
			case placement == "":
				standings[i] = Standing{std.SlowStretch(points), std.stretchBeyond(nearSteps, points).IsSlow()}
			case !standings[i].IsSlow():
				// One measurement may have stalled, so it takes two sizes where there are two.
				if found := std.stretchBeyond(placementSteps, points); found.From < found.To || len(points) == 1 {
					found.Placement = placement
					standings[i].Stretch = found
				}
			}
		}
	}
	return standings
}

// A Standard is what like runs take at each size.
type Standard map[int64]usual

// A usual is the standard at one size.
type usual struct {
	// logUs is the logarithm of the time, and logTolerance that of the factor by which a run may exceed it.
	logUs, logTolerance float64
	// runs counts those that have the size.
	runs int
}

// StandardOf makes the standard of runs that are like one. Each curve has a point for each size of a run.
func StandardOf(like *fleet.Run, curves [][]fleet.Point) Standard {
	logs := map[int64][]float64{}
	for _, points := range curves {
		for _, p := range points {
			logs[p.Size] = append(logs[p.Size], math.Log(float64(p.TimeUs)))
		}
	}
	std := Standard{}
	for size, values := range logs {
		slices.Sort(values)
		tolerance := leastLogTolerance(like, size, len(values))
		if len(values) >= peersForNoise {
			noise := spreadsOfTolerance * stats.Spread(values[:len(values)/2])
			tolerance = min(max(tolerance, noise), tolerance+math.Log(mostWidening))
		}
		std[size] = usual{values[int(lowerQuartile*float64(len(values)-1))], tolerance, len(values)}
	}
	return std
}

func leastLogTolerance(r *fleet.Run, size int64, runs int) float64 {
	tolerance := largeTolerance
	switch {
	case r.Facts["backend"] == results.BackendHost || r.Facts["shared-gpu"] == "yes" || r.RepeatsGPU:
		return math.Log(standInTolerance)
	case size <= fleet.SmallUpTo:
		tolerance = smallTolerance
	case size < fleet.BandwidthFrom:
		tolerance = middleTolerance
	}
	switch {
	case r.Number("hosts") <= 1:
		return math.Log(tolerance)
	case runs >= manyJobs:
		return manyJobsSteps * math.Log(tolerance)
	}
	return networkSteps * math.Log(tolerance)
}

// SlowStretch gives the sizes at which a curve is slowest against the standard, if any is slow enough to count.
func (std Standard) SlowStretch(points []fleet.Point) Stretch { return std.stretchBeyond(1, points) }

// stretchBeyond is SlowStretch with so many steps of tolerance.
func (std Standard) stretchBeyond(steps float64, points []fleet.Point) (slowest Stretch) {
	points = slices.DeleteFunc(slices.Clone(points), func(p fleet.Point) bool { return std[p.Size].runs < 2 })
	var worst float64
	for from := 0; from < len(points); from++ {
		var excesses []float64
		isFarOut := false
		// surplus sums up by how many tolerances the sizes exceed theirs.
		var surplus float64
		for _, p := range points[from:] {
			excess, tolerance := math.Log(float64(p.TimeUs))-std[p.Size].logUs, steps*std[p.Size].logTolerance
			if excess <= tolerance {
				break
			}
			excesses = append(excesses, excess)
			surplus += excess/tolerance - 1
			isFarOut = isFarOut || excess > slowNeighbours*tolerance
		}
		counts := isFarOut || len(excesses) == len(points) || len(excesses) >= slowNeighbours && surplus >= leastSurplus
		if total := stats.Mean(excesses) * float64(len(excesses)); counts && total > worst {
			worst = total
			last := points[from+len(excesses)-1]
			slowest = Stretch{From: points[from].Size, To: last.Size, Factor: math.Exp(stats.Median(excesses))}
		}
		from += len(excesses)
	}
	return slowest
}

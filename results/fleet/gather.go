package fleet

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"unique"

	"ncclbench/results"
	"ncclbench/results/answer"
	"ncclbench/results/internal/curve"
	"ncclbench/results/internal/describe"
	"ncclbench/results/internal/shape"
	"ncclbench/results/kinds"
	"ncclbench/results/stats"
)

// maxTimes bounds the times of one point from which its median is taken, since a run may cycle for days.
const maxTimes = 255

// maxGaps bounds the gaps of such a run.
const maxGaps = 1024

// A gatherer reduces the rows of one run to points, as they arrive.
type gatherer struct {
	header results.Run
	kind   kinds.Kind
	// alone says that each rank is in a group of its own, so that an operation in place moves no data.
	alone  bool
	checks describe.Checks
	// points has the figures of each point's first measurement, and times the times of all, in microseconds.
	points []Point
	times  [][]float64
	// index finds a point, by a Point that has only its Curve and its Size.
	index map[Point]int
	// lastSize is that of the latest row.
	lastSize int64
	gaps     []Gap
}

func newGatherer(run *results.Run) *gatherer {
	// Looking for groups of one takes time, and nobody splits a large job so.
	const manyRanks = 64
	return &gatherer{
		header: *run,
		kind:   kinds.Of(run.Kind),
		alone:  describe.RankCount(run) == 1 || len(run.Context.Ranks) < manyRanks && describe.Alone(run),
		index:  map[Point]int{},
	}
}

// isOverSizes reports whether the run's rows are times by message size. A Fleet keeps no other figures.
func (g *gatherer) isOverSizes() bool { return g.kind.Comparable && g.kind.Axis == kinds.Sizes }

func (g *gatherer) add(row results.Row) {
	g.checks.Add(row)
	if gap := (Gap{g.lastSize, row.Size}); g.skipsSizes(gap) && len(g.gaps) < maxGaps {
		g.gaps = append(g.gaps, gap)
	}
	g.lastSize = row.Size
	if !g.isOverSizes() || g.kind.IsDetail(row) {
		return
	}
	operation := operationOf(&g.header, row)
	for placement, m := range row.Placements {
		us := m.Judged()
		if us > 0 && us <= math.MaxFloat32 && results.MovesData(row.Size, placement, g.alone) {
			g.addTime(Point{Curve: unique.Make(Curve{operation, placement}), Size: row.Size}, m)
		}
	}
}

// skipsSizes reports whether two rows in a row are further apart than the sweep's step. Each size may have been rounded
// down, so that every rank has whole blocks of 16 bytes.
func (g *gatherer) skipsSizes(gap Gap) bool {
	s := g.header.Settings
	switch {
	case g.kind.Answer != nil || s.Sizes != nil || gap.After == 0:
		return false
	case s.StepFactor > 1:
		return gap.Before/gap.After/2 >= s.StepFactor
	}
	rounding := 16 * int64(max(1, describe.RankCount(&g.header)))
	return s.StepBytes > 0 && gap.Before-gap.After-rounding > s.StepBytes
}

func operationOf(run *results.Run, row results.Row) Operation {
	return Operation{Type: row.Type, Op: curve.Reduction(run, row), Root: row.Root}
}

// addTime adds a measurement to the point with the curve and the size of at.
func (g *gatherer) addTime(at Point, m *results.Measurement) {
	us := float32(m.Judged())
	i, known := g.index[at]
	if !known {
		i = len(g.points)
		g.index[at] = i
		g.points = append(g.points, Point{
			Curve: at.Curve, Size: at.Size,
			TimeUs: us, FastestUs: us, SlowestUs: us,
			AlgBW: float32(m.AlgBW), BusBW: float32(m.BusBW),
		})
		g.times = append(g.times, nil)
	}
	p := &g.points[i]
	p.FastestUs = min(p.FastestUs, us)
	p.SlowestUs = max(p.SlowestUs, us)
	if len(g.times[i]) < maxTimes {
		g.times[i] = append(g.times[i], m.Judged())
	}
}

// finish makes the Run. end is nil if the records just stopped.
func (g *gatherer) finish(end *results.End) *Run {
	run := &Run{
		File:    g.header.File,
		Start:   g.header.Start,
		Facts:   g.facts(),
		Failure: g.failure(end),
		Wrong:   g.checks.WrongData(end),
		Checked: g.checks.Checked > 0,
		Points:  slices.Clone(g.points), // without the spare capacity
		Gaps:    g.gaps,
		detail:  len(describe.Facts(&g.header)),
	}
	// Releases up to 1.1 saved no start for a run that failed before its first row.
	if run.Start.IsZero() && g.checks.Rows == 0 && end != nil {
		run.Start = end.Time
	}
	record := describe.RecordClaim(end)
	if record.Outcome != answer.Held && describe.Problems(&g.header, end, g.checks) == nil {
		run.Failure = cmp.Or(run.Failure, record.Evidence)
		run.Excused = record.Verdict()
		run.Untested = end != nil && run.Failure == end.Untested
	}
	if g.isOverSizes() && g.checks.Rows == 0 && !run.Faulty() {
		run.Failure = "the run has no row"
	}
	for i := range run.Points {
		p := &run.Points[i]
		median := float32(stats.Median(g.times[i]))
		p.AlgBW = p.AlgBW * p.TimeUs / median
		p.BusBW = p.BusBW * p.TimeUs / median
		p.TimeUs = median
	}
	if ceiling := g.header.Context.Ceiling; ceiling != nil {
		run.Ceiling = *ceiling
	}
	run.DebugLog = g.header.Context.DebugLog
	run.RepeatsGPU = describe.RepeatsGPU(&g.header)
	if ranks := g.header.Context.Ranks; len(ranks) > 0 {
		run.pid = ranks[0].Pid
	}
	return run
}

// defaultFacts are what shape.Facts assumes of a run that tells nothing.
var defaultFacts = shape.Facts(&results.Run{})

func (g *gatherer) facts() map[string]string {
	facts := shape.Facts(&g.header)
	// Of a run that died before its header, the defaults would be a guess.
	if g.checks.Rows == 0 && g.header.Settings.Iters == 0 {
		maps.DeleteFunc(facts, func(name, value string) bool { return value == defaultFacts[name] })
	}
	for name, value := range facts {
		facts[name] = strings.Clone(value) // or it may keep a long line of the log in memory
	}
	return facts
}

// failure says in one line why the run failed, or is empty if it did not.
func (g *gatherer) failure(end *results.End) string {
	if end == nil {
		if cutOff, _ := describe.CutOff(&g.header, g.checks.Rows, g.lastSize); cutOff {
			return describe.Incomplete
		}
		return ""
	}
	failure, _, _ := strings.Cut(end.Failure, "\n")
	if failure == "" && !g.isOverSizes() && !end.Passed() {
		return strings.Join(describe.Problems(&g.header, end, g.checks), "; ")
	}
	return failure
}

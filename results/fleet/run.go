package fleet

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unique"

	"ncclbench/results"
	"ncclbench/results/answer"
	"ncclbench/results/internal/describe"
	"ncclbench/results/internal/shape"
	"ncclbench/results/units"
)

// The bands of message sizes, in bytes. The time of a small message is mostly latency, and that of a large one
// mostly bandwidth.
const (
	SmallUpTo = 64 << 10
	LargeFrom = 1 << 20
	// Under BandwidthFrom bytes NCCL may use a protocol that trades bandwidth for latency.
	BandwidthFrom = 16 << 20
)

// A Run is what a Fleet keeps of one run. It is small, since an archive may have tens of thousands.
type Run struct {
	File string
	// Copies are the other files that hold the same run.
	Copies []string
	// Start is zero if the run does not record it. Package trend fills it in on copies of its own, and sets
	// StartGuessed if the time is only that of the run before.
	Start        time.Time
	StartGuessed bool
	Facts        map[string]string
	// Failure says why the run stopped early, and Wrong how much of its data was wrong. Both are empty for a good run.
	Failure, Wrong string
	// Excused is the run's verdict if all that is wrong with it is a request to stop, a gap in its record or a
	// check that it could not make, which accuses no machine. Otherwise it is empty.
	Excused answer.Verdict
	// Untested says that the Failure is only a check that the run could not make.
	Untested bool
	// Checked says that some of the data was validated.
	Checked bool
	// Points is nil for a run that measured nothing.
	Points []Point
	// Ceiling is the bus bandwidth that the links allow. It is zero if it is not on record.
	Ceiling results.Ceiling
	// DebugLog is nil unless the run is from a log with NCCL's own lines.
	DebugLog *results.DebugLog
	// RepeatsGPU says that several ranks are listed with the same host and GPU.
	RepeatsGPU bool
	// Gaps are where the record lacks sizes that the run's own steps promise.
	Gaps []Gap

	// pid is the first rank's process, which helps to tell two runs from two records of one.
	pid int
	// detail counts the things that the record tells of the run. Of two records, the one with more is kept.
	detail int
}

// A Gap lies between two sizes that were measured.
type Gap struct{ After, Before int64 }

// An Operation is what a collective was called with, but for the size and the buffers.
type Operation struct {
	Type string
	// Op is the reduction, or empty where nothing is reduced.
	Op string
	// Root is -1 for a collective that has none.
	Root int
}

// A Curve is what the points of one line of a chart have in common.
type Curve struct {
	Operation
	Placement string
}

// A Point is one size of a curve. Where a run measured it several times, the figures are those of the median time.
type Point struct {
	Curve unique.Handle[Curve]
	Size  int64
	// FastestUs and SlowestUs are the extremes of the times of which TimeUs is the median.
	TimeUs, FastestUs, SlowestUs float32
	// AlgBW and BusBW are in GB/s.
	AlgBW, BusBW float32
}

// Operation is that of the point's curve.
func (p Point) Operation() Operation { return p.Curve.Value().Operation }

// Fastest has a point for each size of an operation, in order of size: that of one placement, or with none named, that
// of the faster.
func (r *Run) Fastest(operation Operation, placement string) []Point {
	var points []Point
	for _, p := range r.Points {
		if curve := p.Curve.Value(); curve.Operation == operation && (placement == "" || curve.Placement == placement) {
			points = append(points, p)
		}
	}
	slices.SortStableFunc(points, func(a, b Point) int {
		return cmp.Or(cmp.Compare(a.Size, b.Size), cmp.Compare(a.TimeUs, b.TimeUs))
	})
	return slices.CompactFunc(points, func(a, b Point) bool { return a.Size == b.Size })
}

// Measured reports whether the run has any figures.
func (r *Run) Measured() bool { return r.Points != nil }

// Faulty reports whether the run failed, or gave wrong data.
func (r *Run) Faulty() bool { return r.Failure != "" || r.Wrong != "" }

// Fault says what is wrong with a Faulty run.
func (r *Run) Fault() string {
	if r.Wrong != "" {
		return results.WithKernel(r.Kernel(), "wrong data: "+r.Wrong)
	}
	return results.WithKernel(r.Kernel(), r.Failure)
}

// KernelFact is the fact that tells a kernel's runs from those of NCCL's calls.
const KernelFact = shape.KernelFact

// Kernel names the kernel that ran in place of NCCL's calls. It is empty if they ran.
func (r *Run) Kernel() string {
	if r.Facts[KernelFact] == shape.NoKernel {
		return ""
	}
	return r.Facts[KernelFact]
}

// Number gives a fact that is a count, such as "ranks", or 0 if it is unknown.
func (r *Run) Number(fact string) int {
	n, _ := strconv.Atoi(r.Facts[fact]) // an absent fact gives 0
	return n
}

// Key is equal for two runs just if they agree on all of the facts.
func (r *Run) Key(facts []string) string {
	var key strings.Builder
	for _, fact := range facts {
		key.WriteString(r.Facts[fact])
		key.WriteByte(0)
	}
	return key.String()
}

// Name describes the run by some of its facts: "nccl=2.30.7 NCCL_ALGO=Ring". A folder, a file or a variant speaks
// for itself, and has only its value.
func (r *Run) Name(facts []string) string {
	var parts []string
	for _, fact := range facts {
		switch value := r.Facts[fact]; {
		case value == "":
		case IsFolderFact(fact) || fact == "variant" || fact == "file":
			parts = append(parts, value)
		default:
			parts = append(parts, fact+"="+value)
		}
	}
	if parts == nil && facts != nil {
		return "no " + describe.List(facts)
	}
	return cmp.Or(strings.Join(parts, " "), "all runs")
}

// Scale gives the size of the job: "8 ranks on 2 hosts".
func (r *Run) Scale() string {
	text := "? ranks"
	if ranks := r.Number("ranks"); ranks > 0 {
		text = units.Count(ranks, "rank")
	}
	if hosts := r.Number("hosts"); hosts > 1 {
		text += " on " + units.Count(hosts, "host")
	}
	return text
}

// addPathFacts adds the facts of where the run's file lies under root: file, folder, and folder1, folder2 and so on.
func (r *Run) addPathFacts(root string) {
	folder := filepath.Dir(r.File)
	relative, err := filepath.Rel(root, folder)
	if root != "" && err == nil && filepath.IsLocal(relative) {
		folder = relative
	}
	r.Facts["file"] = filepath.Base(r.File)
	if folder == "." {
		return
	}
	r.Facts["folder"] = folder
	for depth, name := range strings.Split(strings.Trim(folder, "/"), "/") {
		r.Facts[fmt.Sprint("folder", depth+1)] = name
	}
}

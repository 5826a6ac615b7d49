// Package describe puts runs and their parts into words, so that tables,
// exports, comparisons and reports say the same thing in the same way.
package describe

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"ncclbench/results"
	"ncclbench/results/units"
)

// Incomplete is said of a run that has no End.
const Incomplete = "the run is incomplete: its record stops before the end"

// CutOff tells whether a run with no End stopped early. Another program's table may merely have been pasted without
// its footer, so known is false if nothing says how far the sweep was to go. lastSize is that of its last row.
func CutOff(run *results.Run, rows int, lastSize int64) (cutOff, known bool) {
	// Our own runs always write an end, unless they are killed.
	if run.Context.Tool == "ncclbench" || rows == 0 {
		return true, true
	}
	s := run.Settings
	nextSize := max(lastSize*s.StepFactor, lastSize+s.StepBytes)
	return s.MaxBytes > 0 && nextSize <= s.MaxBytes, s.MaxBytes > 0
}

// Collective names a collective that may be unknown.
func Collective(name string) string { return cmp.Or(name, "unknown collective") }

// RankCount is the size of the run's job, or 0 if that is unknown.
func RankCount(run *results.Run) int { return max(run.Context.RankCount, len(run.Context.Ranks)) }

// GroupCount is how many groups the run's job is split into, or 0 if its ranks are not listed.
func GroupCount(run *results.Run) int {
	groups := map[int]bool{}
	for _, rank := range run.Context.Ranks {
		groups[rank.Group] = true
	}
	return len(groups)
}

// Alone reports whether no rank of the run has a peer.
func Alone(run *results.Run) bool { return RankCount(run) == max(1, GroupCount(run)) }

// RepeatsGPU reports whether several ranks are listed with the same host and GPU. Either they share it, or their hosts
// have the same name.
func RepeatsGPU(run *results.Run) bool {
	seen := map[results.Rank]bool{}
	for _, r := range run.Context.Ranks {
		gpu := results.Rank{Host: r.Host, Device: r.Device, BusID: r.BusID, UUID: r.UUID}
		// Old logs give only the bus. Machines that tell their GPUs apart by the PCI domain have them all on bus 0 or 1.
		tellsGPU := r.BusID != "" && r.BusID != "0x00" && r.BusID != "0x01"
		if r.Host != "" && tellsGPU && seen[gpu] {
			return true
		}
		seen[gpu] = true
	}
	return false
}

// BusFactor bounds a row's busbw/algbw, given that each may have been rounded for printing.
func BusFactor(row results.Row) (low, high float64) {
	for _, m := range row.Placements {
		slack := func(x float64) float64 { return max(0.005, x*5e-5) }
		if a, b := m.AlgBW, m.BusBW; a > slack(a) {
			return (b - slack(b)) / (a + slack(a)), (b + slack(b)) / (a - slack(a))
		}
	}
	return 0, math.Inf(1)
}

// Insert adds text to a sorted set.
func Insert(set []string, text string) []string {
	if i, found := slices.BinarySearch(set, text); !found {
		return slices.Insert(set, i, text)
	}
	return set
}

// List joins items, and cuts a long list short.
func List(items []string) string { return units.Abridge(items, 8) }

// Problems says what went wrong in a run, given its End or nil. A run with none has not passed yet: RunClaim says
// whether it was finished, saved whole and checked.
func Problems(run *results.Run, end *results.End, checks Checks) []string {
	var problems []string
	switch {
	case end == nil && run.Kind == results.KindSweep: // no more is left of a crash in most logs
		problems = append(problems, Incomplete)
	case end == nil || end.WasStopped():
	case end.Failure != "":
		problems = append(problems, results.WithKernel(run.Settings.Kernel, "the run failed: "+end.Failure))
	case end.Checkup != nil:
		for _, finding := range end.Checkup.Findings {
			if finding.Status == results.StatusFailure {
				firstLine, _, _ := strings.Cut(finding.String(), "\n")
				problems = append(problems, firstLine)
			}
		}
	case checks.Rows == 0 && end.Damage == "":
		problems = append(problems, "the run has no row")
	}
	// The suspects of locate tell of its wrong data.
	if wrong := checks.WrongData(end); wrong != "" && (end == nil || end.Suspects == nil) {
		problems = append(problems, results.WithKernel(run.Settings.Kernel, "wrong data: "+wrong))
	}
	if end == nil {
		return problems
	}
	if end.BelowFloor() {
		problems = append(problems, fmt.Sprintf(
			"the average bus bandwidth, %s GB/s, is under 90%% of NCCL_TESTS_MIN_BW=%g",
			units.Figure(end.AvgBusBW), end.MinAvgBusBW))
	}
	if end.Unrepeatable > 0 {
		problems = append(problems, units.Count(end.Unrepeatable, "sum")+" differed between repeats or between ranks")
	}
	for _, limit := range end.Limits {
		if !limit.Held {
			problems = append(problems, fmt.Sprintf("%s was missed: %s", limit.Rule, limit.Worst))
		}
	}
	return append(problems, Suspects(run, end.Suspects)...)
}

// Pair names the two members of a test by locate.
func Pair(plan *results.Pairs, p results.Pair) string {
	return plan.MemberName(p.A) + " and " + plan.MemberName(p.B)
}

// Disturbances lists what happened to any GPU during a row. Each phrase completes "a GPU was ...".
func Disturbances(row results.Row) []string {
	var phrases []string
	for _, t := range row.Telemetry {
		for _, phrase := range t.Disturbances() {
			phrases = Insert(phrases, phrase)
		}
	}
	return phrases
}

// Caveats are the facts of a context that change what every figure means.
func Caveats(c results.Context) []string {
	var notes []string
	if c.Backend == results.BackendHost {
		notes = append(notes, "the host backend uses CPUs: it does not measure NCCL or any GPU")
	}
	if c.SharedGPU {
		notes = append(notes, "ranks share a GPU, so the figures measure no interconnect")
	}
	if c.Injected != "" {
		notes = append(notes, fmt.Sprintf("a fault is injected deliberately (--inject %s)", c.Injected))
	}
	return notes
}

// Precision says how well a measurement's time is known, or is empty if it was timed once.
func Precision(m *results.Measurement) string {
	if m.Interval == nil {
		return ""
	}
	text := fmt.Sprintf("+-%.2f%% after %s", m.Margin(), units.Count(len(m.SamplesUs), "sample"))
	if !m.Interval.Reached {
		text += ", short of the precision asked for"
	}
	return text
}

// Suspects has a line for each member or link that locate blames.
func Suspects(run *results.Run, suspects []results.Suspect) (lines []string) {
	for _, suspect := range suspects {
		lines = append(lines, fmt.Sprintf("suspect: %s: %s", run.Pairs.NameOf(suspect), suspect.Reason))
	}
	return lines
}

// Machine says on what a run was measured: "8 ranks of 1 host with NCCL 2.30.7 (path)".
func Machine(run *results.Run) string {
	hosts := map[string]bool{}
	for _, r := range run.Context.Ranks {
		hosts[r.Host] = true
	}
	text := units.Count(RankCount(run), "rank") + " of " + units.Count(len(hosts), "host")
	if nccl := run.Context.NCCL; nccl.Version != 0 {
		text += fmt.Sprintf(" with NCCL %v (%s)", nccl.Version, nccl.Path)
	}
	return text
}

// Notes has all that a reader must know of a run. end is nil if it was cut off.
func Notes(run *results.Run, end *results.End) []string {
	return slices.Concat(Caveats(run.Context), run.Notes, cmp.Or(end, &results.End{}).Notes)
}

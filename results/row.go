package results

import (
	"fmt"
	"time"
)

// A Row is one message size, measured out of place and in place.
type Row struct {
	// Size is the real total in bytes after rounding. Small sizes round to the
	// same value, so it is not a unique key.
	Size  int64  `json:"size"`
	Count int64  `json:"count"`
	Type  string `json:"type"`
	// Op is "none" where nothing is reduced, and empty for hypercube.
	Op string `json:"redop"`
	// Root is -1 for a collective that has none.
	Root int `json:"root"`
	// Cycle counts the repetitions of the sweep from 0.
	Cycle int       `json:"cycle,omitempty"`
	Time  time.Time `json:"time,omitzero"`
	// Either placement may be nil in an imported log, or for a pair that did not finish.
	OutOfPlace *Measurement `json:"out_of_place,omitempty"`
	InPlace    *Measurement `json:"in_place,omitempty"`

	Algo      *Algo       `json:"algo,omitempty"`
	Telemetry []Telemetry `json:"telemetry,omitempty"`
	// Traffic is what each rank sent and received, where ranks differ (alltoallv).
	Traffic *Traffic `json:"traffic,omitempty"`
	// Pair is set on the rows of locate.
	Pair *Pair `json:"pair,omitempty"`
	// Stretch is set on the rows of a burn.
	Stretch *Stretch `json:"stretch,omitempty"`
	// Standing is set on the rows of a search.
	Standing Standing `json:"standing,omitempty"`
	// Part is set on the rows that break a replay's step down. The step's own row counts their checks too.
	Part *Part `json:"part,omitempty"`
	// Stage is set on the rows of a life cycle.
	Stage *Stage `json:"stage,omitempty"`
}

// The two placements, as every output format spells them.
const (
	OutOfPlace = "out-of-place"
	InPlace    = "in-place"
)

// Placements yields the measurements that the row has, out of place first.
func (r Row) Placements(yield func(placement string, m *Measurement) bool) {
	if r.OutOfPlace != nil && !yield(OutOfPlace, r.OutOfPlace) {
		return
	}
	if r.InPlace != nil {
		yield(InPlace, r.InPlace)
	}
}

// Unchecked is the Wrong of a measurement that was not validated; tables print N/A.
const Unchecked = -1

// A Measurement is one timed batch and its validation. Times are microseconds
// for one operation, and bandwidths are GB/s (10^9 bytes).
type Measurement struct {
	TimeUs float64 `json:"time_us"`
	// CPUTimeUs is the part of TimeUs that the host spent enqueueing.
	CPUTimeUs float64 `json:"cpu_time_us,omitempty"`
	AlgBW     float64 `json:"algbw"`
	BusBW     float64 `json:"busbw"`
	// Wrong counts wrong elements over all ranks and checked operations, or is Unchecked.
	Wrong      int64      `json:"wrong"`
	Operations Operations `json:"operations,omitzero"`
	// Mismatches locates the first few wrong results.
	Mismatches []Mismatch `json:"mismatches,omitempty"`
	// RanksDiffer says that the ranks got different bits from a sum that rounds. Wrong counts that as one element.
	RanksDiffer bool `json:"ranks_differ,omitempty"`
	// RankTimesUs is indexed by rank. Ranks driven by one thread share its time.
	RankTimesUs []float64 `json:"rank_times_us,omitempty"`
	// IterTimesUs holds, for each process, the time of each iteration (-I 1).
	IterTimesUs [][]float64 `json:"iter_times_us,omitempty"`
	// Groups has each group's own figures when the job is split.
	Groups []GroupFigures `json:"groups,omitempty"`
	// With Settings.Precision the batch is repeated. SamplesUs has its times in
	// order, and TimeUs and each rank's time are medians.
	SamplesUs []float64 `json:"samples_us,omitempty"`
	Interval  *Interval `json:"interval,omitempty"`
	Beside    *Beside   `json:"beside,omitempty"`
}

// Operations counts those that ran for a measurement, without the warm-up, and
// those whose results were checked. It is zero where that is not known.
type Operations struct {
	Ran     int64 `json:"ran"`
	Checked int64 `json:"checked"`
}

// An Interval is the 95% confidence interval of a median time.
type Interval struct {
	LowUs  float64 `json:"low_us"`
	HighUs float64 `json:"high_us"`
	// Reached says that it is as narrow as was asked. If not, the time for it ran out.
	Reached bool `json:"reached"`
}

// Margin is how far the further end of the Interval lies from the time, in percent; 0 if there is none.
func (m *Measurement) Margin() float64 {
	if m.Interval == nil || m.TimeUs <= 0 {
		return 0
	}
	return 100 * max(m.TimeUs-m.Interval.LowUs, m.Interval.HighUs-m.TimeUs) / m.TimeUs
}

// MovesData is false where a time is only that of an empty call: for 0 bytes, and
// in place on a rank that is alone. Such a time decides nothing and meets no limit.
func MovesData(size int64, placement string, alone bool) bool {
	return size > 0 && (placement != InPlace || !alone)
}

// GroupFigures are one group's share of a Measurement.
type GroupFigures struct {
	Group  int     `json:"group"`
	Ranks  int     `json:"ranks"`
	Size   int64   `json:"size"`
	TimeUs float64 `json:"time_us"`
	BusBW  float64 `json:"busbw"`
	Wrong  int64   `json:"wrong"`
}

// A Mismatch is the first wrong element that one rank found after one operation.
type Mismatch struct {
	Rank int `json:"rank"`
	// Region is "output", "input", "guard before the output" or "guard after the output".
	Region string `json:"region"`
	// Index counts elements from the start of the region.
	Index int64  `json:"index"`
	Want  string `json:"want"`
	Got   string `json:"got"`
	// Flipped has the bits in which they differ: "0x00400000".
	Flipped string `json:"flipped,omitempty"`
	// Wrong counts all of this rank's wrong elements.
	Wrong int64 `json:"wrong"`
	// Operation counts from 1 in the Batch. Both are empty where they are not known.
	Batch     string `json:"batch,omitempty"`
	Operation int64  `json:"operation,omitempty"`
	// Call says what that operation is, in a replay.
	Call string `json:"call,omitempty"`
}

// The batches of a measurement.
const (
	TimedBatch = "timed"
	CheckBatch = "check"
	// The rest test a kernel's barriers: one rank starts late, one is slowed down inside the kernel, or several
	// operations follow each other on the same memory.
	LateBatch       = "late"
	SlowedBatch     = "slowed"
	BackToBackBatch = "back-to-back"
)

// Element says what is wrong: "element 7 of its output should be 2, and is 3".
func (m Mismatch) Element() string {
	return fmt.Sprintf("element %d of its %s should be %s, and is %s", m.Index, m.Region, m.Want, m.Got)
}

// Origin is ", in operation 3 of the timed batch", or empty if that is not known.
func (m Mismatch) Origin() string {
	if m.Call != "" {
		return fmt.Sprintf(", in operation %d of the step, the %s", m.Operation, m.Call)
	}
	switch m.Batch {
	case "":
		return ""
	case LateBatch:
		return ", with one rank starting late"
	case SlowedBatch:
		return ", with one rank slowed down"
	}
	return fmt.Sprintf(", in operation %d of the %s batch", m.Operation, m.Batch)
}

// Suggests names the fault of a kernel that the mismatch's batch is there to show, and is empty for any other batch.
// In a sweep, the kernel has passed the same operation with its ranks in step.
func (m Mismatch) Suggests() string {
	return map[string]string{
		LateBatch:       "a missing opening barrier",
		SlowedBatch:     "a missing closing barrier",
		BackToBackBatch: "a race between one launch and the next",
	}[m.Batch]
}

// Traffic gives the bytes that each rank moves in one operation, indexed by rank.
type Traffic struct {
	// Pattern describes where the amounts come from.
	Pattern  string  `json:"pattern"`
	Sent     []int64 `json:"sent"`
	Received []int64 `json:"received"`
}

// Algo is how NCCL chose to run a row's operation.
type Algo struct {
	Algorithm string `json:"algorithm"` // "RING"
	Protocol  string `json:"protocol"`  // "LL128"
	Channels  int    `json:"channels,omitempty"`
	Warps     int    `json:"warps,omitempty"`
	// Sync is how the copy engines synchronise: "MC" by multicast, or "UC".
	Sync string `json:"sync,omitempty"`
	// NetChunk is in bytes. Only nccl-tests' own results have it.
	NetChunk int `json:"net_chunk,omitempty"`
}

// The Algorithms that are none of NCCL's rings and trees. The Protocol of Symmetric names its kernel.
const (
	Symmetric    = "SYMMETRIC"
	CopyEngine   = "COPY_ENGINE"
	PointToPoint = "P2P"
)

// Telemetry is the state of one rank's GPU around one row, read outside the
// timed batches. A reading that the GPU does not offer is 0.
type Telemetry struct {
	Rank         int     `json:"rank"`
	SMClockMHz   int     `json:"sm_clock_mhz,omitempty"`
	MemClockMHz  int     `json:"mem_clock_mhz,omitempty"`
	TemperatureC int     `json:"temperature_c,omitempty"`
	PowerW       float64 `json:"power_w,omitempty"`
	// Throttled lists the reasons for lowered clocks, other than being idle.
	Throttled []string `json:"throttled,omitempty"`
	// OtherProcesses counts the processes on the GPU that are not of this job.
	OtherProcesses int `json:"other_processes,omitempty"`
	// The error counts are the increase while the row was measured.
	ECCErrors    int64 `json:"ecc_errors,omitempty"`
	PCIeReplays  int64 `json:"pcie_replays,omitempty"`
	NVLinkErrors int64 `json:"nvlink_errors,omitempty"`
	// NICs are those of the whole host, on its first rank, in a job of several hosts.
	NICs []NIC `json:"nics,omitempty"`
}

// The reasons for lowered clocks that tell of a fault. The others, such as a power cap, are normal under load.
const (
	HardwareSlowdown = "hardware slowdown"
	ThermalSlowdown  = "temperature"
	PowerBrake       = "power brake"
)

// SlowdownAdvice says what to do about a GPU that has Slowdowns.
const SlowdownAdvice = "check its cooling and its power supply (nvidia-smi -q -d PERFORMANCE,TEMPERATURE)"

// Slowdowns picks, of a GPU's reasons for lowered clocks, those that tell of a fault.
func Slowdowns(throttled []string) (faults []string) {
	for _, reason := range throttled {
		if reason == HardwareSlowdown || reason == ThermalSlowdown || reason == PowerBrake {
			faults = append(faults, reason)
		}
	}
	return faults
}

// Disturbances says what, if anything, makes the row's figures doubtful. Each
// phrase completes "the GPU was ...".
func (t Telemetry) Disturbances() []string {
	var found []string
	for _, reason := range t.Throttled {
		found = append(found, "throttled ("+reason+")")
	}
	add := func(happened bool, phrase string) {
		if happened {
			found = append(found, phrase)
		}
	}
	add(t.OtherProcesses > 0, "shared with another process")
	add(t.ECCErrors > 0, "counting ECC errors")
	add(t.PCIeReplays > 0, "counting PCIe replays")
	add(t.NVLinkErrors > 0, "counting NVLink errors")
	return found
}

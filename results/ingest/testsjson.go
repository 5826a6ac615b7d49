package ingest

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"ncclbench/results"
	"ncclbench/results/internal/tuning"
)

// newestTestsJSON is the last known version of the file that nccl-tests' -J writes.
const newestTestsJSON = 4

// testsConfig is the member "config" of nccl-tests' JSON.
type testsConfig struct {
	Threads      int    `json:"nthreads"`
	GPUs         int    `json:"ngpus"`
	MinBytes     int64  `json:"minimum_bytes"`
	MaxBytes     int64  `json:"maximum_bytes"`
	StepFactor   int64  `json:"step_factor"`
	StepBytes    int64  `json:"step_bytes"`
	Warmup       int    `json:"warmup_iters"`
	Iters        int    `json:"iterations"`
	Aggregate    int    `json:"aggregated_iterations"`
	Checks       int    `json:"validation"`
	Graph        int    `json:"graph"`
	Blocking     scalar `json:"blocking_collectives"`
	PerIter      scalar `json:"per_iter_timing"`
	PerIterSkip  int    `json:"per_iter_skip"`
	ParallelInit scalar `json:"parallel_init"`
	Devices      []struct {
		Rank, Group, Pid, Device int
		Host                     string `json:"hostname"`
		BusID                    string `json:"device_hex"`
		Name                     string `json:"device_info"`
	}
}

// apply gives a run its settings and its ranks.
func (c testsConfig) apply(run *results.Run) {
	run.Settings = results.Settings{
		Threads:      c.Threads,
		GPUs:         c.GPUs,
		MinBytes:     c.MinBytes,
		MaxBytes:     c.MaxBytes,
		StepFactor:   c.StepFactor,
		StepBytes:    c.StepBytes,
		Warmup:       c.Warmup,
		Iters:        c.Iters,
		Aggregate:    c.Aggregate,
		Checks:       c.Checks,
		Graph:        c.Graph,
		Average:      results.AverageMean,
		PerIter:      c.PerIter == "true",
		PerIterSkip:  max(0, c.PerIterSkip),
		ParallelInit: c.ParallelInit == "true",
		// The command line alone tells of a kernel.
		Kernel:       run.Settings.Kernel,
		KernelBlocks: run.Settings.KernelBlocks,
	}
	if c.Blocking == "true" {
		run.Settings.Blocking = results.BlockingBarrier
	}
	// Only the first GPU of each process is listed.
	perProcess := max(1, min(c.Threads, maxRanks)) * max(1, min(c.GPUs, maxRanks))
	run.Context.Ranks, run.Context.RankCount = nil, 0
	for _, d := range c.Devices {
		run.Context.Ranks = append(run.Context.Ranks, results.Rank{
			Rank:   d.Rank,
			Group:  d.Group,
			Pid:    d.Pid,
			Host:   d.Host,
			Device: d.Device,
			BusID:  d.BusID,
			Name:   d.Name,
		})
		run.Context.RankCount = max(run.Context.RankCount, fewestRanksWith(min(d.Rank, math.MaxInt32), perProcess))
	}
}

// A testsResult is one row in nccl-tests' JSON. Size is nil if it is missing.
type testsResult struct {
	Size            *int64
	Count           int64
	Type            string
	Op              string `json:"redop"`
	Root            scalar
	OutOfPlace      *testsMeasurement `json:"out_of_place"`
	InPlace         *testsMeasurement `json:"in_place"`
	OutOfPlaceIters testsIterations   `json:"out_of_place_per_iter"`
	InPlaceIters    testsIterations   `json:"in_place_per_iter"`
	Tuning          map[string]scalar
}

// A testsMeasurement is one placement of a row. It has either Time or CPUTime.
type testsMeasurement struct {
	Time    scalar
	CPUTime scalar `json:"cpu_time"`
	AlgBW   scalar `json:"alg_bw"`
	BusBW   scalar `json:"bus_bw"`
	Wrong   scalar `json:"nwrong"`
}

// testsIterations are the times of a placement's single iterations, in microseconds.
type testsIterations struct {
	Times      []float64   `json:"times_us"`
	PerProcess [][]float64 `json:"per_process_max_times_us"`
}

func (r testsResult) row() (row results.Row, err error) {
	if r.Size == nil || *r.Size < 0 || r.OutOfPlace == nil && r.InPlace == nil {
		return row, errors.New("it has no size or no measurement")
	}
	var choice tuning.Cells
	for i, key := range tuning.Keys {
		choice[i] = string(r.Tuning[key])
	}
	row = results.Row{Size: *r.Size, Count: r.Count, Type: r.Type, Op: r.Op, Algo: choice.Algo()}
	if row.Root, err = strconv.Atoi(string(r.Root)); err != nil {
		return row, fmt.Errorf("its root is %.40q", results.MaskSecrets(string(r.Root)))
	}
	if row.OutOfPlace, err = r.OutOfPlace.measurement(row.Size, r.OutOfPlaceIters); err != nil {
		return row, err
	}
	row.InPlace, err = r.InPlace.measurement(row.Size, r.InPlaceIters)
	return row, err
}

// measurement returns nil for a placement that was not measured.
func (given *testsMeasurement) measurement(size int64, iters testsIterations) (*results.Measurement, error) {
	if given == nil {
		return nil, nil
	}
	for _, figure := range []scalar{given.Time + given.CPUTime, given.AlgBW, given.BusBW, cmp.Or(given.Wrong, "0")} {
		if x, ok := parseNumber(string(figure)); !ok || x < 0 {
			return nil, fmt.Errorf("it has %.40q for a figure", results.MaskSecrets(string(figure)))
		}
	}
	m := &results.Measurement{
		TimeUs:      given.Time.figure(),
		CPUTimeUs:   given.CPUTime.figure(),
		AlgBW:       given.AlgBW.figure(),
		BusBW:       given.BusBW.figure(),
		Wrong:       results.Unchecked,
		IterTimesUs: iters.PerProcess,
	}
	// With six decimals, this much bandwidth gives the full time to half a percent.
	if given.Time == "" && m.AlgBW >= 1e-4 {
		m.TimeUs = timeFromAlgBW(size, m.AlgBW)
	}
	if given.Wrong != "" {
		m.Wrong = wrongCount(string(given.Wrong))
	}
	if m.IterTimesUs == nil && iters.Times != nil {
		m.IterTimesUs = [][]float64{iters.Times}
	}
	return m, nil
}

// A scalar is a JSON value as text: nccl-tests quotes some numbers and all booleans.
type scalar string

func (s *scalar) UnmarshalJSON(data []byte) error {
	if string(data) != "null" {
		*s = scalar(strings.TrimSpace(strings.Trim(string(data), `"`)))
	}
	return nil
}

// figure is 0 for anything but a finite number.
func (s scalar) figure() float64 {
	if x, err := strconv.ParseFloat(string(s), 64); err == nil && !math.IsNaN(x) && !math.IsInf(x, 0) {
		return x
	}
	return 0
}

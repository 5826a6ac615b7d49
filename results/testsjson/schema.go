package testsjson

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"ncclbench/results"
	"ncclbench/results/internal/iterstats"
	"ncclbench/results/internal/tuning"
)

// A number has six decimals. JSON has no NaN or infinity, so those are "nan".
type number float64

func (n number) MarshalJSON() ([]byte, error) {
	x := float64(n)
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return []byte(`"nan"`), nil
	}
	return strconv.AppendFloat(nil, x, 'f', 6, 64), nil
}

func numbers(xs []float64) []number {
	out := make([]number, len(xs))
	for i, x := range xs {
		out[i] = number(x)
	}
	return out
}

// head is all that comes before the results.
type head struct {
	Version     int      `json:"version"`
	StartTime   string   `json:"start_time"`
	Args        []string `json:"args"`
	Env         []string `json:"env"`
	NCCLVersion int      `json:"nccl_version"`
	Config      config   `json:"config"`
	// Extra is absent unless the file would otherwise be misread.
	Extra extra `json:"ncclbench,omitzero"`
}

// extra holds what nccl-tests' format has no place for.
type extra struct {
	Backend      string `json:"backend,omitempty"`
	SharedGPU    bool   `json:"shared_gpu,omitempty"`
	Injected     string `json:"injected,omitempty"`
	Kernel       string `json:"kernel,omitempty"`
	KernelBlocks int    `json:"kernel_blocks,omitempty"`
}

type config struct {
	Threads      int      `json:"nthreads"`
	GPUs         int      `json:"ngpus"`
	MinBytes     int64    `json:"minimum_bytes"`
	MaxBytes     int64    `json:"maximum_bytes"`
	StepFactor   *int64   `json:"step_factor,omitempty"`
	StepBytes    *int64   `json:"step_bytes,omitempty"`
	Warmup       int      `json:"warmup_iters"`
	Iters        int      `json:"iterations"`
	Aggregate    int      `json:"aggregated_iterations"`
	Checks       int      `json:"validation"`
	Graph        int      `json:"graph"`
	Blocking     bool     `json:"blocking_collectives,string"`
	PerIter      bool     `json:"per_iter_timing,string"`
	PerIterSkip  int      `json:"per_iter_skip"`
	ParallelInit bool     `json:"parallel_init,string"`
	Devices      []device `json:"devices"`
}

type device struct {
	Rank   int    `json:"rank"`
	Group  int    `json:"group"`
	Pid    int    `json:"pid"`
	Host   string `json:"hostname"`
	Device int    `json:"device"`
	BusID  string `json:"device_hex"`
	Name   string `json:"device_info"`
}

func newHead(run *results.Run) head {
	c, s := run.Context, run.Settings
	h := head{
		Version: 3, StartTime: stamp(run.Start), Args: append([]string{}, c.Args...), Env: []string{},
		NCCLVersion: c.NCCL.Version.Code(),
		Config: config{
			Threads: s.Threads, GPUs: s.GPUs, MinBytes: s.MinBytes, MaxBytes: max(s.MaxBytes, s.RequestedMaxBytes),
			Warmup: s.Warmup, Iters: s.Iters, Aggregate: s.Aggregate, Checks: s.Checks, Graph: s.Graph,
			Blocking: s.Blocking != results.BlockingOff,
			PerIter:  s.PerIter, PerIterSkip: s.PerIterSkip, ParallelInit: s.ParallelInit,
			Devices: []device{},
		},
		Extra: extra{SharedGPU: c.SharedGPU, Injected: c.Injected, Kernel: s.Kernel, KernelBlocks: s.KernelBlocks},
	}
	// Readers take the collective from args[0], which "ncclbench run a,b" does not give.
	if run.Collective != "" && (len(c.Args) == 0 || !strings.HasPrefix(filepath.Base(c.Args[0]), run.Collective+"_perf")) {
		h.Args = slices.Insert(h.Args[min(1, len(h.Args)):], 0, run.Collective+"_perf")
	}
	if s.Tuning {
		h.Version = 4
	}
	if c.Backend == results.BackendHost {
		h.Extra.Backend = c.Backend
	}
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		h.Env = append(h.Env, name+"="+c.Env[name])
	}
	if s.StepFactor > 1 {
		h.Config.StepFactor = &s.StepFactor
	} else {
		h.Config.StepBytes = &s.StepBytes
	}
	for _, r := range c.Ranks {
		if r.Rank%max(1, s.Threads*s.GPUs) == 0 {
			h.Config.Devices = append(h.Config.Devices, device{r.Rank, r.Group, r.Pid, r.Host, r.Device, r.BusID, r.Name})
		}
	}
	return h
}

type result struct {
	Size            int64          `json:"size"`
	Count           int64          `json:"count"`
	Type            string         `json:"type"`
	Op              string         `json:"redop"`
	Root            string         `json:"root"`
	OutOfPlace      *measurement   `json:"out_of_place"`
	OutOfPlaceIters *perIter       `json:"out_of_place_per_iter,omitempty"`
	InPlace         *measurement   `json:"in_place"`
	InPlaceIters    *perIter       `json:"in_place_per_iter,omitempty"`
	Tuning          map[string]any `json:"tuning,omitempty"`
	Iters           int            `json:"actual_iterations"`
	Experiment      string         `json:"experiment_name"`
}

type measurement struct {
	Time    *number `json:"time,omitempty"`
	CPUTime *number `json:"cpu_time,omitempty"`
	AlgBW   number  `json:"alg_bw"`
	BusBW   number  `json:"bus_bw"`
	Wrong   *number `json:"nwrong"`
}

type perIter struct {
	Skipped    int        `json:"skipped_iterations"`
	Min        number     `json:"min_us"`
	Max        number     `json:"max_us"`
	Mean       number     `json:"avg_us"`
	P50        number     `json:"p50_us"`
	P95        number     `json:"p95_us"`
	P99        number     `json:"p99_us"`
	Stdev      number     `json:"stdev_us"`
	CVPercent  number     `json:"cv_pct"`
	Times      []number   `json:"times_us"`
	PerProcess [][]number `json:"per_process_max_times_us,omitempty"`
}

func newResult(row results.Row, s results.Settings) result {
	r := result{
		Size: row.Size, Count: row.Count, Type: row.Type, Op: row.Op, Root: fmt.Sprintf("%6d", row.Root), Iters: s.Iters,
	}
	r.OutOfPlace, r.OutOfPlaceIters = newMeasurement(row.OutOfPlace, s)
	r.InPlace, r.InPlaceIters = newMeasurement(row.InPlace, s)
	if s.Tuning {
		r.Tuning = map[string]any{}
		for i, cell := range tuning.Of(row.Algo) {
			r.Tuning[tuning.Keys[i]] = cell
			if i >= tuning.FirstNumber && cell != tuning.Absent {
				r.Tuning[tuning.Keys[i]] = json.Number(cell)
			}
		}
	}
	return r
}

func newMeasurement(m *results.Measurement, s results.Settings) (*measurement, *perIter) {
	if m == nil {
		return nil, nil
	}
	out := &measurement{AlgBW: number(m.AlgBW), BusBW: number(m.BusBW)}
	if s.CPUTime {
		out.CPUTime = new(number(m.CPUTimeUs))
	} else {
		out.Time = new(number(m.TimeUs))
	}
	if m.Wrong != results.Unchecked {
		out.Wrong = new(number(m.Wrong))
	}
	stats, ok := iterstats.Of(m.IterTimesUs, s.PerIterSkip)
	if !ok {
		return out, nil
	}
	iters := &perIter{
		Skipped: s.PerIterSkip, Min: number(stats.Min), Max: number(stats.Max), Mean: number(stats.Mean),
		P50: number(stats.P50), P95: number(stats.P95), P99: number(stats.P99),
		Stdev: number(stats.Stdev), CVPercent: number(stats.CVPercent), Times: numbers(stats.Times),
	}
	if len(m.IterTimesUs) > 1 {
		for _, times := range m.IterTimesUs {
			iters.PerProcess = append(iters.PerProcess, numbers(times))
		}
	}
	return out, iters
}

// tail is all that comes after the results. A run that failed has no verdicts.
type tail struct {
	OutOfBounds *outOfBounds `json:"out_of_bounds,omitempty"`
	Average     *average     `json:"average_bus_bandwidth,omitempty"`
	// Untested is ncclbench's own.
	Untested string `json:"ncclbench_untested,omitempty"`
	// Errors has one entry, which is empty if all went well.
	Errors  []string `json:"errors"`
	EndTime string   `json:"end_time"`
}

type outOfBounds struct {
	Count int64 `json:"count"`
	Okay  bool  `json:"okay,string"`
}

type average struct {
	Bandwidth number `json:"bandwidth"`
	Okay      string `json:"okay"`
}

func newTail(end results.End) tail {
	t := tail{Untested: end.Untested, Errors: []string{end.Failure}, EndTime: stamp(end.Time)}
	if end.Failure != "" {
		return t
	}
	t.OutOfBounds = &outOfBounds{end.OutOfBounds, end.OutOfBounds == 0}
	t.Average = &average{number(end.AvgBusBW), "unchecked"}
	if end.MinAvgBusBW != 0 {
		t.Average.Okay = strconv.FormatBool(!end.BelowFloor())
	}
	return t
}

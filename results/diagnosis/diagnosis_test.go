package diagnosis_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ncclbench/results/diagnosis"
	"ncclbench/results/diagnosis/diagnosistest"
	"ncclbench/results/export"
	"ncclbench/results/report"
	"ncclbench/results/trace/tracetest"
)

const (
	done    = "completed"
	pending = "scheduled"
)

func diagnose(t testing.TB, paths ...string) *diagnosis.Diagnosis {
	t.Helper()
	set, log := diagnosistest.Read(t, paths...)
	return diagnosis.Diagnose(set, log, diagnosis.Options{})
}

func save(t testing.TB, dir, name string, data []byte) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(dir, name), data, 0o644); err != nil {
		t.Fatal(err)
	}
}

// A job has four ranks, in the default group "0", its twin "1", the halves "2" and "3", and "4" across them.
type job [4]*tracetest.Dump

func newJob(steps int) (j job) {
	for rank := range j {
		j[rank] = &tracetest.Dump{Groups: map[string][]int{"0": {0, 1, 2, 3}, "1": {0, 1, 2, 3}, "2": {0, 1}, "3": {2, 3}, "4": {1, 2}}}
		for range steps {
			j[rank].Add(fmt.Sprint(2+rank/2), "all_reduce", 64, done)
			j[rank].Add("0", "all_reduce", 1024, done)
			j[rank].Add("1", "all_reduce", 8, done)
		}
	}
	return j
}

func (j job) add(group, name, state string, ranks ...int) (last map[string]any) {
	for _, rank := range ranks {
		last = j[rank].Add(group, name, 1024, state)
	}
	return last
}

// batch adds an exchange with both neighbours.
func (j job) batch(state string, ranks ...int) {
	for _, r := range ranks {
		d := j[r]
		seq := d.Add("0", fmt.Sprintf("send %d->%d", r, (r+1)%4), 8, pending)["p2p_seq_id"]
		d.Add("0", fmt.Sprintf("recv %d<-%d", r, (r+3)%4), 8, pending)["p2p_seq_id"] = seq
		end := d.Add("0", "-", 0, state)
		end["profiling_name"], end["input_sizes"], end["p2p_seq_id"] = "nccl:coalesced", []any{}, seq
	}
}

func TestPlantedFaults(t *testing.T) {
	for _, c := range []struct {
		name     string
		plant    func(j *job)
		kind     string
		culprits []int
		says     string
	}{
		{"healthy", func(j *job) { j.batch(done, 0, 1, 2, 3); j.add("0", "new_thing", done, 0, 1, 2, 3) }, "", nil, "no rank waits"},
		{"in flight", func(j *job) { j.add("0", "all_reduce", done, 0, 1, 2); j.add("0", "all_reduce", pending, 3) }, "", nil, "rank 3 had not finished"},
		{"absent", func(j *job) { j.add("0", "all_reduce", pending, 0, 1, 3) }, diagnosis.NeverArrived, []int{2}, "all_reduce #9 of the default group (1024 float), at train.py:21"},
		{"absent from an unknown operation", func(j *job) { j.add("0", "new_thing", pending, 1, 2, 3) }, diagnosis.NeverArrived, []int{0}, "new_thing #9"},
		{"absent, and an innocent dump lost", func(j *job) { j.add("0", "all_reduce", pending, 0, 3); j[1] = nil }, diagnosis.NeverArrived, []int{2}, "where rank 1 stopped"},
		{"chain", func(j *job) {
			j.add("0", "all_reduce", pending, 0)
			j.add("4", "all_reduce", pending, 1)
			j.add("3", "all_reduce", pending, 2)
		}, diagnosis.NeverArrived, []int{3}, "ranks 0-2 are waiting"},
		{"dead", func(j *job) {
			j.add("0", "all_reduce", pending, 0, 1)
			j.add("3", "all_reduce", pending, 2)
			j[3] = nil
		}, diagnosis.Dead, []int{3}, "left no dump"},
		{"one dump only", func(j *job) { j.add("0", "all_reduce", pending, 0); j[1], j[2], j[3] = nil, nil, nil }, diagnosis.Timeout, nil, "too little is known"},
		{"collective", func(j *job) { j.add("0", "all_reduce", pending, 0, 2, 3); j.add("0", "broadcast", pending, 1) }, diagnosis.Mismatch, []int{1}, "another collective"},
		{"size", func(j *job) { j[3].Add("0", "all_reduce", 7, done); j.add("0", "all_reduce", done, 0, 1, 2) }, diagnosis.Mismatch, []int{3}, "the results are wrong"},
		{"size, and a dump lost", func(j *job) { j[3].Add("0", "all_reduce", 7, done); j.add("0", "all_reduce", done, 0, 2); j[1] = nil }, diagnosis.Mismatch, []int{3}, "no Flight Recorder dump of rank 1"},
		{"type", func(j *job) { j.add("0", "all_reduce", done, 1, 2, 3, 0)["input_dtypes"] = []any{"Half"} }, diagnosis.Mismatch, []int{0}, "another type"},
		{"no majority", func(j *job) { j[0].Add("2", "all_reduce", 7, done); j.add("2", "all_reduce", done, 1) }, diagnosis.Mismatch, []int{0, 1}, "ranks 0-1 called different sizes"},
		{"send and receive", func(j *job) { j[0].Add("0", "send 0->1", 7, done); j.add("0", "recv 1<-0", done, 1) }, diagnosis.Mismatch, []int{0, 1}, "send of 7 float to rank 1"},
		{"all-to-all", func(j *job) { j.add("0", "all_to_all", done, 0, 1, 3, 2)["output_sizes"] = []any{[]any{8}} }, diagnosis.Mismatch, []int{2}, "but expect"},
		{"two groups", func(j *job) { j.add("0", "all_reduce", pending, 0, 2, 3); j.add("1", "all_reduce", pending, 1) }, diagnosis.Cycle, []int{1}, "cycle of waits"},
		{"two groups, both called", func(j *job) {
			j.add("0", "all_reduce", pending, 0, 2, 3)
			j.add("1", "all_reduce", pending, 0, 1, 2, 3)
			j.add("0", "all_reduce", pending, 1)
		}, diagnosis.Cycle, []int{1}, "cycle of waits"},
		{"two groups, half each", func(j *job) {
			j.add("2", "all_reduce", done, 0, 1)
			j.add("3", "all_reduce", done, 2, 3)
			j.add("0", "all_reduce", pending, 0, 1)
			j.add("1", "all_reduce", pending, 2, 3)
		}, diagnosis.Cycle, []int{2, 3}, "than in earlier steps"},
		{"both receive first", func(j *job) { j.add("2", "recv 0<-1", pending, 0); j.add("2", "recv 1<-0", pending, 1) }, diagnosis.Cycle, []int{0, 1}, "wait for each other"},
		{"all arrived", func(j *job) { j.add("0", "all_reduce", pending, 0, 1, 2, 3) }, diagnosis.Unfinished, nil, "ncclbench locate"},
		{"a link behind other waits", func(j *job) { j.add("2", "all_reduce", pending, 0, 1); j.add("0", "all_reduce", pending, 2, 3) }, diagnosis.Unfinished, nil, "ranks 0-1 never finished"},
		{"never started", func(j *job) { j.add("0", "all_reduce", "started", 0, 1, 3); j.add("0", "all_reduce", pending, 2) }, diagnosis.Stalled, []int{2}, "never started"},
		{"stopped", func(j *job) { j.add("0", "all_reduce", done, 0, 1, 3); j.add("0", "all_reduce", pending, 0, 1, 2, 3) }, diagnosis.Stalled, []int{2}, "never finished"},
		{"batch", func(j *job) {
			j.batch(done, 0, 1, 2, 3)
			j.batch(pending, 0, 2)
			j.batch(done, 1)
			j.add("0", "all_reduce", pending, 1)
		}, diagnosis.NeverArrived, []int{3}, "the send that rank 0"},
	} {
		for _, form := range []string{"pickle", "json", "ring buffers"} {
			t.Run(c.name+", "+form, func(t *testing.T) {
				if c.name == "send and receive" && form == "ring buffers" {
					t.Skip("sends cannot be paired with receives without the start")
				}
				j, dir := newJob(8), t.TempDir()
				c.plant(&j)
				for rank, d := range j {
					if d == nil {
						continue
					}
					if form == "ring buffers" {
						d.Entries = d.Entries[1+4*rank:]
					}
					data := d.Pickle()
					if form == "json" {
						data = d.JSON()
					}
					save(t, dir, fmt.Sprint("job77_", rank), data)
				}
				set, log := diagnosistest.Read(t, dir)
				d := diagnosis.Diagnose(set, log, diagnosis.Options{Hung: c.kind != ""})
				var printed, page bytes.Buffer
				err := export.WriteAnswer(&printed, export.Table, d.Answer())
				text := printed.String()
				if err != nil || report.WriteAnswer(&page, d.Answer(), nil) != nil || strings.Count(page.String(), `<div class="lane`) != 4 {
					t.Errorf("the text or the timeline is missing: %v", err)
				}
				if d.Failed != (c.kind != "") || d.Failed && d.Findings[0].Kind != c.kind || !slices.Equal(d.Culprits, c.culprits) || !strings.Contains(text, c.says) {
					t.Errorf("want %q of %v, with %q; got %v:\n%s", c.kind, c.culprits, c.says, d.Culprits, text)
				}
			})
		}
	}
}

func TestDumpsThatMislead(t *testing.T) {
	j, dir := newJob(8), t.TempDir()
	j.add("0", "all_reduce", pending, 0, 1, 2)
	for rank, d := range j {
		save(t, dir, fmt.Sprint("rank_", rank), d.Pickle())
	}
	for name, data := range map[string][]byte{"stops before its end": j[1].Pickle()[:900], "of an earlier moment": newJob(2)[1].Pickle()} {
		save(t, dir, "rank_1", data)
		if d := diagnose(t, dir); !slices.Equal(d.Culprits, []int{3}) || !strings.Contains(strings.Join(d.Warnings, " "), name) {
			t.Errorf("with a dump that is %q, got %v and %q", name, d.Culprits, d.Warnings)
		}
	}
}

// timed writes a job with noisy times and clocks that are hours apart, in which a rank may be late by some milliseconds in some steps.
func timed(t *testing.T, seed uint64, late func(rank, step int) float64) string {
	random, dir, j := rand.New(rand.NewPCG(seed, 1)), t.TempDir(), newJob(0)
	clock := 0.0
	for step := range 20 {
		var at [4]float64
		for rank := range at {
			at[rank] = clock + 100 + 4*random.Float64() + late(rank, step)
		}
		for _, group := range []string{"2", "3", "0"} {
			members, end := j[0].Groups[group], 0.0
			for _, rank := range members {
				end = max(end, at[rank]+10)
			}
			for _, rank := range members {
				e := j[rank].Add(group, "all_reduce", 1<<20, done)
				e["duration_ms"], e["time_created_ns"], at[rank] = end-at[rank], int(at[rank]*1e6)+rank*3_600_000_000_000, end
			}
			clock = end
		}
	}
	for rank, d := range j {
		save(t, dir, fmt.Sprint("rank_", rank), d.Pickle())
	}
	return dir
}

func TestOnlyTheLateRankIsNamed(t *testing.T) {
	for seed := range uint64(12) {
		guilty := int(seed % 4)
		// Its partner in a half is late for the default group too, but only through waiting.
		d := diagnose(t, timed(t, seed, func(rank, _ int) float64 { return map[int]float64{guilty: 30}[rank] }))
		var cost float64
		_, after, _ := strings.Cut(d.Summary, "costs about ")
		if _, err := fmt.Sscan(after, &cost); err != nil || !slices.Equal(d.Culprits, []int{guilty}) || cost < 26 || cost > 34 {
			t.Errorf("rank %d is 30 ms late, but got %v: %s", guilty, d.Culprits, d.Summary)
		}
		if s := d.Speeds[1]; s.Ranks != 4 || s.Size != 4<<20 || s.BusBW < 0.62 || s.BusBW > 0.64 {
			t.Errorf("4 MiB moved in 10 ms, but got %+v", s)
		}
		for name, late := range map[string]func(rank, step int) float64{
			"noise":     func(int, int) float64 { return 0 },
			"one pause": func(rank, step int) float64 { return map[[2]int]float64{{guilty, 7}: 5000}[[2]int{rank, step}] },
			"in turns":  func(rank, step int) float64 { return map[int]float64{step % 4: 30}[rank] },
		} {
			if d := diagnose(t, timed(t, seed, late)); d.Failed {
				t.Errorf("%s, seed %d: %s", name, seed, d.Summary)
			}
		}
	}
}

// Each step has three micro-batches, and evaluation follows the seventh of the twelve steps.
func TestLatenessIsCountedInWholeSteps(t *testing.T) {
	const guilty = 2
	dir, j, clock := t.TempDir(), newJob(0), 0.0
	call := func(verb string, elements int, lateBy float64) {
		for rank, d := range j {
			arrives := clock + map[int]float64{guilty: lateBy}[rank]
			e := d.Add("0", verb, elements, done)
			e["duration_ms"], e["time_created_ns"] = clock+lateBy+5-arrives, int(1e6*(1+arrives))
		}
		clock += lateBy + 10
	}
	for step := range 12 {
		for range 3 {
			call("all_reduce", 1<<20, 10)
			call("all_reduce", 1<<18, 0)
		}
		call("all_reduce", 1<<22, 0)
		call("all_reduce", 1, 0)
		if step == 6 {
			for range 20 {
				call("all_gather", 1<<10, 0)
			}
		}
	}
	for rank, d := range j {
		save(t, dir, fmt.Sprint("rank_", rank), d.Pickle())
	}
	// A dump's first step is left out.
	const want = "rank 2 is late in 11 of 11 steps, which costs about 30 ms a step"
	if got := diagnose(t, dir).Summary; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestReferenceJobs(t *testing.T) {
	const shared = "../../../shared/traces"
	if _, err := os.Stat(shared); err != nil {
		t.Skip("the reference traces are not beside this checkout")
	}
	for folder, want := range map[string][]int{
		"ddp": nil, "fsdp": nil, "moe": nil, "pipeline": nil, "ddp-late": {2}, "hang-absent": {2}, "hang-op": {1}, "hang-dead": {2},
		"wrong-size": {3}, "public-gpu-error": {9, 14}, "public-lock-gil": {10, 15},
	} {
		// Each kind of file must do on its own.
		for _, pattern := range []string{"*", "*_trace_*", "_dump_*", "flight*", "profile*", "nccl_rank*", "stderr*"} {
			paths, _ := filepath.Glob(filepath.Join(shared, folder, pattern))
			if paths == nil || folder == "wrong-size" && pattern == "stderr*" {
				continue
			}
			if d := diagnose(t, paths...); !slices.Equal(d.Culprits, want) || d.Failed != (want != nil) {
				t.Errorf("%s/%s: want %v, got %v: %s", folder, pattern, want, d.Culprits, d.Summary)
			}
		}
	}
}

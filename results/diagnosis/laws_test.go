package diagnosis_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"ncclbench/results/answer"
	"ncclbench/results/diagnosis"
	"ncclbench/results/export"
	"ncclbench/results/nccllog"
	"ncclbench/results/trace"
	"ncclbench/results/trace/tracetest"
)

// A folder has a job's files by their paths.
type folder map[string][]byte

func (f folder) diagnose(t testing.TB, options diagnosis.Options, order ...string) *diagnosis.Diagnosis {
	t.Helper()
	set, log := f.read(t, order...)
	return diagnosis.Diagnose(set, log, options)
}

// read reads the files, in the order of their paths or else in the given one.
func (f folder) read(t testing.TB, order ...string) (*trace.Set, nccllog.Report) {
	t.Helper()
	if order == nil {
		order = slices.Sorted(maps.Keys(f))
	}
	job := diagnosis.Argument{Path: "job"}
	for _, path := range order {
		open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(f[path])), nil }
		job.Files = append(job.Files, diagnosis.Input{Path: path, Name: path, InFolder: true, Open: open})
	}
	set, log, err := diagnosis.Read([]diagnosis.Argument{job}, func(string) {})
	if err != nil {
		t.Fatal(err)
	}
	return set, log
}

// A fault is what one rank of a generated job does wrong.
type fault string

const (
	noFault    fault = "none"
	isAbsent   fault = "absent"
	dies       fault = "dead"
	wrongSize  fault = "wrong size"
	wrongVerb  fault = "wrong collective"
	isLate     fault = "late"
	onlyOnTime fault = "the only one on time"
)

var faults = []fault{isAbsent, dies, wrongSize, wrongVerb, isLate, onlyOnTime}

// A generated job has steps of compute, an all-gather in each pair of ranks, and an all-reduce of all.
type generated struct {
	fault  fault
	guilty int
	dumps  []*tracetest.Dump
	asJSON bool
}

// generate makes a job with noise of a twentieth of its compute. Its calls begin some hours after a fixed moment.
func generate(random *rand.Rand, planted fault, hours int) generated {
	const computeMillis = 100
	ranks, steps := 4+2*random.IntN(3), 5+random.IntN(6)
	if planted == onlyOnTime {
		ranks = 4
	}
	g := generated{fault: planted, guilty: random.IntN(ranks), asJSON: random.IntN(2) == 0}
	all := make([]int, ranks)
	for rank := range all {
		all[rank] = rank
	}
	pairOf := func(rank int) (string, []int) { return fmt.Sprint(1 + rank/2), all[rank/2*2 : rank/2*2+2] }
	for rank := range all {
		name, pair := pairOf(rank)
		g.dumps = append(g.dumps, &tracetest.Dump{Groups: map[string][]int{"0": all, name: pair}})
	}
	movingMillis := 5 + 200*random.Float64()
	faultyStep := 2 + random.IntN(steps-2)
	clocks := make([]float64, ranks)
	call := func(group, verb string, members []int, moving float64) {
		end := 0.0
		for _, rank := range members {
			end = max(end, clocks[rank]+moving)
		}
		for _, rank := range members {
			entry := g.dumps[rank].Add(group, verb, 1024, done)
			entry["duration_ms"] = end - clocks[rank]
			entry["time_created_ns"] = 1_800_000_000e9 + hours*3600e9 + int(clocks[rank]*1e6)
			clocks[rank] = end
		}
	}
	for step := range steps {
		for rank := range clocks {
			clocks[rank] += computeMillis * (1 + random.Float64()/20)
			if planted == isLate && rank == g.guilty || planted == onlyOnTime && rank != g.guilty {
				clocks[rank] += (computeMillis + movingMillis) / 5 // a sixth of the step
			}
		}
		for rank := 0; rank < ranks && planted != onlyOnTime; rank += 2 {
			name, pair := pairOf(rank)
			call(name, "all_gather", pair, 1)
		}
		call("0", "all_reduce", all, movingMillis)
		if step == faultyStep && g.plant() {
			break
		}
	}
	return g
}

// plant changes the last call, and reports whether the job hangs there.
func (g generated) plant() (hangs bool) {
	last := func(d *tracetest.Dump) map[string]any { return d.Entries[len(d.Entries)-1] }
	guilty := g.dumps[g.guilty]
	switch g.fault {
	case wrongSize:
		last(guilty)["input_sizes"] = []any{[]any{4096}}
	case wrongVerb:
		last(guilty)["profiling_name"] = "nccl:broadcast"
	case isAbsent, dies:
		for _, d := range g.dumps {
			last(d)["state"], last(d)["retired"], last(d)["duration_ms"] = pending, false, nil
		}
		guilty.Entries = guilty.Entries[:len(guilty.Entries)-1]
		return true
	}
	return false
}

// files gives the dumps, under a prefix such as "job/rank_".
func (g generated) files(prefix string) folder {
	f := folder{}
	for rank, d := range g.dumps {
		switch path := fmt.Sprint(prefix, rank); {
		case g.fault == dies && rank == g.guilty:
		case g.asJSON:
			f[path] = d.JSON()
		default:
			f[path] = d.Pickle()
		}
	}
	return f
}

func (g generated) culprits() []int {
	var ranks []int
	for rank := range g.dumps {
		if g.fault != noFault && (rank == g.guilty) != (g.fault == onlyOnTime) {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// eachJob calls check with some generated jobs for each of the faults.
func eachJob(times int, planted []fault, check func(*rand.Rand, generated)) {
	for seed := range times * len(planted) {
		random := rand.New(rand.NewPCG(uint64(seed), 31))
		check(random, generate(random, planted[seed%len(planted)], 0))
	}
}

func TestLawAFaultAnywhereShows(t *testing.T) {
	eachJob(12, faults, func(random *rand.Rand, g generated) {
		files := g.files("job/attempt0/rank_")
		if g.fault != isLate && g.fault != onlyOnTime && random.IntN(2) == 0 {
			maps.Copy(files, generate(random, noFault, 1).files("job/attempt1/rank_"))
		}
		hung := random.IntN(2) == 0 && (g.fault == isAbsent || g.fault == dies)
		d := files.diagnose(t, diagnosis.Options{Hung: hung})
		if d.Verdict != answer.Found || !slices.Equal(d.Culprits, g.culprits()) {
			t.Fatalf("rank %d is %s, but got %v: %s", g.guilty, g.fault, d.Culprits, d.Summary)
		}
		if isProven := d.Findings[0].Certainty == nccllog.Proven; g.fault == isAbsent && isProven != hung {
			t.Errorf("with Hung %v, an absence is %s", hung, d.Findings[0].Certainty)
		}
	})
}

func TestLawLessEvidenceClearsNothing(t *testing.T) {
	eachJob(4, faults, func(random *rand.Rand, g generated) {
		path := fmt.Sprint("job/rank_", g.guilty)
		whole := g.dumps[g.guilty].Pickle()
		early := *g.dumps[g.guilty]
		early.Entries = early.Entries[:2]
		for name, data := range map[string][]byte{
			"missing":     nil,
			"of no bytes": {},
			"cut off":     whole[:2+random.IntN(len(whole)-2)],
			"damaged":     slices.Concat(whole[:len(whole)/2], bytes.Repeat([]byte{0xff}, 64), whole[len(whole)/2:]),
			"empty":       (&tracetest.Dump{}).JSON(),
			"early":       early.Pickle(),
			"outdated":    generate(random, noFault, -1).dumps[g.guilty%4].Pickle(),
		} {
			if name == "outdated" && g.fault != dies {
				continue // with a job's own progress, it would pass for that of a host with a wrong clock
			}
			files := g.files("job/rank_")
			files[path] = data
			if data == nil {
				delete(files, path)
			}
			d := files.diagnose(t, diagnosis.Options{})
			isInnocent := func(rank int) bool { return !slices.Contains(g.culprits(), rank) }
			if d.Verdict == answer.Clear || slices.ContainsFunc(d.Culprits, isInnocent) {
				t.Errorf("rank %d is %s and its dump is %s, but got %s: %s", g.guilty, g.fault, name, d.Verdict, d.Summary)
			}
		}
	})
}

func TestLawHealthIsCleared(t *testing.T) {
	eachJob(150, []fault{noFault}, func(random *rand.Rand, g generated) {
		for rank, d := range g.dumps {
			d.Entries = d.Entries[random.IntN(4):] // what the ring buffer has lost
			for _, entry := range d.Entries {
				entry["time_created_ns"] = entry["time_created_ns"].(int) + rank/4*7200e9 // a host with a wrong clock
			}
		}
		if d := g.files("job/rank_").diagnose(t, diagnosis.Options{}); d.Verdict != answer.Clear {
			t.Errorf("a healthy job gave %s: %s", d.Verdict, d.Summary)
		}
	})
}

// packed gives the files compressed.
func (f folder) packed(t *testing.T) folder {
	all := folder{}
	for path, data := range f {
		var packed bytes.Buffer
		zipper := gzip.NewWriter(&packed)
		if _, err := zipper.Write(data); err != nil || zipper.Close() != nil {
			t.Fatal(err)
		}
		all[path+".gz"] = packed.Bytes()
	}
	return all
}

var clutter = folder{
	"job/checkpoint_12.pt": []byte("\x80\x02ccollections\nOrderedDict\n)R."),
	"job/losses_9.pkl":     []byte("\x80\x02]K\x01a."),
	"job/topology.xml":     []byte(`<system version="1">`),
	"job/rank9.nsys-rep":   []byte("NVIDIA Tegra Profiler Report 2025"),
	"job/core.77":          []byte("\x7fELF\x02\x01\x01\x03\x04\x05"),
}

func TestLawClutterChangesNothing(t *testing.T) {
	eachJob(3, append(faults, noFault), func(random *rand.Rand, g generated) {
		files := g.files("job/rank_")
		want := files.diagnose(t, diagnosis.Options{})
		maps.Copy(files, g.files("job/copy/rank_").packed(t))
		maps.Copy(files, clutter)
		order := slices.Sorted(maps.Keys(files))
		random.Shuffle(len(order), func(i, k int) { order[i], order[k] = order[k], order[i] })
		got := files.diagnose(t, diagnosis.Options{}, order...)
		if got.Verdict != want.Verdict || got.Summary != want.Summary || !slices.Equal(got.Culprits, want.Culprits) {
			t.Errorf("clutter made %q of %q", got.Summary, want.Summary)
		}
	})
}

func TestLawCommandsAgree(t *testing.T) {
	eachJob(2, append(faults, noFault), func(random *rand.Rand, g generated) {
		files := g.files("job/rank_")
		if random.IntN(2) == 0 {
			delete(files, "job/rank_0")
		}
		checkFormatsAgree(t, files.diagnose(t, diagnosis.Options{}).Answer())
	})
}

func checkFormatsAgree(t *testing.T, a *answer.Answer) {
	write := func(format string) string {
		var text bytes.Buffer
		if err := export.WriteAnswer(&text, format, a); err != nil {
			t.Fatal(err)
		}
		return text.String()
	}
	var document struct{ Verdict answer.Verdict }
	if err := json.Unmarshal([]byte(write("json")), &document); err != nil {
		t.Fatal(err)
	}
	verdict := a.Verdict()
	if document.Verdict != verdict ||
		strings.HasPrefix(write(export.Table), "no failure found") != (verdict == answer.Clear) ||
		strings.Contains(write("junit"), "<failure") != (verdict == answer.Found) ||
		!strings.HasPrefix(write("markdown"), "**"+string(verdict)) {
		t.Errorf("the formats disagree on %s: %s", verdict, a.Reason)
	}
}

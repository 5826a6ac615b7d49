package ingest

import (
	"bytes"
	"compress/gzip"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"

	"ncclbench/results"
	"ncclbench/results/export"
	"ncclbench/results/internal/lines"
	"ncclbench/results/internal/resultstest"
	"ncclbench/results/store"
	"ncclbench/results/table"
)

func load(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func parse(t *testing.T, text string) (runs []*results.Run, warnings []string) {
	t.Helper()
	var c store.Collector
	if err := Read(&c, strings.NewReader(text), Options{Warn: func(w string) { warnings = append(warnings, w) }}); err != nil {
		t.Fatal(err)
	}
	return c.Runs, warnings
}

func parseOne(t *testing.T, text string) *results.Run {
	t.Helper()
	runs, warnings := parse(t, text)
	if len(runs) != 1 || warnings != nil {
		t.Fatalf("%d runs, warnings %q", len(runs), warnings)
	}
	return runs[0]
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func TestCurrentLayout(t *testing.T) {
	run := parseOne(t, load(t, "testdata/current.log"))
	equal(t, "run", fmt.Sprint(run.Collective, run.Inferred, run.Notes, run.Context.Version, " ", run.Context.NCCL.Version, run.Context.RankCount), "all_reduce[] []2.20.0 2.30.7 2")
	equal(t, "settings", run.Settings, results.Settings{Threads: 1, GPUs: 2, MinBytes: 1024, MaxBytes: 8192, StepFactor: 2, Warmup: 1, Iters: 20, Aggregate: 3, Checks: 1, Average: 1, Memory: true})
	equal(t, "rank", run.Context.Ranks[1], results.Rank{Rank: 1, Pid: 100, Host: "3f2a9c", Device: 1, BusID: "0000:06:00", Name: "Example GPU"})
	equal(t, "row", run.Rows[2], results.Row{Size: 4096, Count: 1024, Type: "float", Op: "sum", Root: -1,
		OutOfPlace: &results.Measurement{TimeUs: 10.24, AlgBW: 0.4, BusBW: 0.4, Wrong: 35e6}, InPlace: &results.Measurement{TimeUs: 10.25, AlgBW: 0.4, BusBW: 0.4}})
	equal(t, "end", run.End, &results.End{OutOfBounds: 1, AvgBusBW: 0.233333, Memory: &results.Memory{Init: 400 << 20, Buffers: 24 << 10, Collective: 1536 << 20}})
}

func TestDisguisesChangeNothing(t *testing.T) {
	plain := load(t, "testdata/current.log")
	want := parseOne(t, plain)
	wrap := func(text, before, after string) string {
		return before + strings.ReplaceAll(text, "\n", after+"\n"+before) + after
	}
	utf16 := func(order unicode.Endianness, bom unicode.BOMPolicy) string {
		text, _ := unicode.UTF16(order, bom).NewEncoder().String(plain)
		return text
	}
	split := func(at, intruder string) string { return strings.Replace(plain, at, at+intruder+"\n", 1) }
	const key, half, whole = "512     float     sum      -1", "10.24    0.20    0.20       0", "10.25    0.20    0.20       0"
	const info = "3f2a9c:100:101 [0] NCCL INFO 8 2 float 1.0 2.0 3.0 4"
	for name, text := range map[string]string{
		"CRLF":                      strings.ReplaceAll(plain, "\n", "\r\n"),
		"CR":                        strings.ReplaceAll(plain, "\n", "\r"),
		"BOM":                       "\ufeff" + plain,
		"UTF-16":                    utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16, big-endian":        utf16(unicode.BigEndian, unicode.UseBOM),
		"gzip":                      zip(plain),
		"colour":                    wrap(plain, "\x1b[1;32m", "\x1b[0m"),
		"no-break spaces":           strings.ReplaceAll(plain, " ", "\u00a0"),
		"Open MPI":                  wrap(plain, "[1,0]<stdout>:", ""),
		"Open MPI 5":                wrap(plain, "[prterun-node-7@1,0]<stdout>: ", ""),
		"Open MPI, within a row":    strings.Replace(plain, key, key+"[1,0]<stdout>:", 1),
		"srun":                      wrap(plain, " 0: ", ""),
		"MPICH":                     wrap(plain, "[0] ", ""),
		"a log collector":           wrap(plain, "2026-01-02T03:04:05.678Z stdout F ", ""),
		"a line between rows":       split("#wrong\n", info),
		"a line after the root":     split(key, info),
		"a line between halves":     split(half, info),
		"a line after the row":      split(whole, info),
		"a warning after the root":  split(key, "\n[2026-01-02 03:04:05] 3f2a9c:100:101 [0] net.cc:1 NCCL WARN slow"),
		"other text between halves": split(half, "hello from rank 3"),
		"srun, and a split row":     wrap(split(half, info), "0: ", ""),
	} {
		t.Run(name, func(t *testing.T) { equal(t, "run", parseOne(t, text), want) })
	}
}

func zip(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = io.WriteString(w, text) // a buffer does not fail
	_ = w.Close()
	return b.String()
}

// brief writes a run of one row as "collective ranks op root time/wrong time/wrong".
func brief(run *results.Run) string {
	row := run.Rows[0]
	text := fmt.Sprintf("%s %d %s %d", run.Collective, run.Context.RankCount, row.Op, row.Root)
	for placement, m := range row.Placements {
		text += fmt.Sprintf(" %s:%g/%d", placement[:1], m.TimeUs, m.Wrong)
	}
	return text
}

func TestLayouts(t *testing.T) {
	const (
		b = " time algbw busbw error time algbw busbw error\n"
		c = "# size count type redop root time algbw busbw #wrong time algbw busbw #wrong"
	)
	for text, want := range map[string]string{
		"# bytes N type op time algbw busbw res time algbw busbw res\n4096 1024 float sum 0.500 8.00 12.00 1e-07 0.250 8.00 12.00 \tN/A": "all_reduce 4 sum -1 o:500/0 i:250/-1",
		"# bytes N type root time algbw busbw res\n4096 1024 float 1 0.500 8.00 8.00 0e+00":                                              "broadcast 0 none 1 o:500/0",
		"# size count type" + b + "4096 256 float 5.0 8.00 6.00 0e+00 6.0 8.00 6.00 1e+00":                                               "all_gather 4 none -1 o:5/0 i:6/1",
		"# size count type" + b + "4096 256 float 5.0 8.00 8.00 0e+00 6.0 8.00 8.00 0e+00":                                               " 4 none -1 o:5/0 i:6/0",
		"# size count type" + b + "4096 1024 float 5.0 8.00 8.00 0e+00 6.0 8.00 8.00 1e-07*":                                             "sendrecv 0 none -1 o:5/0 i:6/1",
		"# size count type redop" + b + "4096 256 float 5.0 8.00 6.00 N/A 6.0 8.00 6.00 N/A":                                             "alltoall 4 none -1 o:5/-1 i:6/-1",
		"# size count type redop root" + b + "4096 1024 float max 2 5.0 8.00 8.00 2e-07 6.0 8.00 8.00 0e+00":                             "reduce 0 max 2 o:5/0 i:6/0",
		c + "\n4096 256 float -1 5.0 8.00 8.00 0 6.0 8.00 8.00 0":                                                                        "hypercube 4  -1 o:5/0 i:6/0",
		c + "\n4096 256 float sum -1 5.0 8.00 6.00 0 6.0 8.00 6.00 0":                                                                    "reduce_scatter 4 sum -1 o:5/0 i:6/0",
		c + "\n4096 256 float none 0 5.0 8.00 6.00 0 6.0 8.00 6.00 0":                                                                    " 4 none 0 o:5/0 i:6/0",
		c + "\n4096 256 float none -1 5.0 8.00 6.00 N/A 6.0 8.00 6.00 N/A":                                                               " 4 none -1 o:5/-1 i:6/-1",
		c + "\n4096 1024 float sum -1 1.6e+07 8.00 8.00 N/A 0.00 inf -nan N/A":                                                           " 0 sum -1 o:1.6e+07/-1 i:0/-1",
		c + "\n4096 4096 fp8_e4m3 prod 0 5.0 8.00 8.00 0 6.0 8.00 8.00 0":                                                                "reduce 0 prod 0 o:5/0 i:6/0",
		"4096 1024 float sum -1 5.0 8.00 8.00 0 6.0 8.00 8.00 N/A":                                                                       "sendrecv 0 sum -1 o:5/0 i:6/-1",
		strings.ReplaceAll(c, "time", "cputime") + "\n4000 1000 float sum 0 5.0 2.00 2.00 0 6.0 0.01 0.01 0":                             "reduce 0 sum 0 o:2/0 i:0/0",
		strings.ReplaceAll(c, "#wrong", "#wrong i_min i_max i_p99 i_cv%") + " timestamp\n" +
			"8 2 float sum 0 5.0 0.00 0.00 1 1.0 2.0 3.0 4.0 6.0 0.00 0.00 2 1.0 2.0 3.0 4.0 2026-01-02 03:04:05": "reduce 0 sum 0 o:5/1 i:6/2",
		"#   in-place\n# size count type redop root time algbw busbw #wrong\n8 2 float sum 0 5.0 0.00 0.00 0": "reduce 0 sum 0 i:5/0",
		"$ mpirun ./scatter_perf -b 8\n" + c + "\n4096 256 float none 0 5.0 8.00 6.00 0 6.0 8.00 6.00 0":      "scatter 4 none 0 o:5/0 i:6/0",
	} {
		run := parseOne(t, text)
		equal(t, text, brief(run), want)
		equal(t, text+": labelled", slices.Contains(run.Inferred, "collective"), run.Collective != "")
		if run.Settings.Timestamps && run.Rows[0].Time.Second() != 5 {
			t.Errorf("timestamp %v", run.Rows[0].Time)
		}
	}
}

func TestRCCL(t *testing.T) {
	run := parseOne(t, `# nThread: 1 nGpus: 8 minBytes: 8 maxBytes: 16 step: 2(factor) warmupIters: 5 iters: 20 validation: 1
rccl-tests: Version develop:abc1234
#   Rank  0 Pid 7 on node device  0 [0000:c9:00.0] AMD Example
...
# size count type redop root time algbw busbw #wrong time algbw busbw #wrong
# Testing 1 cycle.
8 2 float sum -1 5.0 0.00 0.00 0 6.0 0.00 0.00 0
# Errors with asterisks indicate errors that have exceeded the maximum threshold.
# Out of bounds values : 0 OK
`)
	equal(t, "run", fmt.Sprint(run.Context.Tool, " ", run.Context.RankCount, run.Settings.Warmup, len(run.Rows), run.End.Passed()), "rccl-tests 8 5 1 true")
}

func TestUnreadableRowsAreReported(t *testing.T) {
	plain := load(t, "testdata/current.log")
	row := strings.Split(plain, "\n")[12]
	for _, damaged := range []string{
		strings.Replace(row, "2048", "20x8", 1),
		strings.Replace(row, "10.24", "10.x4", 1),
		strings.Replace(row, "10.24", "10,24", 1),
		strings.Replace(row, "10.24", "oops", 1),
		strings.Replace(row, "10.24", "-10.24", 1),
		strings.Replace(row, "10.24", "", 1),
		strings.Replace(row, "10.24", "10.24 7", 1),
		strings.Replace(row, "2048", "99999999999999999999", 1),
		row[:len(row)-1] + strings.Repeat("9", 400),
		row[:20], row[:40], row[:70], row[50:],
		strings.Repeat("x", 3*lines.Longest),
	} {
		for _, newline := range []string{"\n", "\r\n"} {
			runs, warnings := parse(t, strings.ReplaceAll(strings.Replace(plain, row, damaged, 1), "\n", newline))
			if len(runs) != 1 || len(runs[0].Rows) != 2 || len(warnings) != 1 || !strings.HasPrefix(warnings[0], "line 13: ") {
				t.Errorf("%.130q: %d rows, warnings %q", damaged, len(runs[0].Rows), warnings)
			}
		}
	}
}

func TestMissingRowsShowInTheAverage(t *testing.T) {
	lines := strings.Split(load(t, "testdata/current.log"), "\n")
	run := parseOne(t, strings.Join(slices.Delete(lines, 11, 12), "\n"))
	if len(run.End.Notes) != 1 || !strings.Contains(run.End.Notes[0], "rows may be missing") {
		t.Errorf("notes %q", run.End.Notes)
	}
}

func TestARunCutAnywhereSparesTheNext(t *testing.T) {
	plain := load(t, "testdata/current.log")
	want := parseOne(t, plain)
	for cut := range len(plain) {
		runs, _ := parse(t, plain[:cut]+"\n"+plain)
		equal(t, fmt.Sprint("cut at ", cut), runs[len(runs)-1], want)
		if first := runs[0]; len(runs) > 2 || len(runs) == 2 && first.End != nil && cut < strings.Index(plain, "# Out") {
			t.Fatalf("cut at %d: %d runs, the first with end %+v", cut, len(runs), first.End)
		}
	}
}

func TestInterleavedRuns(t *testing.T) {
	var text string
	for line := range strings.Lines(load(t, "testdata/current.log")) {
		text += line + line + line
	}
	runs, warnings := parse(t, text)
	equal(t, "runs and warnings", fmt.Sprint(len(runs), warnings), "3 []")
	for _, run := range runs {
		equal(t, "run", fmt.Sprint(len(run.Rows), run.Rows[2].Size, len(run.Context.Ranks), run.End.OutOfBounds, len(run.Notes)), "3 4096 2 1 1")
	}
}

func TestInterleavedRunsOfSeveralHostsNameNone(t *testing.T) {
	host := regexp.MustCompile(` on +\S+ device`)
	var text string
	for line := range strings.Lines(load(t, "testdata/current.log")) {
		text += host.ReplaceAllString(line, " on left device") + host.ReplaceAllString(line, " on right device")
	}
	runs, _ := parse(t, text)
	equal(t, "runs", len(runs), 2)
	for _, run := range runs {
		equal(t, "rows, ranks and those listed", fmt.Sprint(len(run.Rows), run.Context.RankCount, run.Context.Ranks), "3 2 []")
		equal(t, "note", strings.Contains(strings.Join(run.Notes, " "), "which of left, right this run was on"), true)
	}
}

func TestFailure(t *testing.T) {
	const failure = "3f2a9c: Test NCCL failure common.cu:1 'internal error'"
	head, _, _ := strings.Cut(load(t, "testdata/current.log"), "        2048")
	run := parseOne(t, head+"n:1:2 [0] x.cc:1 NCCL WARN Cuda failure a.cc:1 'echo'\n"+failure+"\n .. 3f2a9c pid 100: Test failure common.cu:2\n")
	equal(t, "end", run.End, &results.End{Failure: failure})
}

func TestOptionsFillOnlyWhatIsUnknown(t *testing.T) {
	var c store.Collector
	text := load(t, "testdata/current.log") + "4096 1024 float sum -1 5.0 8.00 12.00 0 6.0 8.00 12.00 0\n"
	if err := Read(&c, strings.NewReader(text), Options{Collective: "sendrecv", Ranks: 9}); err != nil {
		t.Fatal(err)
	}
	equal(t, "named", brief(c.Runs[0])[:12], "all_reduce 2")
	equal(t, "unnamed", fmt.Sprint(brief(c.Runs[1])[:10], c.Runs[1].Inferred), "sendrecv 9[]")
}

func TestOurOwnTable(t *testing.T) {
	want := parseOne(t, load(t, "testdata/current.log"))
	c := &want.Context
	c.Tool, c.NCCL.Path, c.Driver, c.CUDA, c.Transports = "ncclbench", "/opt/my nccl/libnccl.so.2", "580.1", "13.0", []string{"P2P", "IB (GPUDirect on)"}
	c.Tuner = "a vendor's"
	c.Env, c.SharedGPU, c.Injected = map[string]string{"NCCL_ALGO": "Ring,Tree"}, true, "slow:1"
	want.Variant, want.Notes, want.Settings.ShowAlgo = "new", []string{"two lines,\nand a quote: nThread 1 nGpus 1"}, true
	want.Rows[0].Algo = &results.Algo{Algorithm: "RING", Protocol: "LL", Channels: 2}
	for _, end := range []*results.End{want.End, {Failure: "rank 1 was lost\nsee its log", Notes: []string{"late."}}} {
		want.End, want.Settings.Memory = end, end.Memory != nil
		var text strings.Builder
		if err := resultstest.Replay(want, table.New(&text)); err != nil {
			t.Fatal(err)
		}
		equal(t, text.String(), parseOne(t, text.String()), want)
	}
}

func TestTestsJSON(t *testing.T) {
	text := load(t, "testdata/tests.json")
	run := parseOne(t, text)
	equal(t, "run", brief(run), "broadcast 4 none 0 o:10.24/2 i:0/-1")
	equal(t, "env", run.Context.Env, map[string]string{"NCCL_ALGO": "Ring"})
	equal(t, "host", run.Context.Ranks[0].Host, `a " inf`)
	equal(t, "CPU time", run.Rows[1].OutOfPlace, &results.Measurement{TimeUs: 10.24, CPUTimeUs: 3, AlgBW: 0.2, BusBW: 0.2, IterTimesUs: [][]float64{{10, 11}}})
	equal(t, "end", fmt.Sprint(run.End.OutOfBounds, run.End.AvgBusBW, len(run.End.Limits), run.End.Time.Sub(run.Start)), "1 0.1 1 1s")

	for damaged, want := range map[string]string{
		text[:strings.Index(text, `"cpu_time"`)]:                "1 false [the JSON stops before its end]",
		strings.Replace(text, `"size":2048`, `"size":"big"`, 1): "1 true [result 2, before byte",
		strings.Replace(text, `10.24`, `"soon"`, 1):             `1 true [result 1 was not read, because it has "soon"`,
		strings.Replace(text, `"cpu_time"`, `cpu_time`, 1):      "1 false [the JSON cannot be read after byte",
		strings.Replace(text, `"version":1`, `"version":5`, 1):  "2 true [nccl-tests' JSON version 5 is newer",
	} {
		runs, warnings := parse(t, damaged)
		if got := fmt.Sprint(len(runs[0].Rows), runs[0].End != nil, warnings); !strings.HasPrefix(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestOurTestsJSONKeepsItsBackend(t *testing.T) {
	run := parseOne(t, strings.Replace(load(t, "testdata/tests.json"), `"results"`, `"ncclbench":{"backend":"host","injected":"slow:1"},"results"`, 1))
	equal(t, "context", fmt.Sprint(run.Context.Backend, " ", run.Context.Injected, " ", run.Context.RankCount), "host slow:1 4")
}

func TestJSONAfterALogIsReported(t *testing.T) {
	runs, warnings := parse(t, load(t, "testdata/current.log")+load(t, "testdata/tests.json"))
	if len(runs) != 1 || len(warnings) != 1 || !strings.Contains(warnings[0], "JSON results among other text") {
		t.Errorf("%d runs, warnings %q", len(runs), warnings)
	}
}

func TestSavedFileWithADamagedLine(t *testing.T) {
	for damage, want := range map[string]string{`"a":1,"b`: "line 5: ", `"a":1,"b":7`: "run 2: a row was not read"} {
		runs, warnings := parse(t, strings.Replace(load(t, "../store/testdata/format1.jsonl"), `"a":1,"b":0`, damage, 1))
		if len(runs) != 3 || len(runs[1].Rows) != 1 || len(warnings) != 1 || !strings.HasPrefix(warnings[0], want) {
			t.Errorf("%s: %d runs, warnings %q", damage, len(runs), warnings)
		}
	}
}

func TestCutOffGzipKeepsItsRows(t *testing.T) {
	packed := zip(load(t, "testdata/current.log"))
	runs, warnings := parse(t, packed[:len(packed)-6])
	equal(t, "result", fmt.Sprint(len(runs[0].Rows), warnings), "3 [the compressed data stops before its end]")
}

func TestRefusals(t *testing.T) {
	for want, r := range map[string]io.Reader{
		"no results":     strings.NewReader("a page about\n1 2 int values\n"),
		"unpacking it":   strings.NewReader("\x28\xb5\x2f\xfd...."),
		"in format 2":    strings.NewReader(`{"ncclbench":2,"run":{}}`),
		"in format 3":    strings.NewReader(`{"ncclbench":3,"runs":[]}`),
		"disk gave up":   io.MultiReader(strings.NewReader(load(t, "testdata/current.log")), iotest.ErrReader(errors.New("disk gave up"))),
		"larger than 32": strings.NewReader(`{"version":"` + strings.Repeat("x", 3*maxJSONValue)),
	} {
		if err := Read(store.NewWriter(io.Discard), r, Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// heapWatcher notes the most live memory while rows stream past.
type heapWatcher struct {
	results.Writer
	rows int
	most uint64
}

func (h *heapWatcher) Row(results.Row) error {
	if h.rows++; h.rows%50_000 == 1 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		h.most = max(h.most, stats.HeapAlloc)
	}
	return nil
}

func TestMemoryDoesNotGrowWithTheLog(t *testing.T) {
	head, rest, _ := strings.Cut(load(t, "testdata/current.log"), "        2048")
	row, _, _ := strings.Cut(rest, "\n")
	block, parts := strings.Repeat("2048"+row+"\n", 1000), []io.Reader{strings.NewReader(head)}
	for range 200 {
		parts = append(parts, strings.NewReader(block))
	}
	h := &heapWatcher{Writer: store.NewWriter(io.Discard)}
	// Held in memory, the rows would take over 70 MB.
	if err := Read(h, io.MultiReader(parts...), Options{}); err != nil || h.rows != 200_001 || h.most > 10<<20 {
		t.Errorf("%d rows in %d bytes: %v", h.rows, h.most, err)
	}
}

func TestPublicLogs(t *testing.T) {
	const dir = "../../../shared/nccl-tests/public/"
	if _, err := os.Stat(dir); err != nil {
		t.Skipf("no public logs: %v", err)
	}
	index := csv.NewReader(strings.NewReader(load(t, dir+"INDEX.tsv")))
	index.Comma = '\t'
	entries, err := index.ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries[1:] {
		runs, warnings := parse(t, load(t, dir+entry[0]))
		rows, peak := 0, 0.0
		for i, run := range runs {
			names := strings.Split(entry[3], ",")
			if want := names[min(i, len(names)-1)]; run.Collective != want && (run.Collective != "" || want != "gather") {
				t.Errorf("%s: run %d is of %q, want %s", entry[0], i+1, run.Collective, want)
			}
			equal(t, entry[0]+": ranks", fmt.Sprint(run.Context.RankCount), entry[4])
			if run.End != nil {
				equal(t, entry[0]+": doubts about the rows", run.End.Notes, nil)
			}
			for _, row := range run.Rows {
				rows, peak = rows+1, max(peak, row.OutOfPlace.BusBW)
			}
		}
		equal(t, entry[0], fmt.Sprintf("%d %d %.2f %q", len(runs), rows, peak, warnings), strings.Join(entry[5:8], " ")+" []")
	}
}

// FuzzRead requires that whatever is read can be saved, read back and printed.
func FuzzRead(f *testing.F) {
	for _, path := range []string{"testdata/current.log", "testdata/tests.json", "../store/testdata/format1.jsonl"} {
		f.Add(load(f, path))
	}
	f.Add("# bytes N type root time algbw busbw res timestamp algo\n8 2 float 1n:1:2 [0] NCCL INFO x\n 0.5 8.0 8.0 0e+00 a b c\n# Note: a\n#   b")
	f.Fuzz(func(t *testing.T, text string) {
		var saved bytes.Buffer
		if err := Read(store.NewWriter(&saved), strings.NewReader(text), Options{}); err != nil && strings.Contains(err.Error(), "saving") {
			t.Fatal(err)
		}
		runs, err := resultstest.ReadAll(&saved)
		for _, format := range export.Formats() {
			w, _ := export.New(io.Discard, format)
			for _, run := range runs {
				err = errors.Join(err, resultstest.Replay(run, w))
			}
			err = errors.Join(err, w.Close())
		}
		if err != nil {
			t.Fatal(err)
		}
	})
}

func TestCaveatsInTheWordsOfVersion1AreFacts(t *testing.T) {
	run := parseOne(t, "# nThread 1 nGpus 2 minBytes 8 maxBytes 8 step: 2(factor) warmup iters: 1 iters: 20 agg iters: 1 validation: 1 graph: 0\n"+
		"# Note: a fault is injected on purpose (--inject slow:1).\n"+
		"#       size         count      type   redop    root     time   algbw   busbw  #wrong     time   algbw   busbw  #wrong\n"+
		"           8             2     float     sum      -1     9.00    0.00    0.00       0     9.00    0.00    0.00       0\n")
	equal(t, "the fault and the notes", fmt.Sprint(run.Context.Injected, " ", strings.Contains(fmt.Sprint(run.Notes), "inject")), "slow:1 false")
}

package cli

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"ncclbench/ncclbind/plugin/recorder"
	"ncclbench/ncclbind/stubs"
	"ncclbench/results/stats"
	"ncclbench/results/trace/recording"
)

// A profiler is one way to run a job: with no plugin, at one of the recorder's levels, or with Inspector.
type profiler struct {
	name string
	env  []string
	// folder is where the plugin must leave a file, or is empty.
	folder string
}

// profilers begins with no plugin. It comes twice, so that the second shows the noise. Inspector is there if
// NCCLBENCH_TEST_INSPECTOR names its library.
func profilers(b *testing.B) []profiler {
	plugin := filepath.Join(b.TempDir(), recorder.File)
	library, err := recorder.Plugin.Contents()
	if err == nil {
		err = os.WriteFile(plugin, library, 0o644)
	}
	if err != nil {
		b.Fatal(err)
	}
	none := []string{"NCCL_PROFILER_PLUGIN=none"}
	all := []profiler{{name: "none", env: none}, {name: "none-again", env: none}}
	for level := recording.Calls; level <= recording.Replays; level++ {
		folder := b.TempDir()
		all = append(all, profiler{level.String(), []string{
			"NCCL_PROFILER_PLUGIN=" + plugin, recording.FolderVariable + "=" + folder,
			recording.LevelVariable + "=" + level.String(), "NCCL_ALLGATHERV_ENABLE=0",
		}, folder})
	}
	if inspector := os.Getenv("NCCLBENCH_TEST_INSPECTOR"); inspector != "" {
		folder := b.TempDir()
		// By default it passes over operations of under 8 KiB.
		all = append(all, profiler{"inspector", []string{
			"NCCL_PROFILER_PLUGIN=" + inspector, "NCCL_INSPECTOR_ENABLE=1", "NCCL_INSPECTOR_DUMP_DIR=" + folder,
			"NCCL_INSPECTOR_DUMP_THREAD_INTERVAL_MICROSECONDS=500", "NCCL_INSPECTOR_DUMP_MIN_SIZE_BYTES=0",
		}, folder})
	}
	return all
}

// emptyProfiler asks NCCL for the default level's events, and does nothing with them.
func emptyProfiler(b *testing.B) profiler {
	plugin := filepath.Join(b.TempDir(), "empty.so")
	compiler := stubs.Compile("-shared", "-fPIC", "-O2", "-o", plugin, "testdata/empty_profiler.c")
	if said, err := compiler.CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, said)
	}
	return profiler{name: "empty", env: []string{"NCCL_PROFILER_PLUGIN=" + plugin, "NCCL_ALLGATHERV_ENABLE=0"}}
}

// without leaves some profilers out by name.
func without(all []profiler, names ...string) []profiler {
	return slices.DeleteFunc(slices.Clone(all), func(p profiler) bool { return slices.Contains(names, p.name) })
}

// compareProfilers measures with each profiler in each round, in shuffled order. For each of the named figures, it
// reports the first profiler's median, and the others' median difference from it and ratio to it in the same round.
func compareProfilers(b *testing.B, all []profiler, figures []string, measure func(profiler) []float64) {
	shuffler := rand.New(rand.NewPCG(1, 2))
	measured := make([][][]float64, len(all))
	for b.Loop() {
		for _, i := range shuffler.Perm(len(all)) {
			measured[i] = append(measured[i], measure(all[i]))
		}
	}
	b.ReportMetric(0, "ns/op")
	for i, p := range all {
		if files, _ := os.ReadDir(p.folder); p.folder != "" && len(files) == 0 {
			b.Errorf("%s left no file, so NCCL did not load it", p.name)
		}
		for f, figure := range figures {
			var times, added, ratios []float64
			for round := range measured[i] {
				times = append(times, measured[i][round][f])
				added = append(added, measured[i][round][f]-measured[0][round][f])
				ratios = append(ratios, measured[i][round][f]/measured[0][round][f])
			}
			if i == 0 {
				b.ReportMetric(stats.Median(times), figure+"-us")
				continue
			}
			b.ReportMetric(stats.Median(added), figure+"/"+p.name+"-added-us")
			b.ReportMetric(stats.Median(ratios), figure+"/"+p.name+"-x")
		}
	}
}

// sweepTimes runs a sweep, and gives each size's median time over its cycles.
func sweepTimes(b *testing.B, p profiler, args string) (medians []float64) {
	var sizes []int64
	times := map[int64][]float64{}
	for _, row := range saved(b, p.env, args).Rows {
		if times[row.Size] == nil {
			sizes = append(sizes, row.Size)
		}
		times[row.Size] = append(times[row.Size], row.OutOfPlace.TimeUs)
	}
	for _, size := range sizes {
		medians = append(medians, stats.Median(times[size]))
	}
	return medians
}

// BenchmarkGPURecorder gives what each of the recorder's levels costs an operation, beside no plugin and Inspector.
func BenchmarkGPURecorder(b *testing.B) {
	common, all := " -c 0 -N 7 --no-telemetry -T 10 --nccl "+newNCCL(b), profilers(b)
	compare := func(name string, among []profiler, figures []string, args string) {
		b.Run(name, func(b *testing.B) {
			compareProfilers(b, among, figures, func(p profiler) []float64 { return sweepTimes(b, p, args+common) })
		})
	}
	// With two ranks in a process, level replays is level kernels, and Inspector hangs their graphs.
	compare("calls", append(without(all, "none-again", "replays"), emptyProfiler(b)), []string{"1K", "1M"},
		"run allreduce -t 2 --share-gpu --sizes 1K,1M -n 500")
	compare("graphs", without(all, "none-again", "inspector"), []string{"1K"},
		"run allreduce -t 2 --share-gpu --sizes 1K -n 20 -G 100")
	compare("one-rank-graphs", without(all, "none-again", "calls"), []string{"1K"}, "run sendrecv --sizes 1K -n 20 -G 100")
}

// A trainer is one rank of testdata/training_step.py, which takes a step when it is told to.
type trainer struct {
	orders io.WriteCloser
	times  *bufio.Reader
}

func startTrainer(b *testing.B, p profiler, rank int, store string) trainer {
	// All the ranks are killed together, just before the clean-up.
	cmd := exec.CommandContext(b.Context(), "python3", "testdata/training_step.py", fmt.Sprint(rank), store)
	// NCCL lets two ranks share a GPU if it takes them for different hosts.
	cmd.Env = slices.Concat(os.Environ(), p.env, []string{fmt.Sprint("NCCL_HOSTID=host", rank), "NCCL_SOCKET_IFNAME=lo"})
	cmd.Stderr = os.Stderr
	orders, _ := cmd.StdinPipe()
	times, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = cmd.Wait() })
	return trainer{orders, bufio.NewReader(times)}
}

// trainStep has the ranks take one step each, and gives the longest time in microseconds.
func trainStep(b *testing.B, ranks []trainer) (longest float64) {
	for _, rank := range ranks {
		if _, err := io.WriteString(rank.orders, "\n"); err != nil {
			b.Fatal(err)
		}
	}
	for _, rank := range ranks {
		var seconds float64
		if _, err := fmt.Fscanln(rank.times, &seconds); err != nil {
			b.Fatal("a rank of the training job failed: ", err)
		}
		longest = max(longest, seconds*1e6)
	}
	return longest
}

// BenchmarkGPURecordedStep gives what each level costs a step of PyTorch's DDP. Every profiler has a job of its own,
// and the jobs take turns step by step.
func BenchmarkGPURecordedStep(b *testing.B) {
	const findTorch = "import importlib.util; assert importlib.util.find_spec('torch')"
	if exec.Command("nvidia-smi", "-L").Run() != nil || exec.Command("python3", "-c", findTorch).Run() != nil {
		b.Skip("it needs a GPU and PyTorch")
	}
	all := profilers(b)
	jobs := map[string][]trainer{}
	var everyone []trainer
	for _, p := range all {
		store := filepath.Join(b.TempDir(), "store")
		jobs[p.name] = []trainer{startTrainer(b, p, 0, store), startTrainer(b, p, 1, store)}
		everyone = append(everyone, jobs[p.name]...)
	}
	// The first step is long, since it loads the kernels and connects. The second has DDP's final buckets.
	trainStep(b, everyone)
	trainStep(b, everyone)
	compareProfilers(b, all, []string{"step"}, func(p profiler) []float64 {
		return []float64{trainStep(b, jobs[p.name])}
	})
}

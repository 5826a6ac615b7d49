package cli

import (
	"cmp"
	"errors"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"ncclbench/bench"
	"ncclbench/launcher"
	"ncclbench/launcher/roster"
	"ncclbench/ncclbind"
	"ncclbench/results"
)

const (
	mostRanksPerProcess = 1024
	// procsPerGPU is the value of "--procs gpus".
	procsPerGPU = -1
)

// jobFlags are the flags that say who runs the ranks, and on what.
type jobFlags struct {
	fs            *pflag.FlagSet
	options       launcher.Options
	threads, gpus int
	listed        []int
	shareGPU      bool
	backend, bind string
	nccl          []string
	inject        bench.Injection
	noTelemetry   bool

	// From the environment.
	firstDevice int
	split       roster.Split
}

func declareJobFlags(fs *pflag.FlagSet, ncclUsage string) *jobFlags {
	f := &jobFlags{fs: fs, firstDevice: -1}
	o := &f.options
	group(fs, "Ranks and GPUs", func() {
		define(fs, &f.gpus, between(1, mostRanksPerProcess), "ngpus", "g", "1", "`N` GPUs for each thread")
		define(fs, &f.threads, between(1, mostRanksPerProcess), "nthreads", "t", "1", "`N` threads in each process")
		define(fs, &o.Procs, parseProcs, "procs", "", "", "start `N` processes on this machine, or with \"gpus\" enough for all its GPUs")
		define(fs, &f.listed, listOf(between(0, math.MaxInt32)), "gpus", "", "", "use this `list` of each host's GPUs: 0,2,5")
		fs.BoolVar(&f.shareGPU, "share-gpu", false, "put the ranks on one GPU; this tests NCCL, but no interconnect")
		define(fs, &f.bind, oneOf("binding", "auto", "none"), "bind", "", "auto", "`mode`: bind to the GPU's NUMA node unless bound already (auto), or not (none)")
		fs.StringArrayVar(&f.nccl, "nccl", nil, ncclUsage)
		suggest(fs, "procs", "gpus")
		suggest(fs, "bind", "auto", "none")
	})
	group(fs, "Across hosts (mpirun, srun and torchrun need no flag)", func() {
		define(fs, &o.Timeout, given(parseSeconds), "timeout", "T", "", "deadline of each phase in `seconds`; 0 is none; by default it scales with the work")
		fs.StringVar(&o.Coordinator, "coordinator", "", "join by hand: process 0 listens at `HOST:PORT`")
		define(fs, &o.Rank, between(0, math.MaxInt32), "rank", "", "", "with --coordinator: this is process `R`")
		define(fs, &o.World, between(1, 1<<20), "world", "", "", "with --coordinator: there are `N` processes")
		fs.StringVar(&o.MPILib, "mpi-lib", "", "the `path` of the MPI library to use under mpirun")
	})
	group(fs, "Trying things out", func() {
		define(fs, &f.backend, oneOf("backend", results.BackendNCCL, results.BackendHost), "backend", "", results.BackendNCCL, "`name`: nccl, or host for CPU ranks that do not measure NCCL")
		define(fs, &f.inject, parseInjection, "inject", "", "", "plant a fault, `KIND:RANK`: "+strings.Join(bench.InjectionKinds(), ", "))
		fs.BoolVar(&f.noTelemetry, "no-telemetry", false, "do not read the GPUs' clocks and error counts between rows")
		suggest(fs, "backend", results.BackendNCCL, results.BackendHost)
	})
	return f
}

func parseProcs(text string) (int, error) {
	if text == "gpus" {
		return procsPerGPU, nil
	}
	return between(1, launcher.MaxProcs)(text)
}

func parseSeconds(text string) (time.Duration, error) {
	seconds, err := upTo(1e8)(text)
	return time.Duration(seconds * float64(time.Second)), err
}

func parseInjection(text string) (i bench.Injection, err error) {
	kind, rank, _ := strings.Cut(text, ":")
	if i.Kind, err = oneOf("fault", bench.InjectionKinds()...)(kind); err != nil {
		return i, err
	}
	if i.Rank, err = between(0, math.MaxInt32)(rank); err != nil {
		return i, errors.New("give a kind and a rank, such as corrupt:1")
	}
	return i, nil
}

func (f *jobFlags) onGPUs() bool { return f.backend == results.BackendNCCL }

// soleRank reports whether the flags leave a process with its one default rank.
func (f *jobFlags) soleRank() bool {
	return f.listed == nil && !f.fs.Changed("ngpus") && !f.fs.Changed("nthreads")
}

// library is the last --nccl, or empty.
func (f *jobFlags) library() string {
	if len(f.nccl) == 0 {
		return ""
	}
	return f.nccl[len(f.nccl)-1]
}

// settle checks the flags against each other, and works out how many processes and ranks they ask for.
// The command takes mostLibraries of --nccl.
func (f *jobFlags) settle(mostLibraries int) (err error) {
	o := &f.options
	f.split, err = roster.ParseSplit(os.Getenv("NCCL_TESTS_SPLIT"), os.Getenv("NCCL_TESTS_SPLIT_MASK"))
	if err = cmp.Or(err, fromEnv(&f.firstDevice, between(0, math.MaxInt32), "NCCL_TESTS_DEVICE")); err != nil {
		return usagef("%w", err)
	}
	if f.listed != nil && o.Procs == 0 && o.Coordinator == "" && !launcher.Member() && !f.fs.Changed("ngpus") && !f.fs.Changed("nthreads") {
		// A list alone means one process on all of them. Workers must be told so too.
		if err := f.fs.Set("ngpus", strconv.Itoa(len(f.listed))); err != nil {
			return usagef("%w", err)
		}
	}
	o.RanksPerProcess = f.threads * f.gpus
	byHand := o.Coordinator != ""
	switch {
	case o.RanksPerProcess > mostRanksPerProcess:
		return usagef("-t %d -g %d is %d ranks in one process, and the limit is %d", f.threads, f.gpus, o.RanksPerProcess, mostRanksPerProcess)
	case len(f.nccl) > mostLibraries:
		return usagef("--nccl is given %d times, and a process can load one NCCL\n\"ncclbench ab\" compares several", len(f.nccl))
	case byHand != f.fs.Changed("rank") || byHand != f.fs.Changed("world"):
		return usagef("--coordinator, --rank and --world go together\ngive all three, or none under a launcher")
	case f.listed != nil && f.firstDevice >= 0:
		return usagef("--gpus and NCCL_TESTS_DEVICE both choose the GPUs\ngive one of them")
	case !f.shareGPU && hasRepeats(f.listed):
		return usagef("--gpus lists a GPU twice\nadd --share-gpu if that is meant")
	case o.Procs == procsPerGPU:
		return f.countProcs()
	}
	return nil
}

// countProcs resolves "--procs gpus".
func (f *jobFlags) countProcs() error {
	o, gpus := &f.options, len(f.listed)
	switch {
	case launcher.Member():
		o.Procs = 1 // ignored in a child, and refused under a launcher
		return nil
	case f.listed == nil && !f.onGPUs():
		return usagef("the CPU backend has no GPUs for \"--procs gpus\" to count\ngive a number")
	case f.listed == nil:
		driver, err := ncclbind.OpenDriver()
		if err != nil {
			return err
		}
		gpus = len(driver.Devices)
	}
	if gpus%o.RanksPerProcess != 0 {
		return usagef("%d GPUs do not divide among processes of %d ranks each\nchange -g or -t, or give --procs a number", gpus, o.RanksPerProcess)
	}
	o.Procs = gpus / o.RanksPerProcess
	return nil
}

// devices picks this process's devices, out of so many.
func (f *jobFlags) devices(job *launcher.Job, visible int) ([]int, error) {
	return roster.Request{
		Ranks: f.options.RanksPerProcess, LocalIndex: job.LocalIndex, LocalSize: job.LocalSize,
		Listed: f.listed, First: f.firstDevice, Share: f.shareGPU, MayBeBound: job.Launcher != "--procs",
	}.Devices(visible)
}

// passOn writes the flags that were given as arguments for a worker, less
// those named and those that place a process, which its parent does for it.
func passOn(fs *pflag.FlagSet, except ...string) (args []string) {
	except = append(except, "procs", "coordinator", "rank", "world", "mpi-lib")
	fs.Visit(func(f *pflag.Flag) {
		values := []string{f.Value.String()}
		if list, ok := f.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, v := range values {
			if !slices.Contains(except, f.Name) {
				args = append(args, "--"+f.Name+"="+v)
			}
		}
	})
	return args
}

package bench

import (
	"math"
	"strings"

	"ncclbench/bench/backend"
	"ncclbench/bench/elem"
	"ncclbench/results"
)

// The topics of settings. The last two apply to any job, not only to a sweep.
const (
	TopicSizes     = "Sizes"
	TopicOperation = "Operation"
	TopicTiming    = "Timing"
	TopicChecks    = "Checks"
	TopicNCCL      = "CUDA and NCCL"
	TopicOutput    = "Output"
	TopicRanks     = "Ranks and GPUs"
	TopicTrying    = "Trying things out"
)

// MostRanksPerProcess bounds Threads times GPUs.
const MostRanksPerProcess = 1024

// Table lists the config's settings. Every field of the config has an entry, unless it only records an outcome.
func (c *Config) Table() Table {
	const many, alltoallv = math.MaxInt32, "NCCL_TESTS_ALLTOALLV_"
	return Table{
		{Topic: TopicSizes, Name: "minbytes", Letter: "b", Field: &c.MinBytes, Unit: UnitBytes,
			Default: 32 << 20, Most: math.MaxInt64,
			Help: "smallest `size`; K, M and G are powers of 1024"},
		{Topic: TopicSizes, Name: "maxbytes", Letter: "e", Field: &c.MaxBytes, Unit: UnitBytes,
			Default: 32 << 20, Most: math.MaxInt64,
			Help: "largest `size`"},
		{Topic: TopicSizes, Name: "stepbytes", Letter: "i", Field: &c.StepBytes, Unit: UnitBytes,
			Default: 1 << 20, Most: math.MaxInt64,
			Help: "add this `size` at each step"},
		{Topic: TopicSizes, Name: "stepfactor", Letter: "f", Field: &c.StepFactor, Most: many,
			Help: "multiply by `N` at each step instead, if above 1"},
		{Topic: TopicSizes, Name: "sizes", Field: &c.Sizes, Unit: UnitBytes,
			Help: "use this `list` of sizes instead: 4K,1M,25M"},

		{Topic: TopicOperation, Name: "datatype", Letter: "d", Field: &c.Types, Default: []elem.Type{elem.Float32},
			Help: "`types`, or all: " + joined(elem.Types(), " ")},
		{Topic: TopicOperation, Name: "op", Letter: "o", Field: &c.Ops, Default: []elem.Op{elem.Sum},
			Help: "`reductions`, or all: " + joined(elem.Ops(), " ")},
		{Topic: TopicOperation, Name: "root", Letter: "r", Field: &c.Root, Unit: UnitRoot, Least: EveryRoot, Most: many,
			Help: "the root's `rank`, or all"},
		{Topic: TopicOperation, Name: "beside", Field: &c.Load,
			Help: "compute at the same time: the `load` is gemm[,shape=MxNxK][,type=T][,lib=PATH] or " +
				"copy[,size=S], with [,times=N] for each operation"},

		{Topic: TopicTiming, Name: "iters", Letter: "n", Field: &c.Iters, Default: 20, Least: 1, Most: many,
			Help: "`N` timed iterations"},
		{Topic: TopicTiming, Name: "warmup_iters", Letter: "w", Field: &c.Warmup, Default: 1, Most: many,
			Help: "`N` warm-up iterations at each doubling"},
		{Topic: TopicTiming, Name: "agg_iters", Letter: "m", Field: &c.Aggregate, Default: 1, Least: 1, Most: 1 << 16,
			Help: "group `N` operations in each iteration"},
		{Topic: TopicTiming, Name: "run_cycles", Letter: "N", Field: &c.Cycles, Default: 1, Most: many,
			Help: "go over the sizes `N` times; 0 is endless"},
		{Topic: TopicTiming, Name: "duration", Field: &c.DurationS, Unit: UnitSeconds, Most: math.MaxInt64 / int64(1e9),
			Help: "keep going for this `time`: 90s, 10m"},
		{Topic: TopicTiming, Name: "precision", Field: &c.Precision, Unit: UnitPercent, Most: 100,
			Help: "repeat each batch until its median time is known within this `PERCENT`: 1%"},
		{Topic: TopicTiming, Name: "average", Letter: "a", Field: &c.Average,
			Default: results.AverageMean, Most: results.AverageSlowest,
			Help: "report the time of rank 0 (0), the mean (1), the fastest (2) or the slowest (3)"},
		{Topic: TopicTiming, Name: "blocking", Letter: "z", Field: &c.Blocking, Most: results.BlockingUntimedBarrier,
			Help: "after each iteration go on (0), or wait: with a barrier (1), alone (2), with an untimed " +
				"barrier (3)"},
		{Topic: TopicTiming, Name: "cudagraph", Letter: "G", Field: &c.Graph, Most: 1 << 16,
			Help: "capture the iterations as a CUDA graph, and replay it `N` times"},
		{Topic: TopicTiming, Name: "per_iter_timing", Letter: "I", Field: &c.PerIter,
			Help: "1 adds statistics of the single iterations"},
		{Topic: TopicTiming, Name: "per_iter_skip", Letter: "K", Field: &c.PerIterSkip, Most: many,
			Help: "leave the first `N` out of those statistics"},

		{Topic: TopicChecks, Name: "check", Letter: "c", Field: &c.Checks, Default: 1, Most: many,
			Help: "check the timed operations, and `N` more batches, at each size; 0 checks nothing"},

		{Topic: TopicNCCL, Name: "local_register", Letter: "R", Field: &c.Register, Most: results.RegisterSymmetric,
			Help: "register buffers locally (1) or as symmetric windows (2)"},
		{Topic: TopicNCCL, Name: "host_rma_implementation", Letter: "H", Field: &c.OneSided, Most: 1 << 10,
			Help: "with -R 2, build the collective from one-sided puts and waits, on `N` contexts"},
		{Topic: TopicNCCL, Name: "device_implementation", Letter: "D", Field: &c.Implementation, Most: many,
			Help: "with -R 2, run built-in kernel `N` in place of NCCL: 1 to 4 for allreduce, 1 or 2 for alltoall"},
		{Topic: TopicNCCL, Name: "kernel", Field: &c.KernelFile,
			Help: "run your own kernel in place of NCCL, from a CUDA source `file` or a cubin"},
		{Topic: TopicNCCL, Name: "device_cta_count", Letter: "V", Field: &c.Blocks,
			Default: results.DefaultKernelBlocks, Least: 1, Most: backend.MostBlocks,
			Help: "launch a kernel with `N` blocks of 512 threads"},
		{Topic: TopicNCCL, Name: "cta_policy", Letter: "x", Field: &c.CTAPolicy, Most: results.CTAPolicyZero,
			Help: "NCCL's CTA policy: default (0), efficiency (1) or zero (2)"},
		{Topic: TopicNCCL, Name: "parallel_init", Letter: "p", Field: &c.ParallelInit,
			Help: "1 has each thread create its own communicators"},
		{Topic: TopicNCCL, Name: "stream_null", Letter: "y", Field: &c.NullStream,
			Help: "1 uses CUDA's null stream"},
		{Topic: TopicNCCL, Name: "unalign", Letter: "u", Field: &c.Unalign, Most: many,
			Help: "offset the buffers by `N` elements"},

		{Topic: TopicOutput, Name: "report_cputime", Letter: "C", Field: &c.CPUTime, Reported: true,
			Help: "1 shows the host's time to issue an operation"},
		{Topic: TopicOutput, Name: "report_timestamps", Letter: "S", Field: &c.Timestamps, Reported: true,
			Help: "1 adds the time of day to each row"},
		{Topic: TopicOutput, Name: "memory", Letter: "M", Field: &c.Memory, Reported: true,
			Help: "1 adds the GPU memory used"},
		{Topic: TopicOutput, Name: "show-algo", Field: &c.ShowAlgo,
			Help: "add NCCL's algorithm, protocol and channels to each row"},
		{Topic: TopicOutput, Name: "tuning", Letter: "U", Field: &c.Tuning,
			Help: "1 adds those in nccl-tests' columns instead, and to -J"},

		{Topic: TopicRanks, Name: "ngpus", Letter: "g", Field: &c.GPUs, Default: 1, Least: 1, Most: MostRanksPerProcess,
			Help: "`N` GPUs for each thread"},
		{Topic: TopicRanks, Name: "nthreads", Letter: "t", Field: &c.Threads,
			Default: 1, Least: 1, Most: MostRanksPerProcess,
			Help: "`N` threads in each process"},
		{Topic: TopicTrying, Name: "inject", Field: &c.Inject,
			Help: "plant a fault, `KIND:RANK`: " + strings.Join(InjectionKinds(), ", ")},

		// These come from the environment.
		{Name: "NCCL_TESTS_MIN_BW", Field: &c.MinAvgBusBW, Most: 1e9, Reported: true},
		{Name: alltoallv + "SPREAD", Field: &c.Traffic.Spread, Default: 1, Most: 1},
		{Name: alltoallv + "MATRIX_SCALE", Field: &c.Traffic.Scale, Default: 1, Most: 1e12},
		{Name: alltoallv + "PRINT_SUMMARY", Field: &c.Traffic.Report, Reported: true},
		{Name: alltoallv + "MATRIX_FILE", Field: &c.Traffic.Matrix},

		// These follow from arguments or from several flags. They are listed so that processes must agree on them.
		{Name: "collectives", Field: &c.Collectives},
		{Name: "all collectives", Field: &c.AllCollectives},
		{Name: "all types", Field: &c.AllTypes},
		{Name: "all reductions", Field: &c.AllOps},
		{Name: "limits", Field: &c.Limits},
		{Name: "rows", Field: &c.Only},
	}
}

// Fingerprint lists the settings that the processes of a job must have in common, as Table.Fingerprint does.
func (c *Config) Fingerprint() map[string]string { return c.Table().Fingerprint() }

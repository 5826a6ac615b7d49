package results

import (
	"fmt"
	"strings"
)

// Settings are the flags that shape a sweep, with nccl-tests' meanings. The tag
// "fact" is the name under which comparisons and reports list a setting.
type Settings struct {
	Threads      int     `json:"threads" fact:"threads (-t)"`
	GPUs         int     `json:"gpus" fact:"GPUs a thread (-g)"`
	MinBytes     int64   `json:"min_bytes"`
	MaxBytes     int64   `json:"max_bytes"`
	StepBytes    int64   `json:"step_bytes,omitempty"`
	StepFactor   int64   `json:"step_factor,omitempty"` // wins over StepBytes when above 1
	Sizes        []int64 `json:"sizes,omitempty"`       // wins over both
	Warmup       int     `json:"warmup" fact:"warm-up (-w)"`
	Iters        int     `json:"iters" fact:"iterations (-n)"`
	Aggregate    int     `json:"aggregate" fact:"aggregation (-m)"`
	Checks       int     `json:"checks" fact:"checks (-c)"`
	Cycles       int     `json:"cycles,omitempty" fact:"cycles (-N)"` // 0 is endless, or until DurationS
	DurationS    float64 `json:"duration_s,omitempty"`
	Average      int     `json:"average" fact:"average (-a)"`
	Blocking     int     `json:"blocking,omitempty" fact:"blocking (-z)"`
	Graph        int     `json:"graph,omitempty" fact:"graph launches (-G)"`
	Register     int     `json:"register,omitempty" fact:"registration (-R)"`
	CTAPolicy    *int    `json:"cta_policy,omitempty" fact:"CTA policy (-x)"`
	Unalign      int     `json:"unalign,omitempty" fact:"unaligned (-u)"`
	NullStream   bool    `json:"null_stream,omitempty" fact:"null stream (-y)"`
	ParallelInit bool    `json:"parallel_init,omitempty" fact:"parallel init (-p)"`
	PerIter      bool    `json:"per_iter,omitempty" fact:"per-iteration timing (-I)"`
	PerIterSkip  int     `json:"per_iter_skip,omitempty"`
	CPUTime      bool    `json:"cpu_time,omitempty" fact:"CPU time (-C)"`
	Timestamps   bool    `json:"timestamps,omitempty"`
	Memory       bool    `json:"memory,omitempty"`
	ShowAlgo     bool    `json:"show_algo,omitempty"`
	// Tuning asks for the columns of nccl-tests' -U.
	Tuning bool `json:"tuning,omitempty"`
	// OneSided, above 0, builds the collectives from puts and waits, on so many contexts.
	OneSided int `json:"one_sided,omitempty" fact:"one-sided contexts (-H)"`
	// Kernel names the kernel that ran in place of NCCL's calls, on KernelBlocks blocks of threads for each rank.
	Kernel       string `json:"kernel,omitempty" fact:"kernel"`
	KernelBlocks int    `json:"kernel_blocks,omitempty" fact:"kernel's blocks (-V)"`
	// Precision, in percent, has each batch repeated until its median time is known that well.
	Precision float64 `json:"precision,omitempty" fact:"precision (%)"`
	// Beside is the load of compute that ran at the same time, as --beside takes it.
	Beside string `json:"beside,omitempty" fact:"beside"`
	// RequestedMaxBytes is set when MaxBytes had to be lowered to fit in memory.
	RequestedMaxBytes int64 `json:"requested_max_bytes,omitempty"`
}

// DefaultKernelBlocks is the default of -V.
const DefaultKernelBlocks = 16

// TestsKernel is the Settings.Kernel of nccl-tests' kernel for a value of -D.
func TestsKernel(number int) string { return fmt.Sprint("nccl-tests -D ", number) }

// BuiltInKernel is the Settings.Kernel of ncclbench's own kernel for a value of -D.
func BuiltInKernel(number int) string { return fmt.Sprint("built-in -D ", number) }

// UserKernel is the Settings.Kernel of the user's own kernel, given its file's name and its digest.
func UserKernel(file, digest string) string { return file + " " + ShortDigest(digest) }

// ShortDigest is as much of a kernel's digest as people need to tell kernels apart.
func ShortDigest(digest string) string { return fmt.Sprintf("%.12s", digest) }

// WithKernel puts before a finding which kernel ran in place of NCCL's calls, so that neither NCCL nor the machine
// gets the blame alone. The finding stays as it is if kernel is empty, or if it names the kernel already.
func WithKernel(kernel, finding string) string {
	if kernel == "" || strings.Contains(finding, "the kernel of -") || strings.HasPrefix(finding, "with the kernel ") {
		return finding
	}
	return "with the kernel " + kernel + " in place of NCCL, " + finding
}

// KernelLaunch names the kernel with its blocks, as "built-in -D 2 -V 16". It is empty if NCCL's calls ran.
func (s Settings) KernelLaunch() string {
	if s.Kernel == "" {
		return ""
	}
	return fmt.Sprint(s.Kernel, " -V ", s.KernelBlocks)
}

// The values of Settings.Average: which of the ranks' times is reported.
const (
	AverageRankZero = iota
	AverageMean
	AverageFastest
	AverageSlowest
)

// The values of Settings.Blocking: what follows each iteration.
const (
	BlockingOff            = iota // nothing; there is one wait after the last
	BlockingBarrier               // a wait and a barrier, both timed
	BlockingWait                  // a wait
	BlockingUntimedBarrier        // a wait, and a barrier outside the clock
)

// The values of Settings.Register: how the buffers are made known to NCCL.
const (
	RegisterNone = iota
	RegisterLocal
	RegisterSymmetric
)

// The values of Settings.CTAPolicy, which are NCCL's.
const (
	CTAPolicyDefault = iota
	CTAPolicyEfficiency
	CTAPolicyZero
)

package bench

import (
	"iter"
	"slices"

	"ncclbench/bench/backend"
	"ncclbench/bench/elem"
	"ncclbench/results"
)

// EveryRoot as a Config's Root sweeps each rank as the root in turn.
const EveryRoot = -1

// A Config says what to measure. Start from DefaultConfig. All processes of a job must have the same one.
// It is plain data, and survives JSON.
type Config struct {
	// Settings are those that go on record with each run.
	results.Settings
	Collectives []Collective
	Types       []elem.Type
	Ops         []elem.Op
	// Root is the root of the collectives that have one, or EveryRoot.
	Root int
	// Where "all" was asked for, what the backend or the job cannot do is left out with a note instead of refused.
	AllCollectives, AllTypes, AllOps bool

	// Traffic gives the amounts of alltoallv.
	Traffic Traffic
	// Inject plants a fault, so that the checks can be seen to work.
	Inject Injection
	// MinAvgBusBW is NCCL_TESTS_MIN_BW in GB/s, or 0.
	MinAvgBusBW float64
	// Limits are the floors and caps that single sizes must keep to.
	Limits []Limit
	// Only, if set, limits the rows to those whose Size it lists. The warm-up and the buffers stay those of the whole
	// sweep, so that the times stay comparable.
	Only []int64
	// Load runs beside the operations. Settle puts it on record as Beside.
	Load Load
	// Implementation, above 0, is the number of the built-in kernel that runs in place of NCCL's calls, on Blocks
	// blocks of threads for each rank. Settle puts the two on record as Kernel and KernelBlocks.
	Implementation, Blocks int
	// KernelFile, if not empty, has the user's own kernel, which runs in the same way. It implies symmetric windows.
	KernelFile KernelPath
}

// A Load is compute that runs beside the operations.
type Load = backend.Load

// The kinds of Load.
const (
	Gemm       = backend.Gemm
	MemoryCopy = backend.MemoryCopy
)

// DefaultConfig is nccl-tests' default sweep of the collectives named, or of all-reduce: one size, 32 MiB of float
// sums, timed 20 times and validated. Settle refuses a name that Lookup does not know.
func DefaultConfig(collectives ...string) Config {
	var c Config
	c.Table().SetDefaults()
	if len(collectives) == 0 {
		collectives = []string{results.AllReduce.Name}
	}
	for _, name := range collectives {
		collective, known := Lookup(name)
		if !known {
			collective.Name = name
		}
		c.Collectives = append(c.Collectives, collective)
	}
	return c
}

// SizeList gives the sweep's sizes in bytes, before rounding.
func (c *Config) SizeList() []int64 { return slices.Collect(c.sizes()) }

// SizeCount is how many sizes a sweep has. It is 0 for a StepBytes that Settle refuses.
func (c *Config) SizeCount() int64 {
	if c.hasEqualSteps() {
		if c.StepBytes <= 0 {
			return 0
		}
		return (c.MaxBytes-c.MinBytes)/c.StepBytes + 1
	}
	var count int64
	for range c.sizes() {
		count++
	}
	return count
}

// sizes yields the sweep's sizes in bytes, before rounding.
func (c *Config) sizes() iter.Seq[int64] {
	if c.Sizes != nil {
		return slices.Values(c.Sizes)
	}
	return c.sizeRange(c.StepFactor)
}

// warmupSizes yields every doubling, which meets each of NCCL's algorithms and protocols.
func (c *Config) warmupSizes() iter.Seq[int64] {
	if c.Sizes != nil {
		return slices.Values(c.Sizes)
	}
	return c.sizeRange(2)
}

// sizeRange goes from MinBytes up to MaxBytes, by a factor if that is above 1, and otherwise by StepBytes.
func (c *Config) sizeRange(factor int64) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		// The comparisons are arranged so that nothing overflows.
		for size := c.MinBytes; yield(size); {
			switch {
			case factor > 1 && size <= c.MaxBytes/factor && c.MaxBytes > 0:
				size = max(1, size*factor)
			case factor <= 1 && size <= c.MaxBytes-c.StepBytes:
				size += c.StepBytes
			default:
				return
			}
		}
	}
}

// hasEqualSteps reports whether the sizes rise by StepBytes.
func (c *Config) hasEqualSteps() bool { return c.Sizes == nil && c.StepFactor <= 1 }

// usesCopyEngines reports whether the config asks for NCCL's zero-CTA policy, -x 2.
func (c *Config) usesCopyEngines() bool {
	return c.CTAPolicy != nil && *c.CTAPolicy == results.CTAPolicyZero
}

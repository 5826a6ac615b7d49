package bench

import (
	"fmt"
	"slices"

	"ncclbench/bench/elem"
	"ncclbench/results"
	"ncclbench/results/units"
)

// mostRows bounds one cycle of one collective. More is surely a slip, such as a forgotten -f.
const mostRows = 1_000_000

// A Refusal says why a Config or a workload cannot work with this job or backend. Its first line says what is wrong,
// and a second may say what to do.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Refusef formats a Refusal.
func Refusef(format string, args ...any) error { return Refusal(fmt.Sprintf(format, args...)) }

// Settle works out the fields that follow from others, and returns a Refusal if the config could not work on any
// job. Sizes replaces the range, and DurationS the default of one cycle. Open calls Settle; call it earlier to fail
// sooner.
func (c *Config) Settle() error {
	if len(c.Sizes) > 0 {
		c.MinBytes = slices.Min(c.Sizes)
		c.MaxBytes = slices.Max(c.Sizes)
	}
	if c.DurationS > 0 && c.Cycles == 1 {
		c.Cycles = 0
	}
	c.Beside = c.Load.String()
	c.settleKernel()
	// Each check may rely on those before it. The limits, for one, are looked for among sizes that are known to end.
	checks := []func() error{
		c.Table().CheckRanges, c.checkNames, c.checkLoad, c.Traffic.check,
		c.checkSizes, c.checkTiming, c.checkModes, c.checkUserKernel, c.checkKernel, c.checkRowCount, c.checkLimits,
	}
	for _, check := range checks {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

// checkNames refuses collectives, types, reductions and faults that are missing or unknown.
func (c *Config) checkNames() error {
	for _, collective := range c.Collectives {
		if collective.calls == nil {
			return Refusef("unknown collective %q\nthe choices are %s", collective.Name, joined(Collectives(), ", "))
		}
	}
	noSizes := c.Sizes != nil && len(c.Sizes) == 0
	switch {
	case len(c.Collectives) == 0 || len(c.Types) == 0 || len(c.Ops) == 0 || noSizes:
		return Refusal("a sweep needs a collective, a type, a reduction and a size\nstart from DefaultConfig")
	case !allAmong(c.Types, elem.Types()):
		return Refusef("one of the types is unknown\nthe choices are %s", joined(elem.Types(), ", "))
	case !allAmong(c.Ops, elem.Ops()):
		return Refusef("one of the reductions is unknown\nthe choices are %s", joined(elem.Ops(), ", "))
	}
	return c.Inject.check()
}

func allAmong[T comparable](items, known []T) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !slices.Contains(known, item) })
}

// checkLoad holds a Load to what --beside accepts.
func (c *Config) checkLoad() error {
	const (
		mostTimes = 1000
		mostSide  = 1 << 17
		mostBytes = 16 << 30
	)
	load := c.Load
	switch {
	case load == Load{}:
		return nil
	case load.Kind != Gemm && load.Kind != MemoryCopy:
		return Refusef("unknown load %q\nthe choices are %s, %s", load.Kind, Gemm, MemoryCopy)
	case load.Times < 1 || load.Times > mostTimes:
		return Refusef("the load's Times is %d, and must be from 1 to %d", load.Times, mostTimes)
	case load.Kind == MemoryCopy:
		plainCopy := Load{Kind: load.Kind, Times: load.Times, Bytes: load.Bytes}
		if load.Bytes < 1 || load.Bytes > mostBytes || load != plainCopy {
			return Refusef("a copy takes Bytes from 1 to %s, and no shape, type or library", units.Bytes(mostBytes))
		}
	case min(load.M, load.N, load.K) < 1 || max(load.M, load.N, load.K) > mostSide || load.Bytes != 0:
		return Refusef("a gemm takes M, N and K from 1 to %d, and no Bytes", mostSide)
	case !slices.Contains(elem.Types(), load.Type) || load.Type.Class != elem.Float || load.Type.Size < 2:
		return Refusal("a gemm's type must be bfloat16, half, float or double")
	}
	return nil
}

// checkSizes refuses a range of sizes that is empty or endless.
func (c *Config) checkSizes() error {
	switch {
	case c.MinBytes > c.MaxBytes:
		return Refusef("-b (%s) is above -e (%s)\nboth are 32M unless given, so give both",
			units.Bytes(c.MinBytes), units.Bytes(c.MaxBytes))
	case c.hasEqualSteps() && c.StepBytes == 0:
		return Refusal("-i 0 would never reach -e\ngive a step above 0, or -f 2")
	}
	return nil
}

// checkTiming refuses settings of the timing that contradict each other.
func (c *Config) checkTiming() error {
	severalSeries := len(c.Collectives) > 1 || len(c.Types) > 1 || len(c.Ops) > 1 || c.Root == EveryRoot
	controlsTheStream := c.Graph > 0 || c.Blocking != results.BlockingOff || c.Precision > 0 || c.CPUTime
	switch {
	case c.Cycles == 0 && c.DurationS == 0 && severalSeries:
		return Refusal("-N 0 repeats the first sweep for ever, " +
			"so the other collectives, types, reductions or roots would never run\n" +
			"--duration shares a time among them")
	case c.PerIterSkip > 0 && !c.PerIter:
		return Refusal("-K leaves iterations out of the statistics of -I\nadd -I 1")
	case c.PerIterSkip >= c.Iters:
		return Refusef("-K %d would leave out all %d iterations\nlower it, or raise -n", c.PerIterSkip, c.Iters)
	case c.PerIter && c.Iters > 1e6:
		return Refusal("-I keeps a time for every iteration, up to a million\nlower -n")
	case c.Beside != "" && controlsTheStream:
		return Refusal("--beside times two streams that run freely, " +
			"so -G, -z, -C and --precision do not go with it\ngive one or the other")
	case c.Beside != "" && c.Checks == 0:
		return Refusal("--beside keeps validation on, since load is when faults show\nleave out -c 0")
	}
	return nil
}

// checkModes refuses ways of calling CUDA and NCCL that cannot be combined.
func (c *Config) checkModes() error {
	switch {
	case c.OneSided > 0 && c.Register != results.RegisterSymmetric:
		return Refusal("the puts of -H go to symmetric windows\nadd -R 2")
	case c.OneSided > 0 && c.Graph > 0 && c.Aggregate > 1:
		return Refusal("in a CUDA graph NCCL holds a put until the one before it has been waited for, " +
			"so the groups of -m would wait for ever\nwith -H, give -G or -m, but not both")
	case c.Tuning && c.ShowAlgo:
		return Refusal("-U 1 has the columns of --show-algo among its own\ngive one of them")
	case c.Graph > 0 && c.PerIter:
		return Refusal("-I cannot time the iterations inside the CUDA graph of -G\ngive one of them")
	case c.Graph > 0 && c.Blocking != results.BlockingOff:
		return Refusal("-z cannot wait for an iteration inside the CUDA graph of -G\ngive one of them")
	case c.Graph > 0 && c.NullStream:
		return Refusal("CUDA cannot capture the graph of -G from the null stream of -y\ngive one of them")
	}
	return nil
}

func (c *Config) checkRowCount() error {
	// The count is negative if it has wrapped round, as it does for a sweep over all of int64.
	count := c.SizeCount()
	if count > mostRows || count < 0 {
		return Refusef("the sweep would have %d rows, and the limit is a million\n"+
			"add -f 2 to double the size at each step, or raise -i", uint64(count))
	}
	return nil
}

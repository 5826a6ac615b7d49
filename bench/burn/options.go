package burn

import (
	"math"
	"time"

	"ncclbench/bench"
	"ncclbench/bench/elem"
	"ncclbench/results"
)

// Topic heads a burn's own flags in the help.
const Topic = "Soak test"

// DefaultDuration is how long a burn lasts unless the user says otherwise.
const DefaultDuration = 10 * time.Minute

// MostOnCPUs is the CPU backend's largest size by default, at which it gets through as many operations as GPUs do.
const MostOnCPUs = 16 << 10

// SetDefaults has a config draw from every type and reduction, and from a wide range of sizes.
func SetDefaults(c *bench.Config) {
	c.DurationS = DefaultDuration.Seconds()
	c.MinBytes = 1
	c.MaxBytes = 64 << 20
	c.StepFactor = 2
	c.Types = elem.Types()
	c.Ops = elem.Ops()
}

// A Burn is the workload of "ncclbench burn". It draws its operations from the config's collectives, types,
// reductions and sizes, and goes on for the config's DurationS.
type Burn struct {
	// KeepGoing goes on after wrong data.
	KeepGoing bool
	// Repeatable also tests whether sums that round come out the same each time. The ranks are always compared.
	Repeatable bool
	// DataOnly asks only whether the data is right, so that a burn of a few seconds can pass. Without it, a burn that
	// misses a collective or an algorithm is undecided.
	DataOnly bool
	// Seed chooses the mix and its data. With 0, the burn picks one.
	Seed int64
	// Burst, if set, is the number of the only burst that runs. It implies DataOnly.
	Burst *int
	// Command, if not empty, goes on record with the seed as the way to run the same mix again.
	Command string
}

// Kind implements bench.Workload.
func (*Burn) Kind() results.Kind { return results.KindBurn }

// Name implements bench.Workload.
func (*Burn) Name(*bench.Config) string { return results.BurnName }

// Table implements bench.Workload.
func (b *Burn) Table() bench.Table {
	return bench.Table{
		{Topic: Topic, Name: "keep-going", Field: &b.KeepGoing,
			Help: "go on after an error"},
		{Topic: Topic, Name: "repeatable", Field: &b.Repeatable,
			Help: "also test whether sums that round come out the same, bit for bit, each time"},
		{Topic: Topic, Name: "seed", Field: &b.Seed, Most: math.MaxInt64,
			Help: "`N` chooses the mix and its data; by default each burn has another"},
		{Topic: Topic, Name: "burst", Field: &b.Burst, Most: math.MaxInt64,
			Help: "with --seed, run only burst `N`, over and over"},
		{Name: "data only", Field: &b.DataOnly},
	}
}

// Prepare implements bench.Workload.
func (b *Burn) Prepare(c *bench.Config, _ bench.Job, _ bench.Layout) (bench.Needs, error) {
	if c.DurationS <= 0 {
		return bench.Needs{}, bench.Refusal("a burn needs a --duration above 0")
	}
	if b.Burst != nil && b.Seed == 0 {
		return bench.Needs{}, bench.Refusal("--burst names one of a seed's bursts\n" +
			"add the --seed of the burn that failed")
	}
	// The buffers stay NCCL's own, not plain ones, so that the graphs also test the paths of registered buffers.
	return bench.Needs{
		Steering:            c.Kernel == "",
		SideBySide:          4, // so that the largest operations run back to back, and in groups too
		KeepNamedReductions: true,
	}, nil
}

// Run goes on until the time is up or wrong data stops it.
func (b *Burn) Run(s *bench.Session) error {
	running := &burner{Session: s, options: *b}
	return running.run()
}

package flags

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"ncclbench/bench"
	"ncclbench/cmd/internal/console"
	"ncclbench/results"
)

// Sweep holds the flags that say what to measure.
type Sweep struct {
	cmd                  *cobra.Command
	config               *bench.Config
	minBusBW, maxLatency []string
	// names are those of the flags that say what to measure.
	names []string
	// Workload is the path of --workload, if the command has that flag.
	Workload string
}

// DeclareSweep adds the flags that fill in c, and takes the collectives as the command's argument.
func DeclareSweep(cmd *cobra.Command, c *bench.Config) *Sweep {
	f := &Sweep{cmd: cmd, config: c}
	fs := cmd.Flags()
	topics := []string{
		bench.TopicSizes, bench.TopicOperation, bench.TopicTiming, bench.TopicChecks, bench.TopicNCCL, bench.TopicOutput,
	}
	f.names = declaredBy(cmd, func() {
		for _, topic := range topics {
			Group(cmd, topic, func() { declareTopic(cmd, c, topic) })
		}
		Group(cmd, bench.TopicChecks, func() {
			fs.StringArrayVar(&f.minBusBW, "min-busbw", nil, "fail below this `GB/s@SIZE`: 400@1G; repeatable")
			fs.StringArrayVar(&f.maxLatency, "max-latency", nil, "fail above this `TIME@SIZE`: 30us@8; repeatable")
		})
	})
	cmd.ValidArgsFunction = offerCollectives
	return f
}

// DeclareSome is DeclareSweep for a command that takes only some of the settings, listed under one heading.
func DeclareSome(cmd *cobra.Command, c *bench.Config, heading string, names ...string) *Sweep {
	Group(cmd, heading, func() {
		for _, name := range names {
			declareSettings(cmd, c.Table(), func(s bench.Setting) bool { return s.Name == name })
		}
	})
	cmd.ValidArgsFunction = offerCollectives
	return &Sweep{cmd: cmd, config: c, names: names}
}

// DeclareOwn adds the flags of a workload's own options, under a heading.
func DeclareOwn(cmd *cobra.Command, heading string, w bench.Workload) {
	Group(cmd, heading, func() {
		declareSettings(cmd, w.Table(), func(s bench.Setting) bool { return s.Topic != "" })
	})
}

// offerCollectives completes the one argument that names collectives.
func offerCollectives(
	cmd *cobra.Command, args []string, typed string,
) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return cobra.NoFileCompletions(cmd, args, typed)
	}
	return Offer(collectiveWords()...)(cmd, args, typed)
}

// collectiveWords lists what users may type for the collectives.
func collectiveWords() []string {
	var words []string
	for _, c := range bench.Collectives() {
		words = append(words, c.Word())
	}
	return append(words, "all")
}

// Settle adds the collectives and the environment's settings, and checks the whole.
func (f *Sweep) Settle(args []string) error {
	c, fs := f.config, f.cmd.Flags()
	if f.Workload != "" && len(args) > 0 {
		return console.Usagef("--workload replaces the collectives, so %q has no place", args[0])
	}
	if f.Workload != "" {
		return f.SettleStep()
	}
	c.AllTypes = fs.Lookup("datatype").Value.String() == "all"
	c.AllOps = fs.Lookup("op").Value.String() == "all"
	if err := chooseCollectives(c, args); err != nil {
		return console.Usagef("%w", err)
	}
	hasRange := slices.ContainsFunc([]string{"minbytes", "maxbytes", "stepbytes", "stepfactor"}, fs.Changed)
	switch {
	case c.Sizes != nil && hasRange:
		return console.Usagef("--sizes replaces -b, -e, -i and -f\ngive the list or the range, not both")
	case c.DurationS > 0 && fs.Changed("run_cycles"):
		return console.Usagef("--duration replaces -N\ngive one of them")
	}
	if err := cmp.Or(f.CheckKernel(nil), f.addLimits(c), readVariables(c)); err != nil {
		return console.Usagef("%w", err)
	}
	return c.Settle()
}

// CheckKernel refuses a 0 that contradicts --kernel, which a Config cannot tell from a flag that was not given.
// inherited names the flags that were given before the sweep's own, as ab's are before a variant's.
func (f *Sweep) CheckKernel(inherited []string) error {
	c, given := f.config, f.cmd.Flags().Changed
	switch {
	case c.KernelFile == "":
	case c.Register == results.RegisterNone && (given("local_register") || slices.Contains(inherited, "local_register")):
		return errors.New("the kernel of --kernel works on symmetric windows, and -R 0 asks for none\n" +
			"give -R 2, or leave -R out")
	case c.Implementation == 0 && given("kernel") && given("device_implementation"):
		return errors.New("--kernel chooses a kernel, and -D 0 NCCL's own call\n" +
			`give one of them, or compare the two with "ncclbench ab"`)
	}
	return nil
}

// StepSettings are the settings of a sweep that bear on a step too.
var StepSettings = []string{"iters", "cudagraph", "beside"}

// StepIters is the default of -n for a step.
const StepIters = "5"

// DeclareWorkload adds --workload, which takes the place of the collectives and their sizes.
func (f *Sweep) DeclareWorkload() {
	f.cmd.Flags().StringVar(&f.Workload, "workload", "",
		"instead of collectives and sizes, a job's step: the `path` of a recording, another trace or a workload")
}

// Given names the sweep's flags that were given.
func (f *Sweep) Given() []string {
	return slices.DeleteFunc(slices.Clone(f.names), func(name string) bool { return !f.cmd.Flags().Changed(name) })
}

// CheckForStep refuses the flags of a sweep that do not bear on a step.
func (f *Sweep) CheckForStep() error {
	for _, name := range f.Given() {
		if !slices.Contains(StepSettings, name) {
			return console.Usagef("--%s does not apply to a step, which has its own operations and sizes\n"+
				"leave it out", name)
		}
	}
	return nil
}

// SettleStep is Settle for a command that plays a step.
func (f *Sweep) SettleStep() error {
	if err := f.CheckForStep(); err != nil {
		return err
	}
	if fs := f.cmd.Flags(); !fs.Changed("iters") {
		if err := fs.Lookup("iters").Value.Set(StepIters); err != nil {
			return err
		}
	}
	if err := readVariables(f.config); err != nil {
		return console.Usagef("%w", err)
	}
	return f.config.Settle()
}

// chooseCollectives reads the argument that names the collectives.
func chooseCollectives(c *bench.Config, args []string) error {
	switch {
	case len(args) == 0:
		return fmt.Errorf("no collective given\nname one or several, with commas between: %s",
			strings.Join(collectiveWords(), ", "))
	case len(args) > 1:
		return fmt.Errorf("unexpected argument %q\n"+
			"several collectives take commas between them, and no blanks", args[1])
	case args[0] == "all":
		c.Collectives = bench.Collectives()
		c.AllCollectives = true
		return nil
	}
	c.Collectives = nil
	for name := range strings.SplitSeq(args[0], ",") {
		collective, ok := bench.Lookup(name)
		if !ok {
			_, err := OneOf("collective", collectiveWords()...)(name)
			return cmp.Or(err, errors.New("\"all\" stands alone, not in a list"))
		}
		c.Collectives = append(c.Collectives, collective)
	}
	return nil
}

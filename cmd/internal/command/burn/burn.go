// Package burn is the command that soaks a cluster in checked operations.
package burn

import (
	"cmp"
	"os"
	"slices"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"ncclbench/bench/burn"
	"ncclbench/bench/run"
	"ncclbench/bench/run/mainthread"
	"ncclbench/cmd/internal/console"
	"ncclbench/cmd/internal/flags"
	"ncclbench/cmd/internal/output"
	"ncclbench/results"
	"ncclbench/results/export"
)

// Options are what the command line asks for.
type Options struct {
	run.Options
	Burn   burn.Burn
	Output output.Records
}

// defaults differ from a sweep's: a burn draws from every type and reduction, and from a wide range of sizes.
func defaults() *Options {
	o := &Options{Options: run.Defaults()}
	burn.SetDefaults(&o.Config)
	return o
}

// New returns the command.
func New(c *console.Console) *cobra.Command {
	o := defaults()
	cmd := &cobra.Command{
		Use:   "burn [COLLECTIVES]",
		Short: "Check every operation of a long, random mix, to hunt rare wrong results",
		Example: `  srun -N 16 --ntasks-per-node 8 ncclbench burn --duration 1h --report burn.html
  ncclbench burn allreduce -g 8 -d bf16 --keep-going --repeatable
  ncclbench burn -g 2 --backend host --duration 10s --inject flaky:1`,
	}
	flags.DeclareSome(cmd, &o.Config, burn.Topic, "duration")
	flags.DeclareOwn(cmd, burn.Topic, &o.Burn)
	mix := flags.DeclareSome(cmd, &o.Config, "The mix",
		"minbytes", "maxbytes", "sizes", "datatype", "op", "local_register", "cta_policy", "beside",
		"kernel", "device_implementation", "device_cta_count")
	cmd.Flags().Lookup("duration").DefValue = "10m"
	cmd.Flags().Lookup("datatype").DefValue = "all"
	cmd.Flags().Lookup("op").DefValue = "all"
	o.Output.Declare(cmd, export.FormatsOfRun(results.KindBurn))
	job := flags.DeclareJob(cmd, &o.Options)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			args = []string{"all"}
		}
		if err := cmp.Or(job.DefaultToAllGPUs(), job.Settle(c)); err != nil {
			return err
		}
		if err := o.settleMix(cmd, mix, args); err != nil {
			return err
		}
		o.Notes = append(o.Notes, job.IdleFlags()...)
		o.Burn.Command = commandToRepeat(cmd, args[0])
		return o.Output.Files.Guard(o.Job, func() error { return Run(c, o) })
	}
	return cmd
}

// settleMix checks the collectives, sizes, types and reductions that the burn draws from.
func (o *Options) settleMix(cmd *cobra.Command, mix *flags.Sweep, args []string) error {
	given := cmd.Flags().Changed
	// An end of the range that was not given moves, if it is in the way of the other.
	switch {
	case !given("maxbytes") && !o.OnGPUs():
		o.MaxBytes = max(burn.MostOnCPUs, o.MinBytes)
	case !given("maxbytes"):
		o.MaxBytes = max(o.MaxBytes, o.MinBytes)
	case !given("minbytes"):
		o.MinBytes = min(o.MinBytes, o.MaxBytes)
	}
	if err := mix.Settle(args); err != nil {
		return err
	}
	o.AllTypes = o.AllTypes || !given("datatype")
	o.AllOps = o.AllOps || !given("op")
	if o.MinAvgBusBW > 0 {
		o.Notes = append(o.Notes, "NCCL_TESTS_MIN_BW does not apply to a burn.")
	}
	return nil
}

// notRepeated are the flags that the command to repeat a burn leaves out: its outputs, its seed, and the place of one
// process in its job.
var notRepeated = []string{"save", "overwrite", "report", "format", "seed", "burst", "coordinator", "rank", "world"}

// commandToRepeat gives the command line that draws the same mix again, for users to copy.
func commandToRepeat(cmd *cobra.Command, collectives string) string {
	var args []string
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if slices.Contains(notRepeated, f.Name) {
			return
		}
		values := []string{f.Value.String()}
		if list, isList := f.Value.(pflag.SliceValue); isList {
			values = list.GetSlice()
		}
		for _, value := range values {
			args = append(args, "--"+f.Name+"="+value)
		}
	})
	return shellescape.QuoteCommand(slices.Concat([]string{os.Args[0], "burn", collectives}, args))
}

// Run is one process's part in the command.
func Run(c *console.Console, o *Options) error {
	opts := o.Options
	opts.Progress = c.LongProgress()
	opts.Log = output.Remarks(c, o.Output.Format)
	return mainthread.Launch(opts, &run.Outputs{}, func(p *run.Process) error {
		p.Expect(&o.Burn)
		if p.Index == 0 {
			if err := o.Output.Open(c, p.Outputs, nil); err != nil {
				return err
			}
		}
		return output.Judge(p, &o.Burn)
	})
}

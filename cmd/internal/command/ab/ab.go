// Package ab is the command that runs variants against each other and compares them.
package ab

import (
	"fmt"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"ncclbench/bench/comms"
	"ncclbench/bench/experiment"
	"ncclbench/bench/experiment/worker"
	"ncclbench/bench/run"
	"ncclbench/cmd/internal/console"
	"ncclbench/cmd/internal/files"
	"ncclbench/cmd/internal/flags"
	"ncclbench/cmd/internal/output"
	"ncclbench/launcher"
	"ncclbench/results"
)

// Options are the command's.
type Options struct {
	run.Options
	Workload   *files.Workload
	Variants   []experiment.Variant
	Comparison output.Comparison
	// Rounds is 0 for as many as it takes.
	Rounds int
	// Folder is that of --save-dir, or empty for a new one.
	Folder string
}

// New returns the command.
func New(c *console.Console) *cobra.Command {
	o := &Options{Options: run.Defaults()}
	cmd := &cobra.Command{
		Use:   "ab COLLECTIVES|comms",
		Short: "Run two or more NCCLs or settings in shuffled rounds, and compare them",
		Example: `  ncclbench ab --nccl /opt/nccl-2.28 --nccl /opt/nccl-2.30 allreduce,allgather -b 8 -e 1G -f 2 -g 8
  ncclbench ab --variant ring:NCCL_ALGO=Ring --variant tree:NCCL_ALGO=Tree allreduce -b 1M -e 1G -f 4 --procs gpus
  ncclbench ab --variant 'registered:-R 1' allgather -b 1M -e 1G -f 4 -g 8 --format json
  ncclbench ab --kernel mine.cu allreduce -b 1K -e 64M -f 4 -g 8
  ncclbench ab --nccl /opt/nccl-2.28 --nccl /opt/nccl-2.30 --workload step.txt
  ncclbench ab --nccl /opt/nccl-2.28 --nccl /opt/nccl-2.30 -g 8 comms init,split -- -s fixed`,
	}
	fs := cmd.Flags()
	var variantTexts []string
	flags.Group(cmd, "Comparison", func() {
		fs.StringArrayVar(&variantTexts, "variant", nil,
			"settings and flags to try, as `NAME:VAR=VALUE,...` or \"NAME:-R 1\", or a folder that tune wrote; repeatable")
		fewest, most := experiment.DefaultRounds()
		flags.Define(cmd, &o.Rounds, flags.Between(1, 1000), "rounds", "", flags.RoundsHelp)
		fs.Lookup("rounds").DefValue = fmt.Sprintf("%d, and up to %d at the sizes in doubt", fewest, most)
		fs.StringVar(&o.Folder, "save-dir", "", "save the runs in this `folder`; by default in a new one")
	})
	o.Comparison.Declare(cmd)
	sweep := flags.DeclareSweep(cmd, &o.Config)
	job := flags.DeclareJob(cmd, &o.Options)
	flags.Group(cmd, "Comparison", sweep.DeclareWorkload)
	flags.AllowAbbreviations(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if err := o.settle(c, sweep, job, args); err != nil {
			return err
		}
		// A kernel with nothing else to compare is compared with NCCL, on the same symmetric windows.
		if o.KernelFile != "" && variantTexts == nil && len(job.Libraries) <= 1 {
			variantTexts = []string{"nccl:-D 0", "kernel:"}
		}
		variants, err := parseVariants(job.Libraries, variantTexts)
		if err != nil {
			return console.Usagef("%w", err)
		}
		common := worker.Spec{Options: o.Options, Workload: o.Workload.Workload}
		for _, v := range variants {
			spec, err := v.apply(common, sweep.Given())
			if err != nil {
				return console.Usagef("--variant %s: %w", v.Name, err)
			}
			difference := strings.Join(v.Flags, " ")
			o.Variants = append(o.Variants, experiment.Variant{Name: v.Name, Spec: spec, Env: v.Env, Difference: difference})
		}
		return Run(c, o)
	}
	return cmd
}

// settle works out what all variants have in common.
func (o *Options) settle(c *console.Console, sweep *flags.Sweep, job *flags.Job, args []string) (err error) {
	o.Workload, err = files.OpenWorkload(c, sweep, job)
	if err != nil {
		return err
	}
	if err := job.SettleRanks(c); err != nil {
		return err
	}
	o.Notes = job.IdleFlags()
	if len(args) > 0 && args[0] == results.CommsName && sweep.Workload == "" {
		err = o.settleLifeCycles(sweep, args[1:])
	} else {
		err = sweep.Settle(args)
	}
	switch {
	case err != nil:
		return err
	case isEndless(o.Config):
		return console.Usagef("with -N 0 the first round would never end")
	case len(job.Libraries) > 0 && !o.OnGPUs():
		return console.Usagef("the CPU backend loads no NCCL, so --nccl would compare nothing\nleave out one or the other")
	}
	return nil
}

// settleLifeCycles takes the arguments of "ncclbench comms", whose flags have letters that a sweep's have too.
func (o *Options) settleLifeCycles(sweep *flags.Sweep, args []string) error {
	if given := sweep.Given(); len(given) > 0 {
		return console.Usagef("--%s is taken for a flag of a sweep\nput those of comms last, after --", given[0])
	}
	lifeCycles := comms.Defaults()
	own := &cobra.Command{}
	flags.DeclareOwn(own, comms.Topic, lifeCycles)
	if err := own.ParseFlags(args); err != nil {
		return console.Usagef("%w\nonly the life cycle's own flags follow --", flags.Hint(own, err))
	}
	if err := flags.ChooseLifeCycles(lifeCycles, own.Flags().Args()); err != nil {
		return err
	}
	o.Workload.Workload = lifeCycles
	o.Notes = append(o.Notes, flags.IdleLifeCycleFlags(own, lifeCycles)...)
	return lifeCycles.Check()
}

// Run is one process's part in the command.
func Run(c *console.Console, o *Options) error {
	e := &experiment.Experiment{
		Variants: o.Variants,
		Rounds:   o.Rounds,
		Folder:   o.Folder,
		Compare:  o.Comparison.Compare,
		Remarks:  output.Remarks(c, o.Comparison.Output.Format),
		Hooks:    o.Hooks,
	}
	// The command ends once: with the comparison of all rounds, or with that of the rounds that finished.
	var ending sync.Once
	endEarly := func() { ending.Do(func() { o.concludeEarly(c, e) }) }
	defer endEarly()
	job := o.Options
	job.Failed = func(f launcher.Failure) {
		o.Failed(f)
		endEarly() // it cannot wait for the job's end: a launcher kills all processes once one has exited
	}
	return run.Launch(job, &run.Outputs{}, func(p *run.Process) error {
		if err := launcher.Gather(p.Job, 0, func([]int) error { return o.Comparison.Check() }); err != nil {
			return err
		}
		if err := o.Workload.Load(c, p.Job); err != nil {
			return err
		}
		comparison, err := e.Run(p.Job)
		if err != nil || p.Index != 0 {
			return err
		}
		ending.Do(func() { err = o.Comparison.Conclude(c, comparison) })
		return err
	})
}

// concludeEarly reports on the rounds that finished.
func (o *Options) concludeEarly(c *console.Console, e *experiment.Experiment) {
	saved, comparison, err := e.Abandon()
	say := func(headline string) { c.Say(headline + "\n" + strings.Join(saved, "\n")) }
	if comparison != nil || err != nil {
		say("the experiment was stopped, so the comparison is of the rounds that finished")
	} else if saved != nil {
		say("the experiment ended with no comparison and no report")
	}
	if comparison != nil {
		err = o.Comparison.Conclude(c, comparison)
	}
	if err != nil && err.Error() != "" {
		c.Warnf("%v", err)
	}
}

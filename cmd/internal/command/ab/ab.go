// Package ab is the command that runs variants against each other and compares them.
package ab

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"ncclbench/bench/run"
	"ncclbench/cmd/internal/console"
	"ncclbench/cmd/internal/flags"
	"ncclbench/cmd/internal/verdict"
	"ncclbench/launcher"
)

// Options are the command's.
type Options struct {
	run.Options
	Verdict verdict.Flags
	// Libraries and Settings are each --nccl and --variant.
	Libraries, Settings []string
	// Rounds is 0 for as many as it takes.
	Rounds int
	Folder string
	// WorkerArgs are what the workers of all variants are given, with the command's own argument.
	WorkerArgs     []string
	CollectivesArg string
}

// New returns the command.
func New(c *console.Console) *cobra.Command {
	o := &Options{Options: run.Defaults()}
	cmd := &cobra.Command{
		Use:   "ab COLLECTIVES",
		Short: "Run two or more NCCLs or settings in shuffled rounds, and compare them",
		Example: `  ncclbench ab --nccl /opt/nccl-2.28 --nccl /opt/nccl-2.30 allreduce,allgather -b 8 -e 1G -f 2 -g 8
  ncclbench ab --variant ring:NCCL_ALGO=Ring --variant tree:NCCL_ALGO=Tree allreduce -b 1M -e 1G -f 4 --procs gpus
  ncclbench ab --variant 'registered:-R 1' allgather -b 1M -e 1G -f 4 -g 8 --format json`,
	}
	fs := cmd.Flags()
	flags.Group(cmd, "Comparison", func() {
		fs.StringArrayVar(&o.Settings, "variant", nil, "settings and flags to try, as `NAME:VAR=VALUE,...` or \"NAME:-R 1\"; repeatable")
		flags.Define(cmd, &o.Rounds, flags.Between(1, 1000), "rounds", "", fmt.Sprintf("run each variant `N` times; by default %d, and up to %d at the sizes in doubt", looks[0], looks[len(looks)-1]))
		fs.StringVar(&o.Folder, "save-dir", "", "save the runs in this `folder`; by default in a new one")
	})
	o.Verdict.Declare(cmd)
	sweep, job := flags.DeclareSweep(cmd, &o.Config), flags.DeclareJob(cmd, &o.Options)
	fs.Lookup("nccl").Usage = "an NCCL to try: the `path` of a library, prefix or Python environment; repeatable"
	flags.AllowAbbreviations(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if err := job.SettleRanks(c); err != nil {
			return err
		}
		if err := sweep.Settle(args); err != nil {
			return err
		}
		o.Libraries, o.WorkerArgs = job.Libraries, job.WorkerArgs(flags.OfSweep, flags.OfRanks)
		o.CollectivesArg = args[0]
		return Run(c, o)
	}
	return cmd
}

// Run is one process's part in the command.
func Run(c *console.Console, o *Options) (err error) {
	if o.Cycles == 0 && o.DurationS == 0 {
		return console.Usagef("with -N 0 the first round would never end")
	}
	if len(o.Libraries) > 0 && !o.OnGPUs() {
		return console.Usagef("the CPU backend loads no NCCL, so --nccl would compare nothing\nleave out one or the other")
	}
	e := &experiment{options: o, console: c}
	if e.variants, err = parseVariants(o.Libraries, o.Settings); err != nil {
		return console.Usagef("%w", err)
	}
	for _, v := range e.variants {
		if err := v.checkFlags(o); err != nil {
			return console.Usagef("--variant %s: %w", v.name, err)
		}
	}
	e.folder.path = cmp.Or(o.Folder, time.Now().Format("ab-20060102-150405"))
	opts := o.Options
	opts.Failed = func(f launcher.Failure) {
		o.Failed(f)
		// It cannot wait for the job's end: a launcher kills all once one process has exited.
		e.stopped()
	}
	err = run.Launch(opts, &run.Outputs{}, func(p *run.Process) error { return e.work(p.Job) })
	e.stopped()
	return err
}

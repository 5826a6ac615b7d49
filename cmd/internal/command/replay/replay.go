// Package replay is the command that plays the communication of a real job.
package replay

import (
	"cmp"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"ncclbench/bench"
	"ncclbench/bench/replay"
	"ncclbench/bench/replay/source"
	"ncclbench/bench/run"
	"ncclbench/bench/run/mainthread"
	"ncclbench/cmd/internal/console"
	"ncclbench/cmd/internal/files"
	"ncclbench/cmd/internal/flags"
	"ncclbench/cmd/internal/output"
	"ncclbench/launcher"
	"ncclbench/results"
	"ncclbench/results/export"
)

// Options are what the command line asks for.
type Options struct {
	run.Options
	// Paths are a workload's file, or the files and folders of one job's traces.
	Paths []string
	// All plays the whole trace, and DryRun only prints the mix of messages.
	All, DryRun bool
	// SaveWorkload is the file that gets the step as text, or is empty.
	SaveWorkload string
	Output       output.Records

	// source is nil until the step has been read.
	source *source.Source
}

// New returns the command.
func New(c *console.Console) *cobra.Command {
	o := &Options{Options: run.Defaults()}
	cmd := &cobra.Command{
		Use:   "replay TRACE...",
		Short: "Time and validate one step of a real job's communication",
		Example: `  ncclbench replay job42/ --dry-run --save-workload step.txt
  srun -N 2 --ntasks-per-node 8 ncclbench replay step.txt --beside gemm --report step.html`,
	}
	fs := cmd.Flags()
	flags.Group(cmd, "The step", func() {
		fs.BoolVar(&o.All, "all", false, "replay the whole trace, not only the step that repeats")
		fs.BoolVar(&o.DryRun, "dry-run", false, "only print the mix of messages; this needs no GPU")
		fs.StringVar(&o.SaveWorkload, "save-workload", "",
			"write the step to `FILE`, as text that can be edited and shared")
	})
	sweep := flags.DeclareSome(cmd, &o.Config, bench.TopicTiming, flags.StepSettings...)
	fs.Lookup("iters").DefValue = flags.StepIters
	cmd.ValidArgsFunction = nil // the arguments are files, not collectives
	o.Output.Declare(cmd, export.FormatsOfRun(results.KindReplay))
	job := flags.DeclareJob(cmd, &o.Options)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		o.Paths = args
		if o.DryRun {
			return o.dryRun(c, cmd)
		}
		// What cannot be replayed is refused before anything starts. In a job, process 0 alone reads. A pipe can be
		// read only once, so a parent leaves it to process 0.
		if job.IsAlone() || !job.Joins() && !files.AnyPipe(o.Paths) {
			if err := o.readStep(c); err != nil {
				return err
			}
			if err := job.DefaultRanks(o.source.Step.Ranks); err != nil {
				return err
			}
		}
		if err := cmp.Or(job.Settle(c), sweep.SettleStep()); err != nil {
			return err
		}
		o.Notes = job.IdleFlags()
		return o.Output.Files.Guard(o.Job, func() error { return Run(c, o) })
	}
	return cmd
}

// readStep reads the step, and writes it to the file of --save-workload.
func (o *Options) readStep(c *console.Console) (err error) {
	o.source, err = files.ReadStep(c, o.Paths, o.All)
	if err != nil || o.SaveWorkload == "" {
		return err
	}
	paths := map[string]string{"--save-workload": o.SaveWorkload, "the input": o.Paths[0]}
	if err := files.CheckDistinct(paths); err != nil {
		return err
	}
	return o.Output.Files.Write("--save-workload", o.SaveWorkload, o.source.Step.Text())
}

// Run is one process's part in the command.
func Run(c *console.Console, o *Options) error {
	opts := o.Options
	opts.Log = output.Remarks(c, o.Output.Format)
	return mainthread.Launch(opts, &run.Outputs{}, func(p *run.Process) error {
		workload := &replay.Replay{}
		p.Expect(workload)
		// Large traces take minutes to read, so the other processes wait for process 0 with no deadline.
		p.Enter(launcher.Phase{Kind: launcher.Unbounded, Name: "the reading of the step"})
		if err := launcher.Gather(p.Job, 0, func([]int) error { return o.prepare(c, p, workload) }); err != nil {
			return err
		}
		return output.Judge(p, workload)
	})
}

// prepare has process 0 give the workload its step, and open the outputs.
func (o *Options) prepare(c *console.Console, p *run.Process, workload *replay.Replay) error {
	reader := c
	if o.Job.Procs != 0 && !files.AnyPipe(o.Paths) {
		// The parent that started this process has given the warnings, and has saved the workload.
		reader = &console.Console{In: c.In, Out: io.Discard, Err: io.Discard}
		o.SaveWorkload = ""
	}
	if o.source == nil {
		if err := o.readStep(reader); err != nil {
			return err
		}
	}
	workload.Step = o.source.Step
	return o.Output.Open(c, p.Outputs, map[string]string{"--save-workload": o.SaveWorkload})
}

// dryRun prints the mix of messages.
func (o *Options) dryRun(c *console.Console, cmd *cobra.Command) error {
	given := cmd.Flags().Changed
	formats := export.FormatsOfRecords()
	if given("save") || given("report") || !slices.Contains(formats, o.Output.Format) {
		return console.Usagef("--dry-run measures nothing, so it has no --save and no --report, and its formats are %s",
			strings.Join(formats, ", "))
	}
	if err := o.readStep(c); err != nil {
		return err
	}
	mix := o.source.Answer()
	if o.Output.Format == "csv" { // it has no place for facts and notes
		for _, fact := range mix.Facts {
			c.Say(fact.Name + ": " + fact.Value)
		}
		for _, note := range mix.Notes {
			c.Say("Note: " + note)
		}
	}
	return export.WriteAnswer(c.Out, o.Output.Format, mix)
}

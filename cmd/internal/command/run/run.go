// Package run is the command that times and validates collectives.
package run

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"ncclbench/bench"
	"ncclbench/bench/experiment/scale"
	"ncclbench/bench/experiment/worker"
	"ncclbench/bench/run"
	"ncclbench/bench/run/mainthread"
	"ncclbench/cmd/internal/console"
	"ncclbench/cmd/internal/files"
	"ncclbench/cmd/internal/flags"
	"ncclbench/cmd/internal/output"
	"ncclbench/launcher"
	"ncclbench/results"
	"ncclbench/results/answer"
	"ncclbench/results/export"
	"ncclbench/results/kinds"
	"ncclbench/results/table"
	"ncclbench/results/testsjson"
)

// Options are the command's.
type Options struct {
	run.Options
	Format string
	Files  files.Flags
	// JSON is the file of -J.
	JSON string
	// Scale is what --scale counts, or empty for a single sweep.
	Scale string
	// LimitsFrom names a file of limits or a profile, or is empty.
	LimitsFrom string

	// limits is set on process 0, if there are any.
	limits *limitsWriter
	// judged gets the runs on process 0.
	judged kinds.Judging
}

// New returns the command.
func New(c *console.Console) *cobra.Command {
	o := &Options{Options: run.Defaults()}
	cmd := &cobra.Command{
		Use:   "run COLLECTIVES",
		Short: "Time and validate collectives over a range of sizes",
		Example: `  ncclbench run allreduce -b 8 -e 128M -f 2 -g 2
  ncclbench run allgather,reducescatter --sizes 4K,25M -d bf16 --procs gpus
  ncclbench run all -b 1K -e 1G -f 4 -g 8 --save today.jsonl --report today.html
  mpirun -np 16 -N 8 all_reduce_perf -b 8 -e 8G -f 2 --min-busbw 400@8G`,
	}
	sweep := flags.DeclareSweep(cmd, &o.Config)
	flags.Group(cmd, bench.TopicOutput, func() {
		o.Files.Declare(cmd)
		flags.Format(cmd, &o.Format, export.FormatsOfRun(results.KindSweep))
		cmd.Flags().StringVarP(&o.JSON, "output_file", "J", "", "write nccl-tests' JSON to `FILE`")
	})
	job := flags.DeclareJob(cmd, &o.Options)
	flags.Group(cmd, bench.TopicChecks, func() { flags.Limits(cmd, &o.LimitsFrom) })
	flags.Group(cmd, bench.TopicRanks, func() {
		const usage = "sweep on 2, 4, 8 and so on up to all `gpus` or hosts, and show where the bandwidth falls off"
		flags.Choice(cmd, &o.Scale, "scale", "scale", usage, scale.OverGPUs, scale.OverHosts)
	})
	flags.AllowAbbreviations(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if err := job.Settle(c); err != nil {
			return err
		}
		if err := sweep.Settle(args); err != nil {
			return err
		}
		o.Notes = job.IdleFlags()
		if Words(os.Args[0]) != nil {
			o.Program = filepath.Base(os.Args[0])
		}
		return o.Files.Guard(o.Job, func() error { return Run(c, o) })
	}
	return cmd
}

// Run is one process's part in the command.
func Run(c *console.Console, o *Options) error {
	out := &run.Outputs{}
	job := o.Options
	job.Log = output.Remarks(c, o.Format)
	job.Failed = func(f launcher.Failure) {
		o.Failed(f)
		if o.Format == export.Table && f.Reporting && f.Code != run.ExitUsage && !out.Opened() {
			// Parsers look in the table for failure, and process 0, which has the table, is lost or never got that
			// far. The exit code tells of the failure if this line cannot.
			_, _ = fmt.Fprintf(c.Out, "# Test NCCL failure: %s\n", f.Headline)
		}
	}
	return mainthread.Launch(job, out, func(p *run.Process) error {
		if p.Index == 0 {
			// This comes before anything is measured, so that a bad path costs no time.
			if err := o.openOutputs(c, p.Outputs); err != nil {
				return err
			}
		}
		if err := o.measure(c, p); err != nil {
			return err
		}
		return o.verdict()
	})
}

// verdict follows a sweep that found no wrong data. It is an error if a limit did not hold, if a collective was to
// be checked and none of its rows could be, or if a kernel's barrier could not be.
func (o *Options) verdict() error {
	if o.limits != nil {
		if err := o.limits.verdict(); err != nil {
			return err
		}
	}
	switch a := o.judged.Answer(); {
	case a.Verdict() == answer.Unchecked:
		return &run.Error{Code: run.ExitUndecided, Err: errors.New(a.Headline() + "\n" + whyUnchecked)}
	case a.Verdict() == answer.Undecided && o.judged.Runs() > 0:
		return &run.Error{Code: run.ExitUndecided, Err: errors.New(a.Headline())}
	}
	return nil
}

const whyUnchecked = "an 8-bit average of so many ranks cannot show a lost one\n" +
	"add a wider type or another reduction, or ask for the times alone with -c 0"

// measure runs the sweep, or the sweeps of --scale, and closes the outputs.
func (o *Options) measure(c *console.Console, p *run.Process) error {
	if o.Scale == "" {
		return p.Conclude(worker.Measure(p, bench.Sweep{}))
	}
	scaling, err := scale.Run(p, o.Scale)
	if scaling == nil {
		return err
	}
	o.Files.Lead(scaling)
	return cmp.Or(o.printScaling(c, scaling), p.Outputs.Close(), err)
}

// printScaling ends the tables with comments on where the bandwidth falls off.
func (o *Options) printScaling(c *console.Console, scaling *answer.Answer) error {
	var text, comments bytes.Buffer
	if err := export.WriteAnswer(&text, export.Table, scaling); err != nil {
		return err
	}
	for line := range strings.Lines(text.String()) {
		// Parsers of nccl-tests' table take the word after " on " for a host.
		line = strings.ReplaceAll(line, " on ", " on  ")
		comments.WriteString(strings.TrimRight("# "+line, " \n") + "\n")
	}
	_, err := comments.WriteTo(output.Remarks(c, o.Format))
	return err
}

func (o *Options) openOutputs(c *console.Console, out *run.Outputs) error {
	if o.LimitsFrom != "" {
		chosen, err := files.OpenLimits(c, o.LimitsFrom)
		if err != nil {
			return err
		}
		// All other writers come after the limits', so that they get its findings.
		o.limits = &limitsWriter{Outputs: &run.Outputs{}, chosen: chosen}
		out.Add(o.limits)
		out = o.limits.Outputs
	}
	printer, err := o.printer(c)
	if err != nil {
		return err
	}
	out.Add(printer)
	out.Add(&o.judged)
	if err := o.Files.Open(out, map[string]string{"-J": o.JSON}); err != nil || o.JSON == "" {
		return err
	}
	file, err := testsjson.Create(o.JSON, func(name string) error {
		_, err := fmt.Fprintf(output.Remarks(c, o.Format), "# Writing JSON output to %s\n", name)
		return err
	})
	if err != nil {
		return console.Usagef("-J: %w\nchoose a path that can be written", err)
	}
	out.Add(file)
	return nil
}

// printer writes the runs to standard output. The table is nccl-tests'.
func (o *Options) printer(c *console.Console) (results.Writer, error) {
	if o.Format == export.Table {
		return table.New(c.Out), nil
	}
	return output.Runs(c, o.Format)
}

// Package explain is the command that says why a job failed, hung or is slow, from whatever it left.
package explain

import (
	"github.com/spf13/cobra"

	"ncclbench/cmd/internal/console"
	"ncclbench/cmd/internal/files"
	"ncclbench/cmd/internal/output"
	"ncclbench/results/diagnosis"
	"ncclbench/results/export"
)

// Options are what the command line asks for.
type Options struct {
	// Paths are files and folders, all of one job.
	Paths []string
	// Follow asks for a live view until the job ends, before the answer.
	Follow bool
	Job    diagnosis.Options
	Output output.Flags
}

// New returns the command.
func New(c *console.Console) *cobra.Command {
	o := &Options{}
	cmd := &cobra.Command{
		Use:   "explain FILE|FOLDER...",
		Short: "Say why a job failed, hung or is slow, from its recordings, logs, dumps and profiles",
		Example: `  ncclbench explain slurm-1234.out
  ncclbench explain job-1234/ --report hang.html
  ncclbench explain --follow /shared/job42
  kubectl logs trainer-0 | ncclbench explain -`,
		RunE: func(_ *cobra.Command, args []string) error {
			o.Paths = args
			return Run(c, o)
		},
	}
	cmd.Flags().BoolVar(&o.Job.Hung, "hung", false, "the job was stuck when these files were taken")
	cmd.Flags().BoolVar(&o.Follow, "follow", false, "show a recorded job's pace until it ends or Ctrl-C, then answer")
	o.Output.Declare(cmd, export.FormatsOfAnswer())
	return cmd
}

// Run explains the job.
func Run(c *console.Console, o *Options) error {
	if len(o.Paths) == 0 {
		return console.Usagef("explain needs a log, a folder of one job's files, or - for standard input")
	}
	if err := o.Output.Check(); err != nil {
		return err
	}
	if o.Follow {
		if err := follow(c, o); err != nil {
			return err
		}
	}
	traces, log, err := files.ReadJob(c, o.Paths)
	if err != nil {
		return err
	}
	return o.Output.Conclude(c, diagnosis.Diagnose(traces, log, o.Job).Answer())
}

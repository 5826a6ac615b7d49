// Package record is the command that runs any job with the recorder plugin.
package record

import (
	"fmt"
	"io"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"ncclbench/bench/record"
	"ncclbench/bench/run"
	"ncclbench/cmd/internal/console"
	"ncclbench/cmd/internal/flags"
	"ncclbench/results/trace/recording"
)

// The formats of --env.
const (
	shellFormat = "shell"
	plainFormat = "plain"
)

// Options are what the command line asks for.
type Options struct {
	record.Options
	// Env asks for the variables alone, in Format.
	Env    bool
	Format string
}

// New returns the command.
func New(c *console.Console) *cobra.Command {
	o := &Options{Options: record.Options{Level: recording.Kernels.String(), Say: c.Say}, Format: shellFormat}
	cmd := &cobra.Command{
		Use:   "record --out FOLDER [flags] -- COMMAND...",
		Short: "Run any job and record its NCCL operations, for explain, replay and tune",
		Example: `  srun ncclbench record --out /shared/job42 -- python train.py
  ncclbench record --out job42 --kill-after 10m -- torchrun --nproc-per-node 8 train.py
  eval "$(ncclbench record --out /shared/job42 --env)"`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := o.check(cmd, args); err != nil {
				return err
			}
			if o.Env {
				return printVariables(c, o)
			}
			return Run(o, args)
		},
	}
	// The command's own flags are its own, even without "--".
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().SortFlags = false
	cmd.Flags().StringVar(&o.Folder, "out", "",
		"write a file for each process to this `FOLDER`, which all hosts should see")
	_ = cmd.MarkFlagDirname("out") // fails only for an unknown flag
	flags.Choice(cmd, &o.Level, "level", "level",
		"the `LEVEL` to which operations are followed: calls, kernels, or replays of CUDA graphs too",
		recording.Calls.String(), recording.Kernels.String(), recording.Replays.String())
	flags.Define(cmd, &o.Stall, duration, "stall", "60s", "say who is waited for after this `TIME` with no progress")
	flags.Define(cmd, &o.KillAfter, duration, "kill-after", "",
		fmt.Sprintf("end the job after this `TIME` with no progress, and exit with %d", record.ExitKilled))
	cmd.Flags().BoolVar(&o.Env, "env", false, "run nothing, and print the variables that record a job")
	flags.Choice(cmd, &o.Format, "format", "format",
		"the `FORMAT` of --env: shell for eval, or plain for a container's --env-file", shellFormat, plainFormat)
	return cmd
}

func duration(text string) (time.Duration, error) {
	if _, err := flags.Duration(text); err != nil {
		return 0, err
	}
	return time.ParseDuration(text)
}

// check refuses flags that do not go together.
func (o *Options) check(cmd *cobra.Command, args []string) error {
	given := cmd.Flags().Changed
	switch {
	case o.Folder == "":
		return console.Usagef("record needs --out, the folder for the recording\n" +
			"try \"ncclbench record --out job42 -- python train.py\"")
	case o.Env && len(args) > 0:
		return console.Usagef("--env runs no command, but got %q\ndrop one of them", args[0])
	case o.Env && (given("stall") || given("kill-after")):
		return console.Usagef("with --env nothing watches the job, so --stall and --kill-after cannot work\n" +
			"watch it with \"ncclbench explain --follow\"")
	case !o.Env && given("format"):
		return console.Usagef("--format is for --env")
	case !o.Env && len(args) == 0:
		return console.Usagef("record needs a command after --, or --env")
	case o.Format == plainFormat && strings.ContainsAny(o.Folder, "\r\n"):
		return console.Usagef("--format plain cannot hold a folder whose name has a line break")
	}
	return nil
}

// Run runs the job, and ends with its exit code.
func Run(o *Options, args []string) error {
	code, err := record.Run(o.Options, args)
	if err != nil {
		return &run.Error{Code: code, Err: err}
	}
	return console.Exit(code)
}

func printVariables(c *console.Console, o *Options) error {
	variables, err := record.Variables(o.Options)
	if err != nil {
		return err
	}
	var text strings.Builder
	for _, variable := range variables {
		if o.Format == shellFormat {
			name, value, _ := strings.Cut(variable, "=")
			variable = "export " + name + "=" + shellescape.Quote(value)
		}
		text.WriteString(variable + "\n")
	}
	_, err = io.WriteString(c.Out, text.String())
	return err
}

// Package verdict ends the commands that compare: it prints the comparison, draws it, and gives its exit code.
package verdict

import (
	"cmp"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"ncclbench/bench/run"
	"ncclbench/cmd/internal/console"
	"ncclbench/cmd/internal/files"
	"ncclbench/cmd/internal/flags"
	"ncclbench/results/compare"
	"ncclbench/results/report"
)

// Flags say how to compare.
type Flags struct {
	threshold float64
	force     bool
	report    string
}

// Declare adds the flags to a command.
func (v *Flags) Declare(cmd *cobra.Command) {
	flags.Group(cmd, "Comparison", func() {
		flags.Define(cmd, &v.threshold, flags.Percent, "threshold", "5%", "the least change in time that counts, in `PERCENT`")
		cmd.Flags().BoolVar(&v.force, "force", false, "compare even unlike runs, such as other numbers of ranks")
		cmd.Flags().StringVar(&v.report, "report", "", "also write the comparison to `FILE` as an HTML page")
	})
}

// Check finds what would make Conclude fail, before any time is spent on measuring.
func (v *Flags) Check() error { return files.CheckReport(v.report) }

// Conclude compares every later side with the first, prints the comparison,
// writes the report if one was asked for, and returns the verdict's exit code.
func (v *Flags) Conclude(c *console.Console, sides []compare.Side) error {
	comparison, err := compare.Compare(sides, compare.Options{Threshold: v.threshold / 100, Force: v.force})
	if errors.Is(err, compare.ErrUnlike) {
		return console.Usagef("%w\n--force compares them all the same; --collective names the collective of an old log", err)
	}
	if err != nil {
		return console.Usagef("%w", err)
	}
	printErr := comparison.WriteText(c.Out)
	reportErr := files.WriteReport(v.report, func(w io.Writer) error { return report.WriteComparison(w, comparison) })
	codes := map[compare.Verdict]int{compare.Undecided: run.ExitUndecided, compare.Regression: run.ExitCheckFailed, compare.Broken: run.ExitCheckFailed}
	return cmp.Or(errors.Join(printErr, reportErr), console.Exit(codes[comparison.Verdict]))
}

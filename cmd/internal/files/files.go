// Package files keeps a command's results: the saved file and the HTML report.
package files

import (
	"errors"
	"io/fs"
	"sync"

	"github.com/spf13/cobra"

	"ncclbench/bench/run"
	"ncclbench/cmd/internal/console"
	"ncclbench/results/store"
)

// Flags are the flags that keep a command's results in files.
type Flags struct {
	save, report string
	overwrite    bool

	// kept holds the runs for the report.
	kept     store.Collector
	finished sync.Once
}

// Declare adds the flags to a command.
func (f *Flags) Declare(cmd *cobra.Command) {
	fs := cmd.Flags()
	fs.StringVar(&f.save, "save", "", "save the results to `FILE`, row by row")
	fs.BoolVar(&f.overwrite, "overwrite", false, "let --save replace a file")
	fs.StringVar(&f.report, "report", "", "write an HTML report to `FILE`")
}

// Open adds the files to out, or says why they cannot be written.
func (f *Flags) Open(out *run.Outputs) error {
	if err := CheckReport(f.report); err != nil {
		return err
	}
	switch {
	case f.save == "-":
		return console.Usagef("--save needs a file: standard output has the table")
	case f.report != "" && f.report == f.save:
		return console.Usagef("--save and --report both name %s\ngive each a file of its own", f.save)
	case f.report != "":
		out.Add(&f.kept)
	}
	if f.save == "" {
		return nil
	}
	file, err := store.Create(f.save, f.overwrite)
	if errors.Is(err, fs.ErrExist) {
		return console.Usagef("%s exists already\nchoose another name for --save, or add --overwrite", f.save)
	}
	if err != nil {
		return console.Usagef("--save: %w\nchoose a path that can be written", err)
	}
	out.Add(file)
	return nil
}

// Finish closes the outputs and writes the report. Only its first call has any effect.
func (f *Flags) Finish(out *run.Outputs) (err error) {
	f.finished.Do(func() {
		if err = out.Close(); err == nil && len(f.kept.Runs) > 0 {
			err = WriteRunsReport(f.report, f.kept.Runs)
		}
	})
	return err
}

// Launch runs a job whose records go to these files. After a failure the report
// still shows the rows that were measured.
func (f *Flags) Launch(c *console.Console, opts run.Options, out *run.Outputs, work func(*run.Process) error) error {
	err := run.Launch(opts, out, work)
	if late := f.Finish(out); late != nil {
		c.Warnf("%v", late)
	}
	return err
}

// Package inputs reads the results that a command is given: files, folders and standard input.
package inputs

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"ncclbench/cmd/internal/console"
	"ncclbench/cmd/internal/flags"
	"ncclbench/results"
	"ncclbench/results/export"
	"ncclbench/results/ingest"
	"ncclbench/results/store"
)

// Flags supply what an old log does not say.
type Flags struct {
	fs         *pflag.FlagSet
	collective string
	ranks      int
}

// Declare adds the flags to a command.
func (f *Flags) Declare(cmd *cobra.Command) {
	fs := cmd.Flags()
	f.fs = fs
	flags.Group(cmd, "Old logs", func() {
		fs.StringVar(&f.collective, "collective", "", "the `NAME` of the collective, for logs that do not give it")
		fs.IntVar(&f.ranks, "ranks", 0, "the number of ranks, for logs that do not list them")
	})
}

func (f *Flags) options() (opt ingest.Options, err error) {
	if f.fs.Changed("ranks") && f.ranks < 1 {
		return opt, console.Usagef("--ranks must be at least 1, not %d", f.ranks)
	}
	opt.Ranks = f.ranks
	if f.fs.Changed("collective") {
		if opt.Collective, err = ingest.CollectiveName(f.collective); err != nil {
			return opt, console.Usagef("--collective: %w", err)
		}
	}
	return opt, nil
}

const readableKinds = "ncclbench reads its own saved files and tables, and the logs and JSON of nccl-tests and rccl-tests\n" +
	"text must be UTF-8, or UTF-16 with a byte order mark"

// Stream sends the runs of files and folders to w, calling next before each file.
func (f *Flags) Stream(c *console.Console, paths []string, w results.Writer, next func(Source)) error {
	opt, err := f.options()
	if err != nil {
		return err
	}
	// Every path is checked before any output.
	lists := make([][]Source, len(paths))
	for i, path := range paths {
		if lists[i], err = SourcesOf(path); err != nil {
			return err
		}
	}
	for i, list := range lists {
		found := false
		for _, src := range list {
			next(src)
			err := readSource(c, src, w, opt)
			_, writing := errors.AsType[export.WriteError](err)
			switch {
			case err == nil:
				found = true
			case writing:
				return err
			case !errors.Is(err, ingest.ErrNoResults):
				return console.Usagef("cannot read %s: %w", src, err)
			case src.InFolder:
				c.Warnf("%s: skipped: %v", src, err)
			}
		}
		if !found {
			return console.Usagef("%s: %w\n%s", Source{Path: paths[i]}, ingest.ErrNoResults, readableKinds)
		}
	}
	return nil
}

func readSource(c *console.Console, src Source, w results.Writer, opt ingest.Options) error {
	const mostWarnings = 100
	r, err := src.Open(c)
	if err != nil {
		return err
	}
	defer r.Close()
	warnings := 0
	opt.Warn = func(message string) {
		if warnings++; warnings <= mostWarnings {
			c.Warnf("%s: %s", src, message)
		}
	}
	watched := &watchedRuns{Writer: w, opt: opt}
	// After an error it is the reading that stopped, not the record.
	if err = ingest.Read(watched, r, opt); err == nil {
		watched.finish()
	}
	if warnings > mostWarnings {
		c.Warnf("%s: and %d more warnings", src, warnings-mostWarnings)
	}
	return err
}

// watchedRuns warns of what a format such as CSV would not show: a run that did
// not finish, and a flag that the run's own record overrules.
type watchedRuns struct {
	results.Writer
	opt  ingest.Options
	runs int
	open bool
}

func (w *watchedRuns) warnf(format string, args ...any) {
	w.opt.Warn(fmt.Sprintf("run %d %s", w.runs, fmt.Sprintf(format, args...)))
}

func (w *watchedRuns) finish() {
	if w.open {
		w.warnf("is incomplete: its record stops before the end")
	}
}

func (w *watchedRuns) Begin(run *results.Run) error {
	w.finish()
	w.runs, w.open = w.runs+1, true
	if w.opt.Collective != "" && run.Collective != w.opt.Collective {
		w.warnf("says that it is of %q, so --collective does not apply to it", run.Collective)
	}
	if n := run.Context.RankCount; w.opt.Ranks != 0 && n != w.opt.Ranks {
		w.warnf("says that it has %d ranks, so --ranks does not apply to it", n)
	}
	return w.Writer.Begin(run)
}

func (w *watchedRuns) End(end results.End) error {
	w.open = false
	if first, _, _ := strings.Cut(end.Failure, "\n"); end.Failure != "" {
		w.warnf("failed: %.200q", first)
	}
	return w.Writer.End(end)
}

// Load returns the runs of files and folders.
func (f *Flags) Load(c *console.Console, paths ...string) ([]*results.Run, error) {
	var all store.Collector
	err := f.Stream(c, paths, &all, func(Source) {})
	return all.Runs, err
}

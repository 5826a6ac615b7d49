package ab

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"ncclbench/bench/run"
	"ncclbench/cmd/internal/console"
	"ncclbench/cmd/internal/worker"
	"ncclbench/launcher"
	"ncclbench/results"
	"ncclbench/results/compare"
)

// mostFailures is how often a variant may fail before it is left out: each hang costs a deadline.
const mostFailures = 2

// An experiment is one process's part in the ab command.
type experiment struct {
	options  *Options
	console  *console.Console
	variants []variant
	folder   runFolder
	// concluding is set once all the runs are made.
	concluding atomic.Bool
	// complaint tells of the first run in which a check failed.
	complaint string
}

func (e *experiment) work(job *launcher.Job) error {
	var shape []string
	for _, v := range e.variants {
		shape = append(shape, v.name)
	}
	seed, err := launcher.Exchange(job, fmt.Sprint(e.options.Rounds, " rounds of ", shape), func(all []string) (uint32, error) {
		if distinct := slices.Compact(all); len(distinct) > 1 {
			return 0, console.Usagef("the processes were asked for different experiments: %s, and %s", distinct[0], distinct[1])
		}
		return rand.Uint32(), e.prepare()
	})
	if err != nil {
		return err
	}
	// Shuffling each round keeps a drift, or an effect of the run before, from favouring one side.
	order, began := rand.New(rand.NewPCG(uint64(seed), 0)), time.Now()
	for round := range e.options.Rounds {
		for n, i := range order.Perm(len(e.variants)) {
			if done := round*len(e.variants) + n; job.Index == 0 && done > 0 {
				share := float64(done) / float64(e.options.Rounds*len(e.variants))
				e.console.Progress(fmt.Sprintf("round %d of %d", round+1, e.options.Rounds), share, time.Duration(float64(time.Since(began))*(1-share)/share))
			}
			if v := &e.variants[i]; v.failures < mostFailures {
				if err := e.try(job, v, round); err != nil {
					return err
				}
			}
		}
		if round == 0 && job.Index == 0 {
			if err := e.introduce(); err != nil {
				return err
			}
		}
	}
	if job.Index != 0 {
		return nil
	}
	e.concluding.Store(true)
	job.Enter(launcher.Phase{Kind: launcher.Unbounded, Name: "the comparison"})
	var sides []compare.Side
	for _, v := range e.variants {
		sides = append(sides, compare.Side{Name: v.name, Runs: v.runs.Runs})
	}
	err = e.options.Verdict.Conclude(e.console, sides)
	// A check that fails on both sides is no change, but it is still a failed check.
	if code := run.ExitCode(err); e.complaint != "" && (code == run.ExitOK || code == run.ExitUndecided) {
		return &run.Error{Code: run.ExitCheckFailed, Err: errors.New(e.complaint)}
	}
	return err
}

// prepare finds what would fail at the end, before any time is spent.
func (e *experiment) prepare() error {
	if err := e.options.Verdict.Check(); err != nil {
		return err
	}
	if err := e.folder.create(e.variants); err != nil {
		return err
	}
	_, err := fmt.Fprintf(e.console.Out, "Running %d variants for %d rounds, and saving the runs in %s\n", len(e.variants), e.options.Rounds, e.folder.path)
	return err
}

// try runs a variant once. If that crashes or hangs, the failure is its result.
func (e *experiment) try(job *launcher.Job, v *variant, round int) error {
	out := &run.Outputs{}
	if job.Index == 0 {
		file, err := e.folder.beginRun(v.name, round)
		if err != nil {
			return err
		}
		defer e.folder.endRun()
		out.Add(&v.runs)
		out.Add(file)
	}
	args := e.options.WorkerArgs
	if v.library != "" {
		args = append(slices.Clip(args), "--nccl="+v.library)
	}
	records := &labelled{Writer: out, variant: v.name}
	ended, err := worker.RunAsOne(job, e.console.Out, worker.Mirror(job, args, v.env, records))
	failed := ended.Code != run.ExitOK && ended.Code != run.ExitCheckFailed
	if failed {
		v.failures, v.lastFailure = v.failures+1, ended
	}
	if err != nil || job.Index != 0 {
		return err
	}
	if ended.Code == run.ExitUsage {
		return errors.Join(console.Usagef("%s: %s", v.name, ended.Text), out.Close())
	}
	if ended.Code == run.ExitCheckFailed && e.complaint == "" {
		e.complaint = v.name + ": " + ended.Text
	}
	if failed {
		when := fmt.Sprintf("in round %d", round+1)
		if v.failures == mostFailures {
			when += ", and will not be run again"
		}
		e.console.Warnf("%s failed %s: %s", v.name, when, ended.Text)
	}
	if failed && !records.failed {
		err = out.Fail(&results.Run{Collective: e.options.Config.Collectives[0].Name, Variant: v.name, Settings: e.options.Config.Settings}, ended.Headline())
	}
	return errors.Join(err, out.Close(), v.checkLibrary())
}

// introduce says, after the first round, which library each variant really loaded.
func (e *experiment) introduce() error {
	if !slices.ContainsFunc(e.variants, variant.measured) {
		last := e.variants[0].lastFailure
		return &run.Error{Code: last.Code, Err: fmt.Errorf("no variant measured anything, so there is nothing to compare: %s", last.Headline())}
	}
	text := ""
	for i, v := range e.variants {
		text += fmt.Sprintf("  %s: %s\n", v.name, v.describe())
		for _, note := range v.notes() {
			text += "    " + note + "\n"
		}
		for _, other := range e.variants[:i] {
			if v.library != other.library && v.loaded.Path != "" && v.loaded.Path == other.loaded.Path {
				e.console.Warnf("%s and %s loaded the same file, %s", other.name, v.name, v.loaded.Path)
			}
		}
	}
	_, err := fmt.Fprintln(e.console.Out, text)
	return err
}

// labelled marks runs with their variant, and notes whether one ended in failure.
type labelled struct {
	results.Writer
	variant string
	failed  bool
}

func (l *labelled) Begin(run *results.Run) error {
	run.Variant = l.variant
	return l.Writer.Begin(run)
}

func (l *labelled) End(end results.End) error {
	l.failed = l.failed || end.Failure != ""
	return l.Writer.End(end)
}

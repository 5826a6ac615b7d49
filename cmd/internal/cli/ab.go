package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/spf13/pflag"

	"ncclbench/bench"
	"ncclbench/launcher"
	"ncclbench/results"
	"ncclbench/results/compare"
)

// mostFailures is how often a variant may fail before it is left out: each hang costs a deadline.
const mostFailures = 2

func abCommand() command {
	return command{
		name:    "ab",
		args:    "COLLECTIVES",
		summary: "Run two or more NCCLs or settings in shuffled rounds, and compare them",
		words:   collectiveWords(),
		examples: []string{
			"ncclbench ab --nccl /opt/nccl-2.28 --nccl /opt/nccl-2.30 allreduce,allgather -b 8 -e 1G -f 2 -g 8",
			"ncclbench ab --variant ring:NCCL_ALGO=Ring --variant tree:NCCL_ALGO=Tree allreduce -b 1M -e 1G -f 4 --procs gpus",
		},
		declare: func(fs *pflag.FlagSet) action {
			e := &experiment{}
			var settings []string
			group(fs, "Comparison", func() {
				fs.StringArrayVar(&settings, "variant", nil, "settings to try, as `NAME:VAR=VALUE,...`; repeatable")
				define(fs, &e.rounds, between(1, 1000), "rounds", "", "10", "run each variant `N` times")
				fs.StringVar(&e.folder.path, "save-dir", "", "save the runs in this `folder`; by default in a new one")
			})
			e.verdict = declareVerdictFlags(fs)
			sweep := declareSweepFlags(fs)
			e.flags = declareJobFlags(fs, "an NCCL to try: the `path` of a library, prefix or Python environment; repeatable")
			allowAbbreviations(fs)
			return func(c console, args []string) (err error) {
				if err := e.flags.settle(math.MaxInt); err != nil {
					return err
				}
				if e.config, err = sweep.config(args, e.flags); err != nil {
					return err
				}
				if e.config.Cycles == 0 && e.config.DurationS == 0 {
					return usagef("with -N 0 the first round would never end")
				}
				if len(e.flags.nccl) > 0 && !e.flags.onGPUs() {
					return usagef("the CPU backend loads no NCCL, so --nccl would compare nothing\nleave out one or the other")
				}
				if e.variants, err = parseVariants(e.flags.nccl, settings); err != nil {
					return usagef("%w", err)
				}
				e.console, e.progress = c, newProgressLine(c.stderr)
				e.args = append(passOn(fs, "nccl", "variant", "rounds", "save-dir", "threshold", "force", "report"), args[0])
				return e.run()
			}
		},
	}
}

// An experiment is one process's part in the ab command.
type experiment struct {
	console
	flags    *jobFlags
	config   bench.Config
	verdict  *verdictFlags
	variants []variant
	rounds   int
	folder   runFolder
	// concluding is set once all the runs are made.
	concluding atomic.Bool
	// args are what the workers of all variants are given.
	args     []string
	progress *progressLine
	// complaint tells of the first run in which a check failed.
	complaint string
}

func (e *experiment) run() error {
	e.folder.path = cmp.Or(e.folder.path, time.Now().Format("ab-20060102-150405"))
	err := (&alarm{console: e.console, out: &outputs{progress: e.progress}}).run(e.flags.options, e.work)
	if !e.concluding.Load() {
		if news := e.folder.abandon(); news != "" {
			e.say(news)
		}
	}
	return err
}

func (e *experiment) work(job *launcher.Job) error {
	var shape []string
	for _, v := range e.variants {
		shape = append(shape, v.name)
	}
	seed, err := launcher.Exchange(job, fmt.Sprint(e.rounds, " rounds of ", shape), func(all []string) (uint32, error) {
		if distinct := slices.Compact(all); len(distinct) > 1 {
			return 0, usagef("the processes were asked for different experiments: %s, and %s", distinct[0], distinct[1])
		}
		return rand.Uint32(), e.prepare()
	})
	if err != nil {
		return err
	}
	// Shuffling each round keeps a drift, or an effect of the run before, from favouring one side.
	order, began := rand.New(rand.NewPCG(uint64(seed), 0)), time.Now()
	for round := range e.rounds {
		for n, i := range order.Perm(len(e.variants)) {
			if done := round*len(e.variants) + n; job.Index == 0 && done > 0 {
				share := float64(done) / float64(e.rounds*len(e.variants))
				e.progress.show(fmt.Sprintf("round %d of %d", round+1, e.rounds), share, time.Duration(float64(time.Since(began))*(1-share)/share))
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
	e.progress.clear()
	e.concluding.Store(true)
	job.Enter(launcher.Phase{Kind: launcher.Unbounded, Name: "the comparison"})
	var sides []compare.Side
	for _, v := range e.variants {
		sides = append(sides, compare.Side{Name: v.name, Runs: v.runs.Runs})
	}
	err = e.verdict.conclude(e.console, sides)
	// A check that fails on both sides is no change, but it is still a failed check.
	if code := exitCode(err); e.complaint != "" && (code == exitOK || code == exitUndecided) {
		return exitError{exitCheckFailed, errors.New(e.complaint)}
	}
	return err
}

// prepare finds what would fail at the end, before any time is spent.
func (e *experiment) prepare() error {
	if err := e.verdict.check(); err != nil {
		return err
	}
	if err := e.folder.create(e.variants); err != nil {
		return err
	}
	_, err := fmt.Fprintf(e.stdout, "Running %d variants for %d rounds, and saving the runs in %s\n", len(e.variants), e.rounds, e.folder.path)
	return err
}

// try runs a variant once. If that crashes or hangs, the failure is its result.
func (e *experiment) try(job *launcher.Job, v *variant, round int) error {
	out := &outputs{}
	if job.Index == 0 {
		file, err := e.folder.beginRun(v.name, round)
		if err != nil {
			return err
		}
		defer e.folder.endRun()
		out.add(&v.runs)
		out.add(file)
	}
	args := e.args
	if v.library != "" {
		args = append(slices.Clip(args), "--nccl="+v.library)
	}
	records := &labelled{Writer: out, variant: v.name}
	ended, err := runAsOne(job, e.stdout, mirror(job, args, v.env, records))
	failed := ended.Code != exitOK && ended.Code != exitCheckFailed
	if failed {
		v.failures, v.lastFailure = v.failures+1, ended
	}
	if err != nil || job.Index != 0 {
		return err
	}
	if ended.Code == exitUsage {
		return errors.Join(usagef("%s: %s", v.name, ended.Text), out.close())
	}
	if ended.Code == exitCheckFailed && e.complaint == "" {
		e.complaint = v.name + ": " + ended.Text
	}
	if failed {
		e.progress.clear()
		when := fmt.Sprintf("in round %d", round+1)
		if v.failures == mostFailures {
			when += ", and will not be run again"
		}
		e.warnf("%s failed %s: %s", v.name, when, ended.Text)
	}
	if failed && !records.failed {
		err = out.fail(&results.Run{Collective: e.config.Collectives[0].Name, Variant: v.name, Settings: e.config.Settings}, ended.headline())
	}
	return errors.Join(err, out.close(), v.checkLibrary())
}

// introduce says, after the first round, which library each variant really loaded.
func (e *experiment) introduce() error {
	e.progress.clear()
	if !slices.ContainsFunc(e.variants, variant.measured) {
		last := e.variants[0].lastFailure
		return exitError{last.Code, fmt.Errorf("no variant measured anything, so there is nothing to compare: %s", last.headline())}
	}
	text := ""
	for i, v := range e.variants {
		text += fmt.Sprintf("  %s: %s\n", v.name, v.describe())
		for _, note := range v.notes() {
			text += "    " + note + "\n"
		}
		for _, other := range e.variants[:i] {
			if v.library != other.library && v.loaded.Path != "" && v.loaded.Path == other.loaded.Path {
				e.warnf("%s and %s loaded the same file, %s", other.name, v.name, v.loaded.Path)
			}
		}
	}
	_, err := fmt.Fprintln(e.stdout, text)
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

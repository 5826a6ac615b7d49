package ab

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"ncclbench/bench"
	"ncclbench/bench/run"
	"ncclbench/cmd/internal/console"
	"ncclbench/launcher"
	"ncclbench/results"
	"ncclbench/results/compare"
)

// looks are the rounds after which the runs are compared, if --rounds does not
// say. The last is the budget. Fixing them beforehand is what lets each look
// have its share of the chance of a wrong verdict.
var looks = []int{10, 14, 19, 28, 40}

// An experiment is one process's part in the ab command.
type experiment struct {
	options  *Options
	console  *console.Console
	variants []variant
	folder   runFolder
	// complaint tells of the first run in which a check failed.
	complaint string

	// finished has, on process 0, the runs of the rounds that are whole. A signal
	// ends the command while its work goes on, so it is replaced and never changed.
	finished atomic.Pointer[[]compare.Side]
	// ending is done by the comparison, or by what stands in for it.
	ending sync.Once
}

// A focus limits the next rounds. Its zero value is the whole sweep.
type focus struct {
	// Over says that there are no more rounds.
	Over bool
	// Collectives index the sweep's: nothing from another process may become an argument.
	Collectives []int
	Sizes       []int64
}

func (e *experiment) schedule() []int {
	if e.options.Rounds > 0 {
		return []int{e.options.Rounds}
	}
	return looks
}

func (e *experiment) work(job *launcher.Job) error {
	var names []string
	for _, v := range e.variants {
		names = append(names, v.name)
	}
	schedule := e.schedule()
	seed, err := launcher.Exchange(job, fmt.Sprint(schedule, " rounds of ", names), func(all []string) (uint32, error) {
		if distinct := slices.Compact(all); len(distinct) > 1 {
			return 0, console.Usagef("the processes were asked for different experiments: %s, and %s", distinct[0], distinct[1])
		}
		return rand.Uint32(), e.prepare()
	})
	// Shuffling each round keeps a drift, or an effect of the run before, from favouring one side.
	order, began := rand.New(rand.NewPCG(uint64(seed), 0)), time.Now()
	var next focus
	var comparison *compare.Comparison
	for round := 0; !next.Over && err == nil; round++ {
		if job.Index == 0 && round > 0 {
			share := float64(round) / float64(schedule[0])
			e.console.Progress(fmt.Sprintf("round %d of %d", round+1, schedule[0]), share, time.Duration(float64(time.Since(began))*(1-share)/share))
		}
		if err = e.runRound(job, round, order.Perm(len(e.variants)), next); err != nil || round+1 < schedule[0] {
			continue
		}
		schedule = schedule[1:]
		job.Enter(launcher.Phase{Kind: launcher.Unbounded, Name: "the comparison"})
		next, err = launcher.Exchange(job, 0, func([]int) (_ focus, err error) {
			if comparison, err = e.options.Verdict.Compare(e.sides(), len(e.schedule())); err != nil || len(schedule) == 0 {
				return focus{Over: true}, err
			}
			return e.focusOn(comparison, round+1, schedule[0])
		})
	}
	if err != nil || job.Index != 0 {
		return err
	}
	e.ending.Do(func() { err = e.options.Verdict.Conclude(e.console, comparison) })
	// A check that fails on both sides is no change, but it is still a failed check.
	if code := run.ExitCode(err); e.complaint != "" && (code == run.ExitOK || code == run.ExitUndecided) {
		return &run.Error{Code: run.ExitCheckFailed, Err: errors.New(e.complaint)}
	}
	return err
}

func (e *experiment) runRound(job *launcher.Job, round int, order []int, on focus) error {
	whole := true
	for _, i := range order {
		if v := &e.variants[i]; v.failures < mostFailures {
			ended, err := e.try(job, v, round, on)
			if err != nil {
				return err
			}
			// A signal may reach the workers a moment before it ends this job.
			whole = whole && ended.Kind != launcher.Signal
		}
	}
	if job.Index != 0 {
		return nil
	}
	if round == 0 {
		if err := e.introduce(); err != nil {
			return err
		}
	}
	if whole {
		e.finished.Store(new(e.sides()))
	}
	return nil
}

func (e *experiment) sides() (sides []compare.Side) {
	for _, v := range e.variants {
		sides = append(sides, compare.Side{Name: v.name, Runs: slices.Clip(v.runs.Runs)})
	}
	return sides
}

// focusOn picks the sizes that more rounds could settle.
func (e *experiment) focusOn(comparison *compare.Comparison, done, until int) (f focus, err error) {
	for _, r := range comparison.Results {
		for _, d := range r.Doubts {
			f.Collectives = append(f.Collectives, slices.IndexFunc(e.options.Collectives, func(c bench.Collective) bool { return c.Name == d.Collective }))
			f.Sizes = append(f.Sizes, d.Size)
		}
	}
	if f.Sizes == nil {
		return focus{Over: true}, nil
	}
	f.Collectives, f.Sizes = slices.Compact(slices.Sorted(slices.Values(f.Collectives))), slices.Compact(slices.Sorted(slices.Values(f.Sizes)))
	_, err = fmt.Fprintf(e.options.Verdict.Remarks(e.console), "After %d rounds, going on to %d at the %s in doubt\n", done, until, results.Count(len(f.Sizes), "size"))
	return f, err
}

// args gives a variant's workers their arguments.
func (e *experiment) args(v *variant, on focus) []string {
	args := slices.Concat(e.options.WorkerArgs, v.flags)
	if v.library != "" {
		args = append(args, "--nccl="+v.library)
	}
	if on.Sizes == nil {
		return append(args, e.options.CollectivesArg)
	}
	var names []string
	for i, c := range e.options.Collectives {
		if slices.Contains(on.Collectives, i) {
			names = append(names, c.Name)
		}
	}
	for _, size := range on.Sizes {
		args = append(args, fmt.Sprint("--only-rows=", size))
	}
	return append(args, strings.Join(names, ","))
}

// stopped follows an experiment that has ended, and reports on its whole rounds if nothing else has.
func (e *experiment) stopped() {
	e.ending.Do(func() {
		news, sides := e.folder.abandon(), e.finished.Load()
		if sides != nil {
			news = append([]string{"the experiment was stopped, so the comparison is of the rounds that finished"}, news...)
		} else if news != nil {
			news = append([]string{"the experiment ended with no comparison and no report"}, news...)
		}
		if news != nil {
			e.console.Say(strings.Join(news, "\n"))
		}
		if sides == nil {
			return
		}
		comparison, err := e.options.Verdict.Compare(*sides, len(e.schedule()))
		if err == nil {
			err = e.options.Verdict.Conclude(e.console, comparison)
		}
		if err != nil && err.Error() != "" {
			e.console.Warnf("%v", err)
		}
	})
}

// prepare finds what would fail at the end, before any time is spent.
func (e *experiment) prepare() error {
	if err := e.options.Verdict.Check(); err != nil {
		return err
	}
	if err := e.folder.create(e.variants); err != nil {
		return err
	}
	rounds := results.Count(e.schedule()[0], "round")
	if e.options.Rounds == 0 {
		rounds += fmt.Sprintf(", or up to %d where there is doubt", looks[len(looks)-1])
	}
	_, err := fmt.Fprintf(e.options.Verdict.Remarks(e.console), "Running %d variants for %s, and saving the runs in %s\n", len(e.variants), rounds, results.Plain(e.folder.path))
	return err
}

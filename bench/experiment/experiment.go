// Package experiment runs variants against each other in shuffled rounds, and compares them. Each run is a fresh job
// of workers, so variants may differ in their NCCL and in settings that NCCL reads only once.
//
// The packages below this one also run jobs within a job: worker starts them, scale sweeps on more and more ranks,
// and probe tries a real all-reduce for doctor.
package experiment

import (
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"ncclbench/bench"
	"ncclbench/bench/run"
	"ncclbench/launcher"
	"ncclbench/results"
	"ncclbench/results/answer"
	"ncclbench/results/compare"
	"ncclbench/results/units"
)

// Unless Rounds is given, the runs are compared after fewestRounds, and again at every lookEvery until mostRounds.
const (
	fewestRounds, mostRounds = 10, 40
	lookEvery                = 2
	// Each look has most of its runs in common with the one before. So all of them together give a wrong verdict about
	// as many chances as this many independent looks would; TestStopping measures the outcome.
	likeIndependentLooks = 5
)

// DefaultRounds gives the fewest and the most rounds of an experiment whose Rounds is 0.
func DefaultRounds() (fewest, most int) { return fewestRounds, mostRounds }

// An Experiment is one process's part in running variants against each other.
type Experiment struct {
	// Variants has the baseline first.
	Variants []Variant
	// Rounds is 0 for as many as it takes to settle the comparison.
	Rounds int
	// No round begins after the Deadline, if there is one.
	Deadline time.Time
	// Folder gets a folder of saved runs for each variant. If it is empty, a new one is made in the working directory.
	Folder string
	// Compare judges the runs so far. looks is for compare.Options.
	Compare func(sides []compare.Side, looks int) (*compare.Comparison, error)
	// Remarks gets lines on how the experiment goes, and NCCL's own log.
	Remarks io.Writer
	// Of the Hooks, Warn hears of runs that fail, and Progress of each round.
	Hooks run.Hooks

	failedCheck atomic.Pointer[string]
	folder      runFolder
	// finished has, on process 0, the runs of the rounds that are whole. A signal ends the command while its work
	// goes on, so the list is replaced and never changed.
	finished atomic.Pointer[[]compare.Side]
}

// looks lists the rounds after which the runs are compared.
func (e *Experiment) looks() []int {
	if e.Rounds > 0 {
		return []int{e.Rounds}
	}
	var looks []int
	for round := fewestRounds; round <= mostRounds; round += lookEvery {
		looks = append(looks, round)
	}
	return looks
}

// independentLooks is what the looks amount to, as compare.Options counts them.
func (e *Experiment) independentLooks() int { return min(len(e.looks()), likeIndependentLooks) }

// FailedCheck tells, on process 0, of the first run that had wrong data or missed a limit. It is empty if none did.
func (e *Experiment) FailedCheck() string {
	if failure := e.failedCheck.Load(); failure != nil {
		return *failure
	}
	return ""
}

// compare judges the runs so far. A check that fails on every side is no change, but it is still a failed check.
func (e *Experiment) compare(sides []compare.Side) (*compare.Comparison, error) {
	comparison, err := e.Compare(sides, e.independentLooks())
	if failure := e.FailedCheck(); err == nil && failure != "" {
		comparison.AddClaim(answer.Claim{Question: "every run passes its checks", Outcome: answer.Failed, Evidence: failure})
	}
	return comparison, err
}

// Run is called by every process, and gives process 0 the comparison.
func (e *Experiment) Run(job *launcher.Job) (*compare.Comparison, error) {
	seed, err := e.agree(job)
	if err != nil {
		return nil, err
	}
	// Shuffling each round keeps a drift, or an effect of the run before, from favouring one side.
	shuffler := rand.New(rand.NewPCG(uint64(seed), 0))
	began := time.Now()
	looksLeft := e.looks()
	var next focus
	var comparison *compare.Comparison
	for round := 0; !next.Over; round++ {
		if job.Index == 0 && round > 0 {
			e.showProgress(round, looksLeft[0], time.Since(began))
		}
		if err := e.runRound(job, round, shuffler.Perm(len(e.Variants)), next); err != nil {
			return comparison, err
		}
		late, err := e.isLate(job)
		if err != nil {
			return comparison, err
		}
		if round+1 < looksLeft[0] && !late {
			continue
		}
		looksLeft = looksLeft[1:]
		job.Enter(launcher.Phase{Kind: launcher.Unbounded, Name: "the comparison"})
		next, err = launcher.Exchange(job, 0, func([]int) (_ focus, err error) {
			comparison, err = e.compare(e.sides())
			if err != nil || late || len(looksLeft) == 0 {
				return focus{Over: true}, err
			}
			inDoubt := e.focusOn(comparison)
			return inDoubt, e.announce(inDoubt, next, round+1)
		})
		if err != nil {
			return comparison, err
		}
	}
	return comparison, nil
}

// agree checks that all processes were asked for the same experiment, has process 0 prepare for it, and returns the
// seed by which all processes shuffle the rounds.
func (e *Experiment) agree(job *launcher.Job) (seed uint32, err error) {
	var names []string
	for _, v := range e.Variants {
		names = append(names, v.Name)
	}
	return launcher.Exchange(job, fmt.Sprint(e.looks(), " rounds of ", names), func(all []string) (uint32, error) {
		if distinct := slices.Compact(all); len(distinct) > 1 {
			const format = "the processes were asked for different experiments: %s, and %s"
			return 0, bench.Refusef(format, distinct[0], distinct[1])
		}
		return rand.Uint32(), e.prepare()
	})
}

// prepare makes the folders before any time is spent, and says what will be run.
func (e *Experiment) prepare() error {
	if err := e.folder.create(e.Folder, e.Variants); err != nil {
		return err
	}
	rounds := units.Count(e.looks()[0], "round")
	if e.Rounds == 0 {
		rounds += fmt.Sprintf(", or up to %d where there is doubt", mostRounds)
	}
	_, err := fmt.Fprintf(e.Remarks, "Running %d variants for %s, and saving the runs in %s\n",
		len(e.Variants), rounds, results.Plain(e.folder.path))
	return err
}

func (e *Experiment) showProgress(roundsDone, roundsPlanned int, elapsed time.Duration) {
	if e.Hooks.Progress == nil {
		return
	}
	share := float64(roundsDone) / float64(roundsPlanned)
	left := time.Duration(float64(elapsed) * (1 - share) / share)
	e.Hooks.Progress(fmt.Sprintf("round %d of %d", roundsDone+1, roundsPlanned), share, left)
}

func (e *Experiment) warnf(format string, args ...any) {
	if e.Hooks.Warn != nil {
		e.Hooks.Warn(fmt.Sprintf(format, args...))
	}
}

// isLate tells all processes whether the deadline has passed by process 0's clock.
func (e *Experiment) isLate(job *launcher.Job) (bool, error) {
	if e.Deadline.IsZero() {
		return false, nil
	}
	return launcher.Exchange(job, 0, func([]int) (bool, error) { return time.Now().After(e.Deadline), nil })
}

// runRound runs each variant once. order indexes the variants, and round counts from 0.
func (e *Experiment) runRound(job *launcher.Job, round int, order []int, on focus) error {
	for _, i := range order {
		v := &e.Variants[i]
		if v.failures >= mostFailures {
			continue
		}
		if err := e.runVariant(job, v, round, on); err != nil {
			return err
		}
	}
	if job.Index != 0 {
		return nil
	}
	if round == 0 {
		if err := e.describeVariants(); err != nil {
			return err
		}
	}
	e.finished.Store(new(e.sides()))
	return nil
}

func (e *Experiment) sides() []compare.Side {
	var sides []compare.Side
	for _, v := range e.Variants {
		sides = append(sides, compare.Side{Name: v.Name, Runs: slices.Clip(v.runs.Runs)})
	}
	return sides
}

// Abandon follows an experiment that ended before its comparison, and may be called while Run is still at work.
// It returns lines that say what is saved, and the comparison of the whole rounds, which is nil if there were none.
func (e *Experiment) Abandon() (saved []string, _ *compare.Comparison, _ error) {
	saved = e.folder.abandon()
	sides := e.finished.Load()
	if sides == nil {
		return saved, nil, nil
	}
	comparison, err := e.compare(*sides)
	return saved, comparison, err
}

// Package tune finds faster choices for NCCL, proves them, and writes them to a folder that the user's job can load.
//
// A tuning goes through these stages, each in fresh workers:
//
//   - The baseline runs one size as things stand, to learn what the user has today.
//   - Screening tries each of the user's settings alone, and picks those that look faster (settings.go).
//   - The search races NCCL's algorithms, protocols and channels at each size. Its winners are a draft of rules.
//   - Confirming runs the draft's own files against today's set-up. The proof keeps only what they show to be faster.
//   - Delivery adds what was proven to the folder (folder.go), and the outcome becomes the answer.
//
// Package tuned knows the folder's files.
package tune

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"ncclbench/bench"
	"ncclbench/bench/experiment"
	"ncclbench/bench/experiment/worker"
	"ncclbench/bench/replay"
	"ncclbench/bench/run"
	"ncclbench/bench/tune/tuned"
	"ncclbench/launcher"
	"ncclbench/results"
	"ncclbench/results/answer"
)

// The most of the budget that screening and one search may take. Confirming has the rest.
const (
	screenShare = 0.25
	searchShare = 0.3
	wholeBudget = 1
)

// Options say how to tune.
type Options struct {
	// Folder gets the rules, the plugin and the measurements. All hosts must see it.
	Folder string
	Tries  Tries
	// MaxCTAs, above 0, keeps NCCL to so many SMs, before and after.
	MaxCTAs int
	// Budget is the time after which nothing new begins.
	Budget time.Duration
	// LeastGain is the share of the time that a choice must save to count.
	LeastGain float64
	// Rounds is how many fresh runs of each side confirm a gain.
	Rounds int
	// SearchIters, above 0, is how many iterations the search times, in place of the subject's own number.
	SearchIters int
	// OpenOutputs, if set, is called on process 0 once the folder exists, before anything is measured.
	OpenOutputs func(*run.Outputs) error
}

// A Tuning is one process's part in tuning. Process 0 decides, and tells the others numbers alone: nothing from
// another process may become a path or a setting.
type Tuning struct {
	Options
	process *run.Process
	// subject is what is tuned: a sweep or a step.
	subject worker.Spec
	began   time.Time
	// before is what the folder held, with the cap of MaxCTAs. Every side runs with its settings.
	before tuned.Contents
	// measurements is the folder of this tuning's saved runs.
	measurements string
	// replacesOwnRules says that jobs load the folder's plugin already. Its rules are no rival, so gains are over
	// NCCL's own choices.
	replacesOwnRules bool
	// displacesTuner says that NCCL loads another tuner today, whose place the rules would take.
	displacesTuner bool
	// running is the experiment in progress.
	running atomic.Pointer[experiment.Experiment]

	// folderLock is held while the folder is changed, so that a signal does not end the process halfway.
	// It guards over and created.
	folderLock sync.Mutex
	// over is set once the tuning has been stopped, or has come to its outcome.
	over bool
	// created has the folders that this tuning made, outermost first.
	created []string

	// Process 0 alone has the plugin's file, and the outcome so far.
	plugin  []byte
	outcome outcome
}

// New returns a tuning of subject, whose workload is a bench.Sweep or a *replay.Replay. It refuses a subject that
// rules cannot bear on.
func New(subject worker.Spec, options Options) (*Tuning, error) {
	t := &Tuning{Options: options, subject: subject}
	t.outcome.Notes = slices.Clone(subject.Notes)
	if subject.MinAvgBusBW > 0 {
		t.outcome.addNote("NCCL_TESTS_MIN_BW does not apply to tuning.")
		t.subject.MinAvgBusBW = 0
	}
	if !subject.IsSweep() {
		return t, nil
	}
	t.subject.Workload = bench.Sweep{AsJob: true}
	return t, t.checkSweep()
}

// checkSweep refuses a sweep in which a tuner has no say, and notes the collectives in which it has none.
func (t *Tuning) checkSweep() error {
	const bySends = " is made of sends and receives, for which NCCL asks no tuner"
	sweep := t.subject.Config
	var untunable []string
	for _, collective := range sweep.Collectives {
		if !collective.Tunable() {
			untunable = append(untunable, collective.Name)
		}
	}
	switch {
	case len(sweep.Types) > 1 || len(sweep.Ops) > 1 || sweep.Root == bench.EveryRoot:
		return bench.Refusal("NCCL does not tell a tuner the type, the reduction or the root, " +
			"so rules cannot differ by them\ngive the one that your job uses most")
	case sweep.Register == results.RegisterSymmetric:
		return bench.Refusal("on the symmetric windows of -R 2 NCCL runs kernels of their own, and asks no tuner\n" +
			"leave it out")
	case untunable == nil:
		return nil
	case len(untunable) == len(sweep.Collectives) && t.Tries.IsEmpty():
		return bench.Refusal(untunable[0] + bySends + "\n--try can still find settings for it")
	}
	t.outcome.addNote("Each of " + strings.Join(untunable, ", ") + bySends + ": only the settings of --try bear on it.")
	return nil
}

// Run is called by every process. Process 0 sends the search's runs to the Outputs, which stay open, and gets the
// answer. The process's Log gets lines on how the tuning goes.
func (t *Tuning) Run(p *run.Process) (*answer.Answer, error) {
	t.process = p
	t.began = time.Now()
	// Only process 0 has read the step.
	if played, isStep := t.subject.Workload.(*replay.Replay); isStep && played.Step != nil {
		for _, note := range played.Step.Notes {
			t.outcome.addNote(note)
		}
	}
	if err := t.prepare(); err != nil {
		return nil, err
	}
	baseline, err := t.measureBaseline()
	if err != nil {
		return nil, err
	}
	picked, err := t.screen(baseline)
	if err != nil {
		return nil, err
	}
	t.displacesTuner = baseline.HasTuner
	again, err := t.attempt(1, picked)
	if err == nil && again {
		_, err = t.attempt(2, nil)
	}
	if err != nil || p.Index != 0 {
		return nil, err
	}
	return t.conclude()
}

// decide calls think on process 0, with no deadline, and gives all processes its result.
func decide[R any](t *Tuning, think func() (R, error)) (R, error) {
	t.process.Writing()
	return launcher.Exchange(t.process.Job, 0, func([]int) (R, error) { return think() })
}

// budgetFor gives a share of the budget.
func (t *Tuning) budgetFor(share float64) time.Duration {
	return time.Duration(share * float64(t.Budget))
}

// idleTuner leaves NCCL its own choices, by filling its one slot with the tuner in this program, which does nothing
// unless it is steered. Before NCCL 2.28, the value "none" would load the network plugin's tuner.
const idleTuner = "NCCL_TUNER_PLUGIN=STATIC_PLUGIN"

// env returns the variables that every side has, followed by more.
func (t *Tuning) env(more ...string) []string {
	env := slices.Clone(t.before.Settings)
	if t.replacesOwnRules {
		env = append(env, idleTuner)
	}
	return append(env, more...)
}

// subjectAt asks for the subject at some sizes. A step always has its own.
func (t *Tuning) subjectAt(sizes ...int64) worker.Spec {
	spec := t.subject
	if spec.IsSweep() {
		spec.Sizes = sizes
	}
	return spec
}

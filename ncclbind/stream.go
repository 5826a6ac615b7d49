package ncclbind

// #include "core.h"
import "C"

import (
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"ncclbench/bench/backend"
	"ncclbench/ncclbind/internal/kernels"
)

// Stream enqueues each burst's fills, calls and checks on the ranks' streams, and waits once, at the end. Each
// operation has a tally of its own on the GPU.
func (g *GPUs) Stream(bursts []backend.Burst, faults []backend.Fault) ([]backend.Outcome, error) {
	if err := g.lock(); err != nil {
		return nil, err
	}
	defer g.inUse.Unlock()
	var steps []backend.Step
	operations := 0
	for _, burst := range bursts {
		for _, step := range burst.Steps {
			steps = append(steps, step)
			operations += len(step.Operations)
		}
	}
	if operations == 0 {
		return nil, nil
	}
	choices := allocate[C.nb_choice](len(steps))
	for i, step := range steps {
		choices[i] = C.nb_choice{turn: C.uint(step.Turn), usual: cBool(step.Usual)}
	}
	faulty := backend.Batch{Faults: faults}
	for local := range g.ranks {
		g.ranks[local].fault = C.int(faulty.Fault(local))
		atomic.StoreInt64(g.issuedCounter(local), 0)
	}
	if err := g.all.err(C.nb_clear_tallies(g.all.c, C.size_t(operations*tallyBytes))); err != nil {
		return nil, err
	}
	err := g.onThreads(func(t team) error {
		s := teamStream{GPUs: g, team: t, choices: choices}
		return s.run(bursts)
	})
	C.nb_steer(nil)
	if err != nil {
		// The choices are not freed, since NCCL may still hold on to them.
		return nil, err
	}
	defer C.free(unsafe.Pointer(&choices[0]))
	return g.outcomes(steps, choices, operations)
}

// A teamStream is one thread's progress through the bursts of a Stream.
type teamStream struct {
	*GPUs
	team team
	// choices has the tuner's choice for each step that is still to come.
	choices []C.nb_choice
	// checked counts the operations whose checks have been enqueued, and so numbers the next tally.
	checked int
}

// run enqueues all the bursts, and waits until they and their loads are done.
func (s *teamStream) run(bursts []backend.Burst) error {
	for _, burst := range bursts {
		if err := s.enqueueBurst(burst); err != nil {
			return err
		}
	}
	if err := s.awaitRest(); err != nil {
		return err
	}
	return s.team.err(C.nb_await_loads(s.team.c))
}

// enqueueBurst enqueues the fills of all a burst's operations, then their calls, and then their checks.
func (s *teamStream) enqueueBurst(burst backend.Burst) error {
	began := time.Now()
	if err := s.holdUpIfLate(burst); err != nil {
		return err
	}
	err := s.launchForParts(burst, func(_, local int, part backend.Part) []kernels.Launch {
		return s.fills(local, part.Before)
	})
	if err != nil {
		return err
	}
	switch {
	case burst.Graph:
		err = s.playAsGraph(burst.Steps)
	case burst.Delay.Kind == backend.Slowed:
		err = s.enqueueSlowed(burst.Steps, burst.Delay.Rank)
	default:
		err = s.enqueueSteps(burst.Steps)
	}
	if err != nil {
		return err
	}
	if err := s.pauseIfSlow(began); err != nil {
		return err
	}
	firstTally := s.checked
	for _, step := range burst.Steps {
		s.checked += len(step.Operations)
	}
	return s.launchForParts(burst, func(operation, local int, part backend.Part) []kernels.Launch {
		tally := uint64(s.ranks[local].tallies) + uint64((firstTally+operation)*tallyBytes)
		return append(s.fills(local, part.Spoil), s.checks(local, part.After, tally)...)
	})
}

// launchForParts enqueues the kernels that plan gives for each of the team's parts in a burst's operations, which are
// numbered from 0. All of a rank's kernels are enqueued together, so that they share launches.
func (s *teamStream) launchForParts(
	burst backend.Burst, plan func(operation, local int, part backend.Part) []kernels.Launch,
) error {
	for local := s.team.first; local < s.team.end(); local++ {
		var launches []kernels.Launch
		number := 0
		for _, step := range burst.Steps {
			for _, operation := range step.Operations {
				launches = append(launches, plan(number, local, operation.Parts[local])...)
				number++
			}
		}
		if err := s.singles[local].launch(s.ranks[local].stream, launches); err != nil {
			return err
		}
	}
	return nil
}

// playAsGraph captures the steps in a CUDA graph, and runs the graph once.
func (s *teamStream) playAsGraph(steps []backend.Step) error {
	t := s.team
	// NCCL can be set not to allow a graph beside other work, so the streams must be idle.
	if err := t.wait(); err != nil {
		return err
	}
	if err := t.err(C.nb_begin_capture(t.c)); err != nil {
		return err
	}
	if err := s.enqueueSteps(steps); err != nil {
		return err
	}
	return t.err(C.nb_play_capture(t.c))
}

// enqueueSteps issues the steps' calls, with one call into C for each step.
func (s *teamStream) enqueueSteps(steps []backend.Step) error {
	t := s.team
	for _, step := range steps {
		var calls []C.nb_call
		for local := t.first; local < t.end(); local++ {
			for _, operation := range step.Operations {
				batch := backend.Batch{Type: operation.Type, Op: operation.Op}
				calls = s.appendCalls(calls, t, local, &batch, operation.Parts[local].Calls)
			}
		}
		sortByStage(calls)
		choice := &s.choices[0]
		s.choices = s.choices[1:]
		status := C.nb_step(t.c, unsafe.SliceData(calls), C.int(len(calls)), choice, C.int(step.Loads))
		if err := t.err(status); err != nil {
			return err
		}
	}
	return nil
}

// pauseIfSlow acts out backend.Slow after a burst that began at the given time, if one of the team's ranks is slow.
func (s *teamStream) pauseIfSlow(began time.Time) error {
	isSlow := func(r C.nb_rank) bool { return r.fault == C.NB_SLOW }
	if !slices.ContainsFunc(s.ranks[s.team.first:s.team.end()], isSlow) {
		return nil
	}
	if err := s.team.wait(); err != nil {
		return err
	}
	time.Sleep(time.Millisecond + 3*time.Since(began))
	return nil
}

// outcomes copies the tallies of a finished stream to the host, and gives each operation's outcome.
func (g *GPUs) outcomes(steps []backend.Step, choices []C.nb_choice, operations int) ([]backend.Outcome, error) {
	tallies := make([][]kernels.Tally, len(g.ranks))
	for local, t := range g.singles {
		tallies[local] = make([]kernels.Tally, operations)
		err := t.read(unsafe.Pointer(&tallies[local][0]), uint64(g.ranks[local].tallies), int64(operations*tallyBytes))
		if err != nil {
			return nil, err
		}
	}
	outcomes := make([]backend.Outcome, 0, operations)
	for i, step := range steps {
		for _, operation := range step.Operations {
			number := len(outcomes)
			var outcome backend.Outcome
			for local, part := range operation.Parts {
				outcome.Verdicts = append(outcome.Verdicts, tallies[local][number].Verdict(part.After))
			}
			outcome.Offered, outcome.Chosen = choicesFor(operation.Parts[0].Calls, &choices[i])
			outcomes = append(outcomes, outcome)
		}
	}
	return outcomes, nil
}

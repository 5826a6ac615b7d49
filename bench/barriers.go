package bench

import (
	"cmp"
	"slices"

	"ncclbench/bench/backend"
	"ncclbench/results"
)

// A kernel with a missing barrier gives right results for as long as the ranks happen to keep in step. So a kernel
// gets three further checks, in which they do not. Each check starts and ends with all ranks at rest, and can fail in
// one way only, so that its failure says what to look for.

// backToBack is how many operations follow each other on the same memory, in the check of that name.
const backToBack = 3

// A barrierCheck runs operations on the start of the buffers, with one rank of the group delayed. It returns the
// local ranks' scripts and verdicts for each operation.
type barrierCheck func(o operation, delayed int) ([][]Script, [][]backend.Verdict, error)

// inspectKernel checks what a round's batch has left, once every rank is done, and goes on to check the barriers.
func (s *sampler) inspectKernel(o operation, round int, plan checkPlan, found *findings) error {
	if err := s.fence(); err != nil {
		return err
	}
	// Earlier batches may have used up the room for mismatches.
	earlier := found.Mismatches
	found.Mismatches = nil
	if err := s.inspect(plan, found); err != nil {
		return err
	}
	isWrong := found.Mismatches != nil
	found.Mismatches = mostTelling(append(earlier, found.Mismatches...))
	if s.mostRanks() == 1 {
		return nil
	}
	return s.checkBarriers(o, round, isWrong, found)
}

// checkBarriers follows a round of validation, and adds what the checks show to found. It stops at the first check that
// fails on any rank, since the later ones would fail for the same cause and suggest another. isWrong says that the
// round itself has found wrong data in this process.
func (s *sampler) checkBarriers(o operation, round int, isWrong bool, found *findings) error {
	// The ranks take turns at being delayed.
	turn := s.rows*int64(s.Config.Checks) + int64(round)
	if o.inPlace {
		turn++
	}
	o.guarded = true
	for _, check := range []struct {
		batch string
		run   barrierCheck
	}{
		{results.LateBatch, s.startLate},
		{results.SlowedBatch, s.finishLate},
		{results.BackToBackBatch, s.runBackToBack},
	} {
		s.enter("the checks of the kernel's barriers", o, backToBack, false)
		anyWrong, err := Exchange(s.Job, isWrong, anyTrue)
		if err != nil || anyWrong {
			return err
		}
		scripts, verdicts, err := check.run(o, int(turn%int64(o.ranks)))
		if err != nil {
			return err
		}
		isWrong = s.addVerdicts(found, check.batch, scripts, verdicts)
	}
	return s.fence()
}

func anyTrue(all []bool) (bool, error) { return slices.Contains(all, true), nil }

// startLate has one rank fill its buffers long after the others have launched. Without an opening barrier they read
// its old input, or write to an output that it then poisons. The results are checked only when all ranks are done.
func (s *sampler) startLate(o operation, delayed int) ([][]Script, [][]backend.Verdict, error) {
	scripts := s.scripts(o)
	burst := burstOf(o, scripts, func(script Script) backend.Part {
		return backend.Part{Before: script.Before, Calls: script.Calls}
	})
	burst.Delay = backend.Delay{Kind: backend.Late, Rank: delayed}
	if _, err := s.stream(burst); err != nil {
		return nil, nil, err
	}
	if err := s.fence(); err != nil {
		return nil, nil, err
	}
	verdicts, err := s.Backend.Check(s.planOfScripts([][]Script{scripts}, nil, 1).after)
	return [][]Script{scripts}, [][]backend.Verdict{verdicts}, err
}

// finishLate slows one rank down inside the kernel, on buffers that all ranks have filled beforehand. As soon as its
// own kernel ends, each rank overwrites its input and checks its output. Without a closing barrier the slow rank is
// still reading the one, or writing the other.
func (s *sampler) finishLate(o operation, delayed int) ([][]Script, [][]backend.Verdict, error) {
	scripts := s.scripts(o)
	if err := s.Backend.Fill(s.planOfScripts([][]Script{scripts}, nil, 1).before); err != nil {
		return nil, nil, err
	}
	if err := s.fence(); err != nil {
		return nil, nil, err
	}
	burst := burstOf(o, scripts, func(script Script) backend.Part {
		part := backend.Part{Calls: script.Calls, After: script.Checks()}
		// A script that expects its input to be left alone expects that last.
		if last := len(script.After) - 1; last >= 0 && script.After[last].Region == regionInput {
			input := part.After[last]
			input.Inverted = true
			part.Spoil = []backend.Segment{input}
			part.After = part.After[:last]
		}
		return part
	})
	burst.Delay = backend.Delay{Kind: backend.Slowed, Rank: delayed}
	verdicts, err := s.stream(burst)
	return [][]Script{scripts}, verdicts, err
}

// runBackToBack fills, launches and checks several times over on the same memory, with fresh data and with no wait on
// the host. The first is late, so that the others queue up behind it.
func (s *sampler) runBackToBack(o operation, delayed int) ([][]Script, [][]backend.Verdict, error) {
	scripts := make([][]Script, backToBack)
	bursts := make([]backend.Burst, backToBack)
	for i := range bursts {
		scripts[i] = s.scripts(o)
		bursts[i] = burstOf(o, scripts[i], func(script Script) backend.Part {
			return backend.Part{Before: script.Before, Calls: script.Calls, After: script.Checks()}
		})
	}
	bursts[0].Delay = backend.Delay{Kind: backend.Late, Rank: delayed}
	verdicts, err := s.stream(bursts...)
	return scripts, verdicts, err
}

// burstOf makes a burst of one operation, with a part for each local rank's script.
func burstOf(o operation, scripts []Script, partOf func(Script) backend.Part) backend.Burst {
	only := backend.Operation{Type: o.typ}
	for _, script := range scripts {
		only.Parts = append(only.Parts, partOf(script))
	}
	return backend.Burst{Steps: []backend.Step{{Operations: []backend.Operation{only}}}}
}

// stream runs bursts, and gives the local ranks' verdicts on each operation.
func (s *Session) stream(bursts ...backend.Burst) (verdicts [][]backend.Verdict, err error) {
	outcomes, err := s.Backend.Stream(bursts, nil)
	for _, outcome := range outcomes {
		verdicts = append(verdicts, outcome.Verdicts)
	}
	return verdicts, err
}

// addVerdicts adds the verdicts on each of a batch's operations to found, and reports whether any found wrong data.
func (s *Session) addVerdicts(found *findings, batch string, scripts [][]Script, verdicts [][]backend.Verdict) bool {
	found.Operations.Ran += int64(len(verdicts))
	found.Operations.Checked += int64(len(verdicts))
	for i := range verdicts {
		for local, verdict := range verdicts[i] {
			if verdict.Wrong == 0 {
				continue
			}
			if found.Wrong == nil {
				found.Wrong = make([]int64, s.Locals)
			}
			found.Wrong[local] += verdict.Wrong
			mismatch := scripts[i][local].Mismatch(s.FirstRank+local, verdict)
			mismatch.Batch = batch
			mismatch.Operation = int64(i + 1)
			found.Mismatches = mostTelling(append(found.Mismatches, mismatch))
		}
	}
	return slices.ContainsFunc(verdicts, AnyWrong)
}

// mostTelling puts first those of a kernel's mismatches that say most about their cause, and keeps MostMismatches.
// Any of the causes can spoil a timed batch.
func mostTelling(mismatches []results.Mismatch) []results.Mismatch {
	order := []string{
		results.CheckBatch, results.LateBatch, results.SlowedBatch, results.BackToBackBatch, results.TimedBatch,
	}
	slices.SortStableFunc(mismatches, func(a, b results.Mismatch) int {
		return slices.Index(order, a.Batch) - slices.Index(order, b.Batch)
	})
	return mismatches[:min(len(mismatches), MostMismatches)]
}

// settleBarrierChecks finds out whether the barriers of the kernels that have been loaded can be checked. If no rank
// can be slowed down inside a kernel, no run can pass.
func (s *Session) settleBarrierChecks() error {
	lacking, err := s.askFeatures()
	switch why := lacking[backend.Slowing]; {
	case s.Config.Checks == 0:
	case s.mostRanks() == 1:
		s.notef("The kernel's barriers are not checked, as one rank has no peer to wait for; -g 2 checks them.")
	case why != "":
		s.LeaveClosingBarrierOpen("no rank can be slowed down: " + why)
	}
	return err
}

// LeaveClosingBarrierOpen keeps a kernel's runs from passing, because no rank was slowed down inside the kernel. The
// first reason stands. It does nothing where no rank has a peer to wait for.
func (s *Session) LeaveClosingBarrierOpen(reason string) {
	if s.untested == "" && s.mostRanks() > 1 {
		s.untested = "the kernel's closing barrier could not be checked, as " + reason
	}
}

// barrierAdvice says, for each check of the barriers, how a kernel comes to fail it.
var barrierAdvice = map[string]string{
	results.LateBatch: "a rank may touch a peer's buffers only once that peer's kernel has started",
	results.SlowedBatch: "a rank's kernel may end only once its peers have read its input and written its output, " +
		"and have released those writes",
	results.BackToBackBatch: "look for flags or scratch memory that one launch leaves for the next",
}

// complainOfKernel words the failure of a run in which a kernel has left wrong data after an operation.
func (s *Session) complainOfKernel(operation string, wrong results.Mismatch) {
	headline := "the kernel of " + s.Config.kernelFlag() + " gave wrong data"
	if suggestion := wrong.Suggests(); suggestion != "" {
		headline += ", which suggests " + suggestion
	}
	advice := machineAdvice
	if s.Config.KernelFile != "" {
		advice = cmp.Or(barrierAdvice[wrong.Batch],
			"if the same run passes without --kernel, look at the kernel's indexes, its sum, and its type")
	}
	s.Complain("%s\n%s, after %s:\n%s%s\n%s",
		headline, s.Where(wrong.Rank), operation, wrong.Element(), wrong.Origin(), advice)
}

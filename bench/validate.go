package bench

import (
	"ncclbench/bench/backend"
	"ncclbench/results"
)

const (
	// checkIters is the most iterations in a check's batch: one finds the stream idle, and one busy.
	checkIters = 2
	// mostGuarded bounds the operations of a check's batch that get memory of their own.
	mostGuarded = 64
	// MostMismatches bounds how many wrong results of one measurement are located. All are counted.
	MostMismatches = 16
)

// A checkPlan says which results of one batch are checked, and how.
type checkPlan struct {
	// batch is results.TimedBatch or results.CheckBatch.
	batch string
	// The batch has ran operations, of which count are checked.
	ran, count int64
	// number gives the ith checked operation's number in the batch, from 1.
	number func(i int64) int64
	// scripts gives the ith checked operation's script for each local rank.
	scripts func(i int64) []Script
	// before and after are the fills and the checks of all checked operations, by local rank.
	before, after [][]backend.Segment
}

// findings are what one process's checks of a measurement have shown.
type findings struct {
	Operations results.Operations
	// Wrong counts each local rank's wrong elements. It is nil while there are none.
	Wrong      []int64            `json:",omitempty"`
	Mismatches []results.Mismatch `json:",omitempty"`
}

// validate runs a short batch in the shape of the timed one, with fresh data and guards for each operation, and adds
// what its check shows to found. round counts the measurement's checks from 0.
func (s *sampler) validate(o operation, round int, found *findings) error {
	batch, plan := s.checkBatch(o, round)
	if err := s.Backend.Fill(plan.before); err != nil {
		return err
	}
	if err := s.fence(); err != nil {
		return err
	}
	if _, err := s.Backend.Run(batch); err != nil {
		return err
	}
	if s.Config.Kernel != "" {
		return s.inspectKernel(o, round, plan, found)
	}
	if err := s.inspect(plan, found); err != nil {
		return err
	}
	return s.fence()
}

// checkBatch makes the batch of one round of validation. Each checked operation has a slot: a part of the buffers to
// itself, with guards. Operations for which no slot is left still run, where they harm no result.
func (s *sampler) checkBatch(o operation, round int) (backend.Batch, checkPlan) {
	c := &s.Config
	batch := s.batch(o)
	slotBytes := o.bytes() + 2*GuardBytes
	room := s.BufferBytes() + 2*GuardBytes
	total := int64(min(s.iters, checkIters) * c.Aggregate)
	slots := min(total, mostGuarded, batch.Strides, (room-o.unalign*o.typ.Size)/slotBytes)

	unchecked := o
	switch {
	case o.inPlace:
		unchecked.onInput = true
	case c.Aggregate > 1:
		unchecked.shift[backend.Output] = room
	default:
		total = slots // a second operation on the same output would hide what the first left undone
	}

	var checked [][]Script
	var numbers []int64
	calls := make([][][]backend.Call, s.Locals) // by local rank and operation
	o.guarded = true
	for i := range total {
		// The last operations get the slots first, and others in each later round.
		slot := (i + slots*int64(round+1)) % total
		if slot >= slots {
			for local := range calls {
				calls[local] = append(calls[local], unchecked.calls(unchecked.role(s.group.First+local)))
			}
			continue
		}
		o.shift = [2]int64{backend.Input: slot * o.bytes(), backend.Output: slot * slotBytes}
		scripts := s.scripts(o)
		checked = append(checked, scripts)
		numbers = append(numbers, i+1)
		for local, script := range scripts {
			calls[local] = append(calls[local], script.Calls)
		}
	}
	for local := range calls {
		batch.Calls[local] = joinCalls(calls[local], c.Aggregate)
	}
	batch.Graph = min(c.Graph, 1)
	batch.Loads = c.Load.Times * int(total)
	return batch, s.planOfScripts(checked, numbers, total)
}

// planOfScripts plans the check of a batch of total operations. checked has the scripts of those that are checked,
// and numbers their numbers in the batch.
func (s *Session) planOfScripts(checked [][]Script, numbers []int64, total int64) checkPlan {
	plan := checkPlan{
		batch:   results.CheckBatch,
		ran:     total,
		count:   int64(len(checked)),
		number:  func(i int64) int64 { return numbers[i] },
		scripts: func(i int64) []Script { return checked[i] },
		before:  make([][]backend.Segment, s.Locals),
		after:   make([][]backend.Segment, s.Locals),
	}
	for _, scripts := range checked {
		for local, script := range scripts {
			plan.before[local] = append(plan.before[local], script.Before...)
			plan.after[local] = append(plan.after[local], script.Checks()...)
		}
	}
	return plan
}

// inspect checks what a batch has left in the buffers, and adds the outcome to found.
func (s *Session) inspect(plan checkPlan, found *findings) error {
	defer func() { s.operations += plan.ran }()
	found.Operations.Ran += plan.ran
	found.Operations.Checked += plan.count
	if plan.count == 0 {
		return nil
	}
	if err := s.plantCorruption(plan); err != nil {
		return err
	}
	verdicts, err := s.Backend.Check(plan.after)
	if err != nil || !AnyWrong(verdicts) {
		return err
	}
	if found.Wrong == nil {
		found.Wrong = make([]int64, s.Locals)
	}
	var wrong int64
	for local, v := range verdicts {
		found.Wrong[local] += v.Wrong
		wrong += v.Wrong
	}
	return s.locate(plan, wrong, found)
}

// locate finds the operations that hold a batch's wrong elements. The buffers are as the batch left them, so each
// operation can be checked again alone.
func (s *Session) locate(plan checkPlan, unlocated int64, found *findings) error {
	for i := int64(0); i < plan.count && unlocated > 0 && len(found.Mismatches) < MostMismatches; i++ {
		scripts := plan.scripts(i)
		checks := make([][]backend.Segment, s.Locals)
		for local, script := range scripts {
			checks[local] = script.Checks()
		}
		verdicts, err := s.Backend.Check(checks)
		if err != nil {
			return err
		}
		for local, v := range verdicts {
			if v.Wrong == 0 {
				continue
			}
			unlocated -= v.Wrong
			mismatch := scripts[local].Mismatch(s.FirstRank+local, v)
			mismatch.Batch = plan.batch
			mismatch.Operation = plan.number(i)
			found.Mismatches = append(found.Mismatches, mismatch)
		}
	}
	return nil
}

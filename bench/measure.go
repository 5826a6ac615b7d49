package bench

import (
	"time"

	"ncclbench/bench/backend"
	"ncclbench/results"
)

// usPerSecond turns a backend's seconds into the records' microseconds.
const usPerSecond = 1e6

// A sample is one process's timing and validation of one operation. Times are microseconds for one operation.
type sample struct {
	TimesUs, HostUs []float64        // by local rank
	IterUs          []float64        `json:",omitempty"` // of the slowest local rank
	Beside          []results.Beside `json:",omitempty"` // by local rank
	findings
	// repeats has, on process 0, the whole job's time for each repetition of the batch. It is nil without --precision.
	repeats []float64
}

// A sampler times and validates operations on a session, as nccl-tests does.
type sampler struct {
	*Session
	// iters is the number of iterations in a timed batch.
	iters int
	// label, if not empty, says in the report of a hang what was being measured.
	label string
	// aligned is set once a timed batch has run, and so has connected the collective that aligns the ranks.
	aligned bool
}

// sample times an operation, and then validates it as often as -c asks.
func (s *sampler) sample(o operation) (mine sample, err error) {
	c := &s.Config
	var found findings
	if c.Precision > 0 {
		mine, err = s.timePrecisely(o, &found)
	} else {
		// Out of place comes first in a row, right after the last row was sent and written.
		mine, err = s.timeBatch(o, !o.inPlace, &found)
	}
	if err != nil {
		return mine, err
	}
	for round := 0; round < c.Checks && o.hasRightAnswer(); round++ {
		s.enter("validation", o, 2+checkIters*c.Aggregate, false)
		if err := s.validate(o, round, &found); err != nil {
			return mine, err
		}
	}
	if o.bytes() == 0 {
		found.Operations.Checked = 0 // there was no result to check
	}
	mine.findings = found
	return mine, nil
}

// validateOnly gives a sample whose times are all 0.
func (s *sampler) validateOnly(o operation) (sample, error) {
	s.enter("validation", o, 2, true)
	mine := sample{TimesUs: make([]float64, s.Locals), HostUs: make([]float64, s.Locals)}
	err := s.validate(o, 0, &mine.findings)
	return mine, err
}

// batch is the plainest batch of an operation: untimed, and of one iteration.
func (s *Session) batch(o operation) backend.Batch {
	b := backend.Batch{Type: o.typ, Align: o.align, Iters: 1, Aggregate: 1, Stride: o.bytes(), Strides: 1}
	if o.reduces {
		b.Op = o.op
	}
	if b.Stride > 0 {
		b.Strides = s.Config.MaxBytes / b.Stride
	}
	for local := range s.Locals {
		b.Calls = append(b.Calls, o.calls(o.role(s.group.First+local)))
	}
	return b
}

// timedBatch is the batch that the config asks to have timed.
func (s *sampler) timedBatch(o operation) backend.Batch {
	c := &s.Config
	b := s.batch(o)
	b.Timed = true
	b.Iters = s.iters
	b.Aggregate = c.Aggregate
	b.Blocking = c.Blocking
	b.Graph = c.Graph
	b.PerIter = c.PerIter
	b.Loads = c.Load.Times * c.Aggregate
	return b
}

// timedOperations counts the operations that a batch's time covers. One untimed operation comes before them.
func timedOperations(b backend.Batch) int { return b.Iters * b.Aggregate * max(1, b.Graph) }

// enter starts the deadline for running an operation some times. mayConnect allows for NCCL's first use of an
// algorithm.
func (s *sampler) enter(name string, o operation, times int, mayConnect bool) {
	if o.inPlace {
		name += " in place"
	}
	if s.label != "" {
		name += " of " + s.label
	}
	expect := s.pace.expect(o.bytes(), times)
	expect += time.Duration(times) * s.Config.LoadTime()
	if mayConnect {
		expect += ConnectTime(o.ranks)
	}
	s.Job.Enter(Phase{Name: name, Collective: o.Name, Size: o.bytes(), Expect: expect})
}

// timeBatch times an operation, and adds the check of what its timed batch left in the buffers to found.
// afterIO says that the process has just written or sent something.
func (s *sampler) timeBatch(o operation, afterIO bool, found *findings) (sample, error) {
	batch := s.timedBatch(o)
	batch.AfterIO = afterIO
	enter := func() {
		s.enter("the timed batch", o, timedOperations(batch)+1, s.Config.Warmup == 0 || !s.aligned)
		s.aligned = true
	}
	run := func() ([]backend.Timing, error) { return s.runChecked(o, batch, found) }
	timings, beside, err := s.TimeBeside(batch, enter, run)
	if err != nil {
		return sample{}, err
	}
	mine := sampleOf(batch, timings)
	mine.Beside = beside
	return mine, nil
}

// runChecked runs a timed batch once on fresh data, and checks what it leaves.
func (s *sampler) runChecked(o operation, batch backend.Batch, found *findings) ([]backend.Timing, error) {
	c := &s.Config
	check := s.planTimedCheck(o, batch)
	if check.count > 0 {
		if err := s.Backend.Fill(check.before); err != nil {
			return nil, err
		}
	}
	// Groups compete for the network, so they must run at the same time. Puts must wait for their peers' fills.
	// A kernel's checks have just sent messages.
	if len(s.groupRanks) > 1 || c.OneSided > 0 || c.Kernel != "" && s.Job.Size() > 1 {
		batch.AfterIO = true
		if err := Barrier(s.Job); err != nil {
			return nil, err
		}
	}
	batch.Faults = s.Faults(s.rows > 0 || c.SizeCount() == 1)
	timings, err := s.Backend.Run(batch)
	if err != nil {
		return nil, err
	}
	if err := s.inspect(check, found); err != nil {
		return nil, err
	}
	return timings, s.fence()
}

// sampleOf turns the local ranks' times for a whole batch into times for one operation.
func sampleOf(batch backend.Batch, timings []backend.Timing) (mine sample) {
	operations := float64(timedOperations(batch))
	if batch.PerIter {
		mine.IterUs = make([]float64, batch.Iters)
	}
	for _, t := range timings {
		mine.TimesUs = append(mine.TimesUs, t.Total*usPerSecond/operations)
		mine.HostUs = append(mine.HostUs, t.Host*usPerSecond/operations)
		for i, seconds := range t.Iters {
			mine.IterUs[i] = max(mine.IterUs[i], seconds*usPerSecond/float64(batch.Aggregate))
		}
	}
	return mine
}

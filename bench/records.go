package bench

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"ncclbench/results"
	"ncclbench/results/units"
)

// An Observer adds to a workload's records what is known only outside the session. Every process has one.
type Observer interface {
	// Next names the collective of the run that is about to start.
	Next(collective string)
	// Describe fills in a run's context. All processes call it together, once NCCL has made its connections.
	Describe(*results.Run) error
	// Measured reads the telemetry after a row's batches. last is set on a run's last row, if that is known.
	Measured(last bool) ([]results.Telemetry, error)
	// Advanced gives the share of the whole session's work that is done, and the time left.
	// It is not called in a run that has no end.
	Advanced(what string, share float64, left time.Duration)
	// SetUpPhases is NCCL's account of a communicator that a local rank has just joined, as the given rank of ranks.
	// It is nil if NCCL's log has none.
	SetUpPhases(local, rank, ranks int) []results.Phase
}

// A Recorder takes a workload's records, on process 0.
type Recorder interface {
	results.Writer
	// Hold takes the rows of the work that has been finished and checked since the last row was written. They go on
	// record only if the job stops or fails before the next record, or the next Hold, takes their place.
	// Another goroutine then calls rows, so rows must read nothing that the workload still changes.
	Hold(rows func() []results.Row)
}

// A FailedCheck is the error of a workload that ran to its end, but had wrong data or missed a limit.
// Its text describes the first check that failed.
type FailedCheck string

func (f FailedCheck) Error() string { return string(f) }

// recording is what process 0 knows of the records that a session has written.
type recording struct {
	out Recorder
	// current is the run that was begun last.
	current *results.Run
	// failed is set once a run has ended without passing.
	failed bool
	// complaint describes the first check that failed.
	complaint string
}

// Run runs a workload on the session. Every process calls it, and process 0 sends the records to out.
// If any run does not pass, process 0 gets a FailedCheck.
func (s *Session) Run(w Workload, observer Observer, out Recorder) error {
	s.Observer = observer
	s.records = recording{out: out}
	if err := w.Run(s); err != nil {
		return err
	}
	if s.records.failed {
		return FailedCheck(cmp.Or(s.records.complaint, "a check failed; the results say which"))
	}
	return nil
}

// NewRun returns the head of a run that starts now, with the session's settings and notes.
func (s *Session) NewRun(kind results.Kind, collective string) *results.Run {
	return &results.Run{
		Kind:       kind,
		Collective: collective,
		Start:      time.Now(),
		Settings:   s.Config.Settings,
		Notes:      slices.Concat(s.notes, s.blindSpots()),
		Context:    results.Context{SetupUs: s.setupUs, Injected: s.Config.Inject.String()},
	}
}

// Begin fills in a run's context and writes its head. Every process calls it.
func (s *Session) Begin(run *results.Run) error {
	if err := s.Observer.Describe(run); err != nil {
		return err
	}
	return OnFirst(s.Job, func() error { return s.WriteHead(run) })
}

// WriteHead writes the head of a run whose context is complete. Only process 0 calls it.
func (s *Session) WriteHead(run *results.Run) error {
	s.records.current = run
	return s.records.out.Begin(run)
}

// WriteRow writes a row of the current run. Only process 0 calls it.
func (s *Session) WriteRow(row results.Row) error {
	for placement, m := range row.Placements {
		if len(m.Mismatches) > 0 {
			s.complainOfWrongData(row, placement, m.Mismatches[0])
		}
	}
	return s.records.out.Row(row)
}

// WriteEnd ends the current run. Only process 0 calls it.
func (s *Session) WriteEnd(end results.End) error {
	collective := s.records.current.Collective
	for _, limit := range end.Limits {
		if !limit.Held {
			s.Complain("%s missed %s: %s", collective, limit.Rule, limit.Worst)
		}
	}
	if end.BelowFloor() {
		s.Complain("%s averaged %.4g GB/s of bus bandwidth, under 90%% of NCCL_TESTS_MIN_BW=%g",
			collective, end.AvgBusBW, end.MinAvgBusBW)
	}
	if end.Passed() {
		end.Untested = s.untested
	} else {
		s.records.failed = true
	}
	return s.records.out.End(end)
}

// Hold keeps rows in case the job ends before they are written, as Recorder.Hold does. Only process 0 calls it.
func (s *Session) Hold(rows func() []results.Row) { s.records.out.Hold(rows) }

// Complain words the FailedCheck that a failed run will give. Only the first complaint counts, so a workload that
// has better words than WriteRow's or WriteEnd's complains before it writes the record.
func (s *Session) Complain(format string, args ...any) {
	if s.records.complaint == "" {
		s.records.complaint = fmt.Sprintf(format, args...)
	}
}

// Where names a rank of the current run in a message: "rank 2 on node07 (GPU 2)". Only process 0 calls it.
func (s *Session) Where(rank int) string {
	ranks := s.records.current.Context.Ranks
	if rank >= len(ranks) {
		return fmt.Sprint("rank ", rank)
	}
	return fmt.Sprintf("rank %d on %s (GPU %d)", ranks[rank].Rank, ranks[rank].Host, ranks[rank].Device)
}

// machineAdvice follows wrong data that the machine may be to blame for.
const machineAdvice = `"ncclbench burn" checks every operation, "ncclbench locate" tests the GPUs in pairs, ` +
	`and "ncclbench doctor" checks the machine`

func (s *Session) complainOfWrongData(row results.Row, placement string, wrong results.Mismatch) {
	if wrong.Call != "" { // the mismatch names its own operation, which need not be the row's
		s.Complain("%s has wrong data%s", s.Where(wrong.Rank), wrong.Origin())
		return
	}
	operation := fmt.Sprintf("%s of %s, %s %s, %s",
		s.records.current.Collective, units.Bytes(row.Size), row.Type, row.Op, placement)
	if s.Config.Kernel != "" {
		s.complainOfKernel(operation, wrong)
		return
	}
	s.Complain("%s has wrong data after %s\n%s%s\n%s",
		s.Where(wrong.Rank), operation, wrong.Element(), wrong.Origin(), machineAdvice)
}

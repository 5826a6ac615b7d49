package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"ncclbench/bench/backend"
	"ncclbench/launcher"
	"ncclbench/ncclbind/nccllog"
	"ncclbench/results"
)

// An alarm runs a job and, if it fails, explains why, ends the records and
// releases the GPUs. Its hooks run beside the work, which tells it of each thing
// that it acquires.
type alarm struct {
	console
	// out and files are nil for a command that writes no records.
	out   *outputs
	files *fileFlags
	// hasTable is set if standard output is a table, whose parsers look there for failure.
	hasTable bool
	// unstarted is put on record if the job fails while no run is open.
	unstarted atomic.Pointer[results.Run]

	capture atomic.Pointer[nccllog.Capture]
	seat    atomic.Pointer[seat]
	backend atomic.Pointer[backend.Backend]
	failure atomic.Pointer[backend.Error]
}

// evidence is what one process knows when the job fails.
type evidence struct {
	// Ranks are the process's, or those of them whose call failed.
	Ranks []results.Rank
	// CallFailed says that the process's error came from CUDA or NCCL.
	CallFailed bool
	Excerpt    nccllog.Excerpt
}

// keepsLog reports whether the process's log is worth keeping after such a failure.
func (e evidence) keepsLog(kind launcher.Kind) bool {
	return kind == launcher.Deadline || kind == launcher.Lost || kind == launcher.Error && (e.CallFailed || len(e.Excerpt.Clues) > 0)
}

func (a *alarm) run(options launcher.Options, work func(*launcher.Job) error) error {
	code, err := launcher.Run(options, launcher.Hooks{
		ExitCode: exitCode, Progress: a.progress, Ended: a.ended, Report: a.explain, Abort: a.abort,
		Evidence: func() json.RawMessage {
			encoded, _ := json.Marshal(a.evidence()) // plain data, which always encodes
			return encoded
		},
	}, func(job *launcher.Job) error {
		err := work(job)
		if failure, ok := errors.AsType[*backend.Error](err); ok {
			a.failure.Store(failure)
		}
		return err
	})
	// After a failure, the report still shows the rows that were measured.
	if a.files != nil {
		if err := a.files.finish(a.out); err != nil {
			a.warnf("%v", err)
		}
	}
	if err != nil {
		return exitError{code, err}
	}
	return exitWith(code)
}

// expect notes the run that comes next.
func (a *alarm) expect(collective string, settings results.Settings, context results.Context) {
	a.unstarted.Store(&results.Run{Collective: collective, Settings: settings, Context: context})
}

func (a *alarm) progress() []int64 {
	if b := a.backend.Load(); b != nil {
		return (*b).Progress()
	}
	return nil
}

func (a *alarm) evidence() (e evidence) {
	failure := a.failure.Load()
	e.CallFailed, e.Excerpt = failure != nil, a.capture.Load().Excerpt()
	if s := a.seat.Load(); s != nil {
		e.CallFailed = e.CallFailed && s.driver != nil
		for local, r := range s.ranks {
			if failure == nil || len(failure.Ranks) == 0 || slices.Contains(failure.Ranks, local) {
				e.Ranks = append(e.Ranks, r)
			}
		}
	}
	return e
}

func (a *alarm) ended(f launcher.Failure) {
	if err := a.capture.Load().Close(a.evidence().keepsLog(f.Kind)); err != nil {
		a.warnf("%v", err)
	}
	if f.Reporting {
		return
	}
	a.endRecords(f, f.Headline)
	if f.OwnLog {
		a.say("the job failed: " + f.Headline)
	}
}

func (a *alarm) endRecords(f launcher.Failure, why string) {
	if a.out == nil {
		return
	}
	unstarted := a.unstarted.Load()
	if f.Code == exitUsage {
		unstarted = nil
	}
	if err := a.out.fail(unstarted, why); err != nil {
		a.warnf("%v", err)
	}
}

func (a *alarm) explain(f launcher.Failure) {
	text := explainFailure(f)
	if a.out != nil {
		a.out.progress.clear()
	}
	// The explanation goes first, because standard output may be blocked.
	a.say(text)
	headline, _, _ := strings.Cut(text, "\n")
	if a.hasTable && f.Code != exitUsage && a.out.unopened() {
		// Process 0, which has the table, is lost or never got that far. The exit code tells of the failure if this cannot.
		_, _ = fmt.Fprintf(a.stdout, "# Test NCCL failure: %s\n", headline)
	}
	a.endRecords(f, headline)
}

func (a *alarm) abort() {
	if b := a.backend.Load(); b != nil {
		(*b).Abort()
	}
}

// explainFailure joins what the launcher saw of a failed job to what NCCL's logs say.
func explainFailure(f launcher.Failure) string {
	var processes []nccllog.Process
	var logs []string
	callFailed := false
	for _, p := range f.Processes {
		var e evidence
		if json.Unmarshal(p.Evidence, &e) != nil {
			continue // it did not live to give any
		}
		known := nccllog.Process{Host: p.Host, Ranks: e.Ranks, Phase: p.Phase.String(), Excerpt: e.Excerpt}
		if known.Ranks == nil {
			for _, rank := range p.Ranks {
				known.Ranks = append(known.Ranks, results.Rank{Rank: rank, Device: -1})
			}
		}
		if e.CallFailed {
			// NCCL's own words, on the later lines, are in its log too.
			known.Err, _, _ = strings.Cut(p.Error, "\n")
		}
		if !e.keepsLog(f.Kind) {
			known.Excerpt.Log = ""
		} else if e.Excerpt.Log != "" {
			logs = append(logs, p.Host+":"+e.Excerpt.Log)
		}
		if processes = append(processes, known); p.Index == f.Cause {
			callFailed = e.CallFailed
			processes = append([]nccllog.Process{known}, processes[:len(processes)-1]...)
		}
	}
	explanation := nccllog.Explain(processes)
	switch {
	case explanation == nil || explanation.Echo && f.Kind != launcher.Error || f.Kind == launcher.Signal || f.Code == exitUsage:
	case f.Kind == launcher.Error && callFailed:
		return explanation.String()
	case f.Kind != launcher.Error:
		return f.Text + "\nNCCL's logs add that " + explanation.String()
	}
	if logs != nil {
		return f.Text + "\nNCCL's logs: " + results.Abridge(logs, 4)
	}
	return f.Text
}

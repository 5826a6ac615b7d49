package run

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"ncclbench/bench"
	"ncclbench/bench/backend"
	"ncclbench/launcher"
	"ncclbench/ncclbind/capture"
	"ncclbench/results"
)

// stopTime is how long an aborted sweep gets to leave NCCL.
const stopTime = 2 * time.Second

// A failureHandler explains a job that fails, ends its records and releases its
// GPUs. It runs beside the work, which tells it of each thing that it acquires.
type failureHandler struct {
	Hooks
	out *Outputs
	// kernel is the file of --kernel, if any.
	kernel bench.KernelPath
	// unstarted is put on record if the job fails while no run is open.
	unstarted atomic.Pointer[results.Run]

	// Each of these is nil until the work has got that far.
	capture   atomic.Pointer[capture.Capture]
	placement atomic.Pointer[Placement]
	backend   atomic.Pointer[backend.Backend]
	// call is the backend's error, if that is what ended the work.
	call atomic.Pointer[backend.Error]
	// over is set once the job has failed.
	over atomic.Bool
}

func (h *failureHandler) hooks() launcher.Hooks {
	return launcher.Hooks{
		ExitCode: ExitCode,
		Progress: h.issued,
		Ended:    h.ended,
		Report:   h.report,
		Abort:    h.abort,
		Warn:     func(text string) { h.warn("%s", text) },
		Evidence: func() json.RawMessage {
			encoded, _ := json.Marshal(h.evidence()) // plain data, which always encodes
			return encoded
		},
	}
}

// noteFailedCall takes the error with which the work has ended, and keeps it if it came from the backend.
func (h *failureHandler) noteFailedCall(err error) {
	if call, ok := errors.AsType[*backend.Error](err); ok {
		h.call.Store(call)
	}
}

// expect notes the run that comes next, with as much of its context as is known.
func (h *failureHandler) expect(run *results.Run, context results.Context) {
	run.Context = context
	h.unstarted.Store(run)
}

// adopt takes charge of a backend. One that comes after the failure is aborted at once.
func (h *failureHandler) adopt(b backend.Backend) {
	h.backend.Store(&b)
	if h.over.Load() {
		b.Abort()
	}
}

// issued counts the operations that each local rank has issued in its current batch, which shows who is behind.
func (h *failureHandler) issued() []int64 {
	if b := h.backend.Load(); b != nil {
		return (*b).Progress()
	}
	return nil
}

// evidence is what this process can tell of the failure.
func (h *failureHandler) evidence() evidence {
	call := h.call.Load()
	e := evidence{CallFailed: call != nil, Excerpt: h.capture.Load().Excerpt()}
	at := h.placement.Load()
	if at == nil {
		return e
	}
	if at.driver == nil {
		e.CallFailed = false // the CPU backend's errors are not CUDA's or NCCL's
	}
	for local, rank := range at.Ranks {
		if call == nil || len(call.Ranks) == 0 || slices.Contains(call.Ranks, local) {
			e.Ranks = append(e.Ranks, rank)
		}
	}
	return e
}

// ended is called in every process of a failed job. The process that reports announces the failure later, in report.
func (h *failureHandler) ended(f launcher.Failure) {
	if err := h.capture.Load().Close(h.evidence().keepsLog(f.Kind)); err != nil {
		h.warn("%v", err)
	}
	if !f.Reporting {
		h.announce(f)
	}
}

// report adds what NCCL's logs say to the launcher's account of a failure, in the one process that tells the user.
func (h *failureHandler) report(f launcher.Failure) {
	f.Text = results.MaskSecrets(cmp.Or(explainKernelFailure(f, h.kernel), explainFailure(f)))
	f.Headline, _, _ = strings.Cut(f.Text, "\n")
	h.announce(f)
}

// announce tells the Failed hook, and puts the failure on record. The hook comes first, because the outputs may be
// blocked.
func (h *failureHandler) announce(f launcher.Failure) {
	if h.Failed != nil {
		h.Failed(f)
	}
	unstarted := h.unstarted.Load()
	if f.Code == ExitUsage {
		unstarted = nil // a refusal is no run
	}
	// Closing cannot wait for the job's end: a launcher kills all once one process has exited.
	if err := errors.Join(h.out.Fail(unstarted, f.Headline), h.out.Close()); err != nil {
		h.warn("%v", err)
	}
}

// abort stops operations that will never finish, on the backend that there is or that is still to come.
func (h *failureHandler) abort() {
	h.over.Store(true)
	if b := h.backend.Load(); b != nil {
		(*b).Abort()
	}
}

// release frees what failed work holds, once it has returned, for a process that goes on.
func (h *failureHandler) release(returned <-chan struct{}) error {
	select {
	case <-returned:
	case <-time.After(stopTime):
		stuck := errors.New("a thread is still inside the driver or NCCL, and keeps its GPU memory")
		return errors.Join(stuck, h.capture.Load().Close(false))
	}
	err := h.capture.Load().Close(false)
	if b := h.backend.Load(); b != nil {
		(*b).Abort() // the first may have found the ranks in use
		err = errors.Join(err, (*b).Close())
	}
	return err
}

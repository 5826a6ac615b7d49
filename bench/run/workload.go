package run

import (
	"cmp"
	"errors"

	"ncclbench/bench"
)

// errNeedsWorkers refuses what only a bench.Rehearsal in another process can give: NCCL sets its logging up once.
const errNeedsWorkers = bench.Refusal("ShowAlgo and Tuning need processes of their own\n" +
	"use \"ncclbench run --show-algo\"")

// Sweep measures what the Options say. It is Run with a bench.Sweep.
func (p *Process) Sweep() error {
	opts := &p.Options
	// The command learns the algorithms from a job of its own, and adds them through Annotate.
	if (opts.ShowAlgo || opts.Tuning) && opts.OnGPUs() && p.Index == 0 && opts.Annotate == nil {
		return errNeedsWorkers
	}
	return p.Run(bench.Sweep{})
}

// Expect names the workload under which a failure of the job goes on record from now on. Until it is called, that is
// a sweep. Call it before adding writers to the Outputs: another process may fail at any moment.
func (p *Process) Expect(w bench.Workload) {
	p.failures.expect(bench.Unstarted(w, &p.Options.Config), p.Options.BaseContext())
}

// Run sets a session up, runs a workload on it, and takes the session down. Every process calls it, and process 0
// sends the records to the Outputs. There a failed check is an Error with ExitCheckFailed.
func (p *Process) Run(w bench.Workload) error {
	p.Expect(w)
	layout := bench.Layout{
		Groups:      p.Options.Split.Groups(p.Size),
		OneLoopback: p.OneLoopback,
		OnCPUs:      !p.Options.OnGPUs(),
		Host:        p.Host,
	}
	needs, err := bench.Prepare(w, &p.Options.Config, benchJob{p.Job}, layout)
	if err != nil {
		return err
	}
	o := &observer{process: p, workload: w, needs: needs}
	layout.KernelRead = o.kernelRead
	session, err := p.setUp(o, layout)
	if err != nil {
		return err
	}
	o.awaitTelemetry()
	err = session.Run(w, o, &recorder{process: p, observer: o})
	failedCheck, checkFailed := errors.AsType[bench.FailedCheck](err)
	if err != nil && !checkFailed {
		return err
	}
	if err := cmp.Or(session.Close(), o.capture.Close(false)); err != nil {
		return err
	}
	if checkFailed {
		return &Error{Code: ExitCheckFailed, Err: failedCheck}
	}
	return nil
}

package run

import (
	"cmp"

	"ncclbench/bench"
	"ncclbench/launcher"
	"ncclbench/ncclbind/capture"
)

// A Process is this process's part in a job.
type Process struct {
	*launcher.Job
	Options Options
	// Outputs is where process 0 sends the records. It starts with no writers.
	Outputs *Outputs

	// logMode says how NCCL's log is captured, unless the workload needs more of it.
	logMode  capture.Mode
	failures *failureHandler
}

// Launch joins the job that a launcher or opts.Job describes, and calls work in each of its processes, under
// deadlines. work adds writers to out on process 0, and then calls Process.Sweep or Process.Run. Launch closes out.
//
// If the job fails, Launch tells the Failed hook, ends the open run with the failure, and returns without waiting for
// work, so the program must exit. Its error has the job's ExitCode, and a text only if no hook has been told of it.
func Launch(opts Options, out *Outputs, work func(*Process) error) error {
	if out == nil || work == nil {
		return bench.Refusal("Launch needs an Outputs and a function to call")
	}
	if err := opts.check(); err != nil {
		return err
	}
	p := newProcess(opts, out)
	code, err := launcher.Run(p.Options.Job, p.failures.hooks(), p.inJob(work))
	if closeErr := out.Close(); closeErr != nil {
		opts.warn("%v", closeErr)
		code = cmp.Or(code, ExitEnvironment)
	}
	if code == ExitOK && err == nil {
		return nil
	}
	return &Error{Code: code, Err: err}
}

func newProcess(opts Options, out *Outputs) *Process {
	opts.Job.RanksPerProcess = opts.Ranks()
	failures := &failureHandler{Hooks: opts.Hooks, out: out, kernel: opts.KernelFile}
	p := &Process{Options: opts, Outputs: out, failures: failures}
	p.Expect(bench.Sweep{})
	return p
}

// inJob gives work as a launcher calls it, once the job has formed.
func (p *Process) inJob(work func(*Process) error) func(*launcher.Job) error {
	return func(job *launcher.Job) error {
		p.Job = job
		err := work(p)
		p.failures.noteFailedCall(err)
		return err
	}
}

// Writing enters the phase in which results are written. It has no deadline: a pager may take its time.
func (p *Process) Writing() {
	p.Enter(launcher.Phase{Kind: launcher.Unbounded, Name: "the writing of results"})
}

// Conclude takes a workload's error. If the workload ran to its end, whether or not its checks held, process 0 closes
// the Outputs. An error in closing them then replaces err, since the results are lost.
func (p *Process) Conclude(err error) error {
	ranToEnd := err == nil || ExitCode(err) == ExitCheckFailed
	if p.Index != 0 || !ranToEnd {
		return err
	}
	p.Writing()
	return cmp.Or(p.Outputs.Close(), err)
}

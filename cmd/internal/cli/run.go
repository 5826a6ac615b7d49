package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"ncclbench/bench"
	"ncclbench/launcher"
	"ncclbench/ncclbind/gpuinfo"
	"ncclbench/ncclbind/nccllog"
	"ncclbench/results/store"
	"ncclbench/results/table"
	"ncclbench/results/testsjson"
)

const ncclUsage = "the NCCL to load: the `path` of a library, or of a prefix or Python environment"

func runCommand() command {
	return command{
		name:    "run",
		args:    "COLLECTIVES",
		summary: "Time and validate collectives over a range of sizes",
		words:   collectiveWords(),
		examples: []string{
			"ncclbench run allreduce -b 8 -e 128M -f 2 -g 2",
			"ncclbench run allgather,reducescatter --sizes 4K,25M -d bfloat16 --procs gpus",
			"ncclbench run all -b 1K -e 1G -f 4 -g 8 --save today.jsonl --report today.html",
			"mpirun -np 16 -N 8 all_reduce_perf -b 8 -e 8G -f 2 --min-busbw 400@8G",
		},
		declare: func(fs *pflag.FlagSet) action {
			r := &runner{}
			sweep := declareSweepFlags(fs)
			group(fs, "Output", func() {
				r.files.declare(fs)
				fs.StringVarP(&r.jsonPath, "output_file", "J", "", "write nccl-tests' JSON to `FILE`")
			})
			r.flags = declareJobFlags(fs, ncclUsage)
			fs.BoolVar(&r.worker, "worker", false, "send the records to file 3, and print no table")
			fs.Lookup("worker").Hidden = true
			allowAbbreviations(fs)
			return func(c console, args []string) (err error) {
				if err := r.flags.settle(1); err != nil {
					return err
				}
				if r.config, err = sweep.config(args, r.flags); err != nil {
					return err
				}
				r.console, r.collectives, r.out.progress = c, args[0], newProgressLine(c.stderr)
				return r.run()
			}
		},
	}
}

// programWords returns the command that one of nccl-tests' names stands for, or nothing.
func programWords(program string) []string {
	name, isTest := strings.CutSuffix(strings.TrimSuffix(filepath.Base(program), "_mpi"), "_perf")
	if !isTest {
		return nil
	}
	return []string{"run", name}
}

// A runner is one process's part in the run command.
type runner struct {
	console
	flags       *jobFlags
	config      bench.Config
	collectives string
	files       fileFlags
	jsonPath    string
	worker      bool

	out   outputs
	alarm alarm
}

func (r *runner) run() error {
	r.alarm.console, r.alarm.out, r.alarm.files = r.console, &r.out, &r.files
	r.alarm.hasTable = !r.worker
	r.alarm.expect(r.config.Collectives[0].Name, r.config.Settings, baseContext(r.flags))
	return r.alarm.run(r.flags.options, func(job *launcher.Job) error {
		if !r.flags.onGPUs() {
			return r.work(job)
		}
		return onMainThread(func() error { return r.work(job) })
	})
}

// openOutputs runs on process 0 before anything is measured, so that a bad path costs no time.
func (r *runner) openOutputs() error {
	if r.worker {
		r.out.add(store.NewWriter(os.NewFile(recordsFile, "records")))
		return nil
	}
	r.out.add(table.New(r.stdout))
	if r.jsonPath != "" {
		w, err := testsjson.Create(r.jsonPath, func(name string) error {
			_, err := fmt.Fprintf(r.stdout, "# Writing JSON output to %s\n", name)
			return err
		})
		if err != nil {
			return usagef("-J: %w\nchoose a path that can be written", err)
		}
		r.out.add(w)
	}
	return r.files.open(&r.out)
}

func (r *runner) work(job *launcher.Job) error {
	if job.Index == 0 {
		if err := r.openOutputs(); err != nil {
			return err
		}
	}
	o := &observer{runner: r, job: job}
	if r.flags.onGPUs() {
		gpuinfo.Start()
	}
	if err := o.rehearse(); err != nil {
		return err
	}
	session, err := r.setUp(job, o)
	if refusal, ok := errors.AsType[bench.Refusal](err); ok {
		return usagef("%w", refusal)
	}
	if err != nil {
		return err
	}
	o.awaitGPUs()
	passed, err := session.Run(o, o)
	if err != nil {
		return err
	}
	if err := cmp.Or(session.Close(), o.capture.Close(false)); err != nil || job.Index != 0 {
		return err
	}
	job.Enter(writingResults)
	if err := r.files.finish(&r.out); err != nil || passed {
		return err
	}
	return exitError{exitCheckFailed, errors.New(o.complaint)}
}

// setUp takes the process from its start to communicators and buffers.
func (r *runner) setUp(job *launcher.Job, o *observer) (session *bench.Session, err error) {
	f := r.flags
	if f.onGPUs() {
		mode := nccllog.Quiet
		if r.config.Rehearse {
			mode = nccllog.Tuning
		}
		if o.capture, err = nccllog.Start(mode, r.stdout); err != nil {
			r.warnf("NCCL's log cannot be captured on %s, so a failure will be harder to explain: %v", job.Host, err)
		}
		r.alarm.capture.Store(o.capture)
		defer o.capture.Follow()()
	}
	job.Enter(launcher.Phase{Name: "the loading of CUDA and NCCL"})
	if o.seat, err = takeSeat(job, f); err != nil {
		return nil, err
	}
	r.alarm.seat.Store(o.seat)
	environ := o.capture.Environ()
	if o.muster, err = o.seat.agree(job, f, fingerprint(r.config), environ); err != nil {
		return nil, err
	}
	if f.shareGPU && f.onGPUs() {
		if err := o.seat.shareGPU(job, o.muster.Neighbours); err != nil {
			return nil, err
		}
	}
	if err := o.survey(environ); err != nil {
		return nil, err
	}
	o.watchGPUs()
	o.Next(r.config.Collectives[0].Name)
	b := o.seat.openBackend()
	r.alarm.backend.Store(&b)
	return bench.Open(r.config, benchJob{job}, b, bench.Layout{Groups: f.split.Groups(job.Size), OneHost: job.Hosts == 1})
}

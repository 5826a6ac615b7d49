package cli

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"ncclbench/launcher"
	"ncclbench/launcher/doctor"
	"ncclbench/ncclbind"
	"ncclbench/ncclbind/gpuinfo"
	"ncclbench/results/store"
)

func doctorCommand() command {
	return command{
		name:    "doctor",
		summary: "Check the machines of a job for what makes NCCL fail or run slowly",
		examples: []string{
			"ncclbench doctor",
			"srun -N 16 --ntasks-per-node 8 ncclbench doctor --format json",
		},
		declare: func(fs *pflag.FlagSet) action {
			e := &examination{}
			group(fs, "Checks", func() {
				define(fs, &e.format, oneOf("format", "table", "json"), "format", "", "table", "the output's `format`: table or json")
				fs.BoolVar(&e.noProbe, "no-probe", false, "do not try a real all-reduce")
				suggest(fs, "format", "table", "json")
			})
			e.flags = declareJobFlags(fs, ncclUsage)
			return func(c console, args []string) error {
				if len(args) > 0 {
					return usagef("doctor takes no arguments, but got %q", args[0])
				}
				if e.console = c; e.flags.options.Procs == procsPerGPU && !launcher.Member() && e.flags.soleRank() {
					// That is the default, and counting here would make a missing driver an error instead of a finding.
					e.flags.options.Procs = 0
				}
				if err := e.flags.settle(1); err != nil {
					return err
				}
				return (&alarm{console: c}).run(e.flags.options, e.work)
			}
		},
	}
}

var probeSetting = regexp.MustCompile(`^NCCL_(\w+_(ENABLE|DISABLE)=[01]|SOCKET_IFNAME=lo)$`)

// An examination is one process's part in the doctor command.
type examination struct {
	console
	flags   *jobFlags
	format  string
	noProbe bool
	// spread is how many processes the probe starts from this one, where no job's
	// shape was given: one for each GPU. It is 0 where the probe mirrors the job.
	spread int
}

func (e *examination) work(job *launcher.Job) error {
	job.Enter(launcher.Phase{Name: "the checks"})
	given, gpus := e.look(job)
	shape := jobShape(job, e.flags)
	if job.Size == 1 && e.flags.soleRank() {
		e.spread = max(1, gpus)
		shape.Ranks, shape.RanksPerHost = e.spread, e.spread
	}
	// Process 0 examines, and then leads the others through the probe's trials.
	var facts []doctor.Facts
	err := launcher.Gather(job, doctor.Gather(given, doctor.Options{Root: "/", Environ: os.Environ()}), func(all []doctor.Facts) error {
		facts = all
		return nil
	})
	for more := job.Index != 0; more && err == nil; {
		_, more, err = e.trial(job, nil)
	}
	if err != nil || job.Index != 0 {
		return err
	}
	report := doctor.Examine(shape, facts...)
	if !e.noProbe {
		report.Findings = append(report.Findings, doctor.Probe(context.Background(), shape, facts, func(_ context.Context, settings []string) (o doctor.Outcome) {
			if err == nil {
				o, _, err = e.trial(job, &settings)
			}
			return o
		}))
	}
	if err == nil {
		_, _, err = e.trial(job, nil)
	}
	if err != nil {
		return err
	}
	job.Enter(writingResults)
	write := writeFindingsTable
	if e.format == "json" {
		write = writeFindingsJSON
	}
	if err := write(e.stdout, report); err != nil || !report.Failed() {
		return err
	}
	return exitWith(exitCheckFailed)
}

// look asks the driver, the NCCLs and NVML what they know, and counts the GPUs.
func (e *examination) look(job *launcher.Job) (given doctor.Given, gpus int) {
	gpuinfo.Start()
	given.Host = job.Host
	firstLine := func(err error) string { return strings.SplitN(err.Error(), "\n", 2)[0] }
	if driver, err := ncclbind.OpenDriver(); err != nil {
		given.CUDAError = firstLine(err)
	} else {
		given.CUDA, gpus = int(driver.CUDA), len(driver.Devices)
	}
	found := ncclbind.Installations(e.flags.library())
	for i, lib := range found {
		if lib.Err == nil {
			given.Libraries = append(given.Libraries, doctor.Library{Path: lib.Path, From: lib.Source, Version: lib.Version, Loaded: i == 0})
		} else if i == 0 {
			given.LibraryError = lib.Source + ": " + lib.Err.Error()
		}
	}
	if len(found) == 0 {
		given.LibraryError = "none is in NCCL_HOME, on the loader's path, or in the active conda or Python environment"
	}
	ctx, cancel := context.WithTimeout(context.Background(), nvmlPatience)
	defer cancel()
	given.GPUs = gpuinfo.Read(ctx)
	return given, gpus
}

// trial runs the probe's all-reduce on all processes, with process 0's settings.
// If those are nil there are no more trials, and more is false.
func (e *examination) trial(job *launcher.Job, settings *[]string) (o doctor.Outcome, more bool, err error) {
	if settings != nil && *settings == nil {
		settings = &[]string{}
	}
	settings, err = launcher.Exchange(job, 0, func([]int) (*[]string, error) { return settings, nil })
	if err != nil || settings == nil {
		return o, false, err
	}
	// A variable could name a library to load, which nothing from another process may.
	if i := slices.IndexFunc(*settings, func(s string) bool { return !probeSetting.MatchString(s) }); i >= 0 {
		return o, false, fmt.Errorf("the probe may not set %q", (*settings)[i])
	}
	args := append(passOn(e.flags.fs, "format", "no-probe"), "--sizes=8,1M", "--iters=2", "--no-telemetry", "allreduce")
	if !e.flags.fs.Changed("timeout") {
		args = append(args, fmt.Sprint("--timeout=", 30+job.Size/4))
	}
	var records store.Collector
	env := slices.Concat(*settings, plainJob)
	if e.spread > 0 {
		env = append(env, "NCCL_TESTS_DEVICE=")
	}
	workers := []*worker{mirror(job, args, env, &records)}
	for i := 1; i < e.spread; i++ {
		workers[0].Size = e.spread
		workers = append(workers, &worker{Task: launcher.Task{Index: i, Size: e.spread, Args: args, Env: env}})
	}
	ended, err := runAsOne(job, nil, workers...)
	o = doctor.Outcome{Passed: ended.Code == exitOK, Hung: ended.Kind == launcher.Deadline, Explanation: ended.Text}
	if o.Passed && len(records.Runs) > 0 {
		c := records.Runs[0].Context
		switch o.Explanation = fmt.Sprintf("%d ranks", c.RankCount); {
		case !e.flags.onGPUs():
			o.Explanation += " of the CPU backend, which does not test NCCL"
		case c.RankCount == 1:
			o.Explanation = "1 rank, which NCCL only copies"
		case len(c.Transports) > 0:
			o.Explanation += " over " + strings.Join(c.Transports, ", ")
		}
	}
	return o, true, err
}

package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"ncclbench/launcher"
	"ncclbench/launcher/doctor"
	"ncclbench/launcher/fabric"
	"ncclbench/ncclbind/gpuinfo"
	"ncclbench/ncclbind/nccllog"
	"ncclbench/results"
)

// nvmlPatience bounds the wait for NVML, which a sick GPU can block for good.
const nvmlPatience = 10 * time.Second

// An observer adds to a sweep's records what the sweep cannot know: where it
// runs, what NCCL chose and how the GPUs fared. The records pass through it on
// their way to the outputs.
type observer struct {
	*runner
	job     *launcher.Job
	seat    *seat
	muster  muster
	capture *nccllog.Capture
	monitor *gpuinfo.Monitor
	// noTelemetry says why the monitor gives none.
	noTelemetry string

	// The rest matters on process 0.
	context results.Context
	notes   []string
	links   *fabric.Map
	// algos is filled by the rehearsal. In the rehearsal itself, algo is the current row's.
	algos      map[algoKey]*results.Algo
	algo       *results.Algo
	collective string
	// complaint tells of the first check that failed.
	complaint string
}

// warn puts a warning on standard error now, and on record with every run.
func (o *observer) warn(warning string) {
	if !o.worker {
		o.warnf("%s", warning)
	}
	o.notes = append(o.notes, strings.ReplaceAll(warning, "\n", "; "))
}

// survey completes the context before NCCL starts, and makes doctor's cheap checks.
func (o *observer) survey(environ []string) error {
	f, c := o.flags, &o.context
	*c = o.seat.context(o.job, f, o.muster)
	// The process's own environment now has the capture's settings in place of the user's.
	c.Env = results.FilterEnv(o.capture.Environ())
	for _, warning := range o.muster.warnings {
		o.warn(warning)
	}
	if f.fs.Changed("device_cta_count") {
		o.notes = append(o.notes, "-V applies only to the kernels of -D, so it has no effect.")
	}
	if !f.onGPUs() {
		for _, name := range []string{"nccl", "share-gpu", "show-algo"} {
			if f.fs.Changed(name) {
				o.notes = append(o.notes, "--"+name+" has no effect on the CPU backend.")
			}
		}
		return nil
	}
	type findings struct {
		Problems []doctor.Finding
		Node     fabric.Node
	}
	facts := o.seat.quickFacts(o.job, environ)
	shape := jobShape(o.job, f)
	for _, collective := range o.config.Collectives {
		shape.Collectives = append(shape.Collectives, collective.Name)
	}
	c.Driver = facts.GPUs.Driver
	return launcher.Gather(o.job, findings{doctor.Preflight(shape, facts), fabric.Describe(facts)}, func(all []findings) error {
		var problems []doctor.Finding
		var nodes []fabric.Node
		for _, one := range all {
			problems, nodes = append(problems, one.Problems...), append(nodes, one.Node)
		}
		for _, problem := range doctor.Merge(problems) {
			o.warn(problem.String())
		}
		o.links = new(fabric.New(nodes))
		return nil
	})
}

// watchGPUs starts the telemetry. Its first readings overlap the set-up.
func (o *observer) watchGPUs() {
	if o.flags.onGPUs() && !o.flags.noTelemetry && !o.config.Rehearse {
		o.monitor = gpuinfo.Watch(o.seat.ranks, o.muster.Neighbours)
	}
}

// awaitGPUs waits for those readings. It precedes the warm-up, whose effect a sleep would undo.
func (o *observer) awaitGPUs() {
	o.job.Enter(launcher.Phase{Name: "the first reading of telemetry"})
	if o.monitor == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), nvmlPatience)
	defer cancel()
	if err := o.monitor.Ready(ctx); err != nil {
		o.noTelemetry = fmt.Sprintf("There is no telemetry on %s: %v.", o.job.Host, err)
	}
}

// Next implements bench.Observer.
func (o *observer) Next(collective string) {
	o.collective = collective
	o.alarm.expect(collective, o.config.Settings, o.context)
}

// Describe implements bench.Observer.
func (o *observer) Describe(run *results.Run) error {
	type local struct {
		Choices     nccllog.Choices
		NoTelemetry string
	}
	mine := local{o.capture.Choices(), o.noTelemetry}
	return launcher.Gather(o.job, mine, func(all []local) error {
		var choices []nccllog.Choices
		for _, one := range all {
			choices = append(choices, one.Choices)
		}
		c := o.context
		c.SetupUs, c.Injected = run.Context.SetupUs, run.Context.Injected
		if o.links != nil {
			c.Ceiling = new(o.links.Ceiling(run.Collective, c.Ranks))
		}
		var slowdowns []string
		// Ranks that share a GPU are made to use sockets, and no speed is expected of them.
		if c.Transports, slowdowns = nccllog.Merge(choices); c.SharedGPU {
			slowdowns = nil
		}
		run.Context, run.Notes = c, slices.Concat(run.Notes, o.notes, slowdowns)
		if i := slices.IndexFunc(all, func(l local) bool { return l.NoTelemetry != "" }); i >= 0 {
			run.Notes = append(run.Notes, all[i].NoTelemetry)
		}
		if run.Program = run.Collective + "_perf"; programWords(os.Args[0]) != nil {
			run.Program = filepath.Base(os.Args[0])
		}
		return nil
	})
}

// Measured implements bench.Observer.
func (o *observer) Measured(last bool) (telemetry []results.Telemetry, err error) {
	if o.config.Rehearse {
		o.algo = o.capture.Algo()
	}
	if o.monitor != nil {
		telemetry = o.monitor.Sample(last)
	}
	return telemetry, o.capture.Relay()
}

// Advanced implements bench.Observer.
func (o *observer) Advanced(collective string, share float64, left time.Duration) {
	if o.job.Index == 0 && !o.worker {
		o.out.progress.show(collective, share, left)
	}
}

func (o *observer) Begin(run *results.Run) error {
	o.job.Enter(writingResults)
	return o.out.Begin(run)
}

func (o *observer) Row(row results.Row) error {
	if row.Algo = o.algo; o.algos != nil {
		row.Algo = o.algos[keyOf(o.collective, row)]
	}
	for placement, m := range row.Placements {
		if o.complaint == "" && len(m.Mismatches) > 0 {
			wrong := m.Mismatches[0]
			r := o.context.Ranks[wrong.Rank]
			o.complaint = fmt.Sprintf("rank %d on %s (GPU %d) has wrong data after %s of %s, %s %s, %s\nelement %d of its %s should be %s, and is %s\n"+
				"\"ncclbench locate\" tests the GPUs in pairs, and \"ncclbench doctor\" checks the machine",
				r.Rank, r.Host, r.Device, o.collective, results.Bytes(row.Size), row.Type, row.Op, placement, wrong.Index, wrong.Region, wrong.Want, wrong.Got)
		}
	}
	o.job.Enter(writingResults)
	return o.out.Row(row)
}

func (o *observer) End(end results.End) error {
	for _, l := range end.Limits {
		if o.complaint == "" && !l.Held {
			o.complaint = fmt.Sprintf("%s missed %s: %s", o.collective, l.Rule, l.Worst)
		}
	}
	if o.complaint == "" && end.BelowFloor() {
		o.complaint = fmt.Sprintf("%s averaged %.4g GB/s of bus bandwidth, under 90%% of NCCL_TESTS_MIN_BW=%g", o.collective, end.AvgBusBW, end.MinAvgBusBW)
	}
	o.job.Enter(writingResults)
	return o.out.End(end)
}

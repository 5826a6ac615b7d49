package run

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"ncclbench/bench"
	"ncclbench/launcher"
	"ncclbench/ncclbind/capture"
	"ncclbench/ncclbind/gpuinfo"
	"ncclbench/results"
	"ncclbench/results/nccllog"
	"ncclbench/results/units"
)

// An observer tells a workload what it cannot know: where it runs, what NCCL chose, and how the GPUs and NICs fared.
// It implements bench.Observer.
type observer struct {
	process   *Process
	workload  bench.Workload
	needs     bench.Needs
	placement *Placement
	// Each of these is nil where there is nothing to watch.
	capture *capture.Capture
	monitor *gpuinfo.Monitor
	nics    *nicWatch

	// kernel names the user's kernel with its digest, once the file has been read.
	kernel string
	// noTelemetry says why the monitor gives none.
	noTelemetry string
	// algo is NCCL's choice for the current row, if the workload needs the algorithms logged.
	algo *results.Algo
	// setUps are those in NCCL's log that no rank has asked for yet.
	setUps []nccllog.SetUp
}

// awaitTelemetry waits for the first readings. It precedes the warm-up, whose effect a sleep would undo.
func (o *observer) awaitTelemetry() {
	o.process.Enter(launcher.Phase{Name: "the first reading of telemetry"})
	if o.monitor == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), nvmlPatience)
	defer cancel()
	if err := o.monitor.Ready(ctx); err != nil {
		o.noTelemetry = fmt.Sprintf("There is no telemetry on %s: %v.", o.process.Host, err)
	}
}

func (o *observer) Next(collective string) {
	run := bench.Unstarted(o.workload, &o.process.Options.Config)
	run.Collective = collective
	run.Settings.Kernel = cmp.Or(o.kernel, run.Settings.Kernel)
	o.process.failures.expect(run, o.placement.Context)
}

// kernelRead has a failure go on record under the kernel's digest from now on.
func (o *observer) kernelRead(kernel string) {
	o.kernel = kernel
	o.Next(o.workload.Name(&o.process.Options.Config))
}

// An observation is what one process knows of a run that begins.
type observation struct {
	Choices nccllog.Choices
	// TelemetryGap says what cannot be read on the process's host, or is empty.
	TelemetryGap string
}

func (o *observer) Describe(run *results.Run) error {
	const mostNICsNamed = 8
	gap := o.noTelemetry
	if unread := o.nics.restart(); unread != nil {
		names := units.Abridge(unread, mostNICsNamed)
		gap = strings.TrimSpace(fmt.Sprintf("%s The traffic of %s on %s cannot be read.", gap, names, o.process.Host))
	}
	mine := observation{Choices: o.capture.Choices(), TelemetryGap: gap}
	return launcher.Gather(o.process.Job, mine, func(all []observation) error {
		o.complete(run, all)
		return nil
	})
}

// complete gives a run its context and the notes on its surroundings, on process 0.
func (o *observer) complete(run *results.Run, all []observation) {
	opts := &o.process.Options
	var choices []nccllog.Choices
	var firstGap string
	for _, one := range all {
		choices = append(choices, one.Choices)
		firstGap = cmp.Or(firstGap, one.TelemetryGap)
	}
	transports, slowdowns := nccllog.Merge(choices)

	context := o.placement.Context
	context.SetupUs = run.Context.SetupUs
	context.Injected = run.Context.Injected
	context.Transports = transports
	context.Channels = choices[0].Channels
	// A workload that steers NCCL is its own tuner, which is no fact about the user's set-up.
	if !o.needs.Steering {
		context.Tuner = choices[0].Tuner
	}
	// The links set a ceiling only for a run of one collective.
	_, isOfOneCollective := bench.Lookup(run.Collective)
	if o.placement.Links != nil && isOfOneCollective {
		context.Ceiling = new(o.placement.Links.Ceiling(run.Collective, context.Ranks))
	}
	run.Context = context

	// Only a run that is printed as one of nccl-tests' programs has a name to replace.
	if run.Program != "" && opts.Program != "" {
		run.Program = opts.Program
	}
	for _, warning := range o.placement.Warnings {
		run.Notes = append(run.Notes, strings.ReplaceAll(warning, "\n", "; "))
	}
	run.Notes = slices.Concat(run.Notes, opts.Notes, o.needs.Notes, slowdowns)
	if firstGap != "" {
		run.Notes = append(run.Notes, firstGap)
	}
}

// Measured also passes on what NCCL has logged since the last row, if the user has asked to see that.
func (o *observer) Measured(last bool) (telemetry []results.Telemetry, err error) {
	if o.needs.LogAlgorithms {
		o.algo = o.capture.Algo()
	}
	if o.monitor != nil {
		telemetry = o.monitor.Sample(last)
	}
	return o.nics.addTo(telemetry, last), o.capture.Relay()
}

func (o *observer) Advanced(what string, share float64, left time.Duration) {
	tell := o.process.Options.Progress
	if tell != nil && o.process.Index == 0 {
		tell(what, share, left)
	}
}

// SetUpPhases gives each entry of the log only once, so that every cycle gets its own.
func (o *observer) SetUpPhases(local, rank, ranks int) []results.Phase {
	o.setUps = append(o.setUps, o.capture.SetUps()...)
	i := slices.IndexFunc(o.setUps, func(s nccllog.SetUp) bool {
		return s.Rank == rank && s.Ranks == ranks && s.Device == o.placement.devices[local]
	})
	if i < 0 {
		return nil
	}
	phases := o.setUps[i].Phases
	o.setUps = slices.Delete(o.setUps, i, i+1)
	return phases
}

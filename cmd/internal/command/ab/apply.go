package ab

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"ncclbench/bench"
	"ncclbench/bench/comms"
	"ncclbench/bench/experiment/worker"
	"ncclbench/cmd/internal/flags"
)

// variableTopics are those of the settings in which variants may differ. They leave the same rows on the same ranks.
var variableTopics = []string{bench.TopicTiming, bench.TopicChecks, bench.TopicNCCL, bench.TopicTrying, comms.Topic}

func isEndless(c bench.Config) bool { return c.Cycles == 0 && c.DurationS == 0 }

// apply returns what the variant's workers are asked for: the common spec, changed by the variant's library, flags
// and variables. commonFlags names the flags of a sweep that the command itself was given.
func (v variant) apply(common worker.Spec, commonFlags []string) (worker.Spec, error) {
	spec := common
	spec.NCCL = v.Library
	var err error
	if lifeCycles, isComms := common.Workload.(*comms.Comms); isComms {
		err = v.applyLifeCycleFlags(&spec, *lifeCycles)
	} else {
		err = v.applySweepFlags(&spec, commonFlags)
	}
	if err != nil {
		return worker.Spec{}, err
	}
	if err := cmp.Or(flags.OverrideVariables(&spec.Options, v.Env), spec.Settle(), spec.CheckHardware()); err != nil {
		return worker.Spec{}, err
	}
	if isEndless(spec.Config) {
		return worker.Spec{}, errors.New("with -N 0 its first round would never end")
	}
	return spec, nil
}

func (v variant) applySweepFlags(spec *worker.Spec, commonFlags []string) error {
	cmd := &cobra.Command{}
	sweep := flags.DeclareSweep(cmd, &spec.Config)
	if err := v.parseFlags(cmd, spec); err != nil {
		return err
	}
	// The kernel that a variant chooses takes the place of the common one.
	switch changed := cmd.Flags().Changed; {
	case changed("device_implementation") && !changed("kernel"):
		spec.KernelFile = ""
	case changed("kernel") && !changed("device_implementation"):
		spec.Implementation = 0
	}
	if !spec.IsSweep() {
		return sweep.CheckForStep()
	}
	given := slices.Concat(commonFlags, sweep.Given())
	if slices.Contains(given, "duration") && slices.Contains(given, "run_cycles") {
		return errors.New("--duration replaces -N\ngive one of them")
	}
	return sweep.CheckKernel(commonFlags)
}

// applyLifeCycleFlags gives the spec a copy of the common life cycles, with the variant's flags.
func (v variant) applyLifeCycleFlags(spec *worker.Spec, lifeCycles comms.Comms) error {
	spec.Workload = &lifeCycles
	cmd := &cobra.Command{}
	flags.DeclareOwn(cmd, comms.Topic, &lifeCycles)
	if err := v.parseFlags(cmd, spec); err != nil {
		return err
	}
	spec.Notes = slices.Concat(spec.Notes, flags.IdleLifeCycleFlags(cmd, &lifeCycles))
	return lifeCycles.Check()
}

// parseFlags reads the variant's flags into the spec, and refuses those that cannot differ between variants.
// cmd has the flags of the spec's workload.
func (v variant) parseFlags(cmd *cobra.Command, spec *worker.Spec) error {
	// Declaring the job's flags puts their defaults into the options.
	before := spec.Options
	flags.DeclareJob(cmd, &spec.Options)
	spec.Options = before
	flags.AllowAbbreviations(cmd)
	if err := cmd.ParseFlags(v.Flags); err != nil {
		return flags.Hint(cmd, err)
	}
	if bind := cmd.Flags().Lookup("bind"); bind.Changed {
		spec.Bind = bind.Value.String() == "auto"
	}

	allowed := []string{"bind", "no-telemetry"}
	for _, s := range slices.Concat(spec.Table(), spec.Workload.Table()) {
		if slices.Contains(variableTopics, s.Topic) {
			allowed = append(allowed, s.Name)
		}
	}
	var refused []string
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if !slices.Contains(allowed, f.Name) {
			refused = append(refused, "--"+f.Name)
		}
	})
	refused = append(refused, cmd.Flags().Args()...)
	if len(refused) > 0 {
		return fmt.Errorf("%s cannot differ between variants\n"+
			"they may set the flags of timing, checks, CUDA and NCCL, and --bind and --inject", refused[0])
	}
	return nil
}

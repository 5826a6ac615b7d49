package burn

import (
	"fmt"

	"ncclbench/bench"
	"ncclbench/bench/backend"
	"ncclbench/results"
	"ncclbench/results/lists"
	"ncclbench/results/units"
)

// writeHead begins the burn's run, with what the mix holds and what it cannot cover. Every process calls it.
func (b *burner) writeHead() error {
	run := b.NewRun(results.KindBurn, results.BurnName)
	run.Start = b.tally.began
	run.Burn = b.record()
	if err := b.Observer.Describe(run); err != nil {
		return err
	}
	run.Notes = append(run.Notes, b.NotesOnKernels(run.Burn.Collectives...)...)
	run.Notes = append(run.Notes, b.gaps(run.Context)...)
	b.tally.ranks = run.Context.Ranks
	return bench.OnFirst(b.Job, func() error { return b.WriteHead(run) })
}

// record has all that is needed to run the same mix again.
func (b *burner) record() *results.Burn {
	record := &results.Burn{
		Seed:          b.options.Seed,
		Burst:         b.options.Burst,
		Repeatable:    b.options.Repeatable,
		ComparesRanks: b.mix.sharedSums != nil,
		DataOnly:      b.options.DataOnly,
		TooSmall:      b.mix.tooSmall,
		Overlap:       b.overlap,
	}
	if b.OnGPUs() {
		record.NoGraphs = b.mix.whyNoGraphs
	}
	if b.options.Command != "" {
		record.Command = fmt.Sprint(b.options.Command, " --seed=", b.options.Seed)
	}
	for _, request := range b.mix.all() {
		record.Collectives = lists.AppendNew(record.Collectives, request.Collective)
		record.Types = lists.AppendNew(record.Types, request.Type.Name)
		if request.Reduces {
			record.Ops = lists.AppendNew(record.Ops, request.Op.String())
		}
	}
	return record
}

// gaps has a note for each thing that this burn cannot cover.
func (b *burner) gaps(context results.Context) (notes []string) {
	notef := func(format string, args ...any) { notes = append(notes, fmt.Sprintf(format, args...)) }
	if b.Config.RequestedMaxBytes > 0 {
		notef("The largest size was lowered to %s, to fit in memory.", units.Bytes(b.Config.MaxBytes))
	}
	if b.FewestRanks() == 1 {
		notef("With one rank no data crosses a link, and NCCL runs none of its algorithms.")
	}
	if !b.OnGPUs() {
		return notes
	}
	if why := b.Lacks(backend.Steering); why != "" {
		notef("Only NCCL's default algorithm and protocol for each size are covered: %s.", why)
	} else if tuner := context.Env["NCCL_TUNER_PLUGIN"]; tuner != "" && b.Config.Kernel == "" {
		notef("NCCL_TUNER_PLUGIN=%s is not used: a burn chooses the algorithms itself.", tuner)
	}
	if b.mix.whyNoGraphs != "" {
		notef("No graph is covered: %s.", b.mix.whyNoGraphs)
	}
	if b.mix.whyNoGroups != "" {
		notef("No group is covered: %s.", b.mix.whyNoGroups)
	}
	return notes
}

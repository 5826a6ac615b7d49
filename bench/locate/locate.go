// Package locate finds the slow or faulty GPU, NIC, host, rail, switch or link of a job from tests of pairs.
//
// Run is the whole procedure on a real job. It has two halves. Search decides which pairs to test and whom to blame,
// and knows nothing of how a pair is tested, so that it can be simulated. A pairTester runs each pair as a job of
// workers, which may crash or hang.
package locate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"ncclbench/bench"
	"ncclbench/bench/run"
	"ncclbench/launcher"
	"ncclbench/launcher/topology"
	"ncclbench/results"
	"ncclbench/results/units"
)

// DefaultThreshold is how many percent below its peers a suspect must be.
const DefaultThreshold = 10

// The default sizes of a pair's all-reduce, in bytes.
const (
	defaultSize       = 64 << 20
	defaultSizeOnCPUs = 4 << 20
)

// Options shape a search. The zero value suits any job.
type Options struct {
	// By is ByGPU, ByNode, ByRail or ByAll, or empty for what suits the job.
	By string
	// Size is the bytes of each pair's all-reduce, or 0 for the default.
	Size int64
	// Exhaustive tests every pair, however large the job.
	Exhaustive bool
	// Threshold is in percent, below 100. Zero means DefaultThreshold.
	Threshold float64
	// Topology, if set on process 0, tells the switches in place of Slurm's variables.
	Topology *topology.Map
	// AgainstNoise is the advice where tests vary too much. If it is empty, the advice names the flags of locate.
	AgainstNoise string
	// OnRound, if set, is called on process 0 before each round of pairs. Rounds count from 1.
	OnRound func(round int)
}

// Run tests pairs of the job's ranks, but for those of hosts that the job has set aside. Every process calls it.
// Process 0 sends a row for each test to the Outputs, which stay open, and gets the whole run, whose End has the
// suspects. A suspect is no error, and neither is a worker that hangs or dies, or a host that the job goes on without.
// Hosts and Exclude say what the run means for each host.
func Run(p *run.Process, options Options) (*results.Run, error) {
	if !p.Options.OnGPUs() {
		options.Size = cmp.Or(options.Size, defaultSizeOnCPUs)
	}
	options.Size = cmp.Or(options.Size, defaultSize)
	placement, err := p.Place(map[string]string{
		"--size":             units.Bytes(options.Size),
		"--inject":           p.Options.Inject.String(),
		"ranks in a process": fmt.Sprint(p.Options.Ranks()),
	})
	if err != nil {
		return nil, err
	}
	positions, err := p.Positions(placement, options.Topology)
	if err != nil {
		return nil, err
	}
	layout, err := layOut(p, placement, positions, options)
	if err != nil {
		return nil, err
	}
	tester := &pairTester{process: p, placement: placement, options: options}
	if p.Index != 0 {
		return nil, tester.follow()
	}

	record := newRecord(&p.Options, placement.Context, withAbsentHosts(layout, p.Absences()), options.Size)
	tester.record = record
	if err := p.Outputs.Begin(record); err != nil {
		return nil, err
	}
	found, err := tester.search(layout)
	if _, allFailed := errors.AsType[AllFailedError](err); allFailed {
		return nil, cmp.Or(tester.dismiss(), err)
	}
	if err != nil {
		return nil, err
	}
	if err := tester.dismiss(); err != nil {
		return nil, err
	}
	p.Writing()
	end := results.End{Time: time.Now(), Suspects: found.Suspects, Coverage: &found.Coverage, Notes: found.Notes}
	whole := *record // the writers may still hold the record
	whole.Rows = tester.rows
	whole.End = &end
	return &whole, p.Outputs.End(end)
}

// layOut passes on all processes' warnings, and gives process 0 the members to test.
func layOut(p *run.Process, placement *run.Placement, positions map[int]results.Position, options Options) (
	layout *Layout, err error,
) {
	// An error in an exchange is the whole job's, rather than process 0's.
	err = launcher.Gather(p.Job, placement.Warnings, func(all [][]string) (err error) {
		warnings := slices.Compact(slices.Sorted(slices.Values(slices.Concat(all...))))
		for _, warning := range warnings {
			if p.Options.Warn != nil {
				p.Options.Warn(warning)
			}
		}
		ranks := placement.Context.Ranks
		lastRank := p.Size*p.Options.Ranks() - 1
		if fault := p.Options.Inject; fault.Kind != "" && fault.Rank > lastRank {
			return bench.Refusef("--inject %v names no rank of this job, whose ranks are 0 to %d", fault, lastRank)
		}
		wiring := Wiring{Position: func(r results.Rank) results.Position { return positions[r.Rank] }}
		if links := placement.Links; links != nil {
			wiring.LocalLink = links.Link
			wiring.Ceiling = func(ranks []results.Rank) results.Ceiling {
				ranks = slices.Clone(ranks)
				for i := range ranks {
					ranks[i].Group = 0 // a pair is one communicator, however the job is split
				}
				return links.Ceiling(results.AllReduce.Name, ranks)
			}
		}
		layout, err = NewLayout(ranks, options.By, wiring)
		if absences := p.Absences(); err != nil && absences != nil {
			return &run.Error{Code: run.ExitLost, Err: fmt.Errorf("%v, and too few hosts are left to pair\n%s",
				launcher.MergeAbsences(absences)[0], absences[0].Advice())}
		}
		if err != nil {
			return bench.Refusal(err.Error())
		}
		return nil
	})
	return layout, err
}

// newRecord begins the run that holds the tests of all pairs.
func newRecord(job *run.Options, context results.Context, pairs *results.Pairs, size int64) *results.Run {
	context.Injected = job.Inject.String()
	record := &results.Run{
		Kind:       results.KindPairs,
		Collective: results.AllReduce.Name,
		Start:      time.Now(),
		Context:    context,
		Pairs:      pairs,
		Settings: results.Settings{
			Threads: job.Threads, GPUs: job.GPUs, MinBytes: size, MaxBytes: size,
			Warmup: 1, Iters: pairIterations, Aggregate: 1, Checks: 1, Average: results.AverageMean,
		},
	}
	if job.Split.String() != "" {
		record.Notes = append(record.Notes, "NCCL_TESTS_SPLIT has no effect on a search.")
	}
	isElsewhere := func(m results.Member) bool { return m.Host != pairs.Members[0].Host }
	if context.Env["NCCL_ALGO"] != "" && slices.ContainsFunc(pairs.Members, isElsewhere) {
		record.Notes = append(record.Notes, "NCCL_ALGO has no effect between hosts, where a search forces a ring.")
	}
	return record
}

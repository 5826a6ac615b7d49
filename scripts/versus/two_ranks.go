package main

import (
	"fmt"
	"slices"

	"ncclbench/results"
	"ncclbench/results/stats"
	"ncclbench/results/units"
)

// This file has the parts that run two ranks in one process.

// alternateOnTwo is alternate for one collective on two ranks of one process. A trial is a run for each set of flags.
func (c *contest) alternateOnTwo(n int, collective string, flagSets ...string) ([2][]trial, error) {
	// ncclbench would set these itself. Given to both suites, they hold whatever its defaults are.
	sharing := []string{"env", "NCCL_MULTI_RANK_GPU_ENABLE=1", "NCCL_MAX_CTAS=8"}
	var ours, theirs [][]string
	for _, flags := range flagSets {
		our := c.ourCommand(collective, flags+" -g 2")
		their := c.theirCommand(collective, flags+" -g 2")
		if c.shareGPU {
			our = slices.Concat(sharing, our, []string{"--share-gpu"})
			their = slices.Concat(sharing, their)
		}
		ours = append(ours, our)
		theirs = append(theirs, their)
	}
	return alternate(n,
		func() (trial, error) { return c.try(mustSucceed, ours...) },
		func() (trial, error) { return c.try(mustSucceed, theirs...) })
}

// twoRanks compares the reported times where NCCL's kernels really run, which on one rank they do not.
func (c *contest) twoRanks() ([]line, error) {
	const work = "reported time, 2 ranks"
	var all []cell
	var each []line
	for _, collective := range []string{"all_reduce", "alltoall"} {
		sides, err := c.alternateOnTwo(c.runs, collective, sweep)
		if err != nil {
			return nil, err
		}
		found, err := cells(sides)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", collective, err)
		}
		all = append(all, found...)
		each = append(each, reportedTime(work+", "+collective, found, 0, 0))
	}
	overall := reportedTime(work+", geometric mean", all, 0.98, 1.02)
	return slices.Concat([]line{overall}, each, bands(work, all, reportedTime)), nil
}

// kernels compares the built-in kernels of -D 1 and 2 with nccl-tests' own, at 1 KiB, 1 MiB and 64 MiB.
func (c *contest) kernels() (lines []line, err error) {
	var allReduces [][]cell
	for _, collective := range []string{"all_reduce", "alltoall"} {
		for _, number := range []int{1, 2} {
			found, err := c.kernelCells(collective, number)
			if err != nil {
				return lines, err
			}
			for _, one := range found {
				work := fmt.Sprintf("%s -D %d, %s", collective, number, units.Bytes(one.size))
				lines = append(lines, reportedTime(work, []cell{one}, 0, 1.05))
			}
			if collective == "all_reduce" {
				allReduces = append(allReduces, found)
			}
		}
	}
	for _, best := range fastest(allReduces) {
		lines = append(lines, reportedTime("best all-reduce kernel, "+units.Bytes(best.size), []cell{best}, 0, 1))
	}
	return lines, nil
}

// kernelCells times one kernel of both suites.
//
// With -D nccl-tests uses the same part of its buffers for every operation, where ncclbench moves on through them.
// So that the GPU's cache favours neither, 1 MiB and 64 MiB are each the largest size of a run, and fill its buffers.
func (c *contest) kernelCells(collective string, number int) ([]cell, error) {
	common := fmt.Sprintf(" -R 2 -D %d -N 9", number)
	sides, err := c.alternateOnTwo(c.longRuns, collective, "-b 1K -e 1M -f 1024 -n 200"+common, "-b 64M -e 64M"+common)
	if err != nil {
		return nil, err
	}
	for _, trials := range sides {
		for i := range trials {
			trials[i].rows = medianOfCycles(trials[i].rows)
		}
	}
	return cells(sides)
}

// fastest takes several kernels' cells of the same sizes, and keeps for each size and side the times of the kernel
// whose median is least.
func fastest(kernels [][]cell) []cell {
	best := slices.Clone(kernels[0])
	for _, kernel := range kernels[1:] {
		for i, one := range kernel {
			for side, times := range one.times {
				if stats.Median(times) < stats.Median(best[i].times[side]) {
					best[i].times[side] = times
				}
			}
		}
	}
	return best
}

// medianOfCycles leaves one row of each size, with the median of that size's out-of-place times.
func medianOfCycles(rows []results.Row) (merged []results.Row) {
	times := map[int64][]float64{}
	for _, row := range rows {
		if times[row.Size] == nil {
			merged = append(merged, row)
		}
		times[row.Size] = append(times[row.Size], row.OutOfPlace.TimeUs)
	}
	for i := range merged {
		merged[i].OutOfPlace.TimeUs = stats.Median(times[merged[i].Size])
	}
	return merged
}

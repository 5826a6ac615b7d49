package source

import (
	"fmt"
	"slices"

	"ncclbench/results/trace"
	"ncclbench/results/units"
)

// The ranks of a job that is still running, or was stopped, have not all made the same calls. The order of their
// operations is found from the end, so their traces are first cut back to a point that all have reached.

// cutToCommonEnd gives the ranks without their last calls, from the first that some member of its group has not made.
// isCut says that any was cut off. If less than half of a trace would be left, it gives the ranks whole, and an error
// that explains why they may not fit together. isRunning says that the job may have been running, whatever they show.
func cutToCommonEnd(whole []*trace.Rank, isRunning bool) (ranks []*trace.Rank, isCut bool, tooFarApart error) {
	isUnfinished := func(op trace.Op) bool { return op.State != trace.Completed }
	for _, r := range whole {
		ranks = append(ranks, new(*r))
		isRunning = isRunning || slices.ContainsFunc(r.Ops, isUnfinished)
	}
	// Cutting one group's calls off takes those of other groups with it.
	for cutUnshared(ranks) {
		isRunning = true
	}
	if isRunning {
		cutAtCollectiveOfAll(ranks)
	}
	for i, r := range ranks {
		kept, all := len(r.Ops), len(whole[i].Ops)
		if 2*kept < all {
			return whole, false, fmt.Errorf("the traces end far apart: the others reach only %d of rank %d's %s",
				kept, r.Rank, units.Count(all, "call"))
		}
		isCut = isCut || kept < all
	}
	return ranks, isCut, nil
}

// cutUnshared cuts each rank off at its first collective that another member lacks, and reports whether it cut any.
func cutUnshared(ranks []*trace.Rank) (isCut bool) {
	// shared has each group's last collective that all its members have, as far as their traces show.
	shared := map[*trace.Group]int64{}
	for _, r := range ranks {
		last := map[*trace.Group]int64{}
		for _, op := range r.Ops {
			if op.IsCollective() {
				last[op.Group] = op.Seq
			}
		}
		for group, seq := range last {
			if other, known := shared[group]; !known || seq < other {
				shared[group] = seq
			}
		}
	}
	isUnshared := func(op trace.Op) bool { return op.IsCollective() && op.Seq > shared[op.Group] }
	for _, r := range ranks {
		if first := slices.IndexFunc(r.Ops, isUnshared); first >= 0 {
			r.Ops = r.Ops[:first]
			isCut = true
		}
	}
	return isCut
}

// cutAtCollectiveOfAll ends each rank with its last collective of all ranks, if each has one near its end. Sends and
// receives have no numbers to compare, but none is left half made there.
func cutAtCollectiveOfAll(ranks []*trace.Rank) {
	isOfAll := func(op trace.Op) bool { return op.Synchronises() && len(op.Group.Ranks) == len(ranks) }
	var ends []int
	for _, r := range ranks {
		end := len(r.Ops)
		for end > 0 && !isOfAll(r.Ops[end-1]) {
			end--
		}
		if 3*end < 2*len(r.Ops) {
			return
		}
		ends = append(ends, end)
	}
	for i, r := range ranks {
		r.Ops = r.Ops[:ends[i]]
	}
}

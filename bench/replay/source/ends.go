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
// that explains why they may not fit together.
func cutToCommonEnd(whole []*trace.Rank, kind trace.Kind) (ranks []*trace.Rank, isCut bool, tooFarApart error) {
	isUnfinished := func(op trace.Op) bool { return op.State != trace.Completed }
	isRunning := kind == trace.Inspector // which does not show what is unfinished
	for _, r := range whole {
		ranks = append(ranks, new(*r))
		isRunning = isRunning || slices.ContainsFunc(r.Ops, isUnfinished)
	}
	// Cutting one group's calls off takes those of other groups with it.
	for cutUnshared(ranks) || kind == trace.Recording && cutUnpaired(ranks) {
		isRunning = true
	}
	if isRunning && kind != trace.Recording {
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
		// A recording also shows the communicators that a rank has not used yet.
		if r.Recorded != nil && r.FromStart {
			for _, m := range r.Recorded.Comms {
				last[m.Group], last[m.Replays] = 0, 0
			}
		}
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

// cutUnpaired cuts each rank of a recording off at its first send or receive whose other half is not made yet, and
// reports whether it cut any.
func cutUnpaired(ranks []*trace.Rank) (isCut bool) {
	type linkEnd struct {
		trace.Link
		verb string
	}
	last := map[linkEnd]int64{}
	isFromStart := map[int]bool{}
	for _, r := range ranks {
		isFromStart[r.Rank] = r.FromStart
		for _, op := range r.Ops {
			if op.IsPointToPoint() {
				end := linkEnd{op.Link(r.Rank), op.Verb}
				last[end] = max(last[end], op.Seq)
			}
		}
	}
	otherVerb := map[string]string{trace.Send: trace.Receive, trace.Receive: trace.Send}
	for _, r := range ranks {
		isUnpaired := func(op trace.Op) bool {
			if !op.IsPointToPoint() {
				return false
			}
			made, isKnown := last[linkEnd{op.Link(r.Rank), otherVerb[op.Verb]}]
			return op.Seq > made && (isKnown || isFromStart[op.PeerRank()])
		}
		if first := slices.IndexFunc(r.Ops, isUnpaired); first >= 0 {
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

// isMostlyBroken reports whether a rank has lost an operation in the second half of its trace. What repeats in the
// short stretch after the gap may be only a layer.
func isMostlyBroken(r *trace.Rank) bool { return 2*r.Unbroken > len(r.Ops) }

// cutToUnbroken gives the ranks from their last lost operation on. It refuses a rank that isMostlyBroken.
func cutToUnbroken(whole []*trace.Rank) ([]*trace.Rank, error) {
	var ranks []*trace.Rank
	for _, r := range whole {
		if isMostlyBroken(r) {
			return nil, fmt.Errorf("operations are missing from it: only rank %d's last %d of %s have no gap",
				r.Rank, len(r.Ops)-r.Unbroken, units.Count(len(r.Ops), "call"))
		}
		cut := *r
		cut.Ops = r.Ops[r.Unbroken:]
		cut.FromStart = r.FromStart && r.Unbroken == 0
		ranks = append(ranks, &cut)
	}
	return ranks, nil
}

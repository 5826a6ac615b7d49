package source

import (
	"cmp"
	"fmt"
	"slices"

	"ncclbench/bench/replay/step"
	"ncclbench/results/trace"
	"ncclbench/results/trace/stepfind"
)

// window gives the meetings of a span of the lowest rank's operations, as meetings[first:end].
func (c *converter) window(ops stepfind.Span) (first, end int) {
	lowest := c.ranks[0]
	end = len(c.meetings)
	for i, m := range c.meetings {
		switch own := m.partOf(lowest.Rank); {
		case own == nil:
		case own.indexes[0] < ops.First:
			first = i + 1
		case own.indexes[0] < ops.End && ops.End < len(lowest.Ops):
			end = i + 1
		}
	}
	return c.startOfWave(first), c.startOfWave(end)
}

// indexes lists the numbers from first up to, but without, end.
func indexes(first, end int) (all []int) {
	for i := first; i < end; i++ {
		all = append(all, i)
	}
	return all
}

// commOf gives the group of a meeting's communicator, whether a call or a graph made the meeting.
func commOf(m meeting) *trace.Group { return cmp.Or(m.group.ReplayOf, m.group) }

// startOfWave moves an index of the meetings forward until it lies between two waves.
func (c *converter) startOfWave(i int) int {
	for i > 0 && i < len(c.meetings) && c.meetings[i].wave == c.meetings[i-1].wave {
		i++
	}
	return i
}

// A groupPlace is where a traced group is in a workload: its family as in step.Op, and its number in that family.
type groupPlace struct{ family, group int }

// families sorts the groups of the chosen meetings into as few families as will hold them.
func (c *converter) families(chosen []int) ([]step.Family, map[*trace.Group]groupPlace) {
	var families []step.Family
	// members has the ranks that are in any group of each family.
	var members []map[int]bool
	hasRoom := func(i int, group *trace.Group) bool {
		groups := families[i].Groups
		isMember := func(rank int) bool { return members[i][rank] }
		return groups != nil && len(groups[0]) == len(group.Ranks) && !slices.ContainsFunc(group.Ranks, isMember)
	}

	places := map[*trace.Group]groupPlace{}
	worldIsTaken := false
	for _, index := range chosen {
		group := commOf(c.meetings[index])
		if _, known := places[group]; known {
			continue
		}
		// The first group of all ranks runs on the job's own communicator, and each further one is a family.
		hasAllRanks := len(group.Ranks) == c.job.Size && (len(c.ranks) == 1 || slices.IsSorted(group.Ranks))
		if hasAllRanks && !worldIsTaken {
			places[group], worldIsTaken = groupPlace{}, true
			continue
		}
		i := 0
		for i < len(families) && (hasAllRanks || !hasRoom(i, group)) {
			i++
		}
		if i == len(families) {
			families = append(families, step.Family{Name: fmt.Sprint("g", i+1)})
			members = append(members, map[int]bool{})
		}
		places[group] = groupPlace{family: i + 1, group: len(families[i].Groups)}
		if !hasAllRanks {
			families[i].Groups = append(families[i].Groups, group.Ranks)
			for _, rank := range group.Ranks {
				members[i][rank] = true
			}
		}
	}
	return families, places
}

// workload assembles the meetings with the chosen indexes. Where groups of one family do the same in one wave, they
// share one operation.
func (c *converter) workload(chosen []int) (*step.Workload, error) {
	families, places := c.families(chosen)
	w := &step.Workload{Ranks: c.job.Size, Families: families}
	// startOf gives the index in w.Ops of this wave's meetings, by the text of their operations.
	startOf := map[string]int{}
	for k, i := range chosen {
		m := c.meetings[i]
		if k > 0 && m.wave != c.meetings[chosen[k-1]].wave {
			clear(startOf)
		}
		place, ops := places[commOf(m)], slices.Clone(c.ops[i])
		for k := range ops {
			ops[k].Family = place.family
			ops[k].TracedUs = 0 // addTimes gives all operations of a kind one time
		}
		text := fmt.Sprint(ops)
		if _, known := startOf[text]; !known {
			startOf[text] = len(w.Ops)
			w.Ops = append(w.Ops, ops...)
		}
		for k := range ops {
			op := &w.Ops[startOf[text]+k]
			op.Only = append(op.Only, place.group)
		}
	}

	transfers := 0
	for i := range w.Ops {
		op := &w.Ops[i]
		slices.Sort(op.Only)
		if op.Family == 0 || len(op.Only) >= len(families[op.Family-1].Groups) {
			op.Only = nil
		}
		transfers += len(op.Transfers) + len(op.Only)
	}
	endBrokenBatches(w.Ops)
	return w, step.CheckLimits(len(w.Ops), transfers, len(w.Families))
}

// endBrokenBatches clears Joined where the next operation is on other groups, or there is none. Other groups'
// operations may have come between the members of a batch.
func endBrokenBatches(ops []step.Op) {
	for i := range ops {
		isLast := i+1 == len(ops)
		if isLast || ops[i+1].Family != ops[i].Family || !slices.Equal(ops[i+1].Only, ops[i].Only) {
			ops[i].Joined = false
		}
	}
}

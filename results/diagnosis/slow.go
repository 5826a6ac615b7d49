package diagnosis

import (
	"cmp"
	"fmt"
	"slices"

	"ncclbench/results/nccllog"
	"ncclbench/results/stats"
	"ncclbench/results/trace"
	"ncclbench/results/units"
)

// A collective is slow if it moves its data far more slowly than its like does: the same collective in other groups,
// or in the same group earlier on. No rank is then late, since the time is lost after the last has come.

const (
	// slowerThanOthers is how many times as long as in other groups a collective must take.
	slowerThanOthers = 1.5
	// slowerThanBefore is the same for earlier calls. It is larger, since the work beside them may have changed.
	slowerThanBefore = 3
	// minSlowShare is the share of a trace's time that the slow calls must lose.
	minSlowShare = 0.1
	// periods is the number of parts into which a group's calls are cut, to compare the later with the earlier.
	periods = 4
)

// A series is the calls of one kind of collective in one group, in order.
type series struct {
	// kind has only the fields that tell kinds of collective apart.
	kind Speed
	// op is the first call, and rank the lowest member.
	op   trace.Op
	rank *trace.Rank
	seqs []int64
	// waiting and moving have each call's microseconds, as in a Speed.
	waiting, moving []float64
}

// A slowdown is calls of a series that are slower than their like.
type slowdown struct {
	*series
	// micros and usual are the median times of the slow calls and of their like, and lost is the sum of the excess.
	micros, usual, lost float64
	// since is the sequence number of the first slow call if earlier calls were fast, and otherwise 0.
	since int64
}

// quartiles gives the times that a quarter of the calls stay under, and that a quarter exceed.
func quartiles(micros []float64) (fast, slow float64) {
	sorted := slices.Sorted(slices.Values(micros))
	return sorted[len(sorted)/4], sorted[len(sorted)-1-len(sorted)/4]
}

// slowerThan compares calls with their like. They are slower only if their fast ones are slower than the like's slow
// ones, by a factor. It gives false otherwise.
func (s *series) slowerThan(calls, like []float64, factor float64) (slowdown, bool) {
	fast, _ := quartiles(calls)
	_, slow := quartiles(like)
	found := slowdown{series: s, micros: stats.Median(calls), usual: stats.Median(like)}
	found.lost = (found.micros - found.usual) * float64(len(calls))
	return found, len(calls) >= 2 && fast > factor*slow
}

// slowGroups finds the groups that are slower than their middle sibling. Siblings make the same collective about
// equally often, and have no rank in common, as the data-parallel groups of a job do.
func (t *timings) slowGroups() []slowdown {
	byKind := map[Speed][]*series{}
	for _, s := range t.series {
		byKind[s.kind] = append(byKind[s.kind], s)
	}
	var found []slowdown
	for _, like := range byKind {
		if len(like) < 2 || shareRanks(like) {
			continue
		}
		slices.SortStableFunc(like, func(a, b *series) int {
			return cmp.Compare(stats.Median(a.moving), stats.Median(b.moving))
		})
		middle := like[(len(like)-1)/2]
		for _, s := range like {
			isSibling := 2*len(s.moving) > len(middle.moving) && 2*len(middle.moving) > len(s.moving)
			if slow, isSlow := s.slowerThan(s.moving, middle.moving, slowerThanOthers); isSlow && isSibling {
				found = append(found, slow)
			}
		}
	}
	return found
}

// shareRanks reports whether some rank is in the groups of two series. Such groups cut the job in different ways, and
// so may lie on different kinds of link.
func shareRanks(all []*series) bool {
	var ranks []int
	for _, s := range all {
		ranks = append(ranks, s.op.Group.Ranks...)
	}
	return len(sortedSet(ranks)) < len(ranks)
}

// slowPeriods finds the series with a period that is slower than their first.
func (t *timings) slowPeriods() []slowdown {
	var found []slowdown
	for _, s := range t.series {
		count := len(s.moving)
		var whole slowdown
		for i := 1; i < periods && count >= 2*periods; i++ {
			first, end := i*count/periods, (i+1)*count/periods
			slow, isSlow := s.slowerThan(s.moving[first:end], s.moving[:count/periods], slowerThanBefore)
			if isSlow && whole.series == nil {
				whole, whole.since = slow, s.seqs[first]
			} else if isSlow {
				whole.lost += slow.lost
			}
		}
		// Within a step, calls of one kind run beside different work. So each period must hold a whole step.
		if whole.series != nil && t.stepsOf(s.rank) >= periods {
			found = append(found, whole)
		}
	}
	return found
}

// slowFindings gives one finding for all the groups that lose much time in slow collectives, or none.
func (t *timings) slowFindings() []Finding {
	var costly []slowdown
	for _, slow := range [][]slowdown{t.slowPeriods(), t.slowGroups()} {
		lost := map[*trace.Group]float64{}
		for _, s := range slow {
			lost[s.op.Group] += s.lost
		}
		isCheap := func(s slowdown) bool {
			// Ranks that share a GPU may take a turn or two more for a while.
			isTurns := s.micros-s.usual <= t.turnMicros
			return lost[s.op.Group] <= minSlowShare*durationOf(s.rank) || isTurns || isStray(t.job, lost[s.op.Group])
		}
		costly = append(costly, slices.DeleteFunc(slow, isCheap)...)
	}
	if len(costly) == 0 {
		return nil
	}
	slices.SortStableFunc(costly, func(a, b slowdown) int {
		return cmp.Or(cmp.Compare(b.lost, a.lost), cmp.Compare(a.rank.Rank, b.rank.Rank),
			cmp.Compare(a.op.Seq, b.op.Seq))
	})
	worst := costly[0]
	f := newFinding(Slow, nccllog.Likely, worst.op)
	f.Seq = 0 // the finding is about many collectives
	f.Summary = worst.describe(t.job)
	named := map[*trace.Group]bool{worst.op.Group: true}
	for _, s := range costly {
		if !named[s.op.Group] && len(named) <= maxNamed {
			f.Evidence = append(f.Evidence, "likewise, "+s.describe(t.job))
		}
		named[s.op.Group] = true
	}
	if more := len(named) - 1 - maxNamed; more > 0 {
		f.Evidence = append(f.Evidence, "and likewise in "+units.Count(more, "more group"))
	}
	f.Advice = []string{"the time is lost after the last rank has come: a link or a GPU is slow, " +
		"the network is shared, or the group lies on slower links than its like", adviceLocate}
	return []Finding{f}
}

func (s slowdown) describe(job *trace.Job) string {
	group := fmt.Sprintf("%v (%s)", s.op.Group, nameRanks(job, sortedSet(s.op.Group.Ranks)...))
	micros, usual := units.RoughTime(s.micros), units.RoughTime(s.usual)
	if s.since > 0 {
		return fmt.Sprintf("%s has slowed down: its %v takes %s from about #%d on, and took %s at first",
			group, s.op.Call, micros, s.since, usual)
	}
	return fmt.Sprintf("%s is slow: its %v takes %s, and %s in like groups", group, s.op.Call, micros, usual)
}

package diagnosis

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"ncclbench/results/nccllog"
	"ncclbench/results/trace"
	"ncclbench/results/trace/stepfind"
	"ncclbench/results/units"
)

const (
	// minExcess is how many times a punctual rank's delays a rank must cause. Where ranks take turns at being
	// late, none stands out.
	minExcess = 1.5
	// minLateShare is the share of their time in a collective that the others must wait for a rank, for it to count.
	minLateShare = 0.05
	// maxPeers is about how many members of its group a late rank is compared with.
	maxPeers = 16
)

// A yardstick says with whom a rank is compared, and how late it must be to be named.
type yardstick struct {
	// punctualShare is the share of a group that is taken to be on time.
	punctualShare float64
	// minCostShare is the share of a step that a rank's lateness must cost.
	minCostShare float64
	// minStepShare is the share of the steps in which the rank must be late.
	minStepShare float64
	// needsMost says that most of a group must be late, for any rank to be named.
	needsMost bool
}

var (
	// lateMinority compares a rank with the middle of its group.
	lateMinority = yardstick{punctualShare: 0.5, minCostShare: 0.05}
	// lateMajority finds late ranks that are most of their group. It compares them with the earliest few, behind whom
	// most ranks are by chance, and so it asks for more.
	lateMajority = yardstick{punctualShare: 0.25, minCostShare: 0.1, minStepShare: 0.7, needsMost: true}
)

// longOf gives the least of the longest values, and shortOf the greatest of the shortest, as many as are punctual.
// Neither averages two values, which could give a time that no rank had. Both sort their argument.
func (y yardstick) longOf(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)-y.punctual(len(values))]
}

func (y yardstick) shortOf(values []float64) float64 {
	slices.Sort(values)
	return values[y.punctual(len(values))-1]
}

func (y yardstick) punctual(ranks int) int { return int(math.Ceil(y.punctualShare * float64(ranks))) }

// A lateness is who waited for whom in a job's collectives, by one yardstick.
type lateness struct {
	yardstick
	job *trace.Job
	// delays has, for each rank, the collectives in which the others waited for it.
	delays map[int][]delay
	// behind has the ranks that findings passed over, since the others may only have a head start on them.
	behind []int
}

// A delay is one collective in which the others waited so many microseconds for a rank.
type delay struct {
	op trace.Op
	// index is the operation's place in the rank's Ops.
	index  int
	micros float64
}

// showsLateness reports whether the times of a call show who came late. All ranks wait for the last in a call that
// synchronises, and for the root in a broadcast or a scatter. A rank that merely leaves a broadcast early looks late
// too, but it then waits in a later call, which clears it.
func showsLateness(call *trace.Call) bool {
	return call.Synchronises() || call.Verb == trace.Broadcast || call.Verb == trace.Scatter
}

// latenessBy finds the delays in all timed collectives. With mustEndLast, one counts only if by the hosts' clocks the
// late rank ended at about the same time as the rank that waited longest. Wrong clocks can then hide a delay,
// but make none.
func (t *timings) latenessBy(y yardstick, mustEndLast bool) *lateness {
	l := &lateness{yardstick: y, job: t.job, delays: map[int][]delay{}}
	var times []float64
	for _, match := range t.timed {
		times = times[:0]
		for _, part := range match.Parts {
			times = append(times, float64(part.Last().Micros))
		}
		punctual, moving := y.longOf(times), match.MovingMicros()
		byTime := func(a, b trace.Part) int { return cmp.Compare(a.Last().Micros, b.Last().Micros) }
		longest := slices.MaxFunc(match.Parts, byTime).Last()
		for _, part := range match.Parts {
			own := float64(part.Last().Micros)
			lateBy := punctual - own
			cameAboutLast := own-moving < lateBy/2
			mayEndEarly := mustEndLast && math.Abs(endOf(longest)-endOf(part.Last())) > lateBy/2
			if lateBy > max(minLateShare*punctual, t.turnMicros) && cameAboutLast && !mayEndEarly {
				late := delay{op: part.Last(), index: int(part.End - 1), micros: lateBy}
				l.delays[part.Rank.Rank] = append(l.delays[part.Rank.Rank], late)
			}
		}
	}
	return l
}

// A lateRank is a rank that others wait for again and again.
type lateRank struct {
	Finding
	// group waits for it, and so loses cost microseconds in a step.
	group *trace.Group
	cost  float64
	// mayBeChance says that the ranks' jitter could make some rank look as late.
	mayBeChance bool
}

// findings gives the finding of the rank that costs most, with the other late ranks added, or none. suspect is the
// like for a rank whose lateness may be chance, or nil.
func (l *lateness) findings() (found []Finding, suspect *Finding) {
	caused := map[int]float64{}
	for rank := range l.job.Ranks {
		var waits waitSum
		for _, d := range l.delays[rank] {
			waits = waits.plus(d.micros)
		}
		caused[rank] = waits.beyondLongest()
	}
	usual := l.shortOf(slices.Collect(maps.Values(caused)))

	var late []*lateRank
	for _, rank := range slices.Sorted(maps.Keys(l.delays)) {
		if caused[rank] <= minExcess*usual {
			continue
		}
		if judged := l.judgeRank(l.job.Ranks[rank]); judged != nil {
			late = append(late, judged)
		}
	}
	if late == nil {
		return nil, nil
	}
	slices.SortStableFunc(late, func(a, b *lateRank) int { return cmp.Compare(b.cost, a.cost) })
	suspect = &late[0].Finding
	late = slices.DeleteFunc(late, func(r *lateRank) bool { return r.mayBeChance })
	if len(late) == 0 || l.needsMost && 2*len(late) <= len(late[0].group.Ranks) {
		return nil, suspect
	}
	worst := late[0].Finding
	var others []int
	for _, r := range late[1:] {
		others = append(others, r.Ranks...)
	}
	if others != nil {
		worst.Summary += "; likewise " + nameRanks(l.job, sortedSet(others)...)
	}
	worst.Ranks = sortedSet(append(others, worst.Ranks...))
	return []Finding{worst}, nil
}

// judgeRank describes a rank's lateness. It gives nil if the rank is no later than ranks commonly are.
func (l *lateness) judgeRank(r *trace.Rank) *lateRank {
	spans := stepfind.All(r)
	if len(spans) < 2 {
		spans = []stepfind.Span{{End: len(r.Ops)}}
	}
	first := spans[0].First
	delays := slices.DeleteFunc(l.delays[r.Rank], func(d delay) bool { return d.index < first })
	if len(delays) < 2 {
		return nil
	}
	slices.SortFunc(delays, func(a, b delay) int { return a.index - b.index })
	worst := slices.MaxFunc(delays, func(a, b delay) int { return cmp.Compare(a.micros, b.micros) })
	group := worst.op.Group
	delays = slices.DeleteFunc(delays, func(d delay) bool { return d.op.Group != group })

	starts := stepStarts(r, spans, group)
	// A job's first step also connects the ranks, so its times say little.
	if l.job.Kind != trace.Profile && len(starts) > 2 && starts[0] == 1 {
		starts = starts[1:]
		first = spans[1].First
	}
	repeats := len(starts) >= 2
	if !repeats { // each delay then stands for a step
		starts = nil
		for _, d := range delays {
			starts = append(starts, d.op.Seq)
		}
	}
	// The rank's trace begins after its first delay, which is added back.
	last := r.Ops[len(r.Ops)-1]
	traceMicros := float64(last.Time-r.Ops[first].Time)/1e3 + float64(last.Micros) + delays[0].micros
	steps := float64(len(starts))
	leastCost := l.minCostShare * traceMicros / steps
	ownFaults, delayedSteps := l.ownDelays(r, group, starts, delays, leastCost)
	faults := len(ownFaults)
	if faults < 2 || 2*faults <= delayedSteps || float64(faults) < l.minStepShare*steps {
		return nil
	}
	slices.Sort(ownFaults)
	typical := ownFaults[(faults-1)/2] // the lower median, which leaves out the odd long pause
	cost := typical * float64(faults) / steps
	if faults == 2 && len(starts) > 2 { // two of many steps may be chance
		leastCost *= 2
	}
	if cost <= leastCost || isStray(l.job, typical*float64(faults)) {
		return nil
	}
	if l.othersMayHaveHeadStart(r, group, starts, typical) {
		l.behind = append(l.behind, r.Rank)
		return nil
	}

	f := newFinding(Late, nccllog.Likely, worst.op)
	f.Ranks, f.waiting = []int{r.Rank}, group
	f.Seq = 0 // the finding is about many collectives
	name := nameRanks(l.job, r.Rank)
	switch {
	case !repeats, worst.op.Type == "" && r.Steps == nil: // without sizes, any call looks like a step
		f.Summary = fmt.Sprintf("%s is late for %d collectives, which costs about %s each time",
			name, faults, units.RoughTime(typical))
	case faults < len(starts):
		f.Summary = fmt.Sprintf("%s is late in %d of %d steps, which costs about %s in each of those",
			name, faults, len(starts), units.RoughTime(typical))
	default:
		f.Summary = fmt.Sprintf("%s is late in %d of %d steps, which costs about %s a step",
			name, faults, len(starts), units.RoughTime(typical))
	}
	f.Evidence = []string{fmt.Sprintf("the others wait longest for it, %s, in the %v of %v%s",
		units.RoughTime(worst.micros), worst.op.Call, group, atSite(worst.op))}
	if r.Process != "" && !l.job.Unnumbered {
		f.Evidence = append(f.Evidence, name+" is "+r.Process)
	}
	f.Advice = []string{"the time is lost before the call, not in the network: " +
		"compare its data loading, its share of the work, and its GPU's clocks with the others'"}
	chance := chanceOf(ownFaults, l.jitterAround(r, spans, group, starts), len(starts), len(l.job.Ranks))
	if chance > likelyChance && cost < largeCostShare*traceMicros/steps {
		return nil
	}
	return &lateRank{Finding: f, group: group, cost: cost, mayBeChance: chance > maxChance}
}

// stepStarts gives the sequence number of a group's first collective in each of a rank's steps that has one.
func stepStarts(r *trace.Rank, steps []stepfind.Span, group *trace.Group) []int64 {
	var starts []int64
	isOfGroup := func(op trace.Op) bool { return op.Group == group && op.IsCollective() }
	for _, step := range steps {
		ops := r.Ops[step.First:step.End]
		if i := slices.IndexFunc(ops, isOfGroup); i >= 0 {
			starts = append(starts, ops[i].Seq)
		}
	}
	return starts
}

// peersOf gives a sample of a group's members.
func (l *lateness) peersOf(group *trace.Group) []*trace.Rank {
	var peers []*trace.Rank
	for i := 0; i < len(group.Ranks); i += 1 + len(group.Ranks)/maxPeers {
		if peer := l.job.Ranks[group.Ranks[i]]; peer != nil {
			peers = append(peers, peer)
		}
	}
	return peers
}

// ownDelays counts the steps in which a group waited more than leastCost for a rank, and gives the microseconds of
// those that were the rank's own fault. A rank that is itself kept waiting, in another group or at another point of
// the step, spends no less time in NCCL than its peers. Only the rank that causes the waiting does.
func (l *lateness) ownDelays(
	r *trace.Rank, group *trace.Group, starts []int64, delays []delay, leastCost float64,
) (ownFaults []float64, delayedSteps int) {
	waited := make([]float64, len(starts))
	for _, d := range delays {
		if i := stepOf(starts, d.op.Seq); i >= 0 {
			waited[i] += d.micros
		}
	}
	own := timeInNCCL(r, group, starts)
	var peers [][]float64
	for _, peer := range l.peersOf(group) {
		peers = append(peers, timeInNCCL(peer, group, starts))
	}
	for i, micros := range waited {
		if micros <= leastCost {
			continue
		}
		delayedSteps++
		var theirs []float64
		for _, peer := range peers {
			theirs = append(theirs, peer[i])
		}
		if spared := l.longOf(theirs) - own[i]; spared > micros/2 {
			ownFaults = append(ownFaults, min(spared, micros))
		}
	}
	return ownFaults, delayedSteps
}

// stepOf gives the index of the step that a collective is in, or -1 if it comes before the first.
func stepOf(starts []int64, seq int64) int {
	next, _ := slices.BinarySearch(starts, seq+1)
	return next - 1
}

// timeInNCCL gives a rank's microseconds in NCCL in each step. Time in other groups counts towards the rank's next
// collective in the given group, which that time delayed.
func timeInNCCL(r *trace.Rank, group *trace.Group, starts []int64) []float64 {
	micros := make([]float64, len(starts))
	sinceLast := 0.0
	for _, op := range r.Ops {
		sinceLast += float64(op.Micros)
		if op.Group != group || !op.IsCollective() {
			continue
		}
		if i := stepOf(starts, op.Seq); i >= 0 {
			micros[i] += sinceLast
		}
		sinceLast = 0
	}
	return micros
}

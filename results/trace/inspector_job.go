package trace

import (
	"cmp"
	"maps"
	"slices"

	"ncclbench/results"
	"ncclbench/results/units"
)

// An Inspection tells how far Inspector's output falls short of a whole trace.
type Inspection struct {
	// Made counts the collectives that took place, and Missed those that some traced member lacks. Small counts the
	// missed ones that are taken to be under Inspector's least size. They stand in the ranks' Ops, with no time.
	Made, Missed, Small int64
	// Patchy marks the groups that lack more than the few operations that a file may lose at its
	// end. Sampled says that some group lacks many that are neither small nor from before the start of a ring buffer.
	Patchy  map[*Group]bool
	Sampled bool
	// Partial names the groups of which some members left no output.
	Partial []string
	// Unplaced counts the operations that are left out because it is not known on which GPU of a process they ran.
	Unplaced int
	// Unordered says that the output does not tell in which order a rank used its groups, or mixed collectives with
	// sends and receives.
	Unordered bool
	// Unclocked says that Inspector wrote much of the output at one moment, so that Op.Time means nothing.
	Unclocked bool
	// Parts counts the sets of processes that share no communicator with each other.
	Parts int
}

// An inspectedRank is one GPU of a process, with its records in the order in which they were written.
type inspectedRank struct {
	*Rank
	records []inspectedOp
}

// finishInspector makes the job of Inspector's files, if there are any.
func (s *Set) finishInspector() {
	processes, parts := s.latestRun(distinctProcesses(s.inspected))
	s.inspected = nil
	if processes == nil {
		return
	}
	sizes := map[commKey]bool{}
	members := 0
	for _, p := range processes {
		for seat := range p.seats {
			if !sizes[seat.comm] {
				sizes[seat.comm] = true
				members += seat.comm.size
			}
		}
	}
	if members > maxOps {
		s.warnf("Inspector's output is left out: its communicators have more than %d members in all", maxOps)
		return
	}
	job := s.ensureJob(Inspector)
	job.Inspection = &Inspection{Patchy: map[*Group]bool{}, Parts: parts}
	ranks, groups := job.seatInspected(processes)
	mayFilter := !slices.ContainsFunc(processes, func(p *inspectedProcess) bool { return !p.mayFilter })
	job.Inspection.makeOps(ranks, groups, mayFilter)
	for _, group := range groups {
		if slices.Contains(group.Ranks, Unknown) {
			job.Inspection.Partial = append(job.Inspection.Partial, group.String())
		}
	}
	slices.Sort(job.Inspection.Partial)
}

// distinctProcesses sorts processes by host and pid. Of two copies of one process's file, it keeps the longer.
func distinctProcesses(all []*inspectedProcess) []*inspectedProcess {
	byName := func(a, b *inspectedProcess) int {
		// Containers may share a name and a pid, but then differ in their first records.
		first, second := a.ops[0], b.ops[0]
		return cmp.Or(cmp.Compare(a.host, b.host), cmp.Compare(a.pid, b.pid),
			cmp.Compare(first.seat.comm.id, second.seat.comm.id), cmp.Compare(first.seat.rank, second.seat.rank))
	}
	slices.SortStableFunc(all, func(a, b *inspectedProcess) int {
		return cmp.Or(byName(a, b), cmp.Compare(len(b.ops), len(a.ops)))
	})
	return slices.CompactFunc(all, func(a, b *inspectedProcess) bool { return byName(a, b) == 0 })
}

// An inspectedPart is processes that communicators tie together, with the times of their first and last records.
type inspectedPart struct {
	processes   []*inspectedProcess
	first, last int64
}

// partsOf sorts processes into parts, the latest first.
func partsOf(processes []*inspectedProcess) []inspectedPart {
	users := map[commKey][]*inspectedProcess{}
	for _, p := range processes {
		for seat := range p.seats {
			users[seat.comm] = append(users[seat.comm], p)
		}
	}
	var parts []inspectedPart
	isTaken := map[*inspectedProcess]bool{}
	for _, start := range processes {
		part := inspectedPart{first: start.ops[0].written}
		for queue := []*inspectedProcess{start}; len(queue) > 0; queue = queue[1:] {
			p := queue[0]
			if isTaken[p] {
				continue
			}
			isTaken[p] = true
			part.processes = append(part.processes, p)
			part.first = min(part.first, p.ops[0].written)
			part.last = max(part.last, p.ops[len(p.ops)-1].written)
			for seat := range p.seats {
				queue = append(queue, users[seat.comm]...)
				delete(users, seat.comm)
			}
		}
		if part.processes != nil {
			parts = append(parts, part)
		}
	}
	slices.SortStableFunc(parts, func(a, b inspectedPart) int { return cmp.Compare(b.last, a.last) })
	return parts
}

// withoutReplaced leaves out the processes whose ranks later ones have taken, and all that had ended by then. With
// NCCL_COMM_ID, every run's communicators have the same ids. It also lists the files that it leaves out.
func withoutReplaced(all []*inspectedProcess) (kept []*inspectedProcess, files []string) {
	latestFirst := func(a, b *inspectedProcess) int { return cmp.Compare(b.ops[0].written, a.ops[0].written) }
	holders := map[inspectedSeat]*inspectedProcess{}
	isReplaced := map[*inspectedProcess]bool{}
	var restarted int64
	for _, p := range slices.SortedStableFunc(slices.Values(all), latestFirst) {
		for seat := range p.seats {
			if later := holders[seat]; later != nil {
				isReplaced[p] = true
				restarted = min(cmp.Or(restarted, later.ops[0].written), later.ops[0].written)
			} else {
				holders[seat] = p
			}
		}
	}
	for _, p := range all {
		if isReplaced[p] || p.ops[len(p.ops)-1].written < restarted {
			files = append(files, p.file)
		} else {
			kept = append(kept, p)
		}
	}
	return kept, files
}

// latestRun leaves out the processes of earlier runs, since outside Slurm every run writes to the same folder. It
// also counts the parts of the run that is left.
func (s *Set) latestRun(processes []*inspectedProcess) (latest []*inspectedProcess, parts int) {
	processes, earlier := withoutReplaced(processes)
	var began int64
	for _, part := range partsOf(processes) {
		if parts > 0 && part.last < began {
			for _, p := range part.processes {
				earlier = append(earlier, p.file)
			}
			continue
		}
		parts++
		began = min(cmp.Or(began, part.first), part.first)
		latest = append(latest, part.processes...)
	}
	if earlier != nil {
		const maxNamed = 3
		slices.Sort(earlier)
		s.warnf("%s: left out: Inspector wrote that before the rest, as for an earlier run",
			units.Abridge(slices.Compact(earlier), maxNamed))
	}
	return distinctProcesses(latest), parts
}

// seatInspected makes the job's ranks and groups. The ranks have their numbers in the largest communicator, if every
// process is in it. Otherwise the job is Unnumbered, and they are counted in the order of their hosts and pids.
func (j *Job) seatInspected(processes []*inspectedProcess) ([]*inspectedRank, map[commKey]*Group) {
	world := largestComm(processes)
	j.Unnumbered = slices.ContainsFunc(processes, func(p *inspectedProcess) bool { return p.ranksIn()[world] == nil })
	var ranks []*inspectedRank
	groups := map[commKey]*Group{}
	for _, p := range processes {
		// GPUs are told apart by their ranks in the process's largest communicator.
		largest := largestComm([]*inspectedProcess{p})
		ranksIn := p.ranksIn()
		if !j.Unnumbered {
			largest = world
		}
		var gpus []*inspectedRank
		for _, number := range ranksIn[largest] {
			if j.Unnumbered {
				number = len(ranks) + len(gpus)
			}
			j.Ranks[number] = &Rank{Rank: number, File: p.file, Process: p.String(), Host: p.host}
			gpus = append(gpus, &inspectedRank{Rank: j.Ranks[number]})
		}
		ranks = append(ranks, gpus...)
		for _, op := range p.ops {
			key := op.seat.comm
			gpu := slices.Index(ranksIn[key], op.seat.rank)
			if len(gpus) > 1 && !slices.Equal(ranksIn[key], ranksIn[largest]) || gpu >= len(gpus) {
				j.Inspection.Unplaced++
				continue
			}
			if groups[key] == nil {
				groups[key] = &Group{Name: results.Plain(key.id), Description: communicator, Nodes: op.seat.nodes}
				groups[key].Ranks = slices.Repeat([]int{Unknown}, key.size)
			}
			groups[key].Ranks[op.seat.rank] = gpus[gpu].Rank.Rank
			gpus[gpu].records = append(gpus[gpu].records, op)
		}
	}
	j.Size = world.size
	if j.Unnumbered {
		j.Size = len(ranks)
	} else {
		for number := range groups[world].Ranks {
			groups[world].Ranks[number] = number
		}
	}
	return ranks, groups
}

// ranksIn gives the process's ranks in each of its communicators, in order.
func (p *inspectedProcess) ranksIn() map[commKey][]int {
	ranks := map[commKey][]int{}
	for seat := range p.seats {
		ranks[seat.comm] = append(ranks[seat.comm], seat.rank)
	}
	for _, list := range ranks {
		slices.Sort(list)
	}
	return ranks
}

// largestComm gives the processes' largest communicator. Among equals it takes the one of which they hold most ranks.
func largestComm(processes []*inspectedProcess) commKey {
	held := map[commKey]int{}
	for _, p := range processes {
		for seat := range p.seats {
			held[seat.comm]++
		}
	}
	return slices.MaxFunc(slices.Collect(maps.Keys(held)), func(a, b commKey) int {
		return cmp.Or(cmp.Compare(a.size, b.size), cmp.Compare(held[a], held[b]), cmp.Compare(b.id, a.id))
	})
}

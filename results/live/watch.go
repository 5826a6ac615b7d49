package live

import (
	"cmp"
	"maps"
	"math/bits"
	"slices"
	"time"

	"ncclbench/results/trace/recording"
)

const (
	// longWait is the wait from which a group counts as standing still.
	longWait = 2 * time.Second
	// longSilence is how long a heartbeat may be missing before its process counts as ended or frozen.
	longSilence = 5 * time.Second
	// paceLooks is how many looks a pace is averaged over.
	paceLooks = 8
)

// A Watch follows the recordings in some folders.
type Watch struct {
	Folders []string

	processes map[string]*Process
	histories map[memberID]*history
}

// A memberID is one rank of one communicator.
type memberID struct {
	path string
	hash uint64
	rank int
}

// A member is a rank of a communicator, as of the last look.
type member struct {
	*recording.Comm
	*history
	process *Process
}

// A history is what the latest looks have found of a member.
type history struct {
	// counts is in the order of the looks.
	counts []count
	// inside has a bit for each of the last eight looks, which is set if an operation was open.
	inside uint8
}

// A count is how many operations a member had called at a time of its own clock.
type count struct {
	calls int64
	at    time.Duration
}

// Look reads the files, and returns what they show.
func (w *Watch) Look() View {
	if w.processes == nil {
		w.processes = map[string]*Process{}
	}
	for _, folder := range w.Folders {
		for _, path := range Files(folder) {
			if w.processes[path] == nil {
				w.processes[path] = &Process{Path: path}
			}
		}
	}
	var due []*Process
	for _, p := range w.processes {
		if p.State == nil || !p.State.Exited {
			due = append(due, p)
		}
	}
	readSideBySide(due)
	return w.view()
}

// hasEnded reports whether a process has exited, or has shown no sign of life for long.
func (p *Process) hasEnded() bool { return p.State.Exited || p.Silence() >= longSilence }

// view sums up the processes' last states. It must be called once for each look.
func (w *Watch) view() View {
	var v View
	groups := map[uint64][]member{}
	for _, p := range w.processes {
		if p.State == nil {
			continue
		}
		v.Processes++
		if !p.hasEnded() {
			v.Running++
		}
		for _, comm := range p.State.Comms {
			if comm.Size > 1 {
				groups[comm.Hash] = append(groups[comm.Hash], member{comm, w.remember(p, comm), p})
			}
		}
	}
	for _, hash := range slices.Sorted(maps.Keys(groups)) {
		members := latestOfEachRank(groups[hash])
		// An earlier attempt's groups are left out. So are all at the first look, which cannot tell what runs.
		inUse := func(m member) bool { return m.Closed == 0 && m.hasPace() && !m.process.hasEnded() }
		if slices.ContainsFunc(members, inUse) {
			v.Groups = append(v.Groups, groupOf(members))
		}
	}
	slices.SortStableFunc(v.Groups, func(a, b Group) int {
		return cmp.Or(cmp.Compare(b.trouble(), a.trouble()), cmp.Compare(b.Size, a.Size), slices.Compare(a.Ranks, b.Ranks))
	})
	return v
}

// remember adds a member's last state to its history, if that state is new.
func (w *Watch) remember(p *Process, comm *recording.Comm) *history {
	if w.histories == nil {
		w.histories = map[memberID]*history{}
	}
	id := memberID{p.Path, comm.Hash, comm.Rank}
	if w.histories[id] == nil {
		w.histories[id] = &history{}
	}
	h := w.histories[id]
	if len(h.counts) > 0 && h.counts[len(h.counts)-1].at >= p.State.Alive {
		return h
	}
	h.counts = append(h.counts, count{calls: comm.Collectives + comm.Replayed + comm.Transfers, at: p.State.Alive})
	h.counts = h.counts[max(0, len(h.counts)-paceLooks):]
	h.inside <<= 1
	if comm.Oldest != nil {
		h.inside |= 1
	}
	return h
}

// hasPace reports whether the member was seen at two different times.
func (h *history) hasPace() bool { return len(h.counts) > 1 }

// pace is the member's operations per second over its history.
func (h *history) pace() float64 {
	first, last := h.counts[0], h.counts[len(h.counts)-1]
	return float64(last.calls-first.calls) / (last.at - first.at).Seconds()
}

// latestOfEachRank sorts members by rank. Attempts of a job that sets NCCL_COMM_ID have the same hashes, so it leaves
// out all but the youngest member of each rank.
func latestOfEachRank(members []member) []member {
	slices.SortFunc(members, func(a, b member) int {
		return cmp.Or(cmp.Compare(a.Rank, b.Rank), b.process.State.Started.Compare(a.process.State.Started),
			cmp.Compare(b.Created, a.Created))
	})
	return slices.CompactFunc(members, func(a, b member) bool { return a.Rank == b.Rank })
}

// groupOf sums up one communicator, of which some member runs and has a pace.
func groupOf(members []member) Group {
	number := numbering(members)
	g := Group{Size: members[0].Size}
	var paces []float64
	var ended []member
	for _, m := range members {
		g.Ranks = append(g.Ranks, number(m))
		g.Operations = max(g.Operations, m.counts[len(m.counts)-1].calls)
		g.InGraphs = g.InGraphs || m.HidesReplays()
		if m.process.hasEnded() {
			ended = append(ended, m)
			continue
		}
		if m.hasPace() {
			paces = append(paces, m.pace())
		}
	}
	slices.Sort(paces)
	g.Pace = paces[len(paces)/2]
	hosts := func(some []member) map[int]string {
		hostOf := map[int]string{}
		for _, m := range some {
			hostOf[number(m)] = m.process.State.Host
		}
		return hostOf
	}
	g.Ended = hosts(ended)
	var behind []member
	g.Waited, behind = standstillOf(members)
	if g.Waited == 0 {
		behind = lastToArrive(members)
	}
	g.Behind = hosts(behind)
	return g
}

// numbering gives members the launcher's numbers if those tell them apart, and otherwise their places in the group.
func numbering(members []member) func(member) int {
	seen := map[int]bool{recording.Unknown: true}
	for _, m := range members {
		if seen[m.process.State.LauncherRank] {
			return func(m member) int { return m.Rank }
		}
		seen[m.process.State.LauncherRank] = true
	}
	return func(m member) int { return m.process.State.LauncherRank }
}

// lastToArrive lists the members of a moving group that were hardly ever found inside a collective, while the others,
// and at least half of all, nearly always were. Files are read at different moments, so their counts cannot tell.
func lastToArrive(members []member) (behind []member) {
	const hardlyEver, nearlyAlways = 1, paceLooks - 1
	waiting := 0
	for _, m := range members {
		if len(m.counts) < paceLooks || m.Blind != recording.Followed || m.Transfers > 0 {
			return nil
		}
		switch inside := bits.OnesCount8(m.inside); {
		case inside >= nearlyAlways:
			waiting++
		case inside <= hardlyEver && !m.process.hasEnded():
			behind = append(behind, m)
		}
	}
	if 2*waiting < len(members) {
		return nil
	}
	return behind
}

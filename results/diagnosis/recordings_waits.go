package diagnosis

import (
	"cmp"
	"slices"
	"time"

	"ncclbench/results/trace"
)

// newRecordedGraph makes the graph of the waits that have lasted at least so long with no progress. Shorter waits are
// what a healthy job consists of, and its files are never of one moment.
func newRecordedGraph(
	job *trace.Job, set *trace.Set, least time.Duration, stopped bool, warnf func(string, ...any),
) *waitGraph {
	g := &waitGraph{
		job: job, set: set, stopped: stopped, warnf: warnf, positions: map[int]*position{}, isWaiting: map[int]bool{},
		leastWait: least, fewestCalls: fewestCalls(job), firstUnbegun: firstUnbegun(job),
		unrecorded: countUnrecorded(job),
	}
	for number, r := range job.Ranks {
		p := &position{Rank: r, waitsIn: g.longWaitsOf(r)}
		g.positions[number] = p
		if p.waitsIn != nil {
			g.isWaiting[number] = true
		}
		// A rank that gave up a long wait has shown that the job was stuck.
		gaveUp := func(op trace.Op) bool { return r.Recorded.In(op.Group).Closed > 0 }
		g.stopped = g.stopped || slices.ContainsFunc(p.waitsIn, gaveUp)
	}
	g.thinTransfers()
	g.collectWaits()
	for _, w := range g.waits {
		for _, rank := range w.waiters {
			if waited := g.waitedIn(rank, w); w.witness == nil || waited > w.waited {
				w.waited, w.witness = waited, job.Ranks[rank]
			}
		}
		if w.IsPointToPoint() && w.Peer == trace.Unknown {
			g.guessPeer(w)
		} else {
			g.findOthers(w)
		}
	}
	g.dropSatisfiedParts()
	return g
}

// fewestCalls gives, for each group, the number of collectives that all its recorded members have called.
func fewestCalls(job *trace.Job) map[*trace.Group]int64 {
	fewest := map[*trace.Group]int64{}
	for _, r := range job.Ranks {
		for _, m := range r.Recorded.Comms {
			for _, group := range []*trace.Group{m.Group, m.Replays} {
				if known, seen := fewest[group]; !seen || m.Called(group) < known {
					fewest[group] = m.Called(group)
				}
			}
		}
	}
	return fewest
}

// countUnrecorded counts, for each group, the members that left no recording.
func countUnrecorded(job *trace.Job) map[*trace.Group]int {
	unrecorded := map[*trace.Group]int{}
	for _, r := range job.Ranks {
		for _, m := range r.Recorded.Comms {
			if _, seen := unrecorded[m.Group]; !seen {
				unrecorded[m.Group] = m.Size
			}
			unrecorded[m.Group]--
		}
	}
	return unrecorded
}

// endOfWait is when a rank's recording stops showing it in a group: as it closes the communicator, or at the end.
func endOfWait(r *trace.Rank, group *trace.Group) time.Duration {
	return cmp.Or(r.Recorded.In(group).Closed, r.Recorded.Alive)
}

// gapOf says by how much a rank's recording stops before the wait does, in the recording of the wait's witness.
func (w *wait) gapOf(r *trace.Rank) gap {
	return gapBetween(w.witness, r, endOfWait(w.witness, w.Group))
}

// idleIn is how long a rank has been in an operation without getting further in any.
func idleIn(r *trace.Rank, op trace.Op) time.Duration {
	return endOfWait(r, op.Group) - max(r.Recorded.Progress, r.Recorded.TimeOf(op))
}

// waitedIn is how long one of a wait's waiters has been in it.
func (g *waitGraph) waitedIn(rank int, w *wait) time.Duration {
	p := g.positions[rank]
	at := slices.IndexFunc(p.waitsIn, func(op trace.Op) bool { return keyOf(rank, op) == w.key })
	return idleIn(p.Rank, p.waitsIn[at])
}

// longestWait is the longest of all the graph's waits, or 0.
func (g *waitGraph) longestWait() time.Duration {
	var longest time.Duration
	for _, w := range g.waits {
		longest = max(longest, w.waited)
	}
	return longest
}

// longWaitsOf gives what a rank has long been waiting in: the first collective of each group, and the first transfer on
// each link. Its streams run side by side, so there may be several. An operation that is only queued waits for no rank.
func (g *waitGraph) longWaitsOf(r *trace.Rank) []trace.Op {
	var waitsIn []trace.Op
	taken := map[opKey]bool{}
	// unseenBatch is set from the first unseen operation that must be waiting to the end of its batch.
	unseenBatch := false
	for i, op := range r.Ops {
		isFirstUnseen := waitsIn == nil || unseenBatch
		unseenBatch = unseenBatch && op.Joined
		switch {
		case op.State == trace.Completed && mayStillRun(r, i) && !exitedWell(r) && g.lacksKernel(r, op):
		case op.State == trace.Completed || op.State == trace.Captured:
			continue
		case op.State == trace.Connecting:
		case op.State == trace.Started && endingOf(r) == left && g.isFinishedElsewhere(r, op):
			continue // NCCL has lost the event of its end
		case op.State == trace.Started:
		case op.State == trace.Unseen && isFirstUnseen && !exitedWell(r) && g.lacksMember(r, op):
			unseenBatch = op.Joined
		case op.State == trace.MaybeAborted && (g.lacksMember(r, op) || !exitedWell(r) && !g.isFinishedElsewhere(r, op)):
		default:
			continue
		}
		key := queueOf(r.Rank, op)
		if taken[key] || idleIn(r, op) < g.leastWait {
			continue
		}
		taken[key] = true
		if op.State != trace.Connecting {
			r.Ops[i].State = trace.Started // for the timeline too
		}
		waitsIn = append(waitsIn, r.Ops[i])
	}
	return waitsIn
}

// lacksMember reports whether some recorded rank has not called its part of an operation.
func (g *waitGraph) lacksMember(r *trace.Rank, op trace.Op) bool {
	if op.IsCollective() {
		return !op.Group.Ambiguous && op.Seq > g.fewestCalls[op.Group]
	}
	peer := g.job.Ranks[op.PeerRank()]
	return peer != nil && peer.Recorded.In(op.Group) != nil && op.Seq > counterparts(r, peer, op)
}

// mayStillRun reports whether NCCL may have reported too soon the end of a rank's operation, which has this index.
func mayStillRun(r *trace.Rank, index int) bool { return inSorted(r.Recorded.MayStillRun, index) }

// firstUnbegun gives the lowest number of a collective, or of a transfer at one end of a link, that some rank has
// called and its GPU has not begun.
func firstUnbegun(job *trace.Job) map[opKey]int64 {
	first := map[opKey]int64{}
	for _, r := range job.Ranks {
		for _, op := range r.Ops {
			if op.State != trace.Grouped && op.State != trace.Connecting && op.State != trace.Scheduled {
				continue
			}
			key := queueOf(r.Rank, op)
			if known := first[key]; known == 0 || op.Seq < known {
				first[key] = op.Seq
			}
		}
	}
	return first
}

// queueOf names the operations that a rank's operation is numbered among: a group's collectives, or one end of a link.
func queueOf(rank int, op trace.Op) opKey {
	key := keyOf(rank, op)
	key.seq = 0
	return key
}

// lacksKernel reports whether some recorded rank's GPU has not begun its part of an operation.
func (g *waitGraph) lacksKernel(r *trace.Rank, op trace.Op) bool {
	key := queueOf(r.Rank, op)
	if op.IsPointToPoint() {
		key.verb = otherHalfOf(op.Verb)
	}
	first := g.firstUnbegun[key]
	return g.lacksMember(r, op) || first > 0 && first <= op.Seq && !op.Group.Ambiguous
}

// counterparts counts the receives that a peer has launched for a rank's sends, or the sends for its receives.
func counterparts(r, peer *trace.Rank, op trace.Op) int64 {
	own := r.Recorded.In(op.Group).Rank
	return peer.Recorded.In(op.Group).LinkWith(own, op.Verb == trace.Receive).Calls
}

// isFinishedElsewhere reports whether another rank has finished its part of an operation. That tells an abort from a
// job's last barrier, which also waits long and ends just before its communicator does.
func (g *waitGraph) isFinishedElsewhere(r *trace.Rank, op trace.Op) bool {
	if op.IsPointToPoint() {
		peer := g.job.Ranks[op.PeerRank()]
		return peer != nil && peer.Recorded.In(op.Group) != nil && partOf(peer, r, op).State == trace.Completed
	}
	if g.finishedSomewhere == nil {
		g.finishedSomewhere = lastFinished(g.job)
	}
	return g.finishedSomewhere[op.Group] >= op.Seq
}

// lastFinished gives each group's last collective that some rank has finished.
func lastFinished(job *trace.Job) map[*trace.Group]int64 {
	last := map[*trace.Group]int64{}
	for _, r := range job.Ranks {
		for _, op := range r.Ops {
			if op.State == trace.Completed && op.IsCollective() {
				last[op.Group] = max(last[op.Group], op.Seq)
			}
		}
	}
	return last
}

// thinTransfers leaves out the transfers that can tell nothing: those after a rank's first whose peers have called them
// and are waiting too. An all-to-all would otherwise make a wait of every pair of ranks.
func (g *waitGraph) thinTransfers() {
	for _, p := range g.positions {
		seen := map[*trace.Group]bool{}
		p.waitsIn = slices.DeleteFunc(p.waitsIn, func(op trace.Op) bool {
			if !op.IsPointToPoint() {
				return false
			}
			isFirst := !seen[op.Group]
			seen[op.Group] = true
			return !isFirst && g.isWaiting[op.PeerRank()] && !g.lacksMember(p.Rank, op)
		})
	}
}

// partOf gives a member's part in another rank's operation. For a transfer that may be a call whose peer NCCL has yet
// to show. The Call is nil, and the state Unseen, if the operations that were read do not have it.
func partOf(member, r *trace.Rank, op trace.Op) trace.Op {
	for _, own := range slices.Backward(member.Ops) {
		if own.Group != op.Group || own.IsCollective() != op.IsCollective() {
			continue
		}
		if op.IsCollective() && own.Seq == op.Seq {
			return own
		}
		if op.IsCollective() || own.Verb == op.Verb || own.State == trace.Captured {
			continue
		}
		isUnlaunched := own.Peer == trace.Unknown && own.State != trace.Unseen
		if isUnlaunched && (op.Seq == 0 || op.Seq > counterparts(r, member, op)) ||
			op.Seq > 0 && own.Seq == op.Seq && own.PeerRank() == r.Rank {
			return own
		}
	}
	return trace.Op{State: trace.Unseen}
}

// guessPeer handles a transfer that is connecting, whose peer NCCL shows only at the launch. The peer is taken to be
// the member that waits in nothing, if there is just one.
func (g *waitGraph) guessPeer(w *wait) {
	const pair = 2
	w.guessed = len(w.Group.Ranks) > pair
	if g.idleMembers == nil {
		g.idleMembers = map[*trace.Group][]int{}
	}
	candidates, known := g.idleMembers[w.Group]
	if !known {
		candidates = slices.DeleteFunc(slices.Clone(w.Group.Ranks), func(rank int) bool { return g.isWaiting[rank] })
		g.idleMembers[w.Group] = candidates
	}
	if !w.guessed {
		candidates = slices.DeleteFunc(slices.Clone(w.Group.Ranks), func(rank int) bool { return rank == w.witness.Rank })
	}
	// Past a few candidates, none would be blamed.
	const mostCandidates = 64
	for _, member := range candidates[:min(len(candidates), mostCandidates)] {
		if member == trace.Unknown {
			w.guessed = true
			continue
		}
		state := g.stateOf(member, w)
		if len(candidates) > 1 && (state == absent || state == unclosed) {
			state = silent
		}
		if state != arrived {
			w.others[state] = append(w.others[state], member)
		}
	}
}

// recordedState says where a member is with regard to a wait, as far as its recording covers the wait.
func (g *waitGraph) recordedState(member int, w *wait) memberState {
	r := g.job.Ranks[member]
	switch {
	case r == nil, r.Recorded.In(w.Group) == nil: // it left no recording, or is still creating the communicator
		return silent
	case w.IsCollective() && inSorted(w.waiters, member):
		return arrived
	}
	state := g.callState(r, w)
	if g.isWaiting[member] {
		if state == unstarted || state == unfollowed {
			return queued
		}
		return state
	}

	gap := w.gapOf(r)
	// lived is how long the member's recording goes on after the wait began.
	lived := w.waited - gap.seen
	leftInPeace := exitedWell(r) && (state == finished || state == unfollowed)
	switch {
	case gap.isOutOfDate:
		return silent
	case lived < w.waited/2 && !leftInPeace && (r.Recorded.Exited || gap.certain >= g.leastWait):
		return ended
	case state == arrived, state == unfollowed && g.lacksMember(w.witness, w.Op):
		return arriving
	case state == unfollowed:
		return silent
	case state == finished:
		return state
	case lived < min(w.waited/2, longWait) || g.mayWaitUnseen(r):
		return silent
	case state == absent && g.mayBeStuckIn(r, w) != nil:
		return silent
	}
	return state
}

// callState says how far a member has got with its part of a wait.
func (g *waitGraph) callState(r *trace.Rank, w *wait) memberState {
	m := r.Recorded.In(w.Group)
	if w.IsCollective() {
		switch {
		case w.Group.Ambiguous:
			return unfollowed
		case m.Called(w.Group) < w.Seq:
			return absent
		case w.Group.ReplayOf == nil && m.Finished > w.Seq+1 && w.Synchronises() && !g.stopped:
			return arriving // it has finished later ones too, so the waiter's file is of an earlier moment
		}
	}
	part := partOf(r, w.witness, w.Op)
	switch part.State {
	case trace.Completed:
		sinceEnd := r.Recorded.Alive - endOfOp(r, part)
		if sinceEnd+w.gapOf(r).seen < g.leastWait {
			return arriving // it finished only as the waiter's recording ends
		}
		return finished
	case trace.Grouped:
		return unclosed
	case trace.Scheduled:
		return unstarted
	case trace.Connecting, trace.Started, trace.MaybeAborted:
		return arrived
	}
	if w.IsPointToPoint() && part.Call == nil && (w.Seq == 0 || w.Seq > counterparts(w.witness, r, w.Op)) {
		return absent
	}
	return unfollowed
}

// mayWaitUnseen reports whether a rank that shows no wait may be waiting all the same. It may if its recording has
// lost events. It also may if NCCL can hide a wait in one of its open communicators, and another member of that
// communicator shows no wait either. NCCL hides the replays of graphs at the default level, and connecting in 2.27.
func (g *waitGraph) mayWaitUnseen(r *trace.Rank) bool {
	if r.Recorded.Lost.Events+r.Recorded.Lost.Damaged > 0 {
		return true
	}
	isOtherIdle := func(rank int) bool { return rank != r.Rank && !g.isWaiting[rank] }
	return slices.ContainsFunc(r.Recorded.Comms, func(m *trace.Membership) bool {
		isBlind := !r.Recorded.SeesCalls() || m.HidesReplays()
		return isBlind && m.Closed == 0 && slices.ContainsFunc(m.Group.Ranks, isOtherIdle)
	})
}

// mayBeStuckIn gives a call that may keep a rank from coming to a wait, or nil. The call is not seen to have finished,
// and another rank has not begun its part, or has no recording to show that it has.
func (g *waitGraph) mayBeStuckIn(r *trace.Rank, w *wait) *trace.Op {
	for i, op := range slices.Backward(r.Ops) {
		// The waiters have left the earlier collectives of their group.
		mayRun := mayStillRun(r, i) && (op.IsPointToPoint() || op.Group != w.Group)
		if op.State == trace.Completed && !mayRun {
			break
		}
		if !mayRun && op.State != trace.Unseen {
			continue
		}
		lacksRecording := g.unrecorded[op.Group] > 0 && (op.IsCollective() || g.job.Ranks[op.PeerRank()] == nil)
		if (lacksRecording || g.lacksKernel(r, op)) && (mayRun || !g.isFinishedElsewhere(r, op)) {
			return &r.Ops[i]
		}
	}
	return nil
}

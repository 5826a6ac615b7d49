package diagnosis

import (
	"slices"
	"time"

	"ncclbench/results/trace"
)

// A memberState is where a member of a group is, with regard to an operation that others wait in.
type memberState int

const (
	arrived   memberState = iota // it waits in the operation too
	finished                     // it has left the operation behind
	absent                       // it has not called the operation
	queued                       // it has called it, behind another that is stuck
	unstarted                    // it has called it, but its GPU has not begun it
	silent                       // its trace does not show where it is
	untraced                     // it has no trace

	// Only recordings show the other states.
	ended      // its process has exited or died, or is frozen
	unclosed   // it has called the operation, in a group that it has not closed
	unfollowed // it has called the operation, and NCCL shows no more; a wait has it as arriving or silent
	arriving   // it shows that the operation is going on, or has only just ended
)

// A wait is an operation that some ranks are stuck in.
type wait struct {
	trace.Op
	key opKey
	// waiters are in order.
	waiters []int
	// others has the members that are not waiting in it, by their state.
	others map[memberState][]int
	// guessed says that not all members are known, so that others may have ranks that only might be members.
	guessed bool
	// witness is the waiter that has waited longest, and waited is for how long. Only recordings tell.
	witness *trace.Rank
	waited  time.Duration
}

// blockers gives a new list of the ranks that the wait is for.
func (w *wait) blockers() []int {
	return slices.Concat(w.others[absent], w.others[queued], w.others[unstarted], w.others[silent], w.others[untraced],
		w.others[ended], w.others[unclosed])
}

// A waitGraph is who waits for whom. It leads from each rank to the operations that it waits in, and from each of
// those to the ranks that it lacks.
type waitGraph struct {
	// job is the kind of trace that the graph is made of, and set has the other kinds too.
	job   *trace.Job
	set   *trace.Set
	warnf func(format string, args ...any)
	// positions lacks the ranks whose position is not known.
	positions map[int]*position
	waits     []*wait
	// isWaiting has the ranks that are stuck in something, by any trace's account.
	isWaiting map[int]bool
	// stopped says that the job is known not to be running any more.
	stopped bool
	// endEarly has the ranks whose dumps lack a collective that others have finished with them, in order.
	endEarly []int

	// The rest is for recordings. leastWait is how long a rank must have waited to count as waiting.
	leastWait time.Duration
	// failed says that a log shows the job to have failed, though perhaps not to have been stuck.
	failed bool
	// fewestCalls counts, for each group, the collectives that all its recorded members have called.
	fewestCalls map[*trace.Group]int64
	// finishedSomewhere caches the number of each group's last collective that any rank has finished.
	finishedSomewhere map[*trace.Group]int64
	// firstUnbegun has, by queueOf, the number of the first operation that some rank has called and its GPU not begun.
	firstUnbegun map[opKey]int64
	// idleMembers caches the members of each group that wait in nothing.
	idleMembers map[*trace.Group][]int
	// unrecorded counts the members of each group that left no recording.
	unrecorded map[*trace.Group]int
}

func newWaitGraph(job *trace.Job, set *trace.Set, stopped bool, warnf func(string, ...any)) *waitGraph {
	g := &waitGraph{
		job: job, set: set, stopped: stopped, warnf: warnf, positions: map[int]*position{}, isWaiting: map[int]bool{},
	}
	for number, r := range job.Ranks {
		if r.Silence == "" {
			g.positions[number] = positionOf(r, job.Kind)
		}
	}
	if job.Kind == trace.Dump {
		g.dropStaleDumps()
	}
	g.collectWaits()
	// Counts of collectives do not show a rank that waits to receive, but its watchdog does.
	if logged := set.Job(trace.Watchdog); logged != nil && job.Kind != trace.Dump && !job.Unnumbered {
		for number, r := range logged.Ranks {
			if len(r.Ops) > 0 && r.Ops[0].State != trace.Completed {
				g.isWaiting[number] = true
			}
		}
	}
	for _, w := range g.waits {
		g.findOthers(w)
	}
	g.dropSatisfiedParts()
	return g
}

// names names ranks of the graph's job within a sentence.
func (g *waitGraph) names(ranks []int) string { return nameRanks(g.job, ranks...) }

// dropStaleDumps forgets the position of a rank that lacks a collective which others have finished with it. That
// rank's dump must be of an earlier moment.
func (g *waitGraph) dropStaleDumps() {
	// After a mismatch, ranks can finish one collective that another never called, but not two.
	const minLag = 2
	lastFinished := map[*trace.Group]int64{}
	for _, p := range g.positions {
		for _, op := range p.Ops {
			if op.State == trace.Completed && op.Seq > lastFinished[op.Group] && op.Synchronises() {
				lastFinished[op.Group] = op.Seq
			}
		}
	}
	var stale []int
	for _, r := range g.job.Sorted() {
		var lag int64
		for group, op := range g.positions[r.Rank].lastCollective {
			lag = max(lag, lastFinished[group]-op.Seq)
		}
		if lag > 0 {
			g.endEarly = append(g.endEarly, r.Rank)
		}
		if lag >= minLag {
			stale = append(stale, r.Rank)
			delete(g.positions, r.Rank)
		}
	}
	// So must an empty dump, unless its rank's recorder was off.
	for group := range lastFinished {
		for _, member := range group.Ranks {
			if p := g.positions[member]; p != nil && !hasRecords(p.Rank) {
				delete(g.positions, member)
			}
		}
	}
	if stale != nil {
		g.warnf("the dumps of %s are of an earlier moment than the others, "+
			"so they do not show where those ranks stopped", g.names(stale))
	}
}

// collectWaits makes one wait of each operation that any rank waits in.
func (g *waitGraph) collectWaits() {
	byKey := map[opKey]*wait{}
	for _, r := range g.job.Sorted() {
		p := g.positions[r.Rank]
		if p == nil {
			continue
		}
		for _, op := range p.waitsIn {
			key := keyOf(r.Rank, op)
			w := byKey[key]
			if w == nil {
				w = &wait{Op: op, key: key, others: map[memberState][]int{}}
				byKey[key] = w
				g.waits = append(g.waits, w)
			}
			// The wait keeps the record that has got furthest, and that says most.
			addsSite := op.State == w.State && w.Site == "" && op.Site != ""
			if op.State > w.State || addsSite || w.Verb == trace.Collective {
				w.Op = op
			}
			if !inSorted(w.waiters, r.Rank) {
				w.waiters = append(w.waiters, r.Rank)
			}
			g.isWaiting[r.Rank] = true
		}
	}
}

// dropSatisfiedParts leaves out each wait that lacks nobody, if its waiters are all blocked in other waits. A batch
// ends only when all its parts do, so that such a part says nothing.
func (g *waitGraph) dropSatisfiedParts() {
	isBlocked := map[int]bool{}
	for _, w := range g.waits {
		if len(w.blockers()) > 0 {
			for _, rank := range w.waiters {
				isBlocked[rank] = true
			}
		}
	}
	isFree := func(rank int) bool { return !isBlocked[rank] }
	g.waits = slices.DeleteFunc(g.waits, func(w *wait) bool {
		return len(w.blockers()) == 0 && !slices.ContainsFunc(w.waiters, isFree)
	})
}

// findOthers fills in where the other members of a wait are.
func (g *waitGraph) findOthers(w *wait) {
	var members []int
	if w.IsCollective() {
		members = w.Group.Ranks
	} else if peer := w.PeerRank(); peer != trace.Unknown {
		members = []int{peer}
	}
	if members == nil {
		g.guessOthers(w)
		return
	}
	for _, member := range members {
		if member == trace.Unknown {
			w.guessed = true
			continue
		}
		state := g.stateOf(member, w)
		if state != arrived {
			w.others[state] = append(w.others[state], member)
		}
		if state == unstarted {
			w.waiters = slices.DeleteFunc(w.waiters, func(rank int) bool { return rank == member })
		}
	}
}

// guessOthers handles a wait whose members are not known. It takes the wait to lack the ranks that wait in
// nothing, or if there are none, the ranks that wait in something else.
func (g *waitGraph) guessOthers(w *wait) {
	w.guessed = true
	var waitingElsewhere []int
	dumps := g.set.Job(trace.Dump)
	for rank := range g.job.Size {
		p, state := g.positions[rank], untraced
		if p != nil && w.IsCollective() {
			state = g.stateOf(rank, w)
		}
		// A rank's dump would list the members of a named group that the rank is in.
		isOutside := dumps != nil && dumps.Ranks[rank] != nil && w.Group.Ranks == nil && w.Group.Name != ""
		switch {
		case p == nil:
			w.others[untraced] = append(w.others[untraced], rank)
		case state == arrived || slices.Contains(w.waiters, rank):
		case state == finished:
			w.others[finished] = append(w.others[finished], rank)
		case g.isWaiting[rank]:
			waitingElsewhere = append(waitingElsewhere, rank)
		case !isOutside:
			w.others[silent] = append(w.others[silent], rank)
		}
	}
	if len(w.blockers()) == 0 && w.IsCollective() {
		w.others[absent] = waitingElsewhere
	}
}

// stateOf says where a member is with regard to a wait. For a send, the member's part is the receive.
func (g *waitGraph) stateOf(member int, w *wait) memberState {
	if g.job.Kind == trace.Recording {
		return g.recordedState(member, w)
	}
	p := g.positions[member]
	if p == nil {
		return untraced
	}
	key := w.key
	if w.IsPointToPoint() {
		key.verb = otherHalfOf(w.Verb)
		// Only traces from the start say which send goes with which receive.
		waiter := g.positions[w.waiters[0]]
		if waiter.FromStart && p.FromStart && p.finishedTransfers[key] > waiter.finishedTransfers[w.key] {
			return finished
		}
	}
	if op, isUnfinished := p.unfinished[key]; isUnfinished {
		switch isFirst := p.isWaitingIn(key); {
		case isFirst && op.State < w.State && op.Time != 0: // the watchdog's account has no time and no true state
			return unstarted
		case isFirst || op.State == trace.Started:
			return arrived
		}
		return queued
	}

	// A dump may hold only unfinished operations, and then just its counts tell. They go by the groups' local ids,
	// which may differ between processes, so a count is trusted only if it is close.
	const closeEnough = 1 << 12
	enqueued, hasCount := p.Enqueued[w.LocalGroupID]
	countIsPast := !p.FromStart && hasCount && enqueued >= w.Seq && enqueued < w.Seq+closeEnough
	last, usedGroup := p.lastCollective[w.Group]
	isDump := p.Enqueued != nil
	switch {
	case !w.IsCollective() && isDump:
		return absent
	case usedGroup && last.Seq >= w.Seq && w.IsCollective(), !usedGroup && countIsPast:
		return finished
	case !usedGroup && !isDump && g.job.Kind != trace.CallLog && len(p.waitsIn) == 0:
		return silent
	}
	return absent
}

package diagnosis

import (
	"slices"

	"ncclbench/results/trace"
)

// An opKey names one collective for all its ranks, by Group and seq, or one end of a link, by Link and verb.
type opKey struct {
	trace.Link
	seq  int64
	verb string
}

func keyOf(rank int, op trace.Op) opKey {
	if op.IsCollective() {
		return opKey{Link: trace.Link{Group: op.Group}, seq: op.Seq}
	}
	return opKey{Link: op.Link(rank), verb: op.Verb}
}

// otherHalfOf gives the receive for a send, and the send for a receive.
func otherHalfOf(verb string) string {
	if verb == trace.Send {
		return trace.Receive
	}
	return trace.Send
}

// A position is how far one rank has got.
type position struct {
	*trace.Rank
	// waitsIn is the rank's first unfinished operation, or batch of sends and receives. It is empty for an idle rank.
	waitsIn []trace.Op
	// unfinished has all its unfinished operations, and on each link the first.
	unfinished map[opKey]trace.Op
	// lastCollective has the last that it called in each group.
	lastCollective map[*trace.Group]trace.Op
	// finishedTransfers counts the sends, or the receives, that it has finished on each link.
	finishedTransfers map[opKey]int
}

// positionOf reads a rank's position from its trace.
func positionOf(r *trace.Rank, kind trace.Kind) *position {
	p := &position{
		Rank:              r,
		unfinished:        map[opKey]trace.Op{},
		lastCollective:    map[*trace.Group]trace.Op{},
		finishedTransfers: map[opKey]int{},
	}
	// A group's collectives finish in order, so all before a finished one are over, whatever their entries say.
	laterFinished := map[*trace.Group]bool{}
	firstUnfinished := len(r.Ops)
	for i, op := range slices.Backward(r.Ops) {
		if op.State == trace.Captured || op.State == trace.Unseen {
			continue
		}
		isOver := op.State == trace.Completed
		if op.IsCollective() {
			if _, known := p.lastCollective[op.Group]; !known {
				p.lastCollective[op.Group] = op
			}
			isOver = isOver || laterFinished[op.Group]
			laterFinished[op.Group] = isOver
		} else if isOver {
			p.finishedTransfers[keyOf(r.Rank, op)]++
		}
		if isOver {
			continue
		}
		p.unfinished[keyOf(r.Rank, op)] = op
		firstUnfinished = i
		if kind == trace.RAS { // a report does not say which communicator's operation came first
			p.waitsIn = append(p.waitsIn, op)
		}
	}
	if kind == trace.RAS {
		return p
	}
	for _, op := range r.Ops[firstUnfinished:] {
		p.waitsIn = append(p.waitsIn, op)
		if !op.Joined || op.IsCollective() {
			break
		}
	}
	return p
}

func (p *position) isWaitingIn(key opKey) bool {
	return slices.ContainsFunc(p.waitsIn, func(op trace.Op) bool { return keyOf(p.Rank.Rank, op) == key })
}

// hasRecords reports whether a rank's trace says anything of its operations. An empty log does not.
func hasRecords(r *trace.Rank) bool { return len(r.Ops)+len(r.Enqueued) > 0 || r.Recorded != nil }

// brokeItsHabit reports whether a waiting rank took a turn that it never took before: its last finished call has
// come earlier too, but never with the call that it now waits in after it.
func (p *position) brokeItsHabit() bool {
	now := slices.Index(p.Ops, p.waitsIn[0])
	alike := func(a, b trace.Op) bool { return a.Group == b.Group && a.Verb == b.Verb && a.Peer == b.Peer }
	cameEarlier := false
	for i := 0; i < now-1; i++ {
		if !alike(p.Ops[i], p.Ops[now-1]) {
			continue
		}
		if alike(p.Ops[i+1], p.Ops[now]) {
			return false
		}
		cameEarlier = true
	}
	return cameEarlier
}

package live

import (
	"math"
	"time"

	"ncclbench/results/trace/recording"
)

// standstillOf gives the longest wait in a group, or 0 if none is long. It also gives the members that do not wait, and
// have not made a call for which another waits.
func standstillOf(members []member) (longest time.Duration, behind []member) {
	calls := callsOf(members)
	// These are the collectives, the replays and the peers that some member waits for.
	var collectives, replays int64
	peers := map[int]bool{}
	var idle []member
	for _, m := range members {
		if m.process.hasEnded() || m.Closed != 0 {
			continue
		}
		lacking := calls.peersBehind(m)
		isAhead := !m.Miscounted && m.Collectives > calls.fewestCollectives
		switch {
		case m.Waited >= longWait:
			longest = max(longest, m.Waited)
			if m.Oldest == nil || m.Oldest.IsPointToPoint() || m.Miscounted {
				break
			}
			if m.Oldest.Replay > 0 {
				replays = max(replays, m.Replayed)
			} else {
				collectives = max(collectives, m.Oldest.Seq+1)
			}
		case m.MayWaitUnseen() && m.quiet() >= longWait && (isAhead || lacking != nil):
			// An operation cannot have ended if another member has not called it.
			longest = max(longest, m.quiet())
			if isAhead {
				collectives = max(collectives, m.Collectives)
			}
		default:
			if m.Oldest == nil {
				idle = append(idle, m)
			}
			continue
		}
		for _, peer := range lacking {
			peers[peer] = true
		}
	}
	for _, m := range idle {
		lacksCollective := !m.Miscounted && m.Collectives < collectives
		lacksReplay := m.Blind == recording.Followed && m.Replayed < replays
		if lacksCollective || lacksReplay || peers[m.Rank] {
			behind = append(behind, m)
		}
	}
	return longest, behind
}

// quiet is for how long a member has shown neither a call nor progress.
func (m member) quiet() time.Duration { return m.process.State.Alive - max(m.LastCall, m.Progress) }

// groupCalls is how many calls the members of a group have made.
type groupCalls struct {
	fewestCollectives int64
	transfers         map[linkEnd]int64
	// countsTransfers marks the members whose counts of transfers are whole. Graphs may hide some of the others'.
	countsTransfers map[int]bool
}

// A linkEnd is a rank's sends to a peer, or its receives from it.
type linkEnd struct {
	rank, peer int
	send       bool
}

func callsOf(members []member) groupCalls {
	calls := groupCalls{fewestCollectives: math.MaxInt64, transfers: map[linkEnd]int64{}, countsTransfers: map[int]bool{}}
	for _, m := range members {
		if !m.Miscounted {
			calls.fewestCollectives = min(calls.fewestCollectives, m.Collectives)
		}
		calls.countsTransfers[m.Rank] = !m.HidesReplays()
		for _, link := range m.Links {
			calls.transfers[linkEnd{m.Rank, link.Peer, link.Send}] = link.Calls
		}
	}
	return calls
}

// peersBehind lists the peers that have not called the other half of one of a member's sends or receives.
func (c groupCalls) peersBehind(m member) (peers []int) {
	for _, link := range m.Links {
		isComparable := c.countsTransfers[m.Rank] && c.countsTransfers[link.Peer]
		if isComparable && link.Calls > c.transfers[linkEnd{link.Peer, m.Rank, !link.Send}] {
			peers = append(peers, link.Peer)
		}
	}
	return peers
}

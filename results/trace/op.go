package trace

import (
	"fmt"

	"ncclbench/results/units"
)

// A State is how far an operation has got.
type State uint8

// The states. Without TORCH_NCCL_ENABLE_TIMING, an operation that has started still shows as scheduled. Of two
// unfinished states, the greater is the further.
const (
	Completed State = iota
	// Captured is a call that went into a CUDA graph, and so does not run. Only recordings have the states
	// Captured, Unseen, Grouped, Connecting and MaybeAborted.
	Captured
	// Unseen is an operation that was launched, and of which NCCL showed no more.
	Unseen
	// Grouped is a call in a group that the program has not closed.
	Grouped
	// Connecting is an operation for which NCCL is setting up connections.
	Connecting
	Scheduled
	Started
	// MaybeAborted is an operation that ended after a long wait, just before its communicator was destroyed or aborted.
	MaybeAborted
)

// An Op is one operation of one rank. It is kept small, since a job may have ten million.
type Op struct {
	*Call
	// Seq is the same on every rank for one collective of a group. That of a send or a receive means nothing, except
	// that a recording counts those of each Link from 1, and has 0 where it does not know.
	Seq int64
	// Time is when the operation was issued, or in a profile or a recording when its kernel began. It is in
	// nanoseconds by the clock of the rank's own host, or 0 if unknown.
	Time int64
	// Micros is the time on the GPU, waiting included, or 0 if unknown. The last of a batch has the whole batch's,
	// except in a recording, where each has its own.
	Micros float32
	// QueuedMicros is how long before Time the program made the call. Only recordings have it.
	QueuedMicros float32
	State        State
	// Joined says that the operation is in one batch with the next.
	Joined bool
	// Replayed says that a CUDA graph ran the operation. Only recordings tell.
	Replayed bool
	// EndsEarly says that Micros may leave out the waiting for peers, as with recording.Op.EndsEarly.
	EndsEarly bool
}

// A Call is what an operation was asked to do. Operations that are alike share one.
type Call struct {
	Group *Group
	// LocalGroupID is the process's own number for the group, which may differ in other processes.
	LocalGroupID int
	// Verb is one of the constants, such as AllReduce or Send, or else the trace's own word.
	Verb string
	// Type has the name that a sweep gives it, if NCCL has the type. Width is its size in bytes, or 0 if unknown.
	Type  string
	Width int64
	// In and Out count the elements of all inputs and of all outputs on this rank.
	In, Out int64
	// Peer is the peer or the root, as a rank within the group, or Unknown.
	Peer      int
	Reduction string
	// Splits is set for an all-to-all whose trace has the amounts for each rank.
	Splits *Splits
	// Site is the line of the user's code that made the call, or empty.
	Site string
}

// Splits say how many elements go to each rank of the group, and how many come from each.
type Splits struct{ Sent, Received []int64 }

// IsPointToPoint reports whether the call is a send or a receive.
func (c *Call) IsPointToPoint() bool { return c.Verb == Send || c.Verb == Receive }

// IsCollective reports whether the whole group makes the call, so that Op.Seq can be compared across ranks.
func (c *Call) IsCollective() bool { return !c.IsPointToPoint() && c.Verb != Batch }

// Synchronises reports whether no rank can finish the call before all have begun it.
func (c *Call) Synchronises() bool {
	switch c.Verb {
	case AllReduce, AllGather, ReduceScatter, AllToAll, Barrier:
		return true
	}
	return false
}

// reduces reports whether the call applies a reduction.
func (c *Call) reduces() bool {
	return c.Verb == AllReduce || c.Verb == Reduce || c.Verb == ReduceScatter
}

// Elements is the call's size as the table of a sweep counts it: the larger buffer, or an all-to-all's input.
func (c *Call) Elements() int64 {
	if c.Verb == AllToAll {
		return c.In
	}
	return max(c.In, c.Out)
}

// Bytes is Elements in bytes, or 0 if the type is unknown.
func (c *Call) Bytes() int64 { return c.Elements() * c.Width }

// PeerRank gives the job's number for the peer or the root, or Unknown.
func (c *Call) PeerRank() int { return c.Group.Member(c.Peer) }

// A Link is the way from one rank to another within a group. From and To are the job's numbers.
type Link struct {
	Group    *Group
	From, To int
}

// Link gives the link that a send or a receive of the given rank uses. Both halves of a transfer have the same.
func (c *Call) Link(rank int) Link {
	if c.Verb == Receive {
		return Link{Group: c.Group, From: c.PeerRank(), To: rank}
	}
	return Link{Group: c.Group, From: rank, To: c.PeerRank()}
}

// String describes the call: "all_reduce of 262144 float", or "send of 8 half to rank 3".
func (c *Call) String() string {
	text := c.Verb
	switch {
	case c.Elements() <= 0 || c.Verb == Barrier:
	case c.Type == "" && c.Width == 1:
		text += " of " + units.Count(c.Elements(), "byte")
	case c.Type == "":
		text += " of " + units.Count(c.Elements(), "element")
	default:
		text += fmt.Sprintf(" of %d %s", c.Elements(), c.Type)
	}
	if peer := c.PeerRank(); peer != Unknown {
		switch c.Verb {
		case Send, Reduce, Gather:
			text += " to " + units.RankList([]int{peer})
		case Receive, Broadcast, Scatter:
			text += " from " + units.RankList([]int{peer})
		}
	}
	return text
}

// setCount sets In and Out from a count as NCCL's API takes it: where a buffer has a block for each rank, the
// count is that of one block.
func (c *Call) setCount(count int64, groupSize int) {
	c.In, c.Out = count, count
	if c.Verb == ReduceScatter || c.Verb == Scatter || c.Verb == AllToAll {
		c.In *= int64(groupSize)
	}
	if c.Verb == AllGather || c.Verb == Gather || c.Verb == AllToAll {
		c.Out *= int64(groupSize)
	}
}

// A callTable lets operations that are alike share one Call.
type callTable map[Call]*Call

// intern gives the shared copy of a call. The table starts afresh when it is full, so that a job whose sizes never
// repeat does not pay twice for each call.
func (t callTable) intern(c Call) *Call {
	const maxCalls = 1 << 14
	if shared := t[c]; shared != nil {
		return shared
	}
	if len(t) == maxCalls {
		clear(t)
	}
	shared := new(c)
	t[c] = shared
	return shared
}

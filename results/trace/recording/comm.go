package recording

import "time"

// A Comm is one rank of a communicator. Its counts cover its whole life, whatever the ring has lost.
type Comm struct {
	// Hash is the same on all members, and differs between communicators and between a job's attempts.
	Hash uint64
	// Name is what the program called the communicator, cut to 31 bytes, or is empty.
	Name string
	// Rank is this member's place among Size. Nodes counts the hosts, as NCCL sees them.
	Rank, Size, Nodes int
	// Created is near the end of the communicator's creation, which all members reach at about the same moment.
	// Closed is the end of its destruction or abort, which NCCL does not tell apart.
	Created, Closed time.Duration

	// Collectives counts the collectives that were called, captured ones too. It is the next Op.Seq.
	Collectives int64
	// Finished is one more than the highest Seq of a plain collective that was seen to end.
	Finished int64
	// Transfers counts the sends and receives that were called.
	Transfers int64
	// Captures counts the calls that went into graphs. If there are any, the communicator may be running or stuck
	// in a replay that is not seen, unless Blind is Followed.
	Captures int64
	// Replayed counts the collectives of graphs' replays that were followed. Members' counts can be compared if
	// Blind is Followed on each.
	Replayed int64
	// Miscounted says that Collectives and Op.Seq cannot be compared with other members'. Only graphs under NCCL 2.27
	// at level Calls cause it.
	Miscounted bool
	// Blind says why operations that are called from now on are not followed on the GPU.
	Blind Blindness

	// LastCall is the time of the latest call or replay. Progress is when an operation last began or ended on the
	// GPU, or a network transfer ended.
	LastCall, Progress time.Duration
	// Oldest is the first operation that is Open, or nil. After Read it points into Recording.Ops.
	Oldest *Op
	// Waited is for how long Oldest or a Link had waited with no Progress, at Process.Alive or else at Closed. It is
	// 0 if nothing is known to wait. Calls that queue up behind Oldest are no progress.
	Waited time.Duration
	// MayStillRun says that the last kernel to begin may have an operation that EndsEarly. The rank may then be stuck
	// although Waited is 0, which only its peers' recordings can tell.
	MayStillRun bool
	// Links is ordered by peer, with the receiving side first.
	Links []Link
}

// HidesReplays reports whether the communicator has CUDA graphs whose replays are not followed.
func (c *Comm) HidesReplays() bool { return c.Captures > 0 && c.Blind != Followed }

// MayWaitUnseen reports whether the rank may be stuck in the communicator although Waited is 0: its operations are not
// followed, or its last one was not truly seen to end. Only its peers' recordings can tell.
func (c *Comm) MayWaitUnseen() bool {
	if c.Closed != 0 || c.LastCall == 0 {
		return false
	}
	// Collectives counts captured calls too, which never finish.
	lacksEnd := c.LastCall > c.Progress || c.Captures == 0 && c.Collectives > c.Finished
	return c.Blind != Followed || c.MayStillRun || lacksEnd
}

// A Link is one direction between a communicator's rank and one of its peers. There is one for each peer of a send or a
// receive, and from level Kernels on for each peer that is reached over the network, in collectives and in graphs too.
// NVLink, PCIe and shared memory have no steps.
type Link struct {
	// Peer is a rank within the communicator.
	Peer int
	Send bool
	// Calls counts the sends or the receives that were launched. It is the next one's Op.Seq.
	Calls int64

	// Steps counts the network transfers that have ended, and Bytes sums their sizes. Many are under way at once.
	Steps, Bytes int64
	// Wire sums the steps' times on the network, and Busy is the time during which at least one was there. A send is
	// there from when the receiver has room until it is delivered, or over sockets from when it has its data. A
	// receive is there from when it is posted, which includes waiting for the sender.
	Wire, Busy time.Duration
	// Stalled is the part of Busy that may be a wait for a late peer: each operation's longest stretch in which no step
	// left the network.
	Stalled time.Duration
	// PeerWait sums the times for which sends had their data, and waited for the receiver to have room.
	PeerWait time.Duration

	// ForGPU, ForPeer and OnWire count the unfinished steps by what they wait for: this rank's own GPU; the receiver's
	// room or, for a receive, the sender's data; the delivery of a send.
	ForGPU, ForPeer, OnWire int
	// Changed is when a step last began, moved on or ended.
	Changed time.Duration
}

// Waits reports whether the link has unfinished steps.
func (l *Link) Waits() bool { return l.ForGPU+l.ForPeer+l.OnWire > 0 }

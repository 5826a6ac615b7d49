package recording

import "time"

// A Stage is how far an operation has got.
type Stage uint8

// The stages, in order.
const (
	// Called says that the program has made the call, and has not closed the group that holds it.
	Called Stage = iota
	// Connecting says that NCCL is preparing the launch. It stays there while it connects to a peer that is absent.
	Connecting
	// Launching says that NCCL is in CUDA's launch, which blocks if the GPU's queue is full.
	Launching
	// Launched says that the kernel is queued. If the operation is followed, it is behind other work on the GPU.
	Launched
	// Running says that the kernel has begun. It may be waiting for its peers.
	Running
	// Done says that the kernel has ended.
	Done
)

// String gives the stage's name in lower case.
func (s Stage) String() string {
	return [...]string{"called", "connecting", "launching", "launched", "running", "done"}[min(s, Done)]
}

// A Blindness says why an operation is not followed past its launch. Its stage then stops at Launched, which says
// nothing about whether it ran.
type Blindness uint8

// The causes.
const (
	// Followed is no blindness: the stage is where the operation really is.
	Followed Blindness = iota
	// LevelCalls says that the level is Calls.
	LevelCalls
	// AfterCapture says that the process has captured a graph, at level Kernels.
	AfterCapture
	// AfterBroadcast says that the communicator has had a broadcast, after which NCCL's kernel events are wrong.
	AfterBroadcast
	// Hidden says that NCCL gives no events for the way in which it ran the operation.
	Hidden
	// Overridden says that something else, such as ncclras, switched NCCL's kernel events off.
	Overridden
	// OldNCCL says that the process SharesRanks under NCCL 2.27. That NCCL does not show a graph's capture, and kernel
	// events in graphs can hang such a process, so it has none at all.
	OldNCCL
	// AfterSelfSend says that the rank has sent to itself on the communicator, as in any all-to-all. Up to NCCL 2.30,
	// kernel events are wrong from then on.
	AfterSelfSend
	// OutOfStep says that the communicator has mixed replays and plain calls. Up to NCCL 2.30, kernel events are wrong
	// from then on.
	OutOfStep
	// Damage says that a record of the operation fails its check, so that it may be past any stage.
	Damage
)

// String completes "it was not followed on the GPU, because ...". It is empty for Followed.
func (b Blindness) String() string {
	return [...]string{
		LevelCalls:     "the level was calls",
		AfterCapture:   "kernel events end at the first capture of a CUDA graph",
		AfterBroadcast: "this NCCL's kernel events are wrong after a broadcast",
		Hidden:         "NCCL reported no kernel for it",
		Overridden:     "NCCL's kernel events were switched off from outside",
		OldNCCL:        "under NCCL 2.27 a process with several ranks has no kernel events",
		AfterSelfSend:  "this NCCL's kernel events are wrong after an all-to-all, or any send to oneself",
		OutOfStep:      "this NCCL's kernel events are wrong once plain calls and a graph's replays have mixed",
		Damage:         "its record is damaged",
	}[min(b, Damage)]
}

// Cure says what to record with so that the operation is followed, or is empty if nothing helps. A process that
// SharesRanks has no cure for AfterCapture.
func (b Blindness) Cure() string {
	switch b {
	case LevelCalls:
		return "--level kernels"
	case AfterCapture:
		return "--level replays"
	case AfterBroadcast:
		return "NCCL_ALLGATHERV_ENABLE=0"
	case OldNCCL:
		return "NCCL 2.28 or later"
	case AfterSelfSend, OutOfStep:
		return "NCCL 2.32 or later"
	}
	return ""
}

// An Op is one operation of one rank. NCCL shows none for a collective of one rank or of no elements, and shows an
// all-to-all, a gather or a scatter as its sends and receives unless the copy engine runs it.
type Op struct {
	Comm *Comm
	// Verb is the name that package trace has for it: all_reduce, all_gather, reduce_scatter, broadcast, reduce,
	// alltoall, gather, scatter, send or recv; or else "collective". NCCL does not show the reduction.
	Verb string
	// Type is a name from results.Types, or is empty.
	Type string
	// Count is the number of elements as NCCL's API takes it: where a buffer has a block for each rank, of one block.
	Count int64
	// Peer is the root or the peer, as a rank within the communicator. It is Unknown for a collective with no root,
	// and for a send or a receive before its launch.
	Peer int

	// Seq is the same on all members for one collective: it counts the communicator's collectives from 0, in the
	// program's order. For a send or a receive it counts those of its Link, so that both halves of a transfer have
	// the same; it is Unknown before the launch, in a capture, and in a replay that is not followed.
	Seq int64
	// Replay is 0 for a call. When a graph runs a captured call, that is another Op, whose Replay counts from 1; a
	// collective has its capture's Seq, or Unknown if the capture is forgotten. A replay is first seen just before
	// its kernel. If it is not followed it is seen on some ranks only, or on none.
	Replay int64
	// Captured says that the call went into a graph. It does not run, so its last stage is Launched.
	Captured bool
	// Group is the same for the process's calls between one ncclGroupStart and its ncclGroupEnd, and for no others.
	// The replayed operations of one kernel share one too.
	Group int64
	// Kernel counts the communicator's kernels from 1, or is 0 if it is not known. The operations of one kernel may
	// share their times on the GPU, and may wait for each other.
	Kernel int64
	// Stream tells the process's CUDA streams apart.
	Stream uint32

	Stage Stage
	Blind Blindness
	// EndsEarly says that NCCL may report the operation's end too soon, without its wait for peers. NCCL reports the end
	// of each block's first warp. That is the whole operation in a ring, and in a kernel's only send or receive; but
	// it may be a tree's way up, or the send of a group whose receive hangs.
	EndsEarly bool
	// MayStillRun says that the operation EndsEarly and is Done, and that no later kernel has begun to prove it.
	MayStillRun bool
	// OnNetwork says that the operation is a Link's oldest with unfinished steps. So it has not finished, even if it is
	// not followed; if it is followed, it is at most Running. NCCL begins steps before the kernel runs.
	OnNetwork bool
	// MaybeAborted says that the operation ended just before its communicator was closed, after a long wait of its
	// own or of one before it. An abort ends kernels too, so Done does not prove that it finished.
	MaybeAborted bool
	// At has the time at which each stage was seen to begin. It is 0 for a stage that was not seen, even if it was
	// passed: NCCL loses some events, and an operation is also Done once a later kernel has begun.
	At [Done + 1]time.Duration
	// GPUStart is when the kernel began, in nanoseconds by the GPU's own timer. GPUTime is how long it took, waiting
	// included. Both are 0 unless the operation is Done and NCCL's times make sense.
	GPUStart int64
	GPUTime  time.Duration

	// Algorithm and Protocol are as NCCL names them, such as RING and LL128. They and Channels and InPlace are known
	// from the launch on. A send or a receive has only Channels.
	Algorithm, Protocol string
	Channels            int
	InPlace             bool
}

// IsPointToPoint reports whether the operation is a send or a receive.
func (o *Op) IsPointToPoint() bool { return o.Verb == "send" || o.Verb == "recv" }

// Open reports whether the operation is known to be unfinished.
func (o *Op) Open() bool {
	switch {
	case o.Blind == Damage:
		return false
	case o.Stage < Launched:
		return true
	}
	return o.Stage < Done && o.Blind == Followed && !o.Captured
}

// Since is the time of the last stage that was seen to begin.
func (o *Op) Since() time.Duration {
	var latest time.Duration
	for _, at := range o.At {
		latest = max(latest, at)
	}
	return latest
}

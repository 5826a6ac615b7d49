package backend

import "ncclbench/bench/elem"

// A Verb is one of NCCL's calls that move data, a local copy, or the launch of a kernel.
type Verb int

// The verbs. The C core uses the same numbers.
const (
	AllReduce Verb = iota
	AllGather
	ReduceScatter
	Broadcast
	Reduce
	AllToAll
	Gather
	Scatter
	Send
	Receive
	Copy
	// Put writes to the place To of its peer, and signals to the peer that it has.
	Put
	// Wait takes the signal of one Put.
	Wait
	// Launch runs a Kernel from the place From to the place To. Peer is the root.
	Launch
)

// A Call is one step of one rank's part in an operation, with the arguments of NCCL's call of the same name.
type Call struct {
	Verb     Verb
	From, To Place
	// Count is in elements.
	Count int64
	// Peer is the root, or the other end of a Send, Receive, Put or Wait.
	Peer int
	// Context is the context of a Put or Wait. It is below Group.Contexts.
	Context int
	// Kernel indexes the kernels of Backend.LoadKernels, in a Launch.
	Kernel int
	// Stage orders the calls: the calls of one stage form one NCCL group. A rank's calls are listed by rising stage.
	Stage int
	// Operation numbers the call's operation, in a list of calls that holds several operations.
	Operation int
}

// A Batch repeats one operation, or one list of operations.
type Batch struct {
	Type elem.Type
	Op   elem.Op
	// Calls has each local rank's part in the operation.
	Calls [][]Call
	// Timed puts one untimed operation first, and starts all ranks' clocks together.
	Timed bool
	// AfterIO says that the process has just written or sent something. The threads that this wakes get time to go
	// back to sleep before a Timed batch starts.
	AfterIO bool
	// Align is the collective that brings the ranks together, on a few bytes: AllReduce, AllGather or ReduceScatter.
	Align Verb
	// Iters iterations run, each of Aggregate operations.
	Iters, Aggregate int
	// Operation i moves all its places on by Stride * (i % Strides) bytes.
	Stride, Strides int64
	// Blocking and Graph are as in results.Settings.
	Blocking, Graph int
	// PerIter times each iteration, as well as the whole batch.
	PerIter bool
	// Faults, if not nil, says which local ranks misbehave on purpose.
	Faults []Fault
	// Kinds, in a batch of unlike operations, replaces Type and Op. It is indexed by Call.Operation.
	Kinds []Kind
	// PerStage times each stage of a single iteration.
	PerStage bool
	// Loads is how often the load of Backend.Load runs in each iteration.
	Loads int
}

// A Kind is what an operation has of its own, in a Batch of unlike operations.
type Kind struct {
	Type elem.Type
	Op   elem.Op
	// Split says which call of Backend.Split made the operation's communicators. 0 is the whole group.
	Split int
}

// KindOf gives the type, reduction and communicator of one of the batch's calls.
func (b *Batch) KindOf(c Call) Kind {
	if b.Kinds == nil {
		return Kind{Type: b.Type, Op: b.Op}
	}
	return b.Kinds[c.Operation]
}

// Fault is how a local rank behaves in the batch.
func (b *Batch) Fault(local int) Fault {
	if b.Faults == nil {
		return Healthy
	}
	return b.Faults[local]
}

// A Fault is a misbehaviour that a backend acts out, for --inject.
type Fault int

// The faults. The C core uses the same numbers.
const (
	Healthy Fault = iota
	// Slow pauses after each iteration, for a millisecond and three times as long as the iteration took.
	Slow
	// Hang issues nothing, and never returns.
	Hang
)

// A Timing is one rank's times for a whole batch, in seconds. The ranks of one thread share their Total and Host.
type Timing struct {
	Total float64
	// Host is the part of Total that was spent issuing operations.
	Host float64
	// Iters holds each iteration's time, if Batch.PerIter was set. With Batch.PerStage it holds the time of each
	// stage in which the rank has calls.
	Iters []float64
	// Load is the time until the batch's loads were done.
	Load float64
}

package backend

// A Feature is something that not every NCCL, driver or GPU has. Its value completes the sentence "NCCL 2.18 lacks
// ...". The names of types and reductions, such as "bfloat16" and "avg", are features too.
type Feature string

// Ways to set up a group and its buffers.
const (
	NullStream        Feature = "the null stream"
	ParallelInit      Feature = "parallel initialisation"
	LocalRegistration Feature = "buffer registration"
	SymmetricWindows  Feature = "symmetric windows"
	CTAPolicy         Feature = "a CTA policy"
	ZeroCTAPolicy     Feature = "the zero-CTA policy"
	// WindowReports is NCCL's telling when a request for symmetric windows has come to nothing.
	WindowReports Feature = "a way to tell symmetric windows from plain registration"
	// PeerLimit is what Group.Peers and Backend.Disconnect need.
	PeerLimit Feature = "a limit on a rank's peers"
	// Steering is what Group.Steered needs.
	Steering Feature = "a way to choose its algorithm and protocol"
)

// Operations, and ways to run them.
const (
	Graphs          Feature = "CUDA graphs"
	SoloFP8Scaling  Feature = "avg and mulsum of 8-bit floats on one rank"
	AggregatedSends Feature = "several sends to one peer in a group"
	// MixedGroups stands for a group whose collectives differ in size.
	MixedGroups Feature = "a group of collectives of different sizes"
	// RootedCalls stands for the verbs AllToAll, Gather and Scatter.
	RootedCalls Feature = "calls for alltoall, gather and scatter"
	// WindowAverages stands for the kernels of an all-reduce with avg, on symmetric windows.
	WindowAverages Feature = "all-reduce averages of floats under 64 bits on symmetric windows"
	// OneSided stands for the verbs Put and Wait.
	OneSided Feature = "ncclPutSignal and ncclWaitSignal"
	// SeveralContexts is what a Group.Contexts above 1 needs.
	SeveralContexts Feature = "several contexts for one-sided calls"
	// OneSidedGraphs stands for Put and Wait in a batch that has a Graph.
	OneSidedGraphs Feature = "one-sided calls in CUDA graphs"
	// PeerPointers is what a Kernel needs: every rank's windows within reach of every other rank's loads and stores.
	// Whether they are within reach shows only after Allocate.
	PeerPointers Feature = "pointers to the peers' windows"
	// Multimem stands for loads and stores that the NVLink switch carries out on all ranks' windows at once. It too
	// shows only after Allocate.
	Multimem Feature = "multimem"
	// Slowing is what gives the delay Slowed its effect. Whether it can have any shows only after LoadKernels.
	Slowing Feature = "a way to slow a rank down inside a kernel"
)

// Calls that make and end communicators.
const (
	Splitting    Feature = "ncclCommSplit"
	Finalizing   Feature = "ncclCommFinalize"
	ScalableInit Feature = "ncclCommInitRankScalable"
	Shrinking    Feature = "ncclCommShrink"
	Growing      Feature = "ncclCommGrow"
)

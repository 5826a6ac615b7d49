package backend

import "ncclbench/bench/elem"

// A Burst is operations that Backend.Stream runs back to back. All are filled before the first runs, and checked after
// the last, so their memory must not overlap.
type Burst struct {
	Steps []Step
	// Graph runs the steps as a CUDA graph.
	Graph bool
	// Delay puts one rank out of step with the others. It is for a burst of launches that is no graph.
	Delay Delay
}

// A Delay holds up one rank, which is numbered within the group. Its zero value is none.
type Delay struct {
	Kind DelayKind
	Rank int
}

// A DelayKind says where a rank is held up.
type DelayKind int

// The kinds of delay.
const (
	Undelayed DelayKind = iota
	// Late starts the rank's fills, and so its kernels, well after the other ranks have started their kernels.
	Late
	// Slowed makes the rank's kernel run far more slowly than the others'. The burst must have one operation.
	Slowed
)

// A Step is operations that are issued together: their calls of one stage form one NCCL group.
type Step struct {
	Operations []Operation
	// Turn and Usual pick the algorithm and protocol, as in a Choice.
	Turn  uint32
	Usual bool
	// Loads is how often the load of Backend.Load runs beside the step.
	Loads int
}

// An Operation is one collective with its checks.
type Operation struct {
	Type elem.Type
	Op   elem.Op
	// Parts is indexed by local rank.
	Parts []Part
}

// A Part is one rank's share of an Operation.
type Part struct {
	// Before is filled before the Calls. Spoil, which plants the fault of --inject, is filled after them. Then After
	// is checked.
	Before, Spoil, After []Segment
	Calls                []Call
}

// An Outcome is how an Operation went.
type Outcome struct {
	// Verdicts is indexed by local rank.
	Verdicts []Verdict
	// Offered is empty if NCCL asked for no choice. Chosen has several pairs if the step's operations of this
	// collective did not all get the same pair.
	Offered, Chosen Choices
}

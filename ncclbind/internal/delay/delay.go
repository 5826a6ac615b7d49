// Package delay holds the kernels with which a check delays one rank, so that a missing barrier in a collective's
// kernel turns into wrong data.
//
// A rank that starts late shows a missing opening barrier, and HoldUp on its stream is all that takes. A missing
// closing barrier is harder. The opening barrier starts all ranks together, and they then end within about 3 us of each
// other, which is less than the next kernel takes to start. So one rank must fall behind inside a kernel that is not
// ours. That rank's kernel is launched first, and waits at its opening barrier. Crowd then joins it on its
// multiprocessors, and floods their queues to memory. The other ranks start last and, even where they share the GPU,
// find multiprocessors that are free.
//
// delay.cu is the source, and "make ptx" compiles it to delay.ptx.
package delay

import _ "embed" // for the PTX

//go:generate sh compile.sh

// PTX has the kernels.
//
//go:embed delay.ptx
var PTX []byte

// The kernels' names. Each takes a time in nanoseconds, and Crowd also its memory.
const (
	HoldUp = "hold_up"
	Crowd  = "crowd"
)

const (
	// CrowdThreads is the size of a block of Crowd.
	CrowdThreads = 256
	// CrowdBlocksEach is how many blocks Crowd needs for each multiprocessor. A block goes where there is most room, so
	// with fewer none would join a running kernel.
	CrowdBlocksEach = 4
	// FlagBytes are the first of Crowd's memory, and must be zero at its launch.
	FlagBytes = 4 << 10
	// MemoryBytes is all of that memory.
	MemoryBytes = FlagBytes + 1<<20
)

// Package recording reads the file that the recorder plugin keeps for each process of a job.
//
// Read gives a file's operations and communicators, and ReadState the communicators alone, from the file's first pages.
// Both work while the job runs, and after it was killed. Package recordingtest writes such files, and docs/formats.md
// describes their bytes.
//
// Every time is a time.Duration since Process.Started, by the process's own monotonic clock, and 0 stands for "not
// seen". Times of different files cannot be compared, but the lengths of time between them can.
package recording

import (
	"time"

	"ncclbench/results"
)

// The environment variables that the plugin reads.
const (
	// FolderVariable names the folder for the files. The plugin makes it, with its parents, if it must.
	FolderVariable = "NCCLBENCH_RECORD_DIR"
	// LevelVariable holds a Level's name. The default is Kernels.
	LevelVariable = "NCCLBENCH_RECORD_LEVEL"
	// OperationsVariable says how many operations a file holds, from FewestOperations to MostOperations.
	OperationsVariable = "NCCLBENCH_RECORD_OPERATIONS"
	// PrefixVariable holds up to 64 letters, digits, dots, dashes and underscores that begin each file's name.
	PrefixVariable = "NCCLBENCH_RECORD_PREFIX"
	// CopyVariable, set to 1, has the plugin copy its records to the file even where it could map the file.
	CopyVariable = "NCCLBENCH_RECORD_COPY"
)

// The range of OperationsVariable, and its default.
const (
	FewestOperations  = 64
	DefaultOperations = 1 << 14
	MostOperations    = 1 << 17
)

// Extension ends the name of every file, which is PREFIXHOST-PID-RANDOM.ncclrec.
const Extension = ".ncclrec"

// Since is the first NCCL that can be recorded.
const Since results.Version = 22703

// Unknown stands for a rank or a number that was not recorded.
const Unknown = -1

// A Level says how much the plugin asks NCCL to show.
type Level uint8

// The levels. Each includes those before it.
const (
	// Calls follows each operation up to its launch.
	Calls Level = iota + 1
	// Kernels adds the network's transfers, and follows operations on the GPU until the first graph is captured.
	Kernels
	// Replays follows operations on the GPU in graphs too.
	Replays
)

// String gives the level's name, as LevelVariable takes it.
func (l Level) String() string {
	switch l {
	case Calls:
		return "calls"
	case Kernels:
		return "kernels"
	case Replays:
		return "replays"
	}
	return "unknown"
}

// A Recording is one process's file.
type Recording struct {
	Process
	// Comms has the communicators in the order of their creation. A process that holds several ranks of one
	// communicator has an entry for each.
	Comms []*Comm
	// Ops has the latest operations of all communicators, in the order of their calls. Unfinished ones stay in the
	// file when the ring wraps, so the first few may be much older than the rest.
	Ops  []Op
	Lost Lost
}

// A Process says who wrote a file, and how.
type Process struct {
	Host string
	PID  int
	// LauncherRank is the first that is set of RANK, OMPI_COMM_WORLD_RANK, PMIX_RANK, PMI_RANK and SLURM_PROCID, or
	// Unknown. Children inherit it, so several processes may have the same.
	LauncherRank int
	// Started is when the first communicator was made, by the host's own calendar.
	Started time.Time
	// Alive is the last time at which the process is known to have run. It advances 20 times a second until the
	// process ends or is frozen, and the file holds all that happened before it.
	Alive time.Duration
	// Exited says that the process called exit, with ExitCode. One that was killed or crashed did not, nor does a
	// program in Go, or one that calls _exit as the children of Python's multiprocessing do.
	Exited   bool
	ExitCode int
	// NCCL is the library's version, or 0 if it could not be found. Interface is the version of its profiler
	// interface. Interface 4, which is NCCL 2.27's, shows an operation only once it is launched: see SeesCalls.
	NCCL      results.Version
	Interface int
	// Level is the level that was asked for. SharesRanks says that the process holds several ranks of one
	// communicator, which lowers Replays to Kernels.
	Level       Level
	SharesRanks bool
	// Copied says that the records are copied to the file 20 times a second, so that what happened after Alive is
	// missing. Otherwise the file is mapped, and has every record up to the process's last instruction.
	Copied bool
}

// SeesCalls reports whether operations are seen from their call on. If not, a rank that seems never to have called
// one may be connecting or blocked in its launch. Such an NCCL also gives all-gathers and broadcasts in bytes, as
// int8, gives a group's operations in its own order, and shows a graph's replays as plain calls.
func (p *Process) SeesCalls() bool { return p.Interface > 4 }

// Lost counts what the file does not hold.
type Lost struct {
	// Earlier says that the process made operations before those in Ops: the ring has wrapped, or only the latest
	// were asked for. Operations counts all that are missing from Ops, for whatever cause. ReadState sets neither.
	Earlier    bool
	Operations int64
	// Damaged counts the operations with a record that fails its check. An operation whose call is damaged is left
	// out; otherwise it is Blind by Damage.
	Damaged int64
	// Comms counts the communicators that are missing from the table, which holds 1,024. Closed ones go first.
	Comms int64
	// Events counts NCCL's events for which the plugin had no room, or whose operation had left the ring.
	Events int64
	// Relayed counts the network operations that this process did for other processes' ranks (PXN). They are in
	// no file's Links.
	Relayed int64
}

// Waited is the longest Comm.Waited of the communicators that are not closed: for how long the process has had
// something unfinished that made no progress.
func (r *Recording) Waited() time.Duration {
	var longest time.Duration
	for _, comm := range r.Comms {
		if comm.Closed == 0 {
			longest = max(longest, comm.Waited)
		}
	}
	return longest
}

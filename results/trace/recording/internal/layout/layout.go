// Package layout has the bytes of a recording, for its reader and its writer. It is the twin of the plugin's format.h,
// and docs/formats.md describes both. Every number is little-endian, and no structure has hidden padding.
package layout

import "encoding/binary"

// Magic begins every file. Version changes when an older reader would misread the file.
const (
	Magic   = "\x89NCCLREC"
	Version = 1
)

// A file is a Header, the count of slots taken, two areas for a state, and a ring of slots.
const (
	HeaderBytes = 256
	TakenAt     = 256
	StatesAt    = 512
	StateBytes  = 96
	CommBytes   = 352
	LinkBytes   = 96
	SlotBytes   = 192
)

// The most entries that a state has.
const (
	MostComms = 1024
	MostLinks = 4096
)

// A Header is written once. Its seal covers what follows the seal.
type Header struct {
	Magic             [8]byte
	Version, _        uint32
	Seal              uint64
	Started           int64
	AreaBytes, Slots  uint32
	PID, LauncherRank int32
	NCCL, Interface   uint32
	Level, Copied     uint8
	_                 [70]byte
	Host              [128]byte
}

// HeaderSealAt is the offset of Header.Seal.
const HeaderSealAt = 16

// A State is followed by its Comms and Links, which its seal covers too.
type State struct {
	Seal, Serial, Alive uint64
	// Taken counts the ring's slots that were taken, and Operations those of them that hold an operation.
	Taken, Operations              uint64
	LostComms, LostEvents, Relayed uint64
	Comms, Links                   uint32
	ExitCode                       int32
	Exited, SharesRanks            uint8
	_                              [18]byte
}

// A Comm is one rank of a communicator.
type Comm struct {
	ID                                                   uint32
	Rank, Size, Nodes                                    int32
	Hash, Created, Closed, LastCall, Progress            uint64
	Collectives, Finished, Transfers, Captures, Replayed uint64
	// EndedKernels is the number of the last kernel that is known to have ended, with all before it.
	EndedKernels                   uint64
	Blind, Miscounted, MayStillRun uint8
	_                              [13]byte
	Name                           [32]byte
	// OldestNumber is the number of the oldest open operation, and Oldest a copy of its slot, or else all zeros.
	OldestNumber uint64
	Oldest       [SlotBytes]byte
}

// A Link is one direction between a rank and a peer.
type Link struct {
	Comm                                                        uint32
	Peer                                                        int32
	Calls, Steps, Bytes, Wire, Busy, PeerWait, Changed, Stalled uint64
	// WaitingOp is the number of the oldest operation with an unfinished step, or all ones.
	WaitingOp               uint64
	ForGPU, ForPeer, OnWire uint32
	Send                    uint8
	_                       [3]byte
}

// A Part is a range of a slot that begins with a seal, and is written once for each operation.
type Part struct{ At, Bytes int }

// The parts of a slot. All but Plan have their time after the seal.
var (
	Call       = Part{0, 64}
	Connecting = Part{64, 16}
	Launching  = Part{80, 16}
	Launched   = Part{96, 16}
	Running    = Part{112, 16}
	Plan       = Part{128, 32}
	Done       = Part{160, 32}
)

// Of returns the part's bytes within a slot.
func (p Part) Of(slot []byte) []byte { return slot[p.At : p.At+p.Bytes] }

// Seed is what the part's check starts from, for the operation of the given number.
func (p Part) Seed(number uint64) uint64 { return number*SlotBytes + uint64(p.At) }

// The offsets of fields within their parts. A slot is decoded by hand, since a job has millions.
const (
	TimeAt = 8

	CallCountAt    = 16
	CallSeqAt      = 24
	CallGroupAt    = 32
	CallReplayAt   = 40
	CallCommAt     = 48
	CallRootAt     = 52
	CallStreamAt   = 56
	CallVerbAt     = 60
	CallTypeAt     = 61
	CallCapturedAt = 62
	CallBlindAt    = 63

	PlanKernelAt    = 8
	PlanSeqAt       = 16
	PlanPeerAt      = 24
	PlanAlgorithmAt = 28
	PlanProtocolAt  = 29
	PlanChannelsAt  = 30
	PlanFlagsAt     = 31

	DoneStartAt = 16
	DoneEndAt   = 24
)

// A plan's flags say whether it is in place, and above that why it is not followed.
const (
	InPlace    = 1
	BlindShift = 4
)

// The names for the codes in a slot. Code 0 is for a name that the plugin does not know.
var (
	Verbs = []string{"collective", "all_reduce", "all_gather", "reduce_scatter", "broadcast", "reduce", "send", "recv",
		"alltoall", "gather", "scatter"}
	Types = []string{"", "float", "bfloat16", "half", "int8", "uint8", "int32", "uint32", "int64", "uint64", "double",
		"f8e4m3", "f8e5m2"}
	Algorithms = []string{"", "RING", "TREE", "NVLS", "NVLS_TREE", "PAT", "COLLNET_DIRECT", "COLLNET_CHAIN"}
	Protocols  = []string{"", "LL", "LL128", "SIMPLE"}
)

// Check gives the low half of a record's seal, from the words after the seal. It is never 0, which marks a record that
// is being written. The high half is the ring's lap, counted from 1, or 0 outside the ring.
func Check(seed uint64, record []byte) uint32 {
	const multiplier = 0x9e3779b97f4a7c15
	sum := (seed + 1) * multiplier
	for words := record[8:]; len(words) >= 8; words = words[8:] {
		sum = (sum ^ binary.LittleEndian.Uint64(words)) * multiplier
		sum ^= sum >> 32
	}
	return max(uint32(sum), 1)
}

// Seal splits the seal with which a record begins.
func Seal(record []byte) (lap, check uint32) {
	return binary.LittleEndian.Uint32(record[4:]), binary.LittleEndian.Uint32(record)
}

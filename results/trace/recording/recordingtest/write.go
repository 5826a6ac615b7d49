// Package recordingtest writes recordings for tests, from the types that package recording reads them into.
package recordingtest

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"ncclbench/results/trace/recording"
	"ncclbench/results/trace/recording/internal/layout"
)

// Save writes Encode's bytes into a folder, under a name like the plugin's, and returns the path.
func Save(folder string, r *recording.Recording) (string, error) {
	path := pathOf(folder, r)
	return path, os.WriteFile(path, Encode(r), 0o644)
}

func pathOf(folder string, r *recording.Recording) string {
	name := fmt.Sprintf("%s-%d-%08x%s", r.Host, r.PID, uint32(r.Started.UnixMilli()), recording.Extension)
	return filepath.Join(folder, name)
}

// Encode gives the smallest file that reads as r. Every operation's Comm must be one of r.Comms.
//
// What the reader works out may be left out: a communicator's Oldest and Waited, and its counts and times as far as
// Ops show them. A zero Level is Kernels, and a zero Interface is 5. A stage that has no time in Op.At gets that of the
// stage before. Lost.Operations says how many operations came before Ops; Lost.Damaged is ignored.
// An operation's EndsEarly, MayStillRun and MaybeAborted follow from the rest, and OnNetwork needs a Link that waits.
// An open operation is read as Done if one with a higher Kernel is running.
func Encode(r *recording.Recording) []byte {
	slots := max(len(r.Ops), 1)
	start, inOrder := encodeParts(r, slots)
	wrapsAt := (slots - int(r.Lost.Operations)%slots) * layout.SlotBytes
	return slices.Concat(start, inOrder[wrapsAt:], inOrder[:wrapsAt])
}

// SaveTail is like Save, for a ring of the default size of which r.Ops are the last few operations. The rest of the
// ring is a hole, so that many thousand files fit on a disk.
func SaveTail(folder string, r *recording.Recording) error {
	const slots = recording.DefaultOperations
	start, inOrder := encodeParts(r, slots)
	firstAt := int(r.Lost.Operations) % slots * layout.SlotBytes
	wrapsAt := min(slots*layout.SlotBytes-firstAt, len(inOrder))
	file, err := os.Create(pathOf(folder, r))
	if err != nil {
		return err
	}
	_, startErr := file.Write(slices.Concat(start, inOrder[wrapsAt:]))
	_, tailErr := file.WriteAt(inOrder[:wrapsAt], int64(len(start)+firstAt))
	return errors.Join(startErr, tailErr, file.Truncate(int64(len(start)+slots*layout.SlotBytes)), file.Close())
}

// encodeParts gives what comes before a ring of so many slots, and the slots of r.Ops in their order.
func encodeParts(r *recording.Recording, slots int) (start, inOrder []byte) {
	first := uint64(r.Lost.Operations)
	comms := make([]layout.Comm, len(r.Comms))
	entryOf := map[*recording.Comm]*layout.Comm{}
	var links []layout.Link
	for i, comm := range r.Comms {
		comms[i] = commEntry(comm, uint32(i))
		entryOf[comm] = &comms[i]
		for _, link := range comm.Links {
			links = append(links, linkEntry(link, uint32(i), waitingOp(r, comm, link)))
		}
	}
	inOrder = make([]byte, max(len(r.Ops), 1)*layout.SlotBytes)
	for i := range r.Ops {
		op, number := &r.Ops[i], first+uint64(i)
		entry := entryOf[op.Comm]
		slot := inOrder[i*layout.SlotBytes:][:layout.SlotBytes]
		writeSlot(slot, op, entry.ID, number, uint32(number/uint64(slots)+1))
		include(entry, op)
		if op.Open() && entry.Oldest == [layout.SlotBytes]byte{} {
			entry.OldestNumber, entry.Oldest = number, [layout.SlotBytes]byte(slot)
		}
	}
	taken := first + uint64(len(r.Ops))
	state := encode(layout.State{
		Serial: 1, Alive: uint64(r.Alive), Taken: taken, Operations: taken,
		LostComms: uint64(r.Lost.Comms), LostEvents: uint64(r.Lost.Events), Relayed: uint64(r.Lost.Relayed),
		Comms: uint32(len(comms)), Links: uint32(len(links)),
		ExitCode: int32(r.ExitCode), Exited: flag(r.Exited), SharesRanks: flag(r.SharesRanks),
	}, comms, links)
	seal(state, 0, 0)
	return slices.Concat(header(r, len(state), slots, taken), state, make([]byte, len(state))), inOrder
}

func header(r *recording.Recording, areaBytes, slots int, taken uint64) []byte {
	h := layout.Header{
		Magic: [8]byte([]byte(layout.Magic)), Version: layout.Version,
		AreaBytes: uint32(areaBytes), Slots: uint32(slots), PID: int32(r.PID), LauncherRank: int32(r.LauncherRank),
		NCCL: uint32(r.NCCL), Interface: uint32(cmp.Or(r.Interface, 5)),
		Level: uint8(cmp.Or(r.Level, recording.Kernels)), Copied: flag(r.Copied),
	}
	if !r.Started.IsZero() {
		h.Started = r.Started.UnixNano()
	}
	copy(h.Host[:], r.Host)
	start := encode(h, taken, make([]byte, layout.StatesAt-layout.TakenAt-8))
	seal(start[layout.HeaderSealAt:layout.HeaderBytes], 0, 0)
	return start
}

func commEntry(c *recording.Comm, id uint32) layout.Comm {
	entry := layout.Comm{
		ID: id, Rank: int32(c.Rank), Size: int32(c.Size), Nodes: int32(c.Nodes), Hash: c.Hash,
		Created: uint64(c.Created), Closed: uint64(c.Closed), LastCall: uint64(c.LastCall), Progress: uint64(c.Progress),
		Collectives: uint64(c.Collectives), Finished: uint64(c.Finished), Transfers: uint64(c.Transfers),
		Captures: uint64(c.Captures), Replayed: uint64(c.Replayed), Blind: uint8(c.Blind), Miscounted: flag(c.Miscounted),
		MayStillRun: flag(c.MayStillRun),
	}
	copy(entry.Name[:len(entry.Name)-1], c.Name)
	return entry
}

// include raises a communicator's entry to what one of its operations shows, so that ReadState agrees with Read.
func include(entry *layout.Comm, op *recording.Op) {
	entry.LastCall = max(entry.LastCall, uint64(op.At[recording.Called]))
	entry.Progress = max(entry.Progress, uint64(op.At[recording.Running]), uint64(op.At[recording.Done]))
	if op.IsPointToPoint() || op.Replay > 0 {
		return
	}
	entry.Collectives = max(entry.Collectives, uint64(op.Seq+1))
	if op.Stage == recording.Done {
		entry.Finished = max(entry.Finished, uint64(op.Seq+1))
	}
}

// waitingOp gives the number of a communicator's first operation that is OnNetwork and could use the link.
func waitingOp(r *recording.Recording, comm *recording.Comm, link recording.Link) uint64 {
	if !link.Waits() {
		return math.MaxUint64
	}
	for i := range r.Ops {
		op := &r.Ops[i]
		uses := !op.IsPointToPoint() || op.Peer == link.Peer && (op.Verb == "send") == link.Send
		if op.Comm == comm && op.OnNetwork && uses {
			return uint64(r.Lost.Operations) + uint64(i)
		}
	}
	return math.MaxUint64
}

func linkEntry(l recording.Link, comm uint32, waitingOp uint64) layout.Link {
	return layout.Link{
		WaitingOp: waitingOp,
		Comm:      comm, Peer: int32(l.Peer), Send: flag(l.Send), Calls: uint64(l.Calls), Steps: uint64(l.Steps),
		Bytes: uint64(l.Bytes), Wire: uint64(l.Wire), Busy: uint64(l.Busy), PeerWait: uint64(l.PeerWait),
		Changed: uint64(l.Changed), ForGPU: uint32(l.ForGPU), ForPeer: uint32(l.ForPeer), OnWire: uint32(l.OnWire),
		Stalled: uint64(l.Stalled),
	}
}

func writeSlot(slot []byte, op *recording.Op, comm uint32, number uint64, lap uint32) {
	parts := []layout.Part{layout.Call, layout.Connecting, layout.Launching, layout.Launched, layout.Running, layout.Done}
	parts = parts[:op.Stage+1]
	var at time.Duration
	for stage, part := range parts {
		at = cmp.Or(op.At[stage], at)
		binary.LittleEndian.PutUint64(part.Of(slot)[layout.TimeAt:], uint64(at))
	}
	writeCall(layout.Call.Of(slot), op, comm)
	if op.Stage >= recording.Launched {
		writePlan(layout.Plan.Of(slot), op)
		parts = append(parts, layout.Plan)
	}
	if op.Stage == recording.Done {
		// A time with no start would be read as no time.
		start := cmp.Or(op.GPUStart, int64(flag(op.GPUTime > 0)))
		binary.LittleEndian.PutUint64(layout.Done.Of(slot)[layout.DoneStartAt:], uint64(start))
		binary.LittleEndian.PutUint64(layout.Done.Of(slot)[layout.DoneEndAt:], uint64(start+int64(op.GPUTime)))
	}
	for _, part := range parts {
		seal(part.Of(slot), part.Seed(number), lap)
	}
}

func writeCall(call []byte, op *recording.Op, comm uint32) {
	seq, root := op.Seq, op.Peer
	if op.IsPointToPoint() {
		seq, root = recording.Unknown, recording.Unknown
	}
	binary.LittleEndian.PutUint64(call[layout.CallCountAt:], uint64(op.Count))
	binary.LittleEndian.PutUint64(call[layout.CallSeqAt:], uint64(seq))
	binary.LittleEndian.PutUint64(call[layout.CallGroupAt:], uint64(op.Group))
	binary.LittleEndian.PutUint64(call[layout.CallReplayAt:], uint64(op.Replay))
	binary.LittleEndian.PutUint32(call[layout.CallCommAt:], comm)
	binary.LittleEndian.PutUint32(call[layout.CallRootAt:], uint32(root))
	binary.LittleEndian.PutUint32(call[layout.CallStreamAt:], op.Stream)
	call[layout.CallVerbAt] = codeOf(layout.Verbs, op.Verb)
	call[layout.CallTypeAt] = codeOf(layout.Types, op.Type)
	call[layout.CallCapturedAt] = flag(op.Captured)
	call[layout.CallBlindAt] = byte(op.Blind)
}

func writePlan(plan []byte, op *recording.Op) {
	binary.LittleEndian.PutUint64(plan[layout.PlanKernelAt:], uint64(op.Kernel))
	binary.LittleEndian.PutUint64(plan[layout.PlanSeqAt:], uint64(op.Seq))
	binary.LittleEndian.PutUint32(plan[layout.PlanPeerAt:], uint32(op.Peer))
	plan[layout.PlanAlgorithmAt] = codeOf(layout.Algorithms, op.Algorithm)
	plan[layout.PlanProtocolAt] = codeOf(layout.Protocols, op.Protocol)
	plan[layout.PlanChannelsAt] = byte(op.Channels)
	plan[layout.PlanFlagsAt] = flag(op.InPlace) * layout.InPlace
}

func seal(record []byte, seed uint64, lap uint32) {
	binary.LittleEndian.PutUint64(record, uint64(lap)<<32|uint64(layout.Check(seed, record)))
}

// encode joins values of fixed size.
func encode(values ...any) []byte {
	var joined []byte
	for _, value := range values {
		joined, _ = binary.Append(joined, binary.LittleEndian, value)
	}
	return joined
}

func codeOf(names []string, name string) byte { return byte(max(slices.Index(names, name), 0)) }

func flag(set bool) uint8 {
	if set {
		return 1
	}
	return 0
}

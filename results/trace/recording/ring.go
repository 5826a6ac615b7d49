package recording

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"ncclbench/results/trace/recording/internal/layout"
)

// slotsInARead bounds the reader's buffer.
const slotsInARead = 512

// A numberedOp is an operation with its place among all that the process made.
type numberedOp struct {
	Op
	number uint64
	comm   *comm
}

// A finding is what a slot or one of its parts turns out to hold.
type finding int

const (
	// absent is a record that was never written, is being written, or is an earlier operation's.
	absent finding = iota
	whole
	// overwritten is a record of a later operation, which took the slot while the file was being read.
	overwritten
	damaged
)

// readRing sets Ops from the slots that hold the latest operations, and brings the communicators up to date with them.
func (f *file) readRing(latest uint64) error {
	slots := uint64(f.header.Slots)
	// No check covers f.taken, so it only ever widens what is read.
	end := max(f.state.Taken, f.taken)
	wanted := f.state.Taken - min(f.state.Taken, latest)
	first := wanted
	for _, comm := range f.comms {
		if comm.oldest != nil {
			first = min(first, comm.oldest.number)
		}
	}
	ranges := [][2]uint64{{first % slots, end % slots}}
	switch {
	case end-first >= slots:
		ranges = [][2]uint64{{0, slots}}
	case first%slots > end%slots:
		ranges = [][2]uint64{{0, end % slots}, {first % slots, slots}}
	}
	var ops []numberedOp
	for _, r := range ranges {
		var err error
		if ops, err = f.readSlots(ops, r[0], r[1], end); err != nil {
			return err
		}
	}
	slices.SortFunc(ops, func(a, b numberedOp) int { return cmp.Compare(a.number, b.number) })
	f.settle(ops, wanted)
	return nil
}

// readSlots appends the operations in a range of slots. Those from number end on came after the reading began.
func (f *file) readSlots(ops []numberedOp, from, to, end uint64) ([]numberedOp, error) {
	ringAt := layout.StatesAt + 2*int64(f.header.AreaBytes)
	buffer := make([]byte, min(to-from, slotsInARead)*layout.SlotBytes)
	for from < to {
		read := buffer[:min(to-from, slotsInARead)*layout.SlotBytes]
		if err := f.readAt(read, ringAt+int64(from)*layout.SlotBytes); err != nil {
			return nil, err
		}
		ops = slices.Grow(ops, len(read)/layout.SlotBytes)
		for slot := range slices.Chunk(read, layout.SlotBytes) {
			lap, _ := layout.Seal(slot)
			number := uint64(lap-1)*uint64(f.header.Slots) + from
			op, found := f.decodeSlot(slot, number)
			if found == damaged || op.Blind == Damage {
				f.Lost.Damaged++
			}
			if found == whole && number < end {
				ops = append(ops, op)
			}
			from++
		}
	}
	return ops, nil
}

// inspect says what a part of a slot holds for the operation of the given number.
func (f *file) inspect(slot []byte, part layout.Part, number uint64) finding {
	record := part.Of(slot)
	slots := uint64(f.header.Slots)
	lap, check := layout.Seal(record)
	writer := uint64(lap-1)*slots + number%slots
	switch {
	case lap == 0 && check == 0:
		return absent
	case check != 0 && check != layout.Check(part.Seed(writer), record):
		return damaged
	case writer > number:
		return overwritten
	case writer < number || check == 0:
		return absent
	}
	return whole
}

// stageParts has the part that each stage after Called writes.
var stageParts = [...]layout.Part{
	Connecting: layout.Connecting, Launching: layout.Launching, Launched: layout.Launched,
	Running: layout.Running, Done: layout.Done,
}

// decodeSlot gives the operation of the given number, if the slot has its call and its communicator is known.
func (f *file) decodeSlot(slot []byte, number uint64) (numberedOp, finding) {
	if found := f.inspect(slot, layout.Call, number); found != whole {
		return numberedOp{}, found
	}
	comm := f.comms[binary.LittleEndian.Uint32(slot[layout.CallCommAt:])]
	if comm == nil {
		return numberedOp{}, absent
	}
	op := numberedOp{Op: callOf(layout.Call.Of(slot), comm.Comm), number: number, comm: comm}
	plan := f.inspect(slot, layout.Plan, number)
	if plan == whole {
		op.setPlan(layout.Plan.Of(slot))
	}
	worst := plan
	for stage := Connecting; stage <= Done; stage++ {
		found := f.inspect(slot, stageParts[stage], number)
		if found == overwritten {
			return numberedOp{}, overwritten
		}
		if found == whole {
			op.Stage = stage
			op.At[stage] = duration(word(stageParts[stage].Of(slot), layout.TimeAt))
		}
		worst = max(worst, found)
	}
	if op.Stage == Done {
		op.setGPUTimes(layout.Done.Of(slot))
	}
	switch worst {
	case overwritten:
		return numberedOp{}, overwritten
	case damaged:
		op.Blind = Damage
	}
	return op, whole
}

func callOf(call []byte, comm *Comm) Op {
	op := Op{
		Comm:     comm,
		Verb:     nameOf(layout.Verbs, call[layout.CallVerbAt]),
		Type:     nameOf(layout.Types, call[layout.CallTypeAt]),
		Count:    count(word(call, layout.CallCountAt)),
		Peer:     rankWithin(int32(binary.LittleEndian.Uint32(call[layout.CallRootAt:])), comm.Size),
		Seq:      seqOf(word(call, layout.CallSeqAt)),
		Replay:   count(word(call, layout.CallReplayAt)),
		Captured: call[layout.CallCapturedAt] != 0,
		Group:    count(word(call, layout.CallGroupAt)),
		Stream:   binary.LittleEndian.Uint32(call[layout.CallStreamAt:]),
		Blind:    min(Blindness(call[layout.CallBlindAt]), Damage),
	}
	op.At[Called] = duration(word(call, layout.TimeAt))
	return op
}

func (o *Op) setPlan(plan []byte) {
	flags := plan[layout.PlanFlagsAt]
	o.Blind = cmp.Or(o.Blind, min(Blindness(flags>>layout.BlindShift), Damage))
	o.Kernel = count(word(plan, layout.PlanKernelAt))
	o.Algorithm = nameOf(layout.Algorithms, plan[layout.PlanAlgorithmAt])
	o.Protocol = nameOf(layout.Protocols, plan[layout.PlanProtocolAt])
	o.Channels = int(plan[layout.PlanChannelsAt])
	o.InPlace = flags&layout.InPlace != 0
	if o.IsPointToPoint() {
		o.Seq = seqOf(word(plan, layout.PlanSeqAt))
		o.Peer = rankWithin(int32(binary.LittleEndian.Uint32(plan[layout.PlanPeerAt:])), o.Comm.Size)
	}
}

func (o *Op) setGPUTimes(done []byte) {
	start, end := word(done, layout.DoneStartAt), word(done, layout.DoneEndAt)
	if start > 0 && start <= end && end <= math.MaxInt64 {
		o.GPUStart, o.GPUTime = int64(start), duration(end-start)
	}
}

func word(record []byte, offset int) uint64 { return binary.LittleEndian.Uint64(record[offset:]) }

func seqOf(stored uint64) int64 {
	if stored == math.MaxUint64 {
		return Unknown
	}
	return count(stored)
}

func nameOf(names []string, code byte) string {
	if int(code) >= len(names) {
		return names[0]
	}
	return names[code]
}

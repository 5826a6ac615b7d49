package trace

import (
	"cmp"
	"slices"
)

// A recording has a rank's calls as the program made them, which is what a hang turns on. Its speed and its step are a
// matter of what the GPUs ran, which this file works out.

// HidesReplays reports whether a recorded job has CUDA graphs whose replays are not followed.
func (j *Job) HidesReplays() bool {
	for _, r := range j.Ranks {
		if r.Recorded.HidesReplays() {
			return true
		}
	}
	return false
}

// Executed gives a copy of a recorded job with the operations that its GPUs were given, in the order in which they ran.
// As in other kinds of trace, a batch is of one group, and its last operation has the time of the whole. If the job
// HidesReplays, the captured calls stand in for the replays. Otherwise they are left out.
func (j *Job) Executed() *Job {
	executed := *j
	executed.Ranks = map[int]*Rank{}
	executed.isExecuted = true
	hidesReplays := j.HidesReplays()
	for number, r := range j.Ranks {
		own := *r
		own.Ops, own.Unbroken = nil, 0
		batches := executedBatches(r.Ops, hidesReplays)
		for _, batch := range batches {
			if batch.first < r.Unbroken {
				own.Unbroken = len(own.Ops) + len(batch.ops)
			}
			own.Ops = appendBatch(own.Ops, batch.ops)
		}
		executed.Ranks[number] = &own
	}
	return &executed
}

// A batch is operations that were launched together in one group. first is its place among its rank's operations.
type batch struct {
	ops   []Op
	first int
}

// batchesOf cuts a rank's operations into batches.
func batchesOf(ops []Op) []batch {
	var batches []batch
	first := 0
	for i, op := range ops {
		if !op.Joined || i+1 == len(ops) || ops[i+1].Group != op.Group {
			batches = append(batches, batch{ops: ops[first : i+1], first: first})
			first = i + 1
		}
	}
	return batches
}

// executedBatches gives the batches that a rank launched, in the order in which they ran.
func executedBatches(ops []Op, hidesReplays bool) []batch {
	// A program's calls run ahead of the replays of its graphs, so only the kernels' times give the order of both.
	goesByKernels := !hidesReplays && slices.ContainsFunc(ops, func(op Op) bool { return op.Replayed })
	// NCCL drops a send to oneself that is in place, and never names its peer.
	isDropped := func(op Op) bool { return op.State == Unseen && op.IsPointToPoint() && op.Peer == Unknown }
	batches := batchesOf(ops)
	for i, b := range batches {
		if slices.ContainsFunc(b.ops, isDropped) {
			batches[i].ops = slices.DeleteFunc(slices.Clone(b.ops), isDropped)
		}
	}
	batches = slices.DeleteFunc(batches, func(b batch) bool {
		if len(b.ops) == 0 {
			return true
		}
		switch op := b.ops[0]; op.State {
		case Grouped, Connecting:
			return true
		case Captured:
			return !hidesReplays
		case Scheduled: // a send or a receive has no peer until its launch is complete
			return goesByKernels || op.IsPointToPoint() && op.Peer == Unknown
		default:
			return op.Replayed && hidesReplays
		}
	})
	if goesByKernels {
		slices.SortStableFunc(batches, func(a, b batch) int { return cmp.Compare(a.began(), b.began()) })
	}
	return batches
}

// began is when the batch's kernel began, or if that is not known, when its first call was made.
func (b batch) began() int64 {
	if timed := slices.IndexFunc(b.ops, func(op Op) bool { return op.Micros > 0 }); timed >= 0 {
		return b.ops[timed].Time
	}
	return b.ops[0].Time
}

// appendBatch appends a batch's operations, and gives the last of them the time of all. They may have run side by side
// or one after another.
func appendBatch(ops, batch []Op) []Op {
	var began, ended int64
	var sum, longest float32
	for _, op := range batch {
		if op.Micros > 0 && op.State == Completed {
			began = min(cmp.Or(began, op.Time), op.Time)
			ended = max(ended, op.end())
			sum += op.Micros
			longest = max(longest, op.Micros)
		}
		op.Micros, op.Joined = 0, true
		ops = append(ops, op)
	}
	last := &ops[len(ops)-1]
	last.Joined = false
	last.EndsEarly = slices.ContainsFunc(batch, func(op Op) bool { return op.EndsEarly })
	last.Time = cmp.Or(began, last.Time)
	last.Micros = max(min(float32(ended-began)/1e3, sum), longest)
	return ops
}

// FoldAllToAlls changes an Executed job, so that each batch in which a rank exchanges data with all of its group is one
// all-to-all. NCCL shows a plugin only the sends and receives of those.
func (j *Job) FoldAllToAlls() {
	// All-to-alls are numbered apart from a communicator's collectives, and so have a group of their own.
	twins := map[*Group]*Group{}
	for _, r := range j.Ranks {
		if !slices.ContainsFunc(r.Ops, func(op Op) bool { return op.IsPointToPoint() }) {
			continue
		}
		calls := callTable{}
		var folded []Op
		for _, batch := range batchesOf(r.Ops) {
			op := batch.ops[len(batch.ops)-1]
			call, seq := allToAllOf(batch.ops, r.Rank)
			if seq == 0 {
				folded = append(folded, batch.ops...)
				continue
			}
			if twins[op.Group] == nil {
				twins[op.Group] = new(*op.Group)
			}
			call.Group = twins[op.Group]
			op.Call, op.Seq = calls.intern(call), seq
			folded = append(folded, op)
		}
		r.Ops = folded
	}
}

// allToAllOf gives the all-to-all that a rank's batch amounts to, and its number, which is 0 if there is none. Sends
// are numbered for each peer, and other transfers may have come between. So the number is that of the rank's send to
// itself, or else one that all its sends and receives share.
func allToAllOf(batch []Op, rank int) (call Call, seq int64) {
	call = Call{Verb: AllToAll, Type: batch[0].Type, Width: batch[0].Width, Peer: Unknown}
	withOthers, shared := 0, batch[0].Seq
	for _, op := range batch {
		if !op.IsPointToPoint() || op.Type != call.Type {
			return call, 0
		}
		if op.Verb == Send {
			call.In += op.In
		} else {
			call.Out += op.Out
		}
		if op.PeerRank() == rank {
			seq = op.Seq
			continue
		}
		withOthers++
		if op.Seq != shared {
			shared = 0
		}
	}
	if withOthers == 0 || withOthers != 2*(len(batch[0].Group.Ranks)-1) {
		return call, 0
	}
	return call, cmp.Or(seq, shared)
}

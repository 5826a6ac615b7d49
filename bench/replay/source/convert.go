package source

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"ncclbench/bench/elem"
	"ncclbench/bench/replay/step"
	"ncclbench/results/stats"
	"ncclbench/results/trace"
	"ncclbench/results/units"
)

// A converter holds one kind of a job's traces in one order, with the operations that each meeting becomes.
type converter struct {
	*orderer
	job *trace.Job
	// ops has each meeting's operations. They are on no family yet.
	ops [][]step.Op
	// guessedSplits is set if the trace lacks the splits of an uneven all-to-all.
	guessedSplits bool
	// isCut is set if the ranks' last calls are left out, since not all had made them.
	isCut bool
}

// convert puts a job's traces in one order, or says why they cannot complete. If any rank has no trace, the
// lowest traced rank stands for all.
func convert(job *trace.Job) (*converter, error) {
	if job.Kind == trace.Recording {
		job = executedOf(job)
	}
	if err := checkJob(job); err != nil {
		return nil, err
	}
	ranks, untraced := job.Sorted(), job.Untraced()
	if untraced != nil {
		ranks = ranks[:1]
	}
	ranks, err := cutToUnbroken(ranks)
	if err != nil {
		return nil, err
	}
	for _, r := range ranks {
		for _, op := range r.Ops {
			if err := checkReplayable(op.Call, r.Rank, job.Size, untraced); err != nil {
				return nil, err
			}
		}
	}
	// A profile's collectives have no numbers but their counts, which do not tell at which end it lacks some.
	var isCut bool
	var tooFarApart error
	if job.Kind != trace.Profile {
		ranks, isCut, tooFarApart = cutToCommonEnd(ranks, job.Kind)
	}
	ordered, err := order(ranks)
	if err != nil {
		return nil, cmp.Or(tooFarApart, err)
	}
	c := &converter{orderer: ordered, job: job, isCut: isCut, ops: make([][]step.Op, 0, len(ordered.meetings))}
	for _, m := range c.meetings {
		ops, err := c.opsOf(m)
		if err != nil {
			return nil, err
		}
		c.ops = append(c.ops, ops)
	}
	return c, nil
}

// checkJob refuses traces that do not tell who made which calls.
func checkJob(job *trace.Job) error {
	switch {
	case job.Kind == trace.Recording:
		return checkRecorded(job)
	case job.Kind == trace.Inspector:
		return checkInspected(job)
	case job.Unnumbered:
		return errors.New("its processes are not the ranks of one communicator\n" +
			"give one job's logs, from their start, with NCCL_DEBUG_SUBSYS=INIT,COLL")
	}
	return nil
}

// checkReplayable refuses a rank's call if the traces say too little of it, or if replay cannot make it.
func checkReplayable(call *trace.Call, rank, jobSize int, untraced []int) error {
	members := call.Group.Ranks
	if untraced != nil && (call.IsPointToPoint() || len(members) != jobSize || isUneven(call)) {
		return fmt.Errorf("it has no trace of %s, which the %v in %v needs\n"+
			"one rank's trace is enough only for even collectives of all ranks",
			units.RankList(untraced), call, call.Group)
	}
	if members == nil || untraced == nil && members[0] == trace.Unknown {
		return fmt.Errorf("it does not say which ranks are in %v", call.Group)
	}
	if call.IsPointToPoint() && call.PeerRank() == trace.Unknown {
		return fmt.Errorf("it does not say with whom rank %d has its %v", rank, call)
	}
	_, knownType := typeOf(call)
	knownVerb := call.IsPointToPoint() || call.Synchronises() || step.Rooted(call.Verb)
	if !knownVerb || !knownType && call.Verb != trace.Barrier {
		return fmt.Errorf("rank %d has %v, which replay does not know", rank, call)
	}
	return nil
}

// isUneven reports whether a call is an all-to-all that does not exchange the same amount with every rank.
func isUneven(call *trace.Call) bool {
	switch {
	case call.Verb != trace.AllToAll:
		return false
	case call.In != call.Out:
		return true
	case call.Splits == nil:
		return false
	}
	counts := slices.Concat(call.Splits.Sent, call.Splits.Received)
	return slices.Max(counts) != slices.Min(counts)
}

// opsOf gives the operations that replay a meeting. There are none if it moves no data between ranks.
func (c *converter) opsOf(m meeting) ([]step.Op, error) {
	lowest := m.parts[0].rank
	first := c.lastOp(m, lowest)
	if first.IsPointToPoint() {
		return c.exchangesOf(m)
	}
	op := collectiveOf(first)
	uneven := false
	for _, p := range m.parts {
		other := c.lastOp(m, p.rank)
		if !isSameCollective(first.Call, other.Call) {
			return nil, disagreement(lowest, p.rank, first, other)
		}
		if isUneven(other.Call) || other.Verb == trace.AllToAll && other.In != first.In {
			uneven = true
		}
		// The rank with the least time came last, and waited for nobody.
		op.TracedUs = min(op.TracedUs, float64(other.Micros))
		if step.Rooted(op.Collective) {
			op.Root = max(op.Root, other.Peer) // some ranks may not have recorded it
		}
	}
	if uneven {
		op.Collective = step.AllToAllV
		op.Transfers = c.splitsOf(m, op.Type)
		op.Size = step.Busiest(op.Transfers)
		if op.Transfers == nil {
			return nil, nil
		}
	}
	return []step.Op{op}, nil
}

// isSameCollective reports whether two ranks' calls fit together. The sizes of an all-to-all may differ.
func isSameCollective(a, b *trace.Call) bool {
	if a.Verb != b.Verb {
		return false
	}
	return a.Verb == trace.Barrier || a.Type == b.Type && (a.Verb == trace.AllToAll || a.Elements() == b.Elements())
}

// disagreement is the error of two ranks whose operations in one meeting do not fit together.
func disagreement(rank, otherRank int, op, otherOp *trace.Op) error {
	return fmt.Errorf("%s disagree in %v: one has %v, and the other %v",
		units.RankList([]int{rank, otherRank}), op.Group, op.Call, otherOp.Call)
}

// collectiveOf gives the operation for one rank's record of a collective. A reduction that the trace does not name
// becomes a sum.
func collectiveOf(traced *trace.Op) step.Op {
	op := step.Op{Collective: traced.Verb, Size: traced.Bytes(), Joined: traced.Joined, TracedUs: float64(traced.Micros)}
	op.Type, _ = typeOf(traced.Call) // checkReplayable has refused unknown types
	op.Reduction, _ = step.ReductionNamed(traced.Reduction)
	if traced.Verb == trace.Barrier { // PyTorch's barrier is an all-reduce of one element
		op.Collective = trace.AllReduce
		op.Type = elem.Float32
		op.Size = elem.Float32.Size
	}
	return op
}

// timeKind is the key by which an operation finds its time, perhaps in another kind of trace. A single send has no
// group size in it: NCCL's log has PyTorch's communicator of the pair, where other traces have the whole group.
func timeKind(op *step.Op, groupSize int) step.Kind {
	if op.Collective == step.Send {
		groupSize = 0
	}
	return op.Kind(groupSize)
}

// times gives the median microseconds of each kind of operation, where the trace has times.
func (c *converter) times() map[step.Kind]float64 {
	// One rank's time alone includes its waiting for the others.
	if len(c.ranks) != c.job.Size {
		return nil
	}
	samples := map[step.Kind][]float64{}
	for i, m := range c.meetings {
		for k := range c.ops[i] {
			op := &c.ops[i][k]
			// The last of a batch of collectives has the time of the whole batch.
			if op.TracedUs > 0 && (op.Transfers != nil || !c.followsInBatch(m)) {
				kind := timeKind(op, len(m.group.Ranks))
				samples[kind] = append(samples[kind], op.TracedUs)
			}
		}
	}
	medians := map[step.Kind]float64{}
	for kind, micros := range samples {
		medians[kind] = stats.Median(micros)
	}
	return medians
}

// followsInBatch reports whether a collective is in one batch with the operation before it.
func (c *converter) followsInBatch(m meeting) bool {
	rank := m.group.Ranks[0]
	index := m.partOf(rank).indexes[0]
	return index > 0 && c.op(rank, index-1).Joined
}

// mix counts the lowest rank's calls over the whole trace.
func (c *converter) mix() Mix {
	lowest, mix := c.ranks[0], Mix{}
	for i, m := range c.meetings {
		if m.partOf(lowest.Rank) == nil {
			continue
		}
		for k := range c.ops[i] {
			mix.add(&c.ops[i][k], len(m.group.Ranks), slices.Index(m.group.Ranks, lowest.Rank))
		}
	}
	for _, i := range c.leftOver(lowest) {
		traced := &lowest.Ops[i]
		op := collectiveOf(traced)
		mix[op.Kind(len(traced.Group.Ranks))]++
	}
	return mix
}

// unrecorded says what each kind of trace does not record, and what is assumed in its place.
var unrecorded = map[trace.Kind]string{
	trace.Recording: "NCCL does not show a plugin the reduction, so every one is replayed as a sum.",
	trace.CallLog: "NCCL's log has no times, does not show the replays of CUDA graphs, and does not mark which calls " +
		"were grouped: sends and receives that follow each other are taken for a batch, and collectives for single calls.",
	trace.Profile: "A profile names a reduction only by its kernel, so an average is taken for a sum.",
	trace.Dump: "A dump has no reductions and no splits, and mostly no roots: they are taken to be sums, " +
		"even where the totals allow it, and rank 0.",
	trace.Inspector: "Inspector has no types, reductions or roots, and does not mark which calls were grouped: " +
		"reductions are taken for sums of floats, roots for rank 0, and sends and receives that follow each other " +
		"for a batch. A kind of call may be missing altogether: sends, receives and short calls before NCCL 2.30, " +
		"broadcasts from 2.29.2, and by default those under 8 KiB from 2.30.",
}

// notes say how the step differs from the job.
func (c *converter) notes() []string {
	notes := []string{unrecorded[c.job.Kind], "The operations run out of place, back to back on one stream."}
	if c.job.Kind == trace.Recording {
		notes = append(notes, c.notesOnRecording()...)
	}
	if small := noteOnSmallCalls(c.job); small != "" {
		notes = append(notes, small)
	}
	if c.job.Unnumbered {
		notes = append(notes, "The job's own numbers for its ranks are not known, so they are counted by host and pid.")
	}
	if c.guessedSplits {
		notes = append(notes, "The trace has only each rank's totals of an uneven all-to-all, "+
			"so each sends in proportion to what the others receive.")
	}
	if len(c.ranks) < c.job.Size {
		notes = append(notes, fmt.Sprintf("There is no trace of %s, so all ranks do as rank %d did.",
			units.RankList(c.job.Untraced()), c.ranks[0].Rank))
	}
	if c.job.OtherSteps != "" {
		notes = append(notes, "The profiles differ: "+c.job.OtherSteps+".")
	}
	if slices.ContainsFunc(c.job.Sorted(), func(r *trace.Rank) bool { return r.Unbroken > 0 }) {
		notes = append(notes, "Operations are missing from the traces, so all before the last gap is left out.")
	}
	if c.isCut {
		notes = append(notes, "The traces end at different points, as those of a running or a stopped job do, "+
			"so their last calls are left out.")
	}
	if c.reordered {
		notes = append(notes, "The ranks issued some operations in different orders, which one stream cannot do, "+
			"so those were put in one order.")
	}
	if slices.ContainsFunc(c.ranks, func(r *trace.Rank) bool { return c.remaining[r.Rank] > 0 }) {
		notes = append(notes, "The traces start at different points, so what only some of them hold is left out.")
	}
	return notes
}

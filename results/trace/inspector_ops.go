package trace

import (
	"cmp"
	"slices"
)

// Inspector loses operations without a word. Up to NCCL 2.29 it keeps only a communicator's last one between two
// writes. From 2.30 it keeps the last 1,024, and passes over small ones. Only the gaps in their numbers tell.

const (
	// inspectorLeastBytes is the size under which Inspector passes over an operation, unless it is told otherwise.
	inspectorLeastBytes = 8192
	// maxSmallInARow is the longest gap that is put down to small operations.
	maxSmallInARow = 64
	// smallBytes is the size that such an operation is given.
	smallBytes = 4
	// mostLostShare is the share of a group's collectives that may be missing, if the group is to count as whole.
	mostLostShare = 0.05
	// mostSampledShare is how many may be lost for each that is there, before the output is only a sample.
	mostSampledShare = 0.25
)

// A sharedCollective is one that all traced members of a communicator have recorded.
type sharedCollective struct {
	inspectedKey
	// seq counts the communicator's collectives of all kinds, as far as their numbers show them.
	seq int64
	// small counts the collectives of the same kind, just before this one, that Inspector has passed over.
	// followsLoss says that others are missing there.
	small       int64
	followsLoss bool
}

// makeOps gives the ranks their operations. mayFilter says that Inspector may have passed over small ones.
func (in *Inspection) makeOps(ranks []*inspectedRank, groups map[commKey]*Group, mayFilter bool) {
	for _, r := range ranks {
		in.putInOrder(r.records)
		isSmall := func(op inspectedOp) bool { return op.bytes < inspectorLeastBytes }
		mayFilter = mayFilter && !slices.ContainsFunc(r.records, isSmall)
	}
	shared := map[commKey][]sharedCollective{}
	for key, keys := range collectivesByMember(ranks) {
		shared[key] = in.share(groups[key], keys, mayFilter)
	}
	calls := callTable{}
	for _, r := range ranks {
		r.makeOps(groups, shared, calls)
		in.noteLostTransfers(r.records, groups)
	}
}

func (op inspectedOp) isTransfer() bool { return op.verb == Send || op.verb == Receive }

// putInOrder sorts a rank's records by the times of their launches. Without those, it leaves them as they were written,
// and notes what that order cannot tell.
func (in *Inspection) putInOrder(records []inspectedOp) {
	if !slices.ContainsFunc(records, func(op inspectedOp) bool { return op.launched == 0 }) {
		slices.SortStableFunc(records, func(a, b inspectedOp) int { return cmp.Compare(a.launched, b.launched) })
		return
	}
	// Whenever Inspector wakes, it writes what has gathered, one communicator after another, in some microseconds each.
	const oneWriteMicros = 100
	// A burst is records of one communicator that follow each other faster than their operations can have done.
	const mostInHarmlessBurst = 8
	type stream struct {
		seat       *inspectedSeat
		isTransfer bool
	}
	counts, longestBursts := map[stream]int{}, map[stream]int{}
	var last stream
	burst := 0
	for i, op := range records {
		own := stream{seat: op.seat, isTransfer: op.isTransfer()}
		counts[own]++
		sinceLast := op.written - records[max(i-1, 0)].written
		if i > 0 && own != last && sinceLast < oneWriteMicros {
			in.Unordered = true
		}
		if own != last || float32(sinceLast) > op.micros/2 {
			burst = 0
		}
		burst++
		longestBursts[own] = max(longestBursts[own], burst)
		last = own
	}
	for own, burst := range longestBursts {
		if burst > mostInHarmlessBurst && 4*burst > counts[own] || burst > 1 && burst == counts[own] {
			in.Unclocked = true
			in.Unordered = in.Unordered || len(counts) > 1
		}
	}
}

// noteLostTransfers marks the groups in which a rank's sends and receives have gaps in their numbers.
func (in *Inspection) noteLostTransfers(records []inspectedOp, groups map[commKey]*Group) {
	counts, made := map[commKey]int64{}, map[commKey]int64{}
	for _, op := range records {
		if op.isTransfer() {
			counts[op.seat.comm]++
			made[op.seat.comm] = max(made[op.seat.comm], op.number)
		}
	}
	for comm, all := range made {
		if float64(all-counts[comm]) > mostLostShare*float64(all) {
			in.Patchy[groups[comm]] = true
		}
	}
}

// collectivesByMember lists, for each communicator, the collectives of each of its traced members, in order.
func collectivesByMember(ranks []*inspectedRank) map[commKey][][]inspectedKey {
	all := map[commKey][][]inspectedKey{}
	for _, r := range ranks {
		own := map[commKey][]inspectedKey{}
		for _, op := range r.records {
			keys := own[op.seat.comm]
			if !op.isTransfer() {
				keys = append(keys, op.inspectedKey)
			}
			own[op.seat.comm] = keys
		}
		for comm, keys := range own {
			all[comm] = append(all[comm], inOrderOfNumbers(keys))
		}
	}
	return all
}

// inOrderOfNumbers puts each kind's collectives in order, within the places that the kind has. Collectives that were
// launched together may finish in any order.
func inOrderOfNumbers(keys []inspectedKey) []inspectedKey {
	numbers := map[string][]int64{}
	for _, key := range keys {
		numbers[key.verb] = append(numbers[key.verb], key.number)
	}
	for _, list := range numbers {
		slices.Sort(list)
	}
	var ordered []inspectedKey
	for _, key := range keys {
		left := numbers[key.verb]
		ordered = append(ordered, inspectedKey{verb: key.verb, number: left[0]})
		numbers[key.verb] = left[1:]
	}
	return ordered
}

// share gives the collectives that all of a group's traced members have, in the first member's order, and counts the
// others.
func (in *Inspection) share(group *Group, members [][]inspectedKey, mayFilter bool) []sharedCollective {
	holders := map[inspectedKey]int{}
	// made counts the collectives of each kind that took place.
	made := map[string]int64{}
	// The replays of a CUDA graph may all have one number, and then cannot be matched. repeats is the most on any rank.
	isRepeated := map[inspectedKey]bool{}
	var repeats int64
	for _, keys := range members {
		var own int64
		for _, key := range keys {
			holders[key]++
			made[key.verb] = max(made[key.verb], key.number+1)
		}
		for key, count := range countEach(keys) {
			isRepeated[key] = isRepeated[key] || count > 1
			own += count - 1
		}
		repeats = max(repeats, own)
	}
	var shared []sharedCollective
	// next has the number that each kind's next collective should have.
	next := map[string]int64{}
	var seq, lostBetween int64
	for _, key := range members[0] {
		if holders[key] < len(members) || isRepeated[key] {
			continue
		}
		expected, hasBegun := next[key.verb]
		gap := key.number - expected
		isSmall := mayFilter && gap <= maxSmallInARow
		for number := expected; isSmall && number < key.number; number++ {
			isSmall = holders[inspectedKey{verb: key.verb, number: number}] == 0
		}
		seq += gap + 1
		next[key.verb] = key.number + 1
		collective := sharedCollective{inspectedKey: key, seq: seq, followsLoss: gap > 0 && !isSmall}
		if isSmall {
			collective.small = gap
			in.Small += gap
		} else if hasBegun {
			lostBetween += gap
		}
		shared = append(shared, collective)
	}
	all := repeats
	for _, count := range made {
		all += count
	}
	missed := all - int64(len(shared))
	in.Made += all
	in.Missed += missed
	in.Patchy[group] = float64(missed) > mostLostShare*float64(all)
	lost := max(lostBetween, int64(len(holders)-len(shared))+repeats)
	in.Sampled = in.Sampled || float64(lost) > mostSampledShare*float64(len(shared))
	return shared
}

func countEach(keys []inspectedKey) map[inspectedKey]int64 {
	counts := map[inspectedKey]int64{}
	for _, key := range keys {
		counts[key]++
	}
	return counts
}

// makeOps makes a rank's operations of its records. Its collectives are those of shared, in that order.
func (r *inspectedRank) makeOps(groups map[commKey]*Group, shared map[commKey][]sharedCollective, calls callTable) {
	type placedKey struct {
		comm commKey
		inspectedKey
	}
	recordOf, isShared := map[placedKey]inspectedOp{}, map[placedKey]bool{}
	transfers := map[commKey][]inspectedOp{}
	// left has each of the rank's communicators, with the collectives that are not yet among its operations.
	left := map[commKey][]sharedCollective{}
	for _, record := range r.records {
		comm := record.seat.comm
		left[comm] = shared[comm]
		if record.isTransfer() {
			transfers[comm] = append(transfers[comm], record)
		} else {
			recordOf[placedKey{comm, record.inspectedKey}] = record
		}
	}
	for comm := range left {
		for _, collective := range left[comm] {
			isShared[placedKey{comm, collective.inspectedKey}] = true
		}
		slices.SortStableFunc(transfers[comm], func(a, b inspectedOp) int { return cmp.Compare(a.number, b.number) })
	}

	r.FromStart = true
	lastTransfer := map[commKey]int64{}
	batch := map[batchKey]bool{}
	for _, place := range r.records {
		comm := place.seat.comm
		group := groups[comm]
		if place.isTransfer() {
			record := transfers[comm][0]
			transfers[comm] = transfers[comm][1:]
			if record.number != lastTransfer[comm]+1 {
				r.Unbroken, r.FromStart = len(r.Ops), false
			}
			lastTransfer[comm] = record.number
			r.addTransfer(record.op(group, calls), batch)
		} else if isShared[placedKey{comm, place.inspectedKey}] && len(left[comm]) > 0 {
			collective := left[comm][0]
			left[comm] = left[comm][1:]
			r.addCollective(recordOf[placedKey{comm, collective.inspectedKey}].op(group, calls), collective, calls)
		}
	}
}

// op gives the operation of a record.
func (op inspectedOp) op(group *Group, calls callTable) Op {
	call := Call{Group: group, Verb: op.verb, Width: 1, Peer: op.peer}
	call.setCount(op.bytes, len(group.Ranks))
	began := cmp.Or(op.ended, op.written) - int64(op.micros)
	return Op{Call: calls.intern(call), Time: began * 1e3, Micros: op.micros}
}

// addCollective appends a collective, after the small ones that Inspector has passed over.
func (r *inspectedRank) addCollective(op Op, collective sharedCollective, calls callTable) {
	if collective.followsLoss {
		r.Unbroken, r.FromStart = len(r.Ops), false
	}
	small := *op.Call
	small.setCount(smallBytes, len(op.Group.Ranks))
	for seq := collective.seq - collective.small; seq < collective.seq; seq++ {
		r.Ops = append(r.Ops, Op{Call: calls.intern(small), Seq: seq, Time: op.Time})
	}
	op.Seq = collective.seq
	r.Ops = append(r.Ops, op)
}

// addTransfer appends a send or a receive. Inspector does not mark groups of calls, so those that follow each other
// are taken for one, until a peer comes again. batch has the calls of the open one.
func (r *inspectedRank) addTransfer(op Op, batch map[batchKey]bool) {
	key := batchKey{verb: op.Verb, peer: op.Peer}
	last := len(r.Ops) - 1
	if last >= 0 && r.Ops[last].IsPointToPoint() && r.Ops[last].Group == op.Group && !batch[key] {
		op.Micros = max(op.Micros, r.Ops[last].Micros)
		r.Ops[last].Joined, r.Ops[last].Micros = true, 0
	} else {
		clear(batch)
	}
	batch[key] = true
	r.Ops = append(r.Ops, op)
}

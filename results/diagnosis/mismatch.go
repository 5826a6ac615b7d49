package diagnosis

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"ncclbench/results/nccllog"
	"ncclbench/results/trace"
)

// A signature is what all ranks must agree on in one collective. What a kind of trace lacks is left zero.
type signature struct {
	verb, elementType, reduction string
	elements                     int64
	// calls is more than 1 for a batch.
	root, calls int
}

func signatureOf(part trace.Part, kind trace.Kind) signature {
	ops := part.Ops()
	s := signature{verb: ops[0].Verb, elementType: ops[0].Type, calls: len(ops)}
	if kind == trace.CallLog {
		s.reduction = ops[0].Reduction
	}
	switch s.verb {
	case trace.Broadcast, trace.Reduce, trace.Gather, trace.Scatter:
		if kind != trace.Dump {
			s.root = ops[0].Peer
		}
		fallthrough
	case trace.AllReduce, trace.ReduceScatter, trace.AllGather:
		for _, op := range ops {
			s.elements += op.Elements()
		}
		// A list of uneven tensors shows in a profile as one call, with a size that depends on the rank.
		if kind == trace.Profile && (s.verb == trace.AllGather || s.verb == trace.ReduceScatter) {
			s.elements = 0
		}
	case trace.AllToAll: // only NCCL's own all-to-all must be even
		if kind == trace.CallLog {
			s.elements = ops[0].In
		}
	default:
		s.elementType = ""
	}
	return s
}

// differenceFrom names the most important thing in which a signature differs from the usual one.
func (s signature) differenceFrom(usual signature) string {
	switch {
	case s.verb != usual.verb:
		return "collective"
	case s.elementType != usual.elementType:
		return "type"
	case s.root != usual.root:
		return "root"
	case s.reduction != usual.reduction:
		return "reduction"
	}
	return "size"
}

// A side is the ranks that agree with each other on one collective, with the operation of the first.
type side struct {
	signature
	op    trace.Op
	ranks []int
}

// call describes what the side called.
func (s side) call() string {
	text := s.op.String()
	if s.reduction != "" {
		text += " (" + s.reduction + ")"
	}
	if s.calls > 1 {
		text += fmt.Sprintf(" in a batch of %d with %d elements", s.calls, s.elements)
	}
	return text
}

// findMismatches finds the first collective of each group on which its ranks disagree, since later ones may only
// follow from it, and the sends that do not fit their receives. It also counts the collectives that it compared.
func findMismatches(job *trace.Job) (found []Finding, compared int) {
	var brokenGroup *trace.Group
	for match := range job.Matches(nil) {
		if match.Group == brokenGroup || len(match.Parts) < 2 {
			continue
		}
		compared++
		if sides := sidesOf(match, job.Kind); len(sides) > 1 {
			found = append(found, sidesFinding(job, match, sides))
			brokenGroup = match.Group
		} else if f, isUnbalanced := checkAllToAll(job, match); isUnbalanced {
			found = append(found, f)
			brokenGroup = match.Group
		}
	}
	return append(found, transferMismatches(job)...), compared
}

// sidesOf sorts a collective's ranks by what they called.
func sidesOf(match trace.Match, kind trace.Kind) []side {
	var sides []side
	indexOf := map[signature]int{}
	for _, part := range match.Parts {
		op := part.Ops()[0]
		// The watchdog's account of an operation is too coarse to compare with a dump's.
		isWatchdogs := kind == trace.Dump && op.Time == 0 && op.Type == ""
		if op.Verb == trace.Collective || isWatchdogs {
			continue
		}
		s := signatureOf(part, kind)
		i := len(sides) - 1 // nearly always right, which spares a look-up
		if i < 0 || sides[i].signature != s {
			if _, known := indexOf[s]; !known {
				indexOf[s] = len(sides)
				sides = append(sides, side{signature: s, op: op})
			}
			i = indexOf[s]
		}
		sides[i].ranks = append(sides[i].ranks, part.Rank.Rank)
	}
	return sides
}

// sidesFinding blames the ranks outside the largest side. If two sides are largest, any may be wrong: it blames all.
func sidesFinding(job *trace.Job, match trace.Match, sides []side) Finding {
	const maxEvidence = 6
	slices.SortStableFunc(sides, func(a, b side) int { return cmp.Compare(len(b.ranks), len(a.ranks)) })
	usual, odd := sides[0], sides[1]
	f := newFinding(Mismatch, nccllog.Proven, odd.op)
	if job.Kind == trace.Profile || match.Group.Name == "" {
		f.Certainty = nccllog.Likely // the calls are matched by their order alone
	}
	for i, s := range sides {
		if i > 0 || len(usual.ranks) == len(odd.ranks) {
			f.Ranks = append(f.Ranks, s.ranks...)
		}
		if i < maxEvidence {
			f.Evidence = append(f.Evidence, nameRanks(job, s.ranks...)+" called "+s.call()+atSite(s.op))
		}
	}
	slices.Sort(f.Ranks)
	f.Summary = fmt.Sprintf("%s called another %s: %s, where %s called %s, as #%d of %v",
		nameRanks(job, odd.ranks...), odd.differenceFrom(usual.signature), odd.call(),
		nameRanks(job, usual.ranks...), usual.call(), match.Seq, match.Group)
	if len(usual.ranks) == len(odd.ranks) {
		f.Summary = fmt.Sprintf("%s called different %ss: %s called %s, and %s %s, as #%d of %v",
			nameRanks(job, f.Ranks...), odd.differenceFrom(usual.signature), nameRanks(job, usual.ranks...), usual.call(),
			nameRanks(job, odd.ranks...), odd.call(), match.Seq, match.Group)
	}
	isUnfinished := func(part trace.Part) bool { return part.Last().State != trace.Completed }
	if job.Kind != trace.RAS && !job.GroupsAssumed && !slices.ContainsFunc(match.Parts, isUnfinished) {
		f.Evidence = append(f.Evidence,
			"NCCL does not compare the ranks' calls, so even where nothing hung the results are wrong")
	}
	f.Advice = []string{"make every rank of the group issue the same calls in the same order"}
	if job.Kind != trace.Recording { // which may be of any framework
		f.Advice[0] += "; TORCH_DISTRIBUTED_DEBUG=DETAIL raises an error at the first difference"
	}
	return f
}

// checkAllToAll checks that in an all-to-all each rank expects what it is sent: pair by pair where the trace has
// the splits, and in any case in total. It needs the dump or the profile of every member.
func checkAllToAll(job *trace.Job, match trace.Match) (f Finding, isUnbalanced bool) {
	op := match.Parts[0].Ops()[0]
	hasSizes := job.Kind == trace.Dump || job.Kind == trace.Profile
	if op.Verb != trace.AllToAll || !hasSizes || len(match.Parts) != len(match.Group.Ranks) {
		return f, false
	}
	type sizes struct{ in, out int64 }
	ranksBySizes := map[sizes][]int{}
	splits := map[int]*trace.Splits{}
	var sent, expected int64
	for _, part := range match.Parts {
		call := part.Ops()[0].Call
		if call.Type == "" { // the watchdog's account
			return f, false
		}
		sent += call.In
		expected += call.Out
		splits[part.Rank.Rank] = call.Splits
		own := sizes{in: call.In, out: call.Out}
		ranksBySizes[own] = append(ranksBySizes[own], part.Rank.Rank)
	}

	f = newFinding(Mismatch, nccllog.Proven, op)
	f.Advice = []string{"exchange the split sizes first, so that each rank expects what the others send"}
	for i, from := range match.Group.Ranks {
		if splits[from] == nil || len(splits[from].Sent) != len(match.Parts) {
			continue
		}
		for k, to := range match.Group.Ranks {
			if splits[to] != nil && i < len(splits[to].Received) && splits[to].Received[i] != splits[from].Sent[k] {
				f.Ranks = sortedSet([]int{from, to})
				f.Summary = fmt.Sprintf("rank %d sends %d elements to rank %d, which expects %d, in %s",
					from, splits[from].Sent[k], to, splits[to].Received[i], nameOp(op))
				return f, true
			}
		}
	}
	if sent == expected {
		return f, false
	}
	f.Summary = fmt.Sprintf("the ranks send %d elements in all but expect %d, in %s", sent, expected, nameOp(op))
	// If all but a minority have the same sizes, that minority is to blame.
	for _, ranks := range ranksBySizes {
		if len(ranksBySizes) == 2 && 2*len(ranks) < len(match.Parts) {
			f.Ranks = ranks
			f.Summary = nameRanks(job, ranks...) + " called another size: " + f.Summary
		}
	}
	return f, true
}

// A misfit is a send that does not fit its receive, with its number on their link.
type misfit struct {
	trace.Link
	number        int64
	send, receive trace.Op
}

// transferMismatches describes the first few sends that do not fit their receives. Of the two ends it blames the one
// that disagrees with more ranks, or else both.
func transferMismatches(job *trace.Job) []Finding {
	const maxFindings = 4
	misfits := findMisfits(job)
	peers := map[int][]int{}
	for _, m := range misfits {
		peers[m.From] = append(peers[m.From], m.To)
		peers[m.To] = append(peers[m.To], m.From)
	}
	for rank := range peers {
		peers[rank] = sortedSet(peers[rank])
	}
	var found []Finding
	isBlamedAlone := map[int]bool{}
	for _, m := range misfits {
		if isBlamedAlone[m.From] || isBlamedAlone[m.To] {
			continue
		}
		f := m.finding(job)
		if len(peers[m.From]) != len(peers[m.To]) {
			odd := slices.MaxFunc(f.Ranks, func(a, b int) int { return cmp.Compare(len(peers[a]), len(peers[b])) })
			isBlamedAlone[odd] = true
			f.Ranks = []int{odd}
			f.Summary = fmt.Sprintf("the sends or receives of %s do not fit those of %s: %s",
				nameRanks(job, odd), nameRanks(job, peers[odd]...), f.Summary)
		}
		found = append(found, f)
		if len(found) == maxFindings {
			break
		}
	}
	return found
}

// finding blames both ends of a misfit.
func (m misfit) finding(job *trace.Job) Finding {
	f := newFinding(Mismatch, nccllog.Proven, m.send)
	f.Ranks = sortedSet([]int{m.From, m.To})
	f.Summary = fmt.Sprintf("%s called a %v, but %s a %v, in %v",
		nameRanks(job, m.From), m.send.Call, nameRanks(job, m.To), m.receive.Call, m.Group)
	f.Evidence = []string{fmt.Sprintf("this is send %d between the two%s", m.number, atSite(m.send))}
	if m.receive.Site != "" {
		f.Evidence = append(f.Evidence, "and its receive"+atSite(m.receive))
	}
	f.Advice = []string{"give the receiver a buffer of the sender's size and type"}
	return f
}

// findMisfits finds the first misfit of each link. Only recordings and traces from the start say which send goes with
// which receive.
func findMisfits(job *trace.Job) []misfit {
	if job.Kind != trace.Dump && job.Kind != trace.CallLog && job.Kind != trace.Recording {
		return nil
	}
	isFromStart := func(rank int) bool { return job.Ranks[rank] != nil && job.Ranks[rank].FromStart }
	var links []trace.Link
	sends := map[trace.Link][]*trace.Op{}
	receives := map[trace.Link][]*trace.Op{}
	for _, r := range job.Sorted() {
		for i, op := range r.Ops {
			canPair := r.FromStart && isFromStart(op.PeerRank())
			if job.Kind == trace.Recording {
				canPair = op.Seq > 0
			}
			if !op.IsPointToPoint() || !canPair {
				continue
			}
			link := op.Link(r.Rank)
			if op.Verb == trace.Receive {
				receives[link] = append(receives[link], &r.Ops[i])
				continue
			}
			if sends[link] == nil {
				links = append(links, link)
			}
			sends[link] = append(sends[link], &r.Ops[i])
		}
	}
	var misfits []misfit
	for _, link := range links {
		for number, pair := range pairUp(sends[link], receives[link], job.Kind) {
			send, receive := pair[0], pair[1]
			if send.Bytes() != receive.Bytes() || send.Type != receive.Type {
				misfits = append(misfits, misfit{Link: link, number: number, send: send, receive: receive})
				break
			}
		}
	}
	return misfits
}

// pairUp gives each send of one link with its receive, and its number on the link. A recording has those numbers.
func pairUp(sends, receives []*trace.Op, kind trace.Kind) iter.Seq2[int64, [2]trace.Op] {
	numberOf := func(ops []*trace.Op, i int) int64 {
		if kind == trace.Recording {
			return ops[i].Seq
		}
		return int64(i + 1)
	}
	return func(yield func(int64, [2]trace.Op) bool) {
		for s, r := 0, 0; s < len(sends) && r < len(receives); {
			sent, received := numberOf(sends, s), numberOf(receives, r)
			if sent == received && !yield(sent, [2]trace.Op{*sends[s], *receives[r]}) {
				return
			}
			if sent <= received {
				s++
			}
			if received <= sent {
				r++
			}
		}
	}
}

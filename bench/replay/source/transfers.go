package source

import (
	"slices"

	"ncclbench/bench"
	"ncclbench/bench/elem"
	"ncclbench/bench/replay/step"
	"ncclbench/results/trace"
)

// splitsOf gives the transfers of an uneven all-to-all. Where the trace lacks a rank's splits, that rank sends in
// proportion to what each of the others receives.
func (c *converter) splitsOf(m meeting, t elem.Type) []bench.Transfer {
	var calls []*trace.Call
	var allReceived float64
	for _, rank := range m.group.Ranks {
		call := c.lastOp(m, rank).Call
		calls = append(calls, call)
		allReceived += float64(call.Out)
	}
	var transfers []bench.Transfer
	for from, sender := range calls {
		hasSplits := sender.Splits != nil && len(sender.Splits.Sent) == len(calls)
		if !hasSplits {
			c.guessedSplits = true
		}
		// Rounding the running totals, and not each count, makes the counts add up to what the rank sent.
		var receivedSoFar float64
		var sentSoFar int64
		for to, receiver := range calls {
			receivedSoFar += float64(receiver.Out)
			count := int64(float64(sender.In)*(receivedSoFar/max(allReceived, 1))) - sentSoFar
			if hasSplits {
				count = sender.Splits.Sent[to]
			}
			sentSoFar += count
			if count > 0 {
				transfers = append(transfers, bench.Transfer{From: from, To: to, Bytes: count * t.Size})
			}
		}
	}
	return transfers
}

// exchangesOf gives the operations for a meeting of sends and receives. An operation has one type, and no pair of
// ranks twice, so a meeting may need several; they are joined, and share its time equally.
func (c *converter) exchangesOf(m meeting) ([]step.Op, error) {
	receives := c.opsByLink(m, trace.Receive)
	var ops []step.Op
	// firstFree is the index of the first operation that may take a link's next transfer.
	firstFree := map[trace.Link]int{}
	var micros []float64
	for _, p := range m.parts {
		rank := p.rank
		micros = append(micros, float64(c.lastOp(m, rank).Micros))
		from := slices.Index(m.group.Ranks, rank)
		for _, i := range slices.Backward(p.indexes) {
			send := c.op(rank, i)
			if send.Verb != trace.Send {
				continue
			}
			link := send.Link(rank)
			if receive := receives[link][0]; receive.Bytes() != send.Bytes() {
				return nil, disagreement(link.From, link.To, send, receive)
			}
			receives[link] = receives[link][1:]
			if send.Bytes() == 0 {
				continue
			}
			at := firstFree[link]
			t, _ := typeOf(send.Call) // checkReplayable has refused unknown types
			for at < len(ops) && ops[at].Type.Name != t.Name {
				at++
			}
			if at == len(ops) {
				ops = append(ops, step.Op{Type: t})
			}
			ops[at].Transfers = append(ops[at].Transfers, bench.Transfer{From: from, To: send.Peer, Bytes: send.Bytes()})
			firstFree[link] = at + 1
		}
	}
	name := c.exchangeName(m)
	for i := range ops {
		op := &ops[i]
		op.Collective = name
		op.Size = step.Busiest(op.Transfers)
		op.Joined = i < len(ops)-1
		op.TracedUs = slices.Min(micros) / float64(len(ops))
	}
	return ops, nil
}

// opsByLink gives a meeting's sends or its receives, each link's in the order in which they were issued.
func (c *converter) opsByLink(m meeting, verb string) map[trace.Link][]*trace.Op {
	ops := map[trace.Link][]*trace.Op{}
	for _, p := range m.parts {
		for _, i := range slices.Backward(p.indexes) {
			if op := c.op(p.rank, i); op.Verb == verb {
				link := op.Link(p.rank)
				ops[link] = append(ops[link], op)
			}
		}
	}
	return ops
}

// exchangeName says what a meeting of sends and receives amounts to. It is an all-to-all if the whole group takes
// part, and a rank has a send and a receive for every member, itself included.
func (c *converter) exchangeName(m meeting) string {
	name := step.Send
	for _, p := range m.parts {
		rank, indexes := p.rank, p.indexes
		sendsToItself := func(i int) bool {
			op := c.op(rank, i)
			return op.Verb == trace.Send && op.PeerRank() == rank
		}
		members := len(m.group.Ranks)
		if len(m.parts) == members && len(indexes) == 2*members && slices.ContainsFunc(indexes, sendsToItself) {
			return step.AllToAllV
		}
		if len(indexes) > 1 {
			name = step.SendRecv
		}
	}
	return name
}

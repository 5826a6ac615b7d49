package bench

import (
	"ncclbench/bench/backend"
	"ncclbench/bench/elem"
)

// With -H a collective is built from one-sided calls: each rank puts its data into its peers' buffers, and then waits
// for the puts that are due to it.

// waitStage puts the waits into a group of their own, after that of the puts.
const waitStage = 1

// buildOneSided replaces the collective's calls by its puts, a rank's put to itself first, and then by its waits.
func (c *Collective) buildOneSided(contexts int) {
	c.hasOwnCall = false
	c.calls = func(r role) (calls []backend.Call) {
		for steps := range r.ranks {
			calls = append(calls, r.puts(r.neighbour(steps), contexts)...)
		}
		for peer := range r.ranks {
			for _, put := range r.role(peer).puts(r.rank, contexts) {
				calls = append(calls, waitFor(peer, put.Context))
			}
		}
		return calls
	}
}

func waitFor(peer, context int) backend.Call {
	return backend.Call{Verb: backend.Wait, Peer: peer, Context: context, Stage: waitStage}
}

// puts lists what a rank writes to a peer. The contexts share out the peers. In a collective that has only one peer
// to write to, they share out the message instead.
func (r role) puts(peer, contexts int) (calls []backend.Call) {
	fromBlock, toBlock, writes := r.put(r, peer)
	source := r.in.Plus(r.blocks(fromBlock) * r.typ.Size)
	target := r.role(peer).out.Plus(r.blocks(toBlock) * r.typ.Size)
	if !writes || peer == r.rank && source == target {
		return nil
	}
	firstContext := (r.rank + peer) % contexts
	pieces := int64(1)
	if r.peers > 0 {
		firstContext = 0
		pieces = int64(contexts)
	}
	for i := range pieces {
		begin := r.count * i / pieces
		end := r.count * (i + 1) / pieces
		if end == begin {
			continue
		}
		calls = append(calls, backend.Call{
			Verb:    backend.Put,
			From:    source.Plus(begin * r.typ.Size),
			To:      target.Plus(begin * r.typ.Size),
			Count:   end - begin,
			Peer:    peer,
			Context: firstContext + int(i),
		})
	}
	return calls
}

// setUpOneSided has every rank put one element to itself in each context, on a new communicator.
//
// NCCL sets one-sided calls up inside each rank's first one, and blocks there until all ranks have come. A broadcast
// or a scatter cannot be the first: a thread would block in the root's puts, before its other ranks' waits.
func (s *Session) setUpOneSided() error {
	if s.Config.OneSided == 0 {
		return nil
	}
	s.Job.Enter(Phase{Name: "the set-up of -H", Expect: ConnectTime(s.group.Ranks)})
	batch := backend.Batch{Type: elem.Float32, Iters: 1, Aggregate: 1, Strides: 1}
	for local := range s.Locals {
		self := s.group.First + local
		var puts, waits []backend.Call
		for context := range s.Config.OneSided {
			puts = append(puts, backend.Call{
				Verb:    backend.Put,
				From:    backend.Place{Buffer: backend.Input},
				To:      backend.Place{Buffer: backend.Output},
				Count:   1,
				Peer:    self,
				Context: context,
			})
			waits = append(waits, waitFor(self, context))
		}
		batch.Calls = append(batch.Calls, append(puts, waits...))
	}
	if _, err := s.Backend.Run(batch); err != nil {
		return err
	}
	return s.fence()
}

// fence follows a fill or a check of the buffers. A put does not wait for its peer to be ready, so with -H no rank
// may go on until every rank is done with its buffers. A kernel that lacks a barrier does not wait either, and the
// fence leaves that fault to the checks that can name it. For NCCL's own collectives it does nothing.
func (s *Session) fence() error {
	if s.Config.OneSided == 0 && s.Config.Kernel == "" {
		return nil
	}
	return Barrier(s.Job)
}

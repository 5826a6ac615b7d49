package host

import (
	"fmt"
	"unsafe"

	"ncclbench/bench/backend"
	"ncclbench/bench/elem"
)

// operate makes a list of calls. Within an operation's stage a rank sends
// before it receives, and at most one message to each peer, so nobody waits in a circle.
func (r *rank) operate(b *backend.Batch, calls []backend.Call, shift int64) error {
	r.issued.Add(1)
	for len(calls) > 0 {
		end := 1
		for end < len(calls) && calls[end].Stage == calls[0].Stage && calls[end].Operation == calls[0].Operation {
			end++
		}
		for _, receiving := range []bool{false, true} {
			for _, c := range calls[:end] {
				if (c.Verb == backend.Receive) == receiving {
					r.call(b, c, shift)
				}
			}
		}
		calls = calls[end:]
	}
	return r.post.failure()
}

func (r *rank) call(b *backend.Batch, c backend.Call, shift int64) {
	bytes := c.Count * b.Type.Size
	from := r.buffers[c.From.Buffer][c.From.Offset+shift:]
	to := r.buffers[c.To.Buffer][c.To.Offset+shift:]
	blocks := func(buf []byte) func(int) []byte {
		return func(peer int) []byte { return buf[int64(peer)*bytes:][:bytes] }
	}
	// shares divides the elements among the ranks as evenly as they go.
	shares := func(buf []byte) func(int) []byte {
		edge := func(peer int) int64 { return c.Count * int64(peer) / int64(r.ranks) * b.Type.Size }
		return func(peer int) []byte { return buf[edge(peer):edge(peer+1)] }
	}
	switch c.Verb {
	case backend.AllReduce:
		r.scatter(shares(from))
		r.reduce(b, shares(to)(r.id))
		r.allGather(shares(to)(r.id), shares(to))
	case backend.AllGather:
		r.allGather(from[:bytes], blocks(to))
	case backend.ReduceScatter:
		r.scatter(blocks(from))
		r.reduce(b, to[:bytes])
	case backend.Broadcast:
		if r.id == c.Peer {
			r.scatter(func(int) []byte { return from[:bytes] })
		}
		r.receive(c.Peer, to[:bytes])
	case backend.Reduce:
		r.post.send(r.id, c.Peer, from[:bytes])
		if r.id == c.Peer {
			r.reduce(b, to[:bytes])
		}
	case backend.Send:
		r.post.send(r.id, c.Peer, from[:bytes])
	case backend.Receive:
		r.receive(c.Peer, to[:bytes])
	case backend.Copy:
		copy(to[:bytes], from)
	default:
		r.post.close(fmt.Errorf("the CPU backend has no call number %d", c.Verb))
	}
}

func (r *rank) scatter(part func(peer int) []byte) {
	for peer := range r.ranks {
		r.post.send(r.id, peer, part(peer))
	}
}

func (r *rank) receive(peer int, into []byte) {
	r.post.receive(peer, r.id, len(into), func(message []byte) { copy(into, message) })
}

func (r *rank) allGather(mine []byte, part func(peer int) []byte) {
	r.scatter(func(int) []byte { return mine })
	for peer := range r.ranks {
		r.receive(peer, part(peer))
	}
}

func (r *rank) barrier() error {
	r.allGather(nil, func(int) []byte { return nil })
	return r.post.failure()
}

// reduce combines one message from every rank.
func (r *rank) reduce(b *backend.Batch, into []byte) {
	t, count := b.Type, int64(len(into))/b.Type.Size
	for peer := range r.ranks {
		r.post.receive(peer, r.id, len(into), func(message []byte) {
			if t == elem.Float32 && b.Op == elem.Sum {
				addFloats(into, message, peer == 0)
				return
			}
			for i := range count {
				value := t.Prepare(b.Op, peer, r.ranks, t.Load(message, i))
				if peer > 0 {
					value = t.Combine(b.Op, t.Load(into, i), value)
				}
				if peer == r.ranks-1 {
					value = t.Finish(b.Op, r.ranks, value)
				}
				t.Store(into, i, value)
			}
		})
	}
}

// addFloats keeps the default sweep from taking many minutes.
func addFloats(into, message []byte, first bool) {
	if first {
		copy(into, message)
		return
	}
	floats := func(b []byte) []float32 {
		return unsafe.Slice((*float32)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/4)
	}
	sums := floats(into)
	for i, x := range floats(message) {
		sums[i] += x
	}
}

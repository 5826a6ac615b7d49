package host

import (
	"fmt"
	"unsafe"

	"ncclbench/bench/backend"
	"ncclbench/bench/elem"
)

// A member is a rank as one of its communicators sees it. All communicators share the transport, so all ranks must use
// their communicators in the same order.
type member struct {
	*rank
	// id is the rank's number in the communicator.
	id int
	// members lists the communicator's ranks, by their numbers in the group.
	members []int
}

// operate makes a list of calls, with their places moved on by shift bytes. Within one stage of an operation a rank
// sends before it receives, and sends at most one message to each peer, so nobody waits in a circle.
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
					kind := b.KindOf(c)
					r.comms[kind.Split].call(kind, c, shift)
				}
			}
		}
		calls = calls[end:]
	}
	return r.transport.failure()
}

// call makes one call. A failure is left in the transport.
func (m member) call(kind backend.Kind, c backend.Call, shift int64) {
	bytes := c.Count * kind.Type.Size
	from := m.buffers[c.From.Buffer][c.From.Offset+shift:]
	to := m.buffers[c.To.Buffer][c.To.Offset+shift:]
	// blocks gives each rank a part of the call's whole count.
	blocks := func(buf []byte) func(int) []byte {
		return func(peer int) []byte { return buf[int64(peer)*bytes:][:bytes] }
	}
	// shares divides the elements among the ranks as evenly as they go.
	shares := func(buf []byte) func(int) []byte {
		edge := func(peer int) int64 { return c.Count * int64(peer) / int64(len(m.members)) * kind.Type.Size }
		return func(peer int) []byte { return buf[edge(peer):edge(peer+1)] }
	}
	switch c.Verb {
	case backend.AllReduce:
		m.scatter(shares(from))
		m.reduce(kind, shares(to)(m.id))
		m.allGather(shares(to)(m.id), shares(to))
	case backend.AllGather:
		m.allGather(from[:bytes], blocks(to))
	case backend.ReduceScatter:
		m.scatter(blocks(from))
		m.reduce(kind, to[:bytes])
	case backend.Broadcast:
		if m.id == c.Peer {
			m.scatter(func(int) []byte { return from[:bytes] })
		}
		m.receive(c.Peer, to[:bytes])
	case backend.Reduce:
		m.send(c.Peer, from[:bytes])
		if m.id == c.Peer {
			m.reduce(kind, to[:bytes])
		}
	case backend.Send:
		m.send(c.Peer, from[:bytes])
	case backend.Receive:
		m.receive(c.Peer, to[:bytes])
	case backend.Copy:
		copy(to[:bytes], from)
	default:
		m.transport.close(fmt.Errorf("the CPU backend has no call number %d", c.Verb))
	}
}

func (m member) send(peer int, data []byte) {
	m.transport.send(m.members[m.id], m.members[peer], data)
}

// scatter sends each rank, this rank included, its part.
func (m member) scatter(part func(peer int) []byte) {
	for peer := range len(m.members) {
		m.send(peer, part(peer))
	}
}

func (m member) receive(peer int, into []byte) {
	m.transport.receive(m.members[peer], m.members[m.id], len(into), func(message []byte) { copy(into, message) })
}

// allGather sends mine to every other rank, and puts each rank's message into its part.
func (m member) allGather(mine []byte, part func(peer int) []byte) {
	for peer := range len(m.members) {
		if peer != m.id {
			m.send(peer, mine)
		}
	}
	copy(part(m.id), mine)
	for peer := range len(m.members) {
		if peer != m.id {
			m.receive(peer, part(peer))
		}
	}
}

// barrier returns when all the ranks have called it.
func (m member) barrier() error {
	m.allGather(nil, func(int) []byte { return nil })
	return m.transport.failure()
}

// reduce combines one message from every rank, in the order of the ranks.
func (m member) reduce(kind backend.Kind, into []byte) {
	for peer := range len(m.members) {
		m.transport.receive(m.members[peer], m.members[m.id], len(into), func(message []byte) {
			accumulate(kind, peer, len(m.members), into, message)
		})
	}
}

// accumulate takes one peer's message into a reduction over the given number of ranks. The first peer's message
// replaces what was there, and the last peer's completes the result.
func accumulate(kind backend.Kind, peer, ranks int, into, message []byte) {
	t, op := kind.Type, kind.Op
	if t == elem.Float32 && (op == elem.Sum || op == elem.Avg) {
		scale := t.Decode(t.Prepare(op, peer, ranks, t.Encode(1)))
		addFloats(into, message, float32(scale), peer == 0)
		return
	}
	for i := range int64(len(into)) / t.Size {
		value := t.Prepare(op, peer, ranks, t.Load(message, i))
		if peer > 0 {
			value = t.Combine(op, t.Load(into, i), value)
		}
		if peer == ranks-1 {
			value = t.Finish(op, ranks, value)
		}
		t.Store(into, i, value)
	}
}

// addFloats is a fast path of accumulate for 32-bit floats. Without it the default sweep would take many minutes.
func addFloats(into, message []byte, scale float32, first bool) {
	if first && scale == 1 {
		copy(into, message)
		return
	}
	if first {
		clear(into)
	}
	floats := func(b []byte) []float32 {
		return unsafe.Slice((*float32)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/4)
	}
	sums := floats(into)
	for i, x := range floats(message) {
		sums[i] += float32(x * scale) // the conversion keeps the two roundings apart
	}
}

package replay

import (
	"ncclbench/bench"
	"ncclbench/bench/backend"
	"ncclbench/bench/replay/step"
	"ncclbench/results/lists"
)

// mostMemory bounds each buffer, unless one operation needs more. A longer step uses the buffer several times over.
const mostMemory = 16 << 30

// footprint is an operation's memory in each buffer, with its guards.
func footprint(op *step.Op) int64 {
	const alignment = 512
	return (op.Size + 2*bench.GuardBytes + alignment - 1) &^ (alignment - 1)
}

// configure has a config ask for the collectives, types, reductions and buffers that a step needs.
func configure(c *bench.Config, w *step.Workload) {
	var total, largest int64
	var names []string
	c.Types, c.Ops = nil, nil
	for i := range w.Ops {
		op := &w.Ops[i]
		total = min(total+footprint(op), mostMemory)
		largest = max(largest, footprint(op))
		names = lists.AppendNew(names, collectiveOf(op))
		c.Types = lists.AppendNew(c.Types, op.Type)
		c.Ops = lists.AppendNew(c.Ops, op.Reduction)
	}
	c.Collectives = nil
	for _, name := range names {
		collective, _ := bench.Lookup(name) // Settle refuses one that is unknown
		c.Collectives = append(c.Collectives, collective)
	}
	c.Sizes = []int64{max(total, largest)}
}

// collectiveOf names the entry of bench's table whose bandwidths an operation has.
func collectiveOf(op *step.Op) string {
	if op.Collective == step.Send {
		return step.SendRecv
	}
	return op.Collective
}

// A program is operations with memory and data, ready to run.
type program struct {
	ops []step.Op
	// scripts is indexed by operation and local rank. The script of a rank that takes no part has no calls.
	scripts [][]bench.Script
	// stages numbers each operation's NCCL group.
	stages []int
	// parts are the stretches of operations that fit in memory together. Each part reuses the memory of the last.
	parts []span
}

// A span is the operations of a program from first up to, but without, end.
type span struct{ first, end int }

func (g *program) whole() span { return span{first: 0, end: len(g.ops)} }

func (g *program) fitsInMemory() bool { return len(g.parts) == 1 }

// segments gathers, for each local rank, what pick takes from the scripts of some operations.
func (g *program) segments(ops span, pick func(bench.Script) []backend.Segment) [][]backend.Segment {
	all := make([][]backend.Segment, len(g.scripts[0]))
	for _, scripts := range g.scripts[ops.first:ops.end] {
		for local, script := range scripts {
			all[local] = append(all[local], pick(script)...)
		}
	}
	return all
}

// layOut puts operations one behind the other in the buffers, on data that no other check has had.
func (p *player) layOut(ops []step.Op) *program {
	g := &program{ops: ops}
	room := p.BufferBytes()
	var offset int64
	var stage, partBegins int
	for i := range ops {
		op := &ops[i]
		if offset+footprint(op) > room {
			g.parts = append(g.parts, span{first: partBegins, end: i})
			partBegins = i
			offset = 0
		}
		g.scripts = append(g.scripts, p.scriptsOf(op, offset))
		g.stages = append(g.stages, stage)
		offset += footprint(op)
		if !op.Joined {
			stage++
		}
	}
	g.parts = append(g.parts, span{first: partBegins, end: len(ops)})
	return g
}

// scriptsOf has each local rank's part in an operation whose memory begins at an offset into both buffers.
func (p *player) scriptsOf(op *step.Op, offset int64) []bench.Script {
	request := bench.Request{
		Collective: op.Collective,
		Type:       op.Type,
		Op:         op.Reduction,
		Root:       op.Root,
		Bytes:      op.Size,
		At:         [2]int64{offset, offset},
	}
	p.dataSeed++
	scripts := make([]bench.Script, p.Locals)
	for local, m := range p.members[op.Family] {
		if !op.RunsOn(m.group) {
			continue
		}
		// Sibling groups have different data, so that one's result cannot pass for another's.
		const bitsForGroup = 20
		seed := p.dataSeed<<bitsForGroup + uint64(m.group)
		script := p.Script(request, op.Transfers, p.step.GroupSize(op), m.rank, seed)
		if script.Calls != nil {
			scripts[local] = script
		}
	}
	return scripts
}

// batch runs some of a program's operations once, untimed.
func (p *player) batch(g *program, ops span) backend.Batch {
	b := backend.Batch{
		Iters:     1,
		Aggregate: 1,
		Strides:   1,
		Calls:     make([][]backend.Call, p.Locals),
		Loads:     p.Config.Load.Times * (ops.end - ops.first),
		Graph:     min(p.Config.Graph, 1),
	}
	for i := ops.first; i < ops.end; i++ {
		op := &g.ops[i]
		b.Kinds = append(b.Kinds, backend.Kind{Type: op.Type, Op: op.Reduction, Split: op.Family})
		b.Stride = max(b.Stride, op.Size)
		for local, script := range g.scripts[i] {
			for _, call := range script.Calls {
				call.Operation = i - ops.first
				call.Stage = g.stages[i]
				b.Calls[local] = append(b.Calls[local], call)
			}
		}
	}
	return b
}

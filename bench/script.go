package bench

import (
	"slices"

	"ncclbench/bench/backend"
	"ncclbench/bench/elem"
	"ncclbench/bench/pattern"
	"ncclbench/results"
	"ncclbench/results/units"
)

// GuardBytes are checked before and after an output, to catch writes outside it.
const GuardBytes = 4096

// The regions of a rank's buffers, as a results.Mismatch names them.
const (
	RegionOutput      = "output"
	regionInput       = "input"
	regionGuardBefore = "guard before the output"
	regionGuardAfter  = "guard after the output"
)

// A Script is one rank's part in a checked operation.
type Script struct {
	Type elem.Type
	// Before is written in order, then the Calls are made, and then After must hold.
	Before []backend.Segment
	Calls  []backend.Call
	After  []Expectation
}

// An Expectation is a segment that must hold after an operation, and its name for people.
type Expectation struct {
	backend.Segment
	Region string
	// Skipped counts the region's elements before the segment.
	Skipped int64
}

// Checks lists the expectations as a backend takes them.
func (s Script) Checks() []backend.Segment {
	segments := make([]backend.Segment, len(s.After))
	for i, expected := range s.After {
		segments[i] = expected.Segment
	}
	return segments
}

// Corruption is a fill for --inject. It inverts the middle element of the first expectation that has any elements,
// and is nil if none has.
func (s Script) Corruption() []backend.Segment {
	for _, expected := range s.After {
		if expected.Count == 0 {
			continue
		}
		middle := expected.Count / 2
		return []backend.Segment{{
			At:       expected.At.Plus(middle * s.Type.Size),
			Count:    1,
			Rows:     1,
			First:    expected.First + middle,
			Stream:   expected.Stream,
			Inverted: true,
		}}
	}
	return nil
}

// Mismatch describes a verdict on the script's Checks that found wrong elements. rank is across the whole job.
func (s Script) Mismatch(rank int, v backend.Verdict) results.Mismatch {
	expected := s.After[v.Segment]
	want := expected.Want(v.Index)
	return results.Mismatch{
		Rank:    rank,
		Region:  expected.Region,
		Index:   expected.Skipped + v.Index,
		Wrong:   v.Wrong,
		Want:    s.Type.Format(want),
		Got:     s.Type.Format(v.Got),
		Flipped: units.Bits(want^v.Got, s.Type.Size),
	}
}

// AnyWrong reports whether any local rank's verdict found wrong elements.
func AnyWrong(verdicts []backend.Verdict) bool {
	return slices.ContainsFunc(verdicts, func(v backend.Verdict) bool { return v.Wrong > 0 })
}

// scripts has each local rank's script, on data that no other check has had.
func (s *Session) scripts(o operation) []Script {
	s.dataSeed++
	scripts := make([]Script, s.Locals)
	for local := range scripts {
		scripts[local] = o.role(s.group.First + local).script(s.dataSeed)
	}
	return scripts
}

// script gives a rank the data of a seed for the operation, and says what must come of it.
func (r role) script(seed uint64) Script {
	script := Script{Type: r.typ, Calls: r.calls(r)}
	input := backend.Segment{At: r.in, Count: r.length(r.inBlocks), Rows: 1}
	var source pattern.Stream // of the output
	if r.reduces {
		input.Stream = pattern.Input(seed, r.typ, r.op, r.ranks, r.rank)
		source = r.result(seed)
	} else {
		input.First = r.inputIndex(r.rank)
		input.Stream = pattern.Raw(seed, r.typ)
		source = input.Stream
	}

	pieces := r.expect(r)
	written := r.expectOutput(&script, pieces, source)
	r.expectRestUntouched(&script, written, pattern.Raw(^seed, r.typ))

	// In place, input that is never read would only cover up the poison.
	if !r.inPlace || !r.rootSupplies || r.rank == r.root {
		script.Before = append(script.Before, input)
	}
	// The input must come back unchanged, unless the output overwrites it.
	if !r.inPlace || len(pieces) == 0 {
		script.After = append(script.After, Expectation{Segment: input, Region: regionInput})
	}
	return script
}

// expectOutput has the script poison the pieces of the output, and expect them from source. It returns how many
// elements they hold.
func (r role) expectOutput(script *Script, pieces []piece, source pattern.Stream) (written int64) {
	for _, p := range pieces {
		output := backend.Segment{
			At:     r.out.Plus(written * r.typ.Size),
			Count:  p.count,
			Rows:   p.rows,
			First:  p.first,
			Stride: p.stride,
			Stream: source,
		}
		script.After = append(script.After, Expectation{Segment: output, Region: RegionOutput, Skipped: written})
		// A reduction in place has input where the poison would be.
		if !r.inPlace || !r.reduces {
			poison := output
			poison.Inverted = true
			script.Before = append(script.Before, poison)
		}
		written += p.count * p.rows
	}
	return written
}

// expectRestUntouched has the script put filler into the guards, and into the part of the output beyond the written
// elements, and expect it to stay.
func (r role) expectRestUntouched(script *Script, written int64, filler pattern.Stream) {
	expect := func(region string, at backend.Place, count, skipped int64) {
		if count == 0 {
			return
		}
		// The filler's indexes differ from rank to rank, so that a neighbour's overrun cannot pass for filler.
		const bitsForOffset = 44
		first := int64(r.rank)<<bitsForOffset + at.Offset
		segment := backend.Segment{At: at, Count: count, Rows: 1, First: first, Stream: filler}
		script.Before = append(script.Before, segment)
		script.After = append(script.After, Expectation{Segment: segment, Region: region, Skipped: skipped})
	}
	begin := r.start(backend.Output)
	length := r.extent
	if !r.inPlace {
		// A rank may be due less than the buffer's length, or nothing.
		length = r.length(r.outBlocks)
		expect(RegionOutput, begin.Plus(written*r.typ.Size), length-written, written)
	}
	if r.guarded {
		expect(regionGuardBefore, begin.Plus(-GuardBytes), GuardBytes/r.typ.Size, 0)
		expect(regionGuardAfter, begin.Plus(length*r.typ.Size), GuardBytes/r.typ.Size, 0)
	}
}

// orderDependentScript sums data whose result depends on the order of the additions, out of place. The input is the
// same for every seed, which only chooses the bits that the output holds beforehand. The check digests the output.
func (r role) orderDependentScript(seed uint64) Script {
	data := pattern.OrderDependent(0, r.typ, r.rank)
	input := backend.Segment{At: r.in, Count: r.length(r.inBlocks), Rows: 1, Stream: data}
	script := Script{Type: r.typ, Calls: r.calls(r), Before: []backend.Segment{input}}
	if len(r.expect(r)) > 0 {
		output := backend.Segment{At: r.out, Count: r.count, Rows: 1, Stream: pattern.Raw(seed, r.typ)}
		script.Before = append(script.Before, output)
		output.Stream = data
		script.After = []Expectation{{Segment: output, Region: RegionOutput}}
	}
	return script
}

// joinCalls lists one rank's calls for operations that run back to back, with perGroup operations in each NCCL group.
func joinCalls(operations [][]backend.Call, perGroup int) (all []backend.Call) {
	// A stage's number within an operation is under that of the ranks, and so under 1<<stageBits.
	const stageBits = 32
	for i, calls := range operations {
		group := i / perGroup
		for _, c := range calls {
			if c.Verb == backend.Launch {
				// Launches are not grouped. One rank's would fill its queue while they waited for the next rank's.
				group = i
			}
			c.Operation = i
			c.Stage += group << stageBits
			all = append(all, c)
		}
	}
	slices.SortStableFunc(all, func(a, b backend.Call) int { return a.Stage - b.Stage })
	return all
}

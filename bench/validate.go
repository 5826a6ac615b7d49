package bench

import (
	"ncclbench/bench/backend"
	"ncclbench/bench/elem"
	"ncclbench/bench/pattern"
	"ncclbench/results"
)

// A claim is a segment that must hold after the operation, and its name for people.
type claim struct {
	backend.Segment
	region string
	// skipped counts the region's elements before the segment.
	skipped int64
}

// script lists what to write before a rank's checked operation, in order, and
// what must hold after it.
func (r role) script(seed uint64) (before []backend.Segment, after []claim) {
	moved, filler := pattern.Raw(seed, r.typ), pattern.Raw(^seed, r.typ)
	input := backend.Segment{At: r.in, Count: r.length(r.inBlocks), Rows: 1, First: r.inputIndex(r.rank), Stream: moved}
	source := moved
	if r.reduces {
		input.First, input.Stream = 0, pattern.Input(seed, r.typ, r.op, r.ranks, r.rank)
		source = pattern.Result(seed, r.typ, r.op, r.ranks)
	}

	var written int64
	for _, p := range r.expect(r) {
		output := backend.Segment{At: r.out.Plus(written * r.typ.Size), Count: p.count, Rows: p.rows, First: p.first, Stride: p.stride, Stream: source}
		after = append(after, claim{output, "output", written})
		output.Inverted = true
		before, written = append(before, output), written+p.count*p.rows
	}
	// untouched claims that count elements keep the filler. Its indexes differ
	// from rank to rank, so that a neighbour's overrun cannot pass for it.
	untouched := func(region string, at backend.Place, count, skipped int64) {
		s := backend.Segment{At: at, Count: count, Rows: 1, First: int64(r.rank)<<44 + at.Offset, Stream: filler}
		before, after = append(before, s), append(after, claim{s, region, skipped})
	}
	begin, length := r.start(backend.Output), r.extent
	if !r.inPlace {
		// A rank may be due less than the buffer's length, or nothing.
		length = r.length(r.outBlocks)
		untouched("output", begin.Plus(written*r.typ.Size), length-written, written)
	}
	untouched("guard before the output", begin.Plus(-guardBytes), guardBytes/r.typ.Size, 0)
	untouched("guard after the output", begin.Plus(length*r.typ.Size), guardBytes/r.typ.Size, 0)

	// In place, input that is never read would only cover up the poison.
	if !r.inPlace || !r.rootSupplies || r.rank == r.root {
		before = append(before, input)
	}
	if !r.inPlace || len(r.expect(r)) == 0 {
		after = append(after, claim{input, "input", 0})
	}
	return before, after
}

// spoil is a fill that corrupts the middle element of the first claim that has any.
func spoil(claims []claim, t elem.Type) []backend.Segment {
	for _, c := range claims {
		if c.Count > 0 {
			middle := c.Count / 2
			return []backend.Segment{{At: c.At.Plus(middle * t.Size), Count: 1, Rows: 1, First: c.First + middle, Stream: c.Stream, Inverted: true}}
		}
	}
	return nil
}

// validate runs the operation once on fresh data, through the same calls as
// the timing, and returns what each local rank found wrong.
func (s *Session) validate(o operation) ([]results.Mismatch, error) {
	// Every process counts alike, and no two checks have the same data.
	s.checks++
	o.guarded = true
	fills, claims := make([][]backend.Segment, s.locals), make([][]claim, s.locals)
	checks, spoilt := make([][]backend.Segment, s.locals), make([][]backend.Segment, s.locals)
	for local := range s.locals {
		fills[local], claims[local] = o.role(s.group.First + local).script(s.checks)
		for _, c := range claims[local] {
			checks[local] = append(checks[local], c.Segment)
		}
		if s.injects(corrupt, local) {
			spoilt[local] = spoil(claims[local], o.typ)
		}
	}
	if err := s.backend.Fill(fills); err != nil {
		return nil, err
	}
	once := s.batch(o)
	once.Graph = min(s.config.Graph, 1)
	if _, err := s.backend.Run(once); err != nil {
		return nil, err
	}
	if s.config.Inject.Kind == corrupt {
		if err := s.backend.Fill(spoilt); err != nil {
			return nil, err
		}
	}
	verdicts, err := s.backend.Check(checks)
	if err != nil {
		return nil, err
	}
	var found []results.Mismatch
	for local, v := range verdicts {
		if v.Wrong > 0 {
			c := claims[local][v.Segment]
			found = append(found, results.Mismatch{
				Rank: s.firstRank + local, Region: c.region, Index: c.skipped + v.Index,
				Want: o.typ.Format(c.Want(v.Index)), Got: o.typ.Format(v.Got), Wrong: v.Wrong,
			})
		}
	}
	return found, nil
}

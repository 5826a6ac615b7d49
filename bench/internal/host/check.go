package host

import (
	"bytes"
	"crypto/subtle"

	"ncclbench/bench/backend"
	"ncclbench/bench/elem"
	"ncclbench/bench/pattern"
)

// ones has all bits set, for as many bytes as a piece of a stream can have.
var ones = bytes.Repeat([]byte{0xff}, pattern.LineBytes)

// walk goes through a segment in pieces, in no order. For each piece it gives visit the number of the first element,
// the bytes that the buffer holds, and the bytes that are right. visit may change both.
func (r *rank) walk(s *backend.Segment, visit func(first int64, held, right []byte)) {
	size := int64(s.Stream.Size)
	buf := r.buffers[s.At.Buffer][s.At.Offset:]
	rows, count := s.Runs()
	for row := range rows {
		for offset, right := range s.Stream.Pieces(s.First+row*s.Stride, count) {
			at := row*count*size + offset
			visit(at/size, buf[at:][:len(right)], right)
		}
	}
}

// Fill writes each rank's segments, in order.
func (c *CPUs) Fill(segments [][]backend.Segment) error {
	return c.eachRank(func(local int, r *rank) error {
		r.fill(segments[local])
		return nil
	})
}

func (r *rank) fill(segments []backend.Segment) {
	for _, s := range segments {
		r.walk(&s, func(_ int64, held, right []byte) {
			if s.Inverted {
				subtle.XORBytes(right, right, ones)
			}
			copy(held, right)
		})
	}
}

// Check counts the wrong elements in each rank's segments.
func (c *CPUs) Check(segments [][]backend.Segment) ([]backend.Verdict, error) {
	verdicts := make([]backend.Verdict, len(c.ranks))
	return verdicts, c.eachRank(func(local int, r *rank) error {
		verdicts[local] = r.check(segments[local])
		return nil
	})
}

// check compares a rank's segments with their streams or, where a stream has no right values, adds them to the digest.
func (r *rank) check(segments []backend.Segment) (verdict backend.Verdict) {
	// earlier counts the elements of the segments before the current one.
	var earlier int64
	for number, s := range segments {
		t := elem.Type{Size: int64(s.Stream.Size)}
		r.walk(&s, func(first int64, held, right []byte) {
			if !s.Stream.Digests() && bytes.Equal(held, right) {
				return
			}
			for i := range int64(len(held)) / t.Size {
				got := t.Load(held, i)
				switch {
				case s.Stream.Digests():
					verdict.Digest += pattern.Digest(earlier+first+i, got)
				case !s.Stream.Accepts(t.Load(right, i), got):
					if verdict.Wrong == 0 || verdict.Segment == number && first+i < verdict.Index {
						verdict.Segment, verdict.Index = number, first+i
						verdict.Got = got
					}
					verdict.Wrong++
				}
			}
		})
		earlier += s.Count * s.Rows
	}
	return verdict
}

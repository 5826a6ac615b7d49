package backend

import "ncclbench/bench/pattern"

// A Buffer is one of a rank's two allocations.
type Buffer int

// The buffers. An operation in place uses Output alone.
const (
	Input Buffer = iota
	Output
)

// A Place is a byte in a buffer.
type Place struct {
	Buffer Buffer
	Offset int64
}

// Plus is the place that lies further on by the given bytes.
func (p Place) Plus(bytes int64) Place { return Place{p.Buffer, p.Offset + bytes} }

// A Segment says what a part of a buffer holds: Rows runs of Count elements, back to back. Element i of run r is
// element First + r*Stride + i of the Stream.
type Segment struct {
	At            Place
	Count, Rows   int64
	First, Stride int64
	Stream        pattern.Stream
	// Inverted makes Fill write the complement of each element, which no check accepts.
	Inverted bool
}

// Want is the right value of the segment's element i, counted across its runs.
func (s *Segment) Want(i int64) uint64 {
	return s.Stream.At(s.First + i/s.Count*s.Stride + i%s.Count)
}

// Runs gives Rows and Count, except that runs which continue each other in the stream count as one.
func (s *Segment) Runs() (rows, count int64) {
	if s.Stride == s.Count {
		return min(s.Rows, 1), s.Rows * s.Count
	}
	return s.Rows, s.Count
}

// A Verdict is the outcome of checking one rank's segments.
type Verdict struct {
	// Wrong counts elements.
	Wrong int64
	// If any element is wrong, the first is element Index of segment Segment, and holds Got.
	Segment int
	Index   int64
	Got     uint64
	// Digest is a hash of the segments whose stream is pattern.OrderDependent, and so has no right value.
	Digest uint64
}

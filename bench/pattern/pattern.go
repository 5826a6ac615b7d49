// Package pattern defines the data that validation feeds to a collective and
// expects back. Each element is a function of (seed, rank, index) whose cost
// does not depend on the number of ranks, and each reduction has one right
// answer in any order. docs/method.md explains the constructions.
//
// This file chooses a stream's constants. value.go computes an element from
// them, and tile.go makes a long stream out of few elements. The twin of those
// two for the GPU is ncclbind/internal/kernels/pattern.h.
package pattern

import (
	"math"
	"math/bits"

	"ncclbench/bench/elem"
)

// A kind selects a construction.
type kind uint32

// The constructions. The kernels use the same numbers.
const (
	raw            kind = iota // hashed bits, for data that is only moved
	wrapSum                    // integer sums, which may overflow
	boundedSum                 // sums that must not round or overflow
	product                    // products that must not round
	extreme                    // max and min
	orderDependent             // floats whose sum rounds
)

// result is the Rank of a stream that holds a reduction's outcome.
const result = -1

// A Stream is an endless sequence of elements. It is plain data, laid out like
// the kernels' struct stream, and is passed to them as it is.
type Stream struct {
	// Seed tells this stream from others of its kind.
	Seed uint64
	// IntFactor and Factor multiply an integer's or a float's value.
	IntFactor uint64
	Factor    float64
	Kind      kind
	// Size and Class are those of the elem.Type.
	Size  uint32
	Class uint32
	// Rebias moves a float32's exponent to that of a narrower float, and
	// Narrow is how many bits are then dropped.
	Rebias float32
	Narrow uint32
	// Rank is the contributor among Ranks ranks, or the constant result.
	Ranks uint32
	Rank  int32
	// Window is how many ranks add to one element of a bounded sum.
	Window uint32
	// Range depends on the Kind. It is the mean term of a bounded sum, which is a power of two; the number of values of
	// a product or an extreme; or the least exponent of an order-dependent float.
	Range uint32
	// Shift reduces 32 random bits to a number below a bounded sum's Range. It is
	// also the width of an order-dependent float's fraction.
	Shift uint32
	// Divisor divides an integer result.
	Divisor uint32
	// Lowest is set when the least value wins an extreme.
	Lowest uint32
	// Tolerance is how many representable values a float may be off by.
	Tolerance uint32
	// Inexact is set when floats are compared by value rather than by bits.
	Inexact uint32
}

// Raw is a stream of hashed bits.
func Raw(seed uint64, t elem.Type) Stream {
	return Stream{Seed: mix64(seed), Kind: raw, Size: uint32(t.Size), Class: uint32(t.Class), Ranks: 1}
}

// Input is one rank's contribution to a reduction.
func Input(seed uint64, t elem.Type, op elem.Op, ranks, rank int) Stream {
	s := reduction(seed, t, op, ranks)
	s.Rank = int32(rank)
	// The input holds the inverse of the scalar that NCCL will apply.
	if op == elem.MulSum && t.Class == elem.Float {
		s.Factor = 1 / t.Decode(t.Scalar(rank))
	} else if op == elem.MulSum {
		s.IntFactor = inverse(t.Scalar(rank))
	}
	return s
}

// Result is what reducing every rank's Input gives.
func Result(seed uint64, t elem.Type, op elem.Op, ranks int) Stream {
	s := reduction(seed, t, op, ranks)
	if op == elem.Avg && t.Class == elem.Float {
		s.Factor = t.Decode(t.Reciprocal(ranks))
		s.Inexact = 1
	} else if op == elem.Avg {
		s.Divisor = uint32(ranks)
	}
	return s
}

// EitherAverage is the Result of an average, and for 8-bit floats also accepts one whose
// 1/n is rounded to half precision only, as by NCCL's kernels for symmetric windows.
func EitherAverage(seed uint64, t elem.Type, ranks int) Stream {
	s := Result(seed, t, elem.Avg, ranks)
	if t.Class != elem.Float || t.Size > 1 {
		return s
	}
	// The tolerance must span the two results for the largest total, at each scale that an element can have.
	finer := halfReciprocal(ranks)
	for _, scale := range []float64{1, 2, 4, 8} {
		total := scale * float64(s.Window*(2*s.Range-1))
		a, b := t.Encode(total*s.Factor), t.Encode(total*finer)
		s.Tolerance = max(s.Tolerance, uint32(max(a, b)-min(a, b)))
	}
	return s
}

// halfReciprocal is 1/ranks, rounded to half precision.
func halfReciprocal(ranks int) float64 {
	half, _ := elem.Lookup("half")
	return half.Decode(half.Reciprocal(ranks))
}

// Blurred reports whether the stream's tolerance spans a factor of two, which is what a lost contribution can cost.
func (s *Stream) Blurred() bool {
	fractionBits := 23 - s.Narrow
	return s.Size == 1 && s.Tolerance >= 1<<fractionBits
}

// OrderDependent is one rank's share of floats whose sum rounds, and so depends on the order of its terms. There is no
// right result: a check gives a Digest of what it finds.
func OrderDependent(seed uint64, t elem.Type, rank int) Stream {
	s := Raw(mix64(seed)+uint64(rank), t)
	s.Kind = orderDependent
	s.Range = uint32(t.Bias() - 3) // so that the values lie between 1/8 and 2
	s.Shift = uint32(t.Precision - 1)
	return s
}

// Digests reports whether the stream is an OrderDependent one, which a check can only hash.
func (s *Stream) Digests() bool { return s.Kind == orderDependent }

// Digest is what one element adds to the hash of a sequence.
func Digest(position int64, bits uint64) uint64 { return mix64(uint64(position+1)*golden + bits) }

// Blind reports whether the type is too narrow to hold anything but zero as an
// average over so many ranks, so that a lost contribution cannot show.
func Blind(t elem.Type, op elem.Op, ranks int) bool {
	if t.Class == elem.Float {
		return op == elem.Avg && t.Reciprocal(ranks) == 0
	}
	return op == elem.Avg && uint64(ranks) > largest(t)/2
}

// reduction chooses the construction for a type, a reduction and a number of ranks. It gives the stream of the result,
// before any scaling or division.
func reduction(seed uint64, t elem.Type, op elem.Op, ranks int) Stream {
	s := Raw(seed, t)
	s.Ranks, s.Rank = uint32(ranks), result
	s.IntFactor, s.Factor = 1, 1
	s.Divisor = 1
	isFloat := t.Class == elem.Float
	limit := largest(t)
	n := uint64(ranks)
	// Only for a power of two is 1/ranks exact.
	averageRounds := op == elem.Avg && ranks&(ranks-1) != 0
	if isFloat && t.Size < 8 {
		s.Rebias = float32(math.Ldexp(1, t.Bias()-elem.Float32.Bias()))
		s.Narrow = uint32(elem.Float32.Precision - t.Precision)
	}
	switch {
	case op == elem.Prod:
		s.Kind, s.Range = product, uint32(limit/3)
	case op == elem.Max || op == elem.Min:
		s.Kind, s.Range = extreme, uint32(limit)
		if !isFloat {
			s.Range = uint32(min(t.Mask(), math.MaxUint32))
		}
		if op == elem.Min {
			s.Lowest = 1
		}
	case op == elem.Avg && !isFloat:
		// Terms of about n each, so that a lost one survives the division.
		s.bound(min(n, max(limit/n, 2)-1), limit)
	case averageRounds && t.Size == 1:
		// Two equal powers of two: all that 8 bits can average without rounding.
		s.bound(2, 2)
		s.Tolerance = 1
	case averageRounds:
		// Rounding costs up to a step for each term, and a lost term must cost far more.
		s.bound(min(n, 1<<min(9, (t.Precision-4)/2)), limit)
		s.Tolerance = s.Window + 2
	case isFloat:
		s.bound(min(n, max(3, limit/4-1)), limit)
	default:
		s.Kind = wrapSum
	}
	return s
}

// bound makes s a sum of window positive terms that totals limit at most.
func (s *Stream) bound(window, limit uint64) {
	log := bits.Len64((limit+1)/(window+1)) - 1
	s.Kind = boundedSum
	s.Window = uint32(window)
	s.Range = 1 << log
	s.Shift = uint32(31 - log)
}

// largest is the bound up to which the type holds every whole number, capped
// so that the kernels can work in 32 bits.
func largest(t elem.Type) uint64 {
	switch t.Class {
	case elem.Float:
		return 1 << min(t.Precision, 30)
	case elem.Signed:
		return min(t.Mask()/2, 1<<30)
	}
	return min(t.Mask(), 1<<30)
}

// inverse solves odd * x = 1 modulo 2^64, by Newton's iteration.
func inverse(odd uint64) uint64 {
	x := odd
	for range 5 {
		x *= 2 - odd*x
	}
	return x
}

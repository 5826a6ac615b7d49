package pattern

import (
	"math"
	"unsafe"

	"ncclbench/bench/elem"
)

// golden is 2^64 divided by the golden ratio.
const golden = 0x9e3779b97f4a7c15

// mix64 is a hash: each bit of x bears on every bit of the result.
func mix64(x uint64) uint64 {
	x = (x ^ x>>32) * 0xd6e8feb86659fd93
	x = (x ^ x>>32) * 0xd6e8feb86659fd93
	return x ^ x>>32
}

// mix32 is a cheaper hash, whose high bits are the good ones.
func mix32(x uint32) uint32 {
	x = (x ^ x>>16) * 0x7feb352d
	return (x ^ x>>15) * 0x846ca68b
}

// below scales 32 random bits to a number under n.
func below(random, n uint32) uint32 { return uint32(uint64(random) * uint64(n) >> 32) }

// mask has all of an element's bits set.
func (s *Stream) mask() uint64 { return math.MaxUint64 >> (64 - 8*s.Size) }

// element computes the bits of element i, in a tile's first repeat.
func (s *Stream) element(i uint64) uint64 {
	// Multiples of the golden ratio spread evenly, so that each rank leads its
	// share of any run of elements.
	spread := i*golden + s.Seed
	hash := mix32(uint32(spread >> 32))
	place := s.place(spread)
	switch s.Kind {
	case wrapSum:
		return s.wrapSum(spread) & s.mask()
	case boundedSum:
		return s.boundedSum(hash, place) & s.mask()
	case product:
		return s.product(spread, hash, place) & s.mask()
	case extreme:
		return s.extreme(hash, place) & s.mask()
	case orderDependent:
		// Any sign and fraction, and one of four exponents.
		random := mix64(spread)
		magnitude := random&(4<<s.Shift-1) + uint64(s.Range)<<s.Shift
		sign := random >> 63 << (8*s.Size - 1)
		return magnitude | sign
	}
	if s.Size == 8 {
		return mix64(spread)
	}
	return uint64(hash >> (32 - 8*s.Size))
}

// compute writes the bytes of the elements from first on. The default workload has 32-bit floats, moved or summed, and
// those take loops of their own, several times as fast as element.
func (s *Stream) compute(into []byte, first uint64) {
	spread := first*golden + s.Seed
	switch {
	case s.Size == 4 && s.Kind == raw:
		words := uint32sOf(into)
		for i := range words {
			words[i] = mix32(uint32(spread >> 32))
			spread += golden
		}
	case s.Size == 4 && s.Kind == boundedSum && elem.Class(s.Class) == elem.Float:
		s.computeFloatSums(uint32sOf(into), spread)
	default:
		t := elem.Type{Size: int64(s.Size)}
		for i := range int64(len(into)) / t.Size {
			t.Store(into, i, s.element(first+uint64(i)))
		}
	}
}

// uint32sOf gives the same memory as the bytes of one or more elements of 32 bits.
func uint32sOf(bytes []byte) []uint32 {
	return unsafe.Slice((*uint32)(unsafe.Pointer(unsafe.SliceData(bytes))), len(bytes)/4)
}

// computeFloatSums is boundedSum for a run of 32-bit floats, whose first has the given spread.
func (s *Stream) computeFloatSums(into []uint32, spread uint64) {
	factor := float32(s.Factor)
	if s.Rank == result {
		for i := range into {
			hash := mix32(uint32(spread >> 32))
			into[i] = math.Float32bits(float32(s.terms(hash, 0, s.Window)) * scale(hash) * factor)
			spread += golden
		}
		return
	}
	for i := range into {
		hash := mix32(uint32(spread >> 32))
		into[i] = math.Float32bits(float32(s.terms(hash, s.place(spread), 1)) * scale(hash) * factor)
		spread += golden
	}
}

// place is the rank's distance from an element's leading rank.
func (s *Stream) place(spread uint64) uint32 {
	place := uint32(s.Rank) - below(uint32(spread>>32), s.Ranks)
	// A negative distance wraps round, without a branch.
	return place + s.Ranks&uint32(int32(place)>>31)
}

// wrapSum gives a term or the total of an integer sum. Each term is the difference of two neighbouring ranks' random
// even numbers, plus 1. It is therefore never 0, and the sum telescopes.
func (s *Stream) wrapSum(spread uint64) uint64 {
	even := func(rank uint32) uint64 { return mix64(spread+uint64(rank)*0xc2b2ae3d27d4eb4f) << 1 }
	if s.Rank == result {
		return even(s.Ranks) - even(0) + uint64(s.Ranks)
	}
	return (even(uint32(s.Rank)+1) - even(uint32(s.Rank)) + 1) * s.IntFactor
}

// terms adds up n terms of a bounded sum, starting at the place from. The terms telescope as in wrapSum, and each is
// from 1 to 2*Range-1. A place beyond the Window adds nothing.
func (s *Stream) terms(hash, from, n uint32) uint32 {
	if from >= s.Window {
		return 0
	}
	a, b := hash+from*0x9e3779b9, hash+(from+n)*0x9e3779b9
	return n*s.Range + b*b>>1>>(s.Shift&31) - a*a>>1>>(s.Shift&31)
}

// boundedSum gives a term or the total of a sum that neither rounds nor overflows. The hash gives all of an element's
// terms the same sign.
func (s *Stream) boundedSum(hash, place uint32) uint64 {
	value := s.terms(hash, place, 1)
	if s.Rank == result {
		value = s.terms(hash, 0, s.Window)
	}
	if elem.Class(s.Class) == elem.Float {
		return s.float(int32(value), hash)
	}
	if elem.Class(s.Class) == elem.Signed && hash>>31 == 1 {
		return -uint64(value / s.Divisor)
	}
	return uint64(value / s.Divisor)
}

// product gives a factor or the whole of a product. The leading rank has a random factor, the next rank has 3, and all
// others have -1.
func (s *Stream) product(spread uint64, hash, place uint32) uint64 {
	factor := int32(-1)
	random := s.Rank == result || place == 0
	switch {
	case s.Rank == result && s.Ranks > 1:
		factor = 3 - 6*int32(s.Ranks&1) // 3 for an even number of ranks, and otherwise -3
	case random:
		factor = 1
	case place == 1:
		factor = 3
	}
	isFloat := elem.Class(s.Class) == elem.Float
	switch {
	case isFloat && random:
		return s.float(factor*int32(1+below(mix32(hash), s.Range)), hash)
	case isFloat:
		return s.float(factor, 0)
	case random:
		return uint64(factor) * (mix64(spread) | 1)
	}
	return uint64(factor)
}

// extreme gives an input or the result of max or min. The leading rank wins outright.
func (s *Stream) extreme(hash, place uint32) uint64 {
	value := 1 + below(mix32(hash), s.Range)
	if s.Rank != result && place != 0 {
		value = below(mix32(hash+place), value)
	}
	if s.Lowest != 0 {
		value = s.Range - value
	}
	if elem.Class(s.Class) != elem.Unsigned {
		value -= s.Range/2 + s.Range&1 // so that about half the values are negative
	}
	if elem.Class(s.Class) == elem.Float {
		return s.float(int32(value), hash&^(1<<31))
	}
	if s.Size == 8 {
		return uint64(value) << 32
	}
	return uint64(value)
}

// scale is 1, 2, 4 or 8, with either sign. Every rank scales an element alike, so sums stay exact.
func scale(hash uint32) float32 { return math.Float32frombits(hash&0x81800000 + 0x3f800000) }

// float encodes value times Factor and the hash's scale.
func (s *Stream) float(value int32, hash uint32) uint64 {
	if s.Size == 8 {
		return math.Float64bits(float64(value) * float64(scale(hash)) * s.Factor)
	}
	wide := math.Float32bits(float32(value) * scale(hash) * float32(s.Factor) * s.Rebias)
	return uint64(wide&0x7fffffff>>s.Narrow | wide>>31<<(8*s.Size-1))
}

// Accepts reports whether got is a right value for an element that should be want.
func (s *Stream) Accepts(want, got uint64) bool {
	if want == got || s.Inexact == 0 {
		return want == got
	}
	sign := uint64(1) << (8*s.Size - 1)
	a, b := want&^sign, got&^sign
	if (want^got)&sign != 0 {
		// The distance passes through zero.
		return a+b <= uint64(s.Tolerance)
	}
	return max(a, b)-min(a, b) <= uint64(s.Tolerance)
}

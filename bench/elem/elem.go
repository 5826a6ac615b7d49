// Package elem describes NCCL's datatypes and reductions, and does their
// arithmetic on the CPU. An element is handled as its bits in a uint64.
package elem

import (
	"encoding/binary"
	"math"
	"strconv"
	"strings"

	"ncclbench/results"
)

// A Class says how a type's bits are read.
type Class int

// The classes of types.
const (
	Unsigned Class = iota
	Signed
	Float
)

// A Type is one of NCCL's datatypes.
type Type struct {
	Name  string // as in nccl-tests
	Code  int    // ncclDataType_t
	Size  int64  // bytes
	Class Class
	// Precision counts a float's significant bits, the hidden one included.
	Precision int
}

// Float32 is the default type.
var Float32, _ = Lookup("float")

// floatPrecision has the Precision of every type that is no integer.
var floatPrecision = map[string]int{"half": 11, "float": 24, "double": 53, "bfloat16": 8, "f8e4m3": 4, "f8e5m2": 3}

// withArithmetic adds to a type's name and size how its bits are read.
func withArithmetic(named results.Type) Type {
	t := Type{Name: named.Name, Code: named.Code, Size: named.Size, Precision: floatPrecision[named.Name]}
	switch {
	case t.Precision > 0:
		t.Class = Float
	case strings.HasPrefix(t.Name, "int"):
		t.Class = Signed
	}
	return t
}

// Types lists every type, in the order that "-d all" runs them.
func Types() []Type {
	var types []Type
	for _, named := range results.Types() {
		types = append(types, withArithmetic(named))
	}
	return types
}

// Lookup finds a type by its name, or by one that frameworks use: bf16, fp16, float32.
func Lookup(name string) (Type, bool) {
	named, known := results.LookupType(name)
	return withArithmetic(named), known
}

func (t Type) String() string { return t.Name }

// IsFloat reports whether the type is of floating point.
func (t Type) IsFloat() bool { return t.Class == Float }

// Mask has all of an element's bits set.
func (t Type) Mask() uint64 { return math.MaxUint64 >> (64 - 8*t.Size) }

func (t Type) signBit() uint64 { return 1 << (8*t.Size - 1) }

// Bias is a float's exponent bias.
func (t Type) Bias() int { return 1<<(8*int(t.Size)-t.Precision-1) - 1 }

// signed reads an element as a two's complement integer.
func (t Type) signed(bits uint64) int64 {
	unused := 64 - 8*t.Size
	return int64(bits<<unused) >> unused
}

// Load reads element i of a little-endian buffer.
func (t Type) Load(buf []byte, i int64) uint64 {
	switch t.Size {
	case 1:
		return uint64(buf[i])
	case 2:
		return uint64(binary.LittleEndian.Uint16(buf[2*i:]))
	case 4:
		return uint64(binary.LittleEndian.Uint32(buf[4*i:]))
	}
	return binary.LittleEndian.Uint64(buf[8*i:])
}

// Store writes element i of a little-endian buffer.
func (t Type) Store(buf []byte, i int64, bits uint64) {
	switch t.Size {
	case 1:
		buf[i] = byte(bits)
	case 2:
		binary.LittleEndian.PutUint16(buf[2*i:], uint16(bits))
	case 4:
		binary.LittleEndian.PutUint32(buf[4*i:], uint32(bits))
	default:
		binary.LittleEndian.PutUint64(buf[8*i:], bits)
	}
}

// The floats narrower than 32 bits are converted by way of the fields of a double.
const doublePrecision, doubleBias = 53, 1023

// Decode gives a float's value. In the types narrower than 32 bits it reads
// infinities and NaNs as large numbers, which no right result comes near.
func (t Type) Decode(bits uint64) float64 {
	switch t.Size {
	case 8:
		return math.Float64frombits(bits)
	case 4:
		return float64(math.Float32frombits(uint32(bits)))
	}
	// Moved into a double's fields, the value is right but for the bias.
	magnitude := math.Float64frombits(bits &^ t.signBit() << (doublePrecision - t.Precision))
	value := math.Ldexp(magnitude, doubleBias-t.Bias())
	if bits&t.signBit() != 0 {
		return -value
	}
	return value
}

// Encode rounds a value to the nearest float of the type, ties to even.
func (t Type) Encode(value float64) uint64 {
	switch t.Size {
	case 8:
		return math.Float64bits(value)
	case 4:
		return uint64(math.Float32bits(float32(value)))
	}
	dropped := doublePrecision - t.Precision
	// With the type's bias in place of a double's, the element is the top of the double's bits.
	wide := math.Float64bits(math.Ldexp(math.Abs(value), t.Bias()-doubleBias))
	// Just under half a step, plus the last bit that is kept, carries exactly when the value must round up.
	underHalf := uint64(1)<<(dropped-1) - 1
	lastKept := (wide >> dropped) & 1
	bits := min((wide+underHalf+lastKept)>>dropped, t.signBit()-1)
	if math.Signbit(value) {
		bits |= t.signBit()
	}
	return bits
}

// Format writes an element for people. A float comes with its bits, which tell
// a flipped bit from a wrong sum.
func (t Type) Format(bits uint64) string {
	switch t.Class {
	case Signed:
		return strconv.FormatInt(t.signed(bits), 10)
	case Unsigned:
		return strconv.FormatUint(bits, 10)
	}
	value := strconv.FormatFloat(t.Decode(bits), 'g', -1, max(32, 8*int(t.Size)))
	return value + " (0x" + strconv.FormatUint(bits, 16) + ")"
}

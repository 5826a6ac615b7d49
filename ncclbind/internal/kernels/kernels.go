// Package kernels holds the GPU code that writes and checks the validation pattern, and plans its launches.
//
// kernels.cu and pattern.h are the source, and kernels.ptx is what "make ptx" compiles them to. Fill and Check turn
// segments into launches, and Bundles merges them into few calls. The check kernels add what they find to a Tally in
// device memory, which is all that is copied to the host.
package kernels

import (
	_ "embed" // for the PTX
	"math"

	"ncclbench/bench/backend"
	"ncclbench/bench/pattern"
)

//go:generate sh compile.sh

// PTX is the kernels' code, which the driver compiles for the GPU at hand.
//
//go:embed kernels.ptx
var PTX string

// Names lists the kernels. A Bundle's Kernel indexes it.
func Names() []string { return []string{"fill", "check"} }

// The kernels' indexes in Names.
const (
	filling = iota
	checking
)

// A Task is one segment's work for a kernel, laid out like struct task in kernels.cu.
type Task struct {
	stream pattern.Stream
	// address is where the elements begin. The next four fields are as in a backend.Segment.
	address                    uint64
	count, rows, first, stride int64
	// flip has the bits that a fill inverts.
	flip uint64
	// position numbers the task's first element, among all the elements that share its tally.
	position uint64
	// tally is the device address of a check's Tally.
	tally uint64
	// columns is how many blocks each row gets, and blocks how many all rows get.
	columns, blocks uint32
}

// A Launch is a task, with the kernel that does it.
type Launch struct {
	kernel int
	task   Task
}

// A Tally is what the check kernels add up in device memory, from zero. See report in kernels.cu.
type Tally struct {
	Wrong int64
	// firstInverted is the complement of the first wrong element's position.
	firstInverted uint64
	digest        uint64
	// The low 16 bits of each word of got are a quarter of the first wrong element.
	got [4]uint64
}

// Verdict reads the tally of the segments that were given to Check.
func (t Tally) Verdict(segments []backend.Segment) backend.Verdict {
	v := backend.Verdict{Wrong: t.Wrong, Digest: t.digest}
	if t.Wrong == 0 {
		return v
	}
	for i, word := range t.got {
		v.Got |= (word & 0xffff) << (16 * i)
	}
	v.Index = int64(^t.firstInverted)
	for v.Segment < len(segments)-1 {
		length := segments[v.Segment].Count * segments[v.Segment].Rows
		if v.Index < length {
			break
		}
		v.Index -= length
		v.Segment++
	}
	return v
}

// Check returns the launches that add the segments' wrong elements to the Tally at the device address tally.
func Check(segments []backend.Segment, address func(backend.Place) uint64, tally uint64) []Launch {
	var list []Launch
	var position uint64
	for _, s := range segments {
		task := Task{address: address(s.At), position: position, tally: tally}
		list = append(list, plan(checking, s, task)...)
		position += uint64(s.Count * s.Rows)
	}
	return list
}

// Fill returns the launches that write a segment, which begins at the device address.
func Fill(s backend.Segment, address uint64) []Launch {
	task := Task{address: address}
	if s.Inverted {
		task.flip = math.MaxUint64
	}
	return plan(filling, s, task)
}

// plan completes a task from a segment. An empty segment needs no launch.
func plan(kernel int, s backend.Segment, task Task) []Launch {
	if s.Count == 0 || s.Rows == 0 {
		return nil
	}
	task.stream = s.Stream
	task.rows, task.count = s.Runs()
	task.first, task.stride = s.First, s.Stride
	task.columns = uint32(task.mostColumns())
	task.blocks = task.columns * uint32(task.rows)
	return []Launch{{kernel: kernel, task: task}}
}

// mostColumns is enough columns for any of the task's rows, as column_of in kernels.cu numbers them.
func (t Task) mostColumns() uint64 {
	const tileLines = pattern.TileBytes / pattern.LineBytes
	size := uint64(t.stream.Size)
	// spanned cuts the stream into stretches of so many bytes, and counts those that a row meets.
	spanned := func(bytes uint64) uint64 {
		start := uint64(t.first) * size % bytes
		if t.rows > 1 {
			start = bytes - 1 // the worst case
		}
		return (start+uint64(t.count)*size-1)/bytes + 1
	}
	if lines := spanned(pattern.LineBytes); lines <= tileLines {
		return lines
	}
	return tileLines * spanned(pattern.Repeats*pattern.TileBytes)
}

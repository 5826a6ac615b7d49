// Package direct holds the built-in kernels of -D, which carry out a collective by loads and stores to the peers'
// windows, between two meetings at a barrier of their own.
//
// direct.cu is the source, and "make ptx" compiles it to peers.ptx and multimem.ptx. The kernels use none of NCCL's
// device code, only addresses that NCCL gives the host, so they do not depend on NCCL's version.
package direct

import (
	_ "embed" // for the PTX
	"fmt"

	"ncclbench/bench/backend"
)

//go:generate sh compile.sh

// The multimem kernels have a file of their own, since a GPU before sm_90 could not load it.
var (
	//go:embed peers.ptx
	peersPTX []byte
	//go:embed multimem.ptx
	multimemPTX []byte
)

// OldestGPU is the major compute capability that the kernels need.
const OldestGPU = 7

// A Kernel is one of the built-in kernels.
type Kernel struct {
	// stem begins the names of its entries in the PTX.
	stem string
	// Multimem is set if it takes each window as the address of all ranks' copies at once, and not of rank 0's.
	Multimem bool
	// Vectors is set if each thread moves 128 bytes at a time, and not one element.
	Vectors bool
}

const allToAllStem = "alltoall"

// Kernels has the kernels by their backend.Kernel.Name.
var Kernels = map[string]Kernel{
	backend.AllReduceScalar:         {stem: "all_reduce"},
	backend.AllReduceVector:         {stem: "all_reduce", Vectors: true},
	backend.AllReduceMultimemScalar: {stem: "multimem", Multimem: true},
	backend.AllReduceMultimemVector: {stem: "multimem", Multimem: true, Vectors: true},
	backend.AllToAllScalar:          {stem: allToAllStem},
	backend.AllToAllVector:          {stem: allToAllStem, Vectors: true},
}

// PTX is the module that has the kernel's entries.
func (k Kernel) PTX() []byte {
	if k.Multimem {
		return multimemPTX
	}
	return peersPTX
}

// Entry names the kernel's function for elements of a size in bytes. A kernel that only moves data takes floats as
// integers.
func (k Kernel) Entry(size int64, isFloat bool) string {
	class := "int"
	if isFloat && k.stem != allToAllStem {
		class = "float"
	}
	return fmt.Sprintf("%s_%s%d", k.stem, class, 8*size)
}

// A Team is a kernel's last argument, laid out like struct team in types.h.
type Team struct {
	// Stride is how far each rank's copy of a window lies beyond that of the rank before it.
	Stride uint64
	// Arrivals is the address of rank 0's window of the barrier, which has BarrierBytes and starts as zeros.
	Arrivals uint64
	// Aborted is the address of a word of the host's. Once it is set, the kernel gives up waiting for its peers.
	Aborted     uint64
	Rank, Ranks uint32
	// Vectors is 1 for Kernel.Vectors.
	Vectors uint32
}

// BarrierBytes is the size of each rank's window of the barrier: a word for every block and rank, in whole pages.
func BarrierBytes(ranks int) int {
	const wordBytes, pageBytes = 4, 4096
	return (backend.MostBlocks*ranks*wordBytes + pageBytes - 1) / pageBytes * pageBytes
}

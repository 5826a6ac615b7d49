package backend

import "ncclbench/bench/elem"

// A Kernel is GPU code that carries out a whole collective, in place of a call of NCCL's. It works on the buffers as
// symmetric windows, and a Call with the verb Launch runs it.
type Kernel struct {
	// Name is that of a built-in kernel, or FromFile.
	Name string
	// Types lists the types that the kernel will be launched with.
	Types []elem.Type
	// Blocks is how many blocks of threads each rank launches.
	Blocks int
}

// FromFile is the Name of the kernel that Backend.ReadKernel has read.
const FromFile = "the user's"

// A KernelFile is what a backend has found in the user's file.
type KernelFile struct {
	// Digest tells the kernel from any other. It is the same on every host.
	Digest string
	// Untyped is set if the kernel is the same function for every type.
	Untyped bool
	// Unfit says, by a type's name, why the kernel cannot take the type.
	Unfit map[string]string
	// Multimem and Networked are set if the kernel asks for multimem, or for GPU-initiated networking.
	Multimem, Networked bool
	// Warning, if not empty, tells of trouble that did not stop the reading.
	Warning string
}

// MostBlocks bounds Kernel.Blocks.
const MostBlocks = 128

// The names of the built-in kernels. A scalar kernel's threads move one element at a time, and a vector kernel's 128
// bytes. The multimem kernels leave the sum and the copies to the NVLink switch.
const (
	AllReduceScalar         = "all_reduce_scalar"
	AllReduceVector         = "all_reduce_vector"
	AllReduceMultimemScalar = "all_reduce_multimem_scalar"
	AllReduceMultimemVector = "all_reduce_multimem_vector"
	AllToAllScalar          = "alltoall_scalar"
	AllToAllVector          = "alltoall_vector"
)

// Unusable is the error of a kernel that cannot run as it was asked for. Nothing has failed, and the other processes
// are not left waiting. Its first line says what is wrong, and a second may say what to do.
type Unusable string

func (u Unusable) Error() string { return string(u) }

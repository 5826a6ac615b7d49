package ncclbind

// #include "core.h"
import "C"

import "ncclbench/bench/backend"

// loadBuiltIn fills in each local rank's launch of a built-in kernel.
func (g *GPUs) loadBuiltIn(kernel backend.Kernel, _ []C.nb_kernel) error {
	return backend.Unusable("the NCCL backend does not know the kernel " + kernel.Name)
}

package ncclbind

// #include "core.h"
import "C"

import (
	"fmt"
	"unsafe"

	"ncclbench/bench/backend"
	"ncclbench/ncclbind/internal/userkernel"
)

// ReadKernel reads the user's cubin, or compiles the user's source, for each kind of GPU that the ranks are on.
func (g *GPUs) ReadKernel(path string, types []string) (backend.KernelFile, error) {
	g.userKernels = map[int]*userkernel.Kernel{}
	for local := range g.devices {
		arch := g.archOf(local)
		if g.userKernels[arch] != nil {
			continue
		}
		kernel, err := userkernel.Read(path, userkernel.Target{NCCL: g.library.NCCL, Arch: arch, Types: types})
		if err != nil {
			return backend.KernelFile{}, err
		}
		g.userKernels[arch] = kernel
	}
	return g.userKernels[g.archOf(0)].KernelFile, nil
}

// archOf gives the compute capability of a local rank's GPU.
func (g *GPUs) archOf(local int) int { return g.driver.archs[g.devices[local].Index] }

// loadUserKernel fills in each local rank's launch of the kernel that ReadKernel has read.
func (g *GPUs) loadUserKernel(asked backend.Kernel, loaded []C.nb_kernel) error {
	// The collective call comes first, so that a process which refuses below leaves no other waiting.
	requirements := g.userKernels[g.archOf(0)].Requirements.ForBlocks(asked.Blocks)
	if err := g.all.err(C.nb_create_device_comms(g.all.c, unsafe.Pointer(&requirements[0]), &loaded[0])); err != nil {
		return err
	}
	for local := range loaded {
		for buffer, window := range g.ranks[local].registrations {
			loaded[local].windows[buffer] = C.nb_address(uintptr(window))
		}
		// The types of one cubin share its module, and so its variables.
		modules := map[*byte]C.nb_handle{}
		for _, typ := range asked.Types {
			entry, fits := g.userKernels[g.archOf(local)].Entries[typ.Name]
			if !fits {
				return backend.Unusable(fmt.Sprintf("it does not compile for %s on sm_%d", typ.Name, g.archOf(local)))
			}
			function, err := g.loadEntry(local, entry, modules)
			if err != nil {
				return err
			}
			loaded[local].functions[typ.Code] = function
		}
	}
	return nil
}

// loadEntry gives a local rank's function for an entry. modules has the cubins that the rank has loaded so far.
func (g *GPUs) loadEntry(local int, entry userkernel.Entry, modules map[*byte]C.nb_handle) (C.nb_handle, error) {
	t := g.singles[local]
	cubin := &entry.Cubin[0]
	if modules[cubin] == nil {
		module, err := g.loadModule(local, entry.Cubin)
		if err != nil {
			return nil, backend.Unusable(fmt.Sprintf("the driver, which is for CUDA %s, cannot load it: %v\n"+
				"compile it for sm_%d, with a toolkit that is no newer", g.driver.CUDA, err, g.archOf(local)))
		}
		modules[cubin] = module
	}
	function, err := t.function(modules[cubin], entry.Name)
	if err != nil {
		return nil, err
	}
	limits, err := t.limitsOf(function)
	if err == nil && limits.threads < C.NB_KERNEL_THREADS {
		err = backend.Unusable(fmt.Sprintf("a block has %d threads, and the kernel can run with at most %d\n"+
			"declare it with __launch_bounds__(%[1]d)", C.NB_KERNEL_THREADS, limits.threads))
	}
	return function, err
}

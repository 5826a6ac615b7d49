package ncclbind

// #include "core.h"
import "C"

import (
	"fmt"
	"unsafe"

	"ncclbench/bench/backend"
)

// LoadKernels readies the kernels that stand in for NCCL's calls. All are loaded before the first is launched, since
// loading may wait for the GPU to be idle, and a launched kernel waits for its peers.
func (g *GPUs) LoadKernels(kernels []backend.Kernel) error {
	if err := g.lock(); err != nil {
		return err
	}
	defer g.inUse.Unlock()
	for _, kernel := range kernels {
		loaded := allocate[C.nb_kernel](len(g.ranks))
		g.kernels = append(g.kernels, loaded)
		for local := range loaded {
			loaded[local].blocks = C.uint(kernel.Blocks)
		}
		load := g.loadBuiltIn
		if kernel.Name == backend.FromFile {
			load = g.loadUserKernel
		}
		if err := load(kernel, loaded); err != nil {
			return err
		}
	}
	if err := g.loadDelays(); err != nil {
		return err
	}
	// Nothing collective follows, so a process that refuses leaves no other waiting.
	for i, kernel := range kernels {
		if err := g.checkResidency(kernel, g.kernels[i]); err != nil {
			return err
		}
	}
	return nil
}

// checkResidency refuses a kernel unless each GPU can hold all the blocks of its local ranks at once. A block waits
// for its peers' blocks, and keeps its place on the GPU meanwhile. The GPU gives other processes turns of their own.
func (g *GPUs) checkResidency(kernel backend.Kernel, loaded []C.nb_kernel) error {
	ranksOn := map[int]int{}
	for _, d := range g.devices {
		ranksOn[d.Index]++
	}
	for local, t := range g.singles {
		var resident C.int
		if err := t.err(C.nb_resident_blocks(t.c, &loaded[local], &resident)); err != nil {
			return err
		}
		device := g.devices[local]
		ranks := ranksOn[device.Index]
		if needed := ranks * kernel.Blocks; needed > int(resident) {
			return backend.Unusable(fmt.Sprintf("its blocks wait for each other, and GPU %d (%s) holds %d of them "+
				"at once, where -V %d puts %d on it\ngive -V %d or less",
				device.Index, device.Name, resident, kernel.Blocks, needed, int(resident)/ranks))
		}
	}
	return nil
}

// loadModule loads PTX or a cubin for a local rank. Close unloads it.
func (g *GPUs) loadModule(local int, image []byte) (C.nb_handle, error) {
	t := g.singles[local]
	// PTX must end with a zero byte.
	terminated := C.CString(string(image))
	defer C.free(unsafe.Pointer(terminated))
	var module C.nb_handle
	err := t.err(C.nb_load_module(t.c, unsafe.Pointer(terminated), &module))
	return module, err
}

// function finds a kernel in a module of the team's first rank.
func (t team) function(module C.nb_handle, name string) (C.nb_handle, error) {
	cname := C.CString(name)
	defer C.free(unsafe.Pointer(cname))
	var function C.nb_handle
	err := t.err(C.nb_find_function(t.c, module, cname, &function))
	return function, err
}

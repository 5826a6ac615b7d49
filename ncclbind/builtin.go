package ncclbind

// #include "core.h"
import "C"

import (
	"cmp"
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"

	"ncclbench/bench/backend"
	"ncclbench/ncclbind/internal/direct"
	"ncclbench/results"
)

// loadBuiltIn fills in each local rank's launch of a built-in kernel.
func (g *GPUs) loadBuiltIn(asked backend.Kernel, loaded []C.nb_kernel) error {
	kernel, known := direct.Kernels[asked.Name]
	if !known {
		return fmt.Errorf("the NCCL backend does not know the kernel %q", asked.Name)
	}
	if err := g.makeBarrier(); err != nil {
		return err
	}
	// The first request for a multimem address returns only when all ranks have made it.
	errs := make([]error, len(loaded))
	var loading sync.WaitGroup
	for local := range loaded {
		loading.Go(func() {
			errs[local] = cmp.Or(
				g.setAddresses(local, kernel, &loaded[local]),
				g.loadEntries(local, kernel, asked, &loaded[local]))
		})
	}
	loading.Wait()
	return cmp.Or(errs...)
}

// makeBarrier gives the ranks the window in which the built-in kernels meet, and the flag that ends their waiting.
// All the kernels share the two.
func (g *GPUs) makeBarrier() error {
	if g.kernelsAborted.Load() != nil {
		return nil
	}
	var flag *C.int
	if err := g.all.err(C.nb_make_barrier(g.all.c, C.size_t(direct.BarrierBytes(g.group.Ranks)), &flag)); err != nil {
		return err
	}
	g.kernelsAborted.Store((*int32)(unsafe.Pointer(flag)))
	return nil
}

// endWaiting makes the threads, and the built-in kernels, give up waiting for other ranks. NCCL's abort could not end
// a kernel that is not NCCL's, and would wait for it.
func (g *GPUs) endWaiting() {
	atomic.StoreInt32(g.aborted, 1)
	if flag := g.kernelsAborted.Load(); flag != nil {
		atomic.StoreInt32(flag, 1)
	}
}

// loadEntries loads a built-in kernel's function for each type that was asked for.
func (g *GPUs) loadEntries(local int, kernel direct.Kernel, asked backend.Kernel, loaded *C.nb_kernel) error {
	module, err := g.loadModule(local, kernel.PTX())
	if err != nil {
		return err
	}
	for _, t := range asked.Types {
		loaded.functions[t.Code], err = g.singles[local].function(module, kernel.Entry(t.Size, t.IsFloat()))
		if err != nil {
			return err
		}
	}
	return nil
}

// setAddresses sets the arguments by which a rank's built-in kernel finds all ranks' buffers and the barrier.
func (g *GPUs) setAddresses(local int, kernel direct.Kernel, loaded *C.nb_kernel) error {
	t, rank := g.singles[local], &g.ranks[local]
	// The collective request comes first, so that a rank which refuses below leaves no other waiting.
	if kernel.Multimem {
		for buffer, window := range rank.registrations {
			if err := t.err(C.nb_multimem_address(t.c, window, &loaded.windows[buffer])); err != nil {
				return err
			}
		}
	}
	arrivals, stride, err := g.spacing(t, rank.barrier_window)
	if err != nil {
		return err
	}
	for buffer, window := range rank.registrations {
		first, bufferStride, err := g.spacing(t, window)
		if err != nil {
			return err
		}
		if bufferStride != stride {
			return errUnevenWindows
		}
		if !kernel.Multimem {
			loaded.windows[buffer] = C.nb_address(first)
		}
	}
	*(*direct.Team)(unsafe.Pointer(&loaded.comm)) = direct.Team{
		Stride:   stride,
		Arrivals: arrivals,
		Aborted:  uint64(uintptr(unsafe.Pointer(g.kernelsAborted.Load()))),
		Rank:     uint32(rank.rank),
		Ranks:    uint32(g.group.Ranks),
		Vectors:  uint32(cBool(kernel.Vectors)),
	}
	return nil
}

// NCCL's own device code takes the copies of all windows to lie at equal steps, and so do the built-in kernels.
const errUnevenWindows = backend.Unusable("this NCCL does not map the ranks' windows at equal steps, " +
	"as its kernel needs\nname another NCCL with --nccl")

// spacing gives the address at which the team's one rank sees rank 0's copy of a window, and the step to each further
// rank's.
func (g *GPUs) spacing(t team, window C.nb_handle) (first, stride uint64, err error) {
	addresses, err := g.peerAddresses(t, window)
	if err != nil {
		return 0, 0, err
	}
	first = addresses[0]
	if len(addresses) > 1 {
		stride = addresses[1] - first
	}
	for peer, address := range addresses {
		if address != first+uint64(peer)*stride {
			return 0, 0, errUnevenWindows
		}
	}
	return first, stride, nil
}

// peerAddresses gives the addresses at which the team's one rank sees each rank's copy of a window. That of a rank
// which it cannot reach is 0.
func (g *GPUs) peerAddresses(t team, window C.nb_handle) ([]uint64, error) {
	addresses := make([]uint64, g.group.Ranks)
	status := C.nb_peer_addresses(t.c, window, C.int(len(addresses)), (*C.nb_address)(unsafe.Pointer(&addresses[0])))
	return addresses, t.err(status)
}

// obstacleToPeers says why some local rank's loads and stores cannot reach all ranks' windows.
func (g *GPUs) obstacleToPeers() error {
	for _, d := range g.devices {
		if g.driver.archs[d.Index]/10 < direct.OldestGPU {
			return fmt.Errorf("a kernel needs a GPU of sm_70 or later, and GPU %d (%s) is older", d.Index, d.Name)
		}
	}
	if !g.canAskAbout(backend.PeerPointers) {
		return nil
	}
	for local, t := range g.singles {
		addresses, err := g.peerAddresses(t, g.ranks[local].registrations[backend.Input])
		if err != nil {
			return err
		}
		for peer, address := range addresses {
			if address == 0 {
				return fmt.Errorf("a kernel needs P2P among all ranks, in one host or NVLink domain, "+
					"and rank %d cannot reach the memory of rank %d", g.group.First+local, peer)
			}
		}
	}
	return nil
}

// obstacleToMultimem says why the communicator has no multimem.
func (g *GPUs) obstacleToMultimem() error {
	if !g.canAskAbout(backend.Multimem) {
		return nil
	}
	for _, t := range g.singles {
		var supported C.int
		if err := t.err(C.nb_has_multimem(t.c, &supported)); err != nil {
			return err
		}
		if supported == 0 {
			return fmt.Errorf("NCCL offers no %s here, which needs NVLS: "+
				"an NVLink switch, and a GPU of sm_90 or later for each rank", backend.Multimem)
		}
	}
	return nil
}

// canAskAbout reports whether the buffers are windows by now, and NCCL has the calls that tell of a feature of them.
func (g *GPUs) canAskAbout(feature backend.Feature) bool {
	hasWindows := g.group.Register == results.RegisterSymmetric && g.allocated() &&
		!g.registrationIgnored(results.RegisterSymmetric)
	return hasWindows && g.library.Version >= featureSince[feature] && hasSymbols(g.library.api, feature)
}

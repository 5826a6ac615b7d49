package ncclbind

// #include "core.h"
import "C"

import (
	"errors"
	"fmt"

	"ncclbench/bench/backend"
	"ncclbench/results"
)

// featureSince has every feature that this backend knows, with the first NCCL that has it. 0 stands for any NCCL.
var featureSince = map[backend.Feature]results.Version{
	"int8": 0, "uint8": 0, "int32": 0, "uint32": 0, "int64": 0, "uint64": 0, "half": 0, "float": 0, "double": 0,
	"bfloat16": 21000, "f8e4m3": 22400, "f8e5m2": 22400,

	"sum": 0, "prod": 0, "max": 0, "min": 0, "avg": 21000, "mulsum": 21100,

	backend.ParallelInit:      0,
	backend.NullStream:        0,
	backend.SoloFP8Scaling:    0,
	backend.WindowAverages:    0,
	backend.Slowing:           0,
	backend.MixedGroups:       0,
	backend.AggregatedSends:   20800,
	backend.Graphs:            20900,
	backend.Finalizing:        21400,
	backend.Splitting:         21800,
	backend.LocalRegistration: 21900,
	backend.Steering:          22200,
	backend.ScalableInit:      22300,
	backend.Shrinking:         22700,
	backend.SymmetricWindows:  22700,
	backend.CTAPolicy:         22700,
	backend.ZeroCTAPolicy:     22800,
	backend.RootedCalls:       22800,
	backend.Growing:           22900,
	backend.OneSided:          22900,
	backend.PeerPointers:      22900,
	backend.Multimem:          22900,
	// An older NCCL registers the buffers locally instead, and returns a window all the same.
	backend.WindowReports: 22900,
	// In an older NCCL a graph's waits keep the signal counts of the capture, so from its second launch they do not wait.
	backend.OneSidedGraphs:  23000,
	backend.PeerLimit:       23000,
	backend.SeveralContexts: 23100,
}

// Lacks says why the loaded NCCL, the driver or the GPUs cannot offer a feature.
func (g *GPUs) Lacks(feature backend.Feature) error {
	since, known := featureSince[feature]
	if !known {
		return fmt.Errorf("the NCCL backend does not know the feature %q", feature)
	}
	if err := g.obstacleTo(feature); err != nil {
		return err
	}
	nccl := g.library
	if nccl.Version < since {
		major, minor := since/10000, since/100%100
		return fmt.Errorf("NCCL %v lacks %s, which came with %d.%d", nccl.Version, feature, major, minor)
	}
	if !hasSymbols(nccl.api, feature) {
		return fmt.Errorf("%s lacks the symbols for %s, though NCCL %v should have them", nccl.Path, feature, nccl.Version)
	}
	return nil
}

// hasSymbols reports whether NCCL exports the optional functions that a feature calls.
func hasSymbols(nccl *C.nb_nccl, feature backend.Feature) bool {
	switch feature {
	case "mulsum":
		return nccl.ncclRedOpCreatePreMulSum != nil && nccl.ncclRedOpDestroy != nil
	case backend.LocalRegistration:
		return nccl.ncclCommRegister != nil && nccl.ncclCommDeregister != nil
	case backend.SymmetricWindows:
		return nccl.ncclCommWindowRegister != nil && nccl.ncclCommWindowDeregister != nil
	case backend.CTAPolicy, backend.ZeroCTAPolicy:
		return nccl.ncclCommInitRankConfig != nil
	case backend.RootedCalls:
		return nccl.ncclAlltoAll != nil && nccl.ncclGather != nil && nccl.ncclScatter != nil
	case backend.OneSided:
		return nccl.ncclPutSignal != nil && nccl.ncclWaitSignal != nil
	case backend.PeerPointers:
		return nccl.ncclGetPeerDevicePointer != nil && nccl.ncclMemAlloc != nil && nccl.ncclMemFree != nil &&
			nccl.ncclDevCommCreate != nil && nccl.ncclDevCommDestroy != nil
	case backend.Multimem:
		return nccl.ncclGetLsaMultimemDevicePointer != nil && nccl.ncclCommQueryProperties != nil
	case backend.Splitting:
		return nccl.ncclCommSplit != nil
	case backend.Finalizing:
		return nccl.ncclCommFinalize != nil
	case backend.ScalableInit:
		return nccl.ncclCommInitRankScalable != nil
	case backend.Shrinking:
		return nccl.ncclCommShrink != nil
	case backend.Growing:
		return nccl.ncclCommGrow != nil && nccl.ncclCommGetUniqueId != nil
	}
	return true
}

// obstacleTo says what stands in a feature's way besides NCCL's age: the driver, the GPUs, the placement of the ranks,
// or a known gap in NCCL.
func (g *GPUs) obstacleTo(feature backend.Feature) error {
	switch feature {
	case backend.Graphs:
		if g.driver.api.cuGraphInstantiateWithFlags == nil {
			return fmt.Errorf("%s need a driver for CUDA 11.4, and this one is for %s", feature, g.driver.CUDA)
		}
	case backend.OneSided:
		if g.driver.CUDA < 12050 && g.library.Version >= featureSince[feature] {
			return fmt.Errorf("%s need a driver for CUDA 12.5, and this one is for %s", feature, g.driver.CUDA)
		}
	case "f8e4m3", "f8e5m2":
		for _, d := range g.devices {
			if g.driver.archs[d.Index] < 90 {
				return fmt.Errorf("%s needs a GPU of sm_90 or later, and GPU %d (%s) is older", feature, d.Index, d.Name)
			}
		}
	case backend.NullStream:
		if g.ranksShareGPU() {
			return errors.New("ranks that share a GPU in one process would wait for each other on its one null stream")
		}
	case backend.LocalRegistration:
		if g.registrationIgnored(results.RegisterLocal) {
			return errors.New("NCCL did not register the buffers, as with NCCL_LOCAL_REGISTER=0")
		}
	case backend.SymmetricWindows:
		if g.registrationIgnored(results.RegisterSymmetric) {
			return errors.New("NCCL made no windows, which need P2P between a host's GPUs, cuMem allocations, " +
				"and NVLink or GPU-initiated networking between hosts")
		}
	case backend.PeerPointers:
		return g.obstacleToPeers()
	case backend.Multimem:
		return g.obstacleToMultimem()
	case backend.Slowing:
		return g.obstacleToSlowing()
	case backend.SoloFP8Scaling:
		// NCCL's kernel for one rank is compiled without the 8-bit floats, in 2.24 to 2.30 at least.
		return fmt.Errorf("NCCL rejects %s", feature)
	case backend.MixedGroups:
		// When an operation leaves a few bytes of a channel's share, 2.22 can put the next on a channel beyond the last.
		if g.library.Version >= 22200 && g.library.Version < 22300 {
			return fmt.Errorf("NCCL %v can crash on %s, which 2.23 mends", g.library.Version, feature)
		}
	case backend.WindowAverages:
		// From 2.30, over NVLink, NCCL picks a symmetric kernel for these averages that only reduce-scatter has.
		if g.library.Version >= 23000 {
			return fmt.Errorf("NCCL %v has no kernels for %s", g.library.Version, feature)
		}
	}
	return nil
}

// ranksShareGPU reports whether two of this process's ranks are on one GPU.
func (g *GPUs) ranksShareGPU() bool {
	used := map[int]bool{}
	for _, d := range g.devices {
		used[d.Index] = true
	}
	return len(used) < len(g.devices)
}

package ncclbind

// #include "core.h"
import "C"

import (
	"cmp"
	"errors"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"ncclbench/bench/backend"
	"ncclbench/ncclbind/internal/kernels"
	"ncclbench/ncclbind/internal/quiet"
	"ncclbench/ncclbind/internal/userkernel"
)

// GPUs is the backend that runs on NCCL. Package backend says what each of its methods does.
type GPUs struct {
	driver  *Driver
	library *Library
	devices []backend.Device
	group   backend.Group
	// bufferBytes has the buffers' sizes, once they are allocated.
	bufferBytes [2]C.size_t

	// ranks has the local ranks' state. It lies in C's memory, as does the flag aborted, which ends all waiting.
	ranks   []C.nb_rank
	aborted *int32
	// The same ranks are grouped in three ways: all as one team, as a team for each thread, and as a team for each rank.
	all     team
	threads []team
	singles []team
	// workers are the threads of all teams in threads but the first.
	workers []chan func()
	quiet   quiet.Keeper
	// splits has, for each call of Split, each local rank's place in its communicator.
	splits [][]backend.Membership
	// kernels has, for each kernel of LoadKernels, each local rank's launch of it, in C's memory.
	kernels [][]C.nb_kernel
	// kernelsAborted is the flag that ends the built-in kernels' waiting. It is nil until one is loaded.
	kernelsAborted atomic.Pointer[int32]
	// userKernels has what ReadKernel has made of the user's file, for each compute capability.
	userKernels map[int]*userkernel.Kernel
	// choice is what Steer has chosen, in C's memory.
	choice *C.nb_choice
	// inUse is held while the ranks are in use, so that Abort does not free them meanwhile.
	inUse sync.Mutex
}

// Open returns a backend with one rank on each of the listed devices of the driver. It locks the calling goroutine to
// its thread, which becomes the first of the threads that drive the ranks.
func Open(driver *Driver, library *Library, devices []int) *GPUs {
	runtime.LockOSThread()
	g := &GPUs{
		driver:  driver,
		library: library,
		ranks:   allocate[C.nb_rank](len(devices)),
		aborted: allocateOne[int32](),
	}
	for local, index := range devices {
		g.devices = append(g.devices, driver.Devices[index])
		g.ranks[local].ordinal = C.int(index)
	}
	g.all = g.teams(1)[0]
	g.singles = g.teams(len(devices))
	return g
}

// lock takes inUse, which the caller must then release. It fails if the ranks have been aborted.
func (g *GPUs) lock() error {
	g.inUse.Lock()
	if atomic.LoadInt32(g.aborted) != 0 {
		g.inUse.Unlock()
		return errors.New("aborted")
	}
	return nil
}

// Devices lists each rank's GPU.
func (g *GPUs) Devices() []backend.Device { return g.devices }

// Attach creates each rank's context and stream. The endpoint is the communicator's id in the process that has the
// group's first rank, and empty elsewhere.
func (g *GPUs) Attach(group backend.Group) ([]byte, error) {
	if err := g.lock(); err != nil {
		return nil, err
	}
	defer g.inUse.Unlock()
	g.group = group
	g.threads = g.teams(group.Threads)
	if group.Steered {
		// With this name NCCL looks in the executable itself, and finds the tuner of tuner.c.
		if err := os.Setenv("NCCL_TUNER_PLUGIN", "STATIC_PLUGIN"); err != nil {
			return nil, err
		}
	}
	for range group.Threads - 1 {
		g.workers = append(g.workers, startWorker())
	}
	// A context takes a good part of a second, so make them all at once.
	errs := make([]error, len(g.singles))
	var attaching sync.WaitGroup
	for local, t := range g.singles {
		g.ranks[local].rank = C.int(group.First + local)
		g.ranks[local].plain_buffers = cBool(group.PlainBuffers)
		attaching.Go(func() { errs[local] = t.attach(group.NullStream) })
	}
	attaching.Wait()
	if err := cmp.Or(errs...); err != nil {
		return nil, err
	}
	return g.endpoint()
}

// attach gives the team's one rank its context, its stream, and the kernels that fill and check.
func (t team) attach(nullStream bool) error {
	if err := t.err(C.nb_attach(t.c, cBool(nullStream))); err != nil {
		return err
	}
	ptx := C.CString(kernels.PTX)
	defer C.free(unsafe.Pointer(ptx))
	for index, name := range kernels.Names() {
		cname := C.CString(name)
		err := t.err(C.nb_load_kernel(t.c, ptx, C.int(index), cname))
		C.free(unsafe.Pointer(cname))
		if err != nil {
			return err
		}
	}
	return nil
}

// Close destroys the communicators and frees the buffers.
func (g *GPUs) Close() error {
	g.inUse.Lock()
	defer g.inUse.Unlock()
	g.quiet.Release()
	C.nb_steer(nil)
	for _, worker := range g.workers {
		close(worker)
	}
	g.workers = nil
	if err := g.all.err(C.nb_disconnect(g.all.c, C.int(g.group.Register))); err != nil {
		return err
	}
	return g.all.err(C.nb_release(g.all.c))
}

// Abort ends any wait for the GPU, and then aborts the communicators. A thread that is still blocked inside NCCL after
// a quarter of a second is still using them. They are then left for the end of the process to clear away.
func (g *GPUs) Abort() {
	const tries, pause = 50, 5 * time.Millisecond
	g.endWaiting()
	defer g.quiet.Release()
	for range tries {
		if g.inUse.TryLock() {
			defer g.inUse.Unlock()
			g.abortCommunicators()
			return
		}
		time.Sleep(pause)
	}
}

// abortCommunicators aborts all ranks at once, because one rank's abort can wait for the kernels of another rank on
// the same GPU.
func (g *GPUs) abortCommunicators() {
	var aborting sync.WaitGroup
	for _, t := range g.singles {
		aborting.Go(func() { C.nb_abort(t.c) })
	}
	aborting.Wait()
}

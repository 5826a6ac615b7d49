// Package host is the CPU backend: ranks that really exchange and reduce data, within and between processes, with no
// GPU and no NCCL. It serves tests, and trials of a cluster's launch set-up. Its times say nothing about NCCL.
//
// CPUs is the backend.Backend, and runs each rank as a goroutine. A member is a rank within one communicator, and
// makes each collective out of plain messages. The transport carries the messages: through channels within a process,
// and through TCP between processes.
package host

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"ncclbench/bench/backend"
	"ncclbench/bench/elem"
)

// CPUs is the backend. Package backend says what each of its methods does.
type CPUs struct {
	devices   []backend.Device
	group     backend.Group
	ranks     []*rank
	transport *transport
}

// A rank is the state of one local rank.
type rank struct {
	// comms has the rank's place in each of its communicators, indexed by backend.Kind.Split.
	comms     []member
	transport *transport
	buffers   [2][]byte
	// loadFrom and loadTo are the two sides of the copy that runs beside the operations.
	loadFrom, loadTo []byte
	// issued counts the operations begun in the current batch.
	issued atomic.Int64
}

// Open returns a backend with a rank for each device number, which is only a label.
func Open(devices []int) *CPUs {
	c := &CPUs{transport: newTransport(len(devices))}
	hostname, _ := os.Hostname() // only names the memory that the ranks share
	for _, index := range devices {
		c.devices = append(c.devices, backend.Device{
			Index: index, Name: "CPU", BusID: "0000:00:00", UUID: "CPU-" + hostname, HostMemory: true,
		})
		c.ranks = append(c.ranks, &rank{transport: c.transport})
	}
	return c
}

// Devices lists a stand-in for each rank's GPU.
func (c *CPUs) Devices() []backend.Device { return c.devices }

// Lacks refuses what only CUDA or NCCL can do.
func (c *CPUs) Lacks(feature backend.Feature) error {
	switch feature {
	case backend.Graphs, backend.NullStream, backend.LocalRegistration, backend.SymmetricWindows,
		backend.CTAPolicy, backend.ZeroCTAPolicy, backend.RootedCalls, backend.Steering, backend.WindowAverages,
		backend.PeerLimit, backend.OneSided, backend.SeveralContexts, backend.OneSidedGraphs,
		backend.PeerPointers, backend.Multimem, backend.Slowing:
		return fmt.Errorf("the CPU backend lacks %s", feature)
	case backend.WindowReports, backend.ParallelInit, backend.SoloFP8Scaling, backend.AggregatedSends,
		backend.MixedGroups,
		backend.Splitting, backend.Finalizing, backend.ScalableInit, backend.Shrinking, backend.Growing:
		return nil
	}
	_, isType := elem.Lookup(string(feature))
	isReduction := slices.ContainsFunc(elem.Ops(), func(op elem.Op) bool { return op.String() == string(feature) })
	if isType || isReduction {
		return nil
	}
	return fmt.Errorf("the CPU backend does not know the feature %q", feature)
}

// ReadKernel fails, as Lacks has foretold.
func (c *CPUs) ReadKernel(string, []string) (backend.KernelFile, error) {
	return backend.KernelFile{}, c.Lacks(backend.PeerPointers)
}

// LoadKernels fails, as Lacks has foretold.
func (c *CPUs) LoadKernels([]backend.Kernel) error { return c.Lacks(backend.PeerPointers) }

// FreeMemory reports a quarter of the machine's memory, which leaves room for the messages in flight.
func (c *CPUs) FreeMemory() ([]int64, error) {
	var info syscall.Sysinfo_t
	err := syscall.Sysinfo(&info)
	quarter := int64(info.Totalram) * int64(info.Unit) / 4
	return slices.Repeat([]int64{quarter}, len(c.ranks)), err
}

// Allocate makes the buffers.
func (c *CPUs) Allocate(bytes [2]int64) error {
	for _, r := range c.ranks {
		r.buffers = [2][]byte{make([]byte, bytes[0]), make([]byte, bytes[1])}
	}
	return nil
}

// eachRank runs work for all ranks at once, and returns the failure of the lowest rank that had one. A failure closes
// the transport, so that no rank goes on waiting for the failed rank.
func (c *CPUs) eachRank(work func(local int, r *rank) error) error {
	errs := make([]error, len(c.ranks))
	var working sync.WaitGroup
	for local, r := range c.ranks {
		working.Go(func() {
			if err := work(local, r); err != nil {
				errs[local] = &backend.Error{Ranks: []int{local}, Text: err.Error()}
				c.transport.close(err)
			}
		})
	}
	working.Wait()
	return cmp.Or(errs...)
}

// Steer has no effect: the CPU backend lacks backend.Steering.
func (c *CPUs) Steer(backend.Choice) {}

// Steered is empty: the CPU backend has no algorithms to offer.
func (c *CPUs) Steered() backend.Steered { return backend.Steered{} }

// Abort makes the batch in progress, and any later batch, fail.
func (c *CPUs) Abort() { c.transport.close(errors.New("aborted")) }

// Close stops listening and drops the connections.
func (c *CPUs) Close() error {
	c.transport.close(os.ErrClosed)
	return nil
}

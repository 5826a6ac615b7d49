package bench

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"ncclbench/bench/backend"
	"ncclbench/bench/elem"
	"ncclbench/results"
)

// With -D a collective is one launch of a kernel on each rank, which reads and writes its peers' windows directly.

// A builtIn is one of the kernels that -D chooses among. Each does the work of nccl-tests' kernel of its number.
type builtIn struct {
	collective string
	number     int
	// name is the backend's name for it.
	name string
	// does completes the sentence "It ...".
	does     string
	multimem bool
}

var builtIns = []builtIn{
	{results.AllReduce.Name, 1, backend.AllReduceScalar, "sums over the peers' memory, element by element", false},
	{results.AllReduce.Name, 2, backend.AllReduceVector, "sums over the peers' memory, in vectors", false},
	{results.AllReduce.Name, 3, backend.AllReduceMultimemScalar, "sums with multimem, element by element", true},
	{results.AllReduce.Name, 4, backend.AllReduceMultimemVector, "sums with multimem, in vectors", true},
	{results.AllToAll.Name, 1, backend.AllToAllScalar, "stores into the peers' memory, element by element", false},
	{results.AllToAll.Name, 2, backend.AllToAllVector, "stores into the peers' memory, in vectors", false},
}

// builtInFor finds the kernel that -D chooses for a collective, or says why there is none.
func (c *Config) builtInFor(collective string) (kernel builtIn, whyNot string) {
	for _, kernel := range builtIns {
		if kernel.collective == collective && kernel.number == c.Implementation {
			return kernel, ""
		}
	}
	if collective == results.AllToAll.Name && (c.Implementation == 3 || c.Implementation == 4) {
		return builtIn{}, "that kernel needs GPU-initiated networking (GIN), and ncclbench has none that uses it"
	}
	return builtIn{}, "the kernels are -D 1 to 4 for all_reduce, and -D 1 and 2 for alltoall"
}

// kernelFor gives the kernel that stands in for a collective's calls, or says why there is none.
func (c *Config) kernelFor(collective string) (kernel backend.Kernel, whyNot string) {
	if c.KernelFile != "" {
		return backend.Kernel{Name: backend.FromFile, Types: c.Types, Blocks: c.Blocks}, whyNoUserKernelFor(collective)
	}
	chosen, whyNot := c.builtInFor(collective)
	return backend.Kernel{Name: chosen.name, Types: c.Types, Blocks: c.Blocks}, whyNot
}

// kernelFlag is the flag that asked for a kernel, for messages.
func (c *Config) kernelFlag() string {
	if c.KernelFile != "" {
		return "--kernel " + c.KernelFile.String()
	}
	return fmt.Sprint("-D ", c.Implementation)
}

// needsMultimem reports whether the kernels leave their work to the NVLink switch.
func (c *Config) needsMultimem() bool {
	return slices.ContainsFunc(builtIns, func(k builtIn) bool { return k.number == c.Implementation && k.multimem })
}

// settleKernel puts on record which kernel runs in place of NCCL's calls, if any.
func (c *Config) settleKernel() {
	c.Kernel, c.KernelBlocks = "", 0
	c.Blocks = cmp.Or(c.Blocks, results.DefaultKernelBlocks) // a config that runs no kernel need not set it
	if c.Implementation > 0 {
		c.Kernel = results.BuiltInKernel(c.Implementation)
		c.KernelBlocks = c.Blocks
	}
	if c.KernelFile != "" {
		c.Kernel = c.KernelFile.String() // the session adds its digest
		c.KernelBlocks = c.Blocks
		c.Register = cmp.Or(c.Register, results.RegisterSymmetric)
	}
}

// checkKernel refuses the settings that a kernel cannot run with.
func (c *Config) checkKernel() error {
	if c.Kernel == "" {
		return nil
	}
	flag := c.kernelFlag()
	for _, collective := range c.Collectives {
		_, whyNot := c.kernelFor(collective.Name)
		if whyNot != "" && !c.AllCollectives {
			return Refusef("%s cannot run with %s: %s", collective.Name, flag, whyNot)
		}
	}
	switch {
	case c.Register != results.RegisterSymmetric:
		return Refusef("the kernel of %s works on symmetric windows\nadd -R 2", flag)
	case c.OneSided > 0:
		return Refusef("%s and -H are two ways to build a collective\ngive one of them", flag)
	case c.ShowAlgo || c.Tuning:
		return Refusef("with %s NCCL chooses no algorithm, so --show-algo and -U 1 have nothing to show\n"+
			"leave them out", flag)
	}
	return nil
}

// whyNoKernelOf says why the kernels cannot take a type, and is empty if they can. The built-in kernels take the types
// that nccl-tests' take.
func (c *Config) whyNoKernelOf(t elem.Type) string {
	switch {
	case c.Implementation == 0:
		return ""
	case c.needsMultimem() && (!t.IsFloat() || t.Size < 4):
		return "the multimem kernel of " + c.kernelFlag() + " takes only float and double"
	case t.IsFloat() && t.Size < 4 && t.Name != "half":
		return "the kernels of -D take the integers, half, float and double"
	}
	return ""
}

// whyNoKernelWith says why the kernels cannot apply a reduction, and is empty if they can.
func (c *Config) whyNoKernelWith(op elem.Op) string {
	reduces := slices.ContainsFunc(c.Collectives, func(collective Collective) bool { return collective.reduces })
	if c.Kernel == "" || op == elem.Sum || !reduces {
		return ""
	}
	return "the kernel of " + c.kernelFlag() + " only sums"
}

// useKernels replaces each collective's calls by the launch of its kernel.
func (s *Session) useKernels() {
	for i := range s.Config.Collectives {
		collective := &s.Config.Collectives[i]
		collective.hasOwnCall = false
		collective.calls = func(r role) []backend.Call {
			return []backend.Call{{Verb: backend.Launch, Kernel: i, From: r.in, To: r.out, Count: r.count, Peer: r.root}}
		}
	}
}

// setUpKernels loads each collective's kernel, once the buffers are windows. If any process cannot use its kernels,
// all refuse.
func (s *Session) setUpKernels() error {
	c := &s.Config
	if c.Kernel == "" {
		return nil
	}
	var kernels []backend.Kernel
	for _, collective := range c.Collectives {
		kernel, _ := c.kernelFor(collective.Name)
		kernels = append(kernels, kernel)
	}
	s.Job.Enter(Phase{Name: "the set-up of " + c.kernelFlag(), Expect: 10 * time.Second})
	err := s.Backend.LoadKernels(kernels)
	unusable, isUnusable := errors.AsType[backend.Unusable](err)
	if err != nil && !isUnusable {
		return err
	}
	why, err := Exchange(s.Job, string(unusable), func(all []string) (string, error) { return cmp.Or(all...), nil })
	if err != nil {
		return err
	}
	if why != "" {
		return Refusef("%s cannot be used: %s", c.kernelFlag(), why)
	}
	return s.settleBarrierChecks()
}

// noteOnBuiltIn tells a reader of a collective's table what ran in place of NCCL.
func (c *Config) noteOnBuiltIn(collective string) string {
	kernel, _ := c.builtInFor(collective)
	return fmt.Sprintf("%s runs ncclbench's own kernel for %s, which %s. Its barrier is ncclbench's too, "+
		"so neither NCCL's collective nor NCCL's device code is tested.", collective, c.kernelFlag(), kernel.does)
}

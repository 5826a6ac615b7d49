// Package userkernel turns the file of --kernel into cubins that the driver can load. It needs no GPU.
//
// A cubin is read as it is. CUDA source is preprocessed once, and then compiled to a cubin for each type, unless the
// cache has that cubin. Either way, the cubin holds the requirements for ncclDevCommCreate as NCCL's own headers laid
// them out, so the host need not know every version's layout.
//
// An error that the user cures by changing the file, or by naming another, is a backend.Unusable.
package userkernel

import (
	"bytes"
	"crypto/sha256"
	"debug/elf"
	"fmt"
	"os"

	"ncclbench/bench/backend"
	"ncclbench/results"
	"ncclbench/results/units"
)

// mostBytes bounds the file, and each header of the user's own that it includes.
const mostBytes = 64 << 20

// signature is what every kernel takes.
const signature = "(ncclWindow_t, size_t, ncclWindow_t, size_t, size_t, int, ncclDevComm)"

// A Target is what a kernel is wanted for.
type Target struct {
	// NCCL is the library that is loaded.
	NCCL results.NCCL
	// Arch is the GPU's compute capability: 90 for an H100.
	Arch int
	// Types names the types, as -d does.
	Types []string
}

// A Kernel is a file that is ready to be loaded.
type Kernel struct {
	backend.KernelFile
	// Entries has an entry for each of the target's types that is not Unfit.
	Entries      map[string]Entry
	Requirements Requirements
}

// An Entry is a function in a cubin.
type Entry struct {
	Cubin []byte
	Name  string
}

// Read reads a cubin, or compiles CUDA source.
func Read(path string, target Target) (*Kernel, error) {
	content, err := readFile(path)
	if err != nil {
		return nil, err
	}
	if !bytes.HasPrefix(content, []byte(elf.ELFMAG)) {
		return compileSource(path, content, target)
	}
	c, err := readCubin(content, target, ownRequirements)
	if err != nil {
		return nil, err
	}
	k := newKernel(fmt.Sprintf("%x", sha256.Sum256(content)))
	for _, typ := range target.Types {
		k.add(typ, c)
	}
	return k, nil
}

func newKernel(digest string) *Kernel {
	return &Kernel{
		KernelFile: backend.KernelFile{Digest: digest, Unfit: map[string]string{}},
		Entries:    map[string]Entry{},
	}
}

// add takes the entry for a type from a cubin.
func (k *Kernel) add(typ string, c *cubin) {
	k.Requirements = c.requirements
	k.Multimem = c.requirements.multimem()
	k.Networked = c.requirements.networked()
	name, found := c.entries[typ]
	if !found {
		name, found = c.entries[untyped]
		k.Untyped = found
	}
	if !found {
		k.Unfit[typ] = "the cubin has no instance of its kernel for that type"
		return
	}
	k.Entries[typ] = Entry{Cubin: c.image, Name: name}
}

// readFile reads a plain file of up to mostBytes. A pipe would not do, as each process reads the file for itself.
func readFile(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, unusablef("%v\nevery host needs the file", err)
	case !info.Mode().IsRegular():
		return nil, unusablef("%s is not a plain file", path)
	case info.Size() > mostBytes:
		return nil, unusablef("%s has %s, and the limit is %s", path, units.Bytes(info.Size()), units.Bytes(mostBytes))
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, unusablef("%v", err)
	}
	return content, nil
}

func unusablef(format string, args ...any) error {
	return backend.Unusable(fmt.Sprintf(format, args...))
}

func errNoKernel() error {
	return unusablef("it has no kernel\nit needs one __global__ function that takes %s", signature)
}

func errSeveralKernels(names []string) error {
	const mostNamed = 4
	return unusablef("it has %d kernels: %s\nkeep one in each file, or put the others under #if 0",
		len(names), units.Abridge(names, mostNamed))
}

func errSignature(name string) error {
	return unusablef("its kernel %s does not take nccl-tests' seven arguments\nthey are %s:\n"+
		"the input's window and offset, the output's, the count, the root, and the communicator by value",
		name, signature)
}

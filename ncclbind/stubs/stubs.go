// Package stubs builds stand-ins for the CUDA driver and NCCL, for tests. They
// act as several GPUs, run the real kernels' source on the CPU, and fail any call
// that mixes up devices. The sources in testdata say which variables steer them.
//
// The package compiles those sources when it is called, and so works only in a checkout.
package stubs

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// A library is one stand-in.
type library struct {
	// path is relative to the folder given to Build.
	path    string
	sources []string
	flags   []string
}

// libraries lists the stand-ins that Build makes in dir. The driver comes first, since the others link to it.
func libraries(dir string) []library {
	driver := []string{"cuda.c", "graph.c", "direct.c"}
	nccl := []string{"nccl.c", "tuning.c"}
	linked := func(flags ...string) []string {
		return append(flags, filepath.Join(dir, "libcuda.so.1"), "-Wl,-rpath,"+dir, "-ldl")
	}
	return []library{
		{"libcuda.so.1", driver, nil},
		// A driver with no graphs.
		{"olddriver/libcuda.so.1", driver, []string{"-DOLD"}},
		{"nccl/libnccl.so.2", nccl, linked()},
		// An NCCL with none of the optional symbols.
		{"old/libnccl.so.2", nccl, linked("-DOLD")},
		// An NCCL that lacks a required symbol.
		{"nosend/libnccl.so.2", nccl, linked("-DncclSend=absent")},
		// NCCL 1, which has neither groups nor a version.
		{"nccl1/libnccl.so.2", nccl, linked("-DOLD", "-DncclGroupStart=absent1", "-DncclGetVersion=absent2")},
		{"nvml/libnvidia-ml.so.1", []string{"nvml.c"}, nil},
		{"blas/libcublas.so.12", []string{"cublas.c"}, linked()},
		// For LD_PRELOAD: a clock by which operations take exactly the times that a test has planted.
		{"clock.so", []string{"clock.c"}, nil},
	}
}

// Build compiles every stand-in into dir. See libraries for their names. It adds the stand-in for nvcc in bin, NCCL's
// headers in include, and some cubins in cubins.
func Build(dir string) error {
	// The go command knows where the sources are. Under -trimpath the program itself does not.
	listed, err := exec.Command("go", "list", "-find", "-f", "{{.Dir}}", "ncclbench/ncclbind/stubs").Output()
	if err != nil {
		return fmt.Errorf("finding the stand-ins' sources with \"go list\": %w", err)
	}
	testdata := filepath.Join(strings.TrimSpace(string(listed)), "testdata")
	if err := readAll(testdata); err != nil {
		return err
	}
	for _, l := range libraries(dir) {
		if err := l.compile(testdata, dir); err != nil {
			return err
		}
	}
	return os.CopyFS(dir, os.DirFS(filepath.Join(testdata, "toolkit")))
}

// readAll reads every file of a folder, which tells "go test" that its cached results depend on them.
func readAll(folder string) error {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.IsDir() {
			continue
		}
		if _, err := os.ReadFile(filepath.Join(folder, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

// compile builds the library under dir, from its sources in testdata.
func (l library) compile(testdata, dir string) error {
	output := filepath.Join(dir, l.path)
	if err := os.MkdirAll(filepath.Dir(output), 0o777); err != nil {
		return err
	}
	args := []string{
		"-shared", "-fPIC", "-O1", "-Wall", "-fno-strict-aliasing", "-pthread",
		"-Wl,-soname," + filepath.Base(output), "-o", output,
	}
	for _, name := range l.sources {
		args = append(args, filepath.Join(testdata, name))
	}
	if said, err := Compile(append(args, l.flags...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("compiling %s: %w\n%s", output, err, said)
	}
	return nil
}

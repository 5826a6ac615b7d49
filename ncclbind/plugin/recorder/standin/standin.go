// Package standin builds a stand-in for a job that the recorder plugin records, for tests. It loads the plugin as NCCL
// does, and gives it the events of healthy, hung and slow ranks. testdata/job.c lists its arguments.
//
// The package compiles the sources when it is called, and so works only in a checkout.
package standin

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"ncclbench/ncclbind/stubs"
)

// The names of the files that Build makes.
const (
	Job    = "standin-job"
	Plugin = "libnccl-profiler-ncclbench.so"
)

// Build compiles the job and the plugin into dir, with any further flags for the compiler. By default they are not
// optimised, which is quicker.
func Build(dir string, flags ...string) error {
	// The go command knows where the sources are. Under -trimpath the program itself does not.
	const self = "ncclbench/ncclbind/plugin/recorder/standin"
	listed, err := exec.Command("go", "list", "-find", "-f", "{{.Dir}}", self).Output()
	if err != nil {
		return fmt.Errorf("finding the stand-in job's sources with \"go list\": %w", err)
	}
	here := strings.TrimSpace(string(listed))
	flags = slices.Concat([]string{"-Wall", "-Wextra", "-pthread"}, flags)
	// The job exports a few functions of the C library and of NCCL, so that the plugin calls its own.
	if err := compile(filepath.Join(here, "testdata"), filepath.Join(dir, Job), flags, "-rdynamic"); err != nil {
		return err
	}
	return compile(filepath.Join(here, "../src"), filepath.Join(dir, Plugin), flags, "-shared", "-fPIC", "-Wl,-z,nodelete")
}

// compile builds one file from all the sources in a folder.
func compile(folder, output string, flags []string, ownFlags ...string) error {
	args := slices.Concat(flags, ownFlags, []string{"-o", output})
	entries, err := os.ReadDir(folder)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		// This tells "go test" that its cached results depend on the file.
		if _, err := os.Stat(path); err != nil {
			return err
		}
		if filepath.Ext(path) == ".c" {
			args = append(args, path)
		}
	}
	if said, err := stubs.Compile(append(args, "-ldl")...).CombinedOutput(); err != nil {
		return fmt.Errorf("compiling %s: %w\n%s", output, err, said)
	}
	return nil
}

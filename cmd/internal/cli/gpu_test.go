package cli

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"ncclbench/ncclbind/stubs"
)

// withEnv adds NAME=VALUE settings to the scripts' environment.
func withEnv(params testscript.Params, settings ...string) testscript.Params {
	setup := params.Setup
	params.Setup = func(env *testscript.Env) error {
		env.Vars = append(env.Vars, settings...)
		return setup(env)
	}
	return params
}

// TestOnStandIns drives the real loader, timed loop and kernel source through
// stand-ins for the driver and NCCL, which act as four distinct GPUs.
func TestOnStandIns(t *testing.T) {
	dir := t.TempDir()
	if err := stubs.Build(dir); err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, withEnv(scriptParams(t, "testdata/stub"), "STUBS="+dir, "LD_LIBRARY_PATH="+dir+":"+filepath.Join(dir, "nccl")))
}

// placements sets $FOR2 and its like to the flag that places so many ranks: on distinct GPUs if there are enough.
func placements(gpus int) (settings []string) {
	for ranks := 2; ranks <= 9; ranks++ {
		settings = append(settings, fmt.Sprintf("FOR%d=--share-gpu=%t", ranks, ranks > gpus))
	}
	return settings
}

// canCompileKernels reports whether there is an nvcc, and the new NCCL has its headers.
func canCompileKernels() bool {
	_, noCompiler := exec.LookPath("nvcc")
	_, noHeaders := os.Stat(filepath.Join(os.Getenv("NCCLBENCH_TEST_NEW_NCCL"), "include", "nccl_device.h"))
	return noCompiler == nil && noHeaders == nil
}

// TestGPU runs real NCCL on real GPUs. docs/architecture.md says how to give it other versions.
func TestGPU(t *testing.T) {
	listing, _ := exec.Command("nvidia-smi", "-L").Output()
	gpus := strings.Count("\n"+string(listing), "\nGPU ")
	if visible, limited := os.LookupEnv("CUDA_VISIBLE_DEVICES"); limited {
		gpus = min(gpus, strings.Count(visible, ",")+1)
	}
	if gpus == 0 {
		t.Skip("it needs a GPU, and nvidia-smi finds none")
	}
	if said, _ := exec.Command("ncclbench", "run", "allreduce", "--sizes=8").CombinedOutput(); bytes.Contains(said, []byte("no NCCL was found")) {
		t.Skipf("it needs NCCL:\n%s", said)
	}
	t.Logf("GPUs: %d; a job of more ranks shares the first", gpus)
	params := withEnv(scriptParams(t, "testdata/gpu"),
		"NEW="+os.Getenv("NCCLBENCH_TEST_NEW_NCCL"), "OLD="+os.Getenv("NCCLBENCH_TEST_OLD_NCCL"), "OTHER="+os.Getenv("NCCLBENCH_TEST_OTHER_NCCL"),
		"LD_LIBRARY_PATH="+os.Getenv("LD_LIBRARY_PATH"), "CUDA_CACHE_PATH="+t.TempDir(), "NCCL_SOCKET_IFNAME=lo",
		"OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1")
	for _, setting := range os.Environ() {
		if strings.HasPrefix(setting, "OMPI_MCA_") || strings.HasPrefix(setting, "CUDA_VISIBLE_DEVICES=") {
			params = withEnv(params, setting)
		}
	}
	params = withEnv(params, placements(gpus)...)
	examples, err := filepath.Abs("../../../scripts/examples")
	if err != nil {
		t.Fatal(err)
	}
	params = withEnv(params, "EXAMPLES="+examples)
	params.Condition = func(name string) (bool, error) {
		if name == "NVCC" {
			return canCompileKernels(), nil
		}
		return name == "SEVERAL" && gpus > 1 || os.Getenv("NCCLBENCH_TEST_"+name+"_NCCL") != "", nil
	}
	// The scripts take turns: ranks of different jobs would slow each other to a crawl.
	var gpu sync.Mutex
	setup := params.Setup
	params.Setup = func(env *testscript.Env) error {
		gpu.Lock()
		env.Defer(gpu.Unlock)
		return setup(env)
	}
	testscript.Run(t, params)
}

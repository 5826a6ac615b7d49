package userkernel

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"ncclbench/bench/backend"
	"ncclbench/ncclbind/stubs"
	"ncclbench/results"
)

// toolkit has the stand-in for nvcc, NCCL's headers, and cubins from the real nvcc.
var toolkit, _ = filepath.Abs("../../stubs/testdata/toolkit")

const source = "template <typename T> __global__ void sum(ncclDevComm) {}\n"

func target(types ...string) Target {
	nccl := results.NCCL{Path: filepath.Join(toolkit, "lib", "libnccl.so.2"), Version: 23007}
	return Target{NCCL: nccl, Arch: 90, Types: types}
}

func cubinPath(name string) string { return filepath.Join(toolkit, "cubins", name+".cubin") }

func write(t *testing.T, path, content string) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func mustRead(t *testing.T, path string, to Target) *Kernel {
	t.Helper()
	k, err := Read(path, to)
	if err != nil {
		t.Fatal(err)
	}
	return k
}

// useStandIn sets the stand-in compiler up with an empty cache. compiled counts its cubins since the last call.
func useStandIn(t *testing.T) (dir string, compiled func() int) {
	dir = t.TempDir()
	log := filepath.Join(dir, "log")
	t.Setenv("CUDA_HOME", toolkit)
	t.Setenv("CC", strings.Join(stubs.Compiler(), " "))
	t.Setenv("XDG_CACHE_HOME", dir)
	t.Setenv("STUB_NVCC_LOG", log)
	for _, name := range flagVariables {
		t.Setenv(name, "")
	}
	return dir, func() int {
		lines, _ := os.ReadFile(log)
		write(t, log, "")
		return strings.Count(string(lines), "\n")
	}
}

func TestACubinGivesItsInstancesAndRequirements(t *testing.T) {
	k := mustRead(t, cubinPath("template"), target("int32", "uint32", "float", "double"))
	for typ, part := range map[string]string{"int32": "3sumIiE", "float": "3sumIfE", "double": "3sumIdE"} {
		if !strings.Contains(k.Entries[typ].Name, part) {
			t.Errorf("%s has the entry %q", typ, k.Entries[typ].Name)
		}
	}
	if unfit := slices.Collect(maps.Keys(k.Unfit)); !slices.Equal(unfit, []string{"uint32"}) || k.Untyped || k.Multimem {
		t.Errorf("the template is %+v", k.KernelFile)
	}
	if barriers := k.Requirements.ForBlocks(16).field(lsaBarrierCountAt); barriers != 16 {
		t.Errorf("16 blocks get %d barriers", barriers)
	}

	k = mustRead(t, cubinPath("multimem"), target("half"))
	if k.Entries["half"].Name != "sum" || !k.Untyped || !k.Multimem || k.Networked {
		t.Errorf("the plain kernel with multimem is %+v", k.KernelFile)
	}
	if barriers := k.Requirements.ForBlocks(16).field(lsaBarrierCountAt); barriers != 200 {
		t.Errorf("a kernel that asks for 200 barriers gets %d", barriers)
	}
}

func TestAFileThatCannotRunIsRefusedByName(t *testing.T) {
	dir, _ := useStandIn(t)
	whole, err := os.ReadFile(cubinPath("plain"))
	if err != nil {
		t.Fatal(err)
	}
	otherGPU, otherNCCL := target("float"), target("float")
	otherGPU.Arch = 100
	otherNCCL.NCCL.Version = 23004
	huge := write(t, filepath.Join(dir, "huge.cu"), "")
	if err := os.Truncate(huge, mostBytes+1); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		path   string
		target Target
		want   string
	}{
		{cubinPath("plain"), otherGPU, "compiled for sm_90, and the GPU is sm_100"},
		{cubinPath("plain"), otherNCCL, "headers of NCCL 2.30.7, and " + otherNCCL.NCCL.Path + " is 2.30.4"},
		{cubinPath("by_pointer"), target("float"), "its kernel sum does not take nccl-tests' seven arguments"},
		{cubinPath("none"), target("float"), "it has no kernel"},
		{cubinPath("several"), target("float"), "it has 2 kernels: other, sum"},
		{cubinPath("unversioned"), target("float"), "it has no variable devCommRequirements"},
		{cubinPath("listed"), target("float"), "has a list of resources"},
		{write(t, filepath.Join(dir, "cut.cubin"), string(whole[:len(whole)/2])), target("float"), "cut short"},
		{"/bin/sh", target("float"), "not a finished cubin"},
		{write(t, filepath.Join(dir, "fat.bin"), "P\xedU\xba\x01\x00"), target("float"), "neither text nor a cubin"},
		{write(t, filepath.Join(dir, "empty.cu"), ""), target("float"), "it has no kernel"},
		{write(t, filepath.Join(dir, "lost.cu"), `#include "lost.h"`), target("float"), "does not compile\n" + dir + "/lost.cu:1"},
		{write(t, filepath.Join(dir, "host.cu"), source+"int devCommRequirements;"), target("float"), "no variable devCommRequirements on the GPU"},
		{dir, target("float"), "is not a plain file"},
		{huge, target("float"), "the limit is 64 MiB"},
	} {
		_, err := Read(c.path, c.target)
		if _, isUnusable := errors.AsType[backend.Unusable](err); !isUnusable || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s gives %#v, want %q", c.path, err, c.want)
		}
	}
}

func TestADamagedCubinNeverPanics(t *testing.T) {
	whole, err := os.ReadFile(cubinPath("listed"))
	if err != nil {
		t.Fatal(err)
	}
	random := rand.New(rand.NewPCG(1, 1))
	for range 3000 {
		damaged := slices.Clone(whole)
		for range 4 {
			damaged[random.IntN(len(damaged))] = byte(random.Uint32())
		}
		if c, err := readCubin(damaged, target(), ownRequirements); err == nil && !c.requirements.isInitialized() {
			t.Fatal("a cubin was taken without its requirements")
		}
	}
}

func TestSourceNeedsTheHeadersOfTheLoadedNCCL(t *testing.T) {
	dir, _ := useStandIn(t)
	path := write(t, filepath.Join(dir, "mine.cu"), source)
	missing, other, debian := target("float"), target("float"), target("float")
	missing.NCCL.Path = filepath.Join(dir, "lib", "libnccl.so.2")
	other.NCCL.Version = 23203
	debian.NCCL.Path = filepath.Join(toolkit, "lib", "x86_64-linux-gnu", "libnccl.so.2")
	for want, to := range map[string]Target{"include/nccl.h: no such file": missing, "include are of 2.30.7": other} {
		if _, err := Read(path, to); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, want %q", err, want)
		}
	}
	mustRead(t, path, debian)
}

func TestTheKernelIsFoundHoweverItIsDeclared(t *testing.T) {
	const global = "__attribute__((global))"
	for text, want := range map[string]string{
		`extern "C" { G void k(ncclDevComm c) { f("{"); } }`:                                         "k",
		`template <typename T, int N = 4> static G void k(struct ncclDevComm c) {}`:                  "k<>",
		`namespace a::b { namespace { void G __attribute__((launch_bounds((512)))) k(int) {} } }`:    "a::b::k",
		`namespace a { struct s { char c = '}'; }; } using namespace a; G void k(ncclDevComm) {}`:    "k",
		`template <class T> G void k(ncclDevComm); template G void k<float>(ncclDevComm);`:           "k<>",
		`namespace a { G void k(ncclDevComm); } G void a::k(ncclDevComm) {}`:                         "a::k",
		`template <class T> void f(T) {} G void zero(int *) {} G void k(const ncclDevComm_t c) {}`:   "k",
		`G void b(ncclDevComm) {} G void a(ncclDevComm) {}`:                                          "it has 2 kernels: a, b",
		`const char *text = "G void k(ncclDevComm) {}"; __attribute__((device)) void global(int) {}`: "it has no kernel",
	} {
		kernel, err := soleKernel(strings.ReplaceAll(text, "G", global))
		got := kernel.name
		if kernel.isTemplate {
			got += "<>"
		}
		if err != nil {
			got, _, _ = strings.Cut(err.Error(), "\n")
		}
		if got != want {
			t.Errorf("%s\ngives %q, want %q", text, got, want)
		}
	}
}

func TestSourceIsTakenAsEditorsSaveIt(t *testing.T) {
	dir, _ := useStandIn(t)
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(source)
	if err != nil {
		t.Fatal(err)
	}
	for _, content := range []string{"\ufeff" + source, wide, strings.ReplaceAll(source, "\n", "\r\n"), source + "// \xe9"} {
		k := mustRead(t, write(t, filepath.Join(dir, "mine.cu"), content), target("float"))
		if want := fmt.Sprintf("%x", sha256.Sum256([]byte(content))); k.Digest != want || len(k.Entries) != 1 {
			t.Errorf("%q gives %+v", content, k.KernelFile)
		}
	}
}

func TestWhateverAffectsTheCubinMissesTheCache(t *testing.T) {
	dir, compiled := useStandIn(t)
	folder := filepath.Join(dir, `a "b", $(c) \d`)
	path := write(t, filepath.Join(folder, "mine.cu"), "#include \"own.h\"\n"+source)
	write(t, filepath.Join(folder, "own.h"), "#include \"../inner.h\"\n#ifdef LIB\n#include <lib.h>\n#endif\n")
	lib := write(t, filepath.Join(dir, "system", "lib.h"), "int c;\n")
	inner := write(t, filepath.Join(dir, "inner flags"), "-DK=1")
	outer := write(t, filepath.Join(dir, "flags"), `-optf="`+inner+`"`)
	write(t, filepath.Join(dir, "inner.h"), "int a;\n")
	to := target("float")
	digest := mustRead(t, path, to).Digest
	compiled()
	for _, c := range []struct {
		what         string
		change       func()
		cubins       int
		isSameKernel bool
	}{
		{"nothing", func() {}, 0, true},
		{"another type", func() { to.Types = []string{"float", "double"} }, 1, true},
		{"the GPU", func() { to.Arch = 91 }, 2, true},
		{"the compiler", func() { t.Setenv("STUB_NVCC", "13.1") }, 2, true},
		{"a header's header", func() { write(t, filepath.Join(dir, "inner.h"), "int b;\n") }, 2, false},
		{"the flags", func() { t.Setenv("NVCC_APPEND_FLAGS", "-O2") }, 2, false},
		{"ptxas's flags", func() { t.Setenv("PTXAS_FLAGS", "-O0") }, 2, false},
		{"the flags, to a file", func() { t.Setenv("NVCC_PREPEND_FLAGS", "--options-file "+outer) }, 2, false},
		{"a file that this file names", func() { write(t, inner, "-Xptxas -O0 -optf "+outer) }, 2, false},
		{"the flags, to -isystem", func() { t.Setenv("NVCC_APPEND_FLAGS", "-DLIB -isystem "+filepath.Dir(lib)) }, 2, false},
		{"a header of -isystem", func() { write(t, lib, "int d;\n") }, 2, false},
	} {
		c.change()
		k := mustRead(t, path, to)
		if cubins := compiled(); cubins != c.cubins || (k.Digest == digest) != c.isSameKernel || k.Warning != "" {
			t.Errorf("a change of %s compiles %d cubins, and gives %+v after %s", c.what, cubins, k.KernelFile, digest)
		}
		digest = k.Digest
	}
}

func TestOnlyAWholeAndPrivateEntryIsUsed(t *testing.T) {
	dir, compiled := useStandIn(t)
	path := write(t, filepath.Join(dir, "mine.cu"), source)
	var reading sync.WaitGroup
	for range 4 {
		reading.Go(func() {
			if _, err := Read(path, target("float")); err != nil {
				t.Error(err)
			}
		})
	}
	reading.Wait()
	folder := filepath.Join(dir, "ncclbench", "kernels")
	entries, _ := filepath.Glob(filepath.Join(folder, "*"))
	if len(entries) != 1 {
		t.Fatalf("four readers at once left %v", entries)
	}
	compiled()
	for _, c := range []struct {
		what    string
		change  func() error
		warning string
	}{
		{"a short entry", func() error { return os.Truncate(entries[0], 5000) }, ""},
		{"an entry that others can write", func() error { return os.Chmod(entries[0], 0o666) }, ""},
		{"a folder that others can write", func() error { return os.Chmod(folder, 0o777) }, "another user could write"},
	} {
		if err := c.change(); err != nil {
			t.Fatal(err)
		}
		k := mustRead(t, path, target("float"))
		if compiled() != 1 || !strings.Contains(k.Warning, c.warning) || (k.Warning == "") != (c.warning == "") {
			t.Errorf("%s was used, or gave the warning %q", c.what, k.Warning)
		}
	}
}

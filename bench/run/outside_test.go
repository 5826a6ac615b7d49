package run

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"ncclbench/ncclbind/stubs"
)

// TestAnotherModule imports the library as docs/library.md says, and sweeps on both backends.
func TestAnotherModule(t *testing.T) {
	if _, err := exec.LookPath("go"); err != nil {
		t.Skip("it builds a program, and go is not on the PATH")
	}
	checkout, _ := filepath.Abs("../..")
	dir := t.TempDir()
	for _, err := range []error{os.CopyFS(dir, os.DirFS("testdata/outside")), stubs.Build(dir)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	shell := func(script string) string {
		cmd := exec.Command("sh", "-ec", script, "sh", checkout)
		cmd.Dir = dir
		said, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", script, err, said)
		}
		return string(said)
	}
	// With the checkout's sums and -mod=mod, it needs only the modules that are here already.
	shell(`go mod init example.com/outside; go mod edit -require ncclbench@v0.0.0 -replace ncclbench="$1"; cp "$1/go.sum" .; go build -mod=mod -buildvcs=false -o outside .`)
	if said := shell("./outside -backend host"); strings.Count(said, "whole: passed true") != 2 || strings.Count(said, "passed false") != 2 {
		t.Errorf("on CPUs it says:\n%s", said)
	}
	said := shell("LD_LIBRARY_PATH=.:nccl STUB_TRACE=1 ./outside")
	if strings.Count(said, "whole: passed true") != 2 || strings.Count(said, "aborted") != 4 || strings.Contains(said, "still inside") {
		t.Errorf("on the stand-ins it says:\n%s", said)
	}
}

package cli

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"ncclbench/results"
	"ncclbench/results/store"
)

// BenchmarkGPUBurn sets a burn of one size against an unchecked sweep of it, on four ranks that share a GPU.
func BenchmarkGPUBurn(b *testing.B) {
	nccl := os.Getenv("NCCLBENCH_TEST_NEW_NCCL")
	if nccl == "" {
		b.Skip("it needs a GPU, and NCCLBENCH_TEST_NEW_NCCL to name an NCCL of 2.30 or later")
	}
	// measure gives the operations in a second.
	measure := func(b *testing.B, env []string, args string) float64 {
		saved, err := os.CreateTemp(b.TempDir(), "")
		if err != nil {
			b.Fatal(err)
		}
		defer saved.Close()
		cmd := exec.Command("ncclbench", append(strings.Fields(args), "-g", "4", "--share-gpu", "--nccl", nccl, "--save", saved.Name(), "--overwrite")...)
		cmd.Env = append(os.Environ(), env...)
		if said, err := cmd.CombinedOutput(); err != nil {
			b.Fatalf("%v: %s", err, said)
		}
		var runs store.Collector
		if err := store.Copy(&runs, saved); err != nil {
			b.Fatal(err)
		}
		var rates []float64
		for _, row := range runs.Runs[0].Rows {
			rates = append(rates, 1e6/row.OutOfPlace.TimeUs)
		}
		return results.Median(rates)
	}
	for _, c := range []struct {
		name, size, mix string
		env             []string
	}{
		{"64KiB-float-sum", "64K", "allreduce -d float -o sum", nil},
		{"64KiB-whole-mix", "64K", "all", nil},
		{"64MiB-float-sum", "64M", "allreduce -d float -o sum", nil},
		{"64MiB-float-sum-one-algorithm", "64M", "allreduce -d float -o sum", []string{"NCCL_ALGO=Ring", "NCCL_PROTO=Simple"}},
		{"64MiB-whole-mix", "64M", "all", nil},
	} {
		b.Run(c.name, func(b *testing.B) {
			var checked, unchecked float64
			for b.Loop() {
				checked += measure(b, c.env, "burn "+c.mix+" --duration 3s --sizes "+c.size)
				unchecked += measure(b, c.env, "run allreduce -c 0 -n 200 --sizes "+c.size)
			}
			b.ReportMetric(checked/float64(b.N), "checked-ops/s")
			b.ReportMetric(checked/unchecked, "checked/unchecked")
		})
	}
}

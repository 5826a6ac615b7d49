package ingest

import (
	"strings"
	"testing"
)

func TestTheCommandLineTellsOfAKernel(t *testing.T) {
	type kernel struct {
		name   string
		blocks int
	}
	for line, want := range map[string]kernel{
		"./all_reduce_perf -g 2 -R 2":                     {},
		"./all_reduce_perf -D 0 -V 8":                     {},
		"./all_reduce_perf -D 1 -D 0":                     {},
		"./run-D2/all_reduce_perf -J out-D2.json":         {},
		"./all_reduce_perf -R 2 -D 2":                     {"nccl-tests -D 2", 16},
		"./all_reduce_perf -V0x20 -D4":                    {"nccl-tests -D 4", 32},
		"./alltoall_perf --device_implementation=3":       {"nccl-tests -D 3", 16},
		"./alltoall_perf --device_impl 1 --device_cta 64": {"nccl-tests -D 1", 64},
	} {
		var got kernel
		got.name, got.blocks = kernelOfArgs(strings.Fields(line))
		if got != want {
			t.Errorf("%s: got %v, want %v", line, got, want)
		}
	}
}

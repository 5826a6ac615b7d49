package ingest_test

import (
	"fmt"
	"log"
	"strings"

	"ncclbench/results/ingest"
	"ncclbench/results/store"
)

func ExampleRead() {
	// Saved files and nccl-tests' JSON are read in the same way.
	file := strings.NewReader(`# Collective test starting: all_reduce_perf
#       size         count      type   redop    root     time   algbw   busbw  #wrong     time   algbw   busbw  #wrong
     1048576        262144     float     sum      -1    20.00   52.43   78.64       0    21.00   49.93   74.90       0
`)
	var all store.Collector
	if err := ingest.Read(&all, file, ingest.Options{}); err != nil {
		log.Fatal(err)
	}
	run := all.Runs[0]
	fmt.Println(run.Collective, run.Rows[0].OutOfPlace.BusBW, "GB/s")
	// Output: all_reduce 78.64 GB/s
}

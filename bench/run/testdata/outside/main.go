// Outside is a program of another module. It runs sweeps one after another, and
// fails unless each ends as it should and leaves the process as it found it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"runtime/debug"
	"slices"
	"time"

	"ncclbench/bench"
	"ncclbench/bench/run"
	"ncclbench/results"
)

func main() {
	opts := run.Defaults("allreduce")
	opts.GPUs, opts.Sizes = 2, []int64{1 << 10, 1 << 20}
	flag.StringVar(&opts.Backend, "backend", opts.Backend, "")
	flag.BoolVar(&opts.ShareGPU, "share-gpu", false, "")
	flag.Parse()

	for _, kind := range []string{"whole", "endless", "hung", "whole"} {
		ctx, cancel := context.WithCancel(context.Background())
		opts, want := opts, context.Canceled
		opts.Annotate = func(string, *results.Row) { time.AfterFunc(50*time.Millisecond, cancel) }
		switch kind {
		case "whole":
			opts.Annotate, want = nil, nil
		case "endless":
			opts.Cycles = 0
		case "hung":
			opts.Inject = bench.Injection{Kind: "hang", Rank: 1}
		}
		runs, err := run.Sweep(ctx, opts)
		if cancel(); !errors.Is(err, want) {
			log.Fatalf("%s: %v", kind, err)
		}
		if debug.SetGCPercent(100) != 100 || slices.ContainsFunc([]string{"NCCL_DEBUG", "NCCL_DEBUG_FILE"}, func(name string) bool { return os.Getenv(name) != "" }) {
			log.Fatalf("%s: the garbage collector or the environment is not as it was", kind)
		}
		fmt.Printf("%s: passed %v, over %v, %.2f GB/s, error: %v\n", kind, runs[0].End.Passed(), runs[0].Context.Transports, runs[0].Rows[0].OutOfPlace.BusBW, err)
	}
}

package run_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"ncclbench/bench/run"
	"ncclbench/launcher"
	"ncclbench/results"
	"ncclbench/results/table"
)

func ExampleSweep() {
	opts := run.Defaults("allreduce")
	opts.GPUs, opts.MinBytes, opts.MaxBytes, opts.StepFactor = 2, 1<<10, 1<<20, 32
	opts.Backend = results.BackendHost // leave this out to measure NCCL
	runs, err := run.Sweep(context.Background(), opts)
	if err != nil {
		log.Fatal(err)
	}
	for _, row := range runs[0].Rows {
		// row.OutOfPlace also has TimeUs and BusBW.
		fmt.Println(results.Bytes(row.Size), "had", row.OutOfPlace.Wrong, "wrong elements")
	}
	// Output:
	// 1 KiB had 0 wrong elements
	// 32 KiB had 0 wrong elements
	// 1 MiB had 0 wrong elements
}

// A program that mpirun, srun or torchrun starts once for each GPU.
func ExampleLaunch() {
	opts := run.Defaults("allreduce", "allgather")
	opts.Failed = func(f launcher.Failure) {
		if f.Reporting {
			log.Print(f.Text)
		}
	}
	err := run.Launch(opts, &run.Outputs{}, func(p *run.Process) error {
		if p.Index == 0 {
			p.Outputs.Add(table.New(os.Stdout))
		}
		return p.Sweep()
	})
	if err != nil && err.Error() != "" {
		log.Print(err)
	}
	os.Exit(run.ExitCode(err))
}

package main

import (
	"bytes"
	"cmp"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"ncclbench/results"
	"ncclbench/results/ingest"
	"ncclbench/results/store"
)

// The two sides, as indexes.
const ourSide, theirSide = 0, 1

// A contest knows where the two suites are, and how often to run them.
type contest struct {
	// ours is ncclbench's program, and theirs is the folder of nccl-tests' programs.
	ours, theirs   string
	memoryNCCL     string
	runs, longRuns int
	shareGPU       bool
	// gpu and nccl are as the first run reported them. Every later run must load the same NCCL.
	gpu  string
	nccl results.Version
}

// A trial is one run of one suite.
type trial struct {
	rows []results.Row
	// seconds is the wall time.
	seconds float64
}

func (c *contest) ourCommand(collective, flags string) []string {
	return append([]string{c.ours, "run", collective}, strings.Fields(flags)...)
}

func (c *contest) theirCommand(collective, flags string) []string {
	return append([]string{filepath.Join(c.theirs, collective+"_perf")}, strings.Fields(flags)...)
}

// A failurePolicy says what becomes of a command that exits with an error.
type failurePolicy bool

const (
	mustSucceed failurePolicy = false
	// With mayFail a failed command still counts, for the rows that it printed.
	mayFail failurePolicy = true
)

// try runs commands one after another, as one trial.
func (c *contest) try(policy failurePolicy, commands ...[]string) (t trial, err error) {
	for _, args := range commands {
		var stdout, stderr bytes.Buffer
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Stdout, cmd.Stderr = &stdout, &stderr
		began := time.Now()
		failure := cmd.Run()
		t.seconds += time.Since(began).Seconds()
		var read store.Collector
		err := ingest.Read(&read, &stdout, ingest.Options{})
		if err != nil || failure != nil && policy == mustSucceed {
			return t, fmt.Errorf("%s: %w\n%s", strings.Join(args, " "), cmp.Or(failure, err), &stderr)
		}
		for _, run := range read.Runs {
			if c.nccl == 0 && len(run.Context.Ranks) > 0 {
				c.gpu = run.Context.Ranks[0].Name
				c.nccl = run.Context.NCCL.Version
			}
			if run.Context.NCCL.Version != c.nccl {
				return t, fmt.Errorf("%s loaded NCCL %v, not %v; set LD_LIBRARY_PATH for both",
					strings.Join(args, " "), run.Context.NCCL.Version, c.nccl)
			}
			t.rows = append(t.rows, run.Rows...)
		}
	}
	return t, nil
}

// alternate runs both sides n times, each going first in turn.
func alternate(n int, ours, theirs func() (trial, error)) (sides [2][]trial, err error) {
	run := [2]func() (trial, error){ourSide: ours, theirSide: theirs}
	order := []int{ourSide, theirSide, theirSide, ourSide}
	for i := range 2 * n {
		side := order[i%len(order)]
		t, err := run[side]()
		if err != nil {
			return sides, err
		}
		sides[side] = append(sides[side], t)
	}
	return sides, nil
}

// alternateOn is alternate for one collective, with the same flags on both sides.
func (c *contest) alternateOn(n int, collective, flags string) ([2][]trial, error) {
	return alternate(n,
		func() (trial, error) { return c.try(mustSucceed, c.ourCommand(collective, flags)) },
		func() (trial, error) { return c.try(mustSucceed, c.theirCommand(collective, flags)) })
}

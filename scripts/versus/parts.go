package main

import (
	"fmt"
	"os/exec"
	"syscall"

	"ncclbench/bench"
	"ncclbench/results/units"
)

const sweep = "-b 8 -e 128M -f 2"

// times compares the reported times of four collectives, their spread from run to run, and the wall time of a sweep.
func (c *contest) times() ([]line, error) {
	var all []cell
	var wall line
	for _, collective := range []string{"all_reduce", "all_gather", "broadcast", "sendrecv"} {
		sides, err := c.alternateOn(c.runs, collective, sweep)
		if err != nil {
			return nil, err
		}
		found, err := cells(sides)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", collective, err)
		}
		for i := range found {
			found[i].name = collective + " " + units.Bytes(found[i].size)
		}
		all = append(all, found...)
		if collective == "all_reduce" {
			wall = wallTime("wall time, all-reduce sweep", sides, 1)
		}
	}
	lines := []line{reportedTime("reported time, geometric mean", all, 0.97, 1.02)}
	lines = append(lines, bands("reported time", all, reportedTime)...)
	for _, one := range all {
		if one.size >= 32<<20 {
			lines = append(lines, reportedTime("reported time, "+one.name, []cell{one}, 0.99, 1.01))
		}
	}
	const spread = "run-to-run spread"
	lines = append(lines, runToRunSpread(spread, all, 0, 1))
	lines = append(lines, bands(spread, all, runToRunSpread)...)
	return append(lines, wall), nil
}

// unchecked has no target. It shows how much of a gap in the times is an after-effect of validation.
func (c *contest) unchecked() ([]line, error) {
	sides, err := c.alternateOn(c.runs, "all_reduce", sweep+" -c 0")
	if err != nil {
		return nil, err
	}
	found, err := cells(sides)
	if err != nil {
		return nil, err
	}
	const work = "all-reduce with -c 0"
	return append([]line{reportedTime(work+", geometric mean", found, 0, 0)}, bands(work, found, reportedTime)...), nil
}

// underMPI compares the reported times of two processes that talk over loopback.
func (c *contest) underMPI() ([]line, error) {
	const flags = "-b 1K -e 16M -f 128"
	// Each process must pass for a host of its own, and both use GPU 0.
	mpirun := func(command []string) (trial, error) {
		args := []string{"mpirun"}
		for rank := range 2 {
			if rank > 0 {
				args = append(args, ":")
			}
			hostID := fmt.Sprint("NCCL_HOSTID=versus-", rank)
			args = append(args, "-np", "1", "env", hostID, "NCCL_TESTS_DEVICE=0", "NCCL_SOCKET_IFNAME=lo")
			args = append(args, command...)
		}
		return c.try(mustSucceed, args)
	}
	sides, err := alternate(c.runs,
		func() (trial, error) { return mpirun(c.ourCommand("all_reduce", flags+" --share-gpu")) },
		func() (trial, error) { return mpirun(c.theirCommand("all_reduce", flags)) })
	if err != nil {
		return nil, err
	}
	found, err := cells(sides)
	if err != nil {
		return nil, err
	}
	return []line{reportedTime("reported time, 2 ranks under mpirun", found, 0.97, 1.03)}, nil
}

// allCollectives compares the wall time of one run of every collective with that of all nccl-tests' programs.
func (c *contest) allCollectives() ([]line, error) {
	var theirCommands [][]string
	for _, collective := range bench.Collectives() {
		theirCommands = append(theirCommands, c.theirCommand(collective.Name, sweep))
	}
	sides, err := alternate(c.longRuns,
		func() (trial, error) { return c.try(mustSucceed, c.ourCommand("all", sweep)) },
		func() (trial, error) { return c.try(mustSucceed, theirCommands...) })
	if err != nil {
		return nil, err
	}
	return []line{wallTime("wall time, all collectives", sides, 0.15)}, nil
}

// allTypes compares the wall time of a sweep of every type and reduction, with nccl-tests' and with its own under -c 0.
func (c *contest) allTypes() ([]line, error) {
	const flags = "-b 8 -e 1G -f 2 -d all -o all"
	// On one rank nccl-tests stops at the first fp8 average, which NCCL rejects, and so does less.
	sides, err := alternate(c.longRuns,
		func() (trial, error) { return c.try(mustSucceed, c.ourCommand("all_reduce", flags)) },
		func() (trial, error) { return c.try(mayFail, c.theirCommand("all_reduce", flags)) })
	if err != nil {
		return nil, err
	}
	l := wallTime("wall time, all types and reductions", sides, 0.18)
	l.detail += fmt.Sprintf("; %d, %d rows", len(sides[ourSide][0].rows), len(sides[theirSide][0].rows))

	var unchecked []trial
	for range c.longRuns {
		t, err := c.try(mustSucceed, c.ourCommand("all_reduce", flags+" -c 0"))
		if err != nil {
			return []line{l}, err
		}
		unchecked = append(unchecked, t)
	}
	cost := wallTime("wall time, all types, checked over unchecked", [2][]trial{sides[ourSide], unchecked}, 1.2)
	cost.detail += " (both ncclbench)"
	return []line{l, cost}, nil
}

// largest compares the largest all-reduce that each suite can validate on the GPU.
func (c *contest) largest() ([]line, error) {
	// Both lower a size that does not fit to the largest that does.
	sides, err := c.alternateOn(1, "all_reduce", "-b 4096G -e 4096G -n 1")
	if err != nil {
		return nil, err
	}
	ours := sides[ourSide][0].rows[0].Size
	theirs := sides[theirSide][0].rows[0].Size
	return []line{{work: "largest validated all-reduce", ratio: float64(ours) / float64(theirs), least: 1.45,
		detail: units.Bytes(ours) + ", " + units.Bytes(theirs)}}, nil
}

// memory compares ncclbench's peak host memory with its own on a tenth of the rows, to show that the memory does not
// grow.
func (c *contest) memory() ([]line, error) {
	var peak [2]int64
	for i, rows := range []int{100_000, 10_000} {
		// A smaller size would take longer, since its rows wait for a quiet host.
		args := c.ourCommand("all_reduce", fmt.Sprint("-b 64M -e 64M -n 1 --save /dev/null -N ", rows))
		if c.memoryNCCL != "" {
			args = append(args, "--nccl", c.memoryNCCL)
		}
		cmd := exec.Command(args[0], args[1:]...)
		if err := cmd.Run(); err != nil {
			return nil, fmt.Errorf("%d rows: %w", rows, err)
		}
		peak[i] = cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss << 10 // from KiB
	}
	return []line{{work: "host memory, 100,000 rows over 10,000", ratio: float64(peak[0]) / float64(peak[1]), most: 1.02,
		detail: units.Bytes(peak[0]) + ", " + units.Bytes(peak[1]) + " (both ncclbench)"}}, nil
}

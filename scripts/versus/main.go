// Versus runs ncclbench and nccl-tests alternately, on the same GPU and NCCL, and
// prints the ratios of docs/performance.md with their spread.
//
//	go run ./scripts/versus /path/to/nccl-tests/build
//
// A contest runs the two suites (trial.go). Each part chooses the runs for one kind of work (parts.go,
// two_ranks.go), and turns their times into lines of the table (ratios.go).
//
// It exits 1 if a target is missed, and 2 if it could not measure.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/olekukonko/tablewriter"
	"github.com/olekukonko/tablewriter/tw"
	"github.com/spf13/pflag"
)

// A line is one ratio, ncclbench's figure over nccl-tests'.
type line struct {
	// work says what was measured, and detail gives the two figures.
	work, detail string
	ratio        float64
	// pairs holds the ratios of the single pairs of runs.
	pairs []float64
	// least and most bound the target. A bound of 0 is none.
	least, most float64
}

// held reports whether the ratio meets its target. A line with no target always does.
func (l line) held() bool { return l.ratio >= l.least && (l.most == 0 || l.ratio <= l.most) }

// target words the bounds, and is empty if there are none.
func (l line) target() string {
	switch {
	case l.least == 0 && l.most == 0:
		return ""
	case l.most == 0:
		return fmt.Sprintf("at least %g", l.least)
	case l.least == 0:
		return fmt.Sprintf("at most %g", l.most)
	}
	return fmt.Sprintf("%g to %g", l.least, l.most)
}

// row gives the line's columns in the table.
func (l line) row() []string {
	var spread, verdict string
	if len(l.pairs) > 1 {
		spread = fmt.Sprintf("%.3f to %.3f", slices.Min(l.pairs), slices.Max(l.pairs))
	}
	if !l.held() {
		verdict = "MISSED"
	} else if l.target() != "" {
		verdict = "held"
	}
	return []string{l.work, fmt.Sprintf("%.3f", l.ratio), spread, l.target(), verdict, l.detail}
}

func main() {
	held, err := run(os.Args[1:], os.Stdout)
	if err != nil {
		fmt.Fprintln(os.Stderr, "versus:", err)
		os.Exit(2)
	}
	if !held {
		os.Exit(1)
	}
}

// run measures the parts that the arguments ask for, prints the table, and reports whether every target held.
func run(args []string, stdout io.Writer) (held bool, err error) {
	var c contest
	parts := map[string]func() ([]line, error){
		"two-ranks": c.twoRanks, "kernels": c.kernels, "times": c.times, "unchecked": c.unchecked, "mpi": c.underMPI,
		"all": c.allCollectives, "types": c.allTypes, "largest": c.largest, "memory": c.memory,
	}
	order := []string{"two-ranks", "kernels", "times", "unchecked", "mpi", "all", "types", "largest", "memory"}
	fs := pflag.NewFlagSet("versus NCCL_TESTS_BUILD_FOLDER", pflag.ExitOnError)
	fs.StringVar(&c.ours, "ncclbench", "build/ncclbench", "the program to measure")
	fs.IntVar(&c.runs, "runs", 9, "runs of each suite, for reported times")
	fs.IntVar(&c.longRuns, "long-runs", 3, "runs of each suite, for the long sweeps and the kernels")
	fs.BoolVar(&c.shareGPU, "share-gpu", false,
		"put two ranks of a process on one GPU; nccl-tests must have been changed to put every rank on device 0")
	fs.StringVar(&c.memoryNCCL, "memory-nccl", "",
		"another NCCL for the memory part, since 2.28.3 itself leaks on one rank")
	only := fs.StringSlice("only", order, "the parts to run")
	if err := fs.Parse(args); err != nil {
		return false, err
	}
	if fs.NArg() != 1 || c.runs < 3 || c.longRuns < 1 {
		return false, errors.New("give the folder of nccl-tests' programs, and at least 3 runs")
	}
	for _, name := range *only {
		if parts[name] == nil {
			return false, fmt.Errorf("there is no part %q, only %s", name, strings.Join(order, ", "))
		}
	}
	// Joined to ".", a program's name would be looked for on the PATH.
	c.theirs, err = filepath.Abs(fs.Arg(0))
	if err != nil {
		return false, err
	}
	held = true
	var page strings.Builder
	table := tablewriter.NewTable(&page, tablewriter.WithHeaderAutoFormat(tw.Off))
	table.Header("work", "ratio", "single pairs", "target", "", "ncclbench, nccl-tests")
	for _, name := range *only {
		fmt.Fprintln(os.Stderr, "measuring:", name)
		// A part that fails does not cost the others their figures.
		lines, partErr := parts[name]()
		err = errors.Join(err, partErr)
		for _, l := range lines {
			held = held && l.held()
			err = errors.Join(err, table.Append(l.row()))
		}
	}
	err = errors.Join(err, table.Render())
	heading := ""
	if c.nccl != 0 { // the memory part reads no output
		heading = fmt.Sprintf("%s, NCCL %v\n", c.gpu, c.nccl)
	}
	_, writeErr := io.WriteString(stdout, heading+page.String())
	return held, errors.Join(err, writeErr)
}

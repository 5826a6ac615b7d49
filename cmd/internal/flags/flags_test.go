package flags

import (
	"slices"
	"testing"

	"github.com/spf13/cobra"

	"ncclbench/bench/run"
)

func TestWorkersGetOnlyTheScopesAskedFor(t *testing.T) {
	cmd, o := &cobra.Command{}, run.Defaults()
	DeclareSweep(cmd, &o.Config)
	job := DeclareJob(cmd, &o)
	cmd.Flags().String("own", "", "")
	if err := cmd.ParseFlags([]string{"--own=x", "-n5", "-g2", "--procs=3", "--share-gpu", "--min-busbw=1@8", "--min-busbw=2@8", "-T9"}); err != nil {
		t.Fatal(err)
	}
	if got, want := job.WorkerArgs(), []string{"--share-gpu=true", "--timeout=9"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got, want := Args(cmd, OfSweep, OfRanks), []string{"--iters=5", "--ngpus=2", "--min-busbw=1@8", "--min-busbw=2@8"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

package source

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ncclbench/bench/replay/step"
	"ncclbench/results/trace/tracetest"
)

// trainingJob has twelve steps. Each has three equal layers in each half of the ranks, a send between the halves if
// sends is set, and two buckets of gradients and a loss on all ranks.
func trainingJob(layers, sends bool) *job {
	var j job
	for rank := range j {
		d := &j[rank]
		d.Groups = groups
		for range 12 {
			for layer := 0; layers && layer < 3; layer++ {
				d.Add(fmt.Sprint(1+rank/4), "all_gather", 4096, "completed")
			}
			if sends {
				d.Add(fmt.Sprint(3+rank%4), []string{"send 0->1", "recv 1<-0"}[rank/4], 7000, "completed")
			}
			for _, count := range []int{50000, 50000, 1} {
				d.Add("0", "all_reduce", count, "completed")
			}
		}
	}
	return &j
}

func (j *job) inspect(t *testing.T, in tracetest.Inspector) (*step.Workload, error) {
	dir := t.TempDir()
	for rank := range j {
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprint("pid", rank, ".log")), in.Output(&j[rank], rank), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	read, err := readTraces(t, dir, false)
	if err != nil {
		return nil, err
	}
	return read.Step, nil
}

var gradients = []string{"all_reduce8 200000", "all_reduce8 200000", "all_reduce8 4"}

func TestInspectorGivesTheStep(t *testing.T) {
	want := slices.Concat(slices.Repeat([]string{"all_gather4 65536"}, 3), []string{"0 1 28000"}, gradients)
	losesStart := func(index int) bool { return index < 17 }
	for _, in := range []tracetest.Inspector{{}, {Verbose: true, AtEnd: true}, {Loses: losesStart}} {
		w, err := trainingJob(true, true).inspect(t, in)
		if err != nil || !slices.Equal(calls(w, 6), want) {
			t.Fatalf("%+v gave %+v, %v", in, w, err)
		}
	}
	w, err := trainingJob(false, false).inspect(t, tracetest.Inspector{AtEnd: true, LeastBytes: 8192})
	if err != nil || !strings.Contains(strings.Join(w.Notes, " "), "left out 11 of the job's 35 collectives") {
		t.Fatalf("got %+v, %v", w, err)
	}
	if got := calls(w, 6); !slices.Equal(slices.Sorted(slices.Values(got)), gradients) {
		t.Errorf("without small calls, got %q", got)
	}
	if _, err := trainingJob(true, false).inspect(t, tracetest.Inspector{AtEnd: true}); err == nil ||
		!strings.Contains(err.Error(), "in which order") {
		t.Errorf("groups that are written one after another gave %v", err)
	}
}

func TestLawInspectorsLossesGiveTheRightStepOrNone(t *testing.T) {
	want := slices.Concat(slices.Repeat([]string{"all_gather4 65536"}, 3), gradients)
	slices.Sort(want)
	right := 0
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 5))
		lostShare := []float64{0.002, 0.01, 0.1, 0.5, 0.95}[seed%5]
		in := tracetest.Inspector{Old: seed%2 == 0, Loses: func(int) bool { return random.Float64() < lostShare }}
		if seed%6 == 0 { // all ranks lose the same
			in.Loses = func(index int) bool { return rand.New(rand.NewPCG(seed, uint64(index))).Float64() < lostShare }
		}
		w, err := trainingJob(true, false).inspect(t, in)
		if err != nil {
			continue
		}
		right++
		if got := slices.Sorted(slices.Values(calls(w, 6))); !slices.Equal(got, want) {
			t.Errorf("seed %d: with %v lost, got %q", seed, lostShare, got)
		}
	}
	if right < 5 {
		t.Errorf("only %d jobs gave a step", right)
	}
}

package bench

import (
	"encoding/json"
	"errors"
	"testing"
	"time"

	"ncclbench/bench/backend"
	"ncclbench/bench/elem"
	"ncclbench/bench/internal/host"
	"ncclbench/results"
	"ncclbench/results/store"
)

// alone is a job of one process, and an observer that adds nothing.
type alone struct{}

func (alone) Index() int                                 { return 0 }
func (alone) Size() int                                  { return 1 }
func (alone) Enter(Phase)                                {}
func (alone) Next(string)                                {}
func (alone) Describe(*results.Run) error                { return nil }
func (alone) Measured(bool) ([]results.Telemetry, error) { return nil, nil }
func (alone) Advanced(string, float64, time.Duration)    {}

func (alone) Exchange(mine json.RawMessage, combine func([]json.RawMessage) ([]json.RawMessage, error)) (json.RawMessage, error) {
	replies, err := combine([]json.RawMessage{mine})
	return replies[0], err
}

func (alone) SetUpPhases(_, _, _ int) []results.Phase { return nil }

// recorded keeps a session's runs.
type recorded struct{ store.Collector }

func (*recorded) Hold(func() []results.Row) {}

// tampered is the CPU backend with its batches, or their timings, changed on the way.
type tampered struct {
	backend.Backend
	before func(*backend.Batch)
	after  func([]backend.Timing)
	// allocated, if set, gets the buffers' sizes.
	allocated *[2]int64
}

func (t tampered) Allocate(bytes [2]int64) error {
	if t.allocated != nil {
		*t.allocated = bytes
	}
	return t.Backend.Allocate(bytes)
}

func (t tampered) Run(b backend.Batch) ([]backend.Timing, error) {
	if t.before != nil {
		t.before(&b)
	}
	timings, err := t.Backend.Run(b)
	if t.after != nil {
		t.after(timings)
	}
	return timings, err
}

func configFor(name string, ranks int, sizes ...int64) Config {
	collective, _ := Lookup(name)
	return Config{
		Settings:    results.Settings{Threads: ranks, GPUs: 1, Sizes: sizes, MaxBytes: sizes[len(sizes)-1], Iters: 1, Aggregate: 1, Checks: 1, Cycles: 1, Average: 1},
		Collectives: []Collective{collective}, Types: []elem.Type{elem.Float32}, Ops: []elem.Op{elem.Sum},
		Traffic: Traffic{Spread: 1, Scale: 1},
	}
}

func sweepWith(t *testing.T, c Config, with tampered) *results.Run {
	t.Helper()
	with.Backend = host.Open(make([]int, c.Threads*c.GPUs))
	s, err := Open(c, Needs{}, alone{}, with, Layout{Groups: []int{0}, OneLoopback: true})
	if err != nil {
		t.Fatal(err)
	}
	var records recorded
	err = s.Run(Sweep{}, alone{}, &records)
	_, failed := errors.AsType[FailedCheck](err)
	passed := !failed
	if err != nil && !failed || s.Close() != nil {
		t.Fatal(err)
	}
	if run := records.Runs[0]; passed != run.End.Passed() {
		t.Fatalf("Run says passed = %v of a run that ends %+v", passed, run.End)
	}
	return records.Runs[0]
}

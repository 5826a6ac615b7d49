package bench

import (
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"strings"
	"testing"

	"ncclbench/bench/backend"
	"ncclbench/bench/elem"
	"ncclbench/bench/internal/host"
)

// A field that the table lacked would have no flag, no range, and ranks could disagree on it unseen.
func TestEveryFieldIsInTheTable(t *testing.T) {
	var c Config
	// These are outcomes, and no settings.
	listed := map[any]bool{&c.RequestedMaxBytes: true, &c.Beside: true, &c.Kernel: true, &c.KernelBlocks: true}
	for _, s := range c.Table() {
		if listed[s.Field] {
			t.Errorf("%s has the field of another setting", s.Name)
		}
		listed[s.Field] = true
	}
	var visit func(reflect.Value)
	visit = func(v reflect.Value) {
		for field, value := range v.Fields() {
			switch {
			case listed[value.Addr().Interface()]:
			case value.Kind() == reflect.Struct:
				visit(value)
			default:
				t.Errorf("%s is not in the table", field.Name)
			}
		}
	}
	visit(reflect.ValueOf(&c).Elem())
}

func TestFingerprintTellsSweepsApart(t *testing.T) {
	base := DefaultConfig()
	for label, change := range map[string]func(*Config){
		"-n":                               func(c *Config) { c.Iters++ },
		"-x":                               func(c *Config) { c.CTAPolicy = new(0) },
		"-d":                               func(c *Config) { c.Types = elem.Types()[:1] },
		"--inject":                         func(c *Config) { c.Inject = Injection{slow, 1} },
		"collectives":                      func(c *Config) { c.Collectives = Collectives() },
		"NCCL_TESTS_ALLTOALLV_MATRIX_FILE": func(c *Config) { c.Traffic.Matrix = [][]float64{{1}} },
	} {
		c := DefaultConfig()
		if change(&c); c.Fingerprint()[label] == base.Fingerprint()[label] {
			t.Errorf("a change of %s does not show", label)
		}
	}
	// mpirun gives a variable to the first host only, and only process 0 needs this one.
	c := DefaultConfig()
	if c.MinAvgBusBW = 100; !maps.Equal(c.Fingerprint(), base.Fingerprint()) {
		t.Error("NCCL_TESTS_MIN_BW must be the same in all processes")
	}
}

func TestOpenRefusesWhatCannotWork(t *testing.T) {
	for want, change := range map[string]func(*Config){
		"-i 0 would never":           func(c *Config) { c.StepBytes = 0 },
		"-n is 0":                    func(c *Config) { c.Iters = 0 },
		"-b is -1":                   func(c *Config) { c.Sizes = []int64{8, -1} },
		"-x is 7":                    func(c *Config) { c.CTAPolicy = new(7) },
		`unknown collective "oops"`:  func(c *Config) { *c = DefaultConfig("oops") },
		"needs a collective, a type": func(c *Config) { c.Types = nil },
		"types is unknown":           func(c *Config) { c.Types = []elem.Type{{Name: "int3"}} },
		"reductions is unknown":      func(c *Config) { c.Ops = []elem.Op{17} },
		"fault melt:0 is unknown":    func(c *Config) { c.Inject.Kind = "melt" },
		"must be square":             func(c *Config) { c.Traffic.Matrix = [][]float64{{1, 2}} },
	} {
		c := DefaultConfig()
		change(&c)
		_, err := Open(c, Needs{}, alone{}, host.Open([]int{0}), Layout{Groups: []int{0}})
		if _, refused := errors.AsType[Refusal](err); !refused || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a refusal with %q", err, want)
		}
	}
}

func TestCPUBackendLacksWhatItDoesNotKnow(t *testing.T) {
	cpus := host.Open([]int{0})
	if cpus.Lacks("teleportation") == nil || cpus.Lacks("double") != nil || cpus.Lacks("mulsum") != nil || cpus.Lacks(backend.ParallelInit) != nil {
		t.Error("it must lack an unknown feature, and none of those that it has")
	}
}

// Parents send their config to their workers as JSON.
func TestAConfigSurvivesJSON(t *testing.T) {
	sent := DefaultConfig("alltoallv", "hypercube")
	sent.Types, sent.Ops, sent.Root, sent.AllOps = elem.Types(), elem.Ops(), EveryRoot, true
	sent.Sizes, sent.Only, sent.CTAPolicy = []int64{8, 1024}, []int64{1024}, new(0)
	sent.Traffic = Traffic{Spread: 0.5, Scale: 2, Matrix: [][]float64{{0, 16}, {32, 0}}}
	sent.Inject = Injection{Kind: slow, Rank: 1}
	sent.Limits = []Limit{{Rule: "a floor", Size: 8, MinBusBW: 1}}
	sent.Load = Load{Kind: Gemm, M: 8, N: 8, K: 8, Type: elem.Float32, Times: 1}
	encoded, err := json.Marshal(sent)
	if err != nil {
		t.Fatal(err)
	}
	var got Config
	if err := errors.Join(json.Unmarshal(encoded, &got), got.Settle(), sent.Settle()); err != nil {
		t.Fatal(err)
	}
	if !maps.Equal(got.Fingerprint(), sent.Fingerprint()) {
		t.Errorf("sent %v\ngot %v", sent.Fingerprint(), got.Fingerprint())
	}
}

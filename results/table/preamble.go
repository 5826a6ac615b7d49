package table

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ncclbench/results"
	"ncclbench/results/internal/comment"
	"ncclbench/results/internal/describe"
	"ncclbench/results/units"
)

// comment adds lines that start with "#", whatever text the arguments hold.
func (t *writer) comment(format string, args ...any) {
	comment.Printf(&t.text, format, args...)
}

// preamble prints all that comes before the column titles. A line is left out
// when the run, as an imported one may, does not have its facts.
func (t *writer) preamble() {
	t.tool()
	if name := t.program(); name != "" {
		t.comment("Collective test starting: %s", name)
	}
	t.settings()
	t.software()
	t.devices()
	if t.run.Settings.RequestedMaxBytes > 0 {
		t.printf("#\n# Reducing maxBytes to %d due to memory limitation\n", t.run.Settings.MaxBytes)
	}
	if notes := slices.Concat(describe.Caveats(t.run.Context), t.run.Notes); len(notes) > 0 {
		t.printf("#\n")
		t.notes(notes)
	}
}

func (t *writer) tool() {
	c := t.run.Context
	var words []string
	if c.Version != "" {
		words = append(words, "version "+c.Version)
	}
	if c.Backend == results.BackendHost {
		words = append(words, "backend="+c.Backend)
	} else if c.NCCL.Version != 0 {
		words = append(words, fmt.Sprintf("nccl-library=%d", c.NCCL.Version.Code()))
	}
	if c.Tool != "" || len(words) > 0 {
		t.comment("%s %s", cmp.Or(c.Tool, "unknown-tool"), strings.Join(words, " "))
	}
}

// blockingModes has nccl-tests' words for each value of -z.
var blockingModes = map[int]string{
	results.BlockingBarrier:        "wait and barrier after each inner iteration (-m)",
	results.BlockingWait:           "wait after each inner iteration (-m), no barrier",
	results.BlockingUntimedBarrier: "wait and barrier after each outer iteration (-n); time excludes barrier",
}

// settings prints nccl-tests' line of flags, and a line for each mode that changes what is timed.
func (t *writer) settings() {
	s := t.run.Settings
	if s.Threads > 0 {
		step := fmt.Sprintf("%d(bytes)", s.StepBytes)
		if s.StepFactor > 1 {
			step = fmt.Sprintf("%d(factor)", s.StepFactor)
		}
		t.comment("nThread %d nGpus %d minBytes %d maxBytes %d step: %s "+
			"warmup iters: %d iters: %d agg iters: %d validation: %d graph: %d unalign: %d",
			s.Threads, s.GPUs, s.MinBytes, cmp.Or(s.RequestedMaxBytes, s.MaxBytes), step,
			s.Warmup, s.Iters, s.Aggregate, s.Checks, s.Graph, s.Unalign)
	}
	if mode := blockingModes[s.Blocking]; mode != "" {
		t.printf("# Blocking Enabled: %s \n", mode)
	}
	if s.Beside != "" {
		t.comment("Beside a load: %s", results.Plain(s.Beside))
	}
	if s.Kernel != "" {
		t.comment("Kernel, instead of NCCL's call: %s", results.Plain(s.KernelLaunch()))
	}
	if s.PerIter {
		t.printf("# Per-Iteration Report: CUDA event timing; i_* uses max over process rows")
		if s.PerIterSkip > 0 {
			t.printf("; summary skips first %d iterations", s.PerIterSkip)
		}
		t.printf(" \n")
	}
	if s.ParallelInit {
		t.printf("# Parallel Init Enabled: threads call into NcclInitRank concurrently \n")
	}
	if len(s.Sizes) > 0 {
		t.comment("Sizes, instead of a step: %s", strings.Trim(fmt.Sprint(s.Sizes), "[]"))
	}
}

func (t *writer) software() {
	c := t.run.Context
	if t.run.Variant != "" {
		t.comment("Variant %s", t.run.Variant)
	}
	if c.NCCL.Path != "" {
		t.comment("NCCL %s from %s", c.NCCL.Version, c.NCCL.Path)
	}
	var versions []string
	if c.Driver != "" {
		versions = append(versions, "Driver "+c.Driver)
	}
	if c.CUDA != "" {
		versions = append(versions, "CUDA "+c.CUDA)
	}
	if len(versions) > 0 {
		t.comment("%s", strings.Join(versions, ", "))
	}
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		t.comment("Env %s", results.Plain(name+"="+c.Env[name]))
	}
	for _, name := range slices.Sorted(maps.Keys(c.Labels)) {
		t.comment("Label %s", results.Plain(name+"="+c.Labels[name]))
	}
}

// devices lists the ranks, their CPU bindings, and how NCCL connected them.
func (t *writer) devices() {
	c := t.run.Context
	if len(c.Ranks) > 0 {
		t.printf("#\n# Using devices\n")
	}
	var bindings []string
	bound := map[string][]int{}
	for _, r := range c.Ranks {
		t.comment(" Rank %2d Group %2d Pid %6d on %10s device %2d [%s] %s",
			r.Rank, r.Group, r.Pid, cell(r.Host), r.Device, r.BusID, r.Name)
		if r.Binding == "" {
			continue
		}
		if bound[r.Binding] == nil {
			bindings = append(bindings, r.Binding)
		}
		bound[r.Binding] = append(bound[r.Binding], r.Rank)
	}
	for _, binding := range bindings {
		t.comment("CPU binding of %s: %s", units.RankList(bound[binding]), binding)
	}
	if len(c.Transports) > 0 {
		t.comment("Transports: %s", strings.Join(c.Transports, ", "))
	}
	if c.Tuner != "" {
		t.comment("Tuner: %s", results.Plain(c.Tuner))
	}
}

func (t *writer) notes(notes []string) {
	for _, note := range notes {
		t.comment("Note: %s", indented(note))
	}
}

// indented sets the later lines of a message in from its first.
func indented(message string) string {
	return strings.ReplaceAll(strings.TrimSpace(message), "\n", "\n  ")
}

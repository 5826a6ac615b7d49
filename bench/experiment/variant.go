package experiment

import (
	"fmt"
	"maps"
	"os"
	"slices"

	"ncclbench/bench/experiment/worker"
	"ncclbench/results"
	"ncclbench/results/store"
)

// A Variant is one side of an experiment: a library, settings of NCCL, options, or all of them.
type Variant struct {
	// Name is also that of its folder.
	Name string
	// Spec says what the variant's workers measure, and with which NCCL. All variants must measure the same rows.
	Spec worker.Spec
	// Env is added to the workers' environment. Each is NAME=VALUE.
	Env []string
	// Difference says, for people, how the Spec differs from the other variants', other than in its NCCL: "-R 1".
	Difference string

	failures    int
	lastFailure worker.Outcome
	// Process 0 alone has the runs so far, and the NCCL that they loaded.
	runs   store.Collector
	loaded results.NCCL
}

// OneFileAdvice follows the refusal of two libraries that are one file.
const OneFileAdvice = "give each --nccl a library of its own; to measure the noise, give one a copy of the other"

// IsOneFile reports whether two paths lead to one file or folder, by whatever links. A copy is another file.
func IsOneFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func (v Variant) hasRows() bool {
	return slices.ContainsFunc(v.runs.Runs, func(run *results.Run) bool { return len(run.Rows) > 0 })
}

// checkLibrary makes sure that all of the variant's runs loaded one and the same file.
func (v *Variant) checkLibrary() error {
	for _, run := range v.runs.Runs {
		switch loaded := run.Context.NCCL; {
		case loaded.Path == "":
		case v.loaded.Path == "":
			v.loaded = loaded
		case loaded != v.loaded:
			return fmt.Errorf("%s loaded NCCL %v from %s at first, and now %v from %s\n"+
				"its runs cannot be pooled; start again once the library has stopped changing",
				v.Name, v.loaded.Version, v.loaded.Path, loaded.Version, loaded.Path)
		}
	}
	return nil
}

// checkKernel makes sure that all of the variant's runs had one and the same kernel, which each round reads anew.
func (v *Variant) checkKernel() error {
	first := ""
	for _, run := range v.runs.Runs {
		switch kernel := run.Settings.Kernel; {
		case len(run.Rows) == 0:
		case first == "":
			first = kernel
		case kernel != first:
			return fmt.Errorf("%s ran the kernel %s at first, and now %s\n"+
				"its runs cannot be pooled; start again once the file has stopped changing", v.Name, first, kernel)
		}
	}
	return nil
}

// notes lists the workers' warnings and remarks, each once.
func (v Variant) notes() (notes []string) {
	for _, run := range v.runs.Runs {
		for _, note := range run.Notes {
			if !slices.Contains(notes, note) {
				notes = append(notes, note)
			}
		}
	}
	return notes
}

// describe says what the variant's workers ran with, as they reported it.
func (v Variant) describe() string {
	text := "the CPU backend"
	if v.loaded.Path != "" {
		text = fmt.Sprintf("NCCL %v from %s", v.loaded.Version, v.loaded.Path)
	} else if !v.hasRows() {
		text = "did not get as far as measuring"
	}
	shown := results.FilterEnv(v.Env)
	for _, name := range slices.Sorted(maps.Keys(shown)) {
		text += ", " + name + "=" + shown[name]
	}
	if v.Difference != "" {
		text += ", " + results.MaskSecrets(v.Difference)
	}
	return text
}

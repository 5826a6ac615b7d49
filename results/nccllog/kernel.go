package nccllog

import (
	"regexp"
	"strings"
)

// A kernelRun is a run of ncclbench's in which a kernel took the place of NCCL's calls. NCCL is then no suspect for
// wrong data or for a bad access.
type kernelRun struct {
	// name is the kernel's, or the flag that chose it.
	name string
	// suggests is the fault that the first failed check of its barriers is there to show, or empty.
	suggests string
}

// anyKernel stands for the kernel in the causes of the rules that blame one.
const anyKernel = "a kernel that ran in place of NCCL"

// kernelRuleFor gives, for the id of a rule, that of the rule which replaces it in a kernelRun.
var kernelRuleFor = map[string]string{
	"wrong-data":    "kernel-wrong-data",
	"bad-access":    "kernel-fault",
	"device-assert": "kernel-fault",
}

var (
	// kernelNamed captures the name from a table's header, or from a message of a failure.
	kernelNamed = regexp.MustCompile(`Kernel, instead of NCCL's call: (.{1,200}) -V \d|` +
		`ncclbench: the kernel (of .{1,200}?) (?:gave wrong data|faulted during)`)
	kernelSuggestion = regexp.MustCompile(`suggests (a missing \w{7} barrier|a race between one launch and the next)`)
)

// noteKernel takes in a line of the program's, which may tell of a kernelRun.
func (l *Log) noteKernel(text string) {
	if l.kernel == nil && containsAny(text, "Kernel, instead of ", "ncclbench: the kernel of ") {
		if found := kernelNamed.FindStringSubmatch(text); found != nil {
			l.kernel = &kernelRun{name: quote(found[1]+found[2], 0)}
		}
	}
	if l.kernel != nil && l.kernel.suggests == "" {
		if found := kernelSuggestion.FindStringSubmatch(text); found != nil {
			l.kernel.suggests = strings.Clone(found[1])
		}
	}
}

// blameKernel gives the cause to the kernel that was running at the first lead, and returns the rule whose advice
// applies. It returns nil if no kernel ran, or if the cause is none that a kernel has.
func (e *Explanation) blameKernel(first lead) *rule {
	id, applies := kernelRuleFor[first.Rule]
	if first.kernel == nil || !applies {
		return nil
	}
	r := ruleByID(id)
	e.Kind, e.Certainty = r.id, Likely
	e.Cause = strings.Replace(r.cause, anyKernel, "the kernel "+first.kernel.name+", which ran in place of NCCL,", 1)
	if first.kernel.suggests != "" {
		e.Cause += ", which suggests " + first.kernel.suggests
	}
	return r
}

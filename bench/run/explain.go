package run

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"ncclbench/bench"
	"ncclbench/launcher"
	"ncclbench/results"
	"ncclbench/results/nccllog"
	"ncclbench/results/units"
)

// evidence is what one process knows when the job fails.
type evidence struct {
	// Ranks are the process's, or those of them whose call failed.
	Ranks []results.Rank
	// CallFailed says that the process's error came from CUDA or NCCL.
	CallFailed bool
	Excerpt    nccllog.Excerpt
}

// keepsLog reports whether the process's log is worth keeping after a kind of failure: after a hang or a lost rank,
// and after an error that NCCL had a part in.
func (e evidence) keepsLog(kind launcher.Kind) bool {
	switch kind {
	case launcher.Deadline, launcher.Lost:
		return true
	case launcher.Error:
		return e.CallFailed || len(e.Excerpt.Clues) > 0
	}
	return false
}

// A testimony is the evidence of all the processes that lived to give any.
type testimony struct {
	// processes has the one that caused the failure first.
	processes []nccllog.Process
	// logs has the host and path of each log that was kept.
	logs []string
	// callFailed says that the cause was an error from CUDA or NCCL.
	callFailed bool
}

func testimonyOf(f launcher.Failure) (t testimony) {
	for _, p := range f.Processes {
		var e evidence
		if json.Unmarshal(p.Evidence, &e) != nil {
			continue // it did not live to give any
		}
		known := nccllog.Process{Host: p.Host, Ranks: e.Ranks, Phase: p.Phase.String(), Excerpt: e.Excerpt}
		if known.Ranks == nil { // it failed before its ranks had GPUs
			for _, rank := range p.Ranks {
				known.Ranks = append(known.Ranks, results.Rank{Rank: rank, Device: -1})
			}
		}
		if e.CallFailed {
			// NCCL's own words, on the later lines, are in its log too.
			known.Err, _, _ = strings.Cut(p.Error, "\n")
		}
		if !e.keepsLog(f.Kind) {
			known.Excerpt.Log = ""
		} else if e.Excerpt.Log != "" {
			t.logs = append(t.logs, p.Host+":"+e.Excerpt.Log)
		}
		if p.Index == f.Cause {
			t.callFailed = e.CallFailed
			t.processes = slices.Insert(t.processes, 0, known)
		} else {
			t.processes = append(t.processes, known)
		}
	}
	return t
}

// explainFailure joins what the launcher saw of a failed job to what NCCL's logs say.
func explainFailure(f launcher.Failure) string {
	const mostLogsNamed = 4
	t := testimonyOf(f)
	explanation := nccllog.Explain(t.processes)
	// NCCL's logs have nothing to add to a stop that the user asked for, or to a refusal.
	explained := explanation != nil && f.Kind != launcher.Signal && f.Code != ExitUsage
	switch {
	case explained && f.Kind == launcher.Error && t.callFailed:
		return explanation.String()
	case explained && f.Kind != launcher.Error && !explanation.Echo:
		return f.Text + "\nNCCL's logs add that " + explanation.String()
	case t.logs != nil:
		return f.Text + "\nNCCL's logs: " + units.Abridge(t.logs, mostLogsNamed)
	}
	return f.Text
}

// kernelFault matches the errors with which CUDA ends a kernel for what the kernel itself did.
var kernelFault = regexp.MustCompile(`CUDA_ERROR_(ILLEGAL_ADDRESS|MISALIGNED_ADDRESS|ILLEGAL_INSTRUCTION|ASSERT|` +
	`INVALID_ADDRESS_SPACE|INVALID_PC|HARDWARE_STACK_ERROR|LAUNCH_FAILED)`)

// explainKernelFailure gives the account of a job in which the user's kernel faulted, or hung on all ranks. NCCL and
// the links are then not the first suspects. It is empty for any other failure.
func explainKernelFailure(f launcher.Failure, kernel bench.KernelPath) string {
	i := slices.IndexFunc(f.Processes, func(p launcher.Process) bool { return p.Index == f.Cause })
	if kernel == "" || i < 0 || f.Processes[i].Phase.Collective == "" {
		return ""
	}
	cause := f.Processes[i]
	const ruleOutMachine = "to rule the machine out, run the same command without --kernel"
	switch {
	case f.Kind == launcher.Error && kernelFault.MatchString(cause.Error):
		return fmt.Sprintf("the kernel of --kernel %s faulted during %s, on %s\n%s\n"+
			"check its bounds and alignment, and that it asks in devCommRequirements for any multimem or GIN "+
			"that it uses; compute-sanitizer finds the line\n%s",
			kernel, cause.Phase, cause.Host, cause.Error, ruleOutMachine)
	case f.Kind == launcher.Deadline && cause.Status != launcher.Stopped:
		return fmt.Sprintf("the kernel of --kernel %s did not end: %s\n"+
			"every thread of every block must reach each barrier, as often on each rank, even if it has no work\n"+
			"%s; if the kernel is only slow, -T allows more time", kernel, f.Headline, ruleOutMachine)
	}
	return ""
}

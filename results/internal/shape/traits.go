package shape

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"ncclbench/results"
	"ncclbench/results/internal/describe"
	"ncclbench/results/kinds"
)

// Traits lists those of some runs: the fixed traits, each of the runs' settings of NCCL, and the ratio of busbw to
// algbw, which stands in for a number of ranks that is unknown.
func Traits(runs []*results.Run) []Trait {
	var variables []string
	for _, run := range runs {
		for name := range run.Context.Env {
			if !incidental.MatchString(name) {
				variables = describe.Insert(variables, name)
			}
		}
	}
	traits := slices.Clone(fixedTraits)
	for _, name := range variables {
		traits = append(traits, variableTrait(name))
	}
	factors := busFactors(runs)
	factorOf := func(run *results.Run) string { return factors[run] }
	return append(traits, Trait{Name: "busbw/algbw", Role: Place, Of: factorOf})
}

// incidental matches the variables that name one job's files, addresses or devices, or that only report on it.
var incidental = regexp.MustCompile(`DEBUG|_LOG(_|$)|DUMP|^CUDA_VISIBLE_DEVICES$|` +
	`^NCCL_(HOSTID|COMM_ID|RAS_ADDR|HOME|VERSION|TESTS_(DEVICE|MIN_BW))$`)

// variableTrait is that of one variable of the environment. Another tool's log may not record the environment at all.
func variableTrait(name string) Trait {
	return Trait{Key: name, Name: name, Role: Subject, Of: func(run *results.Run) string {
		if run.Context.Env == nil && run.Context.Tool != "ncclbench" {
			return ""
		}
		return cmp.Or(run.Context.Env[name], "unset")
	}}
}

// fixedTraits are those that do not depend on which runs there are. Labels and messages follow their order.
var fixedTraits = slices.Concat(machineTraits, kindTraits(), flagTraits, []Trait{
	{Key: "nccl", Name: "NCCL", Role: Subject, Of: ncclVersion},
	{Key: "gpu", Name: "GPUs", Role: Subject, Of: gpuModels},
})

var machineTraits = []Trait{
	{Key: "backend", Name: "backend", Role: Place, Of: func(run *results.Run) string { return run.Context.Backend }},
	{Key: "groups", Name: "the number of groups", Role: Place, Of: groupCount},
	{Key: "hosts", Name: "the number of hosts", Role: Place, Of: hostCount},
	{Key: "ranks-per-host", Name: "ranks a host", Role: Place, Of: ranksPerHost},
	{Key: "shared-gpu", Name: "a shared GPU", Role: Place, Of: sharedGPU},
	{Key: "scale-in-name", Name: "the scale in the file's name", Role: Place, Of: scaleInName},
}

// kindTraits are those that only one kind of run has.
func kindTraits() []Trait {
	var traits []Trait
	for _, own := range kinds.Traits() {
		t := Trait{Key: own.Key, Name: own.Name, Role: Place, Of: own.Of}
		if own.IsMethod {
			t.Role = Method
		}
		traits = append(traits, t)
	}
	return traits
}

type settings = results.Settings

var flagTraits = []Trait{
	inHeader("beside", "the load of --beside", Place, func(s settings) any { return cmp.Or(s.Beside, "none") }),
	{Key: KernelFact, Name: "the kernel (-D, --kernel)", Role: Method, Of: kernelLaunch},
	inHeader("cudagraph", "graph launches (-G)", Method, func(s settings) any { return s.Graph }),
	inHeader("agg_iters", "aggregation (-m)", Method, func(s settings) any { return max(s.Aggregate, 1) }),
	inHeader("blocking", "blocking (-z)", Method, func(s settings) any { return s.Blocking }),
	inHeader("unalign", "unaligned (-u)", Method, func(s settings) any { return s.Unalign }),
	onlySaved("local_register", "registration (-R)", Method, func(s settings) any { return s.Register }),
	onlySaved("host_rma_implementation", "one-sided contexts (-H)", Method, func(s settings) any { return s.OneSided }),
	onlySaved("average", "average (-a)", Method, func(s settings) any { return s.Average }),
	inHeader("iters", "iterations (-n)", Subject, func(s settings) any { return s.Iters }),
	inHeader("process", "threads and GPUs a process", Subject, func(s settings) any {
		return fmt.Sprint(s.Threads, "x", s.GPUs)
	}),
	inHeader("per_iter_timing", "per-iteration timing (-I)", Subject, func(s settings) any { return s.PerIter }),
	onlySaved("stream_null", "null stream (-y)", Subject, func(s settings) any { return s.NullStream }),
	onlySaved("cta_policy", "CTA policy (-x)", Subject, func(s settings) any {
		return *cmp.Or(s.CTAPolicy, new(results.CTAPolicyDefault))
	}),
}

const (
	// KernelFact is the key of the fact that names the kernel which ran in place of NCCL's calls.
	KernelFact = "device_kernel"
	// NoKernel is the value of KernelFact in a run of NCCL's own calls.
	NoKernel = "none"
)

// kernelLaunch takes a table of nccl-tests', which gives no sign of -D, to be of NCCL's calls. Were it left unknown, it
// would pass for a repeat of any kernel's run.
func kernelLaunch(run *results.Run) string { return cmp.Or(run.Settings.KernelLaunch(), NoKernel) }

// inHeader makes the trait of a flag that every table's header gives. A table without its header has no iterations.
func inHeader(key, name string, role Role, value func(settings) any) Trait {
	return Trait{Key: key, Name: name, Role: role, Of: func(run *results.Run) string {
		if run.Settings.Iters == 0 {
			return ""
		}
		return fmt.Sprint(value(run.Settings))
	}}
}

// onlySaved makes the trait of a flag that only ncclbench's saved files give. Its tables name no launcher.
func onlySaved(key, name string, role Role, value func(settings) any) Trait {
	t := inHeader(key, name, role, value)
	valueOf := t.Of
	t.Of = func(run *results.Run) string {
		if run.Context.Tool != "ncclbench" || run.Context.Launcher == "" {
			return ""
		}
		return valueOf(run)
	}
	return t
}

// countText is empty for the 0 that means unknown.
func countText(n int) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprint(n)
}

func groupCount(run *results.Run) string { return countText(describe.GroupCount(run)) }
func hostCount(run *results.Run) string  { return countText(len(listedByHost(run))) }

// ranksPerHost is "8", or "4/8" where the hosts differ.
func ranksPerHost(run *results.Run) string {
	var counts []string
	for _, listed := range listedByHost(run) {
		// nccl-tests' JSON lists only one rank of each process.
		counts = describe.Insert(counts, countText(listed*describe.RankCount(run)/len(run.Context.Ranks)))
	}
	return strings.Join(counts, "/")
}

// listedByHost counts the ranks that a run lists on each host. It is nil unless every process is listed with its host.
func listedByHost(run *results.Run) map[string]int {
	listed := run.Context.Ranks
	ranksPerProcess := max(1, run.Settings.Threads*run.Settings.GPUs)
	if len(listed) == 0 || len(listed)*ranksPerProcess < run.Context.RankCount {
		return nil
	}
	counts := map[string]int{}
	for _, rank := range listed {
		if rank.Host == "" {
			return nil
		}
		counts[rank.Host]++
	}
	return counts
}

func sharedGPU(run *results.Run) string {
	switch {
	case run.Context.Tool != "ncclbench":
		return ""
	case run.Context.SharedGPU:
		return "yes"
	}
	return "no"
}

// scalePattern matches a count of ranks or hosts in a name, after its word ("n-128", "np16") or before it ("2nodes").
var scalePattern = regexp.MustCompile(`(?:^|[^a-zA-Z])((?:[nN]|np|nodes|ranks|gpus|hosts|procs|tasks)[-_=]?\d+)|` +
	`(?:^|[^a-zA-Z\d])(\d+[-_]?(?:[nN]|nodes?|ranks?|gpus?|hosts?))(?:$|[^a-zA-Z\d])`)

// scaleInName reads the names of a run's file and folder, if the run itself does not tell its number of ranks.
func scaleInName(run *results.Run) string {
	if describe.RankCount(run) > 0 {
		return ""
	}
	name := filepath.Join(filepath.Base(filepath.Dir(run.File)), filepath.Base(run.File))
	var scales []string
	for _, match := range scalePattern.FindAllStringSubmatch(name, -1) {
		scales = append(scales, match[1]+match[2])
	}
	return strings.Join(scales, " ")
}

func ncclVersion(run *results.Run) string {
	if run.Context.NCCL.Version == 0 {
		return ""
	}
	return run.Context.NCCL.Version.String()
}

func gpuModels(run *results.Run) string {
	var models []string
	for _, rank := range run.Context.Ranks {
		models = describe.Insert(models, rank.Name)
	}
	return strings.Join(models, "/")
}

// A factorRange bounds a run's busbw/algbw, which its rounded figures give only roughly.
type factorRange struct {
	run       *results.Run
	low, high float64
}

// busFactors labels runs by their busbw/algbw, which follows from the number of ranks. Runs whose ranges overlap get
// one label. Only the collectives of which some run does not give its number of ranks are labelled.
func busFactors(runs []*results.Run) map[*results.Run]string {
	const uselessWidth = 0.5
	ranges := map[string][]factorRange{}
	ranksUnknown := map[string]bool{}
	for _, run := range runs {
		narrowest := factorRange{run: run, high: uselessWidth}
		for _, row := range run.Rows {
			if low, high := describe.BusFactor(row); high-low < narrowest.high-narrowest.low {
				narrowest.low, narrowest.high = low, high
			}
		}
		if narrowest.low <= 0 {
			continue
		}
		ranges[run.Collective] = append(ranges[run.Collective], narrowest)
		if describe.RankCount(run) == 0 {
			ranksUnknown[run.Collective] = true
		}
	}
	labels := map[*results.Run]string{}
	for collective := range ranksUnknown {
		slices.SortFunc(ranges[collective], func(a, b factorRange) int { return cmp.Compare(a.high, b.high) })
		var group factorRange
		for _, r := range ranges[collective] {
			if r.low > group.high {
				group = r
			}
			labels[r.run] = fmt.Sprintf("%.4f", (group.low+group.high)/2)
		}
	}
	return labels
}

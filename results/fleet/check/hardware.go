package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ncclbench/results"
	"ncclbench/results/fleet"
	"ncclbench/results/fleet/check/internal/links"
)

// usualGPUs is how many GPUs a host is taken to have, if the log does not tell.
const usualGPUs = 8

// hardware is what a run and the user tell of the links that it ran on.
type hardware struct {
	links.Job
	// name is for people: "16 H100 80GB HBM3 on 2 hosts".
	name, gpu string
	// unknown says why nothing can be expected, and doubt why a low figure may be right. Each may be empty.
	unknown, doubt string
}

func hardwareOf(r *fleet.Run, nics NICs) hardware {
	h := hardware{gpu: r.Facts["gpu"]}
	h.Job = links.Job{Collective: r.Facts["collective"], Ranks: r.Number("ranks"), Hosts: hostsOf(r), Recorded: r.Ceiling}
	h.Model = slowestModel(h.gpu)
	if h.Hosts == 0 {
		h.Hosts = max(1, (h.Ranks+usualGPUs-1)/usualGPUs)
		h.doubt = "the log does not tell its hosts"
	}
	h.name = fmt.Sprintf("%d x %s", h.Ranks, cmp.Or(strings.TrimPrefix(h.gpu, "NVIDIA "), "GPU"))
	if h.Hosts > 1 {
		h.name += fmt.Sprintf(" on %d hosts", h.Hosts)
	}
	if h.Recorded.BusBW == 0 {
		nics = cmp.Or(nics, loggedNICs(r), profileNICs(r))
	}
	if h.Model != nil {
		h.NICs, h.NICGbps = nics.Count, nics.Gbps
	}
	switch groups := r.Number("groups"); {
	case r.Kernel() != "":
		h.unknown = fmt.Sprintf("it timed a kernel (%s), and what is normal is known only of NCCL's calls", r.Kernel())
	case h.Ranks == 0:
		h.unknown = "the log does not tell its ranks"
	case groups > 1 && h.Recorded.BusBW > 0:
		h.Ranks /= groups
		h.Model, h.NICs = nil, 0 // only the recorded ceiling knows where each group lies
		h.doubt = "its groups share the links"
	case groups > 1:
		h.unknown = "the job is split into groups, and the log does not tell their links"
	case strings.Contains(r.Facts["ranks-per-host"], "/"):
		h.doubt = "its hosts have unequal numbers of ranks"
	}
	return h
}

// hostsOf counts a run's hosts, or gives 0 if they are not known. One process is on one host.
func hostsOf(r *fleet.Run) int {
	var threads, gpus int
	_, _ = fmt.Sscanf(r.Facts["process"], "%dx%d", &threads, &gpus) // an absent fact leaves them 0
	if ranks := r.Number("ranks"); ranks > 0 && ranks == threads*gpus {
		return 1
	}
	return r.Number("hosts")
}

// slowestModel finds the model with the least NVLink among names such as "A/B". It is nil if any is not known.
func slowestModel(names string) *links.Model {
	var slowest *links.Model
	for name := range strings.SplitSeq(names, "/") {
		model := links.Lookup(name)
		if model == nil {
			return nil
		}
		if slowest == nil || model.NVLink < slowest.NVLink {
			slowest = model
		}
	}
	return slowest
}

func (h hardware) whyNoModel() string {
	if h.gpu == "" {
		return "the log does not name its GPUs"
	}
	return "the links of " + h.gpu + " are not known"
}

// usesNetwork is also true of a run that failed before it could tell.
func usesNetwork(runs []*fleet.Run) bool {
	return slices.ContainsFunc(runs, func(r *fleet.Run) bool { return !r.Measured() || hardwareOf(r, NICs{}).Hosts > 1 })
}

// loggedNICs are the fastest RDMA devices that NCCL listed. Any beyond one for each GPU are taken to be for storage.
func loggedNICs(r *fleet.Run) NICs {
	var nics NICs
	if r.DebugLog == nil {
		return nics
	}
	for _, gbps := range r.DebugLog.NICs {
		if gbps > nics.Gbps {
			nics = NICs{Gbps: gbps}
		}
		if gbps == nics.Gbps && gbps > 0 {
			nics.Count = min(nics.Count+1, usualGPUs)
		}
	}
	return nics
}

// withLoggedFacts gives the runs the settings that their logs imply, so that limits can be chosen by them.
func withLoggedFacts(given *fleet.Fleet) *fleet.Fleet {
	runs := *given
	runs.Runs = slices.Clone(given.Runs)
	for i, r := range runs.Runs {
		if facts := loggedFacts(r); len(facts) > 0 {
			maps.Copy(facts, r.Facts)
			told := *r
			told.Facts = facts
			runs.Runs[i] = &told
		}
	}
	return &runs
}

// loggedFacts are the settings that would have led to a run's network and tuner.
func loggedFacts(r *fleet.Run) map[string]string {
	facts := map[string]string{}
	log := cmp.Or(r.DebugLog, &results.DebugLog{})
	// Containers carry AWS's tuner to other networks too, so it alone tells nothing.
	if r.Facts["tuner"] == "nccl_ofi_tuner" && strings.Contains(log.Network+r.Facts["transports"], "Libfabric") {
		facts["FI_PROVIDER"] = "efa"
	}
	maps.Copy(facts, log.Settings)
	if log.Provider != "" {
		facts["FI_PROVIDER"] = log.Provider
	}
	if log.Network != "" {
		facts["NCCL_NET"] = log.Network
	}
	if log.Network == "FasTrak" {
		facts["NCCL_FASTRAK_IFNAME"] = "set"
	}
	return facts
}

func usesTCP(r *fleet.Run) bool {
	return r.Facts["NCCL_NET"] == "Socket" || slices.Contains(strings.Split(r.Facts["transports"], ","), "Socket")
}

func hasRDMA(r *fleet.Run) bool { return loggedNICs(r).Count > 0 || r.Facts["FI_PROVIDER"] == "efa" }

// slowWayOf says what a run tells of NCCL not using the best links. It is empty if it tells nothing.
func slowWayOf(r *fleet.Run) string {
	onNetwork := hostsOf(r) != 1
	switch {
	case onNetwork && r.Facts["NCCL_IB_DISABLE"] == "1":
		return "NCCL_IB_DISABLE=1 turns RDMA off"
	case onNetwork && usesTCP(r):
		return `NCCL used TCP, which is much slower than RDMA; "ncclbench explain" may say why`
	case onNetwork && strings.Contains(r.Facts["transports"], "GPUDirect off"):
		return "GPUDirect RDMA is off"
	case r.Facts["NCCL_P2P_DISABLE"] == "1":
		return "NCCL_P2P_DISABLE=1 turns off the direct links between GPUs"
	}
	return ""
}

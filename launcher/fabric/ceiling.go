package fabric

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"ncclbench/results"
	"ncclbench/results/lists"
)

// A limit is one bound on bus bandwidth, in GB/s, with the link that sets it. A rate of 0 is unknown, and so is the
// lowest of all: one unknown link makes the ceiling unknown.
type limit = results.Ceiling

// unknown is a limit that cannot be worked out, with the reason in place of the link.
func unknown(format string, args ...any) limit { return limit{Link: fmt.Sprintf(format, args...)} }

// noLimit is the limit where no link is in the way.
var noLimit = limit{BusBW: math.Inf(1)}

// lowest returns the tightest limit, and the first of equal ones.
func lowest(limits ...limit) limit {
	return slices.MinFunc(limits, func(a, b limit) int { return cmp.Compare(a.BusBW, b.BusBW) })
}

// A traffic is a collective, by nccl-tests' name, on a group of ranks.
type traffic struct {
	collective string
	ranks      int
}

// ringCollectives can run on a ring, which leaves any set of ranks only once.
var ringCollectives = []string{"all_reduce", "all_gather", "reduce_scatter", "broadcast", "reduce"}

// leaving turns what a set of ranks can send to the rest of the group into a bound on bus bandwidth.
func (t traffic) leaving(setSize int, sent limit) limit {
	switch {
	case sent.BusBW == 0 || sent == noLimit:
		return sent
	case setSize == 1 || slices.Contains(ringCollectives, t.collective):
		// Bus bandwidth is defined as the rate of one rank's link, and a ring loads a set's links like one rank's.
		return sent
	case t.collective == "alltoall":
		// Bus bandwidth counts one rank's n-1 blocks, while k(n-k) blocks leave a set of k ranks.
		sent.BusBW *= float64(t.ranks-1) / float64(setSize*(t.ranks-setSize))
		sent.Link += ", which every pair of ranks across it shares"
		return sent
	}
	return unknown("how %s loads %s depends on NCCL's routes", t.collective, sent.Link)
}

// Ceiling gives the bus bandwidth that the job's narrowest link allows a collective, such as "all_reduce". What each
// GPU, each set of GPUs joined by NVLink and each island can send is a bound, and the lowest bound is the ceiling. A
// job that is split into groups has the ceiling of its slowest group. If the ceiling is unknown, its rate is 0 and its
// Link says why.
func (m Map) Ceiling(collective string, ranks []results.Rank) results.Ceiling {
	if shareAGPU(ranks) {
		return unknown("ranks share a GPU, so no link between GPUs is measured")
	}
	var all []rankGPU
	for _, rank := range ranks {
		found, ok := m.find(rank)
		if !ok {
			return unknown("NVML did not describe the GPU of %s", found.where())
		}
		all = append(all, found)
	}
	groups := lists.Partition(all, func(a rankGPU) int { return a.Group })
	users := networkUsers(groups)
	ceiling := noLimit
	for _, group := range groups {
		t := traffic{collective: collective, ranks: len(group)}
		for _, island := range lists.Partition(group, rankGPU.island) {
			ceiling = lowest(ceiling, t.within(island))
			if len(island) < len(group) {
				sent := lowest(networkLimit(island, users), pcieLimit(island))
				ceiling = lowest(ceiling, t.leaving(len(island), sent))
			}
		}
	}
	switch {
	case ceiling != noLimit:
		return ceiling
	case len(ranks) > len(groups):
		return unknown("the rate of the GPUs' links to the CPU (NVLink-C2C) is not read")
	}
	return unknown("a rank on its own sends nothing over a link")
}

// shareAGPU reports whether any two ranks have the same GPU.
func shareAGPU(ranks []results.Rank) bool {
	seen := map[string]bool{}
	for _, rank := range ranks {
		gpu := identity(rank)
		if gpu != "" && seen[gpu] {
			return true
		}
		seen[gpu] = true
	}
	return false
}

// networkUsers gives, by host, the ranks that use the network: the ranks of every group that spans several islands.
func networkUsers(groups [][]rankGPU) map[string][]rankGPU {
	users := map[string][]rankGPU{}
	for _, group := range groups {
		if len(lists.Partition(group, rankGPU.island)) == 1 {
			continue
		}
		for _, a := range group {
			users[a.Host] = append(users[a.Host], a)
		}
	}
	return users
}

// within bounds the traffic among the ranks of one island: over NVLink within each set that NVLink connects, and over
// PCIe between the sets.
func (t traffic) within(island []rankGPU) limit {
	bound := noLimit
	sets := nvlinkSets(island)
	for _, set := range sets {
		if len(sets) > 1 {
			bound = lowest(bound, t.leaving(len(set), pcieLimit(set)))
		}
		if len(set) > 1 {
			for _, a := range set {
				bound = lowest(bound, nvlinkLimit(a, set))
			}
		}
	}
	if setting := island[0].node.NoP2P; setting != "" && bound.Link != "" && island[0].gpu.NVLink.Up > 0 {
		bound.Link += ", as " + setting + " turns NVLink off"
	}
	return bound
}

// nvlinkSets splits an island into the sets of ranks that NVLink connects, directly or through other ranks.
func nvlinkSets(island []rankGPU) (sets [][]rankGPU) {
	unplaced := slices.Clone(island)
	for len(unplaced) > 0 {
		set := []rankGPU{unplaced[0]}
		unplaced = unplaced[1:]
		// The set grows as it is walked.
		for i := 0; i < len(set); i++ {
			unplaced = slices.DeleteFunc(unplaced, func(other rankGPU) bool {
				linked := set[i].hasNVLinkTo(other)
				if linked {
					set = append(set, other)
				}
				return linked
			})
		}
		sets = append(sets, set)
	}
	return sets
}

// nvlinkLimit is what one GPU can send to the others of its set.
func nvlinkLimit(a rankGPU, set []rankGPU) limit {
	links := a.gpu.NVLink.ToSwitch
	for _, b := range set {
		direct, _ := a.nvlinksTo(b)
		links += direct
	}
	rate := nvlinkGBps(a.gpu.NVLink.MBps)
	if rate == 0 {
		return unknown("NVML does not give the NVLink rate of %s", a.where())
	}
	return limit{BusBW: float64(links) * rate, Link: fmt.Sprintf("NVLink (%d x %.4g GB/s) at %s", links, rate, a.where())}
}

// pcieLimit is what a set of GPUs can send over their PCIe links together.
func pcieLimit(set []rankGPU) limit {
	total := 0.0
	for _, a := range set {
		link := a.gpu.PCIe
		rate := pcieGBps(link.Generation, link.Width)
		switch {
		case link.C2C: // NVLink-C2C is faster than any NIC or PCIe link that it leads to
			return noLimit
		case rate == 0:
			return unknown("NVML does not give the PCIe rate of %s", a.where())
		}
		total += rate
	}
	first := set[0]
	name := fmt.Sprintf("PCIe Gen%d x%d at %s", first.gpu.PCIe.Generation, first.gpu.PCIe.Width, first.where())
	if len(set) > 1 {
		name = fmt.Sprintf("%d links of %s", len(set), name)
	}
	return limit{BusBW: total, Link: name}
}

package fabric

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ncclbench/results/lists"
)

// networkLimit is what an island's NICs can send. users gives all the ranks of each host that use the network, because
// groups on one host share its cards in proportion to their ranks.
func networkLimit(island []rankGPU, users map[string][]rankGPU) limit {
	var total float64
	var allNICs []NIC
	var heldBackByPCIe, shared bool
	for _, local := range lists.Partition(island, func(a rankGPU) string { return a.Host }) {
		host := local[0].Host
		nics := chooseNICs(users[host])
		if len(nics) == 0 || nics[0].Gbps == 0 {
			return unknown("sysfs does not give the rate of the network on %s", host)
		}
		for _, nic := range nics {
			total += nic.rate() * float64(len(local)) / float64(len(users[host]))
			heldBackByPCIe = heldBackByPCIe || nic.rate() < nic.Gbps/8
		}
		allNICs = append(allNICs, nics...)
		shared = shared || len(local) < len(users[host])
	}
	name := fmt.Sprintf("the network (%s) on %s", tallyNICs(allNICs), island[0].Host)
	if island[0].gpu.Clique != "" {
		name += " and the hosts that NVLink joins to it"
	}
	if heldBackByPCIe {
		name += ", held back by the cards' PCIe links"
	}
	if shared {
		name += ", shared between groups"
	}
	return limit{BusBW: total, Link: name}
}

// tallyNICs counts cards by rate and kind: "8 x 400 Gb/s InfiniBand + 1 x 100 Gb/s RoCE".
func tallyNICs(nics []NIC) string {
	describe := func(nic NIC) string { return fmt.Sprintf("%g Gb/s %s", nic.Gbps, nic.Kind) }
	var counts []string
	for _, alike := range lists.Partition(nics, describe) {
		counts = append(counts, fmt.Sprintf("%d x %s", len(alike), describe(alike[0])))
	}
	return strings.Join(counts, " + ")
}

// rate is what a card can send, in GB/s: the lower of its ports' rate and its PCIe link's.
func (n NIC) rate() float64 {
	if n.SlotGBps > 0 {
		return min(n.Gbps/8, n.SlotGBps)
	}
	return n.Gbps / 8
}

// chooseNICs gives the cards that a host's ranks would use, fastest first. NCCL takes the cards nearest each GPU,
// which leaves out a server's storage cards. Where the PCI tree does not tell, the ranks get their GPUs' share of the
// fastest cards.
func chooseNICs(users []rankGPU) []NIC {
	all := unionOfNICs(users)
	slices.SortStableFunc(all, func(a, b NIC) int { return cmp.Compare(b.Gbps, a.Gbps) })
	var near []NIC
	for _, nic := range all {
		sharesSwitch := func(a rankGPU) bool { return a.gpu.RootPort == nic.RootPort }
		if nic.RootPort != "" && slices.ContainsFunc(users, sharesSwitch) {
			near = append(near, nic)
		}
	}
	if len(near) > 0 {
		return near
	}
	perGPU := max(1, len(all)/max(1, users[0].node.HostGPUs))
	return all[:min(len(all), perGPU*len(users))]
}

// unionOfNICs joins the cards that a host's ranks see, which differ if NCCL_IB_HCA confines each process to its own.
// Cards have no names here, so of cards that look alike it keeps as many as any one process sees.
func unionOfNICs(users []rankGPU) (all []NIC) {
	for _, a := range users {
		own := a.node.NICs
		for i, nic := range own {
			if occurrences(all, nic) < occurrences(own[:i+1], nic) {
				all = append(all, nic)
			}
		}
	}
	return all
}

func occurrences(nics []NIC, nic NIC) (n int) {
	for _, other := range nics {
		if other == nic {
			n++
		}
	}
	return n
}

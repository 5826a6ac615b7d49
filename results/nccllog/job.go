package nccllog

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"ncclbench/results/units"
)

// A job is all that is known of a job apart from its clues. Its methods that return a string give the evidence for
// what their names say, or nothing if the log does not show it.
type job struct {
	programFacts
	activity
	// networks are those that NCCL chose, and hosts has the facts of each host.
	networks []string
	hosts    map[string]*Facts
	// ranksSeen counts the ranks that the log names, and versioned the hosts that gave NCCL's version.
	ranksSeen, versioned int
	// connected says that some process finished connecting to its peers.
	connected bool
	// sharedName says which host name has several addresses on one interface, if any has.
	sharedName string
}

// jobOf sums up the facts of the processes and of the program.
func jobOf(processes []Process, program programFacts, done activity) *job {
	j := &job{programFacts: program, activity: done, hosts: map[string]*Facts{}}
	ranks, versioned := map[int]bool{}, map[string]bool{}
	for _, p := range processes {
		j.merge(p.Excerpt.Facts)
		j.version = cmp.Or(p.Excerpt.Version, j.version)
		j.connected = j.connected || p.Excerpt.Connected
		for _, network := range p.Excerpt.Networks {
			j.networks = include(j.networks, network)
		}
		for _, r := range p.Ranks {
			ranks[r.Rank] = true
			j.Size = max(j.Size, r.Rank+1)
			j.GPU = cmp.Or(j.GPU, gpuModel.FindString(r.Name))
		}
		host := units.ShortHost(p.Host)
		if host == "" {
			continue
		}
		if j.hosts[host] == nil {
			j.hosts[host] = &Facts{}
		}
		j.hosts[host].merge(p.Excerpt.Facts)
		if p.Excerpt.Version != "" {
			versioned[host] = true
		}
	}
	j.ranksSeen, j.versioned = len(ranks), len(versioned)
	j.sharedName = sharedHostName(processes)
	return j
}

// sharedHostName looks for two processes that have one host name, and different addresses on one interface.
func sharedHostName(processes []Process) string {
	addressOf := map[[2]string]string{} // by host and interface
	for _, p := range processes {
		if p.Host == "" || len(p.Excerpt.Facts.Interfaces) == 0 {
			continue
		}
		name, address, _ := strings.Cut(p.Excerpt.Facts.Interfaces[0], ":")
		key := [2]string{p.Host, name}
		if other := addressOf[key]; other != "" && other != address {
			return fmt.Sprintf("%s is both %s and %s", p.Host, other, address)
		}
		addressOf[key] = address
	}
	return ""
}

// onSeveralHosts and onOneHost are both false if the log leaves it open.
func (j *job) onSeveralHosts() bool {
	const mostGPUsOfHost = 16
	if j.Nodes > 0 {
		return j.Nodes > 1 || j.MNNVL
	}
	return len(j.hosts) > 1 || slices.Contains(j.Paths, "NET") || j.Size >= mostGPUsOfHost
}

func (j *job) onOneHost() bool {
	return !j.onSeveralHosts() && (j.Nodes == 1 || len(j.hosts) == 1 && j.Size > 1 && j.ranksSeen == j.Size)
}

// usesNetwork reports whether data between hosts goes over a network whose name holds a word.
func (j *job) usesNetwork(word string) bool {
	return j.onSeveralHosts() && strings.Contains(strings.Join(j.networks, " "), word)
}

var versionParts = regexp.MustCompile(`^(\d+)\.(\d+)\.(\d+)(?:\+cuda(\d+)\.(\d+))?`)

// releases gives NCCL's version as in 22605 for 2.26.5, and that of its CUDA as in 12040. Each is 0 if it is unknown.
func (j *job) releases() (nccl, cuda int) {
	found := versionParts.FindStringSubmatch(j.version)
	if found == nil {
		return 0, 0
	}
	nccl = number(found[1])*10000 + number(found[2])*100 + number(found[3])
	return nccl, number(found[4])*1000 + number(found[5])*10
}

// releaseIn reports whether NCCL's version is known, and is at least from and less than to.
func (j *job) releaseIn(from, to int) bool {
	nccl, _ := j.releases()
	return nccl > 0 && from <= nccl && nccl < to
}

// generations has, for each generation of GPU, the first NCCL that works on it and the first CUDA with its kernels.
var generations = []struct {
	models     *regexp.Regexp
	nccl, cuda int
}{
	{regexp.MustCompile(`^(RTX ?50[5-9]0|RTX ?PRO|GB10$)`), 22605, 12080},
	{regexp.MustCompile(`^G?B[123]00`), 22501, 12080},
	{regexp.MustCompile(`^G?H\d`), 21501, 11080},
	{regexp.MustCompile(`^(A\d|L\d|RTX ?(A|[34]0[5-9]0))`), 20700, 11000},
}

func (j *job) ncclOlderThanGPU() string {
	if j.hasNCCL1 || j.releaseIn(0, 20000) {
		return "NCCL 1"
	}
	nccl, cuda := j.releases()
	for _, g := range generations {
		if g.models.MatchString(j.GPU) && nccl > 0 && (nccl < g.nccl || cuda > 0 && cuda < g.cuda) {
			return "NCCL " + j.version + " on " + j.GPU
		}
	}
	return ""
}

// driverOlderThanNCCL compares only major versions, within which CUDA runs on an older driver.
func (j *job) driverOlderThanNCCL() string {
	if _, cuda := j.releases(); j.Driver < 1000 || j.Driver/1000 >= cuda/1000 {
		return ""
	}
	return fmt.Sprintf("NCCL %s on a driver for CUDA %d.%d", j.version, j.Driver/1000, j.Driver%1000/10)
}

// nvlinkModel matches the GPUs that usually come with NVLink.
var nvlinkModel = regexp.MustCompile(`^(G?[BH][1238]00|H20|[AVP][18]00)$`)

// hasNVLink is false also if the log does not say.
func (j *job) hasNVLink() bool { return j.HasNVLS || j.MNNVL || nvlinkModel.MatchString(j.GPU) }

// mayUsePCIeP2P reports whether GPUs may write to each other over PCIe: the log says so, or does not say otherwise.
func (j *job) mayUsePCIeP2P() bool {
	turnedOff := j.setting("NCCL_P2P_DISABLE") == "NCCL_P2P_DISABLE=1" || j.setting("NCCL_P2P_LEVEL") != ""
	return !j.hasNVLink() && (slices.Contains(j.Paths, "P2P") || len(j.Paths) == 0 && !turnedOff)
}

// sideNICs begin the names of RDMA devices that a host often has without anybody having set them up: those of Intel's
// and Marvell's Ethernet NICs, of software RDMA, and of Azure's front-end network.
var sideNICs = []string{"irdma", "i40iw", "qedr", "rxe", "siw", "mlx5_an", "mana_", "iwp"}

// sideNIC names such a device that NCCL took, or that a message names.
func (j *job) sideNIC(message string) string {
	for _, word := range slices.Concat(strings.Fields(message), j.NICs) {
		if hasAnyPrefix(word, sideNICs...) {
			name, _, _ := strings.Cut(word, ":")
			return name
		}
	}
	return ""
}

// nicOf names the first NIC with a link layer, which is "IB" or "RoCE".
func (j *job) nicOf(layer string) string {
	for _, nic := range j.NICs {
		if name, found := strings.CutSuffix(nic, "/"+layer); found {
			return name
		}
	}
	return ""
}

func (j *job) mixedLinkLayers() string {
	if ib, roce := j.nicOf("IB"), j.nicOf("RoCE"); ib != "" && roce != "" {
		return ib + " is InfiniBand, and " + roce + " is RoCE"
	}
	return ""
}

func (j *job) unequalNICs() string {
	return j.difference(func(f *Facts) string {
		if len(f.NICs) == 0 {
			return ""
		}
		return units.Count(len(f.NICs), "NIC")
	})
}

// unequalSubnets compares the first halves of the IPv4 addresses by which the hosts find each other.
func (j *job) unequalSubnets() string {
	return j.difference(func(f *Facts) string {
		if len(f.Interfaces) == 0 {
			return ""
		}
		_, address, _ := strings.Cut(f.Interfaces[0], ":")
		if parts := strings.Split(address, "."); len(parts) == 4 {
			return parts[0] + "." + parts[1] + ".x.x"
		}
		return ""
	})
}

// difference says which hosts have which value, if they have several. A host with an empty value is left out.
func (j *job) difference(valueOf func(*Facts) string) string {
	const mostHosts, mostValues = 3, 3
	hostsOf := map[string][]string{}
	for _, host := range slices.Sorted(maps.Keys(j.hosts)) {
		if value := valueOf(j.hosts[host]); value != "" {
			hostsOf[value] = append(hostsOf[value], host)
		}
	}
	if len(hostsOf) < 2 {
		return ""
	}
	var parts []string
	for _, value := range slices.Sorted(maps.Keys(hostsOf)) {
		parts = append(parts, value+" on "+units.Abridge(hostsOf[value], mostHosts))
	}
	return strings.Join(parts[:min(len(parts), mostValues)], "; ")
}

// localInterface matches an interface that leads to no other host: a bridge, a tunnel, a BMC's link or the loopback.
var localInterface = regexp.MustCompile(
	`^(lo:|docker|br-|veth|virbr|vmnet|cni|flannel|cali|lxc|lxd|tun|usb|idrac|kube-|nodelocal)|:(169\.254|172\.17\.0)\.`)

func (j *job) unroutableInterface() string {
	if i := slices.IndexFunc(j.Interfaces, localInterface.MatchString); i >= 0 && !j.onOneHost() {
		return j.Interfaces[i]
	}
	return ""
}

// crashedIn names the first of some frames that a backtrace has.
func (j *job) crashedIn(frames []string) string {
	for _, frame := range frames {
		if slices.Contains(j.crashSites, frame) {
			return "the backtrace has " + frame
		}
	}
	return ""
}

package topology

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"ncclbench/results"
)

// Wiring is the switches, NICs and cables of an InfiniBand fabric.
type Wiring struct {
	Devices []*Device

	tiers tiers
	// byGUID has the NICs' ports. byHost has them by the short name of the host in their description, in rail order.
	byGUID map[uint64]*Port
	byHost map[string][]*Port
}

// A Device is a switch or a NIC.
type Device struct {
	// ID is "S-" or "H-" and the device's GUID.
	ID string
	// Name is a NIC's description, or a name that tells a switch from all others.
	Name string
	// Model is the vendor's number for the product.
	Model    string
	IsSwitch bool
	// Tier is 1 for a leaf, 2 for a switch above the leaves, and so on. It is 0 for a NIC.
	Tier int
	// Host and Adapter are the two words of a NIC's description, "node07" and "mlx5_0". Both are empty where the host
	// has not set one.
	Host, Adapter string
	// Ports has those that are up.
	Ports []*Port
}

// A Port is one end of a cable.
type Port struct {
	Device *Device
	Number int
	// GUID is 0 on a switch.
	GUID      uint64
	Far       *Device
	FarNumber int
	Rate      Rate
}

// A Rate is a link's width and speed, such as 4 lanes of NDR.
type Rate struct {
	Lanes int
	Speed string
}

// laneGbps has the rate of one lane at each speed.
var laneGbps = map[string]float64{
	"SDR": 2.5, "DDR": 5, "QDR": 10, "FDR10": 10.3, "FDR": 14, "EDR": 25, "HDR": 50, "NDR": 100, "XDR": 200,
}

// Gbps is 0 for a speed that is not known.
func (r Rate) Gbps() float64 { return float64(r.Lanes) * laneGbps[r.Speed] }

func (r Rate) String() string { return fmt.Sprintf("%dx%s", r.Lanes, r.Speed) }

// IsNIC reports whether the device is in a host. A switch's own SHARP engine looks like a NIC, and is none.
func (d *Device) IsNIC() bool {
	return strings.HasPrefix(d.ID, "H-") && !strings.Contains(d.Name, "Aggregation Node")
}

// IsLeaf reports whether the device is a switch of the lowest tier.
func (d *Device) IsLeaf() bool { return d.Tier == 1 }

// NICs counts the NICs' ports that are plugged into a switch.
func (d *Device) NICs() (n int) {
	for _, port := range d.Ports {
		if port.Far.IsNIC() {
			n++
		}
	}
	return n
}

func (d *Device) hasPort(number int) bool {
	return slices.ContainsFunc(d.Ports, func(port *Port) bool { return port.Number == number })
}

// PortOf returns the NIC's port with a GUID, or nil if no cable of the fabric reaches it.
func (w *Wiring) PortOf(guid uint64) *Port { return w.byGUID[guid] }

// settle works out what the file leaves unsaid, once all cables are joined.
func (w *Wiring) settle() {
	w.nameSwitches()
	w.indexNICs()
	w.findTiers()
}

// nameSwitches gives each switch its own name. Unmanaged ones all describe themselves alike, and go by their IDs.
func (w *Wiring) nameSwitches() {
	named := map[string][]*Device{}
	for _, device := range w.Devices {
		if device.IsSwitch {
			device.Name = managedSwitch.ReplaceAllString(device.Name, "$1$2")
			named[device.Name] = append(named[device.Name], device)
		}
	}
	for name, devices := range named {
		if name == "" || len(devices) > 1 {
			for _, device := range devices {
				device.Name = device.ID
			}
		}
	}
}

// hostAndAdapter matches a description that a host has set: "node07 mlx5_0" or "node07 HCA-1".
var hostAndAdapter = regexp.MustCompile(`^(\S+) (\S*\d)$`)

func (w *Wiring) indexNICs() {
	w.byGUID, w.byHost = map[uint64]*Port{}, map[string][]*Port{}
	for _, nic := range w.Devices {
		if !nic.IsNIC() {
			continue
		}
		found := hostAndAdapter.FindStringSubmatch(nic.Name)
		if found != nil && shortKey(found[1]) != "localhost" {
			nic.Host, nic.Adapter = shortKey(found[1]), found[2]
			w.byHost[nic.Host] = append(w.byHost[nic.Host], nic.Ports...)
		}
		for _, port := range nic.Ports {
			if port.GUID != 0 {
				w.byGUID[port.GUID] = port
			}
		}
	}
	for _, ports := range w.byHost {
		slices.SortStableFunc(ports, func(a, b *Port) int { return CompareAdapters(a.Device.Adapter, b.Device.Adapter) })
	}
}

// CompareAdapters orders a host's NICs by their names or PCI addresses, with mlx5_2 before mlx5_10.
func CompareAdapters(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) }

// findTiers marks the leaves, and walks up from them. A switch is above its neighbours that are nearer to a leaf.
func (w *Wiring) findTiers() {
	var reached []*Device
	for _, device := range w.Devices {
		if isForHosts(device) {
			device.Tier = 1
			reached = append(reached, device)
		}
	}
	above := map[string][]string{}
	for ; len(reached) > 0; reached = reached[1:] {
		lower := reached[0]
		for _, port := range lower.Ports {
			if port.Far.IsSwitch && port.Far.Tier == 0 {
				port.Far.Tier = lower.Tier + 1
				reached = append(reached, port.Far)
			}
			if port.Far.Tier > lower.Tier {
				above[lower.Name] = append(above[lower.Name], port.Far.Name)
			}
		}
	}
	w.tiers = groupTiers(above)
}

// isForHosts reports whether hosts are what a switch is for. A spine may hold a management host or two, but then
// several of its neighbours hold more.
func isForHosts(device *Device) bool {
	if !device.IsSwitch || device.NICs() == 0 {
		return false
	}
	own := device.NICs()
	fuller := map[*Device]bool{}
	for _, port := range device.Ports {
		if port.Far.IsSwitch && port.Far.NICs() > own {
			fuller[port.Far] = true
		}
	}
	return len(fuller) < 2
}

// positionOf finds a rank's NIC by its GUID. A rank that knows none, as on the CPU backend, is taken to use the
// rail'th of the NICs whose descriptions name its host.
func (w *Wiring) positionOf(clue Clue, rail int) (results.Position, bool) {
	port := w.byGUID[clue.PortGUID]
	if described := w.byHost[shortKey(clue.Host)]; clue.PortGUID == 0 && len(described) > 0 {
		port = described[rail%len(described)]
	}
	if port == nil {
		return results.Position{}, false
	}
	return results.Position{Switches: append(w.tiers.above(port.Far.Name), port.Far.Name)}, true
}

package doctor

import (
	"encoding/binary"
	"path/filepath"
	"strings"

	"ncclbench/ncclbind/gpuinfo/inventory"
	"ncclbench/results"
)

// A Slot is a device's place in the PCI tree.
type Slot struct {
	// RootPort is the bus id of the CPU's port above the device, if PCIe switches
	// lie between. Devices that share one reach each other without the CPU.
	RootPort string
	// Redirecting lists the switch ports above the device whose ACS sends peer
	// traffic up to the CPU. ACSUnread says that some could not be read.
	Redirecting []string
	ACSUnread   bool
	// IOMMU is the type of its IOMMU domain: "identity", "DMA", "DMA-FQ"; empty for none.
	IOMMU string
}

// pciChain lists the bus ids from the root port down to the device that a sysfs link names.
func pciChain(root tree, link ...string) (chain []string) {
	path, err := filepath.EvalSymlinks(root.path(link...))
	if err != nil {
		return nil
	}
	for part := range strings.SplitSeq(path, "/") {
		if part != "" && results.PCIAddress(part) == part {
			chain = append(chain, part)
		}
	}
	return chain
}

func rootPort(chain []string) string {
	if len(chain) < 3 {
		return ""
	}
	return chain[0]
}

func gatherSlot(root tree, busID string, quick bool) Slot {
	const devices = "sys/bus/pci/devices"
	chain := pciChain(root, devices, busID)
	slot := Slot{RootPort: rootPort(chain)}
	if quick {
		return slot
	}
	slot.IOMMU = root.text(devices, busID, "iommu_group/type")
	if slot.RootPort == "" {
		return slot
	}
	for _, bridge := range chain[1 : len(chain)-1] {
		config, _ := root.head(4096, devices, bridge, "config")
		if len(config) < 256 { // all but root get the first 64 bytes
			slot.ACSUnread = true
		} else if acsRedirects(config) {
			slot.Redirecting = append(slot.Redirecting, bridge)
		}
	}
	return slot
}

// acsRedirects walks the extended capabilities of a PCI configuration space.
func acsRedirects(config []byte) bool {
	const first, acs, redirectRequests, redirectCompletions = 0x100, 0x000d, 1 << 2, 1 << 3
	at := first
	for range len(config) / 4 { // the list may loop
		if at < first || at+8 > len(config) {
			break
		}
		header := binary.LittleEndian.Uint32(config[at:])
		if header&0xffff == acs {
			return binary.LittleEndian.Uint16(config[at+6:])&(redirectRequests|redirectCompletions) != 0
		}
		at = int(header>>20) &^ 3
	}
	return false
}

// usesPCIePeers reports whether GPUs would write to each other, or to a NIC, over PCIe.
func (f *Facts) usesPCIePeers() bool {
	for i, row := range f.GPUs.Paths {
		for _, path := range row[:i] {
			if !path.NoP2P && !strings.HasPrefix(path.Link, "NV") {
				return true
			}
		}
	}
	return len(f.Ports()) > 0
}

const noPCIePeers = "no GPU writes to another device over PCIe"

func checkACS(e *exam) {
	var redirecting []string
	unread, switched := false, false
	for _, slot := range e.Slots {
		redirecting = append(redirecting, slot.Redirecting...)
		unread, switched = unread || slot.ACSUnread, switched || slot.RootPort != ""
	}
	switch {
	case !e.usesPCIePeers():
		e.skip(noPCIePeers)
	case e.VM:
		e.skip("a virtual machine cannot see or change it")
	case !switched:
		e.skip("sysfs shows no PCIe switch above the GPUs")
	case len(redirecting) > 0:
		e.warn("turn ACS off in the BIOS, or until the next boot with setpci -s BUS_ID ECAP_ACS+0x6.w=0000",
			"ACS on %s sends peer traffic through the CPU, which slows or hangs P2P and GPUDirect", results.Abridge(distinct(redirecting), 8))
	case unread:
		e.skip("only root can read it")
	default:
		e.passes("no PCIe switch above a GPU redirects peer traffic")
	}
}

func checkIOMMU(e *exam) {
	translates := e.anyGPU(func(g inventory.GPU) bool {
		return !g.PCIe.C2C && strings.HasPrefix(e.Slots[g.BusID].IOMMU, "DMA")
	})
	switch {
	case !e.usesPCIePeers():
		e.skip(noPCIePeers)
	case e.VM:
		e.skip("a virtual machine cannot see or change it")
	case translates:
		e.warn("boot with iommu=pt, or turn VT-d or AMD-Vi off in the BIOS",
			"the IOMMU translates the GPUs' addresses, which can hang or corrupt P2P over PCIe")
	default:
		e.passes("sysfs shows no IOMMU translating between the GPUs and their peers")
	}
}

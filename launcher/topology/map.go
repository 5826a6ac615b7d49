package topology

import (
	"fmt"
	"slices"
	"strings"

	"ncclbench/results"
	"ncclbench/results/units"
)

// A Map is what one file says of a cluster's switches.
type Map struct {
	// Wiring has every cable. Only ibnetdiscover's output gives it.
	Wiring *Wiring

	name string
	// positions is keyed by the host's name in lower case.
	positions map[string]results.Position
	// byShortName has the keys of the hosts whose names begin alike, up to the first dot.
	byShortName map[string][]string
}

func newMap() *Map {
	return &Map{positions: map[string]results.Position{}, byShortName: map[string][]string{}}
}

func (m *Map) place(host string, position results.Position) {
	key := strings.ToLower(host)
	if _, placed := m.positions[key]; !placed {
		m.byShortName[shortKey(host)] = append(m.byShortName[shortKey(host)], key)
	}
	m.positions[key] = position
}

// shortKey is the same for all spellings of a host's name.
func shortKey(host string) string { return strings.ToLower(units.ShortHost(host)) }

// find looks a host up by its whole name, and then by its short name if only one host has that.
func (m *Map) find(host string) (results.Position, bool) {
	if position, placed := m.positions[strings.ToLower(host)]; placed {
		return position, true
	}
	if keys := m.byShortName[shortKey(host)]; len(keys) == 1 {
		return m.positions[keys[0]], true
	}
	return results.Position{}, false
}

// A Clue is what a process can tell by itself of where one of its ranks is.
type Clue struct {
	Host string
	// SlurmNode is Slurm's name for the host, which need not be the host's own.
	SlurmNode string
	// SlurmSwitches are the switches of SLURM_TOPOLOGY_ADDR, from the top down.
	SlurmSwitches []string
	// Domain names the GPU's NVLink domain, if NVLink joins it to other hosts.
	Domain string
	// PortGUID is that of the InfiniBand port beside the rank's GPU, or 0 if that is not known.
	PortGUID uint64
}

// Positions gives each rank of a job its position, in the order of the clues, which is that of the ranks. file may be
// nil, and then Slurm's variables tell the switches. A host that the file lacks is an error, since a search would
// judge it against the wrong peers.
func Positions(clues []Clue, file *Map) ([]results.Position, error) {
	positions := make([]results.Position, len(clues))
	ranksSoFar := map[string]int{}
	var missing []string
	for i, clue := range clues {
		clue.Host = units.NodeOf(clue.Host) // a file knows nothing of pods
		position := results.Position{Switches: clue.SlurmSwitches}
		if file != nil {
			var found bool
			position, found = file.positionOf(clue, ranksSoFar[clue.Host])
			if !found {
				missing = append(missing, clue.Host)
			}
		}
		if clue.Domain != "" {
			position.Domain = clue.Domain
		}
		positions[i] = position
		ranksSoFar[clue.Host]++
	}
	if len(missing) > 0 {
		slices.Sort(missing)
		return nil, fmt.Errorf("%s does not say which switch is that of %s\n"+
			"give a file that has every host of the job", file.name, results.HostList(slices.Compact(missing)))
	}
	return positions, nil
}

// positionOf finds one rank, which is the rail'th of its host.
func (m *Map) positionOf(clue Clue, rail int) (results.Position, bool) {
	if m.Wiring != nil {
		return m.Wiring.positionOf(clue, rail)
	}
	if position, found := m.find(clue.SlurmNode); found {
		return position, true
	}
	return m.find(clue.Host)
}

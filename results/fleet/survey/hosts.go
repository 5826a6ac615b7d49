package survey

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"ncclbench/results/fleet"
	"ncclbench/results/fleet/internal/peers"
	"ncclbench/results/internal/describe"
	"ncclbench/results/units"
)

// maxSuspects is the most hosts that are named together as "one of". Beyond it, only the run is named.
const maxSuspects = 4

// A badHost is slow or faulty in all its runs of some kind, while other hosts are not.
type badHost struct {
	// Hosts has several names if the runs do not tell which of them it is.
	Hosts []string `json:"hosts"`
	// Fault is set for runs that failed or gave wrong data.
	Fault string `json:"fault,omitempty"`
	// Time is a multiple of the other hosts', for the Collective and the Messages at which it is worst.
	Time       float64 `json:"time,omitempty"`
	Collective string  `json:"collective,omitempty"`
	Messages   band    `json:"messages,omitempty"`
}

func (h badHost) name() string {
	if len(h.Hosts) == 1 {
		return h.Hosts[0]
	}
	return "one of " + units.FoldHosts(h.Hosts)
}

func (h badHost) String() string {
	if h.Fault != "" {
		return h.name() + " " + h.Fault
	}
	return fmt.Sprintf("%s takes %.1f times as long as the other hosts (%s %s)",
		h.name(), h.Time, h.Messages, describe.Collective(h.Collective))
}

func hostsOf(r *fleet.Run) []string {
	return strings.FieldsFunc(r.Facts["host"], func(c rune) bool { return c == ',' })
}

// peersKey is equal for runs of one configuration, and for those of configurations that are only named for their hosts.
func peersKey(r *fleet.Run, by []string) string {
	key := r.Key(by)
	for _, host := range hostsOf(r) {
		shortName := units.ShortHost(host)
		key = strings.ReplaceAll(strings.ReplaceAll(key, host, ""), shortName, "")
	}
	return key
}

// findSlowHosts sets like runs on different machines against each other, as check does.
func (r *report) findSlowHosts(runs *fleet.Fleet) {
	for _, series := range runs.Series([]string{"gpu"}) {
		alike := map[string][]*fleet.Run{}
		for _, run := range series.Runs {
			key := peersKey(run, r.By)
			alike[key] = append(alike[key], run)
		}
		for _, group := range alike {
			r.findSlowAmong(group, series.Operation)
		}
	}
}

// A machine is the runs of one operation on one set of hosts.
type machine struct {
	runs, nearlySlow int
	slow             []peers.Stretch
}

// findSlowAmong notes the slow runs, and the hosts that are only in sets of hosts whose runs are mostly slow.
func (r *report) findSlowAmong(runs []*fleet.Run, operation fleet.Operation) {
	machines := map[string]*machine{}
	var slowFiles []string
	for i, standing := range peers.Compare(runs, operation) {
		name := peers.Machine(runs[i])
		m := cmp.Or(machines[name], &machine{})
		machines[name] = m
		m.runs++
		if standing.IsSlow() {
			m.slow = append(m.slow, standing.Stretch)
			slowFiles = append(slowFiles, runs[i].File)
		}
		if standing.IsSlow() || standing.IsNearlySlow {
			m.nearlySlow++
		}
	}
	if len(machines) < 2 {
		return
	}
	for _, file := range slowFiles {
		r.slowFiles[file] = true
	}
	// A set that is nearly slow clears none of its hosts.
	slowSets, cleared := map[string][]string{}, map[string]bool{}
	for _, set := range slices.Sorted(maps.Keys(machines)) {
		for host := range strings.SplitSeq(set, ",") {
			if m := machines[set]; 2*len(m.slow) > m.runs {
				slowSets[host] = append(slowSets[host], set)
			} else if 2*m.nearlySlow <= m.runs {
				cleared[host] = true
			}
		}
	}
	maps.DeleteFunc(slowSets, func(host string, _ []string) bool { return cleared[host] })
	for host, sets := range slowSets {
		suspects := suspectsWith(host, slowSets)
		if len(suspects) == 0 || len(suspects) > maxSuspects {
			continue
		}
		var stretches []peers.Stretch
		for _, set := range sets {
			stretches = append(stretches, machines[set].slow...)
		}
		slices.SortFunc(stretches, func(a, b peers.Stretch) int { return cmp.Compare(a.Factor, b.Factor) })
		usual := stretches[(len(stretches)-1)/2]
		largest := slices.MaxFunc(runs[0].Points, func(a, b fleet.Point) int { return cmp.Compare(a.Size, b.Size) })
		r.BadHosts = append(r.BadHosts, badHost{
			Hosts: suspects, Time: usual.Factor, Collective: runs[0].Facts["collective"],
			Messages: bandOf(usual.To, largest.Size),
		})
	}
}

// suspectsWith lists the hosts that are in just the slow sets that host is in, and so cannot be told from it. It is
// nil if another host is in all of those and more, which explains them better.
func suspectsWith(host string, slowSets map[string][]string) []string {
	var suspects []string
	sets := slowSets[host]
	for other := range strings.SplitSeq(sets[0], ",") {
		lacks := func(set string) bool { return !slices.Contains(slowSets[other], set) }
		if slices.ContainsFunc(sets, lacks) {
			continue
		}
		if len(slowSets[other]) > len(sets) {
			return nil
		}
		suspects = append(suspects, other)
	}
	return suspects
}

// faultyHosts finds the hosts whose every run alone failed or gave wrong data, while like runs on other hosts did not.
func faultyHosts(runs []*fleet.Run, by []string) []badHost {
	type likeness struct{ collective, key string }
	peersOf := func(r *fleet.Run) likeness { return likeness{r.Facts["collective"], peersKey(r, by)} }
	goodHosts := map[likeness]map[string]bool{}
	for _, r := range runs {
		if p := peersOf(r); !r.Faulty() && len(hostsOf(r)) == 1 {
			if goodHosts[p] == nil {
				goodHosts[p] = map[string]bool{}
			}
			goodHosts[p][r.Facts["host"]] = true
		}
	}
	var found []badHost
	for _, r := range runs {
		hosts := hostsOf(r)
		good := goodHosts[peersOf(r)]
		switch {
		case !r.Faulty() || r.Excused != "" || len(hosts) != 1 || len(good) == 0 || good[hosts[0]]:
		case r.Wrong != "":
			found = append(found, badHost{Hosts: hosts, Fault: "gave wrong data"})
		default:
			found = append(found, badHost{Hosts: hosts, Fault: "did not finish its run"})
		}
	}
	return found
}

// worstFirst sorts bad hosts, and keeps the worst entry of each. Among times that read the same, that of large
// messages is kept.
func worstFirst(hosts []badHost) []badHost {
	slices.SortFunc(hosts, func(a, b badHost) int {
		return cmp.Or(
			cmp.Compare(b.Fault, a.Fault),
			cmp.Compare(math.Round(10*b.Time), math.Round(10*a.Time)),
			slices.Index(bands, a.Messages)-slices.Index(bands, b.Messages),
			cmp.Compare(a.name(), b.name()),
			cmp.Compare(a.Collective, b.Collective),
		)
	})
	named := map[string]bool{}
	return slices.DeleteFunc(hosts, func(h badHost) bool {
		again := named[h.name()]
		named[h.name()] = true
		return again
	})
}

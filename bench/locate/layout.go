package locate

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"ncclbench/results"
	"ncclbench/results/lists"
)

// What a search pairs.
const (
	ByGPU  = "gpu"  // any two GPUs
	ByNode = "node" // whole hosts
	ByRail = "rail" // GPUs that have the same place in their hosts
	ByAll  = "all"  // the rails, and the GPUs within each host
)

// The media that join hosts. Within a host, the Wiring names the medium.
const (
	network      = "network"
	domainNVLink = "NVLink between hosts"
)

// Wiring is what is known of how a job's ranks are joined. Any of its functions may be nil.
type Wiring struct {
	// LocalLink names the link between two ranks of one host. Without it all are taken to be alike.
	LocalLink func(a, b results.Rank) string
	// Ceiling gives the most that the links allow an all-reduce among some ranks.
	Ceiling  func(ranks []results.Rank) results.Ceiling
	Position func(rank results.Rank) results.Position
}

// A Layout is what there is to test. Members are known by their index in Pairs.Members.
type Layout struct {
	Pairs results.Pairs
	// notes say what of the Wiring could not be used.
	notes []string

	wiring Wiring
	// ranks has each member's ranks.
	ranks [][]results.Rank
	// hosts and rails each have every member once, in order of rank.
	hosts, rails [][]int
	// isMixed says that members differ in their GPUs, so that not all pairs on one medium can be compared.
	isMixed bool
	// above has for each member the switches from its leaf upwards, all to the same height. It is nil if the
	// topology is unknown.
	above [][]string
}

// NewLayout makes members of a job's ranks. An empty by chooses what suits the job.
func NewLayout(ranks []results.Rank, by string, wiring Wiring) (*Layout, error) {
	ranks = slices.SortedFunc(slices.Values(ranks), func(a, b results.Rank) int { return a.Rank - b.Rank })
	hosts := lists.Partition(ranks, func(r results.Rank) string { return r.Host })
	if by == "" {
		by = defaultBy(len(ranks), len(hosts))
	}
	switch {
	case !slices.Contains([]string{ByGPU, ByNode, ByRail, ByAll}, by):
		return nil, fmt.Errorf("--by %q: the choices are %s, %s, %s and %s", by, ByGPU, ByNode, ByRail, ByAll)
	case len(ranks) < 2:
		return nil, errors.New("locate tests pairs, so it needs at least two ranks\n" +
			"use -g or --procs, or start it with mpirun or srun")
	case (by == ByNode || by == ByRail) && len(hosts) < 2:
		return nil, fmt.Errorf("--by %s needs at least two hosts, but every rank is on %s\n"+
			"use --by gpu, or start it on several hosts", by, ranks[0].Host)
	}
	l := &Layout{Pairs: results.Pairs{By: by}, wiring: wiring, ranks: hosts}
	if by != ByNode {
		l.ranks = slices.Collect(slices.Chunk(ranks, 1))
	}
	l.listMembers()
	l.readPositions()
	return l, nil
}

func defaultBy(ranks, hosts int) string {
	switch {
	case hosts <= 2:
		return ByGPU // with one pair on each rail, nothing would tell its two NICs apart
	case ranks == hosts:
		return ByNode
	}
	return ByAll
}

func (l *Layout) listMembers() {
	// A rail is a place among the host's ranks. The device's number would be 0 everywhere when each rank can see only
	// its own GPU.
	nextRail := map[string]int{}
	var all []int
	for m, ranks := range l.ranks {
		first := ranks[0]
		member := results.Member{Name: first.Host, Host: first.Host, Rail: nextRail[first.Host]}
		nextRail[first.Host]++
		if l.Pairs.By != ByNode {
			member.Name = fmt.Sprintf("rank %d (%s, GPU %d)", first.Rank, first.Host, first.Device)
		}
		for _, r := range ranks {
			member.Ranks = append(member.Ranks, r.Rank)
		}
		if l.wiring.Position != nil {
			member.Position = l.positionOf(ranks)
		}
		l.Pairs.Members = append(l.Pairs.Members, member)
		l.isMixed = l.isMixed || len(ranks) != len(l.ranks[0]) || first.Name != l.ranks[0][0].Name
		all = append(all, m)
	}
	l.hosts = lists.Partition(all, l.host)
	l.rails = lists.Partition(all, l.rail)
}

// positionOf is that of a member's ranks. Where a whole host has a switch for each rail, they count as one, since its
// pairs cannot tell them apart.
func (l *Layout) positionOf(ranks []results.Rank) results.Position {
	position := l.wiring.Position(ranks[0])
	position.Switches = slices.Clone(position.Switches)
	for i := range position.Switches {
		var names []string
		for _, r := range ranks {
			if switches := l.wiring.Position(r).Switches; i < len(switches) {
				names = append(names, switches[i])
			}
		}
		slices.Sort(names)
		position.Switches[i] = strings.Join(slices.Compact(names), "+")
	}
	return position
}

// readPositions sets above. Where no switch is known, NVLink domains stand in for the leaves.
func (l *Layout) readPositions() {
	var placed, unplaced []int
	depth := 1
	for m, member := range l.Pairs.Members {
		depth = max(depth, len(member.Position.Switches))
		if len(member.Position.Switches) > 0 {
			placed = append(placed, m)
		} else {
			unplaced = append(unplaced, m)
		}
	}
	if len(placed) > 0 && len(unplaced) > 0 {
		l.notes = append(l.notes, "the topology is not used, because it has no switch for "+l.hostList(unplaced))
		depth = 1
	}
	above := make([][]string, len(l.Pairs.Members))
	for m, member := range l.Pairs.Members {
		switches := member.Position.Switches
		if len(unplaced) > 0 && member.Position.Domain == "" {
			return
		} else if len(unplaced) > 0 {
			switches = []string{domainName(member.Position.Domain)}
		}
		for level := range depth {
			above[m] = append(above[m], switches[max(0, len(switches)-1-level)])
		}
	}
	// One leaf for all is how a scheduler says that it knows of none.
	if slices.ContainsFunc(above, func(switches []string) bool { return switches[0] != above[0][0] }) {
		l.above = above
	}
}

func domainName(domain string) string { return "NVLink domain " + domain }

func (l *Layout) name(member int) string   { return l.Pairs.Members[member].Name }
func (l *Layout) host(member int) string   { return l.Pairs.Members[member].Host }
func (l *Layout) rail(member int) int      { return l.Pairs.Members[member].Rail }
func (l *Layout) domain(member int) string { return l.Pairs.Members[member].Position.Domain }

// hostList writes the members' hosts as Slurm does.
func (l *Layout) hostList(members []int) string { return l.Pairs.HostList(members) }

func (l *Layout) knowsSwitches() bool { return l.above != nil }

// levels counts the levels of switches, which is 0 if they are unknown.
func (l *Layout) levels() int {
	if !l.knowsSwitches() {
		return 0
	}
	return len(l.above[0])
}

// switchAt names the switch that a member has at a level, where 0 is its leaf. Above the known ones, all share one.
func (l *Layout) switchAt(member, level int) string {
	if level >= l.levels() {
		return ""
	}
	return l.above[member][level]
}

// under divides members by their switches at a level.
func (l *Layout) under(members []int, level int) [][]int {
	return lists.Partition(members, func(m int) string { return l.switchAt(m, level) })
}

// A route is the way between two members.
type route struct {
	// medium is what carries the data: "NVLink", "network". It names the GPUs too, if the members differ in them.
	medium string
	// isLocal says that the members share a host, and isNetwork that the data goes through their NICs.
	isLocal, isNetwork bool
	// height counts the levels of switches whose uplinks it takes.
	height int
}

// kind is the route's results.Pair.Kind.
func (r route) kind() string {
	switch r.height {
	case 0:
		return r.medium
	case 1:
		return r.medium + " across leaves"
	}
	return fmt.Sprintf("%s across tier %d", r.medium, r.height)
}

func (l *Layout) route(between link) route {
	a, b := between.a, between.b
	var r route
	switch {
	case l.host(a) == l.host(b):
		r = route{medium: "local", isLocal: true}
		if l.wiring.LocalLink != nil {
			r.medium = l.wiring.LocalLink(l.ranks[a][0], l.ranks[b][0])
		}
	case l.domain(a) != "" && l.domain(a) == l.domain(b):
		r.medium = domainNVLink
	default:
		r = route{medium: network, isNetwork: true}
		for l.switchAt(a, r.height) != l.switchAt(b, r.height) {
			r.height++
		}
	}
	if l.isMixed {
		first, second := l.hardware(a), l.hardware(b)
		r.medium += fmt.Sprintf(" (%s + %s)", max(first, second), min(first, second))
	}
	return r
}

// hardware describes a member's GPUs. Fewer GPUs drive fewer NICs, and older ones have slower links.
func (l *Layout) hardware(member int) string {
	ranks := l.ranks[member]
	return fmt.Sprintf("%d x %s", len(ranks), ranks[0].Name)
}

// ceiling is the most that the links allow a pair. Its rate is 0 if that is unknown.
func (l *Layout) ceiling(between link) results.Ceiling {
	if l.wiring.Ceiling == nil {
		return results.Ceiling{}
	}
	return l.wiring.Ceiling(slices.Concat(l.ranks[between.a], l.ranks[between.b]))
}

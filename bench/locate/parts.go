package locate

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ncclbench/results"
	"ncclbench/results/lists"
	"ncclbench/results/stats"
)

// This file explains the members' symptoms with the fewest parts.

// A symptom is what has been proven against a member on one medium.
type symptom struct {
	route
	// fault is what its pairs did, as "hung", and evidence with whom. Both are empty if it is slow, by loss.
	fault, evidence string
	loss            float64
}

// shortestRun is the fewest neighbouring hosts that are taken to share a switch when all are slow on the network.
const shortestRun = 3

// An explanation takes members out of the search's symptoms, a part at a time.
type explanation struct {
	*search
	// explained holds the members that a suspect accounts for.
	explained map[int]bool
}

// nameParts adds a suspect for each part that explains symptoms, the widest parts first.
func (s *search) nameParts() {
	everyone := upTo(len(s.Pairs.Members))
	if !slices.ContainsFunc(everyone, s.isBlamed) {
		return
	}
	e := explanation{search: s, explained: map[int]bool{}}
	for rail, members := range s.rails {
		if len(s.rails) > 1 && e.explains(members, e.hasOnlyBadNIC, 2) {
			e.blame(results.Suspect{Kind: results.FaultRail, Name: s.railName(rail), Members: members})
			s.failedRails[rail] = true
		}
	}
	for _, members := range lists.Partition(everyone, s.domain) {
		if domain := s.domain(members[0]); domain != "" && e.explains(members, e.isBadInDomain, 2) {
			name := fmt.Sprintf("%s (%s)", domainName(domain), s.hostList(members))
			e.blame(results.Suspect{Kind: results.FaultGroup, Name: name, Members: members})
		}
	}
	for level := s.levels() - 1; level >= 0; level-- {
		for _, members := range s.under(everyone, level) {
			e.nameSwitch(members, level)
		}
	}
	if !s.knowsSwitches() {
		e.nameRuns()
	}
	for _, members := range s.hosts {
		if len(members) > 1 && e.explains(members, s.isBlamed, 1) {
			e.blame(results.Suspect{Kind: results.FaultHost, Name: s.host(members[0]), Members: members})
		}
	}
	for _, member := range lists.Filter(everyone, func(m int) bool { return s.isBlamed(m) && !e.explained[m] }) {
		e.nameMember(member)
	}
}

// explains reports whether a part that serves some members accounts for them: most are bad, on at least so many
// hosts, and hardly any is clearly sound. A part that is slow by about the threshold gets only some of them blamed.
func (e explanation) explains(members []int, isBad func(member int) bool, fewestHosts int) bool {
	bad := lists.Filter(members, func(m int) bool { return isBad(m) && !e.explained[m] })
	if len(bad) < 2 || len(lists.Partition(bad, e.host)) < fewestHosts {
		return false
	}
	p := e.peersOf(e.symptoms[bad[0]][0].medium)
	keptUp := func(t *test) bool { return e.shortfall(t) < e.threshold/4 }
	lags := func(member int) bool { return p != nil && !slices.ContainsFunc(p.nearest[member], keptUp) }
	sound := lists.Filter(members, func(m int) bool { return !e.isBlamed(m) && !lags(m) && !e.failedRails[e.rail(m)] })
	return len(sound) <= len(members)/8 && 4*len(bad) > len(members)
}

// hasOnlyBadNIC reports whether a member is bad on the network, and nothing speaks against it within its host.
func (e explanation) hasOnlyBadNIC(member int) bool {
	isElsewhere := func(found symptom) bool { return !found.isNetwork }
	local := lists.Filter(e.testsOf[member], func(t *test) bool { return t.isLocal })
	failsLocally := len(local) > 0 && !slices.ContainsFunc(local, (*test).passed)
	return e.isBlamed(member) && !slices.ContainsFunc(e.symptoms[member], isElsewhere) && !failsLocally
}

func (e explanation) isBadInDomain(member int) bool {
	isInDomain := func(found symptom) bool { return !found.isNetwork && !found.isLocal }
	return slices.ContainsFunc(e.symptoms[member], isInDomain)
}

// nameSwitch blames a switch if all of its members are bad, or else all of those on some rails.
func (e explanation) nameSwitch(served []int, level int) {
	if level > 0 && len(e.under(served, level-1)) == 1 {
		return // the switch below it has the same members
	}
	members := served
	if !e.explains(served, e.hasOnlyBadNIC, 2) {
		isBad := func(onRail []int) bool { return e.explains(onRail, e.hasOnlyBadNIC, 2) }
		members = slices.Concat(lists.Filter(lists.Partition(served, e.rail), isBad)...)
	}
	if len(members) == 0 {
		return
	}
	name := e.switchAt(served[0], level)
	suspect := results.Suspect{Kind: results.FaultLeaf, Switch: name, Members: members}
	suspect.Name = fmt.Sprintf("%s%s (%s)", name, e.onRails(members, served), e.hostList(members))
	failsOnlyAbove := func(m int) bool {
		return e.isBlamed(m) && e.symptoms[m][0].fault != "" && e.passedBelow(m, level)
	}
	if slices.ContainsFunc(members, failsOnlyAbove) {
		suspect.Kind = results.FaultUplinks
		suspect.Name = "the uplinks of " + suspect.Name
	}
	e.blame(suspect)
}

// passedBelow reports whether a member has passed a test that went no higher than its switch at a level.
func (s *search) passedBelow(member, level int) bool {
	return slices.ContainsFunc(s.testsOf[member], func(t *test) bool {
		return t.isNetwork && t.height <= level && t.passed()
	})
}

// nameRuns blames the runs of neighbouring hosts that are bad on all rails, and then those that are bad on one.
func (e explanation) nameRuns() {
	e.blameRuns(e.hosts, func(host []int) bool {
		return e.explains(host, e.hasOnlyBadNIC, 1) || len(host) == 1 && e.hasOnlyBadNIC(host[0])
	})
	for _, rail := range e.rails {
		e.blameRuns(slices.Collect(slices.Chunk(rail, 1)), func(nic []int) bool { return e.hasOnlyBadNIC(nic[0]) })
	}
}

// blameRuns blames each long run of bad ones among some sets of members, which are each of one host.
func (e explanation) blameRuns(sets [][]int, isBad func(members []int) bool) {
	for first := 0; first < len(sets); first++ {
		end := first
		for end < len(sets) && isBad(sets[end]) && !e.explained[sets[end][0]] {
			end++
		}
		if end-first >= shortestRun {
			members := slices.Concat(sets[first:end]...)
			name := e.hostList(members) + e.onRails(members, e.partnersOf(members[0], route{isLocal: true}))
			e.blame(results.Suspect{Kind: results.FaultGroup, Name: name, Members: members})
		}
		first = end
	}
}

// onRails gives " on rail 3" for members that are on only some of the sound rails that a part serves.
func (s *search) onRails(members, served []int) string {
	var rails []string
	for _, onRail := range lists.Partition(members, s.rail) {
		rails = append(rails, strconv.Itoa(s.rail(onRail[0])))
	}
	isLeftOut := func(m int) bool {
		return !s.failedRails[s.rail(m)] && !slices.Contains(rails, strconv.Itoa(s.rail(m)))
	}
	switch {
	case !slices.ContainsFunc(served, isLeftOut):
		return ""
	case len(rails) == 1:
		return " on rail " + rails[0]
	}
	return " on rails " + strings.Join(rails, ", ")
}

// blame adds a suspect that several members share, with their symptoms as its reason.
func (e explanation) blame(suspect results.Suspect) {
	var symptoms []symptom
	for _, member := range suspect.Members {
		// A switch does not explain a GPU that is also bad within its host.
		if suspect.Kind == results.FaultHost || e.hasOnlyBadNIC(member) || e.isBadInDomain(member) {
			symptoms = append(symptoms, e.symptoms[member]...)
			e.explained[member] = true
		}
	}
	var reasons []string
	for _, alike := range lists.Partition(symptoms, func(found symptom) string { return found.medium }) {
		var losses []float64
		for _, found := range alike {
			losses = append(losses, found.loss)
		}
		typical := symptom{route: alike[0].route, fault: alike[0].fault, loss: stats.Median(losses)}
		if typical.fault == "" {
			typical.loss = max(typical.loss, e.threshold)
		}
		reasons = append(reasons, e.describe(typical))
	}
	suspect.Reason = strings.Join(reasons, ", and ")
	e.blameShared(suspect)
}

func (e explanation) nameMember(member int) {
	suspect := results.Suspect{Members: []int{member}, Blame: results.BlameMember, Kind: results.FaultGPU}
	var reasons []string
	for _, found := range e.symptoms[member] {
		reasons = append(reasons, e.describe(found))
	}
	suspect.Reason = strings.Join(reasons, ", and ")
	switch {
	case e.Pairs.By == ByNode:
		suspect.Kind = results.FaultHost
	case e.hasOnlyBadNIC(member):
		suspect.Kind = results.FaultNIC
		if slices.ContainsFunc(e.testsOf[member], func(t *test) bool { return t.isLocal }) {
			suspect.Reason += ", though sound within its host: look at its NIC"
		}
	}
	e.Suspects = append(e.Suspects, suspect)
}

func (s *search) describe(found symptom) string {
	if found.fault != "" {
		return found.fault + s.over(found.medium) + found.evidence
	}
	return percentLost(found.loss) + " below its peers" + s.over(found.medium)
}

package locate

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"ncclbench/results"
	"ncclbench/results/lists"
)

// The speeds of the model's links, in GB/s.
const (
	nicSpeed    = 48
	nvlinkSpeed = 300
)

// What the search is told of a model's switches.
type knowledge string

const (
	toldNothing knowledge = "no topology"
	toldHosts   knowledge = "a leaf for each host" // as by Slurm
	toldNICs    knowledge = "a leaf for each NIC"  // as by ibnetdiscover
)

// A model is a simulated cluster. Its pairs share uplinks fairly, and get no more than their slowest part allows.
type model struct {
	hosts, rails int
	// leafOf gives each host's leaf. With railLeaves that stands for one switch on each rail.
	leafOf     func(host int) int
	railLeaves bool
	// leafSize is how many hosts a leaf was built for, and oversubscription how many times too few its uplinks are.
	leafSize         int
	oversubscription float64
	// crossingCost is the share of its speed that a pair loses across leaves.
	crossingCost float64
	// overlap says that pairs which are not Loaded run at the same moment too.
	overlap bool
	// domainSize is the hosts in an NVLink domain, or 0.
	domainSize int
	noise      float64
	told       knowledge
	faults     []planted
}

// A planted fault costs a share of the speed, or gives an outcome. It has those of host, rail and leaf that it needs.
type planted struct {
	kind             results.FaultKind
	host, rail, leaf int
	// partner is the host at the other end of a link.
	partner int
	loss    float64
	outcome string
	// slowsLonePairs says of uplinks that they are slower for every pair, and not only fewer.
	slowsLonePairs bool
}

// plainModel is a healthy cluster that is not oversubscribed, whose leaves hold neighbouring hosts.
func plainModel(hosts, rails, leafSize int, told knowledge) *model {
	return &model{
		hosts: hosts, rails: rails, leafSize: leafSize, leafOf: func(host int) int { return host / leafSize },
		oversubscription: 1, noise: 0.03, told: told, railLeaves: told == toldNICs,
	}
}

// drawModel draws one of the designs that clusters have.
func drawModel(random *rand.Rand, hosts, rails, leafSize int, told knowledge) *model {
	m := plainModel(hosts, rails, leafSize, told)
	m.railLeaves = told == toldNICs || random.IntN(2) == 0
	m.oversubscription = min([]float64{1, 2, 4}[random.IntN(3)], float64(leafSize)) // a leaf has at least one uplink
	m.crossingCost = []float64{0, 0.15}[random.IntN(2)]
	m.overlap = random.IntN(2) == 0
	return m
}

// plant adds faults that are 30% to 90% slower, each on a rail and under a leaf of its own.
func (m *model) plant(random *rand.Rand, kinds ...results.FaultKind) {
	rails := random.Perm(m.rails)
	leaves := random.Perm(m.hosts / m.leafSize)
	for i, kind := range kinds {
		loss := 0.3
		if random.IntN(2) == 0 {
			loss += 0.6 * random.Float64()
		}
		host := leaves[i]*m.leafSize + random.IntN(m.leafSize)
		m.faults = append(m.faults, planted{
			kind: kind, host: host, rail: rails[i], leaf: leaves[i], loss: loss,
			partner: (host + 1 + random.IntN(m.hosts-1)) % m.hosts, slowsLonePairs: random.IntN(2) == 0,
		})
	}
}

// serves reports whether a planted part serves a rank.
func (m *model) serves(f planted, rank int) bool {
	host, rail := rank/m.rails, rank%m.rails
	switch f.kind {
	case results.FaultGPU, results.FaultNIC:
		return host == f.host && rail == f.rail
	case results.FaultHost:
		return host == f.host
	case results.FaultRail:
		return rail == f.rail
	case results.FaultLink:
		return rail == f.rail && (host == f.host || host == f.partner)
	}
	return m.leafOf(host) == f.leaf && (!m.railLeaves || rail == f.rail)
}

// leafSwitch numbers the switch that a rank is plugged into.
func (m *model) leafSwitch(rank int) int {
	number := m.leafOf(rank/m.rails) * m.rails
	if m.railLeaves {
		number += rank % m.rails
	}
	return number
}

func (m *model) position(r results.Rank) (p results.Position) {
	host := r.Rank / m.rails
	switch m.told {
	case toldHosts:
		p.Switches = []string{"spine", fmt.Sprint("leaf", m.leafOf(host))}
	case toldNICs:
		p.Switches = []string{"spine", fmt.Sprint("leaf", m.leafOf(host), "r", r.Rank%m.rails)}
	}
	if m.domainSize > 0 {
		p.Domain = fmt.Sprint(host / m.domainSize)
	}
	return p
}

// A flow is one pair of a round.
type flow struct {
	// limit is its speed if it had the uplinks to itself, and uplinks has the leaves that it leaves.
	limit   float64
	uplinks []int
	outcome string
}

func (m *model) flow(a, b int) flow {
	hostA, hostB := a/m.rails, b/m.rails
	usesNVLink := hostA == hostB || m.domainSize > 0 && hostA/m.domainSize == hostB/m.domainSize
	f := flow{limit: nicSpeed, outcome: results.PairOK}
	if usesNVLink {
		f.limit = nvlinkSpeed
	} else if m.leafSwitch(a) != m.leafSwitch(b) {
		f.limit *= 1 - m.crossingCost
		f.uplinks = []int{m.leafSwitch(a), m.leafSwitch(b)}
	}
	full := f.limit
	for _, fault := range m.faults {
		hits := m.serves(fault, a) || m.serves(fault, b)
		switch fault.kind {
		case results.FaultNIC, results.FaultRail, results.FaultLeaf:
			hits = hits && !usesNVLink
		case results.FaultUplinks:
			hits = hits && f.uplinks != nil && (fault.slowsLonePairs || fault.outcome != "")
		case results.FaultLink:
			hits = m.serves(fault, a) && m.serves(fault, b)
		}
		if hits && fault.outcome != "" {
			f.outcome = fault.outcome
		} else if hits {
			f.limit = min(f.limit, full*(1-fault.loss))
		}
	}
	return f
}

// capacity is what a leaf's uplinks carry.
func (m *model) capacity(leafSwitch int) float64 {
	capacity := float64(m.leafSize) * nicSpeed * (1 - m.crossingCost) / m.oversubscription
	if !m.railLeaves {
		capacity *= float64(m.rails)
	}
	for _, f := range m.faults {
		if f.kind == results.FaultUplinks && leafSwitch == m.leafSwitch(f.host*m.rails+f.rail) {
			capacity *= 1 - f.loss
		}
	}
	return capacity
}

// share gives the flows their max-min fair speeds, by raising all together until a limit or an uplink stops each.
func (m *model) share(flows []flow) []float64 {
	speeds := make([]float64, len(flows))
	left, users := make([]float64, m.hosts*m.rails), make([]float64, m.hosts*m.rails)
	var rising []int
	for i, f := range flows {
		rising = append(rising, i)
		for _, u := range f.uplinks {
			left[u] = m.capacity(u)
			users[u]++
		}
	}
	for len(rising) > 0 {
		level := math.Inf(1)
		for _, i := range rising {
			speeds[i] = flows[i].limit
			for _, u := range flows[i].uplinks {
				speeds[i] = min(speeds[i], left[u]/users[u])
			}
			level = min(level, speeds[i])
		}
		rising = slices.DeleteFunc(rising, func(i int) bool {
			isStopped := speeds[i] <= level*1.001
			for _, u := range flows[i].uplinks {
				if isStopped {
					left[u] -= speeds[i]
					users[u]--
				}
			}
			return isStopped
		})
	}
	return speeds
}

// search runs a search on the model.
func (m *model) search(t testing.TB, random *rand.Rand, options Options) record {
	t.Helper()
	layout, err := NewLayout(ranksOn(m.hosts, m.rails), options.By, Wiring{Position: m.position})
	if err != nil {
		t.Fatal(err)
	}
	return simulateRounds(t, layout, options, func(round []results.Pair) []Result {
		flows := make([]flow, len(round))
		for i, pair := range round {
			flows[i] = m.flow(pair.A, pair.B)
			if !pair.Loaded && !m.overlap {
				flows[i].uplinks = nil
			}
		}
		got := make([]Result, len(round))
		for i, speed := range m.share(flows) {
			got[i] = Result{flows[i].outcome, speed * math.Exp(m.noise*random.NormFloat64())}
		}
		return got
	})
}

// wanted lists the planted faults as exactly does, and gives the hosts that must be excluded.
func (m *model) wanted() (faults, exclude string) {
	var suspects []results.Suspect
	plan := results.Pairs{}
	var excluded []int
	for _, r := range ranksOn(m.hosts, m.rails) {
		plan.Members = append(plan.Members, results.Member{Host: r.Host})
	}
	for _, f := range m.faults {
		ranks := lists.Filter(upTo(m.hosts*m.rails), func(rank int) bool { return m.serves(f, rank) })
		suspects = append(suspects, results.Suspect{Kind: f.kind, Members: ranks})
		if f.kind != results.FaultRail && f.kind != results.FaultLink {
			excluded = append(excluded, ranks...)
		}
	}
	return exactly(suspects), plan.HostList(excluded)
}

// exactly lists the kinds and members of some suspects, in any order.
func exactly(suspects []results.Suspect) string {
	var lines []string
	for _, suspect := range suspects {
		lines = append(lines, fmt.Sprint(suspect.Kind, suspect.Members))
	}
	slices.Sort(lines)
	return strings.Join(lines, "; ")
}

// isRight reports whether a search named exactly the planted faults. Where it was not told the switches, it must
// exclude the same hosts, and name the same rails.
func (m *model) isRight(got record) bool {
	faults, exclude := m.wanted()
	hosts, _ := Exclude(got.run())
	if m.told != toldNothing {
		return exactly(got.Suspects) == faults && hosts == exclude
	}
	isRail := func(suspect results.Suspect) bool { return suspect.Kind == results.FaultRail }
	rails := lists.Filter(got.Suspects, isRail)
	return hosts == exclude && len(rails) == strings.Count(faults, "rail") &&
		!slices.ContainsFunc(rails, func(rail results.Suspect) bool {
			return !strings.Contains(faults, exactly([]results.Suspect{rail}))
		})
}

package locate

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"ncclbench/results"
	"ncclbench/results/lists"
)

func seeded(seed int) *rand.Rand { return rand.New(rand.NewPCG(4, uint64(seed))) }

// with changes a model.
func (m *model) with(change func(*model)) *model {
	change(m)
	return m
}

func (m *model) withFaults(faults ...planted) *model {
	m.faults = faults
	return m
}

// findings has the lines of a search for its suspects and for what it has not judged.
func (r record) findings() []string {
	isFinding := func(line string) bool {
		return strings.HasPrefix(line, "suspect") || strings.HasPrefix(line, "not judged")
	}
	return lists.Filter(strings.Split(r.String(), "\n"), isFinding)
}

func TestFabrics(t *testing.T) {
	const hung = results.PairHung
	uplinks := func(leaf, leafSize int, loss float64) planted {
		return planted{kind: results.FaultUplinks, leaf: leaf, host: leaf * leafSize, loss: loss}
	}
	slowUplinks := func(leaf, leafSize int, loss float64) planted {
		fault := uplinks(leaf, leafSize, loss)
		fault.slowsLonePairs = true
		return fault
	}
	nic := func(host, rail int, loss float64) planted {
		return planted{kind: results.FaultNIC, host: host, rail: rail, loss: loss}
	}
	gpu := func(rail int) planted { return planted{kind: results.FaultGPU, rail: rail, loss: 0.3} }
	costly := func(m *model) { m.crossingCost = 0.15 }
	oversubscribed := func(m *model) { m.oversubscription = 2 }
	// A job that holds 32, 32, 32, 8, 3 and 1 hosts of its leaves.
	scattered := func(m *model) {
		m.oversubscription = 2
		m.leafOf = func(host int) int { return min(host/32, 3) + min(host/104, 1) + min(host/107, 1) }
	}
	inDomains := func(m *model) { m.domainSize = 4 }
	for name, test := range map[string]struct {
		model *model
		// lines has the start of each finding.
		lines   []string
		exclude string
	}{
		"a slow uplink of three": {plainModel(12, 1, 4, toldHosts).withFaults(slowUplinks(2, 4, 0.9)),
			[]string{"suspect: the uplinks of leaf2 (node[08-11]): "}, "node[08-11]"},
		"lost uplinks of three": {plainModel(12, 4, 4, toldHosts).withFaults(uplinks(1, 4, 0.5)),
			[]string{"suspect: the uplinks of leaf1 (node[04-07]): "}, "node[04-07]"},
		"a slow uplink, unknown": {plainModel(12, 1, 4, toldNothing).withFaults(slowUplinks(1, 4, 0.9)),
			[]string{"suspect: node[04-07]: fast among themselves"}, "node[04-07]"},
		"a leaf of scattered ranks": {plainModel(16, 1, 4, toldNothing).withFaults(slowUplinks(0, 4, 0.9)).
			with(func(m *model) { m.leafOf = func(host int) int { return host % 4 } }),
			[]string{"suspect: node[00,04,08,12]: fast among themselves"}, "node[00,04,08,12]"},
		"a mild split, unknown": {plainModel(12, 1, 4, toldNothing).withFaults(slowUplinks(2, 4, 0.3)),
			[]string{"not judged: node[08-11]: they are fast among themselves"}, ""},
		"two equal groups": {plainModel(64, 1, 32, toldNothing).withFaults(slowUplinks(1, 32, 0.7)),
			[]string{"not judged: node["}, ""},
		"two leaves, oversubscribed": {plainModel(8, 1, 4, toldHosts).with(oversubscribed),
			[]string{"not judged: the uplinks of leaf0 and leaf1: under load"}, ""},
		"two leaves, one slow uplink": {plainModel(8, 1, 4, toldHosts).withFaults(slowUplinks(1, 4, 0.9)),
			[]string{"suspect: the uplinks of leaf0 and leaf1: even a lone pair"}, ""},
		"two slow uplinks of three": {plainModel(12, 1, 4, toldNothing).
			withFaults(slowUplinks(1, 4, 0.9), slowUplinks(2, 4, 0.9)), []string{"not judged: the links over network"}, ""},
		"two healthy leaves":        {plainModel(8, 2, 4, toldHosts), nil, ""},
		"leaves that cost, unknown": {plainModel(256, 1, 32, toldNothing).with(costly), nil, ""},
		"small leaves that cost":    {plainModel(16, 1, 4, toldNothing).with(costly), nil, ""},
		"uneven leaves":             {plainModel(108, 2, 32, toldHosts).with(scattered), nil, ""},
		"lost uplinks, uneven leaves": {plainModel(108, 2, 32, toldHosts).with(scattered).withFaults(uplinks(2, 32, 0.5)),
			[]string{"suspect: the uplinks of leaf2 (node[64-95])"}, "node[64-95]"},
		"a NIC alone on its leaf": {plainModel(108, 2, 32, toldHosts).with(scattered).withFaults(nic(107, 1, 0.4)),
			[]string{"suspect: rank 215 (node107, GPU 1)"}, "node107"},
		"most uplinks lost": {plainModel(64, 1, 8, toldHosts).withFaults(
			uplinks(0, 8, .5), uplinks(1, 8, .5), uplinks(2, 8, .5), uplinks(3, 8, .5), uplinks(4, 8, .5)),
			[]string{"suspect: the uplinks of leaf0", "suspect: the uplinks of leaf1", "suspect: the uplinks of leaf2",
				"suspect: the uplinks of leaf3", "suspect: the uplinks of leaf4"}, "node[00-39]"},
		"five bad GPUs of eight": {plainModel(1, 8, 1, toldNothing).withFaults(gpu(0), gpu(2), gpu(3), gpu(5), gpu(7)),
			[]string{"suspect: rank 0", "suspect: rank 2", "suspect: rank 3", "suspect: rank 5", "suspect: rank 7"}, "node00"},
		"a slow rail": {plainModel(4, 4, 4, toldNothing).withFaults(planted{kind: results.FaultRail, rail: 2, loss: 0.5}),
			[]string{"suspect: rail 2 (node[00-03]): "}, ""},
		"a slow rail of two hosts": {plainModel(2, 4, 2, toldNothing).
			withFaults(planted{kind: results.FaultRail, rail: 2, loss: 0.5}),
			[]string{"suspect: rail 2 (node[00-01]): ", "not judged: the speed over network"}, ""},
		"a bad NIC on a slow rail": {plainModel(32, 4, 8, toldHosts).
			withFaults(planted{kind: results.FaultRail, rail: 2, loss: 0.3}, nic(5, 2, 0.6)),
			[]string{"suspect: rail 2", "suspect: rank 22 (node05, GPU 2)"}, "node05"},
		"a rail just over the threshold": {plainModel(64, 4, 8, toldHosts).
			withFaults(planted{kind: results.FaultRail, rail: 1, loss: 0.14}), []string{"suspect: rail 1"}, ""},
		"one rail's leaf, by Slurm": {plainModel(32, 4, 8, toldHosts).with(func(m *model) { m.railLeaves = true }).
			withFaults(planted{kind: results.FaultLeaf, leaf: 1, rail: 3, loss: 0.5}),
			[]string{"suspect: leaf1 on rail 3 (node[08-15]): "}, "node[08-15]"},
		"a dead rail": {plainModel(32, 4, 8, toldHosts).withFaults(planted{kind: results.FaultRail, rail: 1, outcome: hung}),
			[]string{"suspect: rail 1 (node[00-31]): hung"}, ""},
		"a dead host": {plainModel(32, 4, 8, toldHosts).withFaults(planted{kind: results.FaultHost, host: 9, outcome: hung}),
			[]string{"suspect: node09: hung"}, "node09"},
		"a dead leaf": {plainModel(32, 4, 8, toldHosts).withFaults(planted{kind: results.FaultLeaf, leaf: 1, outcome: hung}),
			[]string{"suspect: leaf1 (node[08-15]): hung"}, "node[08-15]"},
		"a dead leaf, unknown": {plainModel(64, 2, 16, toldNothing).
			withFaults(planted{kind: results.FaultLeaf, leaf: 1, outcome: hung}),
			[]string{"suspect: node[16-31]: hung"}, "node[16-31]"},
		"dead uplinks": {plainModel(32, 4, 8, toldHosts).withFaults(planted{kind: results.FaultUplinks, leaf: 1, outcome: hung}),
			[]string{"suspect: the uplinks of leaf1 (node[08-15]): hung"}, "node[08-15]"},
		"healthy domains": {plainModel(32, 4, 8, toldHosts).with(inDomains).with(oversubscribed), nil, ""},
		"a NIC in a domain": {plainModel(32, 4, 8, toldHosts).with(inDomains).withFaults(nic(9, 1, 0.4)),
			[]string{"suspect: rank 37 (node09, GPU 1)"}, "node09"},
		"healthy domains, no switches": {plainModel(32, 4, 4, toldNothing).with(inDomains).with(oversubscribed), nil, ""},
		"a NIC in a domain, no switches": {plainModel(32, 4, 4, toldNothing).with(inDomains).withFaults(nic(9, 1, 0.4)),
			[]string{"suspect: rank 37 (node09, GPU 1)"}, "node09"},
		"noise": {plainModel(24, 1, 24, toldNothing).with(func(m *model) { m.noise = 0.4 }),
			[]string{"not judged: the speed over network: tests vary"}, ""},
	} {
		for seed := range *scale {
			got := test.model.search(t, seeded(seed), Options{})
			lines := got.findings()
			isRight := len(lines) == len(test.lines)
			for i := 0; isRight && i < len(lines); i++ {
				isRight = strings.HasPrefix(lines[i], test.lines[i])
			}
			if exclude, _ := Exclude(got.run()); !isRight || exclude != test.exclude {
				t.Errorf("%s, seed %d: excluded %q after\n%v", name, seed, exclude, got)
			}
		}
	}
}

func TestBisectionAndOversubscription(t *testing.T) {
	for _, told := range []knowledge{toldNothing, toldHosts} {
		m := plainModel(128, 2, 16, told).with(func(m *model) { m.oversubscription = 2 })
		got := m.search(t, seeded(0), Options{}).Coverage
		const bisection = 64 * 2 * nicSpeed / 2
		if math.Abs(got.Oversubscription/2-1) > 0.05 || math.Abs(got.Bisection/bisection-1) > 0.05 {
			t.Errorf("%s: %+v", told, got)
		}
	}
}

// The uplinks of a pod of leaves are judged as a leaf's are.
func TestThreeTiers(t *testing.T) {
	position := func(r results.Rank) results.Position {
		return results.Position{Switches: []string{"core", "pod" + string(rune('A'+r.Rank/16)), "leaf" + string(rune('a'+r.Rank/4))}}
	}
	layout, err := NewLayout(ranksOn(64, 1), "", Wiring{Position: position})
	if err != nil {
		t.Fatal(err)
	}
	got := simulate(t, layout, Options{}, func(p results.Pair, _ int) Result {
		switch {
		case p.A/16 == p.B/16:
			return Result{results.PairOK, 40}
		case p.A/16 == 2 || p.B/16 == 2:
			return Result{results.PairOK, 20}
		}
		return Result{results.PairOK, 30}
	})
	if lines := got.findings(); len(lines) != 1 || !strings.HasPrefix(lines[0], "suspect: the uplinks of podC (node[32-47]): 33%") {
		t.Errorf("got %v", got)
	}
}

func TestCeiling(t *testing.T) {
	const infiniBand, tcp = "the network (1 x 400 Gb/s InfiniBand)", "the network (1 x 400 Gb/s TCP)"
	for _, test := range []struct {
		hosts int
		link  string
		busBW float64
		want  string
	}{
		{2, infiniBand, 45, ""},
		{2, "", 45, "not judged: the speed over network: every pair includes node[00-01]"},
		{2, tcp, 12, "not judged"},
		{8, tcp, 12, ""},
		{8, infiniBand, 24, "suspect: the links over network: a typical pair reaches 24.00 GB/s, 48% of the 50.00 GB/s"},
	} {
		var wiring Wiring
		if test.link != "" {
			wiring.Ceiling = func([]results.Rank) results.Ceiling { return results.Ceiling{BusBW: 50, Link: test.link} }
		}
		layout, err := NewLayout(ranksOn(test.hosts, 1), "", wiring)
		if err != nil {
			t.Fatal(err)
		}
		got := simulate(t, layout, Options{}, func(results.Pair, int) Result { return Result{results.PairOK, test.busBW} })
		if lines := strings.Join(got.findings(), "\n"); !strings.HasPrefix(lines, test.want) || (lines == "") != (test.want == "") {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}

func TestAFailureOnlyUnderLoadIsNoPass(t *testing.T) {
	got := simulate(t, layoutOf(t, 8, 1, "", nil), Options{}, func(p results.Pair, _ int) Result {
		if p.Loaded {
			return Result{Outcome: results.PairHung}
		}
		return Result{results.PairOK, 40}
	})
	if !strings.Contains(got.String(), "not judged: the network under load") {
		t.Errorf("got %v", got)
	}
}

func TestATopologyThatLacksAHostIsNotUsed(t *testing.T) {
	m := plainModel(12, 1, 4, toldHosts)
	layout, err := NewLayout(ranksOn(12, 1), "", Wiring{Position: func(r results.Rank) results.Position {
		if r.Rank == 5 {
			return results.Position{}
		}
		return m.position(r)
	}})
	if err != nil || layout.knowsSwitches() || !strings.Contains(strings.Join(layout.notes, ""), "no switch for node05") {
		t.Errorf("got %q and %v", layout.notes, err)
	}
}

func TestAWholeHostIsOnTheLeavesOfAllItsRails(t *testing.T) {
	layout, err := NewLayout(ranksOn(8, 2), ByNode, Wiring{Position: plainModel(8, 2, 4, toldNICs).position})
	if err != nil || layout.switchAt(5, 0) != "leaf1r0+leaf1r1" || layout.switchAt(5, 1) != "spine" {
		t.Errorf("got %+v and %v", layout.Pairs.Members[5], err)
	}
}

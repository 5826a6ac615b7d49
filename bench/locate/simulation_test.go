package locate

import (
	"flag"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"ncclbench/results"
)

var scale = flag.Int("scale", 1, "multiplies the number of simulated searches")
var seed = flag.Uint64("seed", 1, "chooses the simulated clusters")

// cluster measures 40 GB/s with 3% noise, and 20% less where isSlow says.
func cluster(random *rand.Rand, isSlow func(results.Pair) bool) func(results.Pair, int) Result {
	return func(p results.Pair, _ int) Result {
		bandwidth := 40 * (1 + 0.03*random.NormFloat64())
		if isSlow(p) {
			bandwidth *= 0.8
		}
		return Result{results.PairOK, bandwidth}
	}
}

// parts are the kinds of fault that a large search must name.
var parts = []results.FaultKind{
	results.FaultGPU, results.FaultNIC, results.FaultHost, results.FaultRail, results.FaultLeaf, results.FaultUplinks,
}

// A tally counts the searches of one sort.
type tally struct {
	right, suspected, clear int
	rounds                  []int
}

// runTrials searches some clusters of 8 rails, each of a design of its own and with the faults that kindsOf gives it.
func runTrials(t *testing.T, trials, hosts, leafSize int, told knowledge, kindsOf func(trial int) []results.FaultKind) (n tally) {
	for trial := range trials {
		name, _, _ := strings.Cut(t.Name(), "/")
		identity := crc32.ChecksumIEEE(fmt.Append(nil, name, told, kindsOf(trial), trial))
		random := rand.New(rand.NewPCG(*seed, uint64(identity)))
		m := drawModel(random, hosts, 8, leafSize, told)
		m.plant(random, kindsOf(trial)...)
		got := m.search(t, random, Options{})
		n.rounds = append(n.rounds, got.rounds)
		if got.Suspects != nil {
			n.suspected++
		}
		if got.isClear() {
			n.clear++
		}
		if m.isRight(got) && (m.faults != nil || got.Suspects == nil) {
			n.right++
		} else {
			t.Logf("wrong on %+v:\n%v", m, got)
		}
	}
	slices.Sort(n.rounds)
	return n
}

// TestThousandHosts gives the manual's error rates. It takes minutes, so it runs only with -scale.
func TestThousandHosts(t *testing.T) {
	if *scale == 1 {
		t.Skip("it takes minutes: ask for it with -scale 10")
	}
	checkRates(t, 1024, 32, 6**scale)
}

func TestTwelveLeaves(t *testing.T) { checkRates(t, 96, 8, 3**scale) }

// checkRates runs so many trials of each sort.
func checkRates(t *testing.T, hosts, leafSize, trials int) {
	for _, told := range []knowledge{toldNICs, toldHosts, toldNothing} {
		t.Run(string(told), func(t *testing.T) { checkRatesIfTold(t, told, hosts, leafSize, trials) })
	}
}

func checkRatesIfTold(t *testing.T, told knowledge, hosts, leafSize, trials int) {
	leastShare := 0.95
	if told == toldNothing {
		leastShare = 0.90
	}
	for _, sort := range []struct {
		name       string
		leastShare float64
		trials     int
		kindsOf    func(trial int) []results.FaultKind
	}{
		{"healthy", 0.99, 2 * trials, func(int) []results.FaultKind { return nil }},
		{"one fault", leastShare, 2 * trials, func(i int) []results.FaultKind { return parts[i%6 : i%6+1] }},
		{"two faults", leastShare, 3 * trials, func(i int) []results.FaultKind {
			return []results.FaultKind{parts[i%6], parts[i/6%6]}
		}},
	} {
		n := runTrials(t, sort.trials, hosts, leafSize, told, sort.kindsOf)
		most := slices.Max(n.rounds)
		t.Logf("%s, %s: %d of %d right, %d with a suspect, %d passed; rounds: median %d, most %d",
			told, sort.name, n.right, sort.trials, n.suspected, n.clear, n.rounds[sort.trials/2], most)
		if float64(n.right) < sort.leastShare*float64(sort.trials) || most > 30 {
			t.Errorf("%s, %s: too few were right, or they took too many rounds", told, sort.name)
		}
	}
}

func TestOneBadLink(t *testing.T) {
	for nodes, trials := range map[int]int{48: 30 * *scale} {
		l, right := layoutOf(t, nodes, 1, "", nil), 0
		for seed := range trials {
			random := rand.New(rand.NewPCG(2, uint64(seed)))
			ends := random.Perm(nodes)
			bad := between(ends[0], ends[1])
			got := simulate(t, l, Options{Exhaustive: true}, cluster(random, func(p results.Pair) bool { return link{p.A, p.B} == bad }))
			if got.verdicts() == fmt.Sprint("link ", bad.ends()) {
				right++
			}
		}
		t.Logf("%d nodes: %d of %d right", nodes, right, trials)
		if right*100 < trials*99 {
			t.Error("too few were right")
		}
	}
}

// Six processes on a busy machine: pairs that run at once slow each other, and the rest is luck.
func TestNoisyMachine(t *testing.T) {
	l, trials := layoutOf(t, 1, 6, "", nil), 200**scale
	for name, noise := range map[string]func(random *rand.Rand) func() float64{
		"wide": func(random *rand.Rand) func() float64 {
			return func() float64 { return math.Exp(0.3 * random.NormFloat64()) }
		},
		"two speeds": func(random *rand.Rand) func() float64 {
			return func() float64 { return float64(1+random.IntN(2)) * (1 + 0.02*random.NormFloat64()) }
		},
		"bursts of load": func(random *rand.Rand) func() float64 {
			load := 1.0
			return func() float64 {
				if random.IntN(6) == 0 {
					load = 1 + 2*random.Float64()
				}
				return math.Exp(0.15*random.NormFloat64()) / load
			}
		},
	} {
		for slowdown, want := range map[float64]string{1: "", 4: "member [2]"} {
			right, retests := 0, 0
			for seed := range trials {
				luck := noise(rand.New(rand.NewPCG(3, uint64(seed))))
				got := simulate(t, l, Options{}, func(p results.Pair, atOnce int) Result {
					bandwidth := luck() / float64(atOnce)
					if p.A == 2 || p.B == 2 {
						bandwidth /= slowdown
					}
					return Result{results.PairOK, bandwidth}
				})
				if retests += got.retests; got.verdicts() == want {
					right++
				} else {
					t.Log(got)
				}
			}
			t.Logf("%s, rank 2 slowed %g times: %d of %d right, with %d retests on average", name, slowdown, right, trials, retests/trials)
			if right*1000 < trials*995 {
				t.Error("too few were right")
			}
		}
	}
}

// A slow host's GPUs are retested three times over the network and three times with each other, a round each time.
// The links within other hosts that only looked slow share those rounds.
func TestASlowHostTakesSixRoundsOfRetests(t *testing.T) {
	const screening, retests = 14, 6
	n := runTrials(t, 5, 96, 8, toldNothing, func(int) []results.FaultKind { return []results.FaultKind{results.FaultHost} })
	if median := n.rounds[len(n.rounds)/2]; n.right != len(n.rounds) || median > screening+retests {
		t.Errorf("%d were right, in %v rounds", n.right, n.rounds)
	}
}

package burn

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"ncclbench/bench"
	"ncclbench/bench/backend"
	"ncclbench/bench/elem"
	"ncclbench/results"
)

// A seed that a user has noted must give the same bursts again, so the order of the random draws in this file matters.

const (
	// mostInBurst bounds a burst's operations.
	mostInBurst = 8
	// From largeBytes on, seven steps in eight take NCCL's own choice of algorithm, and seven operations in eight are
	// aligned. The others are so much slower there that they would take most of the time from what jobs really run.
	largeBytes = 8 << 20
	// One burst in graphEvery is a CUDA graph, for which the queue must run empty.
	graphEvery = 32
	// A flaky rank corrupts an operation of one burst in flakyEvery, which is about one operation in a thousand.
	flakyEvery = 199
	// One burst in roundingSumEvery has sums whose result depends on the order of the additions. It is followed by an
	// all-reduce whose ranks are compared, and with --repeatable it is itself a sum that runs twice.
	roundingSumEvery = 4
	// roundingSumSizes is how many sizes those sums have. They are few, so that each size comes round again.
	roundingSumSizes = 4
	// mostRoundingSumBytes bounds those sizes, as all of a digest's threads add to one word.
	mostRoundingSumBytes = 16 << 20
	// With a kernel, two bursts in every delayEvery have a delayed rank: in one it starts late, and in the next it is
	// slowed down. Neither is ever a graph. Each takes a millisecond or two longer.
	delayEvery, lateAt, slowedAt = 8, 2, 3
)

// A mix makes the bursts. Each follows from the seed and its number alone, and is the same on every process.
type mix struct {
	session *bench.Session
	seed    uint64
	// kinds has, for each collective, a request for each type and reduction.
	kinds [][]bench.Request
	// floatSums has, for each collective, the kinds that jobs use most: floats, summed if they are reduced at all.
	floatSums [][]bench.Request
	// roundingSums has the kinds that --repeatable tests. It is nil without that flag.
	roundingSums []bench.Request
	// sharedSums has the all-reduces whose ranks are compared. It is nil if the mix has none, or a rank has no peer.
	sharedSums []bench.Request
	// tooSmall names the collectives that hold no element at any size of the mix, and so cannot be checked.
	tooSmall []string
	// whyNoGraphs says why no burst is a CUDA graph, or is empty if some are.
	whyNoGraphs string
	// whyNoGroups says why no operations share an NCCL group, or is empty if some do.
	whyNoGroups string
}

func newMix(s *bench.Session, seed int64, repeatable bool) *mix {
	m := &mix{session: s, seed: uint64(seed), whyNoGraphs: s.Lacks(backend.Graphs)}
	// NCCL's guide warns of this even where each rank has a thread. All processes of a job have equally many ranks.
	if m.whyNoGraphs == "" && s.Locals > 1 {
		m.whyNoGraphs = "NCCL can deadlock on graphs where a process has several ranks; " +
			"give each rank a process, with --procs or a launcher"
	}
	m.whyNoGroups = cmp.Or(s.Lacks(backend.AggregatedSends), s.Lacks(backend.MixedGroups))
	for _, kinds := range s.Requests() {
		if len(kinds) == 0 {
			continue // the collective is waived, and has a note
		}
		floatSums := slices.DeleteFunc(slices.Clone(kinds), func(kind bench.Request) bool {
			return kind.Type.Class != elem.Float || kind.Op != elem.Sum
		})
		if repeatable && len(floatSums) > 0 && floatSums[0].Reduces {
			m.roundingSums = append(m.roundingSums, floatSums...)
		}
		for _, kind := range floatSums {
			if kind.Collective == results.AllReduce.Name && m.holdsData(kind) && s.FewestRanks() > 1 {
				m.sharedSums = append(m.sharedSums, kind)
			}
		}
		if !slices.ContainsFunc(kinds, m.holdsData) {
			m.tooSmall = append(m.tooSmall, kinds[0].Collective)
		}
		m.kinds = append(m.kinds, kinds)
		m.floatSums = append(m.floatSums, floatSums)
	}
	return m
}

// all lists every kind of operation in the mix.
func (m *mix) all() []bench.Request { return slices.Concat(m.kinds...) }

// holdsData reports whether a kind of operation holds an element at the largest size.
func (m *mix) holdsData(kind bench.Request) bool {
	kind.Bytes = m.session.Config.MaxBytes
	return m.session.Plan(kind, 0).Bytes > 0
}

// An operation is one of a burst, with what is needed to tell of it afterwards.
type operation struct {
	bench.Plan
	// number counts the operations of the burst from 1.
	burst, number int
	// grouped is set if it shares an NCCL group with others, and graph if its burst is a CUDA graph.
	grouped, graph bool
	// delay is that of its burst.
	delay backend.DelayKind
}

// A round is the bursts between two looks at the results.
type round struct {
	// length counts the bursts that have a number. bursts also has the all-reduces that follow some of them.
	length int
	bursts []backend.Burst
	// operations are those of all the bursts, in order.
	operations []operation
}

// A step is the operations of one NCCL group, and the choice of algorithm that they get, as in a backend.Step.
type step struct {
	requests []bench.Request
	turn     uint32
	usual    bool
}

// addBurst appends the burst of a number to a round. dataSeed changes on repeats of a burst, so that a stale result
// cannot pass.
func (m *mix) addBurst(r *round, number int, dataSeed uint64) {
	random := rand.New(rand.NewPCG(m.seed, uint64(number)))
	hasSums := number%roundingSumEvery == 1
	draw := m.drawSteps
	if hasSums && m.roundingSums != nil {
		draw = m.drawRepeatedSum
	}
	b := &burstMaker{mix: m, round: r, number: number, random: random, dataSeed: dataSeed}
	steps := draw(random)
	// A slowed operation is alone, so that no other's check stands between it and its own.
	if m.delayOf(number).Kind == backend.Slowed {
		steps = []step{{requests: steps[0].requests[:1]}}
	}
	b.add(steps, number%graphEvery == graphEvery-1 && m.whyNoGraphs == "")
	if hasSums && m.sharedSums != nil {
		b.add(m.drawSharedSum(random, number), false)
	}
	r.length++
}

// A burstMaker gives the steps of one burst their data, and adds them to a round.
type burstMaker struct {
	*mix
	round    *round
	number   int
	random   *rand.Rand
	dataSeed uint64
	// count is how many operations the burst has so far.
	count int
}

// add appends steps that are filled together, run back to back, and checked together.
func (b *burstMaker) add(steps []step, asGraph bool) {
	burst := backend.Burst{Graph: asGraph, Delay: b.delayOf(b.number)}
	for _, step := range steps {
		made := backend.Step{Turn: step.turn, Usual: step.usual}
		if !asGraph {
			made.Loads = b.session.Config.Load.Times
		}
		for _, request := range step.requests {
			b.count++
			plan := b.session.Plan(request, b.random.Uint64()+b.dataSeed)
			flakyIsDue := b.number%flakyEvery == flakyEvery/2-1 && b.count == 2
			made.Operations = append(made.Operations, b.backendOperation(plan, flakyIsDue))
			b.round.operations = append(b.round.operations, operation{
				Plan:    plan,
				burst:   b.number,
				number:  b.count,
				grouped: len(step.requests) > 1,
				graph:   asGraph,
				delay:   burst.Delay.Kind,
			})
		}
		burst.Steps = append(burst.Steps, made)
	}
	b.round.bursts = append(b.round.bursts, burst)
}

// delayOf says which rank is delayed in the burst of a number, so that a kernel's missing barrier shows. The ranks take
// turns.
func (m *mix) delayOf(number int) backend.Delay {
	ranks := m.session.FewestRanks()
	if m.session.Config.Kernel == "" || ranks == 1 {
		return backend.Delay{}
	}
	kinds := [delayEvery]backend.DelayKind{lateAt: backend.Late, slowedAt: backend.Slowed}
	return backend.Delay{Kind: kinds[number%delayEvery], Rank: number / delayEvery % ranks}
}

// backendOperation gives a plan as a backend streams it, with the corruption of --inject where that strikes.
func (m *mix) backendOperation(plan bench.Plan, flakyIsDue bool) backend.Operation {
	parts := make([]backend.Part, len(plan.Scripts))
	for local, script := range plan.Scripts {
		parts[local] = backend.Part{Before: script.Before, Calls: script.Calls, After: script.Checks()}
		if !plan.OrderDependent && m.session.Corrupts(local, flakyIsDue) {
			parts[local].Spoil = script.Corruption()
		}
	}
	return backend.Operation{Type: plan.Type, Op: plan.Op, Parts: parts}
}

func oneOf[T any](random *rand.Rand, items []T) T { return items[random.IntN(len(items))] }

// onceIn is true one time in n.
func onceIn(random *rand.Rand, n int) bool { return random.IntN(n) == 0 }

// drawSteps draws from two to mostInBurst operations, as far as they fit in the buffers side by side. A quarter of
// them join the NCCL group of the one before.
func (m *mix) drawSteps(random *rand.Rand) (steps []step) {
	const alignment = 512 // bytes
	room := m.session.BufferBytes()
	var used int64
	var request bench.Request
	for i := range 2 + random.IntN(mostInBurst-1) {
		joins := i > 0 && onceIn(random, 4) && m.whyNoGroups == ""
		// NCCL fuses a group's operations of one kind, and runs those of different kinds side by side. Both are tried.
		if !joins || onceIn(random, 2) {
			request = m.drawKind(random)
		}
		request.Bytes = m.drawSize(random, request.Type)
		request.InPlace = onceIn(random, 2)
		if used+request.Bytes+bench.Margin > room {
			break
		}
		for buffer, elements := range drawOutOfLine(random, request.Bytes) {
			request.At[buffer] = used + elements*request.Type.Size
		}
		used += (request.Bytes + bench.Margin) &^ (alignment - 1)
		if !joins {
			turn := random.Uint32()
			usual := request.Bytes >= largeBytes && !onceIn(random, 8)
			steps = append(steps, step{turn: turn, usual: usual})
		}
		last := &steps[len(steps)-1]
		last.requests = append(last.requests, request)
	}
	return steps
}

// drawOutOfLine draws by how many elements an operation of some bytes starts out of line, in each buffer. Half of the
// operations do, and a large one only if its input's draw is in the first quarter of the range.
func drawOutOfLine(random *rand.Rand, bytes int64) (elements [2]int64) {
	const most = 32
	if onceIn(random, 2) {
		elements = [2]int64{random.Int64N(most), random.Int64N(most)}
	}
	if bytes >= largeBytes && elements[backend.Input] >= most/4 {
		return [2]int64{}
	}
	return elements
}

// drawKind makes each collective as likely as any other. Half of the draws are among the kinds that jobs use most.
func (m *mix) drawKind(random *rand.Rand) bench.Request {
	collective := random.IntN(len(m.kinds))
	kinds := m.kinds[collective]
	if onceIn(random, 2) && len(m.floatSums[collective]) > 0 {
		kinds = m.floatSums[collective]
	}
	request := oneOf(random, kinds)
	if request.Root != bench.NoRoot {
		request.Root = random.IntN(m.session.FewestRanks())
	}
	return request
}

// drawSize makes each doubling as likely as any other. A quarter of the sizes are powers of two.
func (m *mix) drawSize(random *rand.Rand, t elem.Type) int64 {
	c := &m.session.Config
	if c.Sizes != nil {
		return oneOf(random, c.Sizes)
	}
	least := min(m.leastBytes(t), c.MaxBytes)
	size := between(least, c.MaxBytes, random.Float64())
	if onceIn(random, 4) {
		size = math.Exp2(math.Round(math.Log2(size)))
	}
	return min(max(int64(size), least), c.MaxBytes)
}

// leastBytes is the smallest size that was asked for and has an element for each rank. A smaller operation would
// count as checked, and show nothing.
func (m *mix) leastBytes(t elem.Type) int64 {
	return max(m.session.Config.MinBytes, t.Size*int64(m.session.FewestRanks()))
}

// between goes a share of the way from low to high, on a logarithmic scale.
func between(low, high int64, share float64) float64 {
	return float64(low) * math.Pow(float64(high)/float64(max(low, 1)), share)
}

// drawRepeatedSum draws one sum of order-dependent data, and has it run twice by the same algorithm.
func (m *mix) drawRepeatedSum(random *rand.Rand) (steps []step) {
	request := oneOf(random, m.roundingSums)
	request.OrderDependent = true
	turn := random.Uint32()
	request.Bytes = m.drawSumSize(random, request.Type)
	for _, at := range []int64{0, m.session.BufferBytes() / 2} {
		request.At = [2]int64{at, at}
		steps = append(steps, step{requests: []bench.Request{request}, turn: turn})
	}
	return steps
}

// drawSharedSum draws the all-reduce that follows the burst of a number. These go through NCCL's algorithms in turn,
// so that a short burn compares the ranks under each.
func (m *mix) drawSharedSum(random *rand.Rand, number int) []step {
	t := oneOf(random, m.sharedSums).Type
	request := bench.RoundingSum(t, min(m.drawSumSize(random, t), mostRoundingSumBytes))
	return []step{{requests: []bench.Request{request}, turn: uint32(number / roundingSumEvery)}}
}

// drawSumSize draws the size of a sum that rounds.
func (m *mix) drawSumSize(random *rand.Rand, t elem.Type) int64 {
	c := &m.session.Config
	most := max(min(c.MaxBytes, mostRoundingSumBytes), c.MinBytes)
	least := min(m.leastBytes(t), most)
	share := float64(1+random.IntN(roundingSumSizes)) / roundingSumSizes
	if c.Sizes != nil {
		return oneOf(random, c.Sizes)
	}
	return min(int64(between(least, most, share)), most)
}

package diagnosis

import (
	"cmp"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/graph/simple"
	"gonum.org/v1/gonum/graph/topo"

	"ncclbench/results/lists"
	"ncclbench/results/nccllog"
	"ncclbench/results/trace"
	"ncclbench/results/units"
)

// directedGraph gives the graph in the library's form. A rank's node has the rank's number, and the node of
// waits[i] has the number -1-i. Ranks whose position is unknown are left out.
func (g *waitGraph) directedGraph() *simple.DirectedGraph {
	graph := simple.NewDirectedGraph()
	for i, w := range g.waits {
		for _, rank := range w.waiters {
			graph.SetEdge(graph.NewEdge(simple.Node(rank), simple.Node(-1-i)))
		}
		isHidden := map[int]bool{}
		for _, rank := range w.others[silent] {
			isHidden[rank] = g.job.Kind == trace.Recording
		}
		for _, rank := range w.blockers() {
			if g.positions[rank] != nil && !isHidden[rank] {
				graph.SetEdge(graph.NewEdge(simple.Node(-1-i), simple.Node(rank)))
			}
		}
	}
	return graph
}

// followWaits gives the cycles of waits that lead nowhere else. explained has the waits that lead to a cause which
// the traces show, rather than only to ranks of which nothing is known. Such a cause is a cycle, an idle rank, or a
// wait that lacks nobody.
func (g *waitGraph) followWaits() (cycles [][]*wait, explained map[*wait]bool) {
	graph := g.directedGraph()
	explained = map[*wait]bool{}
	leadsToCause := map[int64]bool{}
	// Tarjan's algorithm gives each strongly connected component after those that it leads to.
	for _, component := range topo.TarjanSCC(graph) {
		var waits []*wait
		inside := map[int64]bool{}
		for _, node := range component {
			inside[node.ID()] = true
			if node.ID() < 0 {
				waits = append(waits, g.waits[-1-node.ID()])
			}
		}
		hasExit, hasCause := false, false
		for _, node := range component {
			for next := graph.From(node.ID()); next.Next(); {
				hasExit = hasExit || !inside[next.Node().ID()]
				hasCause = hasCause || leadsToCause[next.Node().ID()]
			}
		}
		switch {
		case len(component) > 1 && (!hasExit || g.leavesOnlyBystanders(waits, inside)):
			slices.SortFunc(waits, byFirstWaiter)
			cycles = append(cycles, waits)
			hasCause = true
		case !hasExit && len(waits) == 0:
			hasCause = hasRecords(g.positions[int(component[0].ID())].Rank)
		case len(waits) == 1 && len(waits[0].blockers()) == 0:
			hasCause = true
		}
		for _, node := range component {
			leadsToCause[node.ID()] = hasCause
		}
		for _, w := range waits {
			explained[w] = hasCause
		}
	}
	slices.SortFunc(cycles, func(a, b []*wait) int { return byFirstWaiter(a[0], b[0]) })
	return cycles, explained
}

// leavesOnlyBystanders reports whether every way out of a cycle in recordings leads to a bystander: a rank that has not
// called one of the cycle's collectives, which most of its members have not called either. The cycle would hold even if
// the bystanders made their calls. inside has the cycle's nodes.
func (g *waitGraph) leavesOnlyBystanders(cycle []*wait, inside map[int64]bool) bool {
	if g.job.Kind != trace.Recording {
		return false
	}
	isInside := func(rank int) bool { return inside[int64(rank)] }
	for _, w := range cycle {
		if w.guessed || len(w.others[ended])+len(w.others[unclosed])+len(w.others[unstarted]) > 0 {
			return false
		}
		leadsOut := slices.ContainsFunc(w.blockers(), func(rank int) bool { return !isInside(rank) })
		if leadsOut && !w.isCalledByFew() {
			return false
		}
	}
	for i, w := range g.waits {
		// A rank's other wait may be what keeps it from the call that the cycle lacks.
		if !inside[int64(-1-i)] && slices.ContainsFunc(w.waiters, isInside) {
			return false
		}
	}
	return true
}

// isCalledByFew reports whether a wait is in a collective that most of its members have not called.
func (w *wait) isCalledByFew() bool {
	return w.IsCollective() && len(w.waiters) < len(w.others[absent])
}

// strayCollective looks for a few ranks that called a collective in place of a send or a receive. stray is their wait,
// and keptWaiting has the ranks that wait for their sends or receives. Both are nil unless the collective is the
// cycle's only one, and keptWaiting has more ranks than stray.
func strayCollective(cycle []*wait) (stray *wait, keptWaiting []int) {
	collectives := lists.Filter(cycle, (*wait).IsCollective)
	if len(collectives) != 1 || !collectives[0].isCalledByFew() {
		return nil, nil
	}
	stray = collectives[0]
	for _, w := range cycle {
		if w != stray && slices.ContainsFunc(w.others[absent], func(rank int) bool { return inSorted(stray.waiters, rank) }) {
			keptWaiting = append(keptWaiting, w.waiters...)
		}
	}
	keptWaiting = sortedSet(keptWaiting)
	if len(keptWaiting) <= len(stray.waiters) {
		return nil, nil
	}
	return stray, keptWaiting
}

func byFirstWaiter(a, b *wait) int { return cmp.Compare(a.waiters[0], b.waiters[0]) }

func byWaiterCount(a, b *wait) int { return cmp.Compare(len(a.waiters), len(b.waiters)) }

// cycleFinding blames the ranks that went another way than most did, or else than they did themselves in earlier
// steps. Failing both, it blames all ranks in the cycle.
func (g *waitGraph) cycleFinding(cycle []*wait) Finding {
	var all, brokeHabit []int
	var groups []string
	certainty := nccllog.Proven
	smallest, asSmall := slices.MinFunc(cycle, byWaiterCount), 0
	for _, w := range cycle {
		if len(w.waiters) == len(smallest.waiters) {
			asSmall++
		}
		all = append(all, w.waiters...)
		for _, rank := range w.waiters {
			if g.positions[rank].brokeItsHabit() {
				brokeHabit = append(brokeHabit, rank)
			}
		}
		if !slices.Contains(groups, w.Group.String()) {
			groups = append(groups, w.Group.String())
		}
		if g.certainty(w) != nccllog.Proven {
			certainty = nccllog.Likely
		}
	}
	all = sortedSet(all)
	slices.Sort(brokeHabit)

	blamed := all
	wrongTurn := smallest
	did := "wait for each other:"
	switch stray, keptWaiting := strayCollective(cycle); {
	case stray != nil:
		blamed, wrongTurn = stray.waiters, stray
		did = fmt.Sprintf("alone called %s #%d, in place of a send or receive with %s, which makes",
			stray.Verb, stray.Seq, g.names(keptWaiting))
	case asSmall == 1:
		blamed = smallest.waiters
		did = "took another order than the others, which makes"
	case len(brokeHabit) > 0 && len(brokeHabit) < len(all):
		blamed = brokeHabit
		did = "took another order than in earlier steps, which makes"
		wrongTurn = cycle[slices.IndexFunc(cycle, func(w *wait) bool { return inSorted(w.waiters, blamed[0]) })]
	}
	f := newFinding(Cycle, certainty, wrongTurn.Op)
	f.Ranks = blamed
	f.Summary = fmt.Sprintf("%s %s a cycle of waits in %s", g.names(blamed), did, units.Abridge(groups, maxNamed))
	f.Advice = []string{adviceSameOrder}
	const maxEvidence = 8
	for _, w := range cycle[:min(len(cycle), maxEvidence)] {
		awaited := slices.DeleteFunc(w.blockers(), func(rank int) bool { return !inSorted(all, rank) })
		f.Evidence = append(f.Evidence, g.describe(w)+", for "+g.names(awaited))
	}
	return f
}

package trace

import (
	"cmp"
	"slices"
	"time"
)

// NCCL reports the end of a kernel when the first of its warps has finished. Under TREE, NVLS and PAT, and in a batch of
// sends and receives, that may be long before the rest, so a short time does not mean that a rank came last. The starts
// are right, and can be compared where ranks share a host, or have just left a collective together.

// anchorReach is how far from a collective that all ranks left together their clocks are taken to stay in step.
const anchorReach = 30 * time.Second

// MendEarlyEnds changes an Executed job, so that each collective whose times may end early lasts on every rank until
// it ended on the last. It is then no longer marked EndsEarly.
//
// Where the ranks' starts can be compared only within each host, the mark stays, and the times are as if each host's
// middle rank had been on time. They then show a rank that is late beside the others of its host, and nothing else.
func (j *Job) MendEarlyEnds() {
	endsEarly := func(p Part) bool { return p.Last().EndsEarly }
	var early []Match
	// anchors has the collectives that all ranks left together, by the name of their communicator.
	anchors := map[string][]Match{}
	for match := range j.Matches(nil) {
		switch {
		case match.MovingMicros() == 0 || !match.Parts[0].Last().Synchronises():
		case slices.ContainsFunc(match.Parts, endsEarly):
			early = append(early, match)
		default:
			anchors[match.Group.Name] = append(anchors[match.Group.Name], match)
		}
	}
	for _, list := range anchors {
		slices.SortFunc(list, func(a, b Match) int { return cmp.Compare(a.time(), b.time()) })
	}
	for _, match := range early {
		isElsewhere := func(p Part) bool { return p.Rank.Host != match.Parts[0].Rank.Host }
		anchor, hasAnchor := nearest(anchors[match.Group.Name], match)
		switch {
		case !slices.ContainsFunc(match.Parts, isElsewhere) && (match.Group.Nodes <= 1 || !hasAnchor):
			match.endTogether(func(int) int64 { return 0 })
		case hasAnchor:
			match.endTogether(func(i int) int64 { return anchor.Parts[i].Last().end() })
		default:
			match.compareWithinHosts()
		}
	}
}

// end is in nanoseconds, by the clock of Op.Time.
func (op Op) end() int64 { return op.Time + int64(op.Micros*1e3) }

// time is when the collective began on its lowest rank.
func (m Match) time() int64 { return m.Parts[0].Last().Time }

// nearest gives the one of some sorted anchors that is nearest to a collective, if it is within reach.
func nearest(anchors []Match, to Match) (anchor Match, isFound bool) {
	at, _ := slices.BinarySearchFunc(anchors, to.time(), func(m Match, t int64) int { return cmp.Compare(m.time(), t) })
	reach := anchorReach.Nanoseconds()
	for _, one := range anchors[max(at-1, 0):min(at+1, len(anchors))] {
		distance := max(one.time()-to.time(), to.time()-one.time())
		if distance < reach && len(one.Parts) == len(to.Parts) {
			anchor, isFound, reach = one, true, distance
		}
	}
	return anchor, isFound
}

// endTogether has all parts last until the latest end. origin gives one moment by the clock of each part's rank.
func (m Match) endTogether(origin func(part int) int64) {
	latest := m.Parts[0].Last().end() - origin(0)
	for i, part := range m.Parts {
		latest = max(latest, part.Last().end()-origin(i))
	}
	for i, part := range m.Parts {
		op := &part.Rank.Ops[part.End-1]
		op.Micros, op.EndsEarly = float32(latest-(op.Time-origin(i)))/1e3, false
	}
}

// compareWithinHosts gives each part a time that is as much shorter than its host's middle one as it began later.
func (m Match) compareWithinHosts() {
	starts := map[string][]int64{}
	for _, part := range m.Parts {
		starts[part.Rank.Host] = append(starts[part.Rank.Host], part.Last().Time)
	}
	middle := map[string]int64{}
	var mostLate int64
	for host, times := range starts {
		slices.Sort(times)
		middle[host] = times[(len(times)-1)/2]
		mostLate = max(mostLate, times[len(times)-1]-middle[host])
	}
	moving := float32(m.MovingMicros())
	for _, part := range m.Parts {
		op := &part.Rank.Ops[part.End-1]
		op.Micros, op.EndsEarly = moving+float32(mostLate-(op.Time-middle[part.Rank.Host]))/1e3, true
	}
}

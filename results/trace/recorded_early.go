package trace

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"
)

// NCCL reports the end of a kernel when the first of its warps has finished. Under TREE, NVLS and PAT, and in a batch
// of sends and receives, that may be long before the rest, so a short time does not mean that a rank came last. The
// starts are right, and can be compared where ranks share a host, or have just left a collective together.

// An anchor is a collective that all its ranks left together, with its Match.time.
type anchor struct {
	Match
	at int64
}

// anchorReach is how far from an anchor the hosts' clocks are taken to run at the same rate.
const anchorReach = 30 * time.Second

// MendEarlyEnds changes an Executed job, so that each collective whose times may end early lasts on every rank until
// it ended on the last. It is then no longer marked EndsEarly.
//
// Where the ranks' starts can be compared only within each host, the mark stays, and the times are as if each host's
// middle rank had been on time. They then show a rank that is late beside the others of its host, and nothing else.
func (j *Job) MendEarlyEnds() {
	hasAny := func(r *Rank) bool { return slices.ContainsFunc(r.Ops, func(op Op) bool { return op.EndsEarly }) }
	if !slices.ContainsFunc(j.Sorted(), hasAny) {
		return
	}
	endsEarly := func(p Part) bool { return p.Last().EndsEarly }
	var early []Match
	// anchors are listed by the hosts that they span.
	anchors := map[string][]anchor{}
	hosts := map[*Group]string{}
	for match := range j.Matches(nil) {
		if match.MovingMicros() == 0 || !match.Parts[0].Last().Synchronises() {
			continue
		}
		if hosts[match.Group] == "" {
			hosts[match.Group] = fmt.Sprintf("%q", slices.Sorted(maps.Keys(match.endsByHost())))
		}
		if slices.ContainsFunc(match.Parts, endsEarly) {
			early = append(early, match)
		} else {
			anchors[hosts[match.Group]] = append(anchors[hosts[match.Group]], anchor{Match: match, at: match.time()})
		}
	}
	for _, list := range anchors {
		slices.SortFunc(list, func(a, b anchor) int { return cmp.Compare(a.at, b.at) })
	}
	for _, match := range early {
		isElsewhere := func(p Part) bool { return p.Rank.Host != match.Parts[0].Rank.Host }
		if !slices.ContainsFunc(match.Parts, isElsewhere) {
			match.endTogether(nil)
		} else if near := nearest(anchors[hosts[match.Group]], match.time()); near != nil {
			match.endTogether(near.endsByHost())
		} else {
			match.compareWithinHosts()
		}
	}
}

// endsByHost gives the collective's latest end on each of its hosts, by that host's clock.
func (m Match) endsByHost() map[string]int64 {
	ends := map[string]int64{}
	for _, part := range m.Parts {
		ends[part.Rank.Host] = max(ends[part.Rank.Host], part.Last().end())
	}
	return ends
}

// end is in nanoseconds, by the clock of Op.Time.
func (op Op) end() int64 { return op.Time + int64(op.Micros*1e3) }

// time is when the collective began on the host whose name comes first.
func (m Match) time() int64 {
	byHost := func(a, b Part) int { return cmp.Compare(a.Rank.Host, b.Rank.Host) }
	return slices.MinFunc(m.Parts, byHost).Last().Time
}

// nearest gives the one of some sorted anchors that is nearest to a time, or nil if none is within reach.
func nearest(anchors []anchor, to int64) (found *anchor) {
	next, _ := slices.BinarySearchFunc(anchors, to, func(a anchor, to int64) int { return cmp.Compare(a.at, to) })
	reach := anchorReach.Nanoseconds()
	for i := max(next-1, 0); i < min(next+1, len(anchors)); i++ {
		if distance := max(anchors[i].at-to, to-anchors[i].at); distance < reach {
			found, reach = &anchors[i], distance
		}
	}
	return found
}

// endTogether has all parts last until the latest end. origins has one moment by the clock of each host, or is nil
// if there is only one.
func (m Match) endTogether(origins map[string]int64) {
	latest := int64(math.MinInt64)
	for _, part := range m.Parts {
		latest = max(latest, part.Last().end()-origins[part.Rank.Host])
	}
	for _, part := range m.Parts {
		op := &part.Rank.Ops[part.End-1]
		op.Micros, op.EndsEarly = float32(latest-(op.Time-origins[part.Rank.Host]))/1e3, false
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

package trace

import (
	"iter"
	"maps"
	"slices"
)

// A Match is one collective, with the part in it of each rank that recorded it.
type Match struct {
	Group *Group
	Seq   int64
	// Parts are in the order of their ranks.
	Parts []Part
}

// A Part is one rank's share of a Match: Rank.Ops[First:End], which is one operation or one batch.
type Part struct {
	Rank       *Rank
	First, End int32
}

// Ops returns the part's operations.
func (p Part) Ops() []Op { return p.Rank.Ops[p.First:p.End] }

// Last returns the part's last operation, which has the time and the state of the whole part.
func (p Part) Last() Op { return p.Rank.Ops[p.End-1] }

// Matches gives the collectives of each group in order, one group after another.
//
// A profile has no sequence numbers, so its collectives are matched by counting. A group whose ranks have different
// counts is left out, as is an Ambiguous one, and passed to unmatched unless that is nil.
func (j *Job) Matches(unmatched func(*Group)) iter.Seq[Match] {
	groups, parts := j.partsByGroup()
	return func(yield func(Match) bool) {
		for _, group := range groups {
			bySeq := parts[group]
			seqs := slices.Sorted(maps.Keys(bySeq))
			countsDiffer := j.Kind == Profile && len(bySeq[seqs[0]]) != len(bySeq[seqs[len(seqs)-1]])
			if countsDiffer || group.Ambiguous {
				if unmatched != nil {
					unmatched(group)
				}
				continue
			}
			for _, seq := range seqs {
				if !yield(Match{Group: group, Seq: seq, Parts: bySeq[seq]}) {
					return
				}
			}
		}
	}
}

// partsByGroup sorts all ranks' collectives by group and by sequence number. The groups come in the order of their
// first use.
func (j *Job) partsByGroup() ([]*Group, map[*Group]map[int64][]Part) {
	var groups []*Group
	parts := map[*Group]map[int64][]Part{}
	for _, r := range j.Sorted() {
		for i := 0; i < len(r.Ops); i++ {
			op, first := r.Ops[i], i
			if !op.IsCollective() {
				continue
			}
			// A recording numbers each call of a batch, and may end in the middle of one.
			for (j.Kind != Recording || j.isExecuted) && r.Ops[i].Joined && i+1 < len(r.Ops) {
				i++
			}
			if parts[op.Group] == nil {
				groups = append(groups, op.Group)
				parts[op.Group] = map[int64][]Part{}
			}
			part := Part{Rank: r, First: int32(first), End: int32(i + 1)}
			parts[op.Group][op.Seq] = append(parts[op.Group][op.Seq], part)
		}
	}
	return groups, parts
}

// MovingMicros is the time that the collective spent moving data: the time of the rank that came last, and so
// waited for nobody. It is 0 unless every member's time is known.
func (m Match) MovingMicros() float64 {
	if len(m.Parts) != len(m.Group.Ranks) {
		return 0
	}
	least := m.Parts[0].Last().Micros
	for _, part := range m.Parts {
		least = min(least, part.Last().Micros)
	}
	return float64(least)
}

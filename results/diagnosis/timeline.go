package diagnosis

import (
	"cmp"
	"fmt"
	"slices"

	"ncclbench/results/answer"
	"ncclbench/results/trace"
	"ncclbench/results/units"
)

// timeline draws the ranks' last operations, a lane to a rank. It is nil if the files record no operations.
func (d *Diagnosis) timeline() *answer.Timeline {
	job := d.timelineJob
	if job == nil {
		return nil
	}
	barsOf := func(r *trace.Rank) []answer.Bar { return barsInOrder(r, job.Kind) }
	timeline := &answer.Timeline{Legend: "Each rank's operations in order, lined up where it stopped. " +
		"Blue finished, red is what it waits in, and amber is queued behind that."}
	if job.Kind == trace.Profile || d.drawsTimes {
		axis := newTimeAxis(job)
		barsOf = axis.bars
		timeline.Legend = fmt.Sprintf("The last %s, with the ranks' clocks aligned by the ends of their collectives. "+
			"Amber is waiting for the last rank, and blue moving data.", units.Time(axis.to-axis.from))
	}
	ranks := ranksToDraw(d.Culprits, job.Size)
	if len(ranks) < job.Size {
		timeline.Legend += fmt.Sprintf(" It has %d of the %d ranks, the culprits among them.", len(ranks), job.Size)
	}
	for _, rank := range ranks {
		lane := answer.Lane{Name: nameRanks(job, rank), Blamed: slices.Contains(d.Culprits, rank)}
		if r := job.Ranks[rank]; r != nil && hasRecords(r) {
			lane.Bars = barsOf(r)
		} else {
			lane.Bars = []answer.Bar{{To: 1, State: answer.Absent, Label: "nothing recorded"}}
		}
		timeline.Lanes = append(timeline.Lanes, lane)
	}
	return timeline
}

// ranksToDraw gives up to half of the lanes to the culprits, and the rest to the lowest ranks.
func ranksToDraw(culprits []int, jobSize int) []int {
	const maxLanes = 64
	ranks := slices.Clone(culprits[:min(len(culprits), maxLanes/2)])
	for rank := 0; rank < jobSize && len(ranks) < maxLanes; rank++ {
		if !slices.Contains(ranks, rank) {
			ranks = append(ranks, rank)
		}
	}
	slices.Sort(ranks)
	return ranks
}

// barOf draws an operation between two fractions of its lane.
func barOf(op trace.Op, from, to float64, state answer.BarState) answer.Bar {
	bar := answer.Bar{From: from, To: to, State: state, Label: op.Verb}
	bar.Hint = fmt.Sprintf("%v in %v%s", op.Call, op.Group, atSite(op))
	if op.IsCollective() {
		bar.Label = fmt.Sprintf("%s #%d\n%v", op.Verb, op.Seq, op.Group)
	} else if peer := op.PeerRank(); peer != trace.Unknown {
		bar.Label = fmt.Sprintf("%s, rank %d\n%v", op.Verb, peer, op.Group)
	}
	if op.State == trace.Unseen || op.State == trace.Captured {
		bar.Label += "\n(not seen to run)"
	}
	if op.Micros > 0 {
		bar.Hint += "; " + units.Time(float64(op.Micros))
	}
	return bar
}

// barsInOrder draws a rank's operations in equal columns. The point where a rank stopped is in the same column
// for all ranks.
func barsInOrder(r *trace.Rank, kind trace.Kind) []answer.Bar {
	const columns, stopColumn = 8, 5
	var bars []answer.Bar
	stop := len(r.Ops)
	if p := positionOf(r, kind); len(p.waitsIn) > 0 {
		stop = slices.Index(r.Ops, p.waitsIn[0])
	} else {
		from := float64(stopColumn) / columns
		bars = append(bars, answer.Bar{From: from, To: 1, State: answer.Absent, Label: "no further call"})
	}
	first := stop - stopColumn
	for i := max(0, first); i < min(len(r.Ops), first+columns); i++ {
		op, state := r.Ops[i], answer.Waiting
		switch {
		case i < stop || op.State == trace.Completed:
			state = answer.Done
		case i == stop || op.State == trace.Started:
			state = answer.Stuck
		}
		column := float64(i - first)
		bars = append(bars, barOf(op, column/columns, (column+1)/columns, state))
	}
	return bars
}

// maxTimedBars is how many of each rank's last operations a timeline of profiles draws.
const maxTimedBars = 60

// A timeAxis puts the ends of all ranks' profiles on one clock. All its times are in microseconds.
type timeAxis struct {
	from, to float64
	// offsets are what must be added to each rank's own clock.
	offsets map[int]float64
	// moving has the time without waiting of the drawn collectives for which it is known.
	moving map[*trace.Op]float64
}

// startOf and endOf are in microseconds, by the clock of the operation's own rank.
func startOf(op trace.Op) float64 { return float64(op.Time) / 1e3 }
func endOf(op trace.Op) float64   { return startOf(op) + float64(op.Micros) }

// newTimeAxis finds the offsets of the ranks' clocks from collectives that synchronise, which all ranks leave
// together.
func newTimeAxis(job *trace.Job) *timeAxis {
	axis := &timeAxis{offsets: map[int]float64{}, moving: map[*trace.Op]float64{}}
	hasOffset := func(part trace.Part) bool {
		_, has := axis.offsets[part.Rank.Rank]
		return has
	}
	for match := range job.Matches(nil) {
		moving := match.MovingMicros()
		if moving == 0 || !match.Parts[0].Last().Synchronises() {
			continue
		}
		reference := match.Parts[max(0, slices.IndexFunc(match.Parts, hasOffset))]
		end := endOf(reference.Last()) + axis.offsets[reference.Rank.Rank]
		for _, part := range match.Parts {
			if !hasOffset(part) {
				axis.offsets[part.Rank.Rank] = end - endOf(part.Last())
			}
			if int(part.End) > len(part.Rank.Ops)-maxTimedBars {
				axis.moving[&part.Rank.Ops[part.End-1]] = moving
			}
		}
	}
	for number, r := range job.Ranks {
		if count := len(r.Ops); count > 0 {
			start := startOf(r.Ops[max(0, count-maxTimedBars)]) + axis.offsets[number]
			axis.from = min(cmp.Or(axis.from, start), start)
			axis.to = max(axis.to, endOf(r.Ops[count-1])+axis.offsets[number])
		}
	}
	return axis
}

// bars draws each of a rank's last operations as two bars: its waiting, and its moving of data.
func (axis *timeAxis) bars(r *trace.Rank) []answer.Bar {
	fraction := func(micros float64) float64 {
		return (micros + axis.offsets[r.Rank] - axis.from) / max(axis.to-axis.from, 1)
	}
	var bars []answer.Bar
	for i := max(0, len(r.Ops)-maxTimedBars); i < len(r.Ops); i++ {
		op := r.Ops[i]
		allCame := endOf(op) - cmp.Or(axis.moving[&r.Ops[i]], float64(op.Micros))
		waiting := barOf(op, fraction(startOf(op)), fraction(allCame), answer.Waiting)
		waiting.Label = ""
		bars = append(bars, waiting, barOf(op, fraction(allCame), fraction(endOf(op)), answer.Done))
	}
	return bars
}

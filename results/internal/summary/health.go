package summary

import (
	"cmp"
	"maps"
	"slices"

	"ncclbench/results"
)

// An upset is one kind of disturbance, with the rows and ranks that it touched.
type upset struct {
	rows              int
	smallest, largest int64
	ranks             map[int]bool
}

// upsets is keyed by the phrase that describes the disturbance.
type upsets map[string]*upset

func (u *upsets) add(row results.Row) {
	var counted []string
	for _, t := range row.Telemetry {
		for _, phrase := range t.Disturbances() {
			if *u == nil {
				*u = upsets{}
			}
			one := (*u)[phrase]
			if one == nil {
				one = &upset{smallest: row.Size, ranks: map[int]bool{}}
				(*u)[phrase] = one
			}
			one.ranks[t.Rank] = true
			one.smallest, one.largest = min(one.smallest, row.Size), max(one.largest, row.Size)
			if !slices.Contains(counted, phrase) {
				counted = append(counted, phrase)
				one.rows++
			}
		}
	}
}

func (u *upsets) write(p *page, rows int, ranks []results.Rank) {
	hosts := map[int]string{}
	for _, r := range ranks {
		hosts[r.Rank] = r.Host
	}
	for _, phrase := range slices.Sorted(maps.Keys(*u)) {
		one := (*u)[phrase]
		touched := map[int]string{}
		for rank := range one.ranks {
			touched[rank] = cmp.Or(hosts[rank], "an unknown host")
		}
		sizes := results.Bytes(one.smallest)
		if one.largest > one.smallest {
			sizes += " to " + results.Bytes(one.largest)
		}
		p.fact("Disturbed", "in %d of %s (%s) the GPU was %s: %s",
			one.rows, results.Count(rows, "row"), sizes, phrase, results.RanksByHost(touched))
	}
}

// precision tallies the measurements that were repeated for --precision.
type precision struct {
	measured, short int
	widest          float64
}

func (t *precision) add(row results.Row) {
	for _, m := range row.Placements {
		if m.Interval == nil {
			continue
		}
		if t.measured, t.widest = t.measured+1, max(t.widest, m.Margin()); !m.Interval.Reached {
			t.short++
		}
	}
}

func (t *precision) write(p *page, asked float64) {
	switch {
	case t.short > 0:
		p.fact("Precision", "NOT REACHED: %d of %s fell short of +-%g%%, the widest at +-%.2g%%", t.short, results.Count(t.measured, "measurement"), asked, t.widest)
	case t.measured > 0:
		p.fact("Precision", "reached: every median is within +-%g%%, with 95%% confidence", asked)
	}
}

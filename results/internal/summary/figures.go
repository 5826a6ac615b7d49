package summary

import (
	"cmp"
	"slices"

	"ncclbench/results"
	"ncclbench/results/internal/cliff"
	"ncclbench/results/internal/describe"
	"ncclbench/results/units"
)

const (
	// With more series than this, each type gets one line for all its reductions.
	mostSeries = 12
	unknown    = "-"
)

// A series is the rows of one type and reduction.
type series struct {
	curve
	typ, op string
	times   cliff.Curve
	// inPlace says that some row had no other measurement.
	inPlace bool
	// checked says that some measurement was validated.
	checked bool
}

// seriesOf finds or starts the series of a row's type and reduction. The latest series is the likeliest.
func (s *writer) seriesOf(row results.Row) *series {
	for _, one := range slices.Backward(s.series) {
		if one.typ == row.Type && one.op == row.Op {
			return one
		}
	}
	one := &series{typ: row.Type, op: row.Op}
	s.series = append(s.series, one)
	return one
}

func byPeak(a, b *series) int { return cmp.Compare(a.peak.bandwidth, b.peak.bandwidth) }

// bandwidthName is the table's column that the curves follow.
func (s *writer) bandwidthName() string {
	if s.alone {
		return "algbw"
	}
	return "busbw"
}

// writeFigures gives the latency and the peak: in words for one series, and as a table for several.
func (s *writer) writeFigures(p *page) {
	switch {
	case len(s.series) == 0:
		return
	case len(s.series) == 1:
		s.writeCurve(p, &s.series[0].curve)
		return
	case len(s.series) <= mostSeries:
		var rows [][]string
		for _, one := range s.series {
			rows = append(rows, append([]string{one.typ, one.op}, landmarks(&one.curve)...))
		}
		p.table(append([]string{"type", "redop"}, landmarkTitles(s.bandwidthName())...), rows)
	default:
		s.writeTypes(p)
	}
	switch best := slices.MaxFunc(s.series, byPeak); {
	case !best.hasShape():
		p.fact("Caution", "too few sizes to tell where bandwidth peaks; sweep with -b 8 -f 2")
	case best.rising():
		p.fact("Caution", "bandwidth is still rising at the largest size; raise -e")
	}
}

func (s *writer) writeCurve(p *page, c *curve) {
	const latency = "Small-message latency"
	switch {
	case c.smallest == 0:
		p.fact("Caution", "every size rounded down to 0 bytes, so nothing was measured; raise -e")
		return
	case c.hasLatency():
		p.fact(latency, "%s us at %s", units.Figure(c.latency.mean), units.Bytes(c.smallest))
	default:
		p.fact(latency, "not measured: the smallest size is %s", units.Bytes(c.smallest))
	}
	label := "Peak bus bandwidth"
	if s.alone {
		label = "Peak algbw"
	}
	if c.peak.size == 0 {
		p.fact(label, "0 at every size")
		return
	}
	remark := ""
	if c.rising() {
		remark = ", and still rising: raise -e"
	}
	p.fact(label, "%s GB/s at %s%s", units.Figure(c.peak.bandwidth), units.Bytes(c.peak.size), remark)
	const half = "Half of the peak"
	switch {
	case !c.hasShape():
		p.fact(half, "unknown, and the peak means little: too few sizes; sweep with -b 8 -f 2")
	case c.halfPeakSize() == c.smallest:
		p.fact(half, "already reached at the smallest size, %s", units.Bytes(c.smallest))
	default:
		p.fact(half, "reached at %s", units.Bytes(c.halfPeakSize()))
	}
}

func landmarkTitles(bandwidth string) []string {
	return []string{"latency (us)", "peak " + bandwidth + " (GB/s)", "peak at", "half at"}
}

// landmarks gives a curve's cells, in the order of landmarkTitles.
func landmarks(c *curve) []string {
	latency := unknown
	if c.hasLatency() {
		latency = units.Figure(c.latency.mean)
	}
	peakAt := unknown
	if c.peak.size > 0 {
		peakAt = units.Bytes(c.peak.size)
	}
	halfAt := unknown
	if c.hasShape() {
		halfAt = units.Bytes(c.halfPeakSize())
	}
	return []string{latency, units.Figure(c.peak.bandwidth), peakAt, halfAt}
}

// writeTypes gives each type's fastest reduction in full, and its slowest in brief.
func (s *writer) writeTypes(p *page) {
	var types []string
	ofType := map[string][]*series{}
	for _, one := range s.series {
		if ofType[one.typ] == nil {
			types = append(types, one.typ)
		}
		ofType[one.typ] = append(ofType[one.typ], one)
	}
	var rows [][]string
	for _, typ := range types {
		best := slices.MaxFunc(ofType[typ], byPeak)
		worst := slices.MinFunc(ofType[typ], byPeak)
		slowest := []string{worst.op, units.Figure(worst.peak.bandwidth)}
		rows = append(rows, slices.Concat([]string{typ, best.op}, landmarks(&best.curve), slowest))
	}
	titles := append([]string{"type", "fastest"}, landmarkTitles(s.bandwidthName())...)
	p.table(append(titles, "slowest", "its peak"), rows)
}

// writeCliffs names the sizes that take far longer than the others allow. Where no link is measured, the times are
// those of the host's scheduler, and have no shape to judge.
func (s *writer) writeCliffs(p *page) {
	const mostCliffs = 4
	if c := s.run.Context; s.alone || c.SharedGPU || c.Backend == results.BackendHost || describe.RepeatsGPU(&s.run) {
		return
	}
	written := 0
	for _, one := range s.series {
		for _, found := range one.times.Cliffs() {
			label, text := "Cliff", found.String()
			if found.Lone {
				label, text = "Stall", text+", in one measurement"
			}
			if len(s.series) > 1 {
				text += " (" + one.typ + " " + one.op + ")"
			}
			if written == mostCliffs {
				p.fact(label, `there are more, which "ncclbench check" lists`)
				return
			}
			p.fact(label, "%s", text)
			written++
		}
	}
}

// writeCeiling sets the peak against what the slowest link allows.
func (s *writer) writeCeiling(p *page) {
	const label = "Link ceiling"
	c := s.run.Context
	if len(s.series) == 0 || s.alone || c.Backend == results.BackendHost {
		return
	}
	peak := slices.MaxFunc(s.series, byPeak).peak.bandwidth
	switch {
	case c.SharedGPU:
		p.fact(label, "none: ranks share a GPU, so no link was measured")
	case c.Ceiling == nil && c.Tool != "ncclbench":
		// Other tools' logs never have one, which is not worth a line.
	case c.Ceiling == nil:
		p.fact(label, "unknown: the links' rates were not read")
	case c.Ceiling.BusBW <= 0:
		p.fact(label, "unknown: %s", c.Ceiling.Link)
	case peak > 0:
		excess := ""
		if peak > c.Ceiling.BusBW {
			excess = "\n" + whyAbove(s.run.Collective)
		}
		p.fact(label, "the peak is %.0f%% of %s GB/s, set by %s%s",
			100*peak/c.Ceiling.BusBW, units.Figure(c.Ceiling.BusBW), c.Ceiling.Link, excess)
	}
}

// whyAbove explains how a collective's bus bandwidth can exceed the rate of the slowest link.
func whyAbove(collective string) string {
	if collective == "all_reduce" {
		return "over 100% is possible: bus bandwidth assumes a ring, and NVLS, SHARP and trees\n" +
			"send less than a ring does over the limiting link"
	}
	return "over 100% is possible: bus bandwidth counts all traffic, and some of it takes\n" +
		"faster links or is copied in the switch (NVLS)"
}

package compare

import (
	"fmt"
	"slices"
	"strings"

	"ncclbench/results/answer"
	"ncclbench/results/internal/curve"
	"ncclbench/results/internal/describe"
	"ncclbench/results/kinds"
	"ncclbench/results/lists"
	"ncclbench/results/stats"
	"ncclbench/results/units"
)

// Answer has a part for each side after the first. The verdict is the first line of its text, and also the last. Each
// part has a line for every range, and with everyRow one for every size too.
func (c *Comparison) Answer(everyRow bool) *answer.Answer {
	a := &answer.Answer{
		Title:  "ncclbench compare",
		Claims: c.Claims,
		Reason: c.Reason,
		Tables: c.RankingTables(),
		Data:   c.document(),
	}
	for _, r := range c.Results {
		a.Parts = append(a.Parts, r.answer(everyRow))
	}
	a.LastLine = "Verdict: " + a.Headline()
	return a
}

func (r *Result) answer(everyRow bool) answer.Answer {
	a := answer.Answer{
		Title:    r.New.Name + " against " + r.Old.Name,
		Claims:   r.Claims,
		Reason:   r.Reason,
		Findings: r.Findings,
		Notes:    r.Notes,
	}
	a.Remarks = []string{
		fmt.Sprintf("old: %s (%s)", r.Old.Name, units.Count(len(r.Old.Runs), "run")),
		fmt.Sprintf("new: %s (%s)", r.New.Name, units.Count(len(r.New.Runs), "run")),
	}
	a.Tables = r.RangeTables()
	if everyRow {
		for _, s := range r.Series {
			a.Tables = append(a.Tables, r.SeriesTable(s))
		}
	}
	differences := r.Differences()
	if differences.IsEmpty() {
		a.Remarks = append(a.Remarks, "The recorded contexts do not differ.")
	}
	a.Tables = append(a.Tables, r.CostTable(), differences)
	return a
}

// Change writes Delta: "+18.2%".
func (e Estimate) Change() string { return signed(e.Delta) }

// Interval writes the confidence interval, or a dash if there is none.
func (e Estimate) Interval() string {
	if !e.Tested {
		return "-"
	}
	return signed(e.Low) + " to " + signed(e.High)
}

// signed writes a fraction as a percentage with its sign, which is never that of a negative zero.
func signed(fraction float64) string {
	return strings.Replace(fmt.Sprintf("%+.1f%%", 100*fraction), "-0.0%", "+0.0%", 1)
}

// RangeTables has a table for each collective, with a line for each of its ranges. Where the collective has several
// sweeps, a column tells them apart.
func (r *Result) RangeTables() []answer.Table {
	var collectives []string
	rangesOf := map[string][]*Range{}
	for _, g := range r.Ranges {
		name := describe.Collective(g.Key.Collective)
		if rangesOf[name] == nil {
			collectives = append(collectives, name)
		}
		rangesOf[name] = append(rangesOf[name], g)
	}
	var tables []answer.Table
	for _, name := range collectives {
		tables = append(tables, rangeTable(name, rangesOf[name]))
	}
	return tables
}

func rangeTable(collective string, ranges []*Range) answer.Table {
	table := answer.Table{Caption: collective, Align: "lrrrrrrl"}
	table.AddRow("sweep", "sizes", "runs", "old us", "new us", "time", "95% interval", "result")
	for _, g := range ranges {
		table.AddRow(g.Key.Detail(), g.Sizes(), fmt.Sprintf("%d+%d", len(g.oldLevels), len(g.newLevels)),
			units.Figure(g.Before), units.Figure(g.After), g.Change(), g.Interval(), g.resultText())
	}
	first := ranges[0].Key
	if slices.ContainsFunc(ranges, func(g *Range) bool { return g.Key.Sweep() != first.Sweep() }) {
		return table
	}
	table.Caption += " (" + first.Detail() + ")"
	table.Align = table.Align[1:]
	for i, row := range table.Rows {
		table.Rows[i] = row[1:]
	}
	return table
}

// resultText gives the judgement of a range, and what its sizes have that is worse.
func (g *Range) resultText() string {
	parts := []string{string(g.Judgement)}
	count := func(what string, has func(*Change) bool) {
		if n := len(lists.Filter(g.Changes, has)); n > 0 {
			parts = append(parts, fmt.Sprintf("%s in %d of %d", what, n, len(g.Changes)))
		}
	}
	count("WRONG DATA", func(c *Change) bool { return c.New.Wrong > 0 })
	if g.Judgement != Slower {
		count(string(Slower), func(c *Change) bool { return c.Judgement == Slower })
	}
	if g.Judgement != Slower && g.Judgement != Unclear {
		count(string(Unclear), func(c *Change) bool { return c.Judgement == Unclear })
	}
	count("very slow runs", func(c *Change) bool { return c.verySlow })
	return strings.Join(parts, "; ")
}

// SeriesTable lists the change at every size of a series.
func (r *Result) SeriesTable(s *Series) answer.Table {
	hasBandwidths := kinds.Of(s.Key.Kind).Bandwidths
	titles := []string{"size", "runs", "old us", "new us"}
	if hasBandwidths {
		titles = append(titles, "old busbw", "new busbw")
	}
	titles = append(titles, "time", "95% interval", "result")
	table := answer.Table{Caption: s.Key.String(), Align: strings.Repeat("r", len(titles)-1) + "l"}
	table.AddRow(titles...)
	for _, c := range s.Changes {
		runs := fmt.Sprintf("%d+%d", len(c.Old.Samples), len(c.New.Samples))
		row := []string{c.Old.Name, runs, units.Figure(c.Before), units.Figure(c.After)}
		if hasBandwidths {
			oldBW, newBW := r.busBW(s, c)
			row = append(row, units.Figure(oldBW), units.Figure(newBW))
		}
		table.AddRow(append(row, c.Change(), c.Interval(), r.resultText(c))...)
	}
	return table
}

// resultText gives the judgement of one size, and what else than its time is worth a look.
func (r *Result) resultText(c *Change) string {
	parts := []string{string(c.Judgement)}
	if c.New.Wrong > 0 {
		parts = append(parts, "WRONG DATA")
	}
	if c.verySlow {
		parts = append(parts, "some new runs are very slow")
	}
	if c.dropped != nil {
		parts = append(parts, units.Count(len(c.Outliers()), "outlier")+" left out")
	}
	if c.algoChanged() {
		parts = append(parts, describe.List(c.Old.Algos)+" -> "+describe.List(c.New.Algos))
	}
	if r.disturbances(c) != nil {
		parts = append(parts, "disturbed")
	}
	return strings.Join(parts, "; ")
}

// busBW gives the bus bandwidths, in GB/s, that go with a change's Before and After. A log prints small bandwidths as
// 0.00, so they are worked out from the times, with the ratio of bandwidth to speed that the largest size shows.
func (r *Result) busBW(s *Series, c *Change) (old, now float64) {
	largest := s.Changes[len(s.Changes)-1]
	if largest.Old.Size == 0 {
		return 0, 0
	}
	ratio := func(s curve.Sample) float64 { return s.BusBW * s.TimeUs / float64(largest.Old.Size) }
	oldRatios := largest.Old.Values(ratio)
	newRatios := largest.New.Values(ratio)
	if !r.forced { // like sides have one ratio, so equal times must show equal bandwidths
		oldRatios = slices.Concat(oldRatios, newRatios)
		newRatios = oldRatios
	}
	size := float64(c.Old.Size)
	return stats.Median(oldRatios) * size / c.Before, stats.Median(newRatios) * size / c.After
}

// CostTable lists the costs.
func (r *Result) CostTable() answer.Table {
	table := answer.Table{Align: "lrrrrl"}
	table.AddRow("cost", "old", "new", "change", "95% interval", "result")
	for _, c := range r.Costs {
		table.AddRow(c.Name, units.Figure(c.Before), units.Figure(c.After), c.Change(), c.Interval(), string(c.Judgement))
	}
	return table
}

// Differences lists the facts in which the sides differ. Their command lines nearly always do, and are left out.
func (r *Result) Differences() answer.Table {
	table := answer.Table{Align: "l"}
	table.AddRow("differs", "old", "new")
	for _, fact := range describe.Tabulate(r.Old.Runs, r.New.Runs) {
		if fact.Differs() && fact.Name != describe.CommandLine {
			table.AddRow(fact.Name, fact.Text(0), fact.Text(1))
		}
	}
	return table
}

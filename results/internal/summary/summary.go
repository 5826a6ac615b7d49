// Package summary condenses a run into the few "#" lines that follow its
// table. Its memory does not grow with the number of rows.
package summary

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"strings"

	"ncclbench/results"
	"ncclbench/results/grid"
	"ncclbench/results/internal/comment"
	"ncclbench/results/internal/describe"
	"ncclbench/results/units"
)

// New returns a Writer that prints a summary to w at the end of each run.
func New(w io.Writer) results.Writer { return &writer{out: w} }

// A writer tallies the rows of the current run, and prints at its end.
type writer struct {
	out io.Writer
	run results.Run
	// alone says that no rank has a peer. Bus bandwidth is then mostly 0, so
	// algorithm bandwidth stands in for it.
	alone bool

	rows int
	// series has a curve for each type and reduction, in the order first seen.
	series       []*series
	groups       map[int]*group
	cycles       cycles
	checks       describe.Checks
	disturbances describe.DisturbanceTally
	network      describe.Network
	precision    precision
}

func (s *writer) Begin(run *results.Run) error {
	*s = writer{out: s.out, run: *run, groups: map[int]*group{}}
	s.alone = describe.Alone(run)
	return nil
}

func (s *writer) Row(row results.Row) error {
	s.rows++
	s.checks.Add(row)
	s.disturbances.Add(row)
	s.network.Add(row)
	s.precision.add(row)
	s.addGroups(row)
	// In place, some collectives move less data or none, and are not validated.
	m := cmp.Or(row.OutOfPlace, row.InPlace)
	if m == nil {
		return nil
	}
	bandwidth := m.BusBW
	if s.alone {
		bandwidth = m.AlgBW
	}
	one := s.seriesOf(row)
	one.add(row.Size, m.TimeUs, bandwidth)
	for placement, m := range row.Placements {
		one.times.Add(row.Size, placement, m.Judged())
		one.checked = one.checked || m.Wrong != results.Unchecked
	}
	one.inPlace = one.inPlace || row.OutOfPlace == nil
	s.cycles.add(one, row, m.TimeUs)
	return nil
}

func (s *writer) End(end results.End) error {
	if s.rows == 0 && len(end.Limits) == 0 {
		return nil
	}
	var p page
	p.heading("%s", s.title(end))
	s.writeFigures(&p)
	s.writeCeiling(&p)
	s.writeCliffs(&p)
	p.fact("Validation", "%s", s.checks.Verdict(end))
	if coverage := s.checks.Coverage(); coverage != "" {
		p.fact("Checked", "%s", coverage)
	}
	s.writeUnchecked(&p)
	s.precision.write(&p, s.run.Settings.Precision)
	writeLimits(&p, end)
	s.writeDisturbances(&p)
	for _, f := range s.network.Facts(&s.run) {
		p.fact(f.Name, "%s", f.Value)
	}
	if s.alone {
		p.fact("Caution", "with one rank no data crosses a link, so these figures mean little")
	}
	s.writeGroups(&p)
	s.cycles.write(&p, len(s.series) > 1)
	p.heading("")
	if p.err != nil {
		return p.err
	}
	_, err := p.text.WriteTo(s.out)
	return err
}

func (s *writer) title(end results.End) string {
	title := "Summary of " + cmp.Or(s.run.Collective, "the run")
	if ranks := describe.RankCount(&s.run); ranks > 0 {
		title += " with " + units.Count(ranks, "rank")
	}
	if len(s.series) > 0 && s.series[0].inPlace {
		title += ", in place"
	} else {
		title += ", out of place"
	}
	if end.Failure != "" {
		title += ", as far as it got"
	}
	return title
}

// writeUnchecked names the types and reductions that the validation of the others says nothing of.
func (s *writer) writeUnchecked(p *page) {
	var names []string
	for _, one := range s.series {
		if !one.checked {
			names = append(names, one.typ+" "+one.op)
		}
	}
	if names != nil && s.checks.Checked > 0 {
		p.fact("Not checked", "the rows of %s", describe.List(names))
	}
}

// writeLimits has a line for each limit that the user set. A run that stopped early has no average to judge.
func writeLimits(p *page, end results.End) {
	for _, limit := range end.Limits {
		p.fact("Limit", "%s %s: worst %s", limit.Rule, outcome(limit.Held), limit.Worst)
	}
	if end.MinAvgBusBW > 0 && end.Failure == "" {
		p.fact("Limit", "NCCL_TESTS_MIN_BW=%g %s: the average is %s GB/s and must reach 90%% of it",
			end.MinAvgBusBW, outcome(!end.BelowFloor()), units.Figure(end.AvgBusBW))
	}
}

func outcome(held bool) string {
	if held {
		return "held"
	}
	return "FAILED"
}

// A page gathers the summary's text, and the first error in laying it out.
type page struct {
	text bytes.Buffer
	err  error
}

func (p *page) heading(format string, args ...any) { comment.Printf(&p.text, format, args...) }

// fact adds a labelled line. Further lines of its text align with the first.
func (p *page) fact(label, format string, args ...any) {
	lead := fmt.Sprintf("  %-21s : ", label)
	text := strings.ReplaceAll(fmt.Sprintf(format, args...), "\n", "\n"+strings.Repeat(" ", len(lead)))
	p.heading("%s%s", lead, text)
}

// table adds right-aligned columns with no rules, like those of the rows above.
func (p *page) table(titles []string, rows [][]string) {
	text, err := grid.Render(append([][]string{titles}, rows...), "r")
	p.err = cmp.Or(p.err, err)
	for line := range strings.Lines(text) {
		p.heading(" %s", line)
	}
}

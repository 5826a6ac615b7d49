package compare

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"ncclbench/results"
	"ncclbench/results/grid"
	"ncclbench/results/internal/curve"
	"ncclbench/results/internal/describe"
)

// Change writes Delta: "+18.2%".
func (e Estimate) Change() string { return signed(e.Delta) }

// Interval writes the confidence interval, or a dash if there is none.
func (e Estimate) Interval() string {
	if !e.Tested {
		return "-"
	}
	return signed(e.Low) + " to " + signed(e.High)
}

func signed(fraction float64) string {
	return strings.Replace(fmt.Sprintf("%+.1f%%", 100*fraction), "-0.0%", "+0.0%", 1)
}

// A Table is text in columns. The first row holds the titles.
type Table [][]string

// SeriesTable lists the change at every size of a series.
func (r *Result) SeriesTable(s *Series) Table {
	t := Table{{"size", "runs", "old us", "new us", "old busbw", "new busbw", "time", "95% interval", "result"}}
	for _, c := range s.Changes {
		result := string(c.Judgement)
		if remarks := r.remarks(c); remarks != "" {
			result += "; " + remarks
		}
		t = append(t, []string{
			results.Bytes(c.Old.Size), fmt.Sprintf("%d+%d", len(c.Old.Samples), len(c.New.Samples)),
			describe.Figure(c.Before), describe.Figure(c.After),
			describe.Figure(results.Median(c.Old.Values(curve.BusBW))), describe.Figure(results.Median(c.New.Values(curve.BusBW))),
			c.Change(), c.Interval(), result,
		})
	}
	return t
}

// CostTable lists the costs.
func (r *Result) CostTable() Table {
	t := Table{{"cost", "old", "new", "change", "95% interval", "result"}}
	for _, c := range r.Costs {
		t = append(t, []string{c.Name, describe.Figure(c.Before), describe.Figure(c.After), c.Change(), c.Interval(), string(c.Judgement)})
	}
	return t
}

func (r *Result) differences() Table {
	t := Table{{"differs", "old", "new"}}
	for _, s := range describe.Tabulate(r.Old.Runs, r.New.Runs) {
		if s.Differs() && s.Name != describe.CommandLine {
			t = append(t, []string{s.Name, s.Text(0), s.Text(1)})
		}
	}
	return t
}

// WriteText prints the comparison for a terminal. What matters most comes
// last, where it stays on the screen; the last line is the verdict.
func (c *Comparison) WriteText(w io.Writer) error {
	var p printer
	for _, r := range c.Results {
		p.line("old: %s (%s)", r.Old.Name, results.Count(len(r.Old.Runs), "run"))
		p.line("new: %s (%s)", r.New.Name, results.Count(len(r.New.Runs), "run"))
		for _, s := range r.Series {
			p.WriteByte('\n')
			p.line("%s", s.Key)
			p.table(r.SeriesTable(s), "rrrrrrrrl")
		}
		if len(r.Costs) > 0 {
			p.WriteByte('\n')
			p.table(r.CostTable(), "lrrrrl")
		}
		p.WriteByte('\n')
		if t := r.differences(); len(t) > 1 {
			p.table(t, "lll")
		} else {
			p.line("The recorded contexts do not differ.")
		}
		p.list("Notes:", r.Notes)
		var findings []string
		for _, f := range r.Findings {
			findings = append(findings, f.Text)
		}
		p.list("Findings:", findings)
		p.WriteByte('\n')
	}
	if len(c.Results) > 1 {
		t := Table{{"against " + c.Sides[0].Name, "outcome"}}
		for _, r := range c.Results {
			t = append(t, []string{r.New.Name, r.Verdict.String()})
		}
		p.table(t, "ll")
		p.WriteByte('\n')
	}
	p.line("Verdict: %s: %s", c.Verdict, c.Reason)
	if p.err == nil {
		_, p.err = p.WriteTo(w)
	}
	if p.err != nil {
		return fmt.Errorf("writing the comparison: %w", p.err)
	}
	return nil
}

// A printer gathers text, and any error in laying it out.
type printer struct {
	bytes.Buffer
	err error
}

func (p *printer) line(format string, args ...any) {
	p.WriteString(strings.TrimRight(describe.Plain(fmt.Sprintf(format, args...)), " ") + "\n")
}

func (p *printer) list(title string, items []string) {
	if len(items) > 0 {
		p.WriteString("\n" + title + "\n")
	}
	for _, item := range items {
		indent := "  "
		for line := range strings.SplitSeq(item, "\n") {
			p.line("%s%s", indent, line)
			indent = "      "
		}
	}
}

// table prints t, aligned as for grid.Render.
func (p *printer) table(t Table, sides string) {
	text, err := grid.Render(t, sides)
	p.WriteString(text)
	p.err = errors.Join(p.err, err)
}

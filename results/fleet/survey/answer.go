package survey

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"ncclbench/results/answer"
	"ncclbench/results/fleet"
	"ncclbench/results/internal/describe"
	"ncclbench/results/units"
)

// How much of a list people are shown. The formats for programs have all of it.
const (
	maxRows       = 30   // of the ranking
	maxNamed      = 5    // faults or outliers, on a terminal
	maxDetailRows = 1000 // of a table that a page folds away
	maxCharted    = 10   // configurations in a chart
	maxRivals     = 3    // configurations beside the best, in the table of its scales
)

func (r *report) answer(runs *fleet.Fleet) *answer.Answer {
	a := &answer.Answer{Title: "ncclbench survey", Describes: r.Verdict, Reason: r.Reason, Data: r, Records: r.records()}
	read := units.Count(len(runs.Runs), "run")
	if runs.Root != "" {
		read += " in " + runs.Root
	}
	a.AddFact("Read", read)
	a.AddFact("Differ in", strings.Join(r.By, ", "))
	if len(r.Confounders) > 0 {
		a.AddFact("And in", strings.Join(r.Confounders, ", ")+", which could be the cause as well")
	}
	for _, b := range r.RestsOn[:min(len(r.RestsOn), maxGroupsTold*len(bands))] {
		if r.hasGroups() {
			a.AddFact("Rests on", fmt.Sprintf("group %d, %s", b.Group, b))
		} else {
			a.AddFact("Rests on", b.String())
		}
	}
	scaling, falls := r.bestScaling()
	a.AddFact("Falls off", units.Abridge(falls, 3))
	a.AddNote(r.Notes...)

	// The tables name files without the folder that they all are in.
	root := strings.TrimSuffix(filepath.Clean(runs.Root), "/") + "/"
	a.Tables = slices.Concat(
		abridged(r.hostTable()),
		[]answer.Table{r.rankingTable(), scaling},
		abridged(faultTable(runs.Runs, root)),
		abridged(r.outlierTable(root)),
		[]answer.Table{r.nameTable()},
	)
	var charted []namedScales
	for _, c := range r.Configurations[:min(len(r.Configurations), maxCharted)] {
		name := c.shortName
		if c.faulty() {
			name += " (faulty)"
		}
		charted = append(charted, namedScales{name, c.Scales})
	}
	a.Charts = scaleCharts(charted)
	return a
}

// rankingTable has the best configurations. It makes room for the faulty ones, which come last.
func (r *report) rankingTable() answer.Table {
	table := answer.Table{Caption: "Place, and time over the best; = is a tie", Align: "lrrrrl"}
	if only := r.Configurations[0]; len(r.Configurations) == 1 && only.remarks() == "" {
		return table
	}
	table.AddRow("configuration", "runs", "large", "medium", "small", "")
	hidden, partial := 0, false
	for i, c := range r.Configurations {
		if i < maxRows || c.faulty() && len(table.Rows) <= 2*maxRows {
			name := c.shortName
			if r.hasGroups() {
				name = fmt.Sprintf("group %d: %s", c.Group, name)
			}
			table.AddRow(name, fmt.Sprint(c.Runs), c.Large.String(), c.Medium.String(), c.Small.String(), c.remarks())
			partial = partial || c.Large.Partial || c.Medium.Partial || c.Small.Partial
			table.AlarmIf(c.faulty())
		} else {
			hidden++
		}
	}
	if hidden > 0 {
		table.AddRow(fmt.Sprintf("and %d more, which --format csv lists", hidden), "", "", "", "", "")
	}
	if partial {
		table.Footnotes = []string{"* It lacks some of the sizes or scales, and is set against the best where both ran."}
	}
	return table
}

// hasGroups reports whether more than one group has a ranking.
func (r *report) hasGroups() bool { return len(r.groups) > 1 && len(r.groups[1]) > 1 }

// hostTable is empty if the first line says all.
func (r *report) hostTable() answer.Table {
	table := answer.Table{Caption: "Bad hosts, from the worst", Align: "l"}
	table.AddRow("host")
	if len(r.BadHosts) == 1 {
		return table
	}
	for _, h := range r.BadHosts[:min(len(r.BadHosts), maxDetailRows)] {
		table.AddRow(h.String())
	}
	return table
}

// remarks counts the configuration's runs that failed, were not validated, or gave wrong data.
func (c *configuration) remarks() string {
	var parts []string
	add := func(label string, runs int) {
		if runs > 0 {
			parts = append(parts, label+" "+units.Count(runs, "run"))
		}
	}
	add("FAILED:", len(c.Failed))
	add("WRONG DATA in", len(c.Wrong))
	add("not checked:", c.Unchecked)
	return strings.Join(parts, "; ")
}

// bestScaling tabulates the best configuration by scale, beside those that tie with it. falls are as for scaleTable.
func (r *report) bestScaling() (table answer.Table, falls []string) {
	best, others := r.Configurations[0], r.Configurations[1:]
	var ties [][]scale
	for _, c := range others[:min(len(others), maxRivals)] {
		if c.Large.Place == 1 && c.Group == best.Group {
			ties = append(ties, c.Scales)
		}
	}
	table, falls = scaleTable(best.Scales, ties)
	table.Caption = "How it scales"
	if len(others) > 0 {
		table.Caption = "How " + best.shortName + " scales"
	}
	table.Detail = len(table.Rows) > 2*maxRows
	return table, falls
}

func faultTable(runs []*fleet.Run, root string) answer.Table {
	table := answer.Table{Caption: "Runs with wrong data or a failure", Align: "l"}
	table.AddRow("file", "fault")
	for _, run := range runs {
		if run.Faulty() && !run.Untested && len(table.Rows) <= maxDetailRows {
			table.AddRow(strings.TrimPrefix(run.File, root), run.Fault())
		}
	}
	return table
}

func (r *report) outlierTable(root string) answer.Table {
	table := answer.Table{Caption: "Outlying runs, from the furthest", Align: "rll"}
	table.AddRow("time over its peers'", "in", "file")
	for _, o := range r.Outliers[:min(len(r.Outliers), maxDetailRows)] {
		what := string(o.Messages) + " " + describe.Collective(o.Collective)
		table.AddRow(fmt.Sprintf("x%.2f", o.Time), what, strings.TrimPrefix(o.File, root))
	}
	return table
}

// nameTable spells out the names that were shortened.
func (r *report) nameTable() answer.Table {
	table := answer.Table{Caption: "The configurations' whole names", Align: "l", Detail: true}
	table.AddRow("configuration", "is")
	for _, c := range r.Configurations[:min(len(r.Configurations), maxDetailRows)] {
		if c.shortName != c.Name {
			table.AddRow(c.shortName, c.Name)
		}
	}
	return table
}

// abridged gives the first rows of a long table, and then the whole of it as a detail.
func abridged(table answer.Table) []answer.Table {
	if len(table.Rows) <= 1+maxNamed {
		return []answer.Table{table}
	}
	head := table
	head.Caption = fmt.Sprintf("%s: the first %d; --format json has all", table.Caption, maxNamed)
	head.Rows = table.Rows[:1+maxNamed]
	table.Detail = true
	return []answer.Table{head, table}
}

// records are for CSV: one for each scale of each configuration.
func (r *report) records() [][]string {
	const titles = "configuration,collective,hosts,ranks,runs,peak_busbw,peak_size,latency_us,latency_size," +
		"large_place,large_time,small_place,small_time,wrong_runs,failed_runs,medium_place,medium_time,group,gpu"
	records := [][]string{strings.Split(titles, ",")}
	for _, c := range r.Configurations {
		scales := c.Scales
		if len(scales) == 0 { // every run failed, and the configuration must still show
			scales = []scale{{}}
		}
		for _, s := range scales {
			record := []string{c.Name, s.Collective}
			for _, x := range []float64{
				float64(s.Hosts), float64(s.Ranks), float64(s.Runs),
				s.BusBW, float64(s.PeakSize), s.LatencyUs, float64(s.LatencySize),
				float64(c.Large.Place), c.Large.Time, float64(c.Small.Place), c.Small.Time,
			} {
				record = append(record, fleet.CSVNumber(x))
			}
			record = append(record, fmt.Sprint(len(c.Wrong)), fmt.Sprint(len(c.Failed)),
				fleet.CSVNumber(float64(c.Medium.Place)), fleet.CSVNumber(c.Medium.Time), fmt.Sprint(c.Group), s.GPU)
			records = append(records, record)
		}
	}
	return records
}

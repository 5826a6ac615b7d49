package doctor

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/mitchellh/go-wordwrap"

	"ncclbench/launcher/doctor"
	"ncclbench/results/grid"
)

// writeFindingsJSON prints a report as one JSON object.
func writeFindingsJSON(w io.Writer, report doctor.Report) error {
	out := json.NewEncoder(w)
	out.SetIndent("", "  ")
	out.SetEscapeHTML(false)
	return out.Encode(struct {
		Passed bool `json:"passed"`
		doctor.Report
	}{!report.Failed(), report})
}

// writeFindingsTable prints a report for people: the findings, the GPUs' topology, and a count.
func writeFindingsTable(w io.Writer, report doctor.Report) error {
	const width = 70 // of the last column less its indent, so that a line stays within 110
	rows := [][]string{{"status", "check", "finding"}}
	counts := map[doctor.Status]int{}
	for _, f := range report.Findings {
		counts[f.Status]++
		text, status := f.Summary, string(f.Status)
		if len(f.Hosts) > 0 && len(f.Hosts) < len(report.Hosts) {
			text = "[" + doctor.HostList(f.Hosts) + "] " + text
		}
		if f.Fix != "" {
			text, status = text+"\nfix: "+f.Fix, strings.ToUpper(status)
		}
		check := f.Check
		for paragraph := range strings.SplitSeq(text, "\n") {
			// No word is cut, so that a path or a setting can be copied. What is carried over is indented.
			indent := ""
			for line := range strings.SplitSeq(wordwrap.WrapString(paragraph, width), "\n") {
				rows, status, check, indent = append(rows, []string{status, check, indent + line}), "", "", "  "
			}
		}
	}
	var page bytes.Buffer
	err := writeGrid(&page, rows)
	for _, t := range report.Topologies {
		err = cmp.Or(err, writeTopology(&page, t))
	}
	fmt.Fprintf(&page, "\n%s: %d failed, %d warned, %d ok, %d not applicable\n", doctor.HostList(report.Hosts),
		counts[doctor.Failure], counts[doctor.Warning], counts[doctor.OK], counts[doctor.NotApplicable])
	if err == nil {
		_, err = page.WriteTo(w)
	}
	return err
}

// pathLegend explains the cells of a topology that contain each mark.
var pathLegend = [][2]string{
	{"NV", "NVn: n NVLinks"},
	{"PIX", "PIX: one PCIe switch"},
	{"PXB", "PXB: several PCIe switches"},
	{"PHB", "PHB: through the CPU"},
	{"NODE", "NODE: between a CPU's PCIe bridges"},
	{"SYS", "SYS: between CPUs"},
	{"?", "?: unknown"},
	{"*", "*: no P2P"},
}

func writeTopology(page *bytes.Buffer, t doctor.Topology) error {
	rows := [][]string{{""}}
	var cells []string
	for i, index := range t.GPUs {
		name := fmt.Sprintf("GPU%d", index)
		row := []string{name}
		for _, path := range t.Paths[i] {
			if path.NoP2P {
				path.Link += "*"
			}
			row = append(row, path.Link)
		}
		rows[0] = append(rows[0], name)
		rows, cells = append(rows, row), append(cells, row[1:]...)
	}
	fmt.Fprintf(page, "\nGPU topology of %s:\n", doctor.HostList(t.Hosts))
	err := writeGrid(page, rows)
	for _, entry := range pathLegend {
		if slices.ContainsFunc(cells, func(cell string) bool { return strings.Contains(cell, entry[0]) }) {
			fmt.Fprintf(page, "  %s\n", entry[1])
		}
	}
	return err
}

// writeGrid aligns rows from the left margin.
func writeGrid(page *bytes.Buffer, rows [][]string) error {
	text, err := grid.Render(rows, "l")
	for line := range strings.Lines(text) {
		page.WriteString(strings.TrimPrefix(line, " "))
	}
	return err
}

package live

import (
	"fmt"
	"math"
	"strings"
	"time"

	"ncclbench/results/units"
)

// A View is one look at a job.
type View struct {
	// Processes counts the files, and Running those whose processes are not known to have ended.
	Processes, Running int
	// Groups has the communicators that are in use, with those in trouble first.
	Groups []Group
}

// A Group is one communicator. Its ranks have the launcher's numbers if there are such, and otherwise its own.
type Group struct {
	// Ranks lists the members that have a file, of Size in all.
	Ranks []int
	Size  int
	// Operations is the most that a member has called, and Pace is the middle member's operations per second.
	Operations int64
	Pace       float64
	// InGraphs says that the group may be running graphs, whose operations are not counted.
	InGraphs bool
	// Waited is for how long the group has stood still with an operation open, or 0 if it moves or is idle.
	Waited time.Duration
	// Behind has the hosts of the ranks that the others wait for, and Ended those of the ranks that do not run.
	Behind, Ended map[int]string
}

// HasEnded reports whether a job was found, and none of its processes runs any more.
func (v View) HasEnded() bool { return v.Processes > 0 && v.Running == 0 }

// trouble orders groups by how much they need to be seen.
func (g Group) trouble() int {
	const waits, namesRanks = 1, 2
	score := 0
	if g.Waited > 0 {
		score += waits
	}
	if len(g.Behind)+len(g.Ended) > 0 {
		score += namesRanks
	}
	return score
}

// Lines words the view in a few lines, however large the job.
func (v View) Lines() []string {
	const mostGroups = 8
	if v.Processes == 0 {
		return []string{"no recording yet: a process makes its file with its first communicator"}
	}
	if len(v.Groups) == 0 {
		return []string{fmt.Sprintf("no group is seen in use, in the files of %s", units.Count(v.Processes, "process"))}
	}
	lines := []string{fmt.Sprintf("%s running, in %s", units.Count(v.Running, "process"),
		units.Count(len(v.Groups), "group"))}
	shown := v.Groups[:min(len(v.Groups), mostGroups)]
	width := 0
	for _, g := range shown {
		width = max(width, len(g.name()))
	}
	for _, g := range shown {
		line := fmt.Sprintf("  %-*s %11s ops %7s/s  %s", width, g.name(), units.Thousands(g.Operations),
			pace(g.Pace), g.remarks())
		lines = append(lines, strings.TrimRight(line, " "))
	}
	if hidden := len(v.Groups) - len(shown); hidden > 0 {
		lines = append(lines, fmt.Sprintf("  and %d more", hidden))
	}
	return lines
}

// Troubles gives a text that changes just when a group begins or ceases to wait, or other ranks are named.
func (v View) Troubles() string {
	var text strings.Builder
	for _, g := range v.Groups {
		if g.trouble() > 0 {
			fmt.Fprintln(&text, g.Ranks, g.Waited > 0, g.Behind, g.Ended)
		}
	}
	return text.String()
}

func (g Group) name() string {
	const longest = 24
	name := units.RankList(g.Ranks)
	if len(name) > longest {
		return fmt.Sprintf("%d ranks from %d", len(g.Ranks), g.Ranks[0])
	}
	return name
}

func pace(perSecond float64) string {
	if perSecond > 0 && perSecond < 10 {
		return fmt.Sprintf("%.1f", perSecond)
	}
	return units.Thousands(int64(math.Round(perSecond)))
}

func (g Group) remarks() string {
	var remarks []string
	if g.Waited > 0 {
		remarks = append(remarks, fmt.Sprintf("waiting for %v", g.Waited.Truncate(time.Second)))
	}
	if len(g.Behind) > 0 {
		remarks = append(remarks, "behind: "+units.RanksByHost(g.Behind))
	}
	if len(g.Ended) > 0 {
		remarks = append(remarks, "ended or frozen: "+units.RanksByHost(g.Ended))
	}
	if absent := g.Size - len(g.Ranks); absent > 0 {
		remarks = append(remarks, "no file of "+units.Count(absent, "more rank"))
	}
	if g.InGraphs {
		remarks = append(remarks, "graphs are not counted")
	}
	return strings.Join(remarks, "; ")
}

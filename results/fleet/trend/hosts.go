package trend

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"ncclbench/results/fleet"
	"ncclbench/results/units"
)

// hostsOf names the hosts of a run, as Slurm would.
func hostsOf(r *fleet.Run) string { return units.FoldHosts(strings.Split(r.Facts["host"], ",")) }

// splitByHost gives each host, or set of hosts, a series of its own if they are measured side by side, night after
// night. Hosts that follow one another, or that a scheduler picks, stay in one series.
func splitByHost(series *fleet.Series) []*fleet.Series {
	// Most of the runs must be of regular hosts, and those must have a run on most nights.
	const most = 0.8
	var parts []*fleet.Series
	index := map[string]int{}
	var nightsOfPart [][]int
	nights := nightsOf(series.Runs)
	namedForHosts := true
	for i, r := range series.Runs {
		hosts := r.Facts["host"]
		if _, known := index[hosts]; !known {
			index[hosts] = len(parts)
			name := series.Name + ", on " + cmp.Or(hostsOf(r), "unknown hosts")
			parts = append(parts, &fleet.Series{Name: name, Operation: series.Operation})
			nightsOfPart = append(nightsOfPart, nil)
		}
		part := index[hosts]
		parts[part].Runs = append(parts[part].Runs, r)
		nightsOfPart[part] = append(nightsOfPart[part], nights[i])
		namedForHosts = namedForHosts && r.Start.IsZero() && isNamedForHost(r)
	}
	// The runs of regular parts, and the nights on which each of those parts ran, counted apart and together.
	regularRuns, partNights := 0, 0
	regularNights := map[int]bool{}
	for part, own := range nightsOfPart {
		own = slices.Compact(own)
		span := own[len(own)-1] - own[0] + 1
		// With no dates, files that are named for their hosts come host by host, or else night by night.
		if len(own) > minHistory && (namedForHosts || float64(len(own)) >= most*float64(span)) {
			regularRuns += len(parts[part].Runs)
			partNights += len(own)
			for _, night := range own {
				regularNights[night] = true
			}
		}
	}
	sideBySide := namedForHosts || partNights-len(regularNights) >= minHistory
	if len(parts) > 1 && sideBySide && float64(regularRuns) >= most*float64(len(series.Runs)) {
		return parts
	}
	return []*fleet.Series{series}
}

// isNamedForHost reports whether a run's path has the name of its first host.
func isNamedForHost(r *fleet.Run) bool {
	host, _, _ := strings.Cut(r.Facts["host"], ",")
	shortName := units.ShortHost(host)
	return shortName != "" && strings.Contains(r.File, shortName)
}

// IsHistory reports whether the runs look like repeats over time: they are from many days, or the names of their
// files differ in just one number. One run on each of many hosts is no history, however it is named, and nor are the
// rounds of one experiment.
func IsHistory(all *fleet.Fleet) bool {
	runs, err := newTimeline(all)
	if err != nil {
		return fleet.CountDistinct(all.Measured(), "file", "folder") > minHistory // they have dates, in some order
	}
	days := map[string]bool{}
	// numbers has the values of the first number in the files' names, then those of the second, and so on.
	var numbers []map[string]bool
	for _, r := range runs.Measured() {
		days[r.Start.Format(time.DateOnly)] = true
		for i, number := range digits.FindAllString(r.File, -1) {
			if i == len(numbers) {
				numbers = append(numbers, map[string]bool{})
			}
			numbers[i][number] = true
		}
	}
	varying := slices.DeleteFunc(numbers, func(values map[string]bool) bool { return len(values) == 1 })
	isNumbered := len(varying) == 1 && len(varying[0]) > minHistory
	isExperiment := runs.order != byNames && fleet.CountDistinct(runs.Measured(), "variant") > 1
	repeats := runs.order != byNames && len(days) > minHistory || isNumbered && !isExperiment
	return repeats && !isOfManyHosts(runs.Measured(), len(days))
}

// hostLikeName matches the part of a path that names a machine: "node07", "gpu-12", "nid001234".
var hostLikeName = regexp.MustCompile(`(?i)(?:^|[^a-z])((?:node|host|gpu|nid|cn|dgx|worker)[-_]?\d+)`)

// isOfManyHosts reports whether runs from so many days are of many hosts side by side. That is so if the hosts hardly
// repeat, and the files are named for them or are from a day or two.
func isOfManyHosts(runs []*fleet.Run, days int) bool {
	const fewestHosts, mostFilesOfHost, mostDays = 3, 3, 2
	files, hosts := map[string]bool{}, map[string]bool{}
	allNamedForHost := true
	for _, run := range runs {
		host := run.Facts["host"]
		named := hostLikeName.FindStringSubmatch(run.File)
		if host == "" && named != nil {
			host = named[1]
		}
		allNamedForHost = allNamedForHost && (named != nil || isNamedForHost(run))
		files[run.File], hosts[host] = true, true
	}
	hardlyRepeat := len(hosts) >= fewestHosts && len(files) <= mostFilesOfHost*len(hosts)
	return hardlyRepeat && (allNamedForHost || days <= mostDays)
}

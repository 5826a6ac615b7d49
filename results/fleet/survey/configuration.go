package survey

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"ncclbench/results/fleet"
)

// A configuration is the runs that agree on the facts being compared.
type configuration struct {
	Name  string            `json:"name"`
	Facts map[string]string `json:"facts"`
	Runs  int               `json:"runs"`
	// Wrong lists the files of the runs with wrong data, and Failed those of the runs that stopped early.
	Wrong  []string `json:"wrong_data"`
	Failed []string `json:"failed"`
	// Unchecked counts the other runs whose data was not validated.
	Unchecked int `json:"unchecked"`
	// Group numbers the configurations that it is ranked among. Large, Medium and Small are its standings there.
	Group  int      `json:"group"`
	Large  standing `json:"large"`
	Medium standing `json:"medium"`
	Small  standing `json:"small"`
	Scales []scale  `json:"scales"`

	runs []*fleet.Run
	// times has the logarithm of its median time in each cell.
	times map[cell]float64
	// shortName is for tables and sentences.
	shortName string
}

// faulty reports whether any run failed or gave wrong data. Such a configuration gets no place.
func (c *configuration) faulty() bool { return len(c.Wrong)+len(c.Failed) > 0 }

func newConfiguration(first *fleet.Run, by []string) *configuration {
	c := &configuration{Name: first.Name(by), Facts: map[string]string{}, Wrong: []string{}, Failed: []string{}}
	for _, fact := range by {
		c.Facts[fact] = first.Facts[fact]
	}
	return c
}

func (c *configuration) add(r *fleet.Run) {
	c.runs = append(c.runs, r)
	c.Runs++
	switch {
	case r.Wrong != "":
		c.Wrong = append(c.Wrong, r.File)
	case r.Failure != "" && !r.Untested:
		c.Failed = append(c.Failed, r.File)
	case !r.Checked || r.Untested:
		c.Unchecked++
	}
}

// configurationsOf sorts the runs by the facts of by. A run that failed before it could tell of those facts joins
// the configuration in or under its folder, if there is just one.
func configurationsOf(runs *fleet.Fleet, by []string) []*configuration {
	var all []*configuration
	byKey := map[string]*configuration{}
	add := func(r *fleet.Run) *configuration {
		key := r.Key(by)
		if byKey[key] == nil {
			byKey[key] = newConfiguration(r, by)
			all = append(all, byKey[key])
		}
		byKey[key].add(r)
		return byKey[key]
	}
	under := map[string]map[*configuration]bool{}
	for _, r := range runs.Measured() {
		c := add(r)
		// The loop ends at the top, where a folder is its own parent.
		for folder := filepath.Clean(r.Facts["folder"]); !under[folder][c]; folder = filepath.Dir(folder) {
			if under[folder] == nil {
				under[folder] = map[*configuration]bool{}
			}
			under[folder][c] = true
		}
	}
	for _, r := range runs.Runs {
		if r.Measured() {
			continue
		}
		if near := under[filepath.Clean(r.Facts["folder"])]; len(near) == 1 && byKey[r.Key(by)] == nil {
			slices.Collect(maps.Keys(near))[0].add(r)
		} else {
			add(r)
		}
	}
	for _, c := range all {
		c.Scales = scalesOf(c.runs)
	}
	return all
}

// confounders lists the facts besides those of by that also tell the configurations apart, and so could be the cause
// of their differences. It names at most one folder. The list is never nil.
func confounders(runs *fleet.Fleet, configurations []*configuration, by []string) []string {
	facts := []string{}
	for _, fact := range append(runs.Candidates(runs.Runs), "host") {
		secondFolder := fleet.IsFolderFact(fact) && slices.ContainsFunc(slices.Concat(by, facts), fleet.IsFolderFact)
		if !slices.Contains(by, fact) && !secondFolder && separates(fact, configurations) {
			facts = append(facts, fact)
		}
	}
	return facts
}

// separates reports whether a fact has several values, and no two configurations have one in common.
func separates(fact string, configurations []*configuration) bool {
	owners := map[string]*configuration{}
	for _, c := range configurations {
		for _, r := range c.runs {
			if !r.Measured() {
				continue
			}
			for value := range strings.SplitSeq(r.Facts[fact], ",") {
				if owner := owners[value]; owner != nil && owner != c {
					return false
				}
				owners[value] = c
			}
		}
	}
	return len(configurations) > 1 && len(owners) > 1
}

// shortenNames takes the middle out of long names, as far as they stay distinct.
func shortenNames(configurations []*configuration) {
	const usualWidth = 48
	for width := usualWidth; ; width *= 2 {
		distinct := map[string]bool{}
		shortened := false
		for _, c := range configurations {
			c.shortName = c.Name
			if letters := []rune(c.Name); len(letters) > width {
				c.shortName = string(letters[:width*3/5]) + "..." + string(letters[len(letters)-width/3:])
				shortened = true
			}
			distinct[c.shortName] = true
		}
		if !shortened || len(distinct) == len(configurations) {
			return
		}
	}
}

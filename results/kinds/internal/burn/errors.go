package burn

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ncclbench/results"
	"ncclbench/results/answer"
	"ncclbench/results/units"
)

const (
	// mostListed bounds the errors that are put into words. The records have more.
	mostListed = 8
	// enoughForPattern is how many errors it takes before what they share is unlikely to be chance.
	enoughForPattern = 5
)

// addErrors tells of the first few wrong results, of what all of them share, and of how to repeat the first.
func addErrors(a *answer.Answer, t totals, run *results.Run, burn *results.Burn) {
	for i, e := range t.errors[:min(len(t.errors), mostListed)] {
		if i == 0 {
			a.AddFact("First error", e.What())
		} else {
			a.AddFact("Also", e.Where()+": "+e.What())
		}
	}
	if more := len(t.errors) - mostListed; more > 0 {
		a.AddFact("Also", fmt.Sprintf("%d more, which --save and --format json locate", more))
	}
	switch {
	case t.wrong > 1 && t.wrong < enoughForPattern && t.last.Common != nil:
		a.AddFact("In common", strings.Join(t.last.Common, ", ")+"; so few errors can share something by chance")
	case t.wrong > 1:
		a.AddFact("In common", cmp.Or(strings.Join(t.last.Common, ", "), "nothing"))
	case t.wrong == 1:
		a.AddFact("In common", "one operation shows no pattern; --keep-going collects more")
	}
	if t.errors != nil && run.Settings.Kernel != "" {
		a.AddFact("Next", `"ncclbench run" with the same kernel, type and size tells a wrong sum from a missing barrier`)
	}
	divergence := t.last.Divergence
	if divergence != nil {
		a.AddFact("Ranks differ", describeDivergence(*divergence, run.Context.Ranks))
	}
	switch {
	case t.errors != nil:
		a.AddFact("Repeat it", commandFor(t.errors[0].Burst, run, burn))
	case divergence != nil:
		a.AddFact("Repeat it", commandFor(divergence.Burst, run, burn))
	}
}

// describeDivergence says in which sum the ranks first disagreed, and which of them stood out.
func describeDivergence(d results.Divergence, ranks []results.Rank) string {
	text := fmt.Sprintf("first in an all_reduce of %d B, %s sum, after burst %d; ", d.Size, d.Type, d.Burst)
	hosts := map[int]string{}
	for _, rank := range ranks {
		if slices.Contains(d.Outvoted, rank.Rank) {
			hosts[rank.Rank] = rank.Host
		}
	}
	if len(hosts) == 0 {
		return text + "no result had a majority"
	}
	return text + units.RanksByHost(hosts) + " differed from the rest"
}

// commandFor runs one burst again. It is empty if the burn's command is not on record.
func commandFor(burst int, run *results.Run, burn *results.Burn) string {
	if burn.Command == "" {
		return ""
	}
	command := fmt.Sprintf("%s --burst=%d", burn.Command, burst)
	if run.Settings.RequestedMaxBytes > 0 && run.Settings.Sizes == nil {
		command += fmt.Sprint(" --maxbytes=", run.Settings.MaxBytes) // the mix depends on it
	}
	return command
}

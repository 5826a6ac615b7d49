package diagnosis

import (
	"fmt"
	"slices"

	"ncclbench/results"
	"ncclbench/results/trace"
	"ncclbench/results/units"
)

// adviceFor says how to get a trace of each kind from every rank.
var adviceFor = map[trace.Kind]string{
	trace.Dump: "set TORCH_FR_BUFFER_SIZE=2000 TORCH_NCCL_DUMP_ON_TIMEOUT=1 TORCH_FR_DUMP_TEMP_FILE=FOLDER/rank_, " +
		"give the ranks half a minute to write before they are killed, and gather that folder from every host",
	trace.Profile: "profile the same steps on every rank, for the CPU and CUDA, and let export_chrome_trace finish",
	trace.CallLog: "give the whole logs of all ranks, with NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,COLL",
	trace.RAS:     "take the report again, with ncclras -f json",

	trace.Recording: `run every rank under "ncclbench record", and gather the whole folder from every host`,
	trace.Inspector: `run the job under "ncclbench record", or give all of Inspector's files, from a run with ` +
		trace.InspectorSettings,
}

// leaveTracesOpen notes a gap in the traces of one kind, with the way to fill it.
func (d *Diagnosis) leaveTracesOpen(kind trace.Kind, format string, args ...any) {
	summary := results.MaskSecrets(fmt.Sprintf(format, args...))
	d.leaveOpen(OpenQuestion{Subject: "the " + plural(kind), Summary: summary, Advice: []string{adviceFor[kind]}})
}

// gapsOf gives a sentence for each way in which ranks lack a trace that says something. It leaves out the ranks in
// blamed, which is sorted.
func gapsOf(job *trace.Job, set *trace.Set, blamed []int) []string {
	var unreadable, outdated, missing, empty []int
	for rank := range job.Size {
		switch r := job.Ranks[rank]; {
		case inSorted(blamed, rank):
		case r != nil && (job.Kind == trace.Dump || job.Kind == trace.Profile) && !hasRecords(r):
			empty = append(empty, rank)
		case r != nil:
		case set.IsUnreadable(job.Kind, rank):
			unreadable = append(unreadable, rank)
		case job.Kind == trace.Dump && set.Outdated[rank] > 0:
			outdated = append(outdated, rank)
		default:
			missing = append(missing, rank)
		}
	}
	var gaps []string
	add := func(ranks []int, format string) {
		if ranks != nil {
			gaps = append(gaps, fmt.Sprintf(format, job.Kind, abridgeRanks(ranks))+
				", so "+byCount(len(ranks), "that rank is", "those ranks are")+" not judged")
		}
	}
	add(unreadable, "no %s of %s could be read")
	add(outdated, "the only %s of %s is from an earlier attempt")
	add(missing, "there is no %s of %s")
	add(empty, "the %s of %s is empty")
	return gaps
}

// judgeCoverage is for traces in which nothing hung or differed. It lets that stand for the job only as far as the
// traces cover it. compared counts the collectives that were compared across ranks.
func (d *Diagnosis) judgeCoverage(g *waitGraph, compared int) {
	job := g.job
	for _, gap := range gapsOf(job, g.set, nil) {
		d.leaveTracesOpen(job.Kind, "%s", gap)
	}
	if job.Kind == trace.Dump {
		d.judgeDumpsCoverage(g, compared)
	}
	if compared > 0 || len(d.Open) == 0 {
		waits := ", and no rank waits for another"
		if len(g.waits) > 0 {
			waits = ""
		}
		d.hold("the "+plural(job.Kind), "the ranks' calls agree", fmt.Sprintf(
			"in the %s of %d of %s, %s %s compared across ranks%s",
			plural(job.Kind), len(job.Ranks), units.Count(job.Size, "rank"),
			units.Count(compared, "collective"), byCount(compared, "was", "were"), waits))
	}
}

// judgeDumpsCoverage leaves open what dumps cannot show, though every rank may have one.
func (d *Diagnosis) judgeDumpsCoverage(g *waitGraph, compared int) {
	hasCalls := func(r *trace.Rank) bool { return len(r.Ops) > 0 }
	switch {
	case g.endEarly != nil:
		d.leaveTracesOpen(trace.Dump, "the dump of %s ends before a collective that the others have finished, "+
			"so the last calls are not compared", g.names(g.endEarly))
	case len(d.Open) > 0:
	case !slices.ContainsFunc(g.job.Sorted(), hasCalls):
		d.leaveTracesOpen(trace.Dump, "the dumps hold no calls, so nothing was compared")
	case compared == 0 && len(g.job.Ranks) == 1:
		d.leaveTracesOpen(trace.Dump, "there is only one rank's dump, so nothing was compared")
	case d.options.Hung:
		d.leaveOpen(OpenQuestion{
			Subject: "the hang",
			Summary: "the job was stuck, but its dumps show no rank that waits in a call",
			Advice: []string{"the ranks are held up outside NCCL, or while they set up a group, or else the dumps " +
				"were taken before the hang: see where each rank is with py-spy dump"},
		})
	}
}

// judgeLocalNumbers leaves the dumps open if their names do not give their ranks in the job.
func (d *Diagnosis) judgeLocalNumbers(set *trace.Set) {
	paths := set.LocallyNumbered
	if paths == nil {
		return
	}
	evidence := results.MaskSecrets(paths[0] + " and " + paths[1] + " are of two processes that ran at once")
	d.leaveOpen(OpenQuestion{
		Subject:  "the " + plural(trace.Dump),
		Summary:  "the dumps seem to be numbered within each host, so their ranks are not known",
		Evidence: []string{evidence},
		Advice: []string{"a dump does not hold its rank: rename each to end in its rank in the job, RANK and not " +
			"LOCAL_RANK; if the folders are of different jobs, explain one at a time"},
	})
}

// judgeUnreadable leaves open the traces that could not be read, if no other of their kind tells what they cover.
func (d *Diagnosis) judgeUnreadable(set *trace.Set) {
	for _, kind := range []trace.Kind{trace.Dump, trace.Profile, trace.RAS, trace.Inspector, trace.Recording} {
		var paths []string
		for _, u := range set.Unreadable {
			if u.Kind == kind && (set.Job(kind) == nil || u.Rank == trace.Unknown && kind != trace.RAS) {
				paths = append(paths, u.Path)
			}
		}
		if paths != nil {
			d.leaveTracesOpen(kind, "%s could not be read, so %s not judged: %s", units.Count(len(paths), string(kind)),
				byCount(len(paths), "it is", "they are"), units.Abridge(paths, maxNamed))
		}
	}
}

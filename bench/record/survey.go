package record

import (
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	"ncclbench/results/diagnosis"
	"ncclbench/results/live"
	"ncclbench/results/trace/recording"
	"ncclbench/results/units"
)

// survey reads the files of a stalled process's job, and tells the user who has been waited for so long, if anybody
// has. The notice begins with heading, and its last line with outlook.
func (w *watcher) survey(p *process, limit time.Duration, heading, outlook string) episode {
	job, sizes := w.jobOf(p)
	e := episode{Comms: slices.Sorted(maps.Keys(sizes))}
	lines := whoIsWaitedFor(job, limit)
	if lines == nil && p.Read() == nil && p.State.Waited() >= limit {
		lines = []string{fmt.Sprintf("process %d on %s waits in NCCL, and the recordings do not show for whom",
			p.State.PID, p.State.Host)}
	}
	if lines == nil {
		w.tellOfGraphs(p)
		return e
	}
	if absent := mostAbsent(job, sizes); absent > 0 {
		lines = append(lines, fmt.Sprintf("%s has no file of %s: every rank must run under record, "+
			"with a folder that all hosts share", w.Folder, units.Count(absent, "rank")))
	}
	lines = append(lines, outlook+"; see ncclbench explain "+shellescape.Quote(w.Folder))
	w.Say(heading + ": " + strings.Join(lines, "\n"))
	e.Told = true
	return e
}

// tellOfGraphs says, once, that a process which makes no calls may be hanging in a graph unseen.
func (w *watcher) tellOfGraphs(p *process) {
	if w.toldOfGraphs || !slices.ContainsFunc(p.State.Comms, (*recording.Comm).HidesReplays) {
		return
	}
	w.toldOfGraphs = true
	notice := "this job has CUDA graphs, which are not followed, so a stall inside them gets no notice"
	if !p.State.SharesRanks && p.State.Level < recording.Replays {
		notice += ": --level replays follows them"
	}
	w.voice.say(notice)
}

// jobOf reads the folder for the processes that are tied to p by communicators, directly or through others. It also
// returns the sizes of their communicators, by hash.
func (w *watcher) jobOf(p *process) (job []*live.Process, sizes map[uint64]int) {
	members := map[uint64][]*live.Process{}
	for _, other := range live.ReadAll(live.Files(w.Folder)) {
		for _, comm := range other.State.Comms {
			members[comm.Hash] = append(members[comm.Hash], other)
		}
	}
	job, sizes = []*live.Process{&p.Process}, map[uint64]int{}
	inJob := map[string]bool{p.Path: true}
	for i := 0; i < len(job); i++ {
		for _, comm := range job[i].State.Comms {
			sizes[comm.Hash] = comm.Size
			for _, member := range members[comm.Hash] {
				if !inJob[member.Path] {
					inJob[member.Path] = true
					job = append(job, member)
				}
			}
			delete(members, comm.Hash)
		}
	}
	return job, sizes
}

// mostAbsent is the largest number of one communicator's ranks that have no file.
func mostAbsent(job []*live.Process, sizes map[uint64]int) (most int) {
	absent := maps.Clone(sizes)
	for _, p := range job {
		for _, comm := range p.State.Comms {
			absent[comm.Hash]--
		}
	}
	for _, count := range absent {
		most = max(most, count)
	}
	return most
}

// whoIsWaitedFor gives the diagnosis of a job's waits that have lasted so long, or nil if it has none.
func whoIsWaitedFor(job []*live.Process, limit time.Duration) (lines []string) {
	var inputs []diagnosis.Input
	for _, p := range job {
		open := func() (io.ReadCloser, error) { return os.Open(p.Path) }
		inputs = append(inputs, diagnosis.Input{Path: p.Path, Name: p.Path, InFolder: true, Open: open})
	}
	// Files that cannot be read are missing ranks to the diagnosis, and explain has the details.
	set, _, err := diagnosis.Read([]diagnosis.Argument{{Files: inputs}}, func(string) {})
	if err != nil {
		return nil
	}
	finding, found := diagnosis.Stall(set, limit)
	if !found {
		return nil
	}
	return append([]string{finding.Summary}, finding.Evidence...)
}

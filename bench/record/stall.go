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

// A process is one of the command's that has a file.
type process struct {
	live.Process
	// nextRead is when to read the file again. Before nextStall and nextKill, the process starts no episode.
	nextRead, nextStall, nextKill time.Time
	// firstStall and firstKill number the first episodes that are younger than the process. An earlier attempt has the
	// same communicators' hashes if the job sets NCCL_COMM_ID.
	firstStall, firstKill int

	// stall is the episode that the process is in, or nil. stalled is the process's last state before it moved again.
	stall   *episode
	stalled *recording.Recording
	// moved is when the process was first seen to move after the stall.
	moved time.Time
}

// check reads a process's file, acts on what it shows, and says when to read it again.
func (w *watcher) check(p *process) {
	const whileStalled = time.Second / 2
	err := p.Read()
	pause := tick
	switch {
	case err != nil || p.State.Exited:
		pause = w.Stall / 2
	case p.Silence() > longestTick:
		// It is dead or frozen, which is for those who wait for it to notice.
		pause = min(p.Silence()/4, w.Stall/2)
	case p.stall != nil:
		w.followStall(p)
		pause = whileStalled
	case w.hasStalled(p, w.Stall) && time.Now().After(p.nextStall):
		w.joinStall(p)
	default:
		// The last second is watched closely, since hasStalled needs two readings.
		pause = max(tick, w.Stall-min(standstill(p.State), time.Since(w.awake))-time.Second)
	}
	p.nextRead = time.Now().Add(pause)
}

// standstill is for how long a process may have waited with no progress on any communicator. Where operations are not
// followed on the GPU, a process that makes no calls may be waiting too.
func standstill(r *recording.Recording) time.Duration {
	var progress, lastCall time.Duration
	isBlind := false
	for _, comm := range r.Comms {
		progress = max(progress, comm.Progress)
		lastCall = max(lastCall, comm.LastCall)
		isBlind = isBlind || comm.Closed == 0 && comm.Blind != recording.Followed && comm.LastCall > 0
	}
	if r.Waited() == 0 && isBlind {
		return r.Alive - max(progress, lastCall)
	}
	return min(r.Waited(), r.Alive-progress)
}

// hasStalled reports whether a process is running, and has stood still for so long.
func (w *watcher) hasStalled(p *process, limit time.Duration) bool {
	return p.IsRunning() && standstill(p.State) >= limit && time.Since(w.awake) >= limit
}

// joinStall puts a stalled process into its job's episode. The record that opens the episode tells the user.
func (w *watcher) joinStall(p *process) {
	if !w.stalls.update() {
		return
	}
	// That nobody was seen to wait earlier does not excuse a process that is waiting now.
	waits := p.State.Waited() > 0
	p.stall = w.stalls.find(p.firstStall, func(e *episode) bool { return e.covers(p.State) && (e.Told || !waits) })
	if p.stall == nil {
		p.stall = w.stalls.add(func() episode {
			return w.survey(p, w.Stall, "no progress for "+seconds(w.Stall),
				"the job runs on, since a long checkpoint looks the same")
		})
	}
	p.stalled, p.moved = p.State, time.Time{}
}

// followStall ends a process's stall once the process has moved on.
func (w *watcher) followStall(p *process) {
	// An abort ends kernels too, and closes their communicators soon after.
	const abortTime = time.Second
	switch {
	case closedComms(p.State) > closedComms(p.stalled):
		// The job may be ending, and only its exit code will tell how. If it goes on instead, it has recovered.
		if p.hasCalledSinceClosing() {
			w.endStall(p)
		}
	case !p.hasMoved():
		p.stalled = p.State
		if p.stall.isOver() {
			// A part of the job has moved, and this part gets the time of a whole stall to follow.
			p.stall = nil
			p.nextStall = time.Now().Add(w.Stall)
		}
	case p.moved.IsZero():
		p.moved = time.Now()
	case time.Since(p.moved) > abortTime && p.IsRunning():
		w.endStall(p)
	}
}

// hasMoved reports whether what a stalled process waited for has happened.
func (p *process) hasMoved() bool {
	stoodSince := p.stalled.Alive - standstill(p.stalled)
	return p.State.Alive-standstill(p.State) > stoodSince
}

// hasCalledSinceClosing reports whether the process has made a call since it last closed a communicator.
func (p *process) hasCalledSinceClosing() bool {
	var closed, called time.Duration
	for _, comm := range p.State.Comms {
		closed, called = max(closed, comm.Closed), max(called, comm.LastCall)
	}
	return called > closed
}

func closedComms(r *recording.Recording) (count int) {
	for _, comm := range r.Comms {
		if comm.Closed != 0 {
			count++
		}
	}
	return count
}

// endStall takes a process out of its episode. The record that ends the episode tells the user.
func (w *watcher) endStall(p *process) {
	if p.stall.end() && p.stall.Told {
		w.Say(fmt.Sprintf("progress has resumed after %s, so that was a pause and no hang", seconds(standstill(p.stalled))))
	}
	p.stall = nil
}

// survey reads the files of a stalled process's job, and tells the user who has been waited for so long, if anybody
// has. The notice begins with heading, and its last line with outlook.
func (w *watcher) survey(p *process, limit time.Duration, heading, outlook string) episode {
	job, sizes := jobOf(p, live.ReadAll(live.Files(w.Folder)))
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
	hasUnseenGraphs := func(comm *recording.Comm) bool { return comm.Captures > 0 && comm.Blind != recording.Followed }
	if w.toldOfGraphs || !slices.ContainsFunc(p.State.Comms, hasUnseenGraphs) {
		return
	}
	w.toldOfGraphs = true
	notice := "this job has CUDA graphs, which are not followed, so a stall inside them gets no notice"
	if !p.State.SharesRanks && p.State.Level < recording.Replays {
		notice += ": --level replays follows them"
	}
	w.voice.say(notice)
}

// jobOf picks the processes that are tied to p by communicators, directly or through others. It also returns the sizes
// of their communicators, by hash.
func jobOf(p *process, all []*live.Process) (job []*live.Process, sizes map[uint64]int) {
	members := map[uint64][]*live.Process{}
	for _, other := range all {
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
